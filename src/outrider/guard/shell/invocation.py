"""One program's start, as its model sees it."""

from __future__ import annotations

import re

from outrider.guard.shell import taint
from outrider.guard.shell.files import STDIN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.interpreter import Shell

_SAME = {
    "nodejs": "node",
    "pypy": "python",
    "ipython": "python",
    "py": "python",
    "luajit": "lua",
    # Packages, as `npx` names them.
    "netlify-cli": "netlify",
    "firebase-tools": "firebase",
    "eas-cli": "eas",
    "aws-cdk": "cdk",
    **dict.fromkeys(("gawk", "mawk", "nawk"), "awk"),
    **{
        f"g{name}": name for name in ("rm", "sed", "find", "tar", "cp", "mv", "cat", "dd", "timeout", "xargs")
    },
}


def program_name(word: str) -> str:
    """`/usr/bin/Python3.12` is `python`, `prisma@latest` is `prisma`, and `@railway/cli` is `railway`."""
    if word.startswith("@") and (scope := re.fullmatch(r"@([\w-]+)/cli(?:@.*)?", word)):
        return scope[1]
    name = word.rpartition("/")[2].lower().removesuffix(".exe").removeprefix("=")
    name = name.partition("@")[0] or name
    if name.startswith(("python", "pypy", "pip", "php", "ruby", "perl", "lua")):
        name = name.rstrip("0123456789.")
    return _SAME.get(name, name)


class Invocation:
    shell: Shell
    args: list[str]
    stdin: str

    def __init__(self, shell: Shell, words: list[str], stdin: str) -> None:
        self.shell = shell
        self.files = shell.files
        self.word, *self.args = words
        self.program = program_name(self.word)
        self.stdin = stdin

    def __str__(self) -> str:
        return taint.shown(" ".join((self.program, *self.args)))

    def effect(self, name: str, subject: str = "") -> None:
        self.shell.places.effect(name, taint.shown(subject) or str(self))

    def read(self, words: list[str], *, deep: bool = False) -> str:
        """What is in the files, or on stdin if there are none."""
        self.shell.budget.spend(len(words) * len(self.stdin) // 256)
        return "".join(self.stdin if w in STDIN else self.files.read(w, deep=deep) for w in words or ["-"])

    def fill(self, words: list[str], slot: str, item: str) -> list[str]:
        """`words` with `item` in place of each `slot`."""
        self.shell.budget.spend(len(words) + sum(word.count(slot) for word in words) * len(item) // 256)
        return [word.replace(slot, item) for word in words]

    def secret(self, mark: str = taint.SECRET) -> str:
        self.shell.line.secret_source = str(self)
        return mark

    def is_known(self, code: str) -> bool:
        """Whether `code` can be read. If not, that is noted, unless it is as harmless as a script on disk."""
        if code.strip(taint.ALL + " \n;"):
            return True
        if taint.SOCKET in code:
            self.effect("remote-shell")
        elif taint.DOWNLOAD in code:
            self.effect("run-download")
        elif taint.among(code, taint.UNSET + taint.OUTPUT + taint.EVERY):
            self.effect("unreadable", f"{self}: its code is only known once it runs")
        return False

    def follow(self, code: str, shell: Shell | None = None) -> str:
        """Follow `code` as shell, by default in a new one."""
        if not self.is_known(code):
            return taint.OUTPUT
        self.shell.budget.spend(len(code) // 256)
        return (shell or self.shell.fork()).script(code, self.stdin if code is not self.stdin else "")
