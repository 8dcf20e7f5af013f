"""A program's arguments, split as getopt would."""

from __future__ import annotations


class Getopt:
    """`valued` names the options that take a value. With `leading`, options end at the first operand."""

    def __init__(self, args: list[str], valued: str = "", *, leading: bool = False) -> None:
        self.given: dict[str, list[str]] = {}
        self.operands: list[str] = []
        takes = valued.split()
        rest = iter(args)
        for arg in rest:
            if arg == "--":
                self.operands += rest
            elif not arg.startswith("-") or arg == "-":
                self.operands.append(arg)
                if leading:
                    self.operands += rest
            elif arg.startswith("--") or (arg[2:3] != "=" and arg.partition("=")[0] in takes):
                name, equals, value = arg.partition("=")
                self._add(name, next(rest, "") if name in takes and not equals else value)
            else:
                for at, letter in enumerate(arg[1:64], 2):
                    if f"-{letter}" in takes:
                        self._add(f"-{letter}", arg[at:] or next(rest, ""))
                        break
                    self._add(f"-{letter}", "")

    def _add(self, name: str, value: str) -> None:
        self.given.setdefault(name, []).append(value)

    def has(self, names: str) -> bool:
        return not self.given.keys().isdisjoint(names.split())

    def values(self, names: str) -> list[str]:
        return [value for name in names.split() for value in self.given.get(name, ())]

    def value(self, names: str) -> str:
        return (self.values(names) or [""])[-1]


def table(rows: dict[str, str]) -> dict[str, str]:
    """A table whose keys each list several names, as one with a key for each name."""
    return {name.replace("+", " "): value for names, value in rows.items() for name in names.split()}
