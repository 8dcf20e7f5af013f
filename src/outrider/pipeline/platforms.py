"""A repository's platforms, each of which gets its own branch and pull request."""

import os
import re
from collections.abc import Iterable

from outrider.core.errors import RepositoryError, UsageError
from outrider.host.git.command import Git, readable, top_level

DEFAULT = "default"  # The whole repository.

_MOST_PLATFORMS = 256  # Actions' own limit.
_NAME = "[a-z0-9][a-z0-9_-]{0,39}"
# The files by which each platform is recognised.
_MARKERS = {
    "android": r"AndroidManifest\.xml",
    "backend": r"go\.mod|Cargo\.toml|pyproject\.toml|requirements\.txt|pom\.xml|mix\.exs|config\.ru|composer\.json",
    "flutter": r"pubspec\.yaml",
    "ios": r"[^/]+\.xcodeproj/project\.pbxproj|Podfile|Package\.swift|Project\.swift",
    "web": r"package\.json",
}
_NOT_THE_PROJECT = re.compile(
    r"(?i)(?:^|/)(?:\.[^/]+|node_modules|vendor|third_party|Pods|docs?|examples?|tests?|fixtures|testdata)/"
)


def named(words: Iterable[str]) -> list[str]:
    """The platforms in these comma-separated lists, else in CURSOR_PLATFORM."""
    text = ",".join(words) or os.environ.get("CURSOR_PLATFORM", "")
    names = list(dict.fromkeys(text.lower().replace(",", " ").split()))
    if len(names) > _MOST_PLATFORMS or not all(re.fullmatch(_NAME, name) for name in names):
        raise UsageError(
            f"A platform's name is up to 40 letters, digits, - and _, and there can be {_MOST_PLATFORMS}.",
            "Write them like ios,android.",
        )
    return names


def detect(folder: str) -> list[str]:
    """The platforms named in CURSOR_PLATFORM, else those whose marker files git tracks. Never empty."""
    if chosen := named([]):
        return chosen
    top = top_level(folder)
    if top is None:
        raise RepositoryError(f"{folder} is not in a git repository.", "Go to one, or set CURSOR_PLATFORM.")
    tracked = readable(Git(top).run("ls-files", "-z")).split("\0")
    paths = "\n".join(path for path in tracked if not _NOT_THE_PROJECT.search(path))
    found = [name for name, marker in _MARKERS.items() if re.search(f"(?m)(?:^|/)(?:{marker})$", paths)]
    if "flutter" in found:  # A Flutter app carries the shells of the platforms that it runs on.
        found = [name for name in found if name not in ("android", "ios")]
    return found or [DEFAULT]


def as_json(platforms: Iterable[str]) -> dict[str, list[dict[str, str]]]:
    """The platforms as a matrix for Actions, each with the runner that can build it."""
    return {"include": [{"platform": name, "runner": _runner(name)} for name in platforms]}


def _runner(platform: str) -> str:
    return "macos-latest" if platform == "ios" else "ubuntu-latest"
