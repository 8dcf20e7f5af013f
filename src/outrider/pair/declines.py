"""Makes sure that a sender has heard what the user declined, before it sends another diff.

`ROLE.told` holds each hunk's fate as `changes` last reported it. `ROLE.warned` holds what the sender has
learnt in other ways since, and `changes` empties it.
"""

from __future__ import annotations

from outrider.core.errors import PairError
from outrider.core.wording import command
from outrider.pair import diff_checks
from outrider.pair.channel import Channel
from outrider.pair.hunk_outcomes import ALTERED, DECLINED, ENDINGS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.pair.messages import Message

_NAMED = 20


def known(channel: Channel, sender: str) -> dict[str, str]:
    """Each hunk's fate, as far as the sender knows."""
    return channel.load(f"{sender}.told") | channel.load(f"{sender}.warned")


def record_told(channel: Channel, sender: str, fates: dict[str, str]) -> None:
    for name, wanted in (("told", fates), ("warned", {})):
        if channel.load(f"{sender}.{name}") != wanted:
            channel.save(f"{sender}.{name}", wanted)


class Declines:
    """What has been declined, changed or not applied of the sender's `diffs`, and is news to the sender."""

    def __init__(self, channel: Channel, sender: str, diffs: list[tuple[Message, str]]) -> None:
        self._channel = channel
        self._sender = sender
        before = known(channel, sender)
        self._news = {
            part: fate
            for _, fates in diff_checks.fates(channel, diffs, before)
            for part, fate in fates.items()
            if before.get(part) != fate
        }

    def warnings(self) -> list[str]:
        """For a sender that starts anew from the disk. A decline still stops its next diff."""
        self._remember({part: fate for part, fate in self._news.items() if not _is_users_doing(fate)})
        return _lines({part: fate for part, fate in self._news.items() if _is_users_doing(fate)})

    def refuse_once(self, *, restored: list[str]) -> None:
        """Raise if there is such news. The sender then knows it, so the same call passes next time.

        `restored` names, as `ROLE SEQ`, the diffs whose drafts the sender has brought back.
        """
        resent = tuple(f"diff {name.split()[1]}:" for name in restored if name.startswith(self._sender))
        setbacks = {
            part: fate
            for part, fate in self._news.items()
            if _is_users_doing(fate) or (fate.startswith(diff_checks.NOT_APPLIED) and part not in resent)
        }
        if not setbacks:
            return
        self._remember(setbacks)
        changes = command("pair", "changes", self._channel.path, "--as", self._sender)
        rebase = command("pair", "draft", self._channel.path, "--rebase", "FILE")
        raise PairError(
            "\n".join(
                ["An earlier step is not on disk as you sent it.", *_lines(setbacks), "Nothing was sent."]
            ),
            f"Run `{changes}` to see what the user did. Any drafts are kept, and still show that step until you "
            f"run `{rebase}`. Take out whatever relies on it, or ask the user. Then send again.",
        )

    def _remember(self, fates: dict[str, str]) -> None:
        name = f"{self._sender}.warned"
        if lasting := {part: fate for part, fate in fates.items() if fate != diff_checks.UNANSWERED}:
            self._channel.save(name, self._channel.load(name) | lasting)


def _is_users_doing(fate: str) -> bool:
    """A hunk that was declined in part reads as altered."""
    return fate.startswith((DECLINED, ALTERED)) and fate != ENDINGS


def _lines(fates: dict[str, str]) -> list[str]:
    lines = [f"{part} {fate}" for part, fate in fates.items()]
    return lines if len(lines) <= _NAMED else [*lines[:_NAMED], f"and {len(lines) - _NAMED} more"]
