"""Accepts new sessions and messages. All that can be refused is refused before anything is stored or started."""

import asyncio
import os
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from copy import copy
from typing import Annotated
from weakref import WeakValueDictionary

from msgspec import Meta, Struct, field, structs

from outrider.core import states
from outrider.core.capabilities import Feature, capabilities_of
from outrider.core.errors import (
    RepositoryError,
    ServiceError,
    TitleTaken,
    Unsupported,
    UsageError,
)
from outrider.core.next_steps import Note
from outrider.core.options import Definition, Options
from outrider.core.runtime import Env, Message, RunLocation, Runtime
from outrider.core.wording import command, duration
from outrider.host.git import stalled_commands
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.host.settings import default_options, user_settings
from outrider.sessions import new_run, run_options, titles
from outrider.sessions.lookup import find_location, find_session
from outrider.sessions.pending_requests import CutShort, PendingRequests
from outrider.sessions.run import credentials, message_file, sandbox
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store.rows import RunRow, SessionRow, Stop
from outrider.sessions.supervisor import Supervisor

_FIRST_WORDS_CHARS = 20_000

Id = Annotated[str, Meta(pattern=r"^[0-9a-f-]{12,36}\Z")]


class NewSession(Struct):
    """A session to be made. The caller chooses its id, so that asking twice makes one."""

    uid: Id
    cwd: str
    repo: str = "."
    title: str | None = None
    suggested: str | None = None  # Text to make a title from.


class SendRequest(Struct):
    """A message to be sent. The caller chooses its id, which becomes that of its run."""

    id: Id
    message: Message
    env: dict[str, str]
    caller: str | None = None
    when: str = "now"  # If a run is live: `now` cancels it first, `queue` waits, `steer` joins it.
    debug: bool = False
    race_peers: list[str] = field(default=[], name="rivals")
    chose_env: bool = False  # `env` was written out for this run, so the agent gets all of it.
    cwd: str | None = None  # Where the sender stands, by which a repository that has moved is found.

    @property
    def first_words(self) -> str:
        """As much of the message as a title or a preview could need."""
        return self.message.text.lstrip()[:_FIRST_WORDS_CHARS]


class Intake:
    """The one way by which a caller makes a session or a run. It also holds each session's lock."""

    def __init__(self, supervisor: Supervisor) -> None:
        self.pending = PendingRequests()
        self._supervisor = supervisor
        self._store = supervisor.store
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._holders: dict[
            str, stalled_commands.StallLimit
        ] = {}  # How long each lock's holder waits for git.

    async def create(self, new: NewSession, options: Options, env: Env, caller: str | None) -> SessionRow:
        """Make a session that has no run yet."""
        async with self.locked(new.uid):
            if known := self._store.session_by_uid(new.uid):
                return known
            session = await self._make_session(new, options, caller)
            resolved, _ = await self._resolve_options(session, Options(), env)
            await asyncio.to_thread(sandbox.choose, self._supervisor.home, session, Options(), resolved, env)
            title_source = new.suggested or f"{os.path.basename(session.location.repo)} session"
            session.title = self._choose_title(new, title_source, env)
            async with self._stoppable(session, Options()), self._with_worktree(session):
                # Another session may have taken the title while the worktree was being made.
                session.title = self._choose_title(new, title_source, env)
                with self._store.transaction():
                    self._store.add_session(session)
        await self._store.flush()
        return session

    async def start(
        self, new: NewSession, request: SendRequest, options: Options
    ) -> tuple[SessionRow, RunRow]:
        """Make a session and send its first message, or do neither."""
        async with self.locked(f"run {request.id}"), self.locked(new.uid):
            if known_run := self._store.run(request.id):
                known_session = self._store.session_by_number(known_run.session)
                if known_session:
                    return known_session, known_run
            session = await self._make_session(new, options, request.caller)
            session.title = self._choose_title(new, request.first_words, request.env)
            run = await self._accept_or_stop(session, request, Options(), [], new)
            return session, run

    async def send(self, session: SessionRow, request: SendRequest, options: Options) -> tuple[RunRow, str]:
        """Return the run that has the message, and how it got there: sent, queued, interrupted or steered."""
        async with self.locked(f"run {request.id}"), self.locked(session.uid):
            stored_session, _ = find_session(self._store, session.uid)
            session = self._supervisor.current(stored_session)
            if known := self._store.run(request.id):
                if known.session != session.number:
                    raise UsageError(
                        f"The id {request.id} is that of another session's run.", "Choose another."
                    )
                return known, _how_sent(known, [])

            notes: list[Note] = []
            if request.when == "steer":
                try:
                    if steered := await self._steer_once(session, request, options):
                        return steered, "steered"
                except Unsupported as refusal:
                    notes.append(
                        f"Steering was not possible, so this fell back to a new run. {refusal.cause}"
                    )
            run = await self._accept_or_stop(session, request, options, notes, None)
            return run, _how_sent(run, self._supervisor.queue(session))

    @asynccontextmanager
    async def locked(self, uid: str) -> AsyncIterator[None]:
        """Hold the lock that is needed in order to change that session."""
        async with self._locks.setdefault(uid, asyncio.Lock()):
            self._holders[uid] = stalled_commands.current_stall_limit()
            try:
                yield
            finally:
                del self._holders[uid]

    def is_locked(self, uid: str) -> bool:
        return uid in self._holders

    def hurry(self, session: SessionRow) -> None:
        """End the message, `apply` or `undo` that holds the session's lock, if its git stands still."""
        self.pending.note_stop(session)
        if holder := self._holders.get(session.uid):
            holder.shorten()

    def free_title(self, title: str, session: SessionRow | None = None) -> str:
        """Return `title` tidied, or raise if a session other than `session` has it."""
        title = titles.checked(title)
        holder = self._store.session_by_title(title)
        if holder and (session is None or holder.uid != session.uid):
            run = self._store.shown_run(holder.number)
            status = run.status if run else states.CREATED
            age = duration(max(time.time() - holder.created, 0))
            raise TitleTaken(
                f"The title {holder.title!r} is taken by a session that is {status}, made {age} ago.",
                f"Choose another, or continue that one with: {command('send', holder.title, 'MESSAGE')}",
            )
        return title

    # Sessions

    async def _make_session(self, new: NewSession, options: Options, caller: str | None) -> SessionRow:
        """Make the row of a session, still without a title."""
        location, branch = await in_thread(find_location, new.repo, new.cwd)
        home = self._supervisor.home
        defaults = default_options(user_settings(home), None)
        definition = None
        if agent := options.agent or defaults.agent:
            definition = await asyncio.to_thread(_find_definition, home, location, agent, options.runtime)
            options = options.over(definition.options, Options(agent=agent))
        chosen = options.over(Options(runtime=defaults.runtime, branch=branch, worktree=defaults.worktree))
        return SessionRow(new.uid, "", location, chosen, time.time(), caller=caller, definition=definition)

    def _choose_title(self, new: NewSession, source: str, env: Env) -> str:
        """Return the title that the caller gave, or else a free one made from the text `source`."""
        redactor = credentials.redactor_for(env)
        if new.title is None:
            return titles.invented(redactor.text(source), self._store.folded_titles)
        return self.free_title(redactor.text(new.title))

    @asynccontextmanager
    async def _with_worktree(self, session: SessionRow) -> AsyncIterator[None]:
        """Make the worktree that a session wants and lacks. That of a new session goes again if it is refused."""
        wants_one = session.options.worktree and capabilities_of(session.options.runtime).works_here
        if session.worktree or not wants_one:
            yield
            return
        from outrider.sessions.workspace.session_worktree import in_new_worktree

        async with in_new_worktree(self._supervisor.home, session):
            if session.number:  # Its first run was cut short before it had one.
                with self._store.transaction():
                    self._store.save_session(session)
            yield

    # Runs. `given` are the options that came with the message, and `new` is set if the session is not stored yet.

    async def _accept_or_stop(
        self,
        session: SessionRow,
        request: SendRequest,
        given: Options,
        notes: list[Note],
        new: NewSession | None,
    ) -> RunRow:
        """Accept a message. If a stop or a limit cuts that short, its run is stored as stopped, and never begins."""
        try:
            async with self._stoppable(session, given), self._with_worktree(session):
                return await self._accept(session, request, given, notes, new)
        except CutShort as cut_short:
            stop = cut_short.stop
        if run := self._store.run(request.id):  # It had just been accepted, so the stop finds it.
            return run
        options, _ = await self._resolve_options(session, given, request.env)
        run = self._make_run(session, request, options)
        run.stop = stop
        message_file.write(self._supervisor.spec_of(session, run).folder, request.message)
        self._store_run(session, run, request, [], new)
        self._supervisor.admit(session, run, request.env, debug=False)
        await self._store.flush()
        return run

    async def _accept(
        self,
        session: SessionRow,
        request: SendRequest,
        given: Options,
        notes: list[Note],
        new: NewSession | None,
    ) -> RunRow:
        supervisor = self._supervisor
        if session.location.cwd and not os.path.isdir(session.location.cwd):
            raise RepositoryError(f"{session.location.cwd} is gone.", "Put it back, or start a new session.")
        options, runtime = await self._resolve_options(session, given, request.env)
        run_options.require(options, {Feature.IMAGES: bool(request.message.images)})
        self._require_free(session, options)
        run = self._make_run(session, request, options)
        run.sandbox, sandbox_notes = await asyncio.to_thread(
            sandbox.choose, supervisor.home, session, given, options, request.env
        )
        spec = supervisor.spec_of(session, run)
        try:
            guard_notes = await supervisor.guard.admit(spec, request.env)
            prepared = await runtime.prepare(spec, session.conversation, request.env)
            run.prepared = prepared.details
            run.notes = [*notes, *guard_notes, *prepared.notes]
            run.sandbox = structs.replace(run.sandbox, agent=prepared.sandbox.level)
            new_run.note_sandbox(supervisor, session, run, [*sandbox_notes, *prepared.sandbox.notes])
            new_run.note_lower_limits(run)
            new_run.note_withheld(supervisor, session, run, prepared.withheld)
            await _write_message(spec.folder, request.message)
            # Nothing awaits from here to the admission, so no other request can get between.
            self._require_free(session, options)
            interrupted = self._runs_to_interrupt(session, request)
            self._store_run(session, run, request, interrupted, new)
        except BaseException:
            shutil.rmtree(spec.folder, ignore_errors=True)
            if new:
                shutil.rmtree(spec.session_folder, ignore_errors=True)
            raise
        supervisor.admit(session, run, request.env, debug=request.debug)
        for live in interrupted:
            live.stop(Stop(states.CANCELLED))
        await self._store.flush()
        return run

    def _stoppable(self, session: SessionRow, given: Options) -> AbstractAsyncContextManager[None]:
        defaults = default_options(user_settings(self._supervisor.home), None)
        return self.pending.stoppable(session, given.over(session.options, defaults))

    async def _resolve_options(
        self, session: SessionRow, given: Options, env: Env
    ) -> tuple[Options, Runtime]:
        """Return a run's options and its runtime, or raise if the runtime cannot honour them."""
        settings = user_settings(self._supervisor.home)
        self._supervisor.max_parallel_runs = settings.max_parallel_runs
        options = run_options.resolve(self._supervisor.home, settings, session, given, env)
        runtime = await self._supervisor.runtimes(str(options.runtime))
        run_options.require_able(session, given, options)
        return options, runtime

    def _require_free(self, session: SessionRow, options: Options) -> None:
        if options.writes_here:
            self._supervisor.require_free(session.location.repo, session)

    def _make_run(self, session: SessionRow, request: SendRequest, options: Options) -> RunRow:
        run = new_run.make_row(
            self._supervisor, session, request.id, request.first_words, options, request.env
        )
        run.caller = request.caller
        run.race_peers = request.race_peers
        if request.when == "queue" and self._supervisor.queue(session):
            run.sends_instructions = False  # The run ahead of it sends them.
        return run

    def _runs_to_interrupt(self, session: SessionRow, request: SendRequest) -> list[LiveRun]:
        """Return the run under way, and any earlier message that has interrupted it. Queued messages stay."""
        queue = self._supervisor.queue(session)
        if request.when == "queue" or not queue:
            return []
        under_way, *waiting = queue
        return [under_way, *(live for live in waiting if live.run.interrupts)]

    def _store_run(
        self,
        session: SessionRow,
        run: RunRow,
        request: SendRequest,
        interrupted: list[LiveRun],
        new: NewSession | None,
    ) -> None:
        """Store the run, with the stops of those that it interrupts. A new session gets a title that is still free."""
        store = self._store
        if new:
            session.title = self._choose_title(new, request.first_words, request.env)
        if interrupted:
            run.interrupts = interrupted[0].run.id
        with store.transaction():
            if new:
                store.add_session(session)
            run.session = session.number
            for live in interrupted:
                stopped = copy(live.run)
                stopped.stop = live.run.stop or Stop(states.CANCELLED)
                store.save_run(stopped, run.created)
            store.add_run(run)

    # Steering

    async def _steer_once(self, session: SessionRow, request: SendRequest, options: Options) -> RunRow | None:
        """Hand the message to the live run, unless an earlier request has. Return None if no run is live."""
        for run in self._store.runs_of(session.number):
            if request.id not in run.steers:
                continue
            if run.steers[request.id] is None:
                raise ServiceError(
                    "The daemon restarted while it was steering, so the message may or may not have arrived.",
                    "Read the run's events before you send it again.",
                )
            return run
        queue = self._supervisor.queue(session)
        if not queue:
            return None
        return await asyncio.shield(_steer(queue[0], request, options))


async def _steer(live: LiveRun, request: SendRequest, options: Options) -> RunRow:
    options = structs.replace(options, sandbox_only_tighter=None)  # By itself it changes nothing.
    if options.over(live.run.options) != live.run.options:
        raise Unsupported("A live run cannot change its options.")
    execution = live.execution
    if execution is None or live.stopping.is_set():
        raise Unsupported("The run was not under way.")
    live.hide(request.env)
    async with live.changing() as run:
        run.steers = run.steers | {request.id: None}
    try:
        how_taken = await execution.steer(request.message)
    except Unsupported:
        del live.run.steers[request.id]
        raise
    async with live.changing() as run:
        run.steers = run.steers | {request.id: how_taken}
    return live.run


async def _write_message(run_folder: str, message: Message) -> None:
    """Write the message in a thread, and wait for that even when cancelled, since the folder is then deleted."""
    writing = asyncio.create_task(asyncio.to_thread(message_file.write, run_folder, message))
    try:
        await asyncio.shield(writing)
    finally:
        await asyncio.wait([writing])


def _find_definition(home: Home, location: RunLocation, name: str, runtime: str | None) -> Definition:
    from outrider.host.agents.definitions import find_definition

    checkout = location.repo if location.cwd else None
    return find_definition(home, checkout, name, runtime)


def _how_sent(run: RunRow, queue: list[LiveRun]) -> str:
    if run.interrupts:
        return "interrupted"
    if queue and queue[0].run is not run:
        return "queued"
    return "sent"
