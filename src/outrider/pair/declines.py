"""Makes sure that a sender knows what the user declined, before it sends another diff."""

from __future__ import annotations

from outrider.core.errors import PairError
from outrider.core.wording import command
from outrider.pair.channel import Channel
from outrider.pair.diff_history import SentDiff
from outrider.pair.hunk_outcomes import ALTERED, ALTERED_ENDINGS, DECLINED
from outrider.pair.outcome_reports import NOT_APPLIED, current_outcomes, known_outcomes, save_warned

_PARTS_NAMED = 20


class Declines:
    """What has been declined, changed or not applied of the sender's `diffs`, and the sender does not know."""

    def __init__(self, channel: Channel, sender: str, diffs: list[SentDiff]) -> None:
        self._channel = channel
        self._sender = sender
        known = known_outcomes(channel, sender)
        self._unknown: dict[str, str] = {}
        for _, outcomes in current_outcomes(channel, diffs, known):
            self._unknown |= {
                part: outcome for part, outcome in outcomes.items() if known.get(part) != outcome
            }

    def warnings(self) -> list[str]:
        """Lines about the user's declines, for a sender that starts anew from the disk.

        The declines do not count as known after this, so they still stop the sender's next diff.
        """
        by_user = {part: outcome for part, outcome in self._unknown.items() if _is_users_doing(outcome)}
        others = {part: outcome for part, outcome in self._unknown.items() if part not in by_user}
        save_warned(self._channel, self._sender, others)
        return _lines(by_user)

    def refuse_once(self, *, restored: list[str]) -> None:
        """Raise if an earlier diff is not on disk as sent. The sender then knows, so the next call passes.

        `restored` names, as `ROLE SEQ`, the diffs whose drafts the sender has brought back.
        """
        being_resent = [f"diff {name.split()[1]}:" for name in restored if name.startswith(self._sender)]
        missing = {}
        for part, outcome in self._unknown.items():
            is_lost = outcome.startswith(NOT_APPLIED) and part not in being_resent
            if is_lost or _is_users_doing(outcome):
                missing[part] = outcome
        if not missing:
            return
        save_warned(self._channel, self._sender, missing)
        changes = command("pair", "changes", self._channel.path, "--as", self._sender)
        rebase = command("pair", "draft", self._channel.path, "--rebase", "FILE")
        raise PairError(
            "\n".join(
                ["An earlier step is not on disk as you sent it.", *_lines(missing), "Nothing was sent."]
            ),
            f"Run `{changes}` to see what the user did. Any drafts are kept, and still show that step until you "
            f"run `{rebase}`. Take out whatever relies on it, or ask the user. Then send again.",
        )


def _is_users_doing(outcome: str) -> bool:
    """A hunk that was declined in part reads as altered. Other line endings are the editor's doing."""
    return outcome.startswith((DECLINED, ALTERED)) and outcome != ALTERED_ENDINGS


def _lines(outcomes: dict[str, str]) -> list[str]:
    lines = [f"{part} {outcome}" for part, outcome in outcomes.items()]
    if len(lines) > _PARTS_NAMED:
        return [*lines[:_PARTS_NAMED], f"and {len(lines) - _PARTS_NAMED} more"]
    return lines
