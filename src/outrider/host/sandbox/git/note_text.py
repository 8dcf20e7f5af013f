"""Puts names that an agent chose into notes, where they must stay text."""

import os
import shlex

from outrider.host.git.command import readable

_MOST_NAMED = 10


def quoted(name: str) -> str:
    text = readable(os.fsencode(name))
    return shlex.quote(text) if text.isprintable() else repr(text)


def listed(names: list[str]) -> str:
    shown = ", ".join(map(quoted, names[:_MOST_NAMED]))
    left_out = len(names) - _MOST_NAMED
    return f"{shown}, and {left_out:,} more" if left_out > 0 else shown
