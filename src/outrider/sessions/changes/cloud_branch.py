"""Finds what a cloud run changed: from the agent's branch if that can be fetched, and else from its edits."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from outrider.core.errors import OutriderError
from outrider.core.events import note
from outrider.host.git import fetch as git_fetch
from outrider.host.git.fetch import FETCH_LIMIT_S, RemoteReader
from outrider.host.git.threads import in_thread
from outrider.host.snapshots.session_snapshots import Snapshots
from outrider.sessions.changes import edit_events, net_change
from outrider.sessions.changes.final_changes import FinalChanges
from outrider.sessions.path_lists import path_list
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import RunRow

# A run can do without the remote, so it does not wait long for it.
_TIMEOUT_S = 10
_SHORT_TIMEOUT_S = 3  # Before the message is sent, and after a stop.

_FROM_EDITS = "The files listed are the agent's edits on Cursor's machine; shell changes there are missed."
_SINCE_EARLIER = "The files listed include those of an earlier run, after which the branch was not fetched."


class Fetched(NamedTuple):
    """A branch that has been fetched."""

    tip: str  # A commit.
    fork: str  # A snapshot of where it forked.
    end: str  # A snapshot of its tip.


class Pushed(NamedTuple):
    """An agent's branch, as one run left it."""

    tip: str  # The branch's last commit.
    end: str  # A snapshot of `tip`.
    # A snapshot of where it forked. None if the agent pushed to the very branch that it started from.
    fork: str | None
    start: str | None  # A snapshot of the branch before this run; None if that is unknown.

    @property
    def start_and_end(self) -> list[str]:
        """The snapshots before and after the run, or nothing if the first is unknown."""
        return [self.start, self.end] if self.start else []


def fetch(
    remote: RemoteReader,
    snapshots: Snapshots,
    branch: str,
    first_run: RunRow,
    timeout_s: float = FETCH_LIMIT_S,
) -> Fetched:
    """Fetch the branch, with the one from which the session's first run started. It blocks."""
    tip, trunk = remote.fetch([branch, _starting_branch(first_run)], timeout_s)
    fork = remote.git.run("merge-base", tip, trunk).decode().strip()
    return Fetched(tip, snapshots.of_commit(fork), snapshots.of_commit(tip))


def _starting_branch(first_run: RunRow) -> str:
    repository = first_run.prepared.get("create", {}).get("repos", [{}])[0]
    return repository.get("startingRef") or "HEAD"


class Branch:
    """The branch of one live run's agent."""

    def __init__(self, store: Store, live: LiveRun, snapshots: Snapshots) -> None:
        self._store = store
        self._live = live
        self._run = live.run
        self._snapshots = snapshots

    async def tip_before_run(self) -> str | None:
        """Find the commit that a follow-up starts from. What anyone pushed before that is not its change."""
        earlier = self._earlier_runs()
        if not earlier:
            return None

        def ask_remote() -> str | None:
            with self._remote() as remote:
                return remote.tip(str(earlier[-1].branch), _SHORT_TIMEOUT_S)

        try:
            return await in_thread(ask_remote)
        except OutriderError:
            return None

    async def pushed(self, branch: str, timeout_s: float = FETCH_LIMIT_S) -> Pushed:
        """Fetch the branch, or raise RepositoryError."""
        first_run = self._store.runs_of(self._run.session)[0]
        earlier = self._earlier_runs()
        pushed = await in_thread(self._fetch, branch, first_run, timeout_s)
        if pushed.start:
            return pushed
        earlier_ends = [run.end_snapshot for run in earlier if run.end_snapshot]
        start = earlier_ends[-1] if earlier_ends else pushed.fork
        if start and earlier and not earlier[-1].end_snapshot:
            await self._live.announce(note(_SINCE_EARLIER))
        return pushed._replace(start=start)

    async def has_unpushed_edits(self, pushed: Pushed) -> bool:
        """Whether the agent edited files, and its branch is just as it was before the run."""
        if not (pushed.start and await self._edited_paths()):
            return False
        return not await in_thread(net_change.changed_files, self._snapshots, pushed.start, pushed.end)

    async def final_changes(self, branch: str | None) -> FinalChanges:
        """Return the run's change: from git if the branch can be fetched, and else from the agent's edits."""
        run = self._run
        # If the run was adopted together with a later one, the branch has moved on since.
        if not branch or run.prepared.get("superseded"):
            return await self._from_edits()
        try:
            # The files must be those of the commit that was checked.
            ends = (
                run.checked.branch_ends if run.is_round_checked else await self._fetch_start_and_end(branch)
            )
            if not ends:
                return await self._from_edits()
            start, end = ends
            files = await in_thread(net_change.changed_files, self._snapshots, start, end)
        except OutriderError as error:
            return await self._from_edits(error.cause)
        notes = []
        unpushed = await self._edited_paths() - {file.path for file in files}
        if unpushed:
            named = path_list(sorted(unpushed))
            notes.append(f"The agent edited these too, and reverted them or did not push them: {named}")
        return FinalChanges(files, start, end, notes=notes)

    def _fetch(self, branch: str, first_run: RunRow, timeout_s: float) -> Pushed:
        with self._remote() as remote:
            snapshots = self._snapshots.of_work_tree(remote.top)
            fetched = fetch(remote, snapshots, branch, first_run, timeout_s)
            start = None
            start_commit = self._run.branch_start
            if start_commit and remote.git.ask("cat-file", "-e", start_commit) is not None:
                start = snapshots.of_commit(start_commit)
        fork = None if branch == _starting_branch(first_run) else fetched.fork
        return Pushed(fetched.tip, fetched.end, fork, start)

    async def _fetch_start_and_end(self, branch: str) -> list[str]:
        timeout_s = _SHORT_TIMEOUT_S if self._live.stopping.is_set() else _TIMEOUT_S
        pushed = await self.pushed(branch, timeout_s)
        async with self._live.changing() as run:
            run.fork = pushed.fork
        return pushed.start_and_end

    async def _from_edits(self, why: str = "") -> FinalChanges:
        files, _ = await edit_events.net_edits(self._store, self._run.number)
        notes = [f"{_FROM_EDITS} {why}".strip()] if files or why else []
        return FinalChanges(files, notes=notes)

    async def _edited_paths(self) -> set[str]:
        """Return the repository's files that the agent's edits left changed."""
        files, _ = await edit_events.net_edits(self._store, self._run.number)
        return {file.path for file in files if not os.path.isabs(file.path)}

    def _earlier_runs(self) -> list[RunRow]:
        """Return the earlier runs that may have pushed, oldest first."""
        earlier = [run for run in self._store.runs_of(self._run.session) if run.number < self._run.number]
        return [run for run in earlier if run.branch and run.options.mode != "plan"]

    @contextmanager
    def _remote(self) -> Iterator[RemoteReader]:
        spec = self._live.spec
        if spec.location.cwd:
            yield RemoteReader(spec.location.repo)
        else:
            with git_fetch.without_checkout(
                spec.location.repo, os.path.join(spec.folder, "fetched")
            ) as remote:
                yield remote
