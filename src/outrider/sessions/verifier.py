"""After the agent's turn: run the checks ourselves, and send a failure back for another round."""

import asyncio
import os

from msgspec import structs

from outrider.core import states
from outrider.core.events import Item, Prompt, note
from outrider.core.runtime import Outcome
from outrider.core.wording import one_line
from outrider.host import trust, worktrees
from outrider.host.git import readable
from outrider.host.paths import Home
from outrider.host.snapshots import Snapshots
from outrider.sessions import checks
from outrider.sessions.branches import Branch
from outrider.sessions.live import LiveRun
from outrider.sessions.store import Store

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
        failed = [check for check in run.checks if not check.passed]
        if not failed or any(check.refused for check in failed):
            return True
        if run.stalled:
            await live.announce(note(_UNCHANGED))
        if run.stalled or run.round >= (run.options.fix_rounds or 0):
            return True
        await live.update(
            Prompt(message := checks.complaint(failed)),
            also=lambda: self._store.forget_attempt(run.number),
            complaint=message,
            round=run.round + 1,
            attempt=run.attempt + 1,
            outcome=None,
            checks=[],
            last_checks=run.checks,
            last_results=live.recorder.progress.results,
        )
        return False

    async def set_up(self) -> None:
        """A session's worktree is set up once, before its first run's opening snapshot."""
        live, session = self._live, self._live.session
        if (tree := session.worktree) is None or tree.ready:
            return
        litter = session.litter
        if commands := await asyncio.to_thread(trust.set_up_commands, self._home, tree.origin):
            before = (
                tree.start
                if self._store.runs_of(session.number)[:-1]
                else await asyncio.to_thread(self._snapshots.take)
            )
            await checks.set_up(live, commands, session.place.repo, tree.origin)
            made = await asyncio.to_thread(
                lambda: self._snapshots.entries(before, self._snapshots.take(before))
            )
            litter = {readable(path): entry.decode() for path, (_, entry) in made.items()}
        await live.update_session(worktree=structs.replace(tree, ready=True), litter=litter)

    async def _hold(self, outcome: Outcome) -> None:
        run, closing = self._run, outcome.closing
        if run.opening and not closing:
            closing = await asyncio.to_thread(self._snapshots.take, run.opening)
        summary = outcome.summary and self._live.recorder.scrubber.redactor.text(outcome.summary)
        await self._live.update(
            outcome=Outcome(outcome.status, summary=summary, closing=closing),
            usage=run.usage + outcome.usage,
            branch=outcome.branch or run.branch,
            pr_url=outcome.pr_url or run.pr_url,
        )

    async def _check_here(self) -> None:
        live, run, snapshots = self._live, self._run, self._snapshots
        assert run.outcome
        assert live.task.place.cwd
        closing = run.outcome.closing
        stalled = bool(
            closing and run.checked and not await asyncio.to_thread(snapshots.changes, run.checked, closing)
        )
        # A call can mend what git does not see, as by installing a package.
        if stalled and live.recorder.progress.results == run.last_results:
            await live.update(checks=run.last_checks, checked_round=run.round, stalled=True)
            return
        await checks.run_checks(live, live.task.place.cwd)
        checked, rewritten = (
            await self._sweep(run.opening, closing) if run.opening and closing else (None, [])
        )
        told: list[Item] = (
            [note(f"The checks changed: {one_line(', '.join(rewritten), 500)}")] if rewritten else []
        )
        await live.update(
            *told,
            checked=checked,
            checked_round=run.round,
            stalled=stalled,
            rewritten=run.rewritten + rewritten,
            outcome=structs.replace(run.outcome, closing=checked),
        )

    async def _sweep(self, opening: str, closing: str) -> tuple[str, list[str]]:
        """The tree after the checks, and the files that they rewrote. Those that they made are litter."""
        checked = await asyncio.to_thread(self._snapshots.take, opening)
        litter, rewritten = dict(self._live.session.litter), []
        for raw, (old, new) in (await asyncio.to_thread(self._snapshots.entries, closing, checked)).items():
            if not old or litter.get(readable(raw)) == old.decode():
                litter[readable(raw)] = new.decode()
            else:
                rewritten.append(readable(raw))
        await self._live.update_session(litter=litter)
        return checked, rewritten

    async def _check_branch(self) -> None:
        live, run, place = self._live, self._run, self._live.task.place
        assert place.cwd
        if not run.branch:
            await live.announce(note(_NO_BRANCH))
            return
        env, branch = (
            await live.unless_stopped(live.environment()),
            Branch(self._store, live, self._snapshots),
        )
        pushed = await live.unless_stopped(branch.pushed(run.branch, env))
        tip = pushed.tip
        if tip == run.checked:
            await live.update(checks=run.last_checks, checked_round=run.round, stalled=True)
            return
        if await branch.lacks_the_run(pushed):
            await live.announce(note(_NOT_PUSHED))
            return
        folder = os.path.join(self._home.worktrees, live.session.uid)
        try:
            commands = await asyncio.to_thread(trust.set_up_commands, self._home, place.repo)
            top = await asyncio.to_thread(
                worktrees.at_commit, place.repo, folder, tip, run.options.worktree_copy or []
            )
            await checks.set_up(live, commands, top, place.repo)
            # A cloud agent works at the top, but the checks were named where the user stood.
            below = os.path.relpath(place.cwd, place.repo)
            await checks.run_checks(live, os.path.normpath(os.path.join(top, below)))
        finally:
            await asyncio.to_thread(worktrees.remove, folder)
        ends = [pushed.start, pushed.end] if pushed.start else []
        await live.update(checked=tip, checked_round=run.round, fetched=ends, fork=pushed.fork)
