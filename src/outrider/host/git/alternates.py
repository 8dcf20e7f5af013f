"""The object folders that a repository borrows from."""

import os
from collections.abc import Iterable

from outrider.host.files import read_if_there


def with_alternates(folders: Iterable[str]) -> list[str]:
    """List these object folders, and all that their `info/alternates` files lead to."""
    found = [os.path.realpath(folder) for folder in folders]
    for folder in found:
        for line in (read_if_there(f"{folder}/info/alternates") or b"").splitlines():
            other = os.path.realpath(os.path.join(folder, os.fsdecode(line)))
            if other not in found and os.path.isdir(other):
                found.append(other)
    return found
