"""What depends on who makes a call: where a delegated run may write, and which edits are the agent's own."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.decide import JudgedCall


def consider(case: JudgedCall) -> None:
    """Correct the effects of the case's entry, before the rules see them."""
    entry = case.entry
    if not (entry.writes or entry.deletes or entry.losses):
        return
    from outrider.guard import other_checkouts, own_edits

    if case.orders:
        other_checkouts.keep_out(case.home, entry, case.orders)
    if case.source == "stream":
        # The call has run, so the disk no longer shows what it discarded.
        for command in entry.losses:
            entry.add_effect("git-discard", command)
    elif case.session and case.source != "check":
        own_edits.excuse(case.home, case.session, entry)
        own_edits.note(case.home, case.session, entry, case.arguments)
