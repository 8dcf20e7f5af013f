"""Expands a word as the shell does: braces, `~`, variables, substitutions, and splitting at blanks."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from itertools import pairwise

from outrider.guard.shell import taint
from outrider.guard.shell.budget import CHARS_PER_STEP
from outrider.guard.shell.syntax.tree import Quoted, Substitution, Variable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.budget import Budget
    from outrider.guard.shell.interpreter import Shell
    from outrider.guard.shell.syntax.tree import Word

# Separates the items of an array in a variable's value, so that they stay apart inside quotes too.
ITEM_SEPARATOR = "\x1f"
_TILDE_VARIABLES = {"": "HOME", "+": "PWD", "-": "OLDPWD"}
# The limits of `${name#pattern}`, which tries the pattern on every length of the value.
_TRIMMED_VALUE_CHARS = 512
_TRIMMING_PATTERN_CHARS = 256


def expand_to_fields(shell: Shell, word: Word) -> list[str]:
    """Return the arguments that a word of a command becomes."""
    if len(word) == 1:
        text = word[0]
        if isinstance(text, str) and "{" not in text and "~" not in text:
            return [text]
    fields = []
    for alternative in _expand_braces(word, shell.budget):
        fields += _expand_and_split(shell, _expand_tilde(shell, alternative))
    return fields


def expand_to_text(shell: Shell, word: Word) -> str:
    """Return the word's value without splitting it, as in an assignment."""
    values = [_expand_part(shell, part) for part in _expand_tilde(shell, word)]
    return "".join(values).replace(ITEM_SEPARATOR, " ")


def _expand_and_split(shell: Shell, word: Word) -> list[str]:
    # The pieces of each field. A field with no piece is dropped, but one with an empty piece, from `""`, stays.
    fields: list[list[str]] = [[]]
    for part in word:
        value = _expand_part(shell, part)
        if isinstance(part, str):
            fields[-1].append(value)
            continue
        first, *others = value.split(ITEM_SEPARATOR) if part.quoted else re.split(r"[ \t\n\x1f]+", value)
        shell.budget.spend(len(others))
        if first or part.quoted:
            fields[-1].append(first)
        for other in others:
            fields.append([other] if other else [])
    return ["".join(pieces) for pieces in fields if pieces]


def _expand_part(shell: Shell, part: str | Variable | Substitution) -> str:
    if isinstance(part, str):
        return part
    value = shell.substitute(part) if isinstance(part, Substitution) else _expand_variable(shell, part)
    shell.budget.spend(1 + len(value) // CHARS_PER_STEP)
    return value


def _expand_variable(shell: Shell, variable: Variable) -> str:
    operand = expand_to_text(shell, variable.operand)
    if not variable.name:
        return taint.OUTPUT
    value = shell.variable(variable.name)
    operator = variable.operator
    match operator.removeprefix(":"):
        case "-" | "=":
            return operand if value in ("", taint.UNSET) and operand else value
        case "+":
            return operand if value else ""
        case "?":
            return taint.OUTPUT if value == taint.UNSET else value
        case "!":
            return shell.variable(value)
        case "#" | "##" | "%" | "%%" if len(value) < _TRIMMED_VALUE_CHARS and not taint.marks_in(value):
            return _trim(shell.budget, value, operator, operand[:_TRIMMING_PATTERN_CHARS])
        case "" if not taint.marks_in(value):
            # A slice, or a change of letter case, is taken for the whole value.
            return value
        case "/" | "//" if not taint.marks_in(value):
            old, _, new = operand.partition("/")
            shell.budget.spend(value.count(old) * len(new) // CHARS_PER_STEP)
            if not old:
                return value
            return value.replace(old, new, 1) if operator == "/" else value.replace(old, new)
    return taint.OUTPUT if operator else value


def _trim(budget: Budget, value: str, operator: str, pattern: str) -> str:
    """Remove what the pattern matches at the start (`#`) or the end (`%`). A doubled operator takes the most."""
    budget.spend(len(value) // 8)
    sizes = list(range(len(value) + 1))
    if operator in ("##", "%%"):
        sizes.reverse()
    for size in sizes:
        if "#" in operator:
            if fnmatchcase(value[:size], pattern):
                return value[size:]
        elif fnmatchcase(value[len(value) - size :], pattern):
            return value[: len(value) - size]
    return value


def _expand_tilde(shell: Shell, word: Word) -> Word:
    first = word[0] if word else None
    # A `Quoted` is a `str` too, but is not expanded.
    if type(first) is not str or not first.startswith("~"):
        return word
    user, slash, rest = first[1:].partition("/")
    if user in _TILDE_VARIABLES:
        folder = shell.variable(_TILDE_VARIABLES[user])
    elif user == "root":
        folder = "/root"
    elif user == os.path.basename(shell.call_paths.home):
        folder = shell.call_paths.home
    else:
        folder = f"/home/{user}"
    return [Quoted(folder), slash + rest, *word[1:]]


def _expand_braces(word: Word, budget: Budget) -> list[Word]:
    """Turn `a{b,c}` into `ab` and `ac`. A range stays as it is: its items are all alike to a rule."""
    if not any(type(part) is str and "," in part for part in word):
        return [word]
    expanded = []
    waiting = [_split_at_braces(word)]
    while waiting:
        tokens = waiting.pop()
        budget.spend(len(tokens))
        separators = _find_first_group(tokens)
        if not separators:
            expanded.append(tokens)
            continue
        before = tokens[: separators[0]]
        after = tokens[separators[-1] + 1 :]
        choices = [tokens[start + 1 : end] for start, end in pairwise(separators)]
        budget.spend(len(choices) * len(tokens) // 8)
        waiting += [before + choice + after for choice in reversed(choices)]
    return expanded


def _split_at_braces(word: Word) -> Word:
    """Make each unquoted brace and comma a part of its own."""
    tokens: Word = []
    for part in word:
        if type(part) is str:
            tokens += filter(None, re.split(r"([{,}])", part))
        else:
            tokens.append(part)
    return tokens


def _find_first_group(tokens: Word) -> list[int]:
    """Return the indexes of the braces and commas of the first complete group that has a comma."""
    open_groups: list[list[int]] = []
    for index, token in enumerate(tokens):
        if type(token) is not str:
            continue
        if token == "{":
            open_groups.append([index])
        elif token == "," and open_groups:
            open_groups[-1].append(index)
        elif token == "}" and open_groups:
            separators = open_groups.pop()
            if len(separators) > 1:
                return [*separators, index]
    return []
