"""The Python API for asyncio, with the methods of blocking.py. Cancelling a task never stops a run."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from outrider.client import changes, editor_chats, history, operations
from outrider.client import notices as notice_operations
from outrider.client.connection import CHUNK_BYTES, request
from outrider.client.models import models
from outrider.client.operations import ClientBase, Handle, Reading
from outrider.client.pool import ConnectionPool
from outrider.client.results import Event, Page, Result
from outrider.core.errors import OutriderError

if TYPE_CHECKING:
    from outrider.client.messages import StrPath
    from outrider.client.pool import Steps

Owner = TypeVar("Owner", bound=ClientBase | Handle)
P = ParamSpec("P")
T = TypeVar("T")


async def drive(line: ConnectionPool, steps: Steps[T]) -> T:
    reply = None
    while True:
        try:
            method, params = steps.throw(reply) if isinstance(reply, OutriderError) else steps.send(reply)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            reply = await call(line, method, params)
        except OutriderError as error:
            reply = error


async def call(line: ConnectionPool, method: str, params: Mapping[str, object]) -> Any:
    loop = asyncio.get_running_loop()
    for pause_s in line.tries():
        try:
            link = line.take(method) or await asyncio.to_thread(line.connect, method)
            link.socket.setblocking(False)
            socket: Any = link.socket
            try:
                await loop.sock_sendall(socket, request(method, params))
                while not link.feed(await loop.sock_recv(socket, CHUNK_BYTES)):
                    pass
            except BaseException:
                loop.remove_reader(socket)
                loop.remove_writer(socket)
                link.close()
                raise
        except ConnectionError:
            await asyncio.sleep(pause_s)
        else:
            line.put_back(link)
            return link.reply()
    raise AssertionError


def _awaiting(
    operation: Callable[Concatenate[Owner, P], Steps[T]],
) -> Callable[Concatenate[Owner, P], Coroutine[Any, Any, T]]:
    @wraps(operation)
    async def method(self: Owner, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await drive(self.line, operation(self, *args, **kwargs))

    return method


class _Work(Handle):
    status = _awaiting(operations.status)
    wait = _awaiting(operations.wait)
    settle = _awaiting(operations.settle)
    stop = _awaiting(operations.stop)
    answer = _awaiting(operations.answer)
    undo = _awaiting(changes.undo)
    apply = _awaiting(changes.apply)
    unapply = _awaiting(changes.unapply)
    diff = _awaiting(operations.diff)
    changes = _awaiting(operations.changes)

    async def pages(self, offset: int = 0, *, follow: bool = False, **choices: object) -> AsyncIterator[Page]:
        reading = Reading(self, offset, follow=follow, of_run=isinstance(self, AsyncRun), **choices)
        while not reading.done:
            yield await drive(self.line, reading.step())


class AsyncRun(_Work):
    def events(self, offset: int = 0, *, kind: str | None = None) -> AsyncIterator[Event]:
        return (event async for page in self.pages(offset, follow=True, kind=kind) for event in page.events)


class AsyncSession(_Work):
    page = _awaiting(operations.page)
    subscribe = _awaiting(notice_operations.subscribe)
    rename = _awaiting(history.rename)
    rm = _awaiting(history.rm_this)

    async def send(self, message: str, **options: Any) -> AsyncRun:
        accepted = await drive(self.line, operations.send(self, message, **options))
        return AsyncRun(self.line, accepted["run"], accepted)

    def events(
        self, offset: int = 0, *, kind: str | None = None, follow: bool = False
    ) -> AsyncIterator[Event]:
        return (event async for page in self.pages(offset, follow=follow, kind=kind) for event in page.events)

    async def export(self, format: str = "jsonl") -> AsyncIterator[str]:
        export = history.Export(self, format)
        while not export.done:
            yield await drive(self.line, export.step())


class AsyncClient(ClientBase):
    async def create_session(
        self,
        title: str | None = None,
        repo: StrPath = ".",
        *,
        env: Mapping[str, str] | None = None,
        **options: object,
    ) -> AsyncSession:
        made = await drive(self.line, operations.create(self.line, title, repo, env, options))
        return AsyncSession(self.line, made.id, made, env)

    async def session(self, name: str) -> AsyncSession:
        found = await AsyncSession(self.line, name).status()
        return AsyncSession(self.line, found.id, found)

    async def start(self, task: str, **options: Any) -> AsyncRun:
        accepted = await drive(self.line, operations.start(self.line, task, **options))
        return AsyncRun(self.line, accepted["run"], accepted)

    async def run(self, task: str, **options: Any) -> Result:
        return await (await self.start(task, **options)).wait()

    subscribe_to_all = _awaiting(notice_operations.subscribe_to_all)
    notices = _awaiting(notice_operations.notices)
    acknowledge = _awaiting(notice_operations.acknowledge)
    mark_seen = _awaiting(notice_operations.mark_seen)
    reminders = _awaiting(notice_operations.reminders)
    take_over = _awaiting(notice_operations.take_over)
    race = _awaiting(changes.race)
    start_race = _awaiting(changes.start_race)
    standings = _awaiting(changes.standings)
    list = _awaiting(operations.sessions)
    models = _awaiting(models)
    everything = _awaiting(editor_chats.everything)
    search = _awaiting(history.search)
    rm = _awaiting(history.rm)
    usage = _awaiting(history.usage)
    gc = _awaiting(history.gc)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
