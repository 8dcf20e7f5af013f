"""What a run on Cursor's machine changed. Git says, where the agent's branch can be fetched."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from outrider.core.errors import OutriderError
from outrider.core.events import note
from outrider.core.wording import one_line
from outrider.host.git import fetch as git_fetch
from outrider.host.git.fetch import FETCH_LIMIT_S, Remote
from outrider.host.git.threads import in_thread
from outrider.host.snapshots import Snapshots
from outrider.sessions.changes import edit_events, net_change
from outrider.sessions.changes.final_changes import Ending
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import RunRow

# A run can do without the remote, so it does not wait long for it.
_PATIENCE_S = 10
_HASTE_S = 3  # Before the message is sent, and after a stop.

_FROM_EDITS = "The files listed are the agent's edits on Cursor's machine; shell changes there are missed."
_SINCE_EARLIER = "The files listed include those of an earlier run, after which the branch was not fetched."


class Pushed(NamedTuple):
    """An agent's branch, as it was fetched."""

    tip: str  # A commit. The others are snapshots.
    end: str
    fork: str | None  # None if the agent pushed to the very branch that it started from.
    start: str | None  # The branch before this run; None if that is unknown.


def fetch(
    remote: Remote, snapshots: Snapshots, branch: str, first: RunRow, timeout_s: float = FETCH_LIMIT_S
) -> tuple[str, str, str]:
    """Blocks. The branch's tip, and snapshots of where it forked and of that tip. `first` is the session's."""
    tip, trunk = remote.fetch([branch, _starting_branch(first)], timeout_s)
    fork = remote.git.run("merge-base", tip, trunk).decode().strip()
    return tip, snapshots.of_commit(fork), snapshots.of_commit(tip)


def _starting_branch(first: RunRow) -> str:
    repository = first.prepared.get("create", {}).get("repos", [{}])[0]
    return repository.get("startingRef") or "HEAD"


class Branch:
    """The branch of one live run's agent."""

    def __init__(self, store: Store, live: LiveRun, snapshots: Snapshots) -> None:
        self._store = store
        self._live = live
        self._run = live.run
        self._snapshots = snapshots

    async def tip_before_run(self) -> str | None:
        """The commit that a follow-up starts from. What was pushed before it, by anyone, is not its change."""
        earlier = self._earlier_runs()
        if not earlier:
            return None

        def ask() -> str | None:
            with self._remote() as remote:
                return remote.tip(str(earlier[-1].branch), _HASTE_S)

        try:
            return await in_thread(ask)
        except OutriderError:
            return None

    async def pushed(self, branch: str, timeout_s: float = FETCH_LIMIT_S) -> Pushed:
        """Fetch the branch, or raise RepositoryError."""
        first, earlier = self._store.runs_of(self._run.session)[0], self._earlier_runs()

        def look() -> Pushed:
            with self._remote() as remote:
                snapshots = self._snapshots.of_work_tree(remote.top)
                tip, fork, end = fetch(remote, snapshots, branch, first, timeout_s)
                start = self._run.branch_start
                is_fetched = start and remote.git.ask("cat-file", "-e", start) is not None
                return Pushed(
                    tip,
                    end,
                    None if branch == _starting_branch(first) else fork,
                    snapshots.of_commit(start) if start and is_fetched else None,
                )

        pushed = await in_thread(look)
        if pushed.start:
            return pushed
        start = next((run.end_snapshot for run in reversed(earlier) if run.end_snapshot), pushed.fork)
        if start and earlier and not earlier[-1].end_snapshot:
            await self._live.announce(note(_SINCE_EARLIER))
        return pushed._replace(start=start)

    async def lacks_the_run(self, pushed: Pushed) -> bool:
        """Whether the agent edited files, and its branch is just as it was before the run."""
        if not (pushed.start and await self._edited()):
            return False
        return not await in_thread(net_change.listed, self._snapshots, pushed.start, pushed.end)

    async def ending(self, branch: str | None) -> tuple[str | None, Ending]:
        """The snapshot that the run is compared with, if git could be asked, and the run's change."""
        run = self._run
        # A run that was adopted with a later one: the branch has moved on since.
        if not branch or run.prepared.get("superseded"):
            return None, await self._from_edits()
        try:
            # The files must be those of the commit that was checked.
            ends = run.fetched if run.checked_round == run.round else await self._fetch_ends(branch)
            if not ends:
                return None, await self._from_edits()
            start, end = ends
            files = await in_thread(net_change.listed, self._snapshots, start, end)
        except OutriderError as error:
            return None, await self._from_edits(error.cause)
        notes = []
        if missing := sorted(await self._edited() - {file.path for file in files}):
            named = one_line(", ".join(missing), 500)
            notes.append(f"The agent edited these too, and reverted them or did not push them: {named}")
        return start, Ending(end, files, [], notes)

    async def _fetch_ends(self, branch: str) -> list[str]:
        timeout_s = _HASTE_S if self._live.stopping.is_set() else _PATIENCE_S
        pushed = await self.pushed(branch, timeout_s)
        await self._live.update(fork=pushed.fork)
        return [pushed.start, pushed.end] if pushed.start else []

    async def _from_edits(self, why: str = "") -> Ending:
        files, _ = await edit_events.folded(self._store, self._run.number)
        notes = [f"{_FROM_EDITS} {why}".strip()] if files or why else []
        return Ending(None, files, [], notes)

    async def _edited(self) -> set[str]:
        """The repository's files that the agent's edits left changed."""
        files, _ = await edit_events.folded(self._store, self._run.number)
        return {file.path for file in files if not os.path.isabs(file.path)}

    def _earlier_runs(self) -> list[RunRow]:
        """Those that may have pushed, oldest first."""
        runs = self._store.runs_of(self._run.session)
        return [
            run for run in runs if run.number < self._run.number and run.branch and run.options.mode != "plan"
        ]

    @contextmanager
    def _remote(self) -> Iterator[Remote]:
        task = self._live.spec
        if task.place.cwd:
            yield Remote(task.place.repo)
        else:
            with git_fetch.without_checkout(task.place.repo, os.path.join(task.folder, "fetched")) as remote:
                yield remote
