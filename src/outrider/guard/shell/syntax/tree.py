"""The parts of a parsed shell command."""

from __future__ import annotations


class Unreadable(Exception):
    """The text is not shell syntax that the parser knows."""


class Quoted(str):
    """Text that no expansion touches. A plain `str` in a word is unquoted."""


class Variable:
    """`$name`, or `${name}` with an operator and its operand, as in `${name:-default}`.

    One without a name stands for a computed number: `$((1 + 2))`, or the length `${#name}`.
    """

    def __init__(self, name: str, quoted: bool, operator: str = "", operand: Word | None = None) -> None:
        self.name = name
        self.quoted = quoted
        self.operator = operator
        self.operand = operand or []


class Substitution:
    """A command inside a word. `kind` is `$` for `$(...)` and backticks, `<` for `<(...)` and `>` for `>(...)`."""

    def __init__(self, kind: str, body: Node, quoted: bool) -> None:
        self.kind = kind
        self.body = body
        self.quoted = quoted


# The parts of one word, in order: `a"$b"` has a `str` and a `Variable`.
Word = list[str | Variable | Substitution]


class Redirect:
    """A redirection. In `2>>log` the descriptor is `2`. A heredoc's target is its body."""

    def __init__(self, descriptor: str, operator: str, target: Word) -> None:
        self.descriptor = descriptor
        self.operator = operator
        self.target = target


class Node:
    """One command, or a construct that holds commands. `kind` says which, and what the other fields hold.

    command       `words` are a program and its arguments, and `assignments` the variables that it sets.
    list          `children` run one after another.
    pipeline      `children` are the stages.
    background    `children` run after `&`.
    subshell      The one child runs in `( )`.
    if            `children` are each test and its branch, and then the `else` branch if there is one.
    case          `children` are a `words` node with the subject and the patterns, and then the branches.
    while         `children` are the test and the body. An `until` loop has this kind too.
    for           The one child is the body, `name` the variable, and `words` its values.
    counting-for  `for ((...))`: `children` are a `words` node with the arithmetic, and the body.
    function      The one child is the body of the function `name`.
    words         `words` are expanded and no program starts, as in `[[ ]]` and `(( ))`.
    """

    def __init__(
        self, kind: str, children: list[Node] | None = None, words: list[Word] | None = None, name: str = ""
    ) -> None:
        self.kind = kind
        self.children = children or []
        self.words = words or []
        self.name = name
        # Each variable's name with its value, or with the items of an array.
        self.assignments: list[tuple[str, list[Word]]] = []
        self.redirects: list[Redirect] = []
        self.followed_by = ""  # `&&` or `||`, if one of them comes next.
        self.is_negated = False
