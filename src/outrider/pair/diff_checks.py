"""Checks before a message is sent: that a patch may be applied, and that an ack is true."""

from __future__ import annotations

from outrider.core.diff.parse import parse
from outrider.core.errors import PairError
from outrider.pair import diff_outcomes, project
from outrider.pair.channel import Channel
from outrider.pair.hunk_outcomes import LANDED
from outrider.pair.messages import PairMessage

_PARTS_NAMED = 5


def check_patch(channel: Channel, patch: str) -> None:
    """Raise unless the patch changes only text files that are inside the project."""
    for file in parse(patch):
        for name in sorted(file.named_paths):
            project.locate(channel.project, name)
        if file.binary or file.symlink:
            path = file.new_path or file.old_path or "unnamed"
            raise PairError(
                f"The patch changes a binary file or a symlink ({path}).", "Only text files can be sent."
            )


def check_ack(channel: Channel, diffs: list[PairMessage], ref: float | None) -> str:
    """What the disk says against an ack of the diff `ref`, or of the latest. Empty if the ack is true."""
    candidates = [index for index, diff in enumerate(diffs) if not ref or diff.seq == ref]
    if not candidates:
        return ""
    from_acked_on = diffs[candidates[-1] :]
    outcomes = diff_outcomes.read_from_disk(channel, from_acked_on)[0]
    missing = [f"{part} {outcome}" for part, outcome in outcomes if outcome != LANDED]
    if not missing:
        return ""
    named = missing[:_PARTS_NAMED]
    if len(missing) > _PARTS_NAMED:
        named.append(f"and {len(missing) - _PARTS_NAMED} more")
    return f"Diff {from_acked_on[0].seq} is not on disk as sent: {'; '.join(named)}."
