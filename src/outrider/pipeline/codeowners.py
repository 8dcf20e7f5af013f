"""CODEOWNERS, as GitHub reads it."""

import re
from collections.abc import Callable, Iterable
from fnmatch import translate
from functools import cached_property

_PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
_MAX_BYTES = 3_000_000
_OWNER = re.compile(r"@[\w-]+(?:/[\w.-]+)?|[\w.%+-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII)


class Pattern:
    """A path pattern: gitignore's, without `!` and `[a-z]`, and with `docs/*` for direct children only."""

    def __init__(self, text: str) -> None:
        names = [name for name in text.split("/") if name]
        if names and "/" not in text.rstrip("/"):
            names.insert(0, "**")
        if names[-1:] == ["**"]:
            names[-1:] = ["*", "**"]
        elif names and text.endswith("/"):
            names += ["*", "**"]
        elif names and names[-1] != "*":
            names.append("**")
        self._names = names
        self.literal: str = max(re.split(r"[*?/\\]", text), key=len)  # Every path that matches holds it.

    @cached_property
    def _steps(self) -> list[re.Pattern[str] | None]:
        return [None if name == "**" else re.compile(_expression(name)) for name in self._names]

    def matches(self, path: str) -> bool:
        names = path.split("/")
        reached: Iterable[int] = [0]
        for step in self._steps:
            if step is None:
                reached = range(min(reached), len(names) + 1)
            elif not (reached := [at + 1 for at in reached if at < len(names) and step.match(names[at])]):
                return False
        return len(names) in reached


def _expression(name: str) -> str:
    def literal(found: re.Match[str]) -> str:
        return f"[{found[0][-1]}]" if found[0][-1] in "[*?" else found[0][-1]

    return translate(re.sub(r"\\.|\[", literal, name))


class CodeOwners:
    def __init__(self, text: str = "") -> None:
        self.skipped: list[int] = []  # The numbers of the lines that GitHub would skip as invalid.
        self._rules: list[tuple[Pattern, tuple[str, ...]]] = []
        for number, line in enumerate(text.splitlines(), 1):
            if not (words := re.findall(r"(?:\\.|\S)+", line.partition("#")[0])):
                continue
            pattern, *owners = words
            if pattern.startswith("!") or pattern.endswith("\\") or not all(map(_OWNER.fullmatch, owners)):
                self.skipped.append(number)
            else:
                self._rules.append((Pattern(pattern), tuple(owners)))

    @classmethod
    def among(cls, read: Callable[[str], bytes | None]) -> "CodeOwners":
        """The file in force, of those that `read` gives by path. With none, nothing has an owner."""
        data = next((data for data in map(read, _PLACES) if data is not None), b"")
        return cls(data.decode("utf-8-sig", "replace") if len(data) < _MAX_BYTES else "")

    def of(self, *paths: str) -> list[str]:
        """Each owner of these paths, once: `@user`, `@org/team` or an e-mail address."""
        found: dict[str, str] = {}
        for path in paths:
            fitting = (
                who for rule, who in reversed(self._rules) if rule.literal in path and rule.matches(path)
            )
            for owner in next(fitting, ()):
                found.setdefault(owner.lower(), owner)
        return list(found.values())
