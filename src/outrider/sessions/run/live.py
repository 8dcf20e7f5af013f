"""A run that has not ended: its state in memory, and the Journal of core/runtime.py that its runtime writes to."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from copy import copy
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from outrider.core.errors import StoreError, UsageError
from outrider.core.events import Event, Item, Lifecycle, ToolUse, note
from outrider.core.next_steps import Command, advice
from outrider.core.questions import Question
from outrider.core.redaction import Redactor
from outrider.core.runtime import Conversation, Env, Execution, Message, RunSpec, Stopped
from outrider.core.wording import one_line
from outrider.host.git.stalled_commands import StallLimit
from outrider.host.paths import Home
from outrider.host.process import caller
from outrider.sessions.run import credentials, message_file, sandbox
from outrider.sessions.run.debug_frames import DebugFrames
from outrider.sessions.run.event_writer import EventWriter
from outrider.sessions.run.guard_protocol import RunGuard
from outrider.sessions.run.watchdog import Watchdog
from outrider.sessions.store.database import Store
from outrider.sessions.store.row_change import RowChange
from outrider.sessions.store.rows import Progress, RunRow, SessionRow, Stop
from outrider.sessions.stored_caller import remembered_caller

if TYPE_CHECKING:
    from outrider.host.workspace import Workspace

T = TypeVar("T")

_SHOW_TAIL_AFTER_S = 1.5
_CANCEL_TIMEOUT_S = 4
_GIT_STALLED = "git, which stands still. A filter or a remote may hang; `outrider stop` ends it"
_NO_KEY = "credentials: the daemon restarted. Run any outrider command with this run's CURSOR_API_KEY set"
_NO_ENV = (
    "credentials: the daemon restarted. Run `outrider status` on this session, from where it was started"
)
_LATER_ENV = (
    "The daemon restarted, so what this run starts from here on has its environment from a later caller."
)


class _Asked(NamedTuple):
    question: Question  # Redacted.
    answer: asyncio.Future[list[str]]  # The ids of the choices.


class LiveRun:
    """A queued or running run. The methods that have no docstring here are described in `Journal`."""

    def __init__(
        self,
        home: Home,
        store: Store,
        session: SessionRow,
        run: RunRow,
        spec: RunSpec,
        env: Env,
        guard: RunGuard,
        on_change: Callable[["LiveRun", Sequence[Event]], None],
        *,
        recovered: bool,
    ) -> None:
        """A `recovered` run was left by an earlier daemon, so `env` is only that of whoever started this one."""
        self.home = home
        self.session = session
        self.run = run
        self.spec = spec
        self.guard = guard
        self.recovered = recovered
        self.caller = remembered_caller(run.stored_caller) if recovered else copy(caller.current())
        self.stall_limit = StallLimit()
        self.writer = EventWriter(
            store, run, credentials.redactor_for(env), lambda events: on_change(self, events)
        )
        self.watchdog = Watchdog(run.options, self.progress.spent_s)
        self.execution: Execution | None = None  # Set while the agent works.
        self.frames: DebugFrames | None = None  # Set in debug mode.
        self.workspace: Workspace | None = None
        self.turn = asyncio.Event()  # No earlier run of its session is live.
        self.slot = asyncio.Event()  # It has its turn, and there is room for it on this machine.
        self.stopping = asyncio.Event()
        self.ended = asyncio.Event()
        self.needs_key = False
        self.git_stalled = False  # As of the last tick.
        self._store = store
        self._on_change = on_change
        self._asked: list[_Asked] = []
        self._waiting: str | None = None
        self._env = None if recovered else env
        self._key = None if recovered else credentials.key_in(env)
        self._credentials_offered = asyncio.Event()
        self._has_withheld = recovered  # The last daemon may have died before it erased.
        if run.stop:
            self._begin_stopping()

    @property
    def progress(self) -> Progress:
        return self.writer.progress

    @property
    def redactor(self) -> Redactor:
        return self.writer.event_redactor.redactor

    @property
    def prepared(self) -> dict[str, Any]:
        return self.run.prepared

    @property
    def conversation(self) -> Conversation:
        return self.session.conversation

    @property
    def attempt(self) -> int:
        return self.run.attempt

    @property
    def start_snapshot(self) -> str | None:
        return self.run.start_snapshot

    @property
    def last_error(self) -> str | None:
        return self.progress.last_error

    @property
    def waiting(self) -> str | None:
        """What holds the run up, if anything. It completes the words "waiting for"."""
        if self.writer.store_error:
            return f"the store. {self.writer.store_error}"
        if question := self.question:
            return f"an answer: {one_line(question.text, 200)}"
        return _GIT_STALLED if self.git_stalled else self._waiting

    # Changing the rows

    @asynccontextmanager
    async def changing(self, *items: Item, also: Callable[[], None] | None = None) -> AsyncIterator[RunRow]:
        """Give a copy of the run's row to assign to. Nobody else sees the change until it is stored.

        The change, the events `items`, and whatever `also` writes are stored in one transaction.
        """
        change = RowChange(self.run)
        yield change.edited

        def write() -> None:
            self._store.save_run(change.result(), time.time())
            if also:
                also()

        await self.writer.announce(*items, also=write)
        change.apply()

    @asynccontextmanager
    async def changing_session(self) -> AsyncIterator[SessionRow]:
        """Do as `changing` does, for the session's row."""
        change = RowChange(self.session)
        yield change.edited
        await self.writer.announce(also=lambda: self._store.save_session(change.result()))
        change.apply()

    async def set_guard_status(self, status: str | None, *items: Item) -> None:
        """Store how far the guard covers this run, together with those events."""
        async with self.changing(*items) as run:
            run.guard = status

    # The runtime's state and its events

    def state(self, kind: type[T]) -> T | None:
        return _decoded(self._store.attempt(self.run.number).state, kind)

    def cursor(self, kind: type[T]) -> T | None:
        return _decoded(self._store.attempt(self.run.number).cursor, kind)

    async def save(self, state: Struct, conversation: Conversation | None = None) -> None:
        change = RowChange(self.session)
        if conversation is not None:
            change.edited.conversation = conversation

        def write() -> None:
            self._store.save_state(self.run.number, msgspec.json.encode(state))
            if conversation is not None:
                self._store.save_session(change.result())

        await self.writer.announce(also=write)
        change.apply()
        await self._store.flush()

    async def store_events(
        self, items: Sequence[Item], cursor: Struct, *, active: bool, frames: Sequence[bytes | int] = ()
    ) -> None:
        if active:
            self.watchdog.note_activity()
            self.progress.active_at = time.time()
        storable = await self.guard.withhold(self, items)
        if storable:
            await self.writer.write_batch(storable, cursor)
        has_private_files = storable is not items
        if has_private_files:
            self._has_withheld = True
        if self.frames is not None:
            self.frames.add(frames, self.writer.event_redactor, has_private_files=has_private_files)
            self._wake_readers()

    async def must_erase(self) -> bool:
        if not self._has_withheld or self.writer.is_behind:
            return False
        self._has_withheld = False
        await self._store.flush()
        return True

    async def announce(self, *items: Item) -> None:
        storable = await self.guard.withhold(self, items)
        await self.writer.announce(*storable)

    async def denial_reason(self, call: ToolUse) -> str | None:
        return await self.unless_stopped(self.guard.denial_reason(self, call))

    # The message

    async def message(self) -> Message:
        if self.run.fix_round.prompt:
            return Message(self.run.fix_round.prompt)
        message = await self.user_message()
        definition = self.session.definition
        instructions = definition.instructions if definition and self.run.sends_instructions else ""
        parts = [part for part in (instructions, self.run.undo_notice, message.text) if part]
        return Message(sandbox.with_limits("\n\n---\n\n".join(parts), self.spec), message.images)

    async def user_message(self) -> Message:
        """Return exactly what the user sent."""
        return await asyncio.to_thread(message_file.read, self.spec.folder)

    # Questions

    @property
    def question(self) -> Question | None:
        """The first question that waits for an answer."""
        for asked in self._asked:
            if not asked.answer.done():
                return asked.question
        return None

    async def ask(self, question: Question, *, is_hold: bool = False) -> list[str]:
        shown = msgspec.convert(self.redactor.value(msgspec.to_builtins(question)), Question)
        await self.writer.end_text()
        asked = _Asked(shown, asyncio.get_running_loop().create_future())
        self._asked.append(asked)
        try:
            await self.announce(Lifecycle("question", text=shown.text, hold=is_hold))
            chosen_ids = await self.unless_stopped(asked.answer)
        finally:
            self._asked.remove(asked)
            self._wake_readers()
        labels = [choice.label for choice in shown.choices if choice.id in chosen_ids]
        await self.announce(Lifecycle("answer", text=", ".join(labels) or "(skipped)"))
        # Redaction may have changed an id, and the agent needs its own.
        pairs = zip(question.choices, shown.choices, strict=True)
        return [original.id for original, redacted in pairs if redacted.id in chosen_ids]

    def answer(self, words: list[str], question_id: str | None, *, may_approve: bool) -> None:
        """Answer that open question, or with no id the first."""
        for question, answer in self._asked:
            if answer.done() or question_id not in (None, question.id):
                continue
            if question.approval and not may_approve:
                raise UsageError(
                    "Only a person can approve a call.", "Ask the user to run `outrider answer`."
                )
            answer.set_result(question.picked(words))
            return
        raise no_question(self.session)

    # Credentials

    async def environment(self) -> Env:
        """Return the caller's environment, as it must be in the run's workspace if there is one."""
        env = await self.callers_environment()
        if self.workspace is None:
            return env
        return await asyncio.to_thread(self.workspace.environment, env)

    async def callers_environment(self) -> Env:
        env = await self._wait_until_offered(lambda: self._env, _NO_ENV)
        if self.recovered:
            await self.announce(note(_LATER_ENV))
        return env

    async def key(self) -> str:
        self.needs_key = True
        return await self._wait_until_offered(lambda: self._key, _NO_KEY)

    def offer(self, env: Env, *, addressed: bool) -> None:
        """Take from a caller's environment what a restart has lost.

        A key counts from any caller, and an environment only from one who `addressed` this run's session.
        If the run's proxy needs a password, only a caller who has that proxy counts.
        """
        has_other_key = self.run.key_fingerprint not in (None, credentials.fingerprint(env))
        if self._env is not None or has_other_key:
            return
        stored = self.run.stored_caller
        proxies = stored.passwords_from(env) if stored else {}
        if proxies is None:
            return
        self._key = credentials.key_in(env) if self.run.key_fingerprint else ""
        self.caller.env = {**self.caller.env, **proxies}
        if addressed:
            restored = stored.restored(env) | proxies if stored else env
            self._env = {name: restored[name] for name in self.run.variable_names if name in restored}
            self.caller.env = {**self.caller.env, **self._env}
        self.hide(env)
        self._credentials_offered.set()

    def hide(self, env: Env) -> None:
        self.writer.event_redactor.redactor = self.redactor.joined(credentials.redactor_for(env))

    async def _wait_until_offered(self, credential: Callable[[], T | None], reason: str) -> T:
        stored = self.run.stored_caller
        if stored and stored.proxies:
            reason += f", and with its {' and '.join(stored.proxies)}"
        try:
            while True:
                value = credential()
                if value is not None:
                    return value
                self.wait_for(reason)
                self._credentials_offered.clear()
                await self._credentials_offered.wait()
        finally:
            self.wait_for(None)

    # Waiting and stopping

    def wait_for(self, reason: str | None) -> None:
        if reason:
            reason = self.redactor.text(reason)
        if reason != self._waiting:
            self._waiting = reason
            self._wake_readers()

    async def unless_stopped(self, waiting: Awaitable[T]) -> T:
        wanted = asyncio.ensure_future(waiting)
        stopped = asyncio.ensure_future(self.stopping.wait())
        try:
            await asyncio.wait((wanted, stopped), return_when=asyncio.FIRST_COMPLETED)
            if self.stopping.is_set():
                # It may have processes to end, and the run is not stopped until they are.
                if wanted.cancel():
                    await asyncio.wait([wanted], timeout=_CANCEL_TIMEOUT_S)
                raise Stopped
            return wanted.result()
        finally:
            wanted.cancel()
            stopped.cancel()

    def stop(self, stop: Stop) -> None:
        """Begin to end the run. A disk too full to store that wish must not keep an agent going."""
        if self.run.stop is None and self.run.is_live:
            self.run.stop = stop
            try:
                with self._store.transaction():
                    self._store.save_run(self.run, time.time())
            except StoreError as error:
                self.writer.store_error = str(error)
        self._begin_stopping()
        self._wake_readers()

    def tick(self, passed_s: float) -> None:
        """Let that much time pass: stop the run at a limit, and show held text once the stream is quiet."""
        if not self.run.has_started:
            return
        if self.git_stalled != self.stall_limit.stalled:
            self.git_stalled = not self.git_stalled
            self._wake_readers()
        progress = self.progress
        is_unseen = self.waiting is not None or self.execution is None
        stop = self.watchdog.tick(passed_s, progress.calls, is_unseen=is_unseen, git_stalled=self.git_stalled)
        progress.spent_s = self.watchdog.spent_s
        if stop and not self.stopping.is_set():
            self.stop(stop)
        if progress.tail.text and self.watchdog.quiet_s > _SHOW_TAIL_AFTER_S:
            self.writer.show_tail()

    def _begin_stopping(self) -> None:
        self.stopping.set()
        self.stall_limit.shorten()

    def _wake_readers(self) -> None:
        self._on_change(self, ())


def no_question(session: SessionRow) -> UsageError:
    """Make the error for an answer that nothing waits for."""
    return UsageError(
        f"{session.title!r} is not waiting for that answer.",
        advice(Command("status", session.title), " shows any question."),
    )


def _decoded(data: bytes | None, kind: type[T]) -> T | None:
    return None if data is None else msgspec.json.decode(data, type=kind)
