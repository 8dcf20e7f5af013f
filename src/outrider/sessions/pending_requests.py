"""Sessions and messages that are still being accepted, which can mean waiting for git."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from outrider.core import states
from outrider.core.errors import OutriderError
from outrider.core.options import Options
from outrider.host.git import stalled_commands
from outrider.sessions import titles
from outrider.sessions.store.rows import SessionRow, Stop


class CutShort(OutriderError):
    """A stop or a limit came before the session or the message had been accepted."""

    def __init__(self, cause: str, cure: str, stop: Stop) -> None:
        super().__init__(cause, cure)
        self.stop = stop


class _Arrival:
    def __init__(self, session: SessionRow) -> None:
        self.session = session
        self.deadline = asyncio.timeout(None)
        self.stopped = False


class Arrivals:
    def __init__(self) -> None:
        self._pending: set[_Arrival] = set()

    @property
    def any(self) -> bool:
        return bool(self._pending)

    @asynccontextmanager
    async def stoppable(self, session: SessionRow, limits: Options) -> AsyncIterator[None]:
        """Raises CutShort on a `stop`, or if git stands still past the wall limit or the inactivity limit."""
        arrival, patience = _Arrival(session), stalled_commands.current_patience()
        if limits.inactivity_timeout_s:
            patience.shorten(max(limits.inactivity_timeout_s, stalled_commands.LIMIT_S))
        loop = asyncio.get_running_loop()
        wall = loop.call_later(limits.max_wall_s, patience.shorten) if limits.max_wall_s else None
        self._pending.add(arrival)
        try:
            async with arrival.deadline:
                yield
        except (TimeoutError, stalled_commands.GitStalled) as error:
            if arrival.stopped:
                cause = f"{session.title!r} was stopped before its run began."
                raise CutShort(cause, "", Stop(states.CANCELLED)) from None
            if isinstance(error, TimeoutError):
                raise
            limit = "wall" if wall and wall.when() <= loop.time() else "inactivity"
            cause = f"The {limit} limit passed before the run began: {error.cause}"
            raise CutShort(cause, error.cure, Stop(states.TIMEOUT, f"{cause} {error.cure}")) from None
        finally:
            self._pending.remove(arrival)
            if wall:
                wall.cancel()

    def note_stop(self, session: SessionRow) -> None:
        """If a message on its way into the session is now cut short, that is a stop and no timeout."""
        for arrival in self._pending:
            if arrival.session.uid == session.uid:
                arrival.stopped = True

    def stop_new(self, title: str) -> SessionRow | None:
        """Cut short the session of that title which is not stored yet, if there is one."""
        for arrival in self._pending:
            session = arrival.session
            if not session.number and titles.fold(session.title) == titles.fold(title):
                if not arrival.stopped:
                    arrival.stopped = True
                    arrival.deadline.reschedule(0)
                return session
        return None
