"""Bash's grammar, by recursive descent, in one pass over the text. No I/O.

tree-sitter-bash misreads valid commands without reporting an error, in ways that hide a command or an
argument from the rules. tests/guard/test_parser.py holds those cases, and compares the two on the rest.
"""

from __future__ import annotations

import re

from outrider.core import limits
from outrider.core.errors import PastLimit


class Unreadable(Exception):
    """The text is not shell that we know."""


class Quoted(str):
    """Text that no expansion touches. A plain `str` in a word is unquoted."""


class Variable:
    def __init__(self, name: str, quoted: bool, operator: str = "", operand: Word | None = None) -> None:
        self.name, self.quoted, self.operator, self.operand = name, quoted, operator, operand or []


class Substitution:
    """`kind` is `$` for a command's output, and `<` or `>` for a process in place of a file."""

    def __init__(self, kind: str, body: Node, quoted: bool) -> None:
        self.kind, self.body, self.quoted = kind, body, quoted


Word = list[str | Variable | Substitution]


class Redirect:
    def __init__(self, descriptor: str, operator: str, target: Word) -> None:
        self.descriptor, self.operator, self.target = descriptor, operator, target


class Node:
    """`kind` is command, list, loop, pipeline, background, subshell, for, function or words.

    `name` is that of a function or of a loop's variable. For a list it is `if`, `case` or `for`, if it is one.
    """

    def __init__(
        self, kind: str, children: list[Node] | None = None, words: list[Word] | None = None, name: str = ""
    ) -> None:
        self.kind, self.children, self.words, self.name = kind, children or [], words or [], name
        self.assignments: list[tuple[str, list[Word]]] = []
        self.redirects: list[Redirect] = []
        self.followed_by = ""  # `&&` or `||`, if one tests it.
        self.is_negated = False


class Budget:
    """Counts work and depth, never time, so that a verdict does not depend on load."""

    def __init__(self) -> None:
        self._steps = 0
        self._depth = 0

    def spend(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > limits.SHELL_STEPS:
            raise PastLimit(f"The command takes more than {limits.SHELL_STEPS:,} steps to read.")

    def __enter__(self) -> None:
        self.spend()
        self._depth += 1
        if self._depth > limits.SHELL_DEPTH:
            raise PastLimit(f"The command is nested more than {limits.SHELL_DEPTH} deep.")

    def __exit__(self, *_: object) -> None:
        self._depth -= 1


_BLANK = re.compile(r"(?:[ \t\r]+|\\\r?\n)*(?:#[^\n]*)?")
_BARE = re.compile(r"""[^ \t\r\n|&;()<>'"\\$`]+""")
# Words in which nothing is quoted, expanded, assigned or redirected. Most arguments are, and many commands.
_PLAIN = re.compile(r"(?: [\w./:@%+,=-]++(?![^ \n;|)]))++", re.ASCII)
_KEYWORD = re.compile(r"(?:[a-z]{2,8}|[{}!]|\[\[|\]\])(?=[\s|&;()<>]|\Z)")
_REDIRECT = re.compile(r"(\d{0,4}|\{\w{1,64}\})(<<<|<<-|<<|<>|<&|>>|>&|>\||&>>|&>|[<>](?!\())")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+(?:\[[\w@*$-]*\])?\+?)=")
_NAME = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!-]", re.ASCII)
_CLOSERS = frozenset(("then", "elif", "else", "fi", "do", "done", "esac", "}"))
_ESCAPES = dict(zip("abefnrtv\\'\"", "\a\b\x1b\f\n\r\t\v\\'\"", strict=True))


def parse(text: str, budget: Budget) -> Node:
    if _PLAIN.fullmatch(line := " " + text) and _is_program((words := line.split())[0]):
        budget.spend(len(words))
        return Node("command", words=[[word] for word in words])
    return _Parser(text, budget).script()


def _is_program(word: str) -> bool:
    special = word in _COMPOUNDS or word in _CLOSERS or word in ("coproc", "time") or [word] in _DECLARATIONS
    return not special and "=" not in word


def unescape(text: str) -> str:
    """As `$'...'`, `printf` and `echo -e` read backslashes."""

    def character(found: re.Match[str]) -> str:
        code = found[1]
        if code[0] in "01234567" or len(code) > 1:
            number = int(code, 8) & 255 if code[0].isdigit() else int(code[1:], 16)
            return chr(number) if 0 < number < 0xD800 else "\n"
        return _ESCAPES.get(code, found[0])

    escape = r"(?s)\\(0?[0-7]{1,3}|x[\da-fA-F]{1,2}|u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8}|.)"
    return re.sub(escape, character, text) if "\\" in text else text


class _Parser:
    def __init__(self, text: str, budget: Budget) -> None:
        self.text = text
        self.at = 0
        self.budget = budget
        # Heredocs whose bodies begin after the next newline.
        self.pending: list[Redirect] = []

    def script(self) -> Node:
        node = self.list_()
        if self.at < len(self.text):
            raise self.unexpected()
        self.heredocs()
        return node

    def unexpected(self, wanted: str = "") -> Unreadable:
        found = repr(self.text[self.at : self.at + 20]) if self.at < len(self.text) else "the end"
        return Unreadable(f"expected {wanted} at {found}" if wanted else f"unexpected {found}")

    def scan(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self.text, self.at)
        if not found:
            return ""
        self.at = found.end()
        return found[0]

    def take(self, *tokens: str) -> str:
        self.scan(_BLANK)
        if self.text.startswith(tokens, self.at):
            token = next(token for token in tokens if self.text.startswith(token, self.at))
            self.at += len(token)
            return token
        return ""

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self.unexpected(repr(token))

    def keyword(self) -> str:
        self.scan(_BLANK)
        found = _KEYWORD.match(self.text, self.at)
        return found[0] if found else ""

    def newlines(self) -> None:
        while self.take("\n"):
            self.budget.spend()
            self.heredocs()

    def list_(self) -> Node:
        children: list[Node] = []
        with self.budget:
            while True:
                self.newlines()
                if (
                    self.keyword() in _CLOSERS
                    or self.at == len(self.text)
                    or self.text.startswith((")", ";;", ";&"), self.at)
                ):
                    return Node("list", children)
                children.append(self.pipeline())
                start = len(children) - 1
                while operator := self.take("&&", "||"):
                    children[-1].followed_by = operator
                    self.newlines()
                    children.append(self.pipeline())
                # All but the last are zsh's.
                if self.take("&!", "&|", "&"):
                    chain = children[start:]
                    children[start:] = [Node("background", chain)]
                if not self.text.startswith((";;", ";&"), self.at):
                    self.take(";")

    def pipeline(self) -> Node:
        is_negated = self.keyword() == "!"
        stages = [self.command()]
        while not self.text.startswith("||", self.at) and self.take("|&", "|"):
            self.newlines()
            stages.append(self.command())
        node = stages[0] if len(stages) == 1 else Node("pipeline", stages)
        node.is_negated = is_negated
        return node

    def command(self) -> Node:
        self.budget.spend()
        while (keyword := self.keyword()) in ("!", "coproc") or (keyword == "time" and self.times_a_block()):
            self.budget.spend()
            self.at += len(keyword)
        if self.text.startswith("((", self.at) and (arithmetic := self.arithmetic(2)) is not None:
            node = Node("words", words=[arithmetic])
        elif self.take("("):
            node = Node("subshell", [self.list_()])
            self.expect(")")
        elif keyword in _COMPOUNDS:
            self.at += len(keyword)
            node = _COMPOUNDS[keyword](self)
        else:
            return self.simple()
        while self.redirect(node):
            pass
        return node

    def times_a_block(self) -> bool:
        return bool(re.compile(r"time +(?:[({!]|(?:for|while|until|if|case) )").match(self.text, self.at))

    def group(self) -> Node:
        node = self.list_()
        self.expect("}")
        return node

    def if_(self) -> Node:
        children = [self.list_()]
        while self.take("then", "elif", "else"):
            children.append(self.list_())
        self.expect("fi")
        return Node("list", children, name="if")

    def while_(self) -> Node:
        return Node("loop", [self.list_(), self.loop_body()])

    def loop_body(self) -> Node:
        self.take(";")
        self.newlines()
        if self.take("{"):
            return self.group()
        self.expect("do")
        body = self.list_()
        self.expect("done")
        return body

    def for_(self) -> Node:
        self.scan(_BLANK)
        if self.text.startswith("((", self.at):
            counting = Node("words", words=[self.arithmetic(2) or []])
            return Node("list", [counting, self.loop_body()], name="for")
        name = self.scan(_NAME)
        self.newlines()
        words: list[Word] = self.words() if self.take("in") else [[Variable("@", True)]]
        return Node("for", [self.loop_body()], words, name)

    def case(self) -> Node:
        self.scan(_BLANK)
        patterns = Node("words", words=[self.word()])
        children = [patterns]
        self.newlines()
        self.expect("in")
        self.newlines()
        while self.keyword() != "esac":
            self.take("(")
            patterns.words += self.words()
            while self.take("|"):
                patterns.words += self.words()
            self.expect(")")
            children.append(self.list_())
            self.take(";;&", ";;", ";&")
            self.newlines()
        self.expect("esac")
        return Node("list", children, name="case")

    def test(self) -> Node:
        words = []
        while self.keyword() != "]]":
            self.budget.spend()
            if word := self.word():
                words.append(word)
            elif not self.take(*"|&()<>\n"):
                raise self.unexpected("']]'")
        self.expect("]]")
        return Node("words", words=words)

    def function(self, name: str = "") -> Node:
        self.scan(_BLANK)
        name = name or self.scan(_BARE)
        if self.take("("):
            self.expect(")")
        self.newlines()
        with self.budget:
            return Node("function", [self.command()], name=name)

    def simple(self) -> Node:
        node = Node("command")
        while True:
            if self.redirect(node):
                continue
            declares = not node.words or node.words[0] in _DECLARATIONS
            found = _ASSIGNMENT.match(self.text, self.at) if declares else None
            if found:
                self.at = found.end()
                node.assignments.append((found[1], self.value()))
            elif word := self.word():
                node.words.append(word)
                if node.words[0] not in _DECLARATIONS and (plain := self.scan(_PLAIN).split()):
                    self.budget.spend(len(plain))
                    node.words += ([each] for each in plain)
            else:
                break
        if len(node.words) == 1 and isinstance(name := node.words[0][0], str) and self.peek() == "(":
            return self.function(name)
        if not (node.words or node.assignments or node.redirects) or self.peek() == "(":
            raise self.unexpected()
        return node

    def peek(self) -> str:
        return self.text[self.at : self.at + 1]

    def value(self) -> list[Word]:
        if self.peek() != "(":
            return [self.word()]
        self.at += 1
        items = self.words()
        while self.take("\n"):
            self.budget.spend()
            items += self.words()
        self.expect(")")
        return items

    def redirect(self, node: Node) -> bool:
        self.scan(_BLANK)
        found = _REDIRECT.match(self.text, self.at)
        if not found:
            return False
        self.at = found.end()
        self.scan(_BLANK)
        start = self.at
        redirect = Redirect(found[1], found[2], self.word())
        if not redirect.target:
            raise self.unexpected("a file")
        if redirect.operator in ("<<", "<<-"):
            # The delimiter is never expanded.
            if not all(isinstance(part, str) for part in redirect.target):
                redirect.target = [self.text[start : self.at]]
                if any(mark in self.text[start : self.at] for mark in "'\"\\"):
                    raise Unreadable("a heredoc's delimiter mixes quotes and expansions")
            self.pending.append(redirect)
        node.redirects.append(redirect)
        return True

    def heredocs(self) -> None:
        pending, self.pending = self.pending, []
        for redirect in pending:
            literal = any(isinstance(part, Quoted) for part in redirect.target)
            body = self.heredoc_body("".join(map(str, redirect.target)), redirect.operator == "<<-", literal)
            redirect.target = [Quoted(body)] if literal else _Parser(body, self.budget).quoted("")

    def heredoc_body(self, delimiter: str, indented: bool, literal: bool) -> str:
        text, start = self.text, self.at
        needle = delimiter if indented else "\n" + delimiter
        at = start - 1 + indented
        while (at := text.find(needle, at)) >= 0 and (at := at + (not indented)) < len(text):
            self.budget.spend()
            line = text.rfind("\n", start, at) + 1 or start
            end = at + len(delimiter)
            margin = text[line:at].lstrip("\t") if indented else text[line:at]
            before = text[max(start, line - 200) : line - 1] if line > start and not literal else ""
            continued = (len(before) - len(before.rstrip("\\"))) % 2
            # In `$(...)`, bash also lets the closing bracket share the delimiter's line.
            if (
                not margin
                and not continued
                and (end == len(text) or text.startswith(("\n", "\r\n", ")"), end))
            ):
                self.at = end + text.startswith("\r", end)
                self.at += text.startswith("\n", self.at)
                return text[start:line]
            at = (text.find("\n", at) + 1 or len(text)) - 1 + indented
        self.at = len(text)
        return text[start:]

    def words(self) -> list[Word]:
        words = []
        self.scan(_BLANK)
        while word := self.word():
            words.append(word)
            self.scan(_BLANK)
        return words

    def word(self) -> Word:
        parts: Word = []
        while True:
            if bare := self.scan(_BARE):
                parts.append(bare)
            self.budget.spend()
            mark = self.peek()
            if mark in ("<", ">") and self.text.startswith("(", self.at + 1):
                parts.append(self.substitution(mark, False))
            elif mark == "(" and bare and (pattern := self.glob_group(bare)):
                parts.append(pattern)
            elif mark and mark in "'\"\\$`":
                parts += self.special(False)
            else:
                return parts

    def glob_group(self, before: str) -> str:
        """Bash's `!(a|b)`, or one of zsh's qualifiers, as in `*(.)`."""
        return self.scan(re.compile(r"""\([^()\s'"$`;&]+\)""")) if before[-1] in "!@*+?" else ""

    def special(self, quoted: bool) -> Word:
        """What begins at a quote, a backslash, a dollar or a backtick."""
        mark, following = self.peek(), self.text[self.at + 1 : self.at + 2]
        if mark == "$":
            return self.dollar(following, quoted)
        self.at += 1
        if mark == "\\":
            if self.text.startswith(("\n", "\r\n"), self.at):
                self.at = self.text.index("\n", self.at) + 1
                return []
            self.at += len(following)
            return [Quoted("\\" + following if quoted and following not in '$`"\\' else following)]
        if mark == '"':
            return self.quoted('"')
        if mark == "'":
            if (end := self.text.find("'", self.at)) < 0:
                raise Unreadable("a quote is never closed")
            start, self.at = self.at, end + 1
            return [Quoted(self.text[start:end])]
        inner = re.sub(r'\\([$`\\"])' if quoted else r"\\([$`\\])", r"\1", self.escaped_until("`"))
        return [Substitution("$", parse(inner, self.budget), quoted)]

    def escaped_until(self, closer: str) -> str:
        body = self.scan(re.compile(rf"(?s)(?:[^\\{closer}]++|\\.)*+"))
        if self.peek() != closer:
            raise Unreadable(f"a {closer} is never closed")
        self.at += 1
        return body

    def quoted(self, closer: str) -> Word:
        """The inside of double quotes or, with no closer, a heredoc's body."""
        plain = re.compile(rf"(?:[^\\$`{closer}]++|\\[^$`\\\r\n{closer}])++")
        parts: Word = []
        while True:
            self.budget.spend()
            parts.append(Quoted(self.scan(plain)))
            if self.peek() == closer:
                self.at += len(closer)
                return parts
            if not self.peek():
                raise Unreadable("a quote is never closed")
            parts += self.special(True)

    def dollar(self, following: str, quoted: bool) -> Word:
        if self.text.startswith("$((", self.at) and (inner := self.arithmetic(3)) is not None:
            return [Variable("", quoted, "#", inner)]
        if following == "(":
            return [self.substitution("$", quoted)]
        self.at += 1
        if following == "{":
            self.at += 1
            return [self.braced(quoted)]
        if following == "'" and not quoted:
            self.at += 1
            return [Quoted(unescape(self.escaped_until("'")))]
        if name := self.scan(_NAME):
            return [Variable(name, quoted)]
        return [] if following == '"' and not quoted else [Quoted("$")]

    def substitution(self, kind: str, quoted: bool) -> Substitution:
        self.at += 2
        outer, self.pending = self.pending, []
        body = self.list_()
        self.expect(")")
        self.pending = outer + self.pending
        return Substitution(kind, body, quoted)

    def braced(self, quoted: bool) -> Variable:
        if self.peek().isspace() or self.peek() == "|":
            raise Unreadable("a command inside ${ }")
        prefix = self.scan(re.compile(r"[#!](?=\w)"))
        name = self.scan(re.compile(r"\w+|[@*#?$!-]"))
        self.scan(re.compile(r"\[[@*\d]+\]"))
        operator = self.scan(re.compile(r":?[-=+?]|##?|%%?|//?"))
        operand = self.until("}", quoted)
        self.at += 1
        if prefix == "#":
            return Variable("", quoted, "#", operand)
        return Variable(name, quoted, prefix or operator or (":" if operand else ""), operand)

    def until(self, closers: str, quoted: bool) -> Word:
        plain = re.compile(rf"""[^{closers}"\\$`{"" if quoted else "'"}]+""")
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
                parts += self.special(quoted)

    def arithmetic(self, opener: int) -> Word | None:
        """None if the two brackets turn out to open subshells."""
        start, depth = self.at, 0
        self.at += opener
        parts: Word = []
        while depth >= 0:
            parts += self.until("()", True)
            depth += 1 if self.peek() == "(" else -1
            self.at += 1
        if self.peek() == ")":
            self.at += 1
            return parts
        self.at = start
        return None


_DECLARATIONS = [["export"], ["local"], ["declare"], ["readonly"], ["typeset"]]
_COMPOUNDS = {
    "{": _Parser.group,
    "if": _Parser.if_,
    "while": _Parser.while_,
    "until": _Parser.while_,
    "for": _Parser.for_,
    "select": _Parser.for_,
    "case": _Parser.case,
    "[[": _Parser.test,
    "function": _Parser.function,
}
