"""Removes sessions, with their worktrees, snapshots and text.

One commit makes them vanish. What they leave is then cleared in steps, which the next daemon takes up after a kill.
"""

import asyncio
import os
import shutil
import sys
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AsyncExitStack, suppress
from typing import NamedTuple

from outrider.core.capabilities import capabilities_of
from outrider.core.errors import NeedsConfirmation, OutriderError, RepositoryError, SessionBusy, StoreError
from outrider.core.wording import command
from outrider.host import files
from outrider.host.content_store import prune
from outrider.host.git import worktrees
from outrider.host.git.stalled_commands import GitStalled
from outrider.host.git.threads import in_thread
from outrider.host.paths import cannot_write
from outrider.host.process.terminate import end_marked
from outrider.host.sandbox import leftovers
from outrider.host.workspace.folder_copy import delete_folder
from outrider.sessions.changes import unapplied_work
from outrider.sessions.intake import Intake
from outrider.sessions.store import search
from outrider.sessions.store.database import SessionFilter
from outrider.sessions.store.erasing import Eraser
from outrider.sessions.store.rows import SessionRow
from outrider.sessions.supervisor import Supervisor
from outrider.sessions.workspace import teardown_commands

_AGENT_GONE_S = 60  # By this long after its run, an idle agent has exited.

# Erases what other parts of the daemon keep of these conversations and these runs.
Forget = Callable[[Collection[str], Collection[str]], Awaitable[None]]


class Removed(NamedTuple):
    sessions: list[SessionRow]
    notes: list[str]  # Of teardowns that failed.


class SessionRemover:
    """The only way by which sessions go."""

    def __init__(self, supervisor: Supervisor, intake: Intake, forget: Forget) -> None:
        self._supervisor = supervisor
        self._intake = intake
        self._forget = forget
        self._home = supervisor.home
        self._store = supervisor.store
        self._eraser = Eraser(supervisor.store)

    @property
    def unfinished(self) -> bool:
        """Whether the files may still hold text of a removed session."""
        return os.path.exists(self._home.removing)

    async def obstacle(self, session: SessionRow, *, force: bool) -> OutriderError | None:
        """Return why the session may not be removed, if anything. `force` gives up unapplied work."""
        if self._supervisor.queue(session):
            return SessionBusy(
                f"{session.title!r} has a live run, so nothing was removed.",
                f"Stop it first with: {command('stop', session.title)}",
            )
        if force or not session.worktree:
            return None
        current = self._store.session_by_uid(session.uid)
        if current is None:
            return None
        try:
            losses = await in_thread(unapplied_work.losses, self._home, current)
        except (RepositoryError, GitStalled) as error:
            losses = [
                unapplied_work.UnappliedItem(
                    f"perhaps work that was never applied ({error.cause})", error.cure
                )
            ]
        if not losses:
            return None
        rescues = " ".join(dict.fromkeys(loss.rescue for loss in losses))
        return NeedsConfirmation(
            f"{current.title!r} has {', and '.join(loss.what for loss in losses)}, so nothing was removed.",
            f"{rescues} Or add --force to throw it away.",
        )

    async def remove(
        self, sessions: Sequence[SessionRow], *, unused_since: float | None = None, force: bool = False
    ) -> Removed:
        """Remove all of these sessions, or raise and remove none.

        With `unused_since`, one that is in use, was used since then, or has an obstacle is passed over instead.
        """
        may_pass_over = unused_since is not None
        if may_pass_over:
            sessions = [session for session in sessions if not self._intake.is_locked(session.uid)]
        for session in sessions:
            self._intake.hurry(session)
        async with AsyncExitStack() as locks:
            for uid in sorted({session.uid for session in sessions}):
                await locks.enter_async_context(self._intake.locked(uid))
            if unused_since is not None:
                unused = self._store.sessions_unused_since(unused_since)
                sessions = [session for session in sessions if session.number in unused]
            sessions = await self._without_obstacles(sessions, force=force, may_pass_over=may_pass_over)
            removed = await self._tear_down(sessions, force=force, may_pass_over=may_pass_over)
            if removed.sessions:
                await self._end_idle_agents(removed.sessions)
                self._unlist(removed.sessions)
        try:
            await self._clear_up()
            await self._delete_caches(removed.sessions)
            if not self._eraser.is_store_large:
                await self._rewrite_store()
        except StoreError as error:
            cause = f"What removed sessions left has not all been cleared. {error.cause}"
            raise StoreError(cause, f"{error.cure} Then run `outrider gc --yes`.") from None
        return removed

    async def finish(self) -> None:
        """Clear all that removed sessions left, in this daemon or an earlier one."""
        await self._clear_up()
        await self._rewrite_store()

    async def unused_caches(self) -> list[str]:
        """List the folders of sandboxes' package caches whose repository has no session."""
        repos = self._store.recent_repos(outside=self._home.state, limit=sys.maxsize)
        return await asyncio.to_thread(leftovers.unused_caches, self._home, repos)

    def give_way(self) -> None:
        """Cut short the rewriting of a large store."""
        self._eraser.give_way()

    async def _without_obstacles(
        self, sessions: Sequence[SessionRow], *, force: bool, may_pass_over: bool
    ) -> list[SessionRow]:
        removable = []
        for session in sessions:
            obstacle = await self.obstacle(session, force=force)
            if obstacle is None:
                removable.append(session)
            elif not may_pass_over:
                raise obstacle
        return removable

    async def _tear_down(
        self, sessions: Sequence[SessionRow], *, force: bool, may_pass_over: bool
    ) -> Removed:
        """Run the teardown commands. Without `force`, a session for which they fail stays, to be tried again."""
        going = []
        notes = []
        for session in sessions:
            failure = ""
            if os.path.isdir(os.path.join(self._home.worktrees, session.uid)):
                last_run = self._store.shown_run(session.number)
                failure = " ".join(await teardown_commands.of_session(self._home, session, last_run))
            if not failure:
                going.append(session)
            elif force:
                going.append(session)
                notes.append(failure)
            elif may_pass_over:
                notes.append(f"{session.title!r} was kept. {failure}")
            else:
                raise NeedsConfirmation(f"Nothing was removed. {failure}", "Mend that, or add --force.")
        return Removed(going, notes)

    async def _end_idle_agents(self, sessions: Sequence[SessionRow]) -> None:
        """End each agent that outlives its run for a moment, and would save its chat after we had deleted it."""
        recent = self._store.session_uids(SessionFilter(updated_since=time.time() - _AGENT_GONE_S))
        for session in sessions:
            if session.uid in recent and capabilities_of(session.options.runtime).saves_chat_after_run:
                current = self._store.session_by_uid(session.uid)
                mark = current.conversation.details.get("run") if current else None
                if mark:
                    await asyncio.to_thread(end_marked, mark)

    def _unlist(self, sessions: Sequence[SessionRow]) -> None:
        """Make the sessions vanish. Their rows go first, so a file keeps their conversations' ids until the end."""
        conversations = self._removed_conversations()
        conversations.update(session.conversation.id or "" for session in sessions)
        files.write_whole(self._home.removing, "\n".join(conversations).encode())
        self._eraser.unlist([session.number for session in sessions])

    def _removed_conversations(self) -> set[str]:
        listed = files.read_if_there(self._home.removing) or b""
        return set(listed.decode(errors="replace").split())

    async def _clear_up(self) -> None:
        """Delete the files and the rows of the sessions that have vanished."""
        if sessions := self._eraser.unlisted_sessions():
            # Were a power cut to bring a session back, its folder must still be there.
            await self._store.flush()
            runs = self._eraser.unlisted_runs()
            await asyncio.to_thread(search.erase, self._home, runs)
            conversations = self._removed_conversations()
            conversations -= set(self._store.conversations(among=conversations))  # Another session has these.
            await self._forget(conversations, runs.values())
            await self._delete_folders(sessions.values(), runs.values())
            await self._eraser.erase(sessions)
        if self.unfinished:
            await self._eraser.shrink()

    async def _delete_folders(self, uids: Collection[str], run_ids: Collection[str]) -> None:
        for uid in uids:
            worktree_folder = os.path.join(self._home.worktrees, uid)
            if os.path.isdir(worktree_folder):
                await asyncio.to_thread(worktrees.remove, worktree_folder)
        await in_thread(prune.release, self._home, set(uids))
        folders = [os.path.join(self._home.runs, run_id) for run_id in run_ids]
        folders += [os.path.join(self._home.sessions, uid) for uid in uids]
        await asyncio.to_thread(delete_all, folders)

    async def _delete_caches(self, removed: Sequence[SessionRow]) -> None:
        """A repository's caches go with its last session."""
        theirs = {leftovers.caches_of(self._home, session.repo) for session in removed}
        if any(map(os.path.isdir, theirs)):
            await asyncio.to_thread(delete_caches, theirs.intersection(await self.unused_caches()))

    async def _rewrite_store(self) -> None:
        """Drop the last copies of removed text. A large store waits until no run is live."""
        if not self.unfinished or (self._eraser.is_store_large and self._supervisor.live):
            return
        if await self._eraser.rewrite():
            files.remove(self._home.removing)


def delete_caches(folders: Collection[str]) -> None:
    for folder in folders:
        leftovers.remove_placeholders(folder)
    delete_all(list(folders))


def delete_all(paths: Sequence[str]) -> None:
    """Delete these folders and files, without following a link. It blocks."""
    for path in paths:
        try:
            while os.path.lexists(path):
                with suppress(FileNotFoundError):  # An ended run's folder is on its way out already.
                    if os.path.isdir(path) and not os.path.islink(path):
                        delete_folder(path)  # A tool in a sandbox may have made its files read-only.
                        shutil.rmtree(path)  # This says why, if anything is left.
                    else:
                        os.unlink(path)
        except OSError as error:
            raise cannot_write(path, error) from None
