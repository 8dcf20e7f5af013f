"""Lets a stop or a limit cut short a session or a message that is still being accepted, as when git hangs."""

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


class _Request:
    def __init__(self, session: SessionRow) -> None:
        self.session = session
        self.deadline = asyncio.timeout(None)
        self.is_stopped = False


class PendingRequests:
    """The requests that are being accepted just now."""

    def __init__(self) -> None:
        self._pending: set[_Request] = set()

    @property
    def has_any(self) -> bool:
        return bool(self._pending)

    @asynccontextmanager
    async def stoppable(self, session: SessionRow, limits: Options) -> AsyncIterator[None]:
        """Raise CutShort on a `stop`, or if git stands still past the wall limit or the inactivity limit."""
        request = _Request(session)
        stall_limit = stalled_commands.current_stall_limit()
        if limits.inactivity_timeout_s:
            stall_limit.shorten(max(limits.inactivity_timeout_s, stalled_commands.LIMIT_S))
        loop = asyncio.get_running_loop()
        wall_timer = loop.call_later(limits.max_wall_s, stall_limit.shorten) if limits.max_wall_s else None
        self._pending.add(request)
        try:
            async with request.deadline:
                yield
        except (TimeoutError, stalled_commands.GitStalled) as error:
            if request.is_stopped:
                cause = f"{session.title!r} was stopped before its run began."
                raise CutShort(cause, "", Stop(states.CANCELLED)) from None
            if isinstance(error, TimeoutError):
                raise
            limit = "wall" if wall_timer and wall_timer.when() <= loop.time() else "inactivity"
            cause = f"The {limit} limit passed before the run began: {error.cause}"
            raise CutShort(cause, error.cure, Stop(states.TIMEOUT, f"{cause} {error.cure}")) from None
        finally:
            self._pending.remove(request)
            if wall_timer:
                wall_timer.cancel()

    def note_stop(self, session: SessionRow) -> None:
        """Count it as a stop, and not as a timeout, if a message on its way into the session is now cut short."""
        for request in self._pending:
            if request.session.uid == session.uid:
                request.is_stopped = True

    def stop_new(self, title: str) -> SessionRow | None:
        """Cut short the session of that title which is not stored yet, and return it if there is one."""
        for request in self._pending:
            session = request.session
            if not session.number and titles.fold(session.title) == titles.fold(title):
                if not request.is_stopped:
                    request.is_stopped = True
                    request.deadline.reschedule(0)
                return session
        return None
