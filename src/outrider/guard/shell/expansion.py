"""A word's expansions: braces, `~`, variables, substitutions and splitting."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase

from outrider.guard.shell import taint
from outrider.guard.shell.parser import Quoted, Substitution, Variable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.interpreter import Shell
    from outrider.guard.shell.parser import Budget, Word

# Parts the items of an array, so that they stay apart inside quotes too.
ITEM = "\x1f"


def fields(shell: Shell, word: Word) -> list[str]:
    if len(word) == 1 and isinstance(text := word[0], str) and "{" not in text and "~" not in text:
        return [text]
    return [field for each in _braces(word, shell.budget) for field in _split(shell, _tilde(shell, each))]


def text(shell: Shell, word: Word) -> str:
    """The word unsplit, as in an assignment."""
    return "".join(_value(shell, part) for part in _tilde(shell, word)).replace(ITEM, " ")


def _split(shell: Shell, word: Word) -> list[str]:
    found: list[list[str]] = [[]]
    for part in word:
        value = _value(shell, part)
        if isinstance(part, str):
            found[-1].append(value)
            continue
        first, *others = value.split(ITEM) if part.quoted else re.split(r"[ \t\n\x1f]+", value)
        shell.budget.spend(len(others))
        found[-1] += [first] if first or part.quoted else []
        found += ([other] if other else [] for other in others)
    return ["".join(pieces) for pieces in found if pieces]


def _value(shell: Shell, part: str | Variable | Substitution) -> str:
    if isinstance(part, str):
        return part
    value = shell.substitute(part) if isinstance(part, Substitution) else _variable(shell, part)
    shell.budget.spend(1 + len(value) // 256)
    return value


def _variable(shell: Shell, part: Variable) -> str:
    operand = text(shell, part.operand)
    if not part.name:
        return taint.OUTPUT
    value, operator = shell.variable(part.name), part.operator
    match operator.removeprefix(":"):
        case "-" | "=":
            return operand if value in ("", taint.UNSET) and operand else value
        case "+":
            return operand if value else ""
        case "?":
            return taint.OUTPUT if value == taint.UNSET else value
        case "!":
            return shell.variable(value)
        case "#" | "##" | "%" | "%%" if len(value) < 512 and not taint.among(value):
            return _trimmed(shell.budget, value, operator, operand)
        case "" if not taint.among(value):
            # A slice, or a change of case: near enough to the whole.
            return value
        case "/" | "//" if not taint.among(value):
            old, _, new = operand.partition("/")
            shell.budget.spend(value.count(old) * len(new) // 256)
            return value.replace(old, new, 1 if operator == "/" else -1) if old else value
    return taint.OUTPUT if operator else value


def _trimmed(budget: Budget, value: str, operator: str, pattern: str) -> str:
    budget.spend(len(value) // 8)
    sizes = range(len(value) + 1)
    for size in reversed(sizes) if len(operator) == 2 else sizes:
        cut = size if "#" in operator else len(value) - size
        gone, kept = (value[:cut], value[cut:]) if "#" in operator else (value[cut:], value[:cut])
        if fnmatchcase(gone, pattern[:256]):
            return kept
    return value


def _tilde(shell: Shell, word: Word) -> Word:
    first = word[0] if word else None
    if type(first) is not str or not first.startswith("~"):
        return word
    user, slash, rest = first[1:].partition("/")
    home = shell.places.home
    if user in ("", "+", "-"):
        folder = shell.variable({"": "HOME", "+": "PWD", "-": "OLDPWD"}[user])
    else:
        folder = "/root" if user == "root" else home if user == os.path.basename(home) else f"/home/{user}"
    return [Quoted(folder), slash + rest, *word[1:]]


def _braces(word: Word, budget: Budget) -> list[Word]:
    """`a{b,c}` as `ab` and `ac`. A range stays as it is: its items are all alike to a rule."""
    if not any(type(part) is str and "," in part for part in word):
        return [word]
    tokens: Word = []
    for part in word:
        tokens += filter(None, re.split(r"([{,}])", part)) if type(part) is str else [part]
    done, waiting = [], [tokens]
    while waiting:
        budget.spend(len(tokens := waiting.pop()))
        if cuts := _first_group(tokens):
            choices = [tokens[start + 1 : end] for start, end in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
            budget.spend(len(choices) * len(tokens) // 8)
            waiting += (tokens[: cuts[0]] + choice + tokens[cuts[-1] + 1 :] for choice in reversed(choices))
        else:
            done.append(tokens)
    return done


def _first_group(tokens: Word) -> list[int]:
    """Where the braces and commas of the first complete group are."""
    opened: list[list[int]] = []
    for at, token in enumerate(tokens):
        if type(token) is not str:
            continue
        if token == "{":
            opened.append([at])
        elif token == "," and opened:
            opened[-1].append(at)
        elif token == "}" and opened and len(cuts := opened.pop()) > 1:
            return [*cuts, at]
    return []
