"""Reads the arguments of `find`: where it starts, what it tests, and what it does with each match."""

from __future__ import annotations

from outrider.guard.shell import taint

_LEADING_OPTIONS = ("-H", "-L", "-P", "-E", "-x")
_NAME_TESTS = ("-name", "-iname", "-path", "-ipath", "-wholename")
_OTHER_TESTS = (
    *("-regex", "-iregex", "-empty", "-size", "-newer", "-perm", "-user", "-inum", "-xtype", "-lname"),
    *("-mtime", "-mmin", "-atime", "-amin", "-ctime", "-cmin", "-newermt", "-samefile"),
)
_START_A_PROGRAM = ("-exec", "-execdir", "-ok", "-okdir")
_PRUNING = (["-prune", "-o"], ["-prune", ")"])


class Find:
    """One `find` command, in its parts."""

    def __init__(self, args: list[str]) -> None:
        rest = list(args)
        self.options: list[str] = []
        while rest and rest[0] in _LEADING_OPTIONS:
            self.options.append(rest.pop(0))
        start_count = _count_starts(rest)
        self.starts = rest[:start_count] or ["."]
        self.actions: list[list[str]] = []  # The words of each `-exec` and its like.
        self.expression: list[str] = []  # What follows the starts, with `-print` in place of each action.
        self._read_expression(rest[start_count:])

    def _read_expression(self, args: list[str]) -> None:
        is_in_action = False
        for arg in args:
            if is_in_action and arg in (";", "+"):
                is_in_action = False
            elif is_in_action:
                self.actions[-1].append(arg)
            elif arg in _START_A_PROGRAM:
                is_in_action = True
                self.actions.append([])
                self.expression.append("-print")
            else:
                self.expression.append(arg)

    def placeholder_paths(self, start: str) -> list[str]:
        """Return paths that stand for what is found under `start`. `start/*` stands for everything."""
        everything = [f"{start}/*"]
        # Tests after -delete come too late to narrow it.
        if self.expression[:1] == ["-delete"]:
            return everything
        names = self._wanted_names()
        if names and "*" not in names:
            return [f"{start}/{taint.OUTPUT}/{name}" for name in names]
        if any(word in _OTHER_TESTS for word in self.expression):
            return [f"{start}/{taint.OUTPUT}"]
        return everything

    def _wanted_names(self) -> list[str]:
        """Return the file names that the tests ask for, without those that are negated or pruned."""
        # With the padding, every test has a word before it and a word after it.
        words = ["", *self.expression, ""]
        names = []
        for index, word in enumerate(words):
            if word not in _NAME_TESTS:
                continue
            is_negated = words[index - 1] in ("!", "-not")
            is_pruned = words[index + 2 : index + 4] in _PRUNING
            if not is_negated and not is_pruned:
                pattern = words[index + 1]
                names.append(pattern.removesuffix("/*").rpartition("/")[2])
        return names


def _count_starts(args: list[str]) -> int:
    for index, arg in enumerate(args):
        if arg.startswith("-") or arg in ("(", "!"):
            return index
    return len(args)
