"""Code in another language, with its strings set aside, and the values that its expressions are made of."""

from __future__ import annotations

import re

from outrider.guard.shell import taint
from outrider.guard.shell.syntax.escapes import unescape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

# In the code, each string is replaced by this character and the string's number.
SLOT = "\x01"
# No expression is read further than this.
REACH_CHARS = 400
_MOST_VALUES_OF_NAME = 20
# A string that is never closed counts too: looking for its end again and again would take quadratic time.
_STRING = "|".join(
    [
        r'""".*?(?:"""|\Z)',
        r"'''.*?(?:'''|\Z)",
        r'"(?:[^"\\\n]++|\\.)*+"?',
        r"'(?:[^'\\\n]++|\\.)*+'?",
        r"`(?:[^`\\]++|\\.)*+`?",
    ]
)
_HOME_FOLDER = r"Path\.home\(\)|homedir\(\)|Dir\.home|env\.HOME\b|ENV\{HOME\}"
# A string, the home folder, or a name that is not called, indexed or assigned.
_VALUE = rf"{SLOT}(\d+)|({_HOME_FOLDER})|(?<![.\w])([A-Za-z_]\w*+)(?!\s*[.(\[{{=]| *{SLOT})"
_IMPORT = r"\b(?:require|__import__)\([^()]*\)"
_INTERPOLATION = r"(?:\$ENV|[$#])?\{([\w.()]{1,80})\}"
_JAVASCRIPT = ("node", "bun", "deno", "tsx", "ts-node", "zx")
_RUN_BACKTICKS = ("perl", "ruby", "php", "zx")


def is_one_string(expression: str) -> bool:
    return expression.strip().removeprefix(SLOT).isdigit()


class Source:
    """`code` has no comments, and a slot in place of each of the `strings`."""

    def __init__(self, invocation: Invocation, code: str, language: str) -> None:
        self._budget = invocation.budget
        self._home = invocation.call_paths.home
        self._language = language
        self.strings: list[str] = []
        self.shell_commands: list[str] = []  # What stands in backticks, where the language runs that.
        self._variables: dict[str, list[str]] = {}
        code = code.replace(SLOT, "")
        if language in ("ruby", "perl"):
            # `%x(...)` and `qx(...)` are backticks by other names.
            code = re.sub(r"(?:%x|\bqx)[({]([^(){}]*)[)}]", r"`\1`", code)
        comment = "//" if language in _JAVASCRIPT else "#"
        self.code = re.sub(rf"(?s){_STRING}|(?<!\S){comment}[^\n]*", self._set_aside, code)

    def _set_aside(self, found: re.Match[str]) -> str:
        """Return what takes the place of a string or a comment."""
        text = found[0]
        if text.startswith(("#", "//")):
            return ""
        quote_length = 3 if text.startswith(('"""', "'''")) else 1
        string = unescape(text[quote_length:-quote_length])
        self.strings.append(string)
        if text.startswith("`") and self._language in _RUN_BACKTICKS:
            self.shell_commands.append(string)
        return f" {SLOT}{len(self.strings) - 1} "

    def assign(self, name: str, expression: str) -> None:
        self._variables[name] = self.values(expression)

    def statement_from(self, start: int) -> str:
        """Return the code from a position to the end of its statement."""
        return re.split(r"[;\n]", self.code[start : start + REACH_CHARS], maxsplit=1)[0]

    def expression_before(self, end: int) -> str:
        """Return the code from the start of a statement, or from its last `=`, up to a position."""
        return re.split(r"[;\n=]", self.code[max(0, end - REACH_CHARS) : end])[-1]

    def arguments_from(self, start: int) -> list[str]:
        """Return the code of each argument of the call whose arguments begin at a position."""
        arguments = [""]
        depth = 0
        for character in self.code[start : start + REACH_CHARS]:
            if character in "([{":
                depth += 1
            elif character in ")]}":
                depth -= 1
            if depth < 0 or (depth == 0 and character == ";"):
                break
            if depth == 0 and character == ",":
                arguments.append("")
            else:
                arguments[-1] += character
        return arguments

    def values(self, expression: str) -> list[str]:
        """Return the strings that an expression is made of, with a mark for each name that is not known."""
        self._budget.spend()
        values = []
        for number, home_folder, name in re.findall(_VALUE, re.sub(_IMPORT, "", expression)):
            if name:
                values += self._values_of(name)[:_MOST_VALUES_OF_NAME]
            elif home_folder or self.strings[int(number)] == "HOME":
                values.append(self._home)
            else:
                values.append(re.sub(_INTERPOLATION, self._interpolate, self.strings[int(number)]))
        return values

    def _values_of(self, name: str) -> list[str]:
        return self._variables.get(name, [taint.OUTPUT])

    def _interpolate(self, found: re.Match[str]) -> str:
        expression = found[1]
        if expression == "HOME" or re.search(_HOME_FOLDER, expression):
            return self._home
        return "/".join(self._values_of(expression))[:REACH_CHARS]
