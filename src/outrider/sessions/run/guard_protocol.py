"""What a run needs of the guard. Sessions know the guard only by this protocol, and the daemon supplies it."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Protocol

from outrider.core.events import Event, Item, ToolUse
from outrider.core.next_steps import Note
from outrider.core.runtime import Env, RunSpec

if TYPE_CHECKING:
    from outrider.sessions.run.live import LiveRun


class RunGuard(Protocol):
    """The guard, as all runs share it."""

    async def admit(self, spec: RunSpec, env: Env, /) -> list[Note]:
        """Return notes for the user, or raise if the run could not be guarded properly. Nothing has started yet."""

    def guarding(self, live: "LiveRun") -> AbstractAsyncContextManager[None]:
        """Guard the agent's work, after a restart too. Cancellation means that the daemon leaves, not the run."""

    async def withhold(self, live: "LiveRun", items: Sequence[Item]) -> Sequence[Item]:
        """Return `items` without the content of private files, or that very object if they had none."""

    def observe(self, live: "LiveRun", events: Sequence[Event]) -> None:
        """See each batch once it is stored. This must be quick."""

    async def denial_reason(self, live: "LiveRun", call: ToolUse) -> str | None:
        """Say why a call that the agent asks leave for must not run, or return None if it may."""
