"""The arguments of `find`: where it starts, what it tests, and what it does with each match."""

from __future__ import annotations

from outrider.guard.shell import taint

_NAMES = ("-name", "-iname", "-path", "-ipath", "-wholename")
_FILTERS = (
    *("-regex", "-iregex", "-empty", "-size", "-newer", "-perm", "-user", "-inum", "-xtype", "-lname"),
    *("-mtime", "-mmin", "-atime", "-amin", "-ctime", "-cmin", "-newermt", "-samefile"),
)
_RUNS = ("-exec", "-execdir", "-ok", "-okdir")


class Find:
    """`expression` is what follows the `starts`, with `-print` in place of each of the `actions`."""

    def __init__(self, args: list[str]) -> None:
        self.options: list[str] = []
        rest = list(args)
        while rest and rest[0] in ("-H", "-L", "-P", "-E", "-x"):
            self.options.append(rest.pop(0))
        count = next(
            (at for at, arg in enumerate(rest) if arg.startswith("-") or arg in ("(", "!")), len(rest)
        )
        self.starts = rest[:count] or ["."]
        self.expression: list[str] = []
        self.actions: list[list[str]] = []
        action: list[str] | None = None
        for arg in rest[count:]:
            if action is None and arg in _RUNS:
                action = []
                self.actions.append(action)
                self.expression.append("-print")
            elif action is None:
                self.expression.append(arg)
            elif arg in (";", "+"):
                action = None
            else:
                action.append(arg)

    def stand_ins(self, start: str) -> list[str]:
        """Paths that stand for what it finds under `start`."""
        tests = self.expression
        padded = ["", *tests, "", ""]
        pruned = (["-prune", "-o"], ["-prune", ")"])
        names = [
            padded[at + 1].removesuffix("/*").rpartition("/")[2]
            for at, test in enumerate(padded)
            if test in _NAMES
            and padded[at - 1] not in ("!", "-not")
            and padded[at + 2 : at + 4] not in pruned
        ]
        # Tests after -delete come too late to narrow it.
        if tests[:1] != ["-delete"]:
            if names and "*" not in names:
                return [f"{start}/{taint.OUTPUT}/{name}" for name in names]
            if any(test in _FILTERS for test in tests):
                return [f"{start}/{taint.OUTPUT}"]
        return [f"{start}/*"]
