"""A run that has not ended, as its runtime sees it: the Journal of core/runtime.py."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import Struct, structs

from outrider.core.errors import StoreError, UsageError
from outrider.core.events import Event, Item, Lifecycle, ToolUse, note
from outrider.core.questions import Question
from outrider.core.redaction import Redactor
from outrider.core.runtime import Conversation, Env, Execution, Message, RunSpec, Stopped
from outrider.core.wording import one_line
from outrider.host.files import read_if_there
from outrider.host.git.stalled_commands import Patience
from outrider.host.process import caller
from outrider.sessions.run import credentials
from outrider.sessions.run.debug_frames import Frames
from outrider.sessions.run.event_writer import EventWriter
from outrider.sessions.run.guard_protocol import RunGuard
from outrider.sessions.run.watchdog import Watchdog
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import Progress, RunRow, SessionRow, Stop
from outrider.sessions.stored_caller import remembered_caller

if TYPE_CHECKING:
    from outrider.host.workspace import Workspace

T = TypeVar("T")

MESSAGE_FILE = "message"
_SHOW_TAIL_AFTER_S = 1.5
_WINDING_UP_S = 4
_GIT_STALLED = "git, which stands still. A filter or a remote may hang; `outrider stop` ends it"
_NO_KEY = "credentials: the daemon restarted. Run any outrider command with this run's CURSOR_API_KEY set"
_NO_ENV = (
    "credentials: the daemon restarted. Run `outrider status` on this session, from where it was started"
)
_ADOPTED = (
    "The daemon restarted, so what this run starts from here on has its environment from a later caller."
)


class LiveRun:
    def __init__(
        self,
        store: Store,
        session: SessionRow,
        run: RunRow,
        task: RunSpec,
        env: Env,
        guard: RunGuard,
        changed: Callable[["LiveRun", Sequence[Event]], None],
        *,
        recovered: bool,
    ) -> None:
        """When `recovered`, `env` is only that of whoever started this daemon."""
        self.session = session
        self.run = run
        self.spec = task
        self.guard = guard
        self.caller = remembered_caller(run.origin) if recovered else copy(caller.current())
        self.patience = Patience()
        self.writer = EventWriter(
            store, run, credentials.redactor_for(env), lambda events: changed(self, events)
        )
        self.watchdog = Watchdog(run.options, self.writer.progress.spent_s)
        self.execution: Execution | None = None
        self.frames: Frames | None = None
        self.workspace: Workspace | None = None
        self.turn = asyncio.Event()  # No earlier run of its session is live.
        self.slot = asyncio.Event()  # And there is room for it on this machine.
        self.stopping = asyncio.Event()
        self.ended = asyncio.Event()
        self.needs_key = False
        self.git_stalled = False  # As of the last tick.
        self._store = store
        self._changed = changed
        self._asked: list[tuple[Question, asyncio.Future[list[str]]]] = []
        self._waiting: str | None = None
        self._env = None if recovered else env
        self._key = None if recovered else credentials.key_in(env)
        self._arrived = asyncio.Event()
        self._has_withheld = recovered  # The last daemon may have died before it erased.
        self.recovered = recovered
        if run.stop:
            self._begin_stopping()

    @property
    def progress(self) -> Progress:
        return self.writer.progress

    @property
    def redactor(self) -> Redactor:
        return self.writer.scrubber.redactor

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
    def opening(self) -> str | None:
        return self.run.start_snapshot

    @property
    def last_error(self) -> str | None:
        return self.writer.progress.last_error

    @property
    def waiting(self) -> str | None:
        if trouble := self.writer.trouble:
            return f"the store. {trouble}"
        if self._asked and (question := self.question):
            return f"an answer: {one_line(question.text, 200)}"
        return _GIT_STALLED if self.git_stalled else self._waiting

    @property
    def question(self) -> Question | None:
        return next((question for question, answer in self._asked if not answer.done()), None)

    def state(self, kind: type[T]) -> T | None:
        return _decoded(self._store.attempt(self.run.number)[0], kind)

    def cursor(self, kind: type[T]) -> T | None:
        return _decoded(self._store.attempt(self.run.number)[1], kind)

    async def save(self, state: Struct, conversation: Conversation | None = None) -> None:
        def write() -> None:
            self._store.save_state(self.run.number, msgspec.json.encode(state))
            if conversation is not None:
                self._store.save_session(structs.replace(self.session, conversation=conversation))

        await self.writer.announce(also=write)
        self.session.conversation = conversation or self.session.conversation
        await self._store.flush()

    async def update(self, *items: Item, also: Callable[[], None] | None = None, **fields: object) -> None:
        """Change the run's record, together with events. Nobody sees a change that is not stored."""

        def write() -> None:
            self._store.save_run(structs.replace(self.run, **fields), time.time())
            if also:
                also()

        await self.writer.announce(*items, also=write)
        for name, value in fields.items():
            setattr(self.run, name, value)

    async def set_guard_status(self, status: str | None, *items: Item) -> None:
        """Store how far the guard covers this run, together with those events."""
        await self.update(*items, guard=status)

    async def update_session(self, **fields: object) -> None:
        await self.writer.announce(
            also=lambda: self._store.save_session(structs.replace(self.session, **fields))
        )
        for name, value in fields.items():
            setattr(self.session, name, value)

    async def record(
        self, items: Sequence[Item], cursor: Struct, *, active: bool, frames: Sequence[bytes | int] = ()
    ) -> None:
        if active:
            self.watchdog.note_activity()
            self.writer.progress.active_at = time.time()
        kept = await self.guard.withhold(self, items)
        if kept:
            await self.writer.record(kept, cursor)
        self._has_withheld |= kept is not items
        if self.frames is not None:
            self.frames.add(frames, self.writer.scrubber, has_private_files=kept is not items)
            self._changed(self, ())

    async def must_erase(self) -> bool:
        if not self._has_withheld or self.writer.is_behind:
            return False
        self._has_withheld = False
        await self._store.flush()
        return True

    async def announce(self, *items: Item) -> None:
        await self.writer.announce(*await self.guard.withhold(self, items))

    async def message(self) -> Message:
        if self.run.fix_prompt:
            return Message(self.run.fix_prompt)
        message, definition = await self.user_message(), self.session.definition
        instructions = definition.instructions if definition and self.run.sends_instructions else ""
        return structs.replace(
            message, text="\n\n---\n\n".join(filter(None, (instructions, self.run.undo_notice, message.text)))
        )

    async def user_message(self) -> Message:
        data = await asyncio.to_thread(read_if_there, os.path.join(self.spec.folder, MESSAGE_FILE))
        if data is None:
            raise StoreError(f"The message of this run is gone from {self.spec.folder}.", "Send it again.")
        return msgspec.json.decode(data, type=Message)

    async def ask(self, question: Question, *, is_hold: bool = False) -> list[str]:
        redactor = self.writer.scrubber.redactor
        shown = msgspec.convert(redactor.value(msgspec.to_builtins(question)), Question)
        await self.writer.end_text()
        answer: asyncio.Future[list[str]] = asyncio.get_running_loop().create_future()
        self._asked.append((shown, answer))
        try:
            await self.announce(Lifecycle("question", text=shown.text, hold=is_hold))
            ids = await self.unless_stopped(answer)
        finally:
            self._asked.remove((shown, answer))
            self._changed(self, ())
        labels = [choice.label for choice in shown.choices if choice.id in ids]
        await self.announce(Lifecycle("answer", text=", ".join(labels) or "(skipped)"))
        return [
            choice.id for choice, seen in zip(question.choices, shown.choices, strict=True) if seen.id in ids
        ]

    def answer(self, words: list[str], which: str | None, *, may_approve: bool) -> None:
        for question, answer in self._asked:
            if not answer.done() and which in (None, question.id):
                if question.approval and not may_approve:
                    raise UsageError(
                        "Only a person can approve a call.", "Ask the user to run `outrider answer`."
                    )
                answer.set_result(question.picked(words))
                return
        raise no_question(self.session)

    async def refusal(self, call: ToolUse) -> str | None:
        return await self.unless_stopped(self.guard.denial_reason(self, call))

    async def environment(self) -> Env:
        """The caller's, as it must be in the run's workspace if there is one."""
        env = await self.callers_environment()
        return await asyncio.to_thread(self.workspace.environment, env) if self.workspace else env

    async def callers_environment(self) -> Env:
        env = await self._awaited(lambda: self._env, _NO_ENV)
        if self.recovered:
            await self.announce(note(_ADOPTED))
        return env

    async def key(self) -> str:
        self.needs_key = True
        return await self._awaited(lambda: self._key, _NO_KEY)

    def offer(self, env: Env, *, addressed: bool) -> None:
        """A key counts from any caller; an environment only from one who `addressed` this run's session.

        If the run's proxy needs a password, only a caller who has that proxy counts.
        """
        if self._env is not None or self.run.key not in (None, credentials.fingerprint(env)):
            return
        origin = self.run.origin
        proxies = origin.passwords_from(env) if origin else {}
        if proxies is None:
            return
        self._key = credentials.key_in(env) if self.run.key else ""
        self.caller.env = {**self.caller.env, **proxies}
        if addressed:
            whole = origin.restored(env) | proxies if origin else env
            self._env = {name: whole[name] for name in self.run.variables if name in whole}
            self.caller.env = {**self.caller.env, **self._env}
        self.hide(env)
        self._arrived.set()

    def hide(self, env: Env) -> None:
        scrubber = self.writer.scrubber
        scrubber.redactor = scrubber.redactor.joined(credentials.redactor_for(env))

    def wait_for(self, reason: str | None) -> None:
        reason = reason and self.writer.scrubber.redactor.text(reason)
        if reason != self._waiting:
            self._waiting = reason
            self._changed(self, ())

    async def unless_stopped(self, waiting: Awaitable[T]) -> T:
        wanted, stopped = asyncio.ensure_future(waiting), asyncio.ensure_future(self.stopping.wait())
        try:
            await asyncio.wait((wanted, stopped), return_when=asyncio.FIRST_COMPLETED)
            if self.stopping.is_set():
                # It may have processes to end, and the run is not stopped until they are.
                if wanted.cancel():
                    await asyncio.wait([wanted], timeout=_WINDING_UP_S)
                raise Stopped
            return wanted.result()
        finally:
            wanted.cancel()
            stopped.cancel()

    def stop(self, stop: Stop) -> None:
        """Begin to end the run. A disk too full to store the intent must not keep an agent going."""
        if self.run.stop is None and self.run.ended is None:
            self.run.stop = stop
            try:
                with self._store.transaction():
                    self._store.save_run(self.run, time.time())
            except StoreError as error:
                self.writer.trouble = str(error)
        self._begin_stopping()
        self._changed(self, ())

    def _begin_stopping(self) -> None:
        self.stopping.set()
        self.patience.shorten()

    def tick(self, passed_s: float) -> None:
        if self.run.started is None:
            return
        progress = self.writer.progress
        if self.git_stalled != self.patience.stalled:
            self.git_stalled = not self.git_stalled
            self._changed(self, ())
        blind = self.waiting is not None or self.execution is None
        stop = self.watchdog.tick(passed_s, progress.calls, blind=blind, git_stalled=self.git_stalled)
        progress.spent_s = self.watchdog.spent_s
        if stop and not self.stopping.is_set():
            self.stop(stop)
        if progress.tail.text and self.watchdog.quiet_s > _SHOW_TAIL_AFTER_S:
            self.writer.show_tail()

    async def _awaited(self, held: Callable[[], T | None], reason: str) -> T:
        if self.run.origin and self.run.origin.proxies:
            reason += f", and with its {' and '.join(self.run.origin.proxies)}"
        try:
            while (value := held()) is None:
                self.wait_for(reason)
                self._arrived.clear()
                await self._arrived.wait()
            return value
        finally:
            self.wait_for(None)


def no_question(session: SessionRow) -> UsageError:
    return UsageError(
        f"{session.title!r} is not waiting for that answer.", "`outrider status SESSION` shows any question."
    )


def _decoded(data: bytes | None, kind: type[T]) -> T | None:
    return None if data is None else msgspec.json.decode(data, type=kind)
