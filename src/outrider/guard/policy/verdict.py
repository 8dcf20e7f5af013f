"""What a policy says of a call."""

from __future__ import annotations

from outrider.core.wording import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

# Each from the mildest to the strictest.
ACTIONS = ("allow", "warn", "hold", "block")
DECIDERS = ("reviewer", "person", "team")
LAYERS = ("built-in", "project", "user", "system")
_SUBJECT_CHARS = 200
# Each of these built-in rules holds the milder cases of another. Whatever lifts that other lifts it too.
MILDER_CASE_OF = {
    "write-checkout": "write-outside",
    "delete-in-checkout": "delete-outside",
    "secret-loading": "secret-files",
    "git-force-named": "git-force-push",
    "git-discard-named": "git-discard",
    "git-delete-branch": "git-rewrite",
}


def lifting_names(layer: str, rule: str) -> set[str]:
    """The rule ids by which an `allow` or an exception may lift this rule."""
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
        self.exceptions = exceptions  # A system rule that an approved exception may lift.
        # The `allow` rule that sets this one aside.
        self.lifted_by = ""

    def copy(self) -> Match:
        """The `copy` module would add a twentieth to the time of a hook that refuses."""
        twin = Match(self.action)
        vars(twin).update(vars(self))
        return twin

    def strictness(self) -> tuple[int, int, int]:
        decider = DECIDERS.index(self.decider) if self.decider else 0
        return ACTIONS.index(self.action), decider, LAYERS.index(self.layer)


def _shortened(subject: str) -> str:
    """Never cut inside a word, since redaction does not know half of a secret."""
    line = one_line(subject, _SUBJECT_CHARS)
    if len(subject) <= _SUBJECT_CHARS or not line.endswith("…"):
        return line
    return line[: line.rfind(" " if " " in line else "/") + 1] + "…"


_PLAIN_ALLOW = Match("allow")


class Verdict(Match):
    """The strictest of `matches`, or a plain allow. To apply an exception, make one of fewer matches."""

    def __init__(self, matches: Iterable[Match] = (), problems: Iterable[str] = ()) -> None:
        self.matches = list(matches)
        # What is wrong with the policy's files. Whoever shows a verdict should show these.
        self.problems = list(problems)
        standing = [match for match in self.matches if not match.lifted_by]
        vars(self).update(vars(max(standing, key=Match.strictness) if standing else _PLAIN_ALLOW))

    @property
    def stops(self) -> bool:
        return self.action in ("hold", "block")

    def message(self, decision_id: str = "") -> str:
        """The whole reason, for the agent and the user."""
        if not self.rule:
            return ""
        verb = {"block": "refused", "hold": "held", "warn": "flagged", "allow": "allowed"}[self.action]
        decision = f", decision {decision_id}" if decision_id else ""
        sentences = (
            f"Outrider {verb} this call (rule {self.rule}{decision}).",
            self.reason,
            self.subject and f"Found: `{self.subject}`.",
            "A retry will not help, nor will another spelling." if self.action == "block" else "",
            self.safe_way and f"Safe way: {self.safe_way}",
        )
        return " ".join(filter(None, sentences))

    def fields(self) -> dict[str, object]:
        """As JSON would hold it."""
        own = {name: value for name, value in vars(self).items() if name != "lifted_by"}
        return {**own, "matches": [vars(match) for match in self.matches]}
