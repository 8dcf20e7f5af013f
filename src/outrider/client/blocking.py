"""The Python API for code that blocks. A Client may be shared between threads."""

from __future__ import annotations

from functools import wraps

from outrider.client import changes, editor_chats, history, operations
from outrider.client import notices as notice_operations
from outrider.client.models import models
from outrider.client.operations import ClientBase, Handle, Reading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping
    from typing import Any, Concatenate, ParamSpec, Self, TypeVar

    from outrider.client.messages import StrPath
    from outrider.client.pool import Steps
    from outrider.client.results import Event, Page, Result

    Owner = TypeVar("Owner", bound=ClientBase | Handle)
    P = ParamSpec("P")
    T = TypeVar("T")


def _blocking(operation: Callable[Concatenate[Owner, P], Steps[T]]) -> Callable[Concatenate[Owner, P], T]:
    @wraps(operation)
    def method(self: Owner, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.line.drive(operation(self, *args, **kwargs))

    return method


class _Work(Handle):
    status = _blocking(operations.status)
    wait = _blocking(operations.wait)
    settle = _blocking(operations.settle)
    stop = _blocking(operations.stop)
    answer = _blocking(operations.answer)
    undo = _blocking(changes.undo)
    apply = _blocking(changes.apply)
    unapply = _blocking(changes.unapply)
    diff = _blocking(operations.diff)
    changes = _blocking(operations.changes)

    def pages(self, offset: int = 0, *, follow: bool = False, **choices: object) -> Iterator[Page]:
        reading = Reading(self, offset, follow=follow, of_run=isinstance(self, Run), **choices)
        while not reading.done:
            yield self.line.drive(reading.step())


class Run(_Work):
    def events(self, offset: int = 0, *, kind: str | None = None) -> Iterator[Event]:
        """Each of the run's events once, as it happens, until the run ends."""
        for page in self.pages(offset, follow=True, kind=kind):
            yield from page.events


class Session(_Work):
    page = _blocking(operations.page)
    subscribe = _blocking(notice_operations.subscribe)
    rename = _blocking(history.rename)
    rm = _blocking(history.rm_this)

    def send(self, message: str, **options: Any) -> Run:
        """Returns once the message is accepted. A live run is cancelled first, unless `queue` or `steer`."""
        accepted = self.line.drive(operations.send(self, message, **options))
        return Run(self.line, accepted["run"], accepted)

    def events(self, offset: int = 0, *, kind: str | None = None, follow: bool = False) -> Iterator[Event]:
        """The stored events; with `follow`, new ones too for as long as a run is live."""
        for page in self.pages(offset, follow=follow, kind=kind):
            yield from page.events

    def export(self, format: str = "jsonl") -> Iterator[str]:
        """The session as `jsonl` or `markdown`, in pieces."""
        export = history.Export(self, format)
        while not export.done:
            yield self.line.drive(export.step())


class Client(ClientBase):
    def create_session(
        self,
        title: str | None = None,
        repo: StrPath = ".",
        *,
        env: Mapping[str, str] | None = None,
        **options: object,
    ) -> Session:
        """Register a session. Nothing starts until a message is sent."""
        made = self.line.drive(operations.create(self.line, title, repo, env, options))
        return Session(self.line, made.id, made, env)

    def session(self, name: str) -> Session:
        """By title, a unique prefix of one, a run id, or Cursor's agent or chat id."""
        found = Session(self.line, name).status()
        return Session(self.line, found.id, found)

    def start(self, task: str, **options: Any) -> Run:
        """Make a session and send it `task`. If that is refused, no session is left."""
        accepted = self.line.drive(operations.start(self.line, task, **options))
        return Run(self.line, accepted["run"], accepted)

    def run(self, task: str, **options: Any) -> Result:
        """As `start`, and wait for the result."""
        return self.start(task, **options).wait()

    subscribe_to_all = _blocking(notice_operations.subscribe_to_all)
    notices = _blocking(notice_operations.notices)
    acknowledge = _blocking(notice_operations.acknowledge)
    mark_seen = _blocking(notice_operations.mark_seen)
    reminders = _blocking(notice_operations.reminders)
    take_over = _blocking(notice_operations.take_over)
    race = _blocking(changes.race)
    start_race = _blocking(changes.start_race)
    standings = _blocking(changes.standings)
    list = _blocking(operations.sessions)
    models = _blocking(models)
    everything = _blocking(editor_chats.everything)
    search = _blocking(history.search)
    rm = _blocking(history.rm)
    usage = _blocking(history.usage)
    gc = _blocking(history.gc)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def run(task: str, **options: Any) -> Result:
    """Give Cursor a task in a new session, and return the result, however the run ended."""
    with Client(env=options.get("env")) as client:
        return client.run(task, **options)
