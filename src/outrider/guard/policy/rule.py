"""One compiled rule, and whether it applies to a call."""

from __future__ import annotations

from functools import cached_property

from outrider.guard.policy.rule_input import ALWAYS, program_names
from outrider.guard.policy.verdict import CONTAIN, Match
from outrider.guard.shell.arguments.patterns import command_matches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterator
    from typing import Any

    from cel_expr_python.cel import Expression  # type: ignore[import-untyped]

    from outrider.guard.policy.rule_input import RuleInput

_SHOWN_PATH_CHARS = 300


def _fill_in_path(safe_way: str, subject: str) -> str:
    """Put the path that the rule found, as one word of a shell command, in place of `{found}`."""
    if "{found}" not in safe_way:
        return safe_way
    from shlex import quote

    is_short_path = subject.startswith("/") and len(subject) < _SHOWN_PATH_CHARS
    is_plain = subject.isprintable() and not any(sign in subject for sign in "*…`")
    word = quote(subject) if is_short_path and is_plain else "FILE"
    return safe_way.replace("{found}", word)


class Rule:
    """A rule of one layer. `compiled` is what `compiler.py` made of its table."""

    def __init__(self, compiled: dict[str, Any], layer: str, file: str) -> None:
        self._compiled = compiled
        self.layer = layer
        self.location = f"{file}:{compiled['line']}"
        self.id: str = compiled["id"]
        self.action: str = compiled["action"]
        self.lifts: list[str] = compiled["lifts"]
        self.has_condition = bool(compiled["when"])
        # The rule can apply only to a call that has one of these among its `RuleInput.index_keys`.
        self.index_keys: list[str] = [*compiled["effects"], *compiled["commands"], *compiled["paths"]]
        if not compiled["selects"]:
            self.index_keys.append(ALWAYS)
        # The examples: calls that it must apply to, and calls that it must not.
        self.matches: list[str] = compiled["matches"]
        self.passes: list[str] = compiled["passes"]

    @cached_property
    def _condition(self) -> Expression:
        from outrider.guard.policy import cel

        return cel.load(self._compiled["when"])

    def subjects(self, call: RuleInput) -> list[str]:
        """Return the commands and paths that the rule applies to, or `[""]` if it applies to the call as a whole.

        Raises PolicyError if the rule's `when` fails on this call.
        """
        found = list(self.selected(call)) if self._compiled["selects"] else [""]
        for effect in self._compiled["unless"]:
            spared = set(call.entry.effects.get(effect, ()))
            found = [subject for subject in found if subject not in spared]
        if found and self.has_condition:
            from outrider.guard.policy import cel

            return found if cel.holds(self._condition, call.cel_variables) else []
        return found

    def match(self, subject: str) -> Match:
        """Return what the rule says of one of its subjects."""
        return Match(
            action="block" if self.action == CONTAIN else self.action,
            rule=self.id,
            reason=self._compiled["reason"],
            safe_way=_fill_in_path(self._compiled["safe_way"], subject),
            decider=self._compiled["decider"],
            layer=self.layer,
            subject=subject,
            exceptions=self._compiled["exceptions"],
        )

    def covers(self, subject: str, own_subjects: Container[str]) -> bool:
        """Whether this `allow` rule covers another rule's subject.

        An allow that names commands, or paths, does not cover the call's other ones.
        """
        kind = "paths" if subject.startswith("/") else "commands"
        return subject in own_subjects or not self._compiled[kind]

    def selected(self, call: RuleInput) -> Iterator[str]:
        """Yield the commands and paths that the rule's lists match, before `unless` and `when` narrow them."""
        entry = call.entry
        for effect in self._compiled["effects"]:
            yield from entry.effects.get(effect, ())
        if patterns_by_program := self._compiled["commands"]:
            for command in entry.commands:
                name, stem = program_names(command)
                patterns = patterns_by_program.get(name) or patterns_by_program.get(stem)
                if patterns and command_matches(patterns, command.args):
                    yield str(command)
        for field, selector in self._compiled["paths"].items():
            for path in getattr(entry, field):
                if call.is_selected(path, selector):
                    yield path
