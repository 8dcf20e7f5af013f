"""What a policy says of a call: a match for each rule that applies, and the verdict that they give together."""

from __future__ import annotations

from outrider.core.wording import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

# Each of these is in order, from the mildest to the strictest.
ACTIONS = ("allow", "warn", "hold", "block")
DECIDERS = ("reviewer", "person", "team")
LAYERS = ("built-in", "project", "user", "system")
CONTAIN = "contain"  # A rule may have this action too. Its match is a block that names the wrapped command.
_SUBJECT_CHARS = 200
# Each key is a built-in rule for the milder cases of another. Whatever lifts the stricter rule lifts it too.
MILDER_CASE_OF = {
    "write-checkout": "write-outside",
    "delete-in-checkout": "delete-outside",
    "secret-loading": "secret-files",
    "git-force-named": "git-force-push",
    "git-discard-named": "git-discard",
    "git-delete-branch": "git-rewrite",
}


def lifting_names(layer: str, rule: str) -> set[str]:
    """Return the rule ids by which an `allow` or an exception may lift this rule."""
    return {rule, MILDER_CASE_OF.get(rule, rule)} if layer == "built-in" else {rule}


class Match:
    """A rule that applies to a call. `subject` is the command or path that it applies to, if known."""

    def __init__(
        self,
        action: str,
        rule: str = "",
        reason: str = "",
        safe_way: str = "",
        decider: str = "",
        layer: str = "",
        subject: str = "",
        exceptions: bool = False,
    ) -> None:
        self.action = action
        self.rule = rule
        self.reason = reason
        self.safe_way = safe_way
        self.decider = decider
        self.layer = layer
        self.subject = _shortened(subject)
        self.exceptions = exceptions  # Whether an approved exception may lift it, if it is a system rule.
        # The `allow` rule that sets this one aside.
        self.lifted_by = ""
        self.wrapped = ""  # For a `contain` rule, the command that it would pass.

    @property
    def rule_action(self) -> str:
        """The action as the rule has it."""
        return CONTAIN if self.wrapped else self.action

    def copy(self) -> Match:
        """Return a copy. Importing the `copy` module would add a twentieth to the time of a hook that refuses."""
        twin = Match(self.action)
        vars(twin).update(vars(self))
        return twin

    def strictness(self) -> tuple[int, bool, int, int]:
        """Return a key that orders matches by their action, then their decider, then their layer."""
        decider = DECIDERS.index(self.decider) if self.decider else 0
        return ACTIONS.index(self.action), not self.wrapped, decider, LAYERS.index(self.layer)


def _shortened(subject: str) -> str:
    """Put the subject on one short line. It is never cut inside a word, since redaction cannot find half a secret."""
    line = one_line(subject, _SUBJECT_CHARS)
    if len(subject) <= _SUBJECT_CHARS or not line.endswith("…"):
        return line
    separator = " " if " " in line else "/"
    return line[: line.rfind(separator) + 1] + "…"


_PLAIN_ALLOW = Match("allow")


class Verdict(Match):
    """The strictest of `matches`, with that match's fields as its own, or else a plain allow.

    To apply an exception, make a new verdict from fewer matches.
    """

    def __init__(self, matches: Iterable[Match] = (), problems: Iterable[str] = ()) -> None:
        self.matches = list(matches)
        # What is wrong with the policy's files. Whoever shows a verdict should show these.
        self.problems = list(problems)
        unlifted = [match for match in self.matches if not match.lifted_by]
        strictest = max(unlifted, key=Match.strictness, default=_PLAIN_ALLOW)
        vars(self).update(vars(strictest))

    @property
    def stops(self) -> bool:
        return self.action in ("hold", "block")

    def message(self, decision_id: str = "") -> str:
        """Return the whole reason, for the agent and the user."""
        if not self.rule:
            return ""
        verb = {"block": "refused", "hold": "held", "warn": "flagged", "allow": "allowed"}[self.action]
        decision = f", decision {decision_id}" if decision_id else ""
        sentences = [f"Outrider {verb} this call (rule {self.rule}{decision})."]
        if self.reason:
            sentences.append(self.reason)
        if self.subject:
            sentences.append(f"Found: `{self.subject}`.")
        if self.rule_action == "block":
            sentences.append("A retry will not help, nor will another spelling.")
        if self.safe_way:
            sentences.append(f"Safe way: {self.safe_way}")
        if self.wrapped:
            sentences.append(f"Run it in the sandbox, with this command:\n{self.wrapped}\n")
        return " ".join(sentences)

    def fields(self) -> dict[str, object]:
        """Return the verdict as JSON would hold it."""
        own = {name: value for name, value in vars(self).items() if name != "lifted_by"}
        return {**own, "matches": [vars(match) for match in self.matches]}
