"""Reads the words of a shell command, with their quotes, variables and substitutions."""

from __future__ import annotations

import re

from outrider.guard.shell.syntax.tree import Quoted, Substitution, Unreadable, Variable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.budget import Budget
    from outrider.guard.shell.syntax.tree import Node, Word

# Spaces, line continuations and a comment.
BLANK = re.compile(r"(?:[ \t\r]+|\\\r?\n)*(?:#[^\n]*)?")
# A stretch of a word that has no special character.
BARE = re.compile(r"""[^ \t\r\n|&;()<>'"\\$`]+""")
VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!-]", re.ASCII)
_EXCERPT_CHARS = 20


class WordReader:
    """A position in shell text. Each `read_` method moves past what it returns.

    A word can hold commands, as in `$(...)`. The parser, which is a subclass, reads those.
    """

    def __init__(self, text: str, budget: Budget) -> None:
        self.text = text
        self.position = 0
        self.budget = budget

    def read_substituted_commands(self) -> Node:
        """Read the commands in `$(...)`, `<(...)` or `>(...)`, and the closing bracket."""
        raise NotImplementedError

    def parse_separately(self, text: str) -> Node:
        """Parse the commands that stood between backticks."""
        raise NotImplementedError

    def peek(self) -> str:
        """Return the next character, or nothing at the end."""
        return self.text[self.position : self.position + 1]

    def is_at(self, prefix: str | tuple[str, ...]) -> bool:
        return self.text.startswith(prefix, self.position)

    def scan(self, pattern: re.Pattern[str]) -> str:
        """Move past what the pattern matches here, if anything, and return that text."""
        found = pattern.match(self.text, self.position)
        if not found:
            return ""
        self.position = found.end()
        return found[0]

    def take(self, *tokens: str) -> str:
        """Skip blanks, then move past the first of the tokens that comes next, if any, and return it."""
        self.scan(BLANK)
        if self.text.startswith(tokens, self.position):
            for token in tokens:
                if self.text.startswith(token, self.position):
                    self.position += len(token)
                    return token
        return ""

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self.unexpected(repr(token))

    def unexpected(self, wanted: str = "") -> Unreadable:
        """Make the error for what stands at this position."""
        excerpt = self.text[self.position : self.position + _EXCERPT_CHARS]
        found = repr(excerpt) if excerpt else "the end"
        return Unreadable(f"expected {wanted} at {found}" if wanted else f"unexpected {found}")

    def read_words(self) -> list[Word]:
        words = []
        self.scan(BLANK)
        while word := self.read_word():
            words.append(word)
            self.scan(BLANK)
        return words

    def read_word(self) -> Word:
        """Read one word. The result is empty if no word begins here."""
        parts: Word = []
        while True:
            if bare := self.scan(BARE):
                parts.append(bare)
            self.budget.spend()
            character = self.peek()
            if character in ("<", ">") and self.is_at(("<(", ">(")):
                parts.append(self._read_substitution(character, quoted=False))
            elif character == "(" and bare.endswith(("!", "@", "*", "+", "?")):
                # Bash's `!(a|b)`, or one of zsh's qualifiers, as in `*(.)`.
                group = self.scan(re.compile(r"""\([^()\s'"$`;&]+\)"""))
                if not group:
                    return parts
                parts.append(group)
            elif character in ("'", '"', "\\", "$", "`"):
                parts += self._read_special(quoted=False)
            else:
                return parts

    def read_quoted(self, closer: str) -> Word:
        """Read the inside of double quotes or, with an empty `closer`, the whole text as a heredoc's body."""
        plain = re.compile(rf"(?:[^\\$`{closer}]++|\\[^$`\\\r\n{closer}])++")
        parts: Word = []
        while True:
            self.budget.spend()
            parts.append(Quoted(self.scan(plain)))
            if self.peek() == closer:
                self.position += len(closer)
                return parts
            if not self.peek():
                raise Unreadable("a quote is never closed")
            parts += self._read_special(quoted=True)

    def read_arithmetic(self, opener: str) -> Word | None:
        """Read `((...))` or `$((...))`. If the brackets turn out to open subshells, stay and return None."""
        start = self.position
        self.position += len(opener)
        parts: Word = []
        depth = 0
        while depth >= 0:
            parts += self._read_until("()", quoted=True)
            depth += 1 if self.peek() == "(" else -1
            self.position += 1
        if self.peek() == ")":
            self.position += 1
            return parts
        self.position = start
        return None

    def _read_special(self, *, quoted: bool) -> Word:
        """Read what begins at a quote, a backslash, a dollar or a backtick."""
        character = self.peek()
        if character == "$":
            return self._read_dollar(quoted)
        self.position += 1
        if character == "\\":
            return self._read_escaped(quoted)
        if character == '"':
            return self.read_quoted('"')
        if character == "'":
            return [self._read_single_quoted()]
        return [self._read_backticks(quoted)]

    def _read_escaped(self, quoted: bool) -> Word:
        if self.is_at(("\n", "\r\n")):
            self.position = self.text.index("\n", self.position) + 1
            return []
        character = self.peek()
        self.position += len(character)
        keeps_backslash = quoted and character not in '$`"\\'
        return [Quoted("\\" + character if keeps_backslash else character)]

    def _read_single_quoted(self) -> Quoted:
        start = self.position
        end = self.text.find("'", start)
        if end < 0:
            raise Unreadable("a quote is never closed")
        self.position = end + 1
        return Quoted(self.text[start:end])

    def _read_backticks(self, quoted: bool) -> Substitution:
        escape = r'\\([$`\\"])' if quoted else r"\\([$`\\])"
        code = re.sub(escape, r"\1", self._read_raw("`"))
        return Substitution("$", self.parse_separately(code), quoted)

    def _read_raw(self, closer: str) -> str:
        """Read past the first `closer` that has no backslash, and return the text before it unchanged."""
        body = self.scan(re.compile(rf"(?s)(?:[^\\{closer}]++|\\.)*+"))
        if self.peek() != closer:
            raise Unreadable(f"a {closer} is never closed")
        self.position += 1
        return body

    def _read_dollar(self, quoted: bool) -> Word:
        if self.is_at("$(("):
            arithmetic = self.read_arithmetic("$((")
            if arithmetic is not None:
                return [Variable("", quoted, "#", arithmetic)]
        if self.is_at("$("):
            return [self._read_substitution("$", quoted=quoted)]
        self.position += 1
        following = self.peek()
        if following == "{":
            self.position += 1
            return [self._read_braced_variable(quoted)]
        if following == "'" and not quoted:
            self.position += 1
            from outrider.guard.shell.syntax.escapes import unescape

            return [Quoted(unescape(self._read_raw("'")))]
        if following == '"' and not quoted:
            return []  # `$"text"` is a text to translate, and reads as `"text"`.
        if name := self.scan(VARIABLE_NAME):
            return [Variable(name, quoted)]
        return [Quoted("$")]

    def _read_substitution(self, kind: str, *, quoted: bool) -> Substitution:
        self.position += len(kind + "(")
        return Substitution(kind, self.read_substituted_commands(), quoted)

    def _read_braced_variable(self, quoted: bool) -> Variable:
        if self.peek().isspace() or self.peek() == "|":
            raise Unreadable("a command inside ${ }")
        prefix = self.scan(re.compile(r"[#!](?=\w)"))
        name = self.scan(re.compile(r"\w+|[@*#?$!-]"))
        self.scan(re.compile(r"\[[@*\d]+\]"))  # An item of an array is taken for the whole array.
        operator = self.scan(re.compile(r":?[-=+?]|##?|%%?|//?"))
        operand = self._read_until("}", quoted=quoted)
        self.position += 1
        if prefix == "#":
            return Variable("", quoted, "#", operand)
        if operand and not operator:
            operator = ":"  # A slice, or a change of letter case.
        return Variable(name, quoted, prefix or operator, operand)

    def _read_until(self, closers: str, *, quoted: bool) -> Word:
        """Read up to one of the characters in `closers`, and stop before it."""
        single_quote = "" if quoted else "'"
        plain = re.compile(rf'[^{closers}"\\$`{single_quote}]+')
        parts: Word = []
        with self.budget:
            while True:
                self.budget.spend()
                if text := self.scan(plain):
                    parts.append(text)
                if not self.peek():
                    raise self.unexpected(repr(closers[-1]))
                if self.peek() in closers:
                    return parts
                parts += self._read_special(quoted=quoted)
