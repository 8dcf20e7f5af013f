"""Splits a program's arguments into options and operands, as getopt would.

Here and in the models, a list of names is one string with spaces between them: `"-f --force"`.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_MOST_JOINED_LETTERS = 63


class Getopt:
    """The options and operands in `args`.

    `valued` names the options that take a value. With `leading`, the options end at the first operand.
    """

    def __init__(self, args: list[str], valued: str = "", *, leading: bool = False) -> None:
        self.given: dict[str, list[str]] = {}  # Each option, with a value for each time that it is given.
        self.operands: list[str] = []
        self._valued = valued.split()
        rest = iter(args)
        for arg in rest:
            if arg == "--":
                self.operands += rest
            elif not arg.startswith("-") or arg == "-":
                self.operands.append(arg)
                if leading:
                    self.operands += rest
            elif arg.startswith("--") or self._is_whole_name(arg):
                self._add_named(arg, rest)
            else:
                self._add_letters(arg, rest)

    def _is_whole_name(self, arg: str) -> bool:
        """Whether an argument with one dash is a single option, such as `-Command`. In `-F=`, `=` is the value."""
        return arg[2:3] != "=" and arg.partition("=")[0] in self._valued

    def _add_named(self, arg: str, rest: Iterator[str]) -> None:
        name, equals, value = arg.partition("=")
        if name in self._valued and not equals:
            value = next(rest, "")
        self.given.setdefault(name, []).append(value)

    def _add_letters(self, arg: str, rest: Iterator[str]) -> None:
        """Add each option of `-abc`. One that takes a value takes the remaining letters, or the next argument."""
        letters = arg[1:]
        for index, letter in enumerate(letters[:_MOST_JOINED_LETTERS]):
            name = f"-{letter}"
            values = self.given.setdefault(name, [])
            if name in self._valued:
                values.append(letters[index + 1 :] or next(rest, ""))
                return
            values.append("")

    @property
    def first_operand(self) -> str:
        """The first operand, or nothing."""
        return self.operands[0] if self.operands else ""

    def has(self, names: str) -> bool:
        """Whether any of these options is given."""
        return not self.given.keys().isdisjoint(names.split())

    def has_only(self, names: str) -> bool:
        """Whether no option is given but these."""
        return self.given.keys() <= set(names.split())

    def has_abbreviation(self, name: str, *, shortest: str) -> bool:
        """Whether a long option is given, in full or cut down to no less than `shortest`."""
        return any(given.startswith(shortest) and name.startswith(given) for given in self.given)

    def values(self, names: str) -> list[str]:
        """Return all values of these options."""
        return [value for name in names.split() for value in self.given.get(name, ())]

    def value(self, names: str) -> str:
        """Return the last value of these options, or nothing."""
        values = self.values(names)
        return values[-1] if values else ""


def by_each_name(rows: dict[str, str]) -> dict[str, str]:
    """Give each name in a row's key a row of its own. A `+` stands for a space within a name, as in `uv+run`."""
    table = {}
    for names, value in rows.items():
        for name in names.split():
            table[name.replace("+", " ")] = value
    return table


def before(words: list[str], separator: str) -> list[str]:
    """Return the words before the first separator, or all of them if there is none."""
    return words[: words.index(separator)] if separator in words else words


def after(words: list[str], separator: str) -> list[str]:
    """Return the words after the first separator, which must be among them."""
    return words[words.index(separator) + 1 :]
