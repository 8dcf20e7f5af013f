"""Asks git whether a command that could lose work would lose none. What cannot be known counts as lost."""

from __future__ import annotations

import glob
import os
from typing import NamedTuple

from outrider.core.errors import OutriderError
from outrider.guard.entry.agents_git import agents_git
from outrider.guard.entry.blob_ids import ABSENT, Loss, ids_on_disk
from outrider.guard.entry.checkouts import checkout_of

_TIME_LIMIT_S = 2
_MOST_FILES = 200
_MOST_BRANCHES = 50
_MOST_MAIN_BRANCHES = 4
_MAIN_NAMES = ("main", "master", "trunk", "dev", "develop")
# Git's modes for no file, a plain file, a program and a link.
_PLAIN_MODES = ("000000", "100644", "100755", "120000")
_GENERATED_ENDINGS = ("/.last-run.json", "/next-env.d.ts", "/.DS_Store", ".tsbuildinfo", ".pyc")


class Unknown(Exception):
    """Git gave no answer, or one that cannot be judged."""


class RawDiffLine(NamedTuple):
    """One line of git's raw diff."""

    path: str
    old_mode: str
    new_mode: str
    old_id: str
    new_id: str
    status: str

    def is_of_content(self) -> bool:
        """Whether only content differs. A conflict, a submodule, or a change of mode or kind is more than that."""
        if self.old_mode not in _PLAIN_MODES or self.new_mode not in _PLAIN_MODES:
            return False
        return self.status in ("A", "D") or (self.status == "M" and self.old_mode == self.new_mode)


class FileVersion(NamedTuple):
    """The content that a file has on disk or in the index, as the ids that git may know it by."""

    path: str
    ids: set[str]


class RestorePreview(NamedTuple):
    """The files that a restore would change, and the versions of them that git could not give back."""

    changed_files: list[str]
    losses: list[Loss]


class LossQueries:
    """The repository that holds a folder. It is only read. Each method may raise Unknown."""

    def __init__(self, folder: str) -> None:
        checkout = checkout_of(os.path.realpath(folder)) if os.path.isdir(folder) else None
        if checkout is None:
            raise Unknown
        self._folder = folder
        self._top = checkout.top
        self._git = agents_git(folder, settings=("diff.relative=false",))

    def _ask(self, *args: str, stdin: str = "") -> str:
        try:
            done = self._git.attempt(*args, stdin=os.fsencode(stdin), timeout_s=_TIME_LIMIT_S)
        except (OutriderError, ValueError):
            raise Unknown from None
        if done.returncode:
            raise Unknown
        return os.fsdecode(done.stdout)

    def _changes(self, command: str, *args: str) -> list[RawDiffLine]:
        # To look into a submodule, git would obey its settings, which an agent may have written.
        options = ("--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=dirty", "-z")
        fields = self._ask(command, *options, *args).split("\0")
        pairs = zip(fields[::2], fields[1::2], strict=False)
        return [RawDiffLine(path, *about.lstrip("\n:").split()) for about, path in pairs]

    def is_commit(self, word: str) -> bool:
        kind = self._ask("cat-file", "--batch-check=%(objecttype)", stdin=f"{word}^{{commit}}\n")
        return kind == "commit\n"

    def preview_restore(self, words: list[str], source: str, *, index_too: bool) -> RestorePreview:
        """Work out what restoring the paths from the revision `source` would do. An empty `source` is the index."""
        paths = list(words)
        for word in words:
            paths += glob.glob(word, root_dir=self._folder)
        with_source = [f"--with-tree={source}"] if source else []
        listed = self._ask("ls-files", "-z", "-v", "--error-unmatch", *with_source, "--", *paths)
        # A lower-case tag marks a file whose changes git was told to overlook.
        if any(line[:1].islower() for line in listed.split("\0")):
            raise Unknown
        comparison = ("diff-index", source) if source else ("diff-files",)
        on_disk = self._changes(*comparison, "--", *paths)
        staged = self._changes("diff-index", "--cached", "HEAD", "--", *paths) if index_too else []
        changes = on_disk + staged
        if len(changes) > _MOST_FILES or not all(change.is_of_content() for change in changes):
            raise Unknown
        versions = [FileVersion(change.path, ids_on_disk(self._absolute(change.path))) for change in on_disk]
        versions += [FileVersion(change.path, {change.new_id}) for change in staged if change.status != "D"]
        changed_files = [self._absolute(change.path) for change in on_disk]
        return RestorePreview(changed_files, self._find_losses(versions, source, index_too))

    def _absolute(self, path: str) -> str:
        return os.path.join(self._top, path)

    def _find_losses(self, versions: list[FileVersion], source: str, index_too: bool) -> list[Loss]:
        """Return the versions that are on no recent branch, and nowhere else that the restore leaves alone."""
        versions = [
            version for version in versions if ABSENT not in version.ids and not _is_generated(version.path)
        ]
        if not versions:
            return []
        if any("\n" in version.path for version in versions):
            raise Unknown
        recent = ("--sort=-committerdate", f"--count={_MOST_BRANCHES}", "--format=%(objectname)")
        revisions = self._ask("for-each-ref", *recent, "refs/heads", "refs/stash").split()
        revisions += ["HEAD", source or "HEAD"]
        if not index_too:
            revisions.append(":0")  # The index.
        names = "".join(f"{revision}:{version.path}\n" for version in versions for revision in revisions)
        answers = self._ask("cat-file", "--batch-check=%(objectname)", stdin=names).split("\n")
        losses = []
        for number, version in enumerate(versions):
            start = number * len(revisions)
            ids_in_git = set(answers[start : start + len(revisions)])
            if ids_in_git.isdisjoint(version.ids):
                losses.append(Loss(self._absolute(version.path), version.ids, ids_in_git))
        return losses

    def is_merged(self, branch: str, deleted: set[str]) -> bool:
        """Whether a branch that stays has this one's commits, or a main branch has had all of its changes."""
        tip = f"refs/heads/{branch}"
        if any(_stays(ref, deleted) for ref in self._branches(f"--contains={tip}")):
            return True
        mains = [ref for ref in self._branches() if _is_main(ref) and _stays(ref, deleted)]
        return any(self._was_squashed(tip, main) for main in mains[:_MOST_MAIN_BRANCHES])

    def _branches(self, *filters: str) -> list[str]:
        listed = self._ask("for-each-ref", "--format=%(refname)", *filters, "refs/heads", "refs/remotes")
        return listed.split()

    def _was_squashed(self, tip: str, main: str) -> bool:
        """Whether every file that the branch changed has since been on `main` just as the branch leaves it."""
        base = self._ask("merge-base", main, tip).strip()
        wanted = {(change.path, change.new_id) for change in self._changes("diff-tree", "-r", base, tip)}
        if not 0 < len(wanted) <= _MOST_FILES:
            return False
        paths = [f":(top,literal){path}" for path, _ in wanted]
        since = self._changes("log", "--format=", "--no-show-signature", f"{tip}..{main}", "--", *paths)
        return wanted <= {(change.path, change.new_id) for change in since}


def _stays(ref: str, deleted: set[str]) -> bool:
    """Whether the branch can be counted on to be there after the command."""
    # A remote's other branches may be gone already, and the next fetch would drop them.
    if ref.startswith("refs/remotes/"):
        return _is_main(ref)
    return ref.removeprefix("refs/heads/") not in deleted


def _is_main(ref: str) -> bool:
    # The name follows `refs/remotes/REMOTE/` or `refs/heads/`.
    prefix_parts = 3 if ref.startswith("refs/remotes/") else 2
    name = ref.split("/", prefix_parts)[-1]
    return name in _MAIN_NAMES or name == "HEAD"


def _is_generated(path: str) -> bool:
    """Whether it is a file that a test runner or a compiler rewrites all the time, and that nobody edits."""
    return f"/{path}".endswith(_GENERATED_ENDINGS)
