"""Diffs against the disk: whether one may be applied, how it was answered, and what of it landed."""

from __future__ import annotations

from collections import deque

from outrider.core.diff.parse import parse
from outrider.core.errors import PairError
from outrider.core.wording import count
from outrider.pair import diff_outcomes, project
from outrider.pair.channel import Channel, other
from outrider.pair.hunk_outcomes import LANDED
from outrider.pair.inbox import Inbox
from outrider.pair.messages import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

# The user reviews after the ack, so a diff stays under watch until this many have followed it.
_WATCHED = 20
_HUNKS_NAMED = 50
_ON_DISK = f"{LANDED} on disk; the user may still decline it"
NOT_APPLIED = "not applied"
UNANSWERED = "not answered yet, and not on disk"

News = tuple[list[str], dict[str, str]]


def check_patch(channel: Channel, patch: str) -> None:
    for file in parse(patch):
        for name in sorted(file.named_paths):
            project.locate(channel.project, name)
        if file.binary or file.symlink:
            raise PairError(
                f"The patch changes a binary file or a symlink ({file.new_path or file.old_path or 'unnamed'}).",
                "Only text files can be sent.",
            )


def history(channel: Channel, sender: str) -> list[tuple[Message, str]]:
    """The sender's diffs, each with its answer: `ack`, `error`, or nothing yet."""
    diffs = list(Inbox(channel, other(sender)).messages("diff"))
    places = {diff.seq: place for place, diff in enumerate(diffs)}
    answers = [""] * len(diffs)
    oldest_open = 0
    for reply in Inbox(channel, sender).messages("ack", "error") if diffs else ():
        if reply.ref in places:
            answers[places[reply.ref]] = reply.type
            oldest_open = max(oldest_open, places[reply.ref] + 1)
        elif not reply.ref and oldest_open < len(diffs) and diffs[oldest_open].ts <= reply.ts:
            answers[oldest_open] = reply.type
            oldest_open += 1
    return list(zip(diffs, answers, strict=True))


def recent_diffs(channel: Channel, sender: str) -> list[Message]:
    return list(deque(Inbox(channel, other(sender)).messages("diff"), _WATCHED))


def check_ack(channel: Channel, diffs: list[Message], ref: float | None) -> str:
    """What the disk says against an ack of the diff `ref`, or of the latest; empty if nothing."""
    place = max((place for place, diff in enumerate(diffs) if not ref or diff.seq == ref), default=None)
    if place is None:
        return ""
    parts = diff_outcomes.judged(channel, diffs[place:])[0]
    missing = [f"{part} {verdict}" for part, verdict in parts if verdict != LANDED]
    if not missing:
        return ""
    more = f"; and {len(missing) - 5} more" if len(missing) > 5 else ""
    return f"Diff {diffs[place].seq} is not on disk as sent: {'; '.join(missing[:5])}{more}."


def was_seen(diff: Message, told: dict[str, str]) -> bool:
    """Whether a command has found it on disk. If it is gone since, it was declined, with or without an ack."""
    return any(part.startswith(f"diff {diff.seq}: ") for part in told)


def fates(
    channel: Channel, diffs: list[tuple[Message, str]], told: dict[str, str]
) -> Iterator[tuple[Message, dict[str, str]]]:
    """Each of these diffs that is under watch, with the fate of each part of it. `diffs` is a `history`."""
    watched = diffs[-_WATCHED:]
    found = diff_outcomes.remembered(channel, [diff for diff, _ in watched])
    for (diff, answer), parts in zip(watched, found, strict=True):
        applied = answer == "ack" or (not answer and was_seen(diff, told))
        if applied or any(verdict == LANDED for _, verdict in parts):
            yield diff, {f"diff {diff.seq}: {part}": verdict for part, verdict in parts}
        else:
            restore = f"`outrider pair restore {channel.path} {diff.seq}` brings its drafts back"
            yield diff, {f"diff {diff.seq}:": f"{NOT_APPLIED}; {restore}" if answer else UNANSWERED}


def news(channel: Channel, sender: str, told: dict[str, str], seen: dict[str, str]) -> News:
    """A line for each hunk of the sender's whose fate is not as `told`, and what will then have been told.

    `seen` also has the fates that other commands have found since.
    """
    lines, now = [], {}
    for diff, parts in fates(channel, history(channel, sender), seen):
        now.update(parts)
        fresh = [(part, fate) for part, fate in parts.items() if told.get(part) != fate]
        if len(fresh) > _HUNKS_NAMED and (landed := sum(fate == LANDED for _, fate in fresh)):
            lines.append(f"diff {diff.seq}: {count(landed, 'hunk')} {_ON_DISK}")
            fresh = [(part, fate) for part, fate in fresh if fate != LANDED]
        lines += [f"{part} {_ON_DISK if fate == LANDED else fate}" for part, fate in fresh]
    return lines, now
