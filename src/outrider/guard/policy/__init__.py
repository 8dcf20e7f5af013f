"""The layers of rules, and the verdict that they give together."""

from __future__ import annotations

import os
from functools import lru_cache

from outrider.core.errors import PolicyError
from outrider.core.wording import nearest
from outrider.guard.policy.files import PolicyFile
from outrider.guard.policy.rule import Rule, RuleInput
from outrider.guard.policy.verdict import MILDER_CASE_OF, Match, Verdict, lifting_names
from outrider.host.paths import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.entry import Entry

__all__ = ["Match", "Policy", "Rule", "Verdict", "kept_policy", "policy_for", "repository_top"]

BUILT_IN = os.path.join(os.path.dirname(os.path.dirname(__file__)), "rules")
SYSTEM_FILE = "/etc/outrider/policy.toml"
PROJECT_FILE = os.path.join(".outrider", "policy.toml")
_BUILT_IN_FILES = ("guard", "secrets", "files", "git", "machine", "services", "later")


class Policy:
    """The rules in force in some workspaces. A decision first looks whether their files have changed."""

    def __init__(self, home: Home, *workspaces: str, system_file: str = SYSTEM_FILE) -> None:
        projects = dict.fromkeys(
            folder for root in workspaces if root for folder in (root, repository_top(root))
        )
        self._built_in = [PolicyFile(home, "built-in", f"{BUILT_IN}/{name}.toml") for name in _BUILT_IN_FILES]
        self._editable = [
            PolicyFile(home, "system", system_file),
            PolicyFile(home, "user", home.policy),
            *(PolicyFile(home, "project", os.path.join(folder, PROJECT_FILE)) for folder in projects),
        ]
        own = (home.config, home.state)
        self._own_folders = list({*own, *map(os.path.realpath, own)})
        self.rules: list[Rule] = []
        self.problems: list[str] = []
        self._by_cue: dict[str, list[tuple[int, Rule]]] = {}
        for file in self._built_in:
            file.refresh()
        self.refresh()

    def refresh(self) -> None:
        if not [file for file in self._editable if file.refresh()]:
            return
        files = self._built_in + self._editable
        rules = [rule for file in files for rule in file.rules]
        built_in = [rule.id for rule in rules if rule.layer == "built-in"]
        self.problems = [file.problem for file in files if file.problem] + [
            f"{rule.place}: {fault}" for rule in rules if (fault := _idle_allow(rule, built_in))
        ]
        self.rules = [rule for rule in rules if (rule.layer, rule.action) != ("project", "allow")]
        by_cue: dict[str, list[tuple[int, Rule]]] = {}
        for numbered in enumerate(self.rules):
            for cue in numbered[1].cues:
                by_cue.setdefault(cue, []).append(numbered)
        self._by_cue = by_cue

    def decide(self, entry: Entry, *, afresh: bool = True) -> Verdict:
        """Never raises, and reads no clock. Whatever cannot be judged is refused.

        Without `afresh` the files are not looked at again, as suits the later calls of a batch.
        """
        try:
            if afresh:
                self.refresh()
            return Verdict(self._matches(entry), self.problems)
        except Exception as error:  # noqa: BLE001 - a bug of ours must refuse the call, not let it through
            return Verdict([_refusal("guard-error", f"The guard failed: {error!r:.200}.")], self.problems)

    def applies(self, rule: Rule, entry: Entry) -> bool:
        """Raises PolicyError if the rule fails on this call."""
        return bool(self._subjects(rule, RuleInput(entry, self._own_folders)))

    def _matches(self, entry: Entry) -> list[Match]:
        if entry.flaw:
            return [_refusal("bad-input", entry.flaw, "Send a smaller or simpler call.")]
        if missing := [file.path for file in self._built_in if not file.rules]:
            return [_refusal("guard-error", f"{missing[0]} cannot be used.", "Install Outrider again.")]
        call = RuleInput(entry, self._own_folders)
        failed = []
        applying: dict[Rule, list[str]] = {}
        by_cue = self._by_cue
        for _, rule in sorted({each for cue in call.cues() for each in by_cue.get(cue, ())}):
            try:
                if subjects := self._subjects(rule, call):
                    applying[rule] = subjects
            except PolicyError as error:
                reason, cure = f"{rule.place}: {error.cause}", f"Ask the user to mend it. {error.cure}"
                failed.append(Match("block", rule.id, reason, cure.strip(), layer=rule.layer))
        allows = {rule: set(subjects) for rule, subjects in applying.items() if rule.lifts}
        return [_match(rule, subjects, allows) for rule, subjects in applying.items()] + failed

    def _subjects(self, rule: Rule, call: RuleInput) -> list[str]:
        """A rule that holds another's milder cases applies to nothing that the other would pass."""
        subjects = rule.subjects(call)
        if not subjects or rule.layer != "built-in" or rule.id not in MILDER_CASE_OF:
            return subjects
        stricter = next(each for each in self.rules if each.id == MILDER_CASE_OF[rule.id])
        covered = set(stricter.selected(call))
        return [subject for subject in subjects if subject in covered]


def _match(rule: Rule, subjects: list[str], allows: dict[Rule, set[str]]) -> Match:
    left = subjects
    for allow, selected in allows.items():
        if rule.layer == "built-in" and lifting_names(rule.layer, rule.id) & set(allow.lifts):
            left = [subject for subject in left if not allow.covers(subject, selected)]
            if not left:
                match = rule.match(subjects[0])
                match.lifted_by = allow.id
                return match
    return rule.match(left[0])


def policy_for(home: Home, entry: Entry) -> Policy:
    """The policy of the entry's workspaces, kept for the next call from there."""
    return kept_policy(home.config, home.state, *entry.roots)


@lru_cache(maxsize=256)
def kept_policy(config: str, state: str, *workspaces: str) -> Policy:
    return Policy(Home(config, state), *workspaces)


def repository_top(start: str) -> str:
    """The top of the repository that holds `start`, or else `start`."""
    folder = start
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return start
    return folder


def _idle_allow(rule: Rule, built_in: list[str]) -> str:
    if rule.action != "allow":
        return ""
    if rule.layer == "project":
        return f"A repository cannot allow, so {rule.id} is ignored. Move it to your own policy.toml."
    if not rule.lifts:
        return f'{rule.id} allows nothing. Name the built-in rules that it lifts: lifts = ["git-discard"].'
    for name in rule.lifts:
        if name not in built_in:
            return f"{rule.id} cannot lift {name!r}: it is not built in. {nearest(name, built_in)}".strip()
    return ""


def _refusal(rule: str, reason: str, safe_way: str = "") -> Match:
    return Match("block", rule, reason, safe_way, layer="built-in")
