"""One start of a program within a command, as the program's model in `programs/` sees it."""

from __future__ import annotations

import re

from outrider.guard.shell import taint
from outrider.guard.shell.budget import CHARS_PER_STEP
from outrider.guard.shell.files import STDIN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.interpreter import Shell

# On macOS, GNU's own versions of these have a `g` before the name.
_GNU_TOOLS = ("rm", "sed", "find", "tar", "cp", "mv", "cat", "dd", "timeout", "xargs")
_USUAL_NAMES = {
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
    **{f"g{name}": name for name in _GNU_TOOLS},
}
_OFTEN_WITH_VERSION = ("python", "pypy", "pip", "php", "ruby", "perl", "lua")


def program_name(word: str) -> str:
    """Return the name by which rules and models know a program.

    `/usr/bin/Python3.12` is `python`, `prisma@latest` is `prisma`, and `@railway/cli` is `railway`.
    """
    if word.startswith("@"):
        package = re.fullmatch(r"@([\w-]+)/cli(?:@.*)?", word)
        if package:
            return package[1]
    name = word.rpartition("/")[2].lower().removesuffix(".exe")
    name = name.removeprefix("=")  # In zsh, `=ls` is the path of `ls`.
    name = name.partition("@")[0] or name
    if name.startswith(_OFTEN_WITH_VERSION):
        name = name.rstrip("0123456789.")
    return _USUAL_NAMES.get(name, name)


class Invocation:
    """A program with its expanded arguments and its input. `word` is the program as the command spells it."""

    def __init__(self, shell: Shell, words: list[str], stdin: str) -> None:
        self.shell: Shell = shell
        self.shared = shell.shared
        self.call_paths = shell.call_paths
        self.budget = shell.budget
        self.files = shell.files
        self.word = words[0]
        self.program = program_name(self.word)
        self.args = words[1:]
        self.stdin = stdin

    def __str__(self) -> str:
        return taint.shown(" ".join((self.program, *self.args)))

    def note_effect(self, name: str, subject: str = "") -> None:
        """Add an effect to the entry. Its subject is this program with its arguments, unless one is given."""
        self.call_paths.effect(name, taint.shown(subject) or str(self))

    def read(self, words: list[str], *, deep: bool = False) -> str:
        """Note the files as read, and return their content. With no file, or for `-`, that is stdin."""
        self.budget.spend(len(words) * len(self.stdin) // CHARS_PER_STEP)
        if not words:
            return self.stdin
        return "".join(self.stdin if word in STDIN else self.files.read(word, deep=deep) for word in words)

    def fill_in(self, words: list[str], placeholder: str, value: str) -> list[str]:
        """Return the words with the value in place of each placeholder, such as the `{}` of `find`."""
        uses = sum(word.count(placeholder) for word in words)
        self.budget.spend(len(words) + uses * len(value) // CHARS_PER_STEP)
        return [word.replace(placeholder, value) for word in words]

    def secret_output(self, mark: str = taint.SECRET) -> str:
        """Return the mark for a secret that this program prints, and remember the program as its source."""
        self.shared.secret_source = str(self)
        return mark

    def can_follow(self, code: str) -> bool:
        """Whether the code is more than marks. If not, note that, unless it is as harmless as a script on disk."""
        if code.strip(taint.ALL + " \n;"):
            return True
        if taint.SOCKET in code:
            self.note_effect("remote-shell")
        elif taint.DOWNLOAD in code:
            self.note_effect("run-download")
        elif taint.marks_in(code, taint.UNSET + taint.OUTPUT + taint.EVERY):
            self.note_effect("unreadable", f"{self}: its code is only known once it runs")
        return False

    def follow_script(self, code: str, shell: Shell | None = None) -> str:
        """Follow shell code that this program runs, by default in a subshell, and return what it would print."""
        if not self.can_follow(code):
            return taint.OUTPUT
        self.budget.spend(len(code) // CHARS_PER_STEP)
        shell = shell or self.shell.fork()
        # Code that came on stdin has used that input up.
        stdin = "" if code is self.stdin else self.stdin
        return shell.follow_script(code, stdin)
