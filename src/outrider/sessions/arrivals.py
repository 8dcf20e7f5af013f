"""Sessions and messages that are still being accepted, which can mean waiting for git."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from outrider.core.errors import OutriderError, RepositoryError
from outrider.host.stalls import GitStalled, Patience
from outrider.sessions import titles
from outrider.sessions.records import Session


class _Arrival:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.patience = Patience()
        self.deadline = asyncio.timeout(None)
        self.stopped = False
        self.over = asyncio.Event()


class Arrivals:
    def __init__(self) -> None:
        self._pending: set[_Arrival] = set()

    @property
    def any(self) -> bool:
        return bool(self._pending)

    @asynccontextmanager
    async def stoppable(self, session: Session, max_wall_s: float | None) -> AsyncIterator[None]:
        """Within this, `stop` is heard, and a git that stands still past the wall limit is ended."""
        arrival = _Arrival(session)
        arrival.patience.use()
        loop = asyncio.get_running_loop()
        timer = loop.call_later(max_wall_s, arrival.patience.shorten) if max_wall_s else None
        self._pending.add(arrival)
        try:
            async with arrival.deadline:
                yield
        except (TimeoutError, GitStalled) as error:
            if arrival.stopped:
                raise OutriderError(f"{session.title!r} was stopped before its run began.") from None
            if isinstance(error, GitStalled):
                cause = f"The wall limit of {max_wall_s:g} s passed before the run began. {error.cause}"
                raise RepositoryError(cause, error.cure) from None
            raise
        finally:
            self._pending.remove(arrival)
            arrival.over.set()
            if timer:
                timer.cancel()

    def hurry(self, session: Session) -> None:
        """The session is being stopped, so a message on its way in must not wait for a git that stands still."""
        for arrival in self._pending:
            if arrival.session.uid == session.uid:
                arrival.stopped = True
                arrival.patience.shorten()

    async def stop_new(self, title: str) -> Session | None:
        """Give up the session of that title which is not stored yet, if there is one. Nothing of it is left."""
        for arrival in self._pending:
            session = arrival.session
            if not session.number and titles.fold(session.title) == titles.fold(title):
                if not arrival.stopped:
                    arrival.stopped = True
                    arrival.deadline.reschedule(0)
                await arrival.over.wait()
                return session
        return None
