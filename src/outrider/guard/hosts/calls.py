"""Describes a connection to a host as a call, and words why it is refused. No I/O."""

from __future__ import annotations

from functools import cached_property

from outrider.core.wording import command
from outrider.guard.entry import Entry
from outrider.guard.hosts import RULE_PREFIX, SOURCE
from outrider.guard.judged_call import JudgedCall
from outrider.guard.policy import Match, Verdict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.record.stopped_calls import StoppedCall
    from outrider.guard.run_context import RunContext
    from outrider.host.paths import Home


class HostCall(JudgedCall):
    """All the connections of one `owner` to one `host:port`. The owner is a run, or a sandbox that has none."""

    def __init__(self, home: Home, workspace: str, context: RunContext | None, owner: str, host: str) -> None:
        entry = Entry("connect", "Network")
        entry.url = host
        entry.workspace = workspace
        entry.call_id = f"{owner} {host}"
        entry.conversation = context.conversation if context else ""
        super().__init__(home, {"host": host}, entry, context, SOURCE)
        self.host = host
        self.verdict = Verdict()

    @cached_property
    def fingerprint(self) -> str:
        return f"{self.host} {self.entry.workspace}"

    def stop(self, action: str, reason: str) -> None:
        """Hold or block it, under a rule that an exception may lift."""
        decider = "person" if action == "hold" else ""
        match = Match(action, f"{RULE_PREFIX}{self.host}", reason, decider=decider, layer="built-in")
        self.verdict = Verdict([match])

    def refuse_for_good(self, reason: str) -> None:
        self.verdict = Verdict([Match("block", "sandbox", reason, layer="built-in")])


def unanswered_note(held: StoppedCall) -> str:
    """Say, to the agent or to the user, that a host is still held."""
    host = held.rule.removeprefix(RULE_PREFIX)
    return (
        f"{host} needs a person's approval, and nobody gave it in time."
        f" After `{command('guard', 'approve', held.id)}`, a retry passes."
        " With `--scope workspace`, the answer is remembered for this repository."
    )
