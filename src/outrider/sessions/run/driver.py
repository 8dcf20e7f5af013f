"""Takes one run through the phases of lifecycle.py. Every step can be taken again after a kill."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable

from outrider.core import states
from outrider.core.errors import OutriderError
from outrider.core.events import Item, Lifecycle, Prompt, ToolResult, ToolUse, note
from outrider.core.next_steps import explained
from outrider.core.runtime import Outcome, Runtime, Stopped
from outrider.host.git.stalled_commands import GitStalled
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.sessions.changes import edit_events, file_versions, final_changes, net_change
from outrider.sessions.changes.cloud_branch import Branch
from outrider.sessions.changes.final_changes import FinalChanges
from outrider.sessions.changes.live_changes import LiveChanges
from outrider.sessions.checks.edited_tests import edited_tests, touched_tests
from outrider.sessions.lifecycle import Phase
from outrider.sessions.path_lists import path_list
from outrider.sessions.run import sandbox
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store import outbox
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import ChangedFile, Stop

RETRIES = 2

_PAUSE_PER_ATTEMPT_S = 0.5
_OUTSIDE_GIT = (
    "This folder is not in git, so the files listed are the agent's edits; shell changes are missed."
)
_UNFINISHED = "The run ended before this call did."

log = logging.getLogger(__name__)


class Driver:
    """The steps of one run. Which of them is due follows from the run's phase alone."""

    def __init__(
        self, home: Home, store: Store, live: LiveRun, load_runtime: Callable[[], Awaitable[Runtime]]
    ) -> None:
        self._home = home
        self._store = store
        self._live = live
        self._run = live.run
        self._load_runtime = load_runtime
        self._snapshots = net_change.snapshots_of(home, live.session)
        self._live_changes = LiveChanges(live, self._snapshots)
        writes_on_a_vm = not live.run.options.writes_here and live.run.options.mode != "plan"
        self._branch = Branch(store, live, self._snapshots) if writes_on_a_vm else None

    async def drive(self) -> None:
        """Return once the run's end is stored. When cancelled, leave the run for the next daemon."""
        try:
            await self._wait_and_start()
            async with self._live.guard.guarding(self._live):
                outcome = await self._work_in_sandbox()
        except Stopped:
            outcome = Outcome(states.CANCELLED)
        except GitStalled as error:
            outcome = Outcome(states.CANCELLED, git_stalled=str(error))
        except OutriderError as error:
            outcome = Outcome(states.FAILED, str(error), advice=explained(error))
        except Exception as error:
            log.exception("run %s failed", self._run.id)
            fault = f"Outrider met a fault of its own ({type(error).__name__}). Please report it, with daemon.log."
            outcome = Outcome(states.FAILED, fault)
        self._live.execution = None
        await self._end(outcome)

    async def files_so_far(self) -> list[ChangedFile] | None:
        """Return what the run has changed up to now, or None if git cannot say."""
        run = self._run
        if run.start_snapshot:
            return await self._live_changes.files(run.start_snapshot)
        if run.options.mode == "plan":
            return []
        change = await edit_events.net_edits(self._store, run.number)
        return change.files

    @property
    def files_last_seen(self) -> list[ChangedFile] | None:
        """What git last said that the run has changed."""
        return self._live_changes.last_seen

    # QUEUED or ADOPTED, and WAITING_FOR_SLOT

    async def _wait_and_start(self) -> None:
        live = self._live
        # A run that has its turn takes it even if it was stopped, and so becomes the one that its session shows.
        if not live.turn.is_set() and self._run.phase is Phase.QUEUED:
            await live.unless_stopped(live.turn.wait())
        if self._run.phase in (Phase.QUEUED, Phase.ADOPTED):
            await self._take_turn()
        if self._run.phase is Phase.WAITING_FOR_SLOT:
            if live.stopping.is_set() or not live.slot.is_set():
                await live.unless_stopped(live.slot.wait())
            async with live.changing(Lifecycle("started")) as run:
                run.start(time.time())

    async def _take_turn(self) -> None:
        message = await self._live.user_message()
        notes = [*self._run.notes, *self._notes_on_interrupted_run()]
        async with self._live.changing(Prompt(message.text), *map(note, notes)) as run:
            run.take_turn(first_seq=self._store.events.count(run.session))

    def _notes_on_interrupted_run(self) -> list[str]:
        interrupted = self._store.run(self._run.interrupts) if self._run.interrupts else None
        if interrupted is None:
            return []
        how = "was cancelled" if interrupted.status == states.CANCELLED else f"ended as {interrupted.status}"
        notes = [f"The run that was live {how} before this message was sent."]
        if not (interrupted.has_started and self._live.conversation.id):
            notes.append(
                "The agent never had that run's message, so say it again if it stands:"
                f" {interrupted.prompt_preview}"
            )
        return notes

    async def _work_in_sandbox(self) -> Outcome:
        try:
            await self._prepare()
            outcome = await self._work_and_check()
        except Exception:  # Not on cancellation, which means that the daemon leaves and the run goes on.
            await self._leave_sandbox()
            raise
        await self._leave_sandbox()
        return outcome

    async def _leave_sandbox(self) -> list[str]:
        """Bring out what git made inside, and return notes on that. A repeat only returns them again."""
        if self._run.sandbox.level == states.SANDBOX_OFF:
            return []
        return await in_thread(sandbox.finish, self._home, self._live.spec)

    # PREPARING

    async def _prepare(self) -> None:
        """Find the run's workspace, which every later phase needs too, and take the start snapshot if it is due."""
        session = self._live.session
        # Only a checkout in our state folder can be a workspace.
        if session.worktree or session.location.repo.startswith(os.path.realpath(self._home.state)):
            from outrider.sessions.workspace import setup_commands

            is_first_run = self._store.runs_of(session.number)[0].id == self._run.id
            await setup_commands.enter(self._home, self._live, self._snapshots, is_first_run=is_first_run)
        if self._run.phase is Phase.PREPARING:
            # Set-up may have fetched a submodule, which snapshots need outside.
            if notes := await self._leave_sandbox():
                await self._live.announce(*map(note, notes))
            await self._take_start_snapshot()

    async def _take_start_snapshot(self) -> None:
        live = self._live
        snapshot = None
        branch_start = None
        notes = []
        if self._branch:
            branch_start = await live.unless_stopped(self._branch.tip_before_run())
        elif self._run.options.writes_here and live.spec.location.in_git:
            taking = in_thread(self._snapshots.take, previous=self._last_end_snapshot())
            snapshot = await live.unless_stopped(taking)
        elif self._run.options.writes_here:
            notes.append(note(_OUTSIDE_GIT))
        async with live.changing(*notes) as run:
            run.begin_work(snapshot, branch_start)

    def _last_end_snapshot(self) -> str | None:
        for run in reversed(self._store.runs_of(self._run.session)):
            if run.end_snapshot:
                return run.end_snapshot
        return None

    # WORKING and CHECKING

    async def _work_and_check(self) -> Outcome:
        """Let the agent work, and again in each fix round that its checks call for."""
        run = self._run
        if not run.options.checks:
            return await self._work()
        from outrider.sessions.checks.fix_rounds import FixRounds

        fix_rounds = FixRounds(self._home, self._store, self._live, self._snapshots)
        while True:
            if run.phase is Phase.WORKING:
                outcome = await self._work()
                if outcome.git_stalled or outcome.status != states.COMPLETED:
                    return outcome
                await fix_rounds.begin_checks(outcome)
            if final_outcome := await fix_rounds.check():
                return final_outcome

    async def _work(self) -> Outcome:
        """Run the agent, and try again if it failed by chance before it had done anything."""
        live = self._live
        runtime = await self._load_runtime()
        while True:
            live.execution = runtime.execution(live.spec, live)
            outcome = await live.execution.run()
            await live.writer.finish_stream()
            if not self._should_retry(outcome):
                live.execution = None
                return outcome
            retrying = Lifecycle("retrying", error=outcome.error)
            async with live.changing(retrying, also=self._forget_attempt) as run:
                run.retry()
                run.usage += outcome.usage
            await live.unless_stopped(asyncio.sleep(self._run.attempt * _PAUSE_PER_ATTEMPT_S))

    def _should_retry(self, outcome: Outcome) -> bool:
        return (
            outcome.status == states.FAILED
            and outcome.transient
            and not self._live.stopping.is_set()
            and not self._live.progress.worked
            and self._run.attempt < RETRIES
        )

    def _forget_attempt(self) -> None:
        self._store.forget_attempt(self._run.number)

    # The end, from any phase

    async def _end(self, outcome: Outcome) -> None:
        live = self._live
        await live.writer.finish_stream()
        if live.frames is not None:
            live.frames.add((), live.writer.event_redactor)
        await self._live_changes.close()

        try:
            git_notes = await self._leave_sandbox()  # Also for a run that failed as it was taken up again.
        except (OutriderError, OSError) as failure:
            git_notes = [f"What the agent did with git could not be brought out of the sandbox. {failure}"]
        git_stalled = outcome.git_stalled
        try:
            changes = await self._final_changes(outcome)
        except GitStalled as stall:
            git_stalled = str(stall)
            changes = final_changes.unknown(self._run, git_stalled)
        tests = await self._edited_tests(changes)
        ending = self._ending(outcome, was_cut_short=bool(git_stalled))
        status = ending.status
        events = [*map(note, git_notes), *await self._last_events(status, changes, tests)]
        error = self._redacted(ending.error)
        events.append(Lifecycle("ended", status=status, error=error, advice=ending.advice))

        async with live.changing(*events, also=self._post_notices) as run:
            run.end(status, outcome.ended or time.time())
            run.add_reported(outcome)
            run.error = error
            run.transient = status == states.FAILED and outcome.transient
            run.summary = self._redacted(self._summary(outcome))
            run.start_snapshot = changes.start_snapshot
            run.end_snapshot = changes.end_snapshot
            run.files = changes.files
            run.ignored_files = changes.ignored_files
            run.tests_changed = tests

    async def _final_changes(self, outcome: Outcome) -> FinalChanges:
        run = self._run
        if self._branch:
            return await self._branch.final_changes(outcome.branch or run.branch)
        if run.start_snapshot is None:
            return FinalChanges(await self.files_so_far())
        if outcome.git_stalled:  # Git is not asked again.
            return final_changes.unknown(run, outcome.git_stalled)
        try:
            session = self._live.session
            last_snapshot = None if sandbox.outdates_snapshots(self._live.spec) else outcome.end_snapshot
            return await in_thread(final_changes.in_work_tree, self._snapshots, session, run, last_snapshot)
        except GitStalled:
            raise
        except OutriderError as error:
            return final_changes.unknown(run, str(error))

    async def _edited_tests(self, changes: FinalChanges) -> list[str]:
        touched = touched_tests(changes.files or ())
        if not touched:
            return []
        if not (changes.start_snapshot and changes.end_snapshot):
            return edited_tests(touched, file_versions.in_edits(self._store, self._run))
        try:
            versions = await in_thread(
                file_versions.in_snapshots, self._snapshots, changes.start_snapshot, changes.end_snapshot
            )
            return await in_thread(edited_tests, touched, versions)
        except OutriderError:
            return [file.path for file in touched]

    def _ending(self, outcome: Outcome, *, was_cut_short: bool) -> Outcome | Stop:
        """Pick what gives the run its status and error. A stop does if it ended the agent, or git after that."""
        stop = self._run.stop
        was_cancelled = outcome.status == states.CANCELLED
        if stop and (was_cancelled or (was_cut_short and outcome.status == states.COMPLETED)):
            return stop
        return outcome

    async def _last_events(self, status: str, changes: FinalChanges, tests: list[str]) -> list[Item]:
        """Return the notes on the change, and whatever the run's events lack in order to be whole."""
        events: list[Item] = [note(text) for text in changes.notes]
        if tests:
            events.append(note(f"This change edits or deletes existing tests: {path_list(tests)}"))
        if not self._run.has_had_turn:
            if status == states.FAILED:  # Its message may be the very thing that cannot be read.
                events.append(Prompt(self._run.prompt_preview))
            else:
                message = await self._live.user_message()
                events.append(Prompt(message.text))
        for call_id, call in self._live.progress.calls.items():
            if call.title is None:
                events.append(ToolUse(call_id, call.tool, call.tool.replace("_", " "), {}))
            events.append(ToolResult(call_id, "failed", _UNFINISHED))
        return events

    def _summary(self, outcome: Outcome) -> str | None:
        progress = self._live.progress
        reply = outcome.summary or ""
        if not reply and progress.reply_seq is not None:
            reply = self._store.events.reply_text(self._run.session, self._run.number, progress.reply_seq)
        # A plan is handed in through a tool, and the reply after it only points to it.
        if progress.plan and progress.plan.strip() not in reply:
            reply = f"{progress.plan}\n\n{reply}"
        return reply.strip() or None

    def _redacted(self, text: str | None) -> str | None:
        return self._live.redactor.text(text) if text else text

    def _post_notices(self) -> None:
        self._forget_attempt()
        outbox.post_ending(self._store, self._run)
