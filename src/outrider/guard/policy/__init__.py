"""Judges an entry by the rules of every layer: built-in, system, user and project.

`Policy.decide` is the way in. Each layer's TOML file is a `PolicyFile` (`files.py`), which `compiler.py` checks
and turns into plain values. Those are stored on disk, so that a hook seldom reads TOML. Each becomes a `Rule`
(`rule.py`), which selects calls by their effects, their commands (`guard/shell/arguments/patterns.py`), their paths
(`globs.py`) and a CEL condition (`cel.py`). A rule that applies gives a `Match`, and the strictest match is the
`Verdict` (`verdict.py`).
"""

from __future__ import annotations

import os
from functools import lru_cache

from outrider.core.errors import PolicyError
from outrider.core.wording import nearest
from outrider.guard.policy.files import PolicyFile
from outrider.guard.policy.rule import Rule
from outrider.guard.policy.rule_input import RuleInput
from outrider.guard.policy.verdict import CONTAIN, MILDER_CASE_OF, Match, Verdict, lifting_names
from outrider.host.paths import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry import Entry

__all__ = ["Match", "Policy", "Rule", "Verdict", "cached_policy", "policy_for", "repository_top"]

BUILT_IN = os.path.join(os.path.dirname(os.path.dirname(__file__)), "rules")
SYSTEM_FILE = "/etc/outrider/policy.toml"
PROJECT_FILE = os.path.join(".outrider", "policy.toml")
_BUILT_IN_FILES = ("guard", "secrets", "files", "git", "machine", "services", "later")


class Policy:
    """The rules in force in some workspaces. `problems` says what is wrong with their files."""

    def __init__(self, home: Home, *workspaces: str, system_file: str = SYSTEM_FILE) -> None:
        self._built_in_files = [
            PolicyFile(home, "built-in", f"{BUILT_IN}/{name}.toml") for name in _BUILT_IN_FILES
        ]
        self._editable_files = [
            PolicyFile(home, "system", system_file),
            PolicyFile(home, "user", home.policy),
            *(PolicyFile(home, "project", path) for path in _project_files(workspaces)),
        ]
        own_folders = (home.config, home.state)
        self._own_folders = list({*own_folders, *map(os.path.realpath, own_folders)})
        self.rules: list[Rule] = []
        self.problems: list[str] = []
        # The rules that each key can select, with their numbers in `rules`. It spares a call most rules.
        self._rules_by_key: dict[str, list[tuple[int, Rule]]] = {}
        for file in self._built_in_files:
            file.refresh()
        self.refresh()

    def refresh(self) -> None:
        """Load the rules again, if any file that users can edit has changed."""
        changed_files = [file for file in self._editable_files if file.refresh()]
        if not changed_files:
            return
        files = self._built_in_files + self._editable_files
        rules = [rule for file in files for rule in file.rules]
        built_in_ids = [rule.id for rule in rules if rule.layer == "built-in"]
        problems = [file.problem for file in files if file.problem]
        for rule in rules:
            if problem := _why_allow_does_nothing(rule, built_in_ids):
                problems.append(f"{rule.location}: {problem}")
        self.problems = problems
        self.rules = [rule for rule in rules if not (rule.layer == "project" and rule.action == "allow")]
        self._rules_by_key = _index_by_key(self.rules)

    def decide(self, entry: Entry, *, refresh: bool = True) -> Verdict:
        """Judge a call. This never raises, and reads no clock. Whatever cannot be judged is refused.

        Without `refresh` the files are not looked at again, as suits the later calls of a batch.
        """
        try:
            if refresh:
                self.refresh()
            return Verdict(self._find_matches(entry), self.problems)
        except Exception as error:  # noqa: BLE001 - a bug of ours must refuse the call, not let it through
            return Verdict([_refusal("guard-error", f"The guard failed: {error!r:.200}.")], self.problems)

    def applies(self, rule: Rule, entry: Entry) -> bool:
        """Whether one rule applies to a call. Raises PolicyError if the rule fails on it."""
        return bool(self._find_subjects(rule, RuleInput(entry, self._own_folders)))

    def _find_matches(self, entry: Entry) -> list[Match]:
        if entry.flaw:
            return [_refusal("bad-input", entry.flaw, "Send a smaller or simpler call.")]
        for file in self._built_in_files:
            if not file.rules:
                return [_refusal("guard-error", f"{file.path} cannot be used.", "Install Outrider again.")]
        call = RuleInput(entry, self._own_folders)
        subjects_by_rule: dict[Rule, list[str]] = {}
        failures = []
        for rule in self._candidate_rules(call):
            try:
                if subjects := self._find_subjects(rule, call):
                    subjects_by_rule[rule] = subjects
            except PolicyError as error:
                failures.append(_failure(rule, error))
        allows = {rule: set(subjects) for rule, subjects in subjects_by_rule.items() if rule.lifts}
        matches = []
        for rule, subjects in subjects_by_rule.items():
            match = _match_unless_lifted(rule, subjects, allows)
            if rule.action == CONTAIN:
                from outrider.guard.policy import contain

                match.wrapped = contain.wrapped(entry.command)
            matches.append(match)
        return matches + failures

    def _candidate_rules(self, call: RuleInput) -> list[Rule]:
        """Return the rules that could apply to the call, in their order."""
        rules_by_key = self._rules_by_key  # Another thread may replace it meanwhile.
        by_number: dict[int, Rule] = {}
        for key in call.index_keys():
            by_number.update(rules_by_key.get(key, ()))
        return [by_number[number] for number in sorted(by_number)]

    def _find_subjects(self, rule: Rule, call: RuleInput) -> list[str]:
        """Return the commands and paths that the rule applies to."""
        if rule.action == CONTAIN:
            return rule.subjects(call.uncontained) if call.uncontained else []
        subjects = rule.subjects(call)
        if not subjects or rule.layer != "built-in" or rule.id not in MILDER_CASE_OF:
            return subjects
        # A rule for another's milder cases applies to nothing that the other would pass.
        stricter = next(other for other in self.rules if other.id == MILDER_CASE_OF[rule.id])
        covered = set(stricter.selected(call))
        return [subject for subject in subjects if subject in covered]


def _project_files(workspaces: tuple[str, ...]) -> list[str]:
    """Return the path of the policy file in each workspace, and at the top of its repository."""
    folders = []
    for workspace in filter(None, workspaces):
        folders += [workspace, repository_top(workspace)]
    return [os.path.join(folder, PROJECT_FILE) for folder in dict.fromkeys(folders)]


def _index_by_key(rules: list[Rule]) -> dict[str, list[tuple[int, Rule]]]:
    index: dict[str, list[tuple[int, Rule]]] = {}
    for number, rule in enumerate(rules):
        for key in rule.index_keys:
            index.setdefault(key, []).append((number, rule))
    return index


def _match_unless_lifted(rule: Rule, subjects: list[str], allows: dict[Rule, set[str]]) -> Match:
    """Return the rule's match for the first subject that no `allow` covers. If all are covered, it is lifted.

    `allows` has each `allow` rule that applies to the call, with its own subjects.
    """
    uncovered = subjects
    for allow, allowed in allows.items():
        if rule.layer != "built-in" or lifting_names(rule.layer, rule.id).isdisjoint(allow.lifts):
            continue
        uncovered = [subject for subject in uncovered if not allow.covers(subject, allowed)]
        if not uncovered:
            match = rule.match(subjects[0])
            match.lifted_by = allow.id
            return match
    return rule.match(uncovered[0])


def _failure(rule: Rule, error: PolicyError) -> Match:
    """Refuse a call on which a rule's condition has failed."""
    reason = f"{rule.location}: {error.cause}"
    safe_way = f"Ask the user to mend it. {error.cure}".strip()
    return Match("block", rule.id, reason, safe_way, layer=rule.layer)


def policy_for(home: Home, entry: Entry) -> Policy:
    """Return the policy of the entry's workspaces."""
    return cached_policy(home.config, home.state, *entry.roots)


@lru_cache(maxsize=256)
def cached_policy(config: str, state: str, *workspaces: str) -> Policy:
    """Return the policy of some workspaces, which stays in memory for the next call from there."""
    return Policy(Home(config, state), *workspaces)


def repository_top(start: str) -> str:
    """Return the top of the repository that holds `start`, or else `start`."""
    folder = start
    while not os.path.exists(os.path.join(folder, ".git")):
        parent = os.path.dirname(folder)
        if parent == folder:
            return start
        folder = parent
    return folder


def _why_allow_does_nothing(rule: Rule, built_in_ids: list[str]) -> str:
    """Return the problem with an `allow` rule, or nothing if the rule has none."""
    if rule.action != "allow":
        return ""
    if rule.layer == "project":
        return f"A repository cannot allow, so {rule.id} is ignored. Move it to your own policy.toml."
    if not rule.lifts:
        return f'{rule.id} allows nothing. Name the built-in rules that it lifts: lifts = ["git-discard"].'
    for name in rule.lifts:
        if name not in built_in_ids:
            return (
                f"{rule.id} cannot lift {name!r}: it is not built in. {nearest(name, built_in_ids)}".strip()
            )
    return ""


def _refusal(rule: str, reason: str, safe_way: str = "") -> Match:
    return Match("block", rule, reason, safe_way, layer="built-in")
