"""Brings what a sandbox did in one private git folder into the real repository.

Nothing of the user's is deleted or rewritten. What cannot come in is kept under `refs/outrider/kept/`, with a note.
Each step finds out whether it has been taken already, so the whole can be repeated after a kill.
"""

import os

from outrider.host.sandbox.git import merge_state, objects, plain_files, refs, safe_copy
from outrider.host.sandbox.git.index import IndexChange
from outrider.host.sandbox.git.note_text import listed, quoted
from outrider.host.sandbox.git.private_folder import real_git
from outrider.host.sandbox.git.real_refs import RealRefs
from outrider.host.sandbox.git.refs import Head, LogEntry
from outrider.host.sandbox.git.view import Repository, View

# These say what a remote has, or serve one command while it lasts.
_NOT_WORK = (
    "refs/remotes/",
    "refs/prefetch/",
    "refs/bisect/",
    "refs/rewritten/",
    "refs/original/",
    refs.STASH,
)
_ONLY_MOVES = ("checkout:", "reset:")  # How a reflog names the steps that make no commit.


class Work:
    """What was done in one private folder. Making this changes nothing of the user's."""

    def __init__(self, view: View, repository: Repository) -> None:
        self._view = view
        self._repository = repository
        self._git = real_git(repository.top, repository.real)
        self._copy = safe_copy.of_private(repository)
        self._start_refs = refs.combined(refs.packed_in(repository.start), repository.loose_refs)
        self._start = refs.head_of(repository.head, self._start_refs)
        self._end = refs.head_of(self._copy.head, self._copy.refs) if self._copy.head else self._start
        self._start_operation = merge_state.state_of(repository.start)
        self._end_operation = merge_state.state_of(repository.private)
        self._changed_refs = {
            name: value
            for name, value in self._copy.refs.items()
            if value != self._start_refs.get(name)
            and not name.startswith(_NOT_WORK)
            and not value.startswith(refs.SYMBOLIC)
        }
        self._changed_refs |= self._detached_in_new_worktrees()
        self._stashes = self._new_entries(refs.STASH)
        self._steps = self._new_entries("HEAD")
        self._notes: list[str] = []
        self.index = IndexChange(repository, self._git)

    def bring(self) -> list[str]:
        """Bring it in, and return notes for the user."""
        if not (self._moves_checkout() or self._changed_refs or self._stashes or self._copy.object_files):
            return self._notes_on_deleted()
        objects.bring(self._repository, self._copy, self._git)
        self._drop_what_is_missing()
        real = RealRefs(self._view, self._repository, self._start_refs, self._finished_rebase_of())
        self._bring_stashes(real)
        of_checkout = (self._start.branch, self._end.branch) if self._moves_checkout() else ()
        for name in sorted(self._changed_refs.keys() - of_checkout):
            self._bring_ref(real, name)
        if not self._moves_checkout():
            real.add_steps(self._steps)
        elif obstacle := self._obstacle(real):
            self._keep_checkout(real, obstacle)
        else:
            self._move_checkout(real)
        return [*self._notes, *self._notes_on_deleted()]

    def _moves_checkout(self) -> bool:
        is_same = self._end == self._start and self._end_operation == self._start_operation
        return not (is_same and self.index.is_empty)

    def _new_entries(self, ref: str) -> list[LogEntry]:
        known = {entry.line for entry in refs.log_of(self._repository.start, ref)}
        return [entry for entry in refs.log_of(self._repository.private, ref) if entry.line not in known]

    def _detached_in_new_worktrees(self) -> dict[str, str]:
        """Return the HEAD of each worktree that was added inside, if it is a commit made there that no ref names."""
        private = self._repository.private
        found = {}
        for name in plain_files.names_in(private, "worktrees"):
            head = refs.value_in(plain_files.read(private, f"worktrees/{name}/HEAD"))
            if not head:  # It may be a link, which must not be followed.
                continue
            steps = refs.log_of(f"{private}/worktrees/{name}", "HEAD")
            made_there = {
                step.new for step in steps if step.message and not step.message.startswith(_ONLY_MOVES)
            }
            if head in made_there and head not in self._copy.refs.values():
                found[f"worktrees/{name}/HEAD"] = head
        return found

    def _drop_what_is_missing(self) -> None:
        """Forget the refs and log entries that name no object, and make sure that the others are whole."""
        logged = {end for entry in (*self._stashes, *self._steps) for end in (entry.old, entry.new)}
        there = objects.present(self._git, {*logged, *self._changed_refs.values(), self._end.commit} - {""})
        objects.require_whole(self._git, there)
        self._changed_refs = {name: value for name, value in self._changed_refs.items() if value in there}
        self._stashes = [entry for entry in self._stashes if entry.new in there]
        self._steps = [
            entry
            for entry in self._steps
            if entry.new in there and (entry.old in there or not entry.old.strip("0"))
        ]
        if self._end.commit not in there and (self._end.commit or self._end.branch in self._start_refs):
            self._end = self._start

    def _bring_stashes(self, real: RealRefs) -> None:
        users = {entry.new for entry in refs.log_of(self._repository.start, refs.STASH)}
        stashes = {entry.new: entry.message for entry in self._stashes if entry.new not in users}
        if self._left_rebase_unfinished():
            put_aside = merge_state.of_rebase(self._end_operation, "autostash")
            stashes |= dict.fromkeys(objects.present(self._git, {put_aside} - {""}), "autostash")
        real.add_stashes(stashes)

    def _bring_ref(self, real: RealRefs, name: str, *, with_checkout: bool = False) -> None:
        value = self._changed_refs[name]
        obstacle = real.obstacle(name, value, with_checkout=with_checkout) or real.move(name, value)
        if obstacle:
            kept = real.keep(value)
            self._note(
                f"What the agent made of {quoted(refs.short(name))} is kept at {kept}, since {obstacle}."
            )

    # The checkout: HEAD, its branch, the index and an unfinished merge move together, or not at all.

    def _obstacle(self, real: RealRefs) -> str:
        """Return why the checkout cannot follow, as a clause. It is empty if it can."""
        now = real.head()
        on_the_way = (self._start.commit, self._end.commit, self._changed_refs.get(self._start.branch))
        if now.branch not in (self._start.branch, self._end.branch) or now.commit not in on_the_way:
            return "the checkout moved to another commit or branch meanwhile"
        if self.index.user_has_staged():
            return "other changes were staged meanwhile"
        operation = merge_state.state_of(self._repository.real)
        if any(content not in self._operations_with(path) for path, content in operation.items()):
            return "a merge or rebase went on there meanwhile"
        if self.index.is_locked():
            return f"another git holds {self._repository.real}/index.lock"
        if self._view.own:
            return ""
        if self._left_rebase_unfinished():
            return "it left a rebase, or a series of picks, unfinished"
        was_detached = not (self._start.branch or self._finished_rebase_of())
        if was_detached and not real.holds(self._end.commit, self._start.commit):
            return "it left the commit of your detached HEAD behind"
        return self._obstacle_to_branch(real)

    def _operations_with(self, path: str) -> tuple[bytes | None, ...]:
        return self._start_operation.get(path), self._end_operation.get(path)

    def _obstacle_to_branch(self, real: RealRefs) -> str:
        if not self._end.branch:
            return ""
        return real.obstacle(self._end.branch, self._end.commit, with_checkout=True)

    def _left_rebase_unfinished(self) -> bool:
        scripted = merge_state.scripted_part(self._end_operation)
        return bool(scripted) and scripted != merge_state.scripted_part(self._start_operation)

    def _finished_rebase_of(self) -> str:
        """Return the branch whose rebase the user began and the agent ended, or nothing."""
        if merge_state.scripted_part(self._end_operation):
            return ""
        return merge_state.of_rebase(self._start_operation, "head-name")

    def _move_checkout(self, real: RealRefs) -> None:
        target = Head("", self._end.commit) if self._obstacle_to_branch(real) else self._end
        self.index.bring()
        real.add_steps(self._steps)
        for name in self._changed_refs.keys() & {self._start.branch, self._end.branch}:
            self._bring_ref(real, name, with_checkout=True)
        real.set_head(target)
        merge_state.bring(self._start_operation, self._end_operation, self._repository.real)
        if self._left_rebase_unfinished():
            self._note(
                "The agent left a rebase, or a series of picks, unfinished. Its commits so far are checked out,"
                " but git cannot continue it. `git reflog` shows where it began."
            )

    def _keep_checkout(self, real: RealRefs, obstacle: str) -> None:
        end = self._end
        for name in self._changed_refs.keys() & {self._start.branch, end.branch}:
            if name not in self._start_refs and name != self._start.branch:
                self._bring_ref(real, name)
            elif name != end.branch:
                kept = real.keep(self._changed_refs[name])
                self._note(f"What the agent made of {quoted(refs.short(name))} is kept at {kept}.")
        sentences = [
            f"The agent's files are in place, but HEAD and the index did not follow, since {obstacle}."
        ]
        if end.commit and end.commit != self._start.commit:
            kept = real.keep(end.commit)
            sentences.append(f"Its commits are at {kept}. {self._how_to_take(real, kept)}")
        if staged := self._staged_commit(real):
            sentences.append(f"What it had staged is at {real.keep(staged)}.")
        self._note(" ".join(sentences))

    def _how_to_take(self, real: RealRefs, kept: str) -> str:
        now = real.head()
        if now == self._start and now.branch == self._end.branch and not self.index.user_has_staged():
            return f"`git reset {kept}` moves your checkout there, and leaves the files as they are."
        return f"`git branch NAME {kept}` makes a branch of them, to merge or pick from."

    def _staged_commit(self, real: RealRefs) -> str:
        """Commit what is staged inside, if neither a commit nor the files hold it. `git push --mirror` sends it."""
        tree = "" if self.index.is_all_in_files() else self.index.as_tree()
        if not tree or tree == self._git.ask("rev-parse", "-q", "--verify", f"{self._end.commit}^{{tree}}"):
            return ""
        return real.commit(tree, self._end.commit, "What the agent had staged")

    def _notes_on_deleted(self) -> list[str]:
        gone = sorted(self._start_refs.keys() - self._copy.refs.keys())
        names = [refs.short(name) for name in gone if name.startswith((refs.BRANCHES, "refs/tags/"))]
        if not names:
            return []
        heading = "The agent deleted these branches or tags only in its sandbox"
        return [self._located(f"{heading}: {listed(names)}")]

    def _note(self, text: str) -> None:
        self._notes.append(self._located(text))

    def _located(self, text: str) -> str:
        if self._repository.top == self._view.top:
            return text
        return f"In {quoted(os.path.relpath(self._repository.top, self._view.top))}: {text}"
