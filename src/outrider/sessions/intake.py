"""Accepting sessions and messages. All that can be refused is refused before anything is stored or started."""

import asyncio
import os
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Annotated
from weakref import WeakValueDictionary

import msgspec
from msgspec import Meta, Struct, structs

from outrider.core import states
from outrider.core.capabilities import Feature, capabilities_of
from outrider.core.errors import (
    RepositoryError,
    ServiceError,
    TitleTaken,
    Unsupported,
    UsageError,
)
from outrider.core.next_steps import (
    Note,
)
from outrider.core.options import Definition, Options
from outrider.core.runtime import Env, Message, RunLocation, Runtime
from outrider.core.wording import command, duration, one_line
from outrider.host.files import write_whole
from outrider.host.git import stalled_commands
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home, private_folder
from outrider.host.process.agent_environment import withheld_note
from outrider.host.process.caller import current as current_caller
from outrider.host.settings import default_options, user_settings
from outrider.sessions import run_options, titles
from outrider.sessions.lookup import find_place, find_session
from outrider.sessions.pending_requests import Arrivals, CutShort
from outrider.sessions.run import credentials
from outrider.sessions.run.live import MESSAGE_FILE, LiveRun
from outrider.sessions.store.rows import RunRow, SessionRow, Stop
from outrider.sessions.stored_caller import Origin
from outrider.sessions.supervisor import Supervisor

_FIRST_WORDS_CHARS = 20_000

Id = Annotated[str, Meta(pattern=r"^[0-9a-f-]{12,36}\Z")]


class NewSession(Struct):
    """A session to be made. The caller chooses ids, so that asking twice makes one."""

    uid: Id
    cwd: str
    repo: str = "."
    title: str | None = None
    suggested: str | None = None  # Text to make a title from.


class SendRequest(Struct):
    """A message to be sent."""

    id: Id
    message: Message
    env: dict[str, str]
    caller: str | None = None
    when: str = "now"  # Into a live run: `now` cancels it first, `queue` waits, `steer` joins it.
    debug: bool = False
    rivals: list[str] = []
    chose_env: bool = False  # `env` was written out for this run, so the agent gets all of it.
    cwd: str | None = None  # Where the sender stands, by which a repository that has moved is found.


class Intake:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._store = supervisor.store
        self.arrivals = Arrivals()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._holders: dict[str, stalled_commands.Patience] = {}  # Of whoever holds each lock.

    async def create(self, draft: NewSession, options: Options, env: Env, caller: str | None) -> SessionRow:
        async with self.locked(draft.uid):
            if known := self._store.session_by_uid(draft.uid):
                return known
            session = await self._session(draft, options, env, caller)
            await self._options(session, Options(), env)
            name = os.path.basename(session.place.repo)
            otherwise = draft.suggested or f"{name} session"
            session.title = self._title(draft, otherwise, env)
            async with self._stoppable(session, Options()), self._with_worktree(session):
                session.title = self._title(draft, otherwise, env)
                with self._store.transaction():
                    self._store.add_session(session)
        await self._store.flush()
        return session

    async def start(
        self, draft: NewSession, letter: SendRequest, options: Options
    ) -> tuple[SessionRow, RunRow]:
        """Make a session and send its first message, or do neither."""
        async with self.locked(f"run {letter.id}"), self.locked(draft.uid):
            if (run := self._store.run(letter.id)) and (known := self._store.session_by_number(run.session)):
                return known, run
            session = await self._session(draft, options, letter.env, letter.caller)
            session.title = self._title(draft, _first_words(letter), letter.env)
            return session, await self._arrive(session, letter, Options(), [], draft)

    async def send(self, session: SessionRow, letter: SendRequest, options: Options) -> tuple[RunRow, str]:
        """The run that has the message, and how it got there: sent, queued, interrupted or steered."""
        async with self.locked(f"run {letter.id}"), self.locked(session.uid):
            session = self._supervisor.current(find_session(self._store, session.uid)[0])
            if run := self._store.run(letter.id):
                if run.session != session.number:
                    raise UsageError(
                        f"The id {letter.id} is that of another session's run.", "Choose another."
                    )
                return run, _delivery(run, [])
            if steered := self._steered_before(session, letter):
                return steered, "steered"
            notes: list[Note] = []
            if letter.when == "steer" and (queue := self._supervisor.queue(session)):
                try:
                    return await asyncio.shield(self._steer(queue[0], letter, options)), "steered"
                except Unsupported as refusal:
                    notes.append(
                        f"Steering was not possible, so this fell back to a new run. {refusal.cause}"
                    )
            run = await self._arrive(session, letter, options, notes, None)
            return run, _delivery(run, self._supervisor.queue(session))

    @asynccontextmanager
    async def locked(self, uid: str) -> AsyncIterator[None]:
        """Held by whoever changes a session."""
        async with self._locks.setdefault(uid, asyncio.Lock()):
            self._holders[uid] = stalled_commands.current_patience()
            try:
                yield
            finally:
                del self._holders[uid]

    def is_held(self, uid: str) -> bool:
        return uid in self._holders

    def hurry(self, session: SessionRow) -> None:
        """End the message, `apply` or `undo` that holds the session, if its git stands still."""
        self.arrivals.note_stop(session)
        if holder := self._holders.get(session.uid):
            holder.shorten()

    def _stoppable(self, session: SessionRow, given: Options) -> AbstractAsyncContextManager[None]:
        defaults = default_options(user_settings(self._supervisor.home), None)
        return self.arrivals.stoppable(session, given.over(session.options, defaults))

    async def _session(self, draft: NewSession, options: Options, env: Env, caller: str | None) -> SessionRow:
        place, branch = await in_thread(find_place, draft.repo, draft.cwd)
        home = self._supervisor.home
        defaults, definition = default_options(user_settings(home), None), None
        if agent := options.agent or defaults.agent:
            definition = await asyncio.to_thread(_definition, home, place, agent, options.runtime)
            options = options.over(definition.options, Options(agent=agent))
        chosen = options.over(Options(runtime=defaults.runtime, branch=branch, worktree=defaults.worktree))
        return SessionRow(draft.uid, "", place, chosen, time.time(), caller=caller, definition=definition)

    def _title(self, draft: NewSession, otherwise: str, env: Env) -> str:
        redact = credentials.redactor_for(env).text
        if draft.title is None:
            return titles.invented(redact(otherwise), self._store.folded_titles)
        return self.free_title(redact(draft.title))

    def free_title(self, title: str, session: SessionRow | None = None) -> str:
        """`title` tidied, unless a session other than `session` has it."""
        title = titles.checked(title)
        holder = self._store.session_by_title(title)
        if holder and (session is None or holder.uid != session.uid):
            run = self._store.shown_run(holder.number)
            age = duration(max(time.time() - holder.created, 0))
            raise TitleTaken(
                f"The title {holder.title!r} is taken by a session that is"
                f" {run.status if run else states.CREATED}, made {age} ago.",
                f"Choose another, or continue that one with: {command('send', holder.title, 'MESSAGE')}",
            )
        return title

    async def _options(self, session: SessionRow, given: Options, env: Env) -> tuple[Options, Runtime]:
        settings = user_settings(self._supervisor.home)
        self._supervisor.max_parallel_runs = settings.max_parallel_runs
        options = run_options.resolve(self._supervisor.home, settings, session, given, env)
        runtime = await self._supervisor.runtimes(str(options.runtime))
        run_options.require_able(session, given, options)
        return options, runtime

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

    async def _arrive(
        self,
        session: SessionRow,
        letter: SendRequest,
        given: Options,
        notes: list[Note],
        draft: NewSession | None,
    ) -> RunRow:
        """Accept a message. If a stop or a limit cuts that short, its run is stored as stopped, and never begins."""
        try:
            async with self._stoppable(session, given), self._with_worktree(session):
                return await self._accept(session, letter, given, notes, draft)
        except CutShort as cut:
            stop = cut.stop
        if run := self._store.run(letter.id):  # It had just been accepted, so the stop finds it.
            return run
        options, _ = await self._options(session, given, letter.env)
        run = self._new_run(session, letter, options)
        run.stop = stop
        keep_message(self._supervisor.spec_of(session, run).folder, letter.message)
        self._store_run(session, run, letter, [], draft)
        self._supervisor.admit(session, run, letter.env, debug=False)
        await self._store.flush()
        return run

    async def _accept(
        self,
        session: SessionRow,
        letter: SendRequest,
        given: Options,
        notes: list[Note],
        draft: NewSession | None,
    ) -> RunRow:
        supervisor, env = self._supervisor, letter.env
        if session.place.cwd and not os.path.isdir(session.place.cwd):
            raise RepositoryError(f"{session.place.cwd} is gone.", "Put it back, or start a new session.")
        options, runtime = await self._options(session, given, env)
        run_options.require(options, {Feature.IMAGES: bool(letter.message.images)})
        self._require_free(session, options)
        run = self._new_run(session, letter, options)
        task = supervisor.spec_of(session, run)
        try:
            notes = notes + await supervisor.guard.admit(task, env)
            prepared = await runtime.prepare(task, session.conversation, env)
            run.prepared, run.notes = prepared.details, [*notes, *prepared.notes]
            run.notes += _lower_limits(options)
            self._tell_withheld(session, run, prepared.withheld)
            keeping = asyncio.create_task(asyncio.to_thread(keep_message, task.folder, letter.message))
            try:
                await asyncio.shield(keeping)
            finally:
                await asyncio.wait([keeping])
            # Nothing awaits from here to the admission, so no other request can get between.
            self._require_free(session, options)
            queue = [] if letter.when == "queue" else supervisor.queue(session)
            interrupted = [live for live in queue if live is queue[0] or live.run.interrupts]
            self._store_run(session, run, letter, interrupted, draft)
        except BaseException:
            for folder in (task.folder, *([task.session_folder] if draft else [])):
                shutil.rmtree(folder, ignore_errors=True)
            raise
        supervisor.admit(session, run, env, debug=letter.debug)
        for live in interrupted:
            live.stop(Stop(states.CANCELLED))
        await self._store.flush()
        return run

    def _new_run(self, session: SessionRow, letter: SendRequest, options: Options) -> RunRow:
        env, last = letter.env, self._store.shown_run(session.number)
        options.model = options.model or (last.options.model if last else None)  # As Cursor's chat keeps it.
        gist = one_line(credentials.redactor_for(env).text(_first_words(letter)), 200)
        key = credentials.fingerprint(env)
        run = RunRow(letter.id, session.number, time.time(), options, gist, {}, sorted(env), key)
        run.caller = letter.caller
        run.origin = Origin.of(current_caller())
        run.sends_instructions = not last or (
            last.sends_instructions and not self._store.progress(last.number).worked
        )
        run.sends_instructions &= not self._supervisor.queue(session) or letter.when != "queue"
        run.race_peers, run.undone, run.undo_notice = letter.rivals, session.undone, self._news(session)
        return run

    def _tell_withheld(self, session: SessionRow, run: RunRow, names: list[str]) -> None:
        """Each name is told once in a session."""
        last = self._store.shown_run(session.number)
        earlier = [live.run for live in self._supervisor.queue(session)]
        if last and last.first_seq is not None:
            earlier.append(last)
        told = {name for each in earlier for name in each.withheld}
        run.withheld = sorted(told.union(names))
        if untold := [name for name in names if name not in told]:
            run.notes.append(withheld_note(self._supervisor.home, untold))

    def _news(self, session: SessionRow) -> str:
        """What the agent does not know: which of its changes were undone, or brought back."""
        if session.last_move is None:
            return ""
        runs = self._store.runs_of(session.number)
        known = next((run.undone for run in reversed(runs) if self._store.progress(run.number).worked), [])
        return "\n".join(
            f"(The user {'undid' if run.id in session.undone else 'brought back'} your change"
            f" for {run.prompt_preview!r},"
            f" in: {one_line(', '.join(file.path for file in run.files or ()), 1000)}. Read those files afresh.)"
            for run in runs
            if (run.id in session.undone) != (run.id in known)
        )

    def _store_run(
        self,
        session: SessionRow,
        run: RunRow,
        letter: SendRequest,
        interrupted: list[LiveRun],
        draft: NewSession | None,
    ) -> None:
        """With a `draft`, the session is stored too, under a title that is free by now."""
        store = self._store
        if draft:
            session.title = self._title(draft, _first_words(letter), letter.env)
        with store.transaction():
            if draft:
                store.add_session(session)
            run.session = session.number
            for live in interrupted:
                run.interrupts = run.interrupts or live.run.id
                store.save_run(
                    structs.replace(live.run, stop=live.run.stop or Stop(states.CANCELLED)), run.created
                )
            store.add_run(run)

    def _require_free(self, session: SessionRow, options: Options) -> None:
        if options.writes_here:
            self._supervisor.require_free(session.place.repo, session)

    def _steered_before(self, session: SessionRow, letter: SendRequest) -> RunRow | None:
        runs = self._store.runs_of(session.number) if letter.when == "steer" else ()
        if (run := next((run for run in runs if letter.id in run.steers), None)) is None:
            return None
        if run.steers[letter.id] is None:
            raise ServiceError(
                "The daemon restarted while it was steering, so the message may or may not have arrived.",
                "Read the run's events before you send it again.",
            )
        return run

    async def _steer(self, live: LiveRun, letter: SendRequest, options: Options) -> RunRow:
        if options.over(live.run.options) != live.run.options:
            raise Unsupported("A live run cannot change its options.")
        if live.execution is None or live.stopping.is_set():
            raise Unsupported("The run was not under way.")
        execution = live.execution
        live.hide(letter.env)
        await live.update(steers=live.run.steers | {letter.id: None})
        try:
            taken = await execution.steer(letter.message)
        except Unsupported:
            del live.run.steers[letter.id]
            raise
        await live.update(steers=live.run.steers | {letter.id: taken})
        return live.run


def _definition(home: Home, place: RunLocation, name: str, runtime: str | None) -> Definition:
    from outrider.host.agents.definitions import find_definition

    return find_definition(home, place.cwd and place.repo, name, runtime)


def _lower_limits(options: Options) -> list[str]:
    names = current_caller().limits_out_of_reach()
    if not names or not capabilities_of(options.runtime).works_here:
        return []
    return [
        f"This run has lower resource limits than yours ({', '.join(names)}): the daemon was started with them,"
        " and has other runs. A run that you start once those have ended gets your own."
    ]


def _first_words(letter: SendRequest) -> str:
    return letter.message.text.lstrip()[:_FIRST_WORDS_CHARS]


def keep_message(folder: str, message: Message) -> None:
    write_whole(os.path.join(private_folder(folder), MESSAGE_FILE), msgspec.json.encode(message))


def _delivery(run: RunRow, queue: list[LiveRun]) -> str:
    return "interrupted" if run.interrupts else "queued" if queue and queue[0].run is not run else "sent"
