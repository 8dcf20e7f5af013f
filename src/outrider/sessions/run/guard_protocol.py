"""Where the guard meets a run. Sessions know it only by this; the daemon supplies it."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Protocol

from outrider.core.events import Event, Item, ToolUse
from outrider.core.next_steps import (
    Note,
)
from outrider.core.runtime import Env, RunSpec

if TYPE_CHECKING:
    from outrider.sessions.run.live import LiveRun


class RunGuard(Protocol):
    async def admit(self, task: RunSpec, env: Env) -> list[Note]:
        """Notes for the user. Raises if the run could not be guarded as it should be; nothing has started."""

    def guarding(self, live: "LiveRun") -> AbstractAsyncContextManager[None]:
        """Spans the agent's work, after a restart too. Cancellation means that the daemon leaves, not the run."""

    async def withhold(self, live: "LiveRun", items: Sequence[Item]) -> Sequence[Item]:
        """`items` without the content of private files, before they are stored. They themselves, if none had any."""

    def observe(self, live: "LiveRun", events: Sequence[Event]) -> None:
        """See each batch once it is stored. It must be quick."""

    async def denial_reason(self, live: "LiveRun", call: ToolUse) -> str | None:
        """Why a call that the agent asks leave for must not run; None if it may."""
