"""A repository's platforms, each of which gets its own branch and pull request."""

import os
import re
from collections.abc import Iterable

from outrider.core.errors import RepositoryError, UsageError
from outrider.host.git import Git, readable, top_level

DEFAULT = "default"  # The whole repository.

_MOST = 256  # Actions' own limit.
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
    if len(names) > _MOST or not all(re.fullmatch("[a-z0-9][a-z0-9_-]{0,39}", name) for name in names):
        raise UsageError(
            f"A platform's name is up to 40 letters, digits, - and _, and there can be {_MOST}.",
            "Write them like ios,android.",
        )
    return names


def detect(folder: str) -> list[str]:
    """Those named in CURSOR_PLATFORM, else those whose marker files git tracks. Never empty."""
    if chosen := named([]):
        return chosen
    if (top := top_level(folder)) is None:
        raise RepositoryError(f"{folder} is not in a git repository.", "Go to one, or set CURSOR_PLATFORM.")
    tracked = readable(Git(top).run("ls-files", "-z")).split("\0")
    paths = "\n".join(path for path in tracked if not _NOT_THE_PROJECT.search(path))
    found = [name for name, marker in _MARKERS.items() if re.search(f"(?m)(?:^|/)(?:{marker})$", paths)]
    # A Flutter app carries the shells of the platforms that it runs on.
    return [name for name in found if "flutter" not in found or name not in ("android", "ios")] or [DEFAULT]


def as_json(platforms: Iterable[str]) -> dict[str, list[dict[str, str]]]:
    runners = ((name, "macos-latest" if name == "ios" else "ubuntu-latest") for name in platforms)
    return {"include": [{"platform": name, "runner": runner} for name, runner in runners]}
