"""Telling a sender what became of each part of its diffs, and remembering what it has been told.

Outcomes are kept by the name of their part, such as `diff 3: calc.py hunk 1 (@@ -1 +1 @@)`. The file
`ROLE.told` holds them as `changes` last reported them. `ROLE.warned` holds what the sender has learnt in
other ways since, and `changes` empties it.
"""

from __future__ import annotations

from outrider.core.wording import count
from outrider.pair import diff_outcomes
from outrider.pair.channel import Channel
from outrider.pair.diff_history import WATCHED_DIFFS, SentDiff, history
from outrider.pair.hunk_outcomes import LANDED
from outrider.pair.messages import PairMessage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

NOT_APPLIED = "not applied"
UNANSWERED = "not answered yet, and not on disk"

_ON_DISK = f"{LANDED} on disk; the user may still decline it"
_HUNKS_NAMED = 50  # Past this, the hunks of a diff that landed are only counted.


def known_outcomes(channel: Channel, sender: str) -> dict[str, str]:
    """Each part's outcome, as far as the sender knows."""
    return channel.load(f"{sender}.told") | channel.load(f"{sender}.warned")


def save_reported(channel: Channel, sender: str, outcomes: dict[str, str]) -> None:
    """Remember that `changes` has reported these outcomes, which take the place of all that was known."""
    for name, wanted in (("told", outcomes), ("warned", {})):
        if channel.load(f"{sender}.{name}") != wanted:
            channel.save(f"{sender}.{name}", wanted)


def save_warned(channel: Channel, sender: str, outcomes: dict[str, str]) -> None:
    """Remember that another command has shown these outcomes."""
    lasting = {part: outcome for part, outcome in outcomes.items() if outcome != UNANSWERED}
    if lasting:
        name = f"{sender}.warned"
        channel.save(name, channel.load(name) | lasting)


def was_seen(diff: PairMessage, known: dict[str, str]) -> bool:
    """Whether a command has found the diff on disk. If it is gone since, it was declined, even with no ack."""
    return any(part.startswith(f"diff {diff.seq}: ") for part in known)


def current_outcomes(
    channel: Channel, diffs: list[SentDiff], known: dict[str, str]
) -> Iterator[tuple[PairMessage, dict[str, str]]]:
    """Each of these diffs that is under watch, with the outcome of each of its parts."""
    watched = diffs[-WATCHED_DIFFS:]
    on_disk = diff_outcomes.read_or_recall(channel, [diff.message for diff in watched])
    for diff, outcomes in zip(watched, on_disk, strict=True):
        seq = diff.message.seq
        was_applied = diff.answer == "ack" or (not diff.answer and was_seen(diff.message, known))
        if was_applied or any(outcome == LANDED for _, outcome in outcomes):
            yield diff.message, {f"diff {seq}: {part}": outcome for part, outcome in outcomes}
        elif diff.answer:
            restore = f"`outrider pair restore {channel.path} {seq}` brings its drafts back"
            yield diff.message, {f"diff {seq}:": f"{NOT_APPLIED}; {restore}"}
        else:
            yield diff.message, {f"diff {seq}:": UNANSWERED}


def report_changes(channel: Channel, sender: str) -> tuple[list[str], dict[str, str]]:
    """A line for each outcome that `changes` has not reported yet, and all outcomes, for `save_reported`."""
    reported = channel.load(f"{sender}.told")
    known = known_outcomes(channel, sender)
    lines = []
    all_outcomes = {}
    for diff, outcomes in current_outcomes(channel, history(channel, sender), known):
        all_outcomes.update(outcomes)
        unreported = {part: outcome for part, outcome in outcomes.items() if reported.get(part) != outcome}
        lines += _lines(diff, unreported)
    return lines, all_outcomes


def _lines(diff: PairMessage, outcomes: dict[str, str]) -> list[str]:
    lines = []
    landed = list(outcomes.values()).count(LANDED)
    only_counts_landed = len(outcomes) > _HUNKS_NAMED
    if landed and only_counts_landed:
        lines.append(f"diff {diff.seq}: {count(landed, 'hunk')} {_ON_DISK}")
    for part, outcome in outcomes.items():
        if outcome != LANDED:
            lines.append(f"{part} {outcome}")
        elif not only_counts_landed:
            lines.append(f"{part} {_ON_DISK}")
    return lines
