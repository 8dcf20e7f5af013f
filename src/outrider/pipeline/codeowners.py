"""Reading CODEOWNERS as GitHub does, and the path patterns that `pipeline.toml` shares with it. No I/O."""

import re
from collections.abc import Callable, Sequence
from fnmatch import translate
from functools import cached_property
from typing import NamedTuple

_FILES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")  # The first that exists is in force.
_MAX_BYTES = 3_000_000  # GitHub ignores a larger file.
_OWNER = re.compile(r"@[\w-]+(?:/[\w.-]+)?|[\w.%+-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII)
_ANY_DEPTH = "**"


class PathPattern:
    """A path pattern: gitignore's, without `!` and `[a-z]`, and with `docs/*` for direct children only."""

    def __init__(self, text: str) -> None:
        self._segments = _segments(text)
        # Every path that matches holds this text, so most paths can be ruled out quickly.
        self.literal: str = max(re.split(r"[*?/\\]", text), key=len)

    @cached_property
    def _matchers(self) -> list[re.Pattern[str] | None]:
        """A regular expression for each segment, or None for one that matches any number of names."""
        return [None if segment == _ANY_DEPTH else _compile(segment) for segment in self._segments]

    def matches(self, path: str) -> bool:
        names = path.split("/")
        # How many of the path's names the segments so far can have matched.
        depths: Sequence[int] = [0]
        for matcher in self._matchers:
            if matcher is None:
                depths = range(min(depths), len(names) + 1)
            else:
                depths = [depth + 1 for depth in depths if depth < len(names) and matcher.match(names[depth])]
            if not depths:
                return False
        return len(names) in depths


def _segments(pattern: str) -> list[str]:
    """The pattern's parts between slashes, with `**` written out wherever it is implied."""
    segments = [segment for segment in pattern.split("/") if segment]
    if not segments:
        return []
    if "/" not in pattern.rstrip("/"):  # A bare name matches in any folder.
        segments.insert(0, _ANY_DEPTH)
    all_inside = ["*", _ANY_DEPTH]
    if segments[-1] == _ANY_DEPTH:
        return segments[:-1] + all_inside
    if pattern.endswith("/"):
        return segments + all_inside
    if segments[-1] == "*":
        return segments
    return [*segments, _ANY_DEPTH]  # The last name may be a file's or a folder's.


def _compile(segment: str) -> re.Pattern[str]:
    def as_literal(match: re.Match[str]) -> str:
        character = match[0][-1]
        return f"[{character}]" if character in "[*?" else character

    # An escaped character, and a bracket, stand for themselves.
    return re.compile(translate(re.sub(r"\\.|\[", as_literal, segment)))


class _Rule(NamedTuple):
    pattern: PathPattern
    owners: tuple[str, ...]


class CodeOwners:
    """The rules of one CODEOWNERS file."""

    def __init__(self, text: str = "") -> None:
        self.invalid_lines: list[int] = []  # The numbers of the lines that GitHub would skip.
        self._rules: list[_Rule] = []
        for number, line in enumerate(text.splitlines(), 1):
            words = re.findall(r"(?:\\.|\S)+", line.partition("#")[0])
            if not words:
                continue
            pattern, *owners = words
            if pattern.startswith("!") or pattern.endswith("\\") or not all(map(_OWNER.fullmatch, owners)):
                self.invalid_lines.append(number)
            else:
                self._rules.append(_Rule(PathPattern(pattern), tuple(owners)))

    @classmethod
    def load(cls, read: Callable[[str], bytes | None]) -> "CodeOwners":
        """Read the file in force, through `read`, which takes a path. With no file, nothing has an owner."""
        for path in _FILES:
            data = read(path)
            if data is not None:
                return cls(data.decode("utf-8-sig", "replace") if len(data) < _MAX_BYTES else "")
        return cls()

    def of(self, *paths: str) -> list[str]:
        """Each owner of these paths, once: `@user`, `@org/team` or an e-mail address."""
        by_lower_case: dict[str, str] = {}
        for path in paths:
            for owner in self._owners_of(path):
                by_lower_case.setdefault(owner.lower(), owner)
        return list(by_lower_case.values())

    def _owners_of(self, path: str) -> tuple[str, ...]:
        """The last rule that matches decides."""
        for pattern, owners in reversed(self._rules):
            if pattern.literal in path and pattern.matches(path):
                return owners
        return ()
