"""After the agent's turn: run the checks ourselves, and send a failure back for another round."""

import os
import re

from msgspec import structs

from outrider.core import states
from outrider.core.check_scripts import edited_scripts
from outrider.core.events import Item, Prompt, note
from outrider.core.runtime import Outcome
from outrider.core.wording import one_line
from outrider.host.git.threads import in_thread
from outrider.host.paths import Home
from outrider.host.snapshots import Snapshots
from outrider.host.snapshots.compare import Kind
from outrider.sessions.changes import net_change
from outrider.sessions.changes.cloud_branch import Branch
from outrider.sessions.changes.file_versions import in_snapshots
from outrider.sessions.checks import failed_check, run_checks
from outrider.sessions.run.live import LiveRun
from outrider.sessions.run.user_commands import Site
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import Check
from outrider.sessions.workspace import setup_commands

_UNCHANGED = "The agent changed nothing in its fix round, so there was no further one."
_NO_BRANCH = "The checks were not run: the agent pushed no branch, so its work cannot be fetched."
_NOT_PUSHED = "The checks were not run: the agent's branch does not hold the edits of this run."


class Verifier:
    """Each round ends by storing `checked`: the snapshot, or on a VM the commit, that its results are of."""

    def __init__(self, home: Home, store: Store, live: LiveRun, snapshots: Snapshots) -> None:
        self._home = home
        self._store = store
        self._live = live
        self._run = live.run
        self._snapshots = snapshots

    async def accepts(self, outcome: Outcome) -> bool:
        """False once a fix round is due. Until then `run.outcome` holds the agent's, so a restart comes back here."""
        live, run = self._live, self._run
        if outcome.status != states.COMPLETED or not run.options.checks:
            return True
        if run.outcome is None:
            await self._hold(outcome)
        if run.checked_round != run.round:
            await (self._check_here() if run.options.writes_here else self._check_branch())
        failed = [check for check in run.checks if check.failed and not check.needs_set_up]
        fixable = bool(failed) and not any(check.refused for check in run.checks)
        if fixable and run.stalled:
            await live.announce(note(_UNCHANGED))
        if not fixable or run.stalled or run.round >= (run.options.fix_rounds or 0):
            await live.announce(*(item for check in run.checks for item in _notes(check)))
            return True
        await live.update(
            Prompt(message := failed_check.complaint(failed)),
            also=lambda: self._store.forget_attempt(run.number),
            fix_prompt=message,
            round=run.round + 1,
            attempt=run.attempt + 1,
            outcome=None,
            checks=[],
            last_checks=run.checks,
            last_results=live.progress.results,
        )
        return False

    async def _hold(self, outcome: Outcome) -> None:
        run, closing = self._run, outcome.closing
        if run.start_snapshot and not closing:
            closing = await self._live.unless_stopped(in_thread(self._snapshots.take, run.start_snapshot))
        summary = outcome.summary and self._live.writer.scrubber.redactor.text(outcome.summary)
        await self._live.update(
            outcome=Outcome(outcome.status, summary=summary, closing=closing),
            usage=run.usage + outcome.usage,
            branch=outcome.branch or run.branch,
            pr_url=outcome.pr_url or run.pr_url,
        )

    async def _check_here(self) -> None:
        live, run, place = self._live, self._run, self._live.spec.place
        assert place.cwd
        since, closing = run.checked or run.start_snapshot, self._closing()
        changed = await in_thread(self._snapshots.compare, since, closing) if since and closing else {}
        stalled = bool(run.checked) and all(change.kind is Kind.IGNORED for change in changed.values())
        # A call can mend what no snapshot sees, as by installing a package.
        if stalled and not changed and not run.checks and live.progress.results == run.last_results:
            await live.update(checks=run.last_checks)
        run_checks.forget_bytecode(place.repo, map(os.fsdecode, changed))
        if live.workspace:
            await setup_commands.refresh(live, live.workspace)
        await run_checks.run_here(live, Site(place.repo, place.cwd, live.workspace), self._snapshots)
        # What `apply` takes from a worktree is the whole session's change.
        tree = live.session.worktree
        # In a worktree, the agent may have changed the dependencies, which a second try would have afresh.
        if run.start_snapshot and not (tree or run.checked or changed):
            await failed_check.keep_as_before(live, place.repo)
        await self._explain(
            run.start_snapshot and (tree.start if tree else run.start_snapshot), self._closing(), place.repo
        )
        await live.update(checked=self._closing(), checked_round=run.round, stalled=stalled)

    def _closing(self) -> str | None:
        return self._run.outcome.closing if self._run.outcome else None

    async def _check_branch(self) -> None:
        live, run = self._live, self._run
        if not run.branch:
            await live.announce(note(_NO_BRANCH))
            return
        await live.unless_stopped(
            live.callers_environment()
        )  # After a restart, git needs its credentials again.
        branch = Branch(self._store, live, self._snapshots)
        pushed = await live.unless_stopped(branch.pushed(run.branch))
        if pushed.tip == run.checked:
            await live.update(checks=run.last_checks, checked_round=run.round, stalled=True)
            return
        # Results from before a restart may be of an earlier tip.
        await live.update(checks=[])
        if await branch.lacks_the_run(pushed):
            await live.announce(note(_NOT_PUSHED))
            return
        async with setup_commands.of_branch(self._home, live, pushed.tip) as site:
            await run_checks.run_on_branch(live, site, self._snapshots.of_work_tree(site.top))
        await self._explain(pushed.fork or pushed.start, pushed.end, site.top)
        ends = [pushed.start, pushed.end] if pushed.start else []
        await live.update(checked=pushed.tip, checked_round=run.round, fetched=ends, fork=pushed.fork)

    async def _explain(self, start: str | None, end: str | None, top: str) -> None:
        """Add to the results what the change from `start` to `end` has to do with them."""
        live = self._live
        if start and end:
            await live.update(checks=await in_thread(self._with_scripts, start, end))
            await failed_check.try_before(self._home, live, self._snapshots, start)
        if any(check.failed for check in self._run.checks):
            await failed_check.explain(live, top, await self._earlier_work(start))

    async def _earlier_work(self, start: str | None) -> str:
        """The lines that earlier runs added, if `start` has them already, as it does in the user's checkout."""
        first = next(
            (run.start_snapshot for run in self._store.runs_of(self._run.session) if run.start_snapshot), None
        )
        if not (first and start) or start != self._run.start_snapshot or first == start:
            return ""
        patch = await in_thread(self._snapshots.patch, first, start)
        return b"\n".join(re.findall(rb"(?m)^\+.*", patch)).decode(errors="replace")

    def _with_scripts(self, start: str, end: str) -> list[Check]:
        session, place = self._live.session, self._live.spec.place
        tidied = net_change.tidied(self._snapshots, session, start, end) if session.check_artifacts else end
        changed = {file.path for file in self._snapshots.changes(start, tidied)}
        versions = in_snapshots(self._snapshots, start, end)
        folder = os.path.relpath(place.cwd or place.repo, place.repo)

        def scripts(command: str) -> list[str]:
            relative = command.replace(session.repo, os.path.relpath(".", folder))
            return edited_scripts(relative, folder, changed, versions) if changed else []

        return [structs.replace(check, scripts=scripts(check.command)) for check in self._run.checks]


def _notes(check: Check) -> list[Item]:
    name, texts = f"`{one_line(check.command, 200)}`", []
    if check.needs_set_up:
        texts.append(
            f"The check {name} lacks set-up, so it cost no fix round: {check.needs_set_up}."
            " Install what it needs, or name that in the setting `setup` or `worktree_copy`."
        )
    if check.exited_well and check.outdated:
        files = one_line(", ".join(check.outdated), 300)
        texts.append(f"The check {name} has no result, since files kept changing while it ran: {files}")
    if check.scripts:
        texts.append(
            f"This change edits what the check {name} runs: {one_line(', '.join(check.scripts), 300)}"
        )
    return list(map(note, texts))
