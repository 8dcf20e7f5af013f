"""Parses bash's commands, by recursive descent, in one pass over the text.

tree-sitter-bash misreads valid commands without reporting an error, in ways that hide a command or an
argument from the rules. tests/guard/test_parser.py holds those cases, and compares the two on the rest.
"""

from __future__ import annotations

import re

from outrider.guard.shell.syntax.tree import Node, Quoted, Redirect, Unreadable, Variable
from outrider.guard.shell.syntax.words import BARE, BLANK, VARIABLE_NAME, WordReader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.budget import Budget
    from outrider.guard.shell.syntax.tree import Word

# The commands whose arguments are read as assignments.
DECLARATIONS = ("export", "local", "declare", "readonly", "typeset")
_DECLARATION_WORDS = [[name] for name in DECLARATIONS]
# Words in which nothing is quoted, expanded, assigned or redirected. Most arguments are, and many commands.
_PLAIN = re.compile(r"(?: [\w./:@%+,=-]++(?![^ \n;|)]))++", re.ASCII)
_KEYWORD = re.compile(r"(?:[a-z]{2,8}|[{}!]|\[\[|\]\])(?=[\s|&;()<>]|\Z)")
_REDIRECT = re.compile(r"(\d{0,4}|\{\w{1,64}\})(<<<|<<-|<<|<>|<&|>>|>&|>\||&>>|&>|[<>](?!\())")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+(?:\[[\w@*$-]*\])?\+?)=")
_TIMED_BLOCK = r"time +(?:[({!]|(?:for|while|until|if|case) )"
# The keywords that end a list of commands.
_CLOSERS = frozenset(("then", "elif", "else", "fi", "do", "done", "esac", "}"))
_CASE_BRANCH_ENDS = (";;", ";&")


def parse(text: str, budget: Budget) -> Node:
    """Parse shell code. Raises Unreadable, or PastLimit if the budget runs out."""
    # A short cut for speed: a program with plain arguments needs only to be split.
    if _PLAIN.fullmatch(" " + text):
        words = text.split()
        if _is_program(words[0]):
            budget.spend(len(words))
            return Node("command", words=[[word] for word in words])
    return _Parser(text, budget).read_script()


def _is_program(word: str) -> bool:
    is_keyword = word in _COMPOUNDS or word in _CLOSERS or word in ("coproc", "time")
    return not (is_keyword or word in DECLARATIONS or "=" in word)


class _Parser(WordReader):
    """Has a method for each construct. One that begins with a keyword is called just after that keyword."""

    def __init__(self, text: str, budget: Budget) -> None:
        super().__init__(text, budget)
        # The heredocs whose bodies begin after the next newline.
        self._pending_heredocs: list[Redirect] = []

    def read_script(self) -> Node:
        node = self._read_list()
        if self.position < len(self.text):
            raise self.unexpected()
        self._read_heredocs()
        return node

    def read_substituted_commands(self) -> Node:
        # A newline inside the brackets does not begin the body of a heredoc from outside them.
        outer_heredocs = self._pending_heredocs
        self._pending_heredocs = []
        body = self._read_list()
        self.expect(")")
        self._pending_heredocs = outer_heredocs + self._pending_heredocs
        return body

    def parse_separately(self, text: str) -> Node:
        return parse(text, self.budget)

    def _peek_keyword(self) -> str:
        """Skip blanks, and return the next word if it could be a keyword."""
        self.scan(BLANK)
        found = _KEYWORD.match(self.text, self.position)
        return found[0] if found else ""

    def _skip_newlines(self) -> None:
        while self.take("\n"):
            self.budget.spend()
            self._read_heredocs()

    def _read_list(self) -> Node:
        children: list[Node] = []
        with self.budget:
            self._skip_newlines()
            while not self._is_at_end_of_list():
                chain = self._read_chain()
                # `&!` and `&|` are zsh's.
                if self.take("&!", "&|", "&"):
                    children.append(Node("background", chain))
                else:
                    children += chain
                if not self.is_at(_CASE_BRANCH_ENDS):
                    self.take(";")
                self._skip_newlines()
        return Node("list", children)

    def _is_at_end_of_list(self) -> bool:
        if self._peek_keyword() in _CLOSERS:
            return True
        return self.position == len(self.text) or self.is_at((")", *_CASE_BRANCH_ENDS))

    def _read_chain(self) -> list[Node]:
        """Read pipelines that are joined by `&&` and `||`."""
        chain = [self._read_pipeline()]
        while operator := self.take("&&", "||"):
            chain[-1].followed_by = operator
            self._skip_newlines()
            chain.append(self._read_pipeline())
        return chain

    def _read_pipeline(self) -> Node:
        is_negated = self._peek_keyword() == "!"
        stages = [self._read_command()]
        while not self.is_at("||") and self.take("|&", "|"):
            self._skip_newlines()
            stages.append(self._read_command())
        node = stages[0] if len(stages) == 1 else Node("pipeline", stages)
        node.is_negated = is_negated
        return node

    def _read_command(self) -> Node:
        self.budget.spend()
        keyword = self._skip_prefixes()
        arithmetic = self.read_arithmetic("((") if self.is_at("((") else None
        if arithmetic is not None:
            node = Node("words", words=[arithmetic])
        elif self.take("("):
            node = Node("subshell", [self._read_list()])
            self.expect(")")
        elif keyword in _COMPOUNDS:
            self.position += len(keyword)
            node = _COMPOUNDS[keyword](self)
        else:
            return self._read_simple_command()
        while self._add_redirect(node):
            pass
        return node

    def _skip_prefixes(self) -> str:
        """Move past `!`, `coproc` and the `time` of a block. Return the keyword that comes next, if any."""
        while True:
            keyword = self._peek_keyword()
            times_block = keyword == "time" and re.compile(_TIMED_BLOCK).match(self.text, self.position)
            if keyword not in ("!", "coproc") and not times_block:
                return keyword
            self.budget.spend()
            self.position += len(keyword)

    def _read_group(self) -> Node:
        node = self._read_list()
        self.expect("}")
        return node

    def _read_if(self) -> Node:
        children = [self._read_list()]
        while self.take("then", "elif", "else"):
            children.append(self._read_list())
        self.expect("fi")
        return Node("if", children)

    def _read_while(self) -> Node:
        return Node("while", [self._read_list(), self._read_loop_body()])

    def _read_loop_body(self) -> Node:
        self.take(";")
        self._skip_newlines()
        if self.take("{"):
            return self._read_group()
        self.expect("do")
        body = self._read_list()
        self.expect("done")
        return body

    def _read_for(self) -> Node:
        self.scan(BLANK)
        if self.is_at("(("):
            counter = Node("words", words=[self.read_arithmetic("((") or []])
            return Node("counting-for", [counter, self._read_loop_body()])
        name = self.scan(VARIABLE_NAME)
        self._skip_newlines()
        # Without `in`, the loop goes over the script's arguments.
        values: list[Word] = self.read_words() if self.take("in") else [[Variable("@", quoted=True)]]
        return Node("for", [self._read_loop_body()], values, name)

    def _read_case(self) -> Node:
        self.scan(BLANK)
        patterns = Node("words", words=[self.read_word()])
        children = [patterns]
        self._skip_newlines()
        self.expect("in")
        self._skip_newlines()
        while self._peek_keyword() != "esac":
            self.take("(")
            patterns.words += self.read_words()
            while self.take("|"):
                patterns.words += self.read_words()
            self.expect(")")
            children.append(self._read_list())
            self.take(";;&", *_CASE_BRANCH_ENDS)
            self._skip_newlines()
        self.expect("esac")
        return Node("case", children)

    def _read_test(self) -> Node:
        """Read `[[ ... ]]`. Only its words are kept, since they may hold commands."""
        words = []
        while self._peek_keyword() != "]]":
            self.budget.spend()
            if word := self.read_word():
                words.append(word)
            elif not self.take(*"|&()<>\n"):
                raise self.unexpected("']]'")
        self.expect("]]")
        return Node("words", words=words)

    def _read_function(self, name: str = "") -> Node:
        """Read a definition, after the keyword `function` or after the function's `name`."""
        self.scan(BLANK)
        name = name or self.scan(BARE)
        if self.take("("):
            self.expect(")")
        self._skip_newlines()
        with self.budget:
            return Node("function", [self._read_command()], name=name)

    def _read_simple_command(self) -> Node:
        node = Node("command")
        while self._add_redirect(node) or self._add_assignment(node) or self._add_words(node):
            pass
        if self.peek() == "(":
            name = node.words[0][0] if len(node.words) == 1 else None
            if not isinstance(name, str):
                raise self.unexpected()
            return self._read_function(name)
        if not (node.words or node.assignments or node.redirects):
            raise self.unexpected()
        return node

    def _add_words(self, node: Node) -> bool:
        """Read a word into the node, and the plain words after it. Return whether there was one."""
        word = self.read_word()
        if not word:
            return False
        node.words.append(word)
        if node.words[0] not in _DECLARATION_WORDS:
            plain_words = self.scan(_PLAIN).split()
            if plain_words:
                self.budget.spend(len(plain_words))
                node.words += [[plain] for plain in plain_words]
        return True

    def _add_assignment(self, node: Node) -> bool:
        """Read an assignment into the node. Return whether there was one."""
        if node.words and node.words[0] not in _DECLARATION_WORDS:
            return False
        found = _ASSIGNMENT.match(self.text, self.position)
        if not found:
            return False
        self.position = found.end()
        items = self._read_array() if self.peek() == "(" else [self.read_word()]
        node.assignments.append((found[1], items))
        return True

    def _read_array(self) -> list[Word]:
        self.expect("(")
        items = self.read_words()
        while self.take("\n"):
            self.budget.spend()
            items += self.read_words()
        self.expect(")")
        return items

    def _add_redirect(self, node: Node) -> bool:
        """Read a redirection into the node. Return whether there was one."""
        self.scan(BLANK)
        found = _REDIRECT.match(self.text, self.position)
        if not found:
            return False
        descriptor, operator = found.groups()
        self.position = found.end()
        self.scan(BLANK)
        target_start = self.position
        redirect = Redirect(descriptor, operator, self.read_word())
        if not redirect.target:
            raise self.unexpected("a file")
        if operator in ("<<", "<<-"):
            # The delimiter is never expanded.
            if not all(isinstance(part, str) for part in redirect.target):
                delimiter = self.text[target_start : self.position]
                if any(quote in delimiter for quote in "'\"\\"):
                    raise Unreadable("a heredoc's delimiter mixes quotes and expansions")
                redirect.target = [delimiter]
            self._pending_heredocs.append(redirect)
        node.redirects.append(redirect)
        return True

    def _read_heredocs(self) -> None:
        """Replace the delimiter of each pending heredoc with its body."""
        if not self._pending_heredocs:
            return
        from outrider.guard.shell.syntax import heredocs

        for heredoc in self._pending_heredocs:
            body = heredocs.read_body(self, heredoc)
            if heredocs.is_literal(heredoc):
                heredoc.target = [Quoted(body)]
            else:
                heredoc.target = _Parser(body, self.budget).read_quoted("")
        self._pending_heredocs = []


_COMPOUNDS = {
    "{": _Parser._read_group,
    "if": _Parser._read_if,
    "while": _Parser._read_while,
    "until": _Parser._read_while,
    "for": _Parser._read_for,
    "select": _Parser._read_for,
    "case": _Parser._read_case,
    "[[": _Parser._read_test,
    "function": _Parser._read_function,
}
