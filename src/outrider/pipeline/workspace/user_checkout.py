"""Finding the user's checkout of the repository, from which a workspace takes its dependencies."""

import glob
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from outrider.core.errors import RepositoryError
from outrider.host.git.command import Git, top_level
from outrider.pipeline.trace.bare_repo import BareRepo

_RECENT_COMMITS = 10_000


def find(bare_repo: BareRepo, base: str, checkout: str) -> str | None:
    """A checkout that shares history with `base`.

    One that the active Python environment has installed in place comes before `checkout`, where the command
    was given, since that is the code that a check would otherwise test.
    """
    candidates = [
        folder for folder in dict.fromkeys([*_installed_in_place(), checkout]) if os.path.isdir(folder)
    ]
    if not candidates:
        return None
    asked = "".join(f"{commit}\n" for commit in bare_repo.history(base, _RECENT_COMMITS)).encode()
    for folder in candidates:
        with suppress(RepositoryError):
            top = top_level(folder)
            if top and b"commit" in Git(top).run("cat-file", "--batch-check=%(objecttype)", stdin=asked):
                return top
    return None


def _installed_in_place() -> Iterator[str]:
    """The folders of the active environment's editable installs."""
    for environment in filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX"))):
        pattern = f"{glob.escape(environment)}/lib/*/site-packages/*.dist-info/direct_url.json"
        for path in sorted(glob.glob(pattern)):
            with suppress(OSError, ValueError, LookupError), open(path, "rb") as file:
                note = json.load(file)
                if note["dir_info"]["editable"]:
                    yield unquote(urlsplit(note["url"]).path)
