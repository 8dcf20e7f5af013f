"""One run from its acceptance to its end. Every step can be taken again after a kill."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable

from outrider.core import states
from outrider.core.errors import OutriderError
from outrider.core.events import Item, Lifecycle, Prompt, ToolResult, ToolUse, note
from outrider.core.next_steps import (
    explained,
)
from outrider.core.runtime import Outcome, Runtime, Stopped
from outrider.core.wording import one_line
from outrider.host.git.stalled_commands import GitStalled
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.sessions.changes import edit_events, file_versions, net_change
from outrider.sessions.changes.cloud_branch import Branch
from outrider.sessions.changes.final_changes import Ending, ending
from outrider.sessions.changes.live_changes import LiveChanges
from outrider.sessions.checks.edited_tests import edited_tests, touched_tests
from outrider.sessions.notices import outbox
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import ChangedFile

RETRIES = 2

_OUTSIDE_GIT = (
    "This folder is not in git, so the files listed are the agent's edits; shell changes are missed."
)
_UNFINISHED = "The run ended before this call did."

log = logging.getLogger(__name__)


class Driver:
    def __init__(
        self, home: Home, store: Store, live: LiveRun, runtime: Callable[[], Awaitable[Runtime]]
    ) -> None:
        self._store = store
        self._live = live
        self._run = live.run
        self._runtime = runtime
        self._snapshots = net_change.snapshots_of(home, live.session)
        self._home = home
        self._glimpse = LiveChanges(live, self._changed_since)
        writes_on_a_vm = not live.run.options.writes_here and live.run.options.mode != "plan"
        self._branch = Branch(store, live, self._snapshots) if writes_on_a_vm else None

    async def drive(self) -> None:
        """Return once the run's end is stored. When cancelled, leave the run for the next daemon."""
        try:
            await self._begin()
            async with self._live.guard.guarding(self._live):
                outcome = await self._rounds()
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
        await self._finish(outcome)

    async def files_so_far(self) -> list[ChangedFile] | None:
        run = self._run
        if run.start_snapshot is None:
            return (
                [] if run.options.mode == "plan" else (await edit_events.folded(self._store, run.number))[0]
            )
        return await self._glimpse.files(run.start_snapshot)

    @property
    def files_last_seen(self) -> list[ChangedFile] | None:
        return self._glimpse.last_seen

    def _changed_since(self, opening: str) -> list[ChangedFile]:
        return net_change.so_far(self._snapshots, self._live.session, opening)

    async def _begin(self) -> None:
        live, run = self._live, self._run
        if (
            not live.turn.is_set()
        ):  # With its turn, even a stopped run becomes the one that its session shows.
            await self._wait(live.turn)
        if run.first_seq is None:
            items = [*await self._prompt(), *map(note, run.notes)]
            if run.interrupts and (before := self._store.run(run.interrupts)):
                how = "was cancelled" if before.status == states.CANCELLED else f"ended as {before.status}"
                items.append(note(f"The run that was live {how} before this message was sent."))
                if before.started is None or not live.conversation.id:
                    items.append(
                        note(
                            "The agent never had that run's message, so say it again if it stands:"
                            f" {before.prompt_preview}"
                        )
                    )
            await live.update(*items, first_seq=self._store.events.count(run.session), notes=[])
        await self._wait(live.slot)
        if run.started is None:
            await live.update(Lifecycle("started"), status=states.RUNNING, started=time.time())

    async def _wait(self, granted: asyncio.Event) -> None:
        if self._run.started is None and (not granted.is_set() or self._live.stopping.is_set()):
            await self._live.unless_stopped(granted.wait())

    async def _prompt(self) -> list[Item]:
        return [Prompt((await self._live.user_message()).text)]

    async def _rounds(self) -> Outcome:
        live, run = self._live, self._run
        # Only a checkout in our state folder can be a workspace.
        if live.session.worktree or live.session.place.repo.startswith(os.path.realpath(self._home.state)):
            from outrider.sessions.workspace import setup_commands

            is_first_run = self._store.runs_of(run.session)[0].id == run.id
            await setup_commands.enter(self._home, live, self._snapshots, is_first_run=is_first_run)
        verifier = None
        if run.options.checks:
            from outrider.sessions.checks.fix_rounds import Verifier

            verifier = Verifier(self._home, self._store, live, self._snapshots)
        if not run.surveyed:
            await self._take_start_snapshot()
        while True:
            outcome = run.outcome or await self._attempts()
            live.execution = None
            if outcome.git_stalled:
                return outcome
            if verifier is None or await verifier.accepts(outcome):
                return run.outcome or outcome

    async def _attempts(self) -> Outcome:
        live, run = self._live, self._run
        runtime = await self._runtime()
        while True:
            live.execution = runtime.execution(live.spec, live)
            outcome = await live.execution.run()
            await live.writer.finish_stream()
            failed = outcome.status == states.FAILED and outcome.transient and not live.stopping.is_set()
            if not failed or live.progress.worked or run.attempt >= RETRIES:
                return outcome
            await live.update(
                Lifecycle("retrying", error=outcome.error),
                also=lambda: self._store.forget_attempt(run.number),
                attempt=run.attempt + 1,
                usage=run.usage + outcome.usage,
            )
            await live.unless_stopped(asyncio.sleep(run.attempt / 2))

    async def _take_start_snapshot(self) -> None:
        opening, branch_start, notes = None, None, []
        if self._branch:
            branch_start = await self._live.unless_stopped(self._branch.tip_before_run())
        elif self._run.options.writes_here:
            if self._live.spec.place.in_git:
                closings = [
                    run.end_snapshot for run in self._store.runs_of(self._run.session) if run.end_snapshot
                ]
                taking = in_thread(self._snapshots.take, previous=closings[-1] if closings else None)
                opening = await self._live.unless_stopped(taking)
            else:
                notes.append(note(_OUTSIDE_GIT))
        await self._live.update(*notes, surveyed=True, start_snapshot=opening, branch_start=branch_start)

    async def _finish(self, outcome: Outcome) -> None:
        live, run = self._live, self._run
        await live.writer.finish_stream()
        if live.frames is not None:
            live.frames.add((), live.writer.scrubber)
        await self._glimpse.close()
        opening = run.start_snapshot
        status, error, stall = outcome.status, outcome.error, outcome.git_stalled
        error_advice = outcome.advice
        try:
            if self._branch:
                opening, changed = await self._branch.ending(outcome.branch or run.branch)
            else:
                changed = await self._changes(opening, outcome.closing, stall)
        except GitStalled as cause:
            stall = str(cause)
            changed = _unknown(stall)
        files = changed.files
        items: list[Item] = list(map(note, changed.notes))
        # The agent may have finished, but the run was cut short.
        if stall and run.stop and status == states.COMPLETED:
            status = states.CANCELLED
        if status == states.CANCELLED and run.stop:
            status, error = run.stop.status, run.stop.error
            error_advice = run.stop.advice
        if tests := await self._edited_tests(opening, changed):
            items.append(
                note(f"This change edits or deletes existing tests: {one_line(', '.join(tests), 500)}")
            )
        if run.first_seq is None:
            items += [Prompt(run.prompt_preview)] if status == states.FAILED else await self._prompt()
        for call, known in live.progress.calls.items():
            if known.title is None:
                items.append(ToolUse(call, known.tool, known.tool.replace("_", " "), {}))
            items.append(ToolResult(call, "failed", _UNFINISHED))
        text = live.redactor.text
        error, summary = error and text(error), self._summary(outcome.summary)
        await live.update(
            *items,
            Lifecycle("ended", status=status, error=error, advice=error_advice),
            also=self._post_notices,
            status=status,
            error=error,
            transient=status == states.FAILED and outcome.transient,
            ended=outcome.ended or time.time(),
            summary=summary and text(summary),
            end_snapshot=changed.closing,
            files=files,
            ignored_files=changed.ignored_files,
            tests_changed=tests,
            usage=run.usage + outcome.usage,
            branch=outcome.branch or run.branch,
            pr_url=outcome.pr_url or run.pr_url,
            outcome=None,
            fix_prompt=None,
            last_checks=[],
            start_snapshot=opening,
        )

    async def _edited_tests(self, opening: str | None, changed: Ending) -> list[str]:
        if not (touched := touched_tests(changed.files or ())):
            return []
        if not (opening and changed.closing):
            return edited_tests(touched, file_versions.in_edits(self._store, self._run))
        try:
            texts = await in_thread(file_versions.in_snapshots, self._snapshots, opening, changed.closing)
            return await in_thread(edited_tests, touched, texts)
        except OutriderError:
            return [file.path for file in touched]

    def _post_notices(self) -> None:
        self._store.forget_attempt(self._run.number)
        outbox.post(self._store, self._run)

    def _summary(self, told: str | None) -> str | None:
        run, progress = self._run, self._live.progress
        since = progress.said_from
        said = told or ("" if since is None else self._store.events.said(run.session, run.number, since))
        # A plan is handed in through a tool, and the message after it only points to it.
        plan = progress.plan if progress.plan and progress.plan.strip() not in said else ""
        return f"{plan}\n\n{said}".strip() or None

    async def _changes(self, opening: str | None, closing: str | None, stall: str | None) -> Ending:
        """After a `stall`, git is not asked again."""
        run = self._run
        if stall and opening:
            return _unknown(stall)
        if opening is None:
            return Ending(None, await self.files_so_far(), [], [])
        try:
            return await in_thread(ending, self._snapshots, self._live.session, run, opening, closing)
        except GitStalled:
            raise
        except OutriderError as error:
            return _unknown(str(error))


def _unknown(why: str) -> Ending:
    return Ending(None, None, [], [f"What this run changed is unknown. {why}"])
