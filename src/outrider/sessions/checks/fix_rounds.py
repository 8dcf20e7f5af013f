"""The phase CHECKING: run the user's checks on the agent's work, and send a failure back for a fix round."""

import os
import re

from msgspec import structs

from outrider.core.edited_check_scripts import edited_scripts
from outrider.core.events import Prompt, note
from outrider.core.runtime import Outcome
from outrider.core.wording import one_line
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.host.snapshots.compare import ChangeKind
from outrider.host.snapshots.session_snapshots import Snapshots
from outrider.sessions.changes import file_versions, net_change
from outrider.sessions.changes.cloud_branch import Branch
from outrider.sessions.checks import failed_check, run_checks
from outrider.sessions.path_lists import path_list
from outrider.sessions.run.live import LiveRun
from outrider.sessions.run.user_commands import Site
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import Check, CheckedRound
from outrider.sessions.workspace import setup_commands

_UNCHANGED = "The agent changed nothing in its fix round, so there was no further one."
_NO_BRANCH = "The checks were not run: the agent pushed no branch, so its work cannot be fetched."
_NOT_PUSHED = "The checks were not run: the agent's branch does not hold the edits of this run."
_ADDED_LINE = re.compile(rb"(?m)^\+.*")


class FixRounds:
    """The checks of one run. A round ends by storing `RunRow.checked`, so a restart does not repeat it."""

    def __init__(self, home: Home, store: Store, live: LiveRun, snapshots: Snapshots) -> None:
        self._home = home
        self._store = store
        self._live = live
        self._run = live.run
        self._snapshots = snapshots

    async def begin_checks(self, outcome: Outcome) -> None:
        """Store how the agent finished and the files that it left, so that a restart goes on with the checks."""
        live = self._live
        snapshot = outcome.end_snapshot
        if self._run.start_snapshot and not snapshot:
            snapshot = await live.unless_stopped(in_thread(self._snapshots.take, self._run.start_snapshot))
        summary = live.redactor.text(outcome.summary) if outcome.summary else None
        async with live.changing() as run:
            run.begin_checks(Outcome(outcome.status, summary=summary, end_snapshot=snapshot))
            run.add_reported(outcome)

    async def check(self) -> Outcome | None:
        """Run this round's checks. Return the run's outcome, or begin a fix round and return None."""
        run = self._run
        if not run.is_round_checked:
            if run.options.writes_here:
                await self._check_here()
            else:
                await self._check_branch()

        failed = [check for check in run.checks if check.failed and not (check.needs_set_up or check.blocked)]
        was_refused = any(check.refused for check in run.checks)
        if failed and not was_refused:
            if run.checked.changed_nothing:
                await self._live.announce(note(_UNCHANGED))
            elif run.fix_round.number < (run.options.fix_rounds or 0):
                await self._begin_fix_round(failed)
                return None
        notes = [note(text) for check in run.checks for text in _notes_on(check)]
        await self._live.announce(*notes)
        assert run.outcome
        return run.outcome

    async def _begin_fix_round(self, failed: list[Check]) -> None:
        prompt = failed_check.fix_prompt(failed)
        async with self._live.changing(Prompt(prompt), also=self._forget_attempt) as run:
            run.begin_fix_round(prompt, self._live.progress.calls_ended)

    def _forget_attempt(self) -> None:
        self._store.forget_attempt(self._run.number)

    async def _check_here(self) -> None:
        live = self._live
        run = self._run
        location = live.spec.location
        assert location.cwd
        checked_before = run.checked.version
        round_start = checked_before or run.start_snapshot
        round_end = run_checks.latest_snapshot(run)
        changed = {}
        if round_start and round_end:
            changed = await in_thread(self._snapshots.compare, round_start, round_end)
        changed_only_ignored = all(change.kind is ChangeKind.IGNORED for change in changed.values())
        changed_nothing = bool(checked_before) and changed_only_ignored

        # A call can repair what no snapshot sees, as by installing a package. With none, the last results stand.
        made_no_call = live.progress.calls_ended == run.fix_round.calls_ended_before
        if checked_before and not changed and made_no_call and not run.checks:
            await self._save_checks(run.fix_round.previous_checks)
        run_checks.forget_bytecode(location.repo, map(os.fsdecode, changed))
        if live.workspace:
            await setup_commands.refresh(live, live.workspace)
        await run_checks.run_here(live, Site(location.repo, location.cwd, live.workspace), self._snapshots)

        start = run.start_snapshot
        worktree = live.session.worktree
        if start and worktree:
            # What `apply` takes from a worktree is the whole session's change. And the agent may have changed
            # the dependencies there, which a second try would have afresh.
            start = worktree.start
        elif start and not checked_before and not changed:
            await failed_check.keep_as_baselines(live, location.repo)
        end = run_checks.latest_snapshot(run)
        await self._explain(start, end, location.repo)
        async with live.changing() as edited:
            edited.checked = CheckedRound(run.fix_round.number, end, changed_nothing)

    async def _check_branch(self) -> None:
        live = self._live
        run = self._run
        if not run.branch:
            await live.announce(note(_NO_BRANCH))
            return
        # After a restart, git needs its credentials again.
        await live.unless_stopped(live.callers_environment())
        branch = Branch(self._store, live, self._snapshots)
        pushed = await live.unless_stopped(branch.pushed(run.branch))
        if pushed.tip == run.checked.version:
            async with live.changing() as edited:
                edited.checks = run.fix_round.previous_checks
                edited.checked = CheckedRound(
                    run.fix_round.number,
                    pushed.tip,
                    changed_nothing=True,
                    branch_ends=run.checked.branch_ends,
                )
            return

        await self._save_checks([])  # Results from before a restart may be of an earlier tip.
        if await branch.has_unpushed_edits(pushed):
            await live.announce(note(_NOT_PUSHED))
            return
        async with setup_commands.of_branch(self._home, live, pushed.tip) as site:
            await run_checks.run_on_branch(live, site, self._snapshots.of_work_tree(site.top))
        await self._explain(pushed.fork or pushed.start, pushed.end, site.top)
        async with live.changing() as edited:
            edited.checked = CheckedRound(run.fix_round.number, pushed.tip, branch_ends=pushed.start_and_end)
            edited.fork = pushed.fork

    async def _save_checks(self, checks: list[Check]) -> None:
        async with self._live.changing() as run:
            run.checks = checks

    async def _explain(self, start: str | None, end: str | None, top: str) -> None:
        """Add to the results what the change from `start` to `end` has to do with them."""
        if start and end:
            await self._save_checks(await in_thread(self._with_edited_scripts, start, end))
            await failed_check.find_baselines(self._home, self._live, self._snapshots, start)
        if any(check.failed for check in self._run.checks):
            await failed_check.explain(self._live, top, await self._earlier_work(start))

    async def _earlier_work(self, start: str | None) -> str:
        """Return the lines that earlier runs added, if `start` has them already, as in the user's checkout."""
        if start is None or start != self._run.start_snapshot:
            return ""
        runs = self._store.runs_of(self._run.session)
        session_start = next((run.start_snapshot for run in runs if run.start_snapshot), start)
        if session_start == start:
            return ""
        patch = await in_thread(self._snapshots.patch, session_start, start)
        return b"\n".join(_ADDED_LINE.findall(patch)).decode(errors="replace")

    def _with_edited_scripts(self, start: str, end: str) -> list[Check]:
        """Return the results, each with the files that its command runs and the change edits. It blocks."""
        session = self._live.session
        location = self._live.spec.location
        agents_end = net_change.without_artifacts(self._snapshots, session, start, end)
        changed = {file.path for file in self._snapshots.changes(start, agents_end)}
        versions = file_versions.in_snapshots(self._snapshots, start, end)
        folder = os.path.relpath(location.cwd or location.repo, location.repo)
        way_to_top = os.path.relpath(".", folder)
        checks = []
        for check in self._run.checks:
            command = check.command.replace(session.repo, way_to_top)
            scripts = edited_scripts(command, folder, changed, versions) if changed else []
            checks.append(structs.replace(check, scripts=scripts))
        return checks


def _notes_on(check: Check) -> list[str]:
    name = f"`{one_line(check.command, 200)}`"
    notes = []
    if check.blocked:
        notes.append(
            f"The check {name} probably failed because of the sandbox, so it cost no fix round. {check.blocked}"
        )
    elif check.needs_set_up:
        notes.append(
            f"The check {name} lacks set-up, so it cost no fix round: {check.needs_set_up}."
            " Install what it needs, or name that in the setting `setup` or `worktree_copy`."
        )
    if check.exited_well and check.outdated:
        files = path_list(check.outdated, 300)
        notes.append(f"The check {name} has no result, since files kept changing while it ran: {files}")
    if check.scripts:
        notes.append(f"This change edits what the check {name} runs: {path_list(check.scripts, 300)}")
    return notes
