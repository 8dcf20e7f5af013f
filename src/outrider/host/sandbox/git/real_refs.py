"""Moves the refs of the real repository for a sandbox, as far as that takes nothing from the user."""

import os
from collections.abc import Mapping

from outrider.host.git.command import Git
from outrider.host.sandbox.git import refs
from outrider.host.sandbox.git.note_text import quoted
from outrider.host.sandbox.git.private_folder import real_git
from outrider.host.sandbox.git.refs import Head, LogEntry
from outrider.host.sandbox.git.view import Repository, View

KEPT = "refs/outrider/kept/"

# Git obeys some other refs, such as those that replace commits.
_ORDINARY = (refs.BRANCHES, "refs/tags/", "refs/notes/")
_ID_CHARS_IN_NAME = 12


class RealRefs:
    """`start` has the refs as they were at first. `rebased` is a branch that the user had begun to rewrite."""

    def __init__(self, view: View, repository: Repository, start: Mapping[str, str], rebased: str) -> None:
        self._repository = repository
        self._git = real_git(repository.top, repository.real)
        self._start = start
        self._rebased = rebased
        self._session = view.session
        self._is_all_ours = view.own and repository.real == repository.common
        self._moved = f"outrider: brought out of the sandbox {view.session}".strip()
        self._made = f"outrider: made in the sandbox {view.session}".strip()
        self._values: dict[str, str] = {}
        self._checked_out_in: dict[str, str] = {}
        listed = self._git.run(
            "for-each-ref", "--format=%(refname) %(objectname) %(worktreepath)", *_ORDINARY
        )
        for line in os.fsdecode(listed).split("\n"):
            name, _, rest = line.partition(" ")
            self._values[name], _, self._checked_out_in[name] = rest.partition(" ")
        self._head = self._read_head()

    def head(self) -> Head:
        """Return where HEAD was before anything was moved."""
        return self._head

    def _read_head(self) -> Head:
        branch = self._git.ask("symbolic-ref", "--quiet", "HEAD")
        if branch:
            return Head(branch, self._values.get(branch, ""))
        return Head("", self._git.ask("rev-parse", "--quiet", "--verify", "HEAD") or "")

    def obstacle(self, name: str, value: str, *, with_checkout: bool) -> str:
        """Return why the ref may not get that value, as a clause. It is empty if it may.

        `with_checkout` says that this checkout's HEAD and index follow.
        """
        now = self._values.get(name, "")
        if not name.startswith(_ORDINARY):
            return "it is no branch, tag or note"
        is_checked_out = bool(self._checked_out_in.get(name))
        if with_checkout and is_checked_out and name != self._head.branch:
            return "its branch is checked out elsewhere"
        if now == value:
            return ""
        if now != self._start.get(name, ""):
            return f"{quoted(refs.short(name))} moved meanwhile"
        if is_checked_out and not with_checkout:
            return "that branch is checked out"
        if now and not self._may_replace(name, now, value):
            return f"it rewrote what you had on {quoted(refs.short(name))}"
        return ""

    def holds(self, commit: str, ancestor: str) -> bool:
        return self._git.ask("merge-base", "--is-ancestor", ancestor, commit) is not None

    def _may_replace(self, name: str, old: str, new: str) -> bool:
        if self._is_all_ours or name == self._rebased:
            return True
        if name.startswith("refs/tags/"):
            return False
        return self.holds(new, old) or self._drops_only_sessions_commits(name, new)

    def _drops_only_sessions_commits(self, name: str, new: str) -> bool:
        """Whether `new` holds all that the branch had before this session's earlier runs moved it."""
        if not self._session:
            return False
        log = (
            self._git.ask("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", name, "--") or ""
        )
        for line in log.splitlines():
            commit, _, message = line.partition(" ")
            if message == self._made:
                return True
            if message != self._moved:
                return self.holds(new, commit)
        return False

    def move(self, name: str, value: str) -> str:
        """Give the ref that value. Returns why git would not, as a clause, or nothing."""
        now = self._values.get(name, "")
        if now == value:
            return ""
        message = self._moved if now else self._made
        if self._git.ask("update-ref", "--no-deref", "-m", message, name, value, now) is None:
            return "git could not write a ref of that name"
        self._values[name] = value
        return ""

    def set_head(self, target: Head) -> None:
        """Point HEAD there. It stays where it is if the target's branch could not be moved."""
        if not target.branch:
            if target.commit and target != self._head:
                self._git.run("update-ref", "--no-deref", "-m", self._moved, "HEAD", target.commit)
        elif target.branch != self._head.branch and self._values.get(target.branch, "") == target.commit:
            self._git.run("symbolic-ref", "-m", self._moved, "HEAD", target.branch)

    def keep(self, value: str) -> str:
        """Hold an object by a ref of ours, and return the ref's name."""
        name = KEPT + value[:_ID_CHARS_IN_NAME]
        self._git.run("update-ref", name, value)
        return name

    def commit(self, tree: str, parent: str, message: str) -> str:
        """Make a commit that is the same each time."""
        variables = {"GIT_DIR": self._repository.real}
        for role in ("AUTHOR", "COMMITTER"):
            variables[f"GIT_{role}_NAME"] = "Outrider"
            variables[f"GIT_{role}_EMAIL"] = "Outrider"
            variables[f"GIT_{role}_DATE"] = (
                f"@{int(os.stat(self._repository.start + '/HEAD').st_mtime)} +0000"
            )
        parents = ("-p", parent) if parent else ()
        git = Git(self._repository.top, variables=variables)
        return git.run("commit-tree", "--no-gpg-sign", "-m", message, *parents, tree).decode().strip()

    def add_stashes(self, messages: Mapping[str, str]) -> None:
        """Put each commit on the stash with its message, unless it is there."""
        if not messages:
            return
        there = (self._git.ask("rev-list", "--walk-reflogs", refs.STASH, "--") or "").split()
        for commit, message in messages.items():
            if commit not in there:
                self._git.run("update-ref", "--create-reflog", "-m", message or "stash", refs.STASH, commit)

    def add_steps(self, steps: list[LogEntry]) -> None:
        """Add to HEAD's reflog, which is how a commit that the agent left behind is found again."""
        log = f"{self._repository.real}/logs/HEAD"
        if not (steps and os.path.isfile(log)):
            return
        there = {entry.line for entry in refs.log_of(self._repository.real, "HEAD")}
        with open(log, "ab") as file:
            file.write(os.fsencode("".join(f"{step.line}\n" for step in steps if step.line not in there)))
