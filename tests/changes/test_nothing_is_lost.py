"""A seeded state machine for the promise that no work is destroyed.

A user, an agent's edits and its scripts write lines that are all different, among every command that moves or
removes work. After each step, every line is on disk, can be brought back, or was discarded knowingly. "Can be
brought back" is tried on the spot: the opposite command must restore every byte.

OUTRIDER_FAULTS=long runs many more seeds.
"""

import itertools
import os
import random
import shlex
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import outrider
from outrider.testing import delete, edit, shell
from tests.support import git
from tests.trees import commit, nest, sh, state, strip_outputs, write

SEEDS = range(60 if os.environ.get("OUTRIDER_FAULTS") == "long" else 4)
STEPS = 30
AT_THE_START = ("a.txt", "deep/b.txt", "notes.nb", "dos.crlf", "mine.local", "private/c.txt", "nested/d.txt")
NAMES = (*AT_THE_START, "new.txt", "new.nb", "new.local", "private/new.txt", "nested/new.txt")
STAGE = "git add -A -- . ':!nested'"
PRUNE = "git reflog expire --expire=now HEAD main; git gc -q --prune=now"
GIT_WORK = (
    STAGE,
    f"{STAGE}; git commit -q --allow-empty -m More",
    f"git commit -qa --amend --allow-empty -m Again; {PRUNE}",
)
REFUSALS = (outrider.Conflict, outrider.NeedsConfirmation)


def lines_in(folder):
    contents = (found[0] for found in state(folder).values() if isinstance(found, tuple))
    return {line for content in contents for line in content.decode().splitlines() if "#" in line}


def files_in(folder):
    return {name: found for name, found in state(folder).items() if found is not True}


class Work:
    """A session, and the lines that only it can give back."""

    def __init__(self, session, tree):
        self.session = session
        self.tree = tree
        self.holds = set()


class Machine:
    def __init__(self, seed, repo, agent, client, stores, monkeypatch):
        self.random = random.Random(seed)
        self.repo = repo
        self.agent = agent
        self.client = client
        self.stores = stores
        self.monkeypatch = monkeypatch
        self.numbers = itertools.count()
        self.works = []
        self.written = set()
        self.discarded = set()
        # The user's lines in their own tree, of which no agent has removed or moved any copy.
        self.untouched = set()
        self.done = Counter()

    def set_up(self):
        strip_outputs(self.repo)
        with open(self.repo / ".gitattributes", "a") as file:
            file.write("*.crlf text\n")
        commit(self.repo, **{".gitignore": "*.local\nprivate/\n"})
        texts = {name: self.text(name, [self.line(name, "user") for _ in range(9)]) for name in AT_THE_START}
        commit(self.repo, **{name: text for name, text in texts.items() if not name.startswith("nested/")})
        nest(self.repo, "nested", **{"d.txt": texts["nested/d.txt"]})
        self.untouched = set(self.written)

    def step(self):
        weights = {
            self.user_edits: 4,
            self.user_uses_git: 2,
            self.user_moves_the_repository: 0.5,
            self.agent_runs: 6,
            self.gc: 1,
        }
        if self.works:
            weights |= {self.undo: 5, self.rm: 1.5}
        if any(work.tree for work in self.works):
            weights |= {self.apply: 5, self.unapply: 2, self.user_makes_the_agents_fix: 1}
        (action,) = self.random.choices(list(weights), list(weights.values()))
        print(action.__name__)
        action()
        self.check()

    def check(self):
        in_my_tree = lines_in(self.repo)
        assert self.untouched - in_my_tree == set()
        on_disk = in_my_tree.union(*(lines_in(work.tree) for work in self.works if work.tree))
        held = set().union(*(work.holds for work in self.works))
        assert self.written - on_disk - held - self.discarded == set()
        if away := held - on_disk - self.discarded:
            stored = self.stored()
            assert {line for line in away if line.encode() not in stored} == set()

    def stored(self):
        listing = ["git", "cat-file", "--batch-all-objects", "--batch"]
        return b"".join(
            subprocess.check_output(
                listing, cwd=store, env=os.environ | {"GIT_ALTERNATE_OBJECT_DIRECTORIES": "pinned"}
            )
            for store in self.stores.iterdir()
        )

    # Writing

    def line(self, name, who):
        is_output = name.endswith(".nb") and self.random.random() < 0.5
        line = f"{'out: ' if is_output else ''}{who} #{next(self.numbers)}."
        self.written.add(line)
        return line

    def text(self, name, lines):
        line_end = "\r\n" if name.endswith(".crlf") else "\n"
        return "".join(line + line_end for line in lines)

    def changed(self, folder, name, who):
        """The file's lines with one inserted or replaced."""
        lines = (folder / name).read_text().splitlines() if (folder / name).exists() else []
        at = self.random.randint(0, len(lines))
        lines[at : at + self.random.choice((0, 0, 1))] = [self.line(name, who)]
        return lines

    def user_writes(self, folder, name, lines):
        before = lines_in(folder)
        write(folder, {name: self.text(name, lines)})
        after = lines_in(folder)
        self.discarded |= before - after
        if folder == self.repo:
            self.untouched = (self.untouched | (after - before)) & after
        else:
            self.untouched -= before - after

    def user_edits(self):
        folder = self.random.choice([self.repo, self.repo, *(work.tree for work in self.works if work.tree)])
        name = self.random.choice(NAMES)
        self.user_writes(folder, name, self.changed(folder, name, "user"))

    def user_makes_the_agents_fix(self):
        tree, name = self.worktree().tree, self.random.choice(("a.txt", "deep/b.txt"))
        if (tree / name).exists():
            mine = set(self.untouched)
            self.user_writes(self.repo, name, (tree / name).read_text().splitlines())
            # A line that the agent wrote is still its own to take back, if an apply has brought it before.
            self.untouched &= mine

    def user_uses_git(self):
        sh(self.repo, self.random.choice(GIT_WORK))

    def user_moves_the_repository(self):
        self.repo = self.repo.rename(self.repo.with_name(f"moved-{next(self.numbers)}"))
        self.monkeypatch.chdir(self.repo)
        for work in self.works:
            work.session.changes()

    def agent_runs(self):
        if len(self.works) < 3 and (not self.works or self.random.random() < 0.4):
            session = self.client.create_session(worktree=self.random.random() < 0.6, unguarded=True)
            self.works.append(Work(session, session.known.worktree and Path(session.known.worktree)))
            work = self.works[-1]
        else:
            work = self.random.choice(self.works)
        folder = work.tree or self.repo
        written_before = set(self.written)
        self.agent.play([self.agents_step(folder, name) for name in self.random.sample(NAMES, 3)])
        before, lines_before = files_in(folder), lines_in(folder)
        try:
            result = work.session.send("Go").wait()
        except outrider.ConversationLost:  # Cursor keeps a chat by its folder, which has moved.
            result = None
        if result is None or result.status != "completed":
            assert files_in(folder) == before
            self.written = written_before
            return
        removed = lines_before - lines_in(folder)
        work.holds |= removed
        self.untouched -= removed
        if files_in(folder) != before:
            self.there_and_back(folder, before, lambda: work.session.undo(all=True), work.session.undo)
        self.done["run"] += 1

    def agents_step(self, folder, name):
        how = self.random.choices(("edit", "script", "overwrite", "delete", "rename"), (5, 3, 1, 1, 1))[0]
        if how in ("delete", "rename") and (folder / name).exists():
            self.untouched -= set((folder / name).read_text().splitlines())
            return delete(name) if how == "delete" else shell(f"mv {name} {name}.{next(self.numbers)}")
        lines = [self.line(name, "agent")] if how == "overwrite" else self.changed(folder, name, "agent")
        if how == "edit":
            return edit(name, self.text(name, lines))
        return shell(
            f"mkdir -p ./{os.path.dirname(name)}; printf %s {shlex.quote(self.text(name, lines))} > {name}"
        )

    # Moving and removing

    def worktree(self):
        return self.random.choice([work for work in self.works if work.tree])

    def maybe(self, chance=0.3):
        return self.random.random() < chance

    def there_and_back(self, folder, there, going, returning):
        here = files_in(folder)
        going()
        assert files_in(folder) == there
        returning()
        assert files_in(folder) == here

    def moved(self, work, folder, move):
        """The files from before a move that changed any. One that is refused changes none."""
        before, lines_before = files_in(folder), lines_in(folder)
        try:
            self.done[move().action] += 1
        except REFUSALS as refusal:
            print(" ", refusal)
            self.done["refused"] += 1
            assert files_in(folder) == before
        work.holds |= lines_before - lines_in(folder)
        return before if files_in(folder) != before else None

    def undo(self):
        work = self.random.choice(self.works)
        folder, all_runs = work.tree or self.repo, self.maybe()
        choices = self.random.choice([{}, {"all": True}, {"edits_only": True}]) | {"keep_mine": self.maybe()}
        print(" ", all_runs, choices)
        was_undone = self.undone_runs(work)
        before = self.moved(work, folder, lambda: work.session.undo(all_runs=all_runs, **choices))
        # The opposite of an undo that went on from an earlier one takes back both.
        if before and self.undone_runs(work) > was_undone and not (all_runs and was_undone):
            opposite = lambda: work.session.undo(all_runs=all_runs)  # noqa: E731
            repeat = lambda: work.session.undo(all_runs=all_runs, **choices)  # noqa: E731
            self.there_and_back(folder, before, opposite, repeat)

    def undone_runs(self, work):
        runs = {event.run for event in work.session.events()}
        return {run for run in runs if outrider.Run(self.client.pool, run).status().undone}

    def apply(self):
        work = self.worktree()
        choices = {"all": self.maybe(0.2), "ignored": self.maybe(), "keep_mine": self.maybe()}
        print(" ", choices)
        if before := self.moved(work, self.repo, lambda: work.session.apply(**choices)):
            self.there_and_back(
                self.repo, before, work.session.unapply, lambda: work.session.apply(**choices)
            )

    def unapply(self):
        work, keep_mine = self.worktree(), self.maybe()
        self.moved(work, self.repo, lambda: work.session.unapply(keep_mine=keep_mine))

    def rm(self):
        work, force = self.random.choice(self.works), self.maybe(0.2)
        in_worktree = lines_in(work.tree) if work.tree else set()
        try:
            work.session.rm(force=force)
        except outrider.NeedsConfirmation as refusal:
            print(" ", refusal)
            self.done["kept"] += 1
        else:
            self.forget(work)
            self.discarded |= in_worktree if force else set()

    def gc(self):
        before = 2**33 if self.maybe() else None
        gone = {each.id for each in self.client.gc(before=before, dry_run=False).sessions}
        for work in [work for work in self.works if work.session.id in gone]:
            self.forget(work)

    def forget(self, work):
        """Removing a session gives up its undo and its unapply."""
        self.works.remove(work)
        self.discarded |= work.holds
        self.done["removed"] += 1


@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", SEEDS)
def test_every_line_is_on_disk_or_can_be_brought_back(seed, repo, agent, client, home, monkeypatch):
    machine = Machine(seed, repo, agent, client, home / "outrider" / "contents", monkeypatch)
    machine.set_up()
    for _ in range(STEPS):
        machine.step()
    assert machine.done["run"]
    assert git(machine.repo, "stash", "list") == ""
