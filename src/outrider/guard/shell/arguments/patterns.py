"""Matches arguments against command patterns, such as `kubectl delete ns|namespace !--dry-run`.

docs/rules.md gives the syntax.
"""

from __future__ import annotations

from fnmatch import fnmatchcase

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    Alternatives = list[str]
    # The operands in order, the options that must be there, and the words or options that must not.
    # It is a plain tuple, since compiled rules are stored with `marshal`.
    Pattern = tuple[list[Alternatives], list[Alternatives], Alternatives]

_ANY_WORDS = ["..."]


def compile_commands(lines: list[str]) -> dict[str, list[Pattern]]:
    """Return the patterns of each program. A line of nothing but `!` terms applies to all the other lines."""
    shared_terms = " ".join(line for line in lines if line.startswith("!")).split()
    by_program: dict[str, list[Pattern]] = {}
    for line in lines:
        if line.startswith("!"):
            continue
        programs, *terms = line.split()
        pattern = _compile_terms(terms + shared_terms)
        for program in programs.lower().split("|"):
            by_program.setdefault(program, []).append(pattern)
    return by_program


def _compile_terms(terms: list[str]) -> Pattern:
    operands = []
    required = []
    forbidden = []
    for term in terms:
        if term.startswith("!"):
            forbidden += term[1:].split("|")
        elif term.startswith("-"):
            required.append(term.split("|"))
        else:
            operands.append(term.lower().split("|"))
    return operands, required, forbidden


def command_matches(patterns: list[Pattern], args: list[str]) -> bool:
    """Whether a program's arguments match any of its patterns."""
    options: set[str] | None = None
    for operands, required, forbidden in patterns:
        if not _begins_with(args, operands):
            continue
        if options is None:
            options = _spell_options(args)
        has_required = all(_matches_any(alternatives, options) for alternatives in required)
        if has_required and not _matches_any(forbidden, {*options, *args}):
            return True
    return False


def _matches_any(alternatives: Alternatives, words: Iterable[str]) -> bool:
    for alternative in alternatives:
        if alternative in words and "*" not in alternative:
            return True
        if "*" in alternative and any(fnmatchcase(word, alternative) for word in words):
            return True
    return False


def _begins_with(args: list[str], wanted: list[Alternatives]) -> bool:
    """Whether the operands among `args` begin with the wanted ones.

    A word after an option may be an operand or that option's value, and `...` takes any number of operands.
    So all readings are followed at once, each as the count of wanted operands that it has matched.
    """
    counts = {0}
    may_be_value = False
    for arg in args:
        if len(wanted) in counts or not counts:
            break
        # `cargo +nightly` chooses a toolchain.
        if arg.startswith(("-", "+")):
            may_be_value = arg.startswith("-") and "=" not in arg
            continue
        next_counts = set()
        for count in counts:
            is_at_any_words = wanted[count] == _ANY_WORDS
            if may_be_value or is_at_any_words:
                next_counts.add(count)
            index = count + 1 if is_at_any_words else count
            if index < len(wanted) and _matches_any(wanted[index], (arg.lower(),)):
                next_counts.add(index + 1)
        counts = next_counts
        may_be_value = False
    return len(wanted) in counts


def _spell_options(args: list[str]) -> set[str]:
    """Return each option in every form that a pattern may name: `-f` out of `-rf`, `-X=PUT` out of `-X PUT`."""
    found: set[str] = set()
    for arg, following in zip(args, [*args[1:], ""], strict=False):
        name, equals, value = arg.partition("=")
        if not arg.startswith("-") or value in ("false", "none"):
            continue
        found.update((name, arg if equals else f"{name}={following}"))
        if not arg.startswith("--") and len(arg) > 2:
            found.add(f"{arg[:2]}={arg[2:]}")
            if arg[1:].isalnum():
                found.update(f"-{letter}" for letter in arg[1:])
                found.add(f"-{arg[-1]}={following}")
    return found
