"""The Python API for code that blocks. A Client may be shared between threads."""

from __future__ import annotations

from functools import wraps

from outrider.client import messages, operations
from outrider.client.operations import ClientBase, EventReader, Handle

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping
    from typing import Concatenate, ParamSpec, Self, TypeVar, Unpack

    from outrider.client import changes as change_operations
    from outrider.client import editor_chats, history
    from outrider.client import models as model_operations
    from outrider.client import notices as notice_operations
    from outrider.client import race as race_operations
    from outrider.client.keywords import (
        EventKind,
        PageOptions,
        SendOptions,
        SessionOptions,
        StartOptions,
        StrPath,
    )
    from outrider.client.pool import Steps
    from outrider.core.replies import Event, Page, Result

    Owner = TypeVar("Owner", bound=ClientBase | Handle)
    P = ParamSpec("P")
    T = TypeVar("T")
else:
    # Commands that agents call in loops use none of these modules, so each is loaded when it is first needed.

    class _UnloadedModule:
        """Stands in for a module of operations while the classes below are defined."""

        def __init__(self, name):
            self._name = f"outrider.client.{name}"

        def __getattr__(self, operation_name):
            return _UnloadedMethod(self._name, operation_name)

    change_operations = _UnloadedModule("changes")
    editor_chats = _UnloadedModule("editor_chats")
    history = _UnloadedModule("history")
    model_operations = _UnloadedModule("models")
    notice_operations = _UnloadedModule("notices")
    race_operations = _UnloadedModule("race")


class _UnloadedMethod:
    """A method that loads its operation when it is looked up."""

    def __init__(self, module_name: str, operation_name: str) -> None:
        self._module_name = module_name
        self._operation_name = operation_name

    def __get__(self, instance: object, owner: type | None = None) -> object:
        from importlib import import_module

        operation = getattr(import_module(self._module_name), self._operation_name)
        return _blocking(operation).__get__(instance, owner)


def _blocking(operation: Callable[Concatenate[Owner, P], Steps[T]]) -> Callable[Concatenate[Owner, P], T]:
    """Turn an operation into a method that blocks."""
    if isinstance(operation, _UnloadedMethod):
        return operation

    @wraps(operation)
    def method(self: Owner, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.pool.drive(operation(self, *args, **kwargs))

    return method


class _RunOrSession(Handle):
    """The methods that a run and a session share."""

    status = _blocking(operations.status)
    wait = _blocking(operations.wait)
    settle = _blocking(operations.settle)
    stop = _blocking(operations.stop)
    answer = _blocking(operations.answer)
    undo = _blocking(change_operations.undo)
    apply = _blocking(change_operations.apply)
    unapply = _blocking(change_operations.unapply)
    diff = _blocking(change_operations.diff)
    changes = _blocking(change_operations.changes)

    def pages(
        self, offset: int = 0, *, follow: bool = False, **options: Unpack[PageOptions]
    ) -> Iterator[Page]:
        """Yield the events a page at a time, each page with how the run stands."""
        reader = EventReader(self, offset, options, follow=follow, of_run=isinstance(self, Run))
        while not reader.done:
            yield self.pool.drive(reader.next_page())


class Run(_RunOrSession):
    """One message to the agent, and the work that it does in reply."""

    def events(self, offset: int = 0, *, kind: EventKind | None = None) -> Iterator[Event]:
        """Yield each of the run's events once, as it happens, until the run ends."""
        for page in self.pages(offset, follow=True, kind=kind):
            yield from page.events


class Session(_RunOrSession):
    """A conversation with the agent. Its methods concern its current run."""

    page = _blocking(operations.page)
    subscribe = _blocking(notice_operations.subscribe)
    rename = _blocking(history.rename)
    rm = _blocking(history.rm_this)

    def send(self, message: str, **options: Unpack[SendOptions]) -> Run:
        """Send a message, and return once it is accepted. A live run is cancelled, unless `queue` or `steer`."""
        accepted = self.pool.drive(operations.send(self, message, **options))
        return Run(self.pool, accepted["run"], accepted)

    def events(
        self, offset: int = 0, *, kind: EventKind | None = None, follow: bool = False
    ) -> Iterator[Event]:
        """Yield the stored events; with `follow`, new ones too for as long as a run is live."""
        for page in self.pages(offset, follow=follow, kind=kind):
            yield from page.events

    def export(self, format: str = "jsonl") -> Iterator[str]:
        """Yield the session as `jsonl` or `markdown`, in pieces."""
        from outrider.client.history import Export

        export = Export(self, format)
        while not export.done:
            yield self.pool.drive(export.next_piece())


class Client(ClientBase):
    """Starts, finds and lists sessions. Closing it never stops a run."""

    def create_session(
        self,
        title: str | None = None,
        repo: StrPath = ".",
        *,
        env: Mapping[str, str] | None = None,
        **options: Unpack[SessionOptions],
    ) -> Session:
        """Register a session. Nothing starts until a message is sent."""
        new_session = messages.new_session(title, repo)
        created = self.pool.drive(operations.create(self.pool, new_session, env, options))
        return Session(self.pool, created.id, created, env)

    def session(self, name: str) -> Session:
        """Find a session by its title, a unique prefix of that, a run's id, or Cursor's agent or chat id."""
        found = Session(self.pool, name).status()
        return Session(self.pool, found.id, found)

    def start(self, task: str, **options: Unpack[StartOptions]) -> Run:
        """Make a session and send it `task`. If that is refused, no session is left."""
        accepted = self.pool.drive(operations.start(self.pool, task, **options))
        return Run(self.pool, accepted["run"], accepted)

    def run(self, task: str, **options: Unpack[StartOptions]) -> Result:
        """Do `start`, and wait for the result."""
        return self.start(task, **options).wait()

    subscribe_to_all = _blocking(notice_operations.subscribe_to_all)
    notices = _blocking(notice_operations.notices)
    acknowledge = _blocking(notice_operations.acknowledge)
    mark_seen = _blocking(notice_operations.mark_seen)
    reminders = _blocking(notice_operations.reminders)
    take_over = _blocking(notice_operations.take_over)
    race = _blocking(race_operations.race)
    start_race = _blocking(race_operations.start_race)
    standings = _blocking(race_operations.standings)
    list = _blocking(operations.list_sessions)
    models = _blocking(model_operations.models)
    everything = _blocking(editor_chats.list_with_editor_chats)
    search = _blocking(history.search)
    rm = _blocking(history.rm)
    usage = _blocking(history.usage)
    gc = _blocking(history.gc)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def run(task: str, **options: Unpack[StartOptions]) -> Result:
    """Give Cursor a task in a new session, and return the result, however the run ended."""
    with Client(env=options.get("env")) as client:
        return client.run(task, **options)
