"""One compiled rule, and whether it applies to a call."""

from __future__ import annotations

import os
from functools import cached_property

from outrider.guard.entry.paths import SCRATCH, Places, within
from outrider.guard.policy.globs import fits
from outrider.guard.policy.verdict import Match
from outrider.guard.shell.arguments.patterns import command_matches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterator
    from typing import Any

    from cel_expr_python.cel import Activation, Expression  # type: ignore[import-untyped]

    from outrider.guard.entry import Command, Entry
    from outrider.guard.policy.globs import Globs

PATHS = ("reads", "writes", "deletes")
ALWAYS = "*"


class RuleInput:
    """An entry, with what several rules would each work out from it."""

    def __init__(self, entry: Entry, own_folders: list[str]) -> None:
        self.entry = entry
        self._own_folders = own_folders
        self._forms: dict[str, tuple[str, list[str]]] = {}

    @cached_property
    def bound(self) -> Activation:
        from outrider.guard.policy import cel

        return cel.bind(self.entry)

    @cached_property
    def _anchors(self) -> list[tuple[str, str]]:
        roots = [*self.entry.roots, *filter(self._is_the_users, self.entry.worktrees)]
        named = [("~", self.entry.user_home), *((".", root) for root in roots)]
        real = [(anchor, os.path.realpath(folder)) for anchor, folder in named if not self.entry.elsewhere]
        return list(dict.fromkeys(named + real))

    def _is_the_users(self, worktree: str) -> bool:
        """A worktree in Outrider's own folders belongs to its session alone."""
        return not any(within(worktree, own) for own in self._own_folders)

    @cached_property
    def _places(self) -> Places:
        return Places(self.entry)

    def fits(self, path: str, wanted: Globs, excepted: Globs, spares_scratch: bool) -> bool:
        forms = self._forms.get(path) or self._forms.setdefault(path, self._spellings(path))
        if not fits(wanted, *forms) or fits(excepted, *forms):
            return False
        return not (spares_scratch and self._places.zone(path) == SCRATCH)

    def _spellings(self, path: str) -> tuple[str, list[str]]:
        anchors = [(anchor, folder) for anchor, folder in self._anchors if within(path, folder)]
        # A work tree of ours lies in our own folder, and is the agent's to change.
        anchors += [
            ("{outrider}", own)
            for own in self._own_folders
            if within(path, own) and not any(a == "." and within(f, own) and f != own for a, f in anchors)
        ]
        whole = [path, *(anchor + path[len(folder.rstrip("/")) :] for anchor, folder in anchors)]
        return path.rpartition("/")[2].lower(), [form.lower() + "/" for form in whole]

    def cues(self) -> set[str]:
        """What it has that a rule may select by. A rule with none of these among its own cannot apply."""
        entry = self.entry
        cues = {ALWAYS, *entry.effects, *(field for field in PATHS if getattr(entry, field))}
        for command in entry.commands:
            cues.update(_names(command))
        return cues


def _names(command: Command) -> tuple[str, str]:
    """`mkfs.ext4` is a `mkfs`, and `manage.py` a `manage`."""
    return command.program, command.program.partition(".")[0]


def _filled(safe_way: str, subject: str) -> str:
    """With the path that the rule found, as one word of a shell command, in place of `{found}`."""
    if "{found}" not in safe_way:
        return safe_way
    from shlex import quote

    is_usable = subject.isprintable() and not any(sign in subject for sign in "*…`") and len(subject) < 300
    return safe_way.replace("{found}", quote(subject) if subject[:1] == "/" and is_usable else "FILE")


class Rule:
    def __init__(self, compiled: dict[str, Any], layer: str, file: str) -> None:
        self._compiled = compiled
        self.layer = layer
        self.place = f"{file}:{compiled['line']}"
        self.id: str = compiled["id"]
        self.action: str = compiled["action"]
        self.lifts: list[str] = compiled["lifts"]
        self.has_condition = bool(compiled["when"])
        self.cues: list[str] = [*compiled["effects"], *compiled["commands"], *compiled["paths"]]
        self.cues += [] if compiled["selects"] else [ALWAYS]
        # The examples: calls that it must apply to, and calls that it must not.
        self.matches: list[str] = compiled["matches"]
        self.passes: list[str] = compiled["passes"]

    @cached_property
    def _condition(self) -> Expression:
        from outrider.guard.policy import cel

        return cel.load(self._compiled["when"])

    def subjects(self, call: RuleInput) -> list[str]:
        """The commands and paths that the rule applies to; `[""]` if to the call as a whole.

        Raises PolicyError if the rule's `when` fails on this call.
        """
        found = list(self.selected(call)) if self._compiled["selects"] else [""]
        for effect in self._compiled["unless"]:
            spared = set(call.entry.effects.get(effect, ()))
            found = [subject for subject in found if subject not in spared]
        if found and self.has_condition:
            from outrider.guard.policy import cel

            return found if cel.holds(self._condition, call.bound) else []
        return found

    def match(self, subject: str) -> Match:
        rule = self._compiled
        return Match(
            self.action,
            self.id,
            rule["reason"],
            _filled(rule["safe_way"], subject),
            rule["decider"],
            self.layer,
            subject,
            rule["exceptions"],
        )

    def covers(self, subject: str, selected: Container[str]) -> bool:
        """An allow that names commands, or paths, says nothing for the call's other ones."""
        return subject in selected or not self._compiled["paths" if subject[:1] == "/" else "commands"]

    def selected(self, call: RuleInput) -> Iterator[str]:
        """The commands and paths that the rule's lists match, before `unless` and `when`."""
        rule, entry = self._compiled, call.entry
        for effect in rule["effects"]:
            yield from entry.effects.get(effect, ())
        if programs := rule["commands"]:
            for command in entry.commands:
                name, stem = _names(command)
                patterns = programs.get(name) or programs.get(stem)
                if patterns and command_matches(patterns, command.args):
                    yield str(command)
        for field, globs in rule["paths"].items():
            yield from (path for path in getattr(entry, field) if call.fits(path, *globs))
