"""The Python API for asyncio, with the methods of blocking.py. Cancelling a task never stops a run."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from outrider.client import changes as change_operations
from outrider.client import editor_chats, history, messages, operations
from outrider.client import models as model_operations
from outrider.client import notices as notice_operations
from outrider.client import race as race_operations
from outrider.client.connection import CHUNK_BYTES, Connection, request
from outrider.client.operations import ClientBase, EventReader, Handle
from outrider.client.pool import ConnectionPool, resume
from outrider.core.errors import OutriderError
from outrider.core.replies import Event, Page, Result

if TYPE_CHECKING:
    from outrider.client.keywords import (
        EventKind,
        PageOptions,
        SendOptions,
        SessionOptions,
        StartOptions,
        StrPath,
    )
    from outrider.client.pool import Steps

Owner = TypeVar("Owner", bound=ClientBase | Handle)
P = ParamSpec("P")
T = TypeVar("T")


async def drive(pool: ConnectionPool, steps: Steps[T]) -> T:
    """Make each request that an operation yields, and return the operation's result."""
    reply = None
    while True:
        try:
            method, params = resume(steps, reply)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            reply = await call(pool, method, params)
        except OutriderError as error:
            reply = error


async def call(pool: ConnectionPool, method: str, params: Mapping[str, object]) -> Any:
    """Make one request, and make it again if the daemon restarts meanwhile."""
    for pause_s in pool.tries():
        try:
            connection = pool.take(method) or await asyncio.to_thread(pool.connect, method)
            await _exchange(connection, method, params)
        except ConnectionError:
            await asyncio.sleep(pause_s)
        else:
            pool.put_back(connection)
            return connection.reply()
    raise AssertionError


async def _exchange(connection: Connection, method: str, params: Mapping[str, object]) -> None:
    """Send a request and receive its whole reply. If that is cut short, the connection is closed."""
    loop = asyncio.get_running_loop()
    socket: Any = connection.socket  # asyncio declares the wrapper class, but works with this one.
    socket.setblocking(False)
    try:
        await loop.sock_sendall(socket, request(method, params))
        while not connection.feed(await loop.sock_recv(socket, CHUNK_BYTES)):
            pass
    except BaseException:
        loop.remove_reader(socket)
        loop.remove_writer(socket)
        connection.close()
        raise


def _awaiting(
    operation: Callable[Concatenate[Owner, P], Steps[T]],
) -> Callable[Concatenate[Owner, P], Coroutine[Any, Any, T]]:
    """Turn an operation into a method that is awaited."""

    @wraps(operation)
    async def method(self: Owner, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await drive(self.pool, operation(self, *args, **kwargs))

    return method


async def _events_in(pages: AsyncIterator[Page]) -> AsyncIterator[Event]:
    async for page in pages:
        for event in page.events:
            yield event


class _RunOrSession(Handle):
    """The methods that a run and a session share."""

    status = _awaiting(operations.status)
    wait = _awaiting(operations.wait)
    settle = _awaiting(operations.settle)
    stop = _awaiting(operations.stop)
    answer = _awaiting(operations.answer)
    undo = _awaiting(change_operations.undo)
    apply = _awaiting(change_operations.apply)
    unapply = _awaiting(change_operations.unapply)
    diff = _awaiting(change_operations.diff)
    changes = _awaiting(change_operations.changes)

    async def pages(
        self, offset: int = 0, *, follow: bool = False, **options: Unpack[PageOptions]
    ) -> AsyncIterator[Page]:
        """Yield the events a page at a time, each page with how the run stands."""
        reader = EventReader(self, offset, options, follow=follow, of_run=isinstance(self, AsyncRun))
        while not reader.done:
            yield await drive(self.pool, reader.next_page())


class AsyncRun(_RunOrSession):
    """One message to the agent, and the work that it does in reply."""

    def events(self, offset: int = 0, *, kind: EventKind | None = None) -> AsyncIterator[Event]:
        """Yield each of the run's events once, as it happens, until the run ends."""
        return _events_in(self.pages(offset, follow=True, kind=kind))


class AsyncSession(_RunOrSession):
    """A conversation with the agent. Its methods concern its current run."""

    page = _awaiting(operations.page)
    subscribe = _awaiting(notice_operations.subscribe)
    rename = _awaiting(history.rename)
    rm = _awaiting(history.rm_this)

    async def send(self, message: str, **options: Unpack[SendOptions]) -> AsyncRun:
        """Send a message, and return once it is accepted. A live run is cancelled, unless `queue` or `steer`."""
        accepted = await drive(self.pool, operations.send(self, message, **options))
        return AsyncRun(self.pool, accepted["run"], accepted)

    def events(
        self, offset: int = 0, *, kind: EventKind | None = None, follow: bool = False
    ) -> AsyncIterator[Event]:
        """Yield the stored events; with `follow`, new ones too for as long as a run is live."""
        return _events_in(self.pages(offset, follow=follow, kind=kind))

    async def export(self, format: str = "jsonl") -> AsyncIterator[str]:
        """Yield the session as `jsonl` or `markdown`, in pieces."""
        export = history.Export(self, format)
        while not export.done:
            yield await drive(self.pool, export.next_piece())


class AsyncClient(ClientBase):
    """Starts, finds and lists sessions. Closing it never stops a run."""

    async def create_session(
        self,
        title: str | None = None,
        repo: StrPath = ".",
        *,
        env: Mapping[str, str] | None = None,
        **options: Unpack[SessionOptions],
    ) -> AsyncSession:
        """Register a session. Nothing starts until a message is sent."""
        new_session = messages.new_session(title, repo)
        created = await drive(self.pool, operations.create(self.pool, new_session, env, options))
        return AsyncSession(self.pool, created.id, created, env)

    async def session(self, name: str) -> AsyncSession:
        """Find a session by its title, a unique prefix of that, a run's id, or Cursor's agent or chat id."""
        found = await AsyncSession(self.pool, name).status()
        return AsyncSession(self.pool, found.id, found)

    async def start(self, task: str, **options: Unpack[StartOptions]) -> AsyncRun:
        """Make a session and send it `task`. If that is refused, no session is left."""
        accepted = await drive(self.pool, operations.start(self.pool, task, **options))
        return AsyncRun(self.pool, accepted["run"], accepted)

    async def run(self, task: str, **options: Unpack[StartOptions]) -> Result:
        """Do `start`, and wait for the result."""
        run = await self.start(task, **options)
        return await run.wait()

    subscribe_to_all = _awaiting(notice_operations.subscribe_to_all)
    notices = _awaiting(notice_operations.notices)
    acknowledge = _awaiting(notice_operations.acknowledge)
    mark_seen = _awaiting(notice_operations.mark_seen)
    reminders = _awaiting(notice_operations.reminders)
    take_over = _awaiting(notice_operations.take_over)
    race = _awaiting(race_operations.race)
    start_race = _awaiting(race_operations.start_race)
    standings = _awaiting(race_operations.standings)
    list = _awaiting(operations.list_sessions)
    models = _awaiting(model_operations.models)
    everything = _awaiting(editor_chats.list_with_editor_chats)
    search = _awaiting(history.search)
    rm = _awaiting(history.rm)
    usage = _awaiting(history.usage)
    gc = _awaiting(history.gc)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
