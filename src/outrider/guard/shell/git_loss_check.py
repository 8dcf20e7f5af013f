"""Asks git whether a command that could lose work would lose none. What cannot be known counts as lost."""

from __future__ import annotations

import glob
import os
from typing import NamedTuple

from outrider.core.errors import OutriderError
from outrider.guard.entry.checkouts import checkout_of
from outrider.guard.entry.file_versions import ABSENT, Loss, ids_on_disk
from outrider.host.git import Git

_TIME_LIMIT_S = 2
_MOST_FILES = 200
_MOST_BRANCHES = 50
_MAIN_NAMES = ("main", "master", "trunk", "dev", "develop")
_PLAIN_MODES = ("000000", "100644", "100755", "120000")
_TOOLS_RECORDS = ("/.last-run.json", "/next-env.d.ts", "/.DS_Store", ".tsbuildinfo", ".pyc")


class Unknown(Exception):
    """Git gave no answer, or one that cannot be judged."""


class Change(NamedTuple):
    """One line of git's raw diff."""

    path: str
    old_mode: str
    new_mode: str
    old_id: str
    new_id: str
    status: str

    def is_of_content(self) -> bool:
        """Not a conflict, a submodule, or a change of mode or kind, which no content accounts for."""
        if self.old_mode not in _PLAIN_MODES or self.new_mode not in _PLAIN_MODES:
            return False
        return self.status in ("A", "D") or (self.status == "M" and self.old_mode == self.new_mode)


class Repository:
    """Only reads. Each method raises Unknown."""

    def __init__(self, folder: str) -> None:
        checkout = checkout_of(os.path.realpath(folder)) if os.path.isdir(folder) else None
        if checkout is None:
            raise Unknown
        self._folder = folder
        self._top = checkout.top
        self._git = Git(folder, settings=("diff.relative=false",))

    def _ask(self, *args: str, stdin: str = "") -> str:
        try:
            done = self._git.attempt(*args, stdin=os.fsencode(stdin), timeout_s=_TIME_LIMIT_S)
        except (OutriderError, ValueError):
            raise Unknown from None
        if done.returncode:
            raise Unknown
        return os.fsdecode(done.stdout)

    def _changes(self, command: str, *args: str) -> list[Change]:
        fields = self._ask(command, "--raw", "--no-abbrev", "--no-renames", "-z", *args).split("\0")
        pairs = zip(fields[::2], fields[1::2], strict=False)
        return [Change(path, *about.lstrip("\n:").split()) for about, path in pairs]

    def is_commit(self, word: str) -> bool:
        kind = self._ask("cat-file", "--batch-check=%(objecttype)", stdin=f"{word}^{{commit}}\n")
        return kind == "commit\n"

    def restoring(self, words: list[str], source: str, *, index_too: bool) -> tuple[list[str], list[Loss]]:
        """The files that restoring these paths would change, and the versions that git could not give back.

        An empty `source` is the index.
        """
        paths = [*words, *(name for word in words for name in glob.glob(word, root_dir=self._folder))]
        with_source = [f"--with-tree={source}"] if source else []
        listed = self._ask("ls-files", "-z", "-v", "--error-unmatch", *with_source, "--", *paths)
        # A lower-case tag marks a file whose changes git was told to overlook.
        if any(line[:1].islower() for line in listed.split("\0")):
            raise Unknown
        comparison = ("diff-index", source) if source else ("diff-files",)
        changes = self._changes(*comparison, "--", *paths)
        staged = self._changes("diff-index", "--cached", "HEAD", "--", *paths) if index_too else []
        if len(changes) + len(staged) > _MOST_FILES:
            raise Unknown
        if not all(change.is_of_content() for change in changes + staged):
            raise Unknown
        changed = [os.path.join(self._top, change.path) for change in changes]
        versions = [(change.path, ids_on_disk(file)) for change, file in zip(changes, changed, strict=True)]
        versions += [(change.path, {change.new_id}) for change in staged if change.status != "D"]
        return changed, self._losses(versions, source, index_too)

    def _losses(self, versions: list[tuple[str, set[str]]], source: str, index_too: bool) -> list[Loss]:
        versions = [(path, ids) for path, ids in versions if ABSENT not in ids and not _is_tools_record(path)]
        if not versions:
            return []
        if any("\n" in path for path, _ in versions):
            raise Unknown
        recent = ("--sort=-committerdate", f"--count={_MOST_BRANCHES}", "--format=%(objectname)")
        keepers = self._ask("for-each-ref", *recent, "refs/heads", "refs/stash").split()
        keepers += ["HEAD", source or "HEAD", *([] if index_too else [":0"])]
        names = "".join(f"{keeper}:{path}\n" for path, _ in versions for keeper in keepers)
        answers = self._ask("cat-file", "--batch-check=%(objectname)", stdin=names).split("\n")
        losses = []
        for number, (path, ids) in enumerate(versions):
            kept = set(answers[number * len(keepers) :][: len(keepers)])
            if not kept & ids:
                losses.append(Loss(os.path.join(self._top, path), ids, kept))
        return losses

    def is_merged(self, branch: str, doomed: set[str]) -> bool:
        """Whether a branch that stays has this one's commits, or a main branch has had all of its changes."""
        tip = f"refs/heads/{branch}"
        if any(self._stays(ref, doomed) for ref in self._branches(f"--contains={tip}")):
            return True
        mains = [ref for ref in self._branches() if _is_main(ref) and self._stays(ref, doomed)]
        return any(self._was_squashed(tip, main) for main in mains[:4])

    def _branches(self, *filters: str) -> list[str]:
        listed = self._ask("for-each-ref", "--format=%(refname)", *filters, "refs/heads", "refs/remotes")
        return listed.split()

    @staticmethod
    def _stays(ref: str, doomed: set[str]) -> bool:
        """A remote's other branches may be gone already, and the next fetch would drop them."""
        if ref.startswith("refs/remotes/"):
            return _is_main(ref)
        return ref.removeprefix("refs/heads/") not in doomed

    def _was_squashed(self, tip: str, main: str) -> bool:
        """Whether each file that the branch changed has since been on `main` just as the branch leaves it."""
        base = self._ask("merge-base", main, tip).strip()
        wanted = {(each.path, each.new_id) for each in self._changes("diff-tree", "-r", base, tip)}
        if not 0 < len(wanted) <= _MOST_FILES:
            return False
        paths = [f":(top,literal){path}" for path, _ in wanted]
        since = self._changes("log", "--format=", "--no-show-signature", f"{tip}..{main}", "--", *paths)
        return wanted <= {(each.path, each.new_id) for each in since}


def _is_main(ref: str) -> bool:
    name = ref.split("/", 3 if ref.startswith("refs/remotes/") else 2)[-1]
    return name in _MAIN_NAMES or name == "HEAD"


def _is_tools_record(path: str) -> bool:
    """A file that a test runner or a compiler rewrites each time, and that no person edits."""
    return f"/{path}".endswith(_TOOLS_RECORDS)
