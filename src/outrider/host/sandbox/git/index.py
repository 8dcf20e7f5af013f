"""Brings what a sandbox staged into the real index.

The private index is never copied, since git trusts an index's paths and times. Its entries are given to
`git update-index`, which checks them.
"""

import hashlib
import os
import re
import time

from outrider.core.errors import RepositoryError
from outrider.host.background_call import in_background
from outrider.host.cursor.hook_command import has_temporary_hooks
from outrider.host.files import read_if_there
from outrider.host.git.command import Git
from outrider.host.sandbox.git import detect_changes, objects, safe_copy
from outrider.host.sandbox.git.private_folder import HOOKS_FILE, real_git
from outrider.host.sandbox.git.view import Repository

_SUBMODULE = b"160000"
_NOT_CHECKED_OUT = b"S"
_EMPTY_FILES = [hashlib.new(name, b"blob 0\0").hexdigest().encode() for name in ("sha1", "sha256")]
_HOOKS_LINE = re.compile(rb"\0[^\0\t]*\t%b(?=\0)" % re.escape(HOOKS_FILE.encode()))
_LOCK_WAIT_S = 1.0
_LOCK_POLL_S = 0.02

# An index's lines, each `TAG MODE OBJECT STAGE<tab>PATH`.
_Listing = set[bytes]


class IndexChange:
    """The difference between the index at first and the private one."""

    def __init__(self, repository: Repository, real: Git) -> None:
        self._repository = repository
        self._real = real
        self._copy = safe_copy.git_in(repository.copy, repository.top)
        self._start: _Listing = set()
        self._end: _Listing = set()
        if detect_changes.was_index_written(repository) and os.path.exists(f"{repository.copy}/index"):
            with in_background(self._listing_at_start) as at_start:
                end = self._listing(self._copy)
            if end != at_start():
                self._start = _lines_of(at_start())
                self._end = _lines_of(end)
        self._paths = _paths_in(self._start ^ self._end)
        self._entries = sorted(line for line in self._end if _path_of(line) in self._paths)

    @property
    def is_empty(self) -> bool:
        return not self._paths

    def submodule_paths(self) -> list[str]:
        return [os.fsdecode(_path_of(line)) for line in self._entries if _mode_of(line) == _SUBMODULE]

    def adds_ignored_files(self) -> bool:
        """Whether it adds a file that a pattern ignores, as `git add --force` does."""
        added = self._paths.difference(_paths_in(self._start - self._end))
        if not added:
            return False
        git = real_git(self._repository.top, self._repository.real, literal_paths=False)
        asked = b"".join(b"./%b\0" % path for path in added)
        return bool(git.attempt("check-ignore", "--no-index", "-z", "--stdin", stdin=asked).stdout)

    def user_has_staged(self) -> bool:
        """Whether the real index has changed, other than by an earlier attempt to `bring` this."""
        if read_if_there(f"{self._repository.real}/index") == read_if_there(
            f"{self._repository.start}/index"
        ):
            return False
        start = self._start or _lines_of(self._listing_at_start())
        now = _without_tags(_lines_of(self._listing(self._real)))
        changed = _paths_in(now ^ _without_tags(start))
        if not changed.issubset(self._paths):
            return True
        return not changed.isdisjoint(_paths_in(now ^ _without_tags(self._end)))

    def is_locked(self) -> bool:
        """Whether another git holds the real index, and still does after a moment."""
        deadline = time.monotonic() + _LOCK_WAIT_S
        while os.path.exists(f"{self._repository.real}/index.lock"):
            if time.monotonic() > deadline:
                return True
            time.sleep(_LOCK_POLL_S)
        return False

    def bring(self) -> None:
        if self.is_empty:
            return
        self._require_contents()
        only_announced = self._only_announced()
        entries = [line for line in self._entries if _path_of(line) not in only_announced]
        no_object = b"0" * len(next(iter(self._start or self._end)).split(b" ")[2])
        removals = [b"0 %b 0\t%b" % (no_object, path) for path in sorted(self._paths)]
        self._feed([*removals, *(line[2:] for line in entries)], "update-index", "-z", "--index-info")
        not_checked_out = [_path_of(line) for line in entries if line.startswith(_NOT_CHECKED_OUT)]
        self._feed(not_checked_out, "update-index", "--skip-worktree", "-z", "--stdin")
        from_input = ("--pathspec-from-file=-", "--pathspec-file-nul")
        self._feed(sorted(only_announced), "add", "--intent-to-add", "--force", *from_input)
        # Until it knows the files' times, every `git status` of ours would read them.
        self._real.attempt("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")

    def is_all_in_files(self) -> bool:
        """Whether the work tree holds all that it stages."""
        return self.is_empty or self._paths.isdisjoint(self._unlike_files())

    def as_tree(self) -> str:
        """Write the private index as a tree of the real repository. Returns nothing if it has conflicts."""
        into_real = {"GIT_OBJECT_DIRECTORY": f"{self._repository.common}/objects"}
        git = safe_copy.git_in(self._repository.copy, self._repository.top, **into_real)
        return git.ask("write-tree") or ""

    def _only_announced(self) -> set[bytes]:
        """Return the changed paths that `git add --intent-to-add` put there. They are listed as empty files."""
        if not any(line.split(b" ")[2] in _EMPTY_FILES for line in self._entries):
            return set()
        return self._paths.intersection(self._unlike_files("--diff-filter=A"))

    def _unlike_files(self, *options: str) -> list[bytes]:
        return self._copy.run("diff-files", "-z", "--name-only", "--ignore-submodules", *options).split(b"\0")

    def _require_contents(self) -> None:
        files = (line for line in self._entries if _mode_of(line) != _SUBMODULE)
        ids = {line.split(b" ")[2].decode() for line in files if not line.startswith(_NOT_CHECKED_OUT)}
        if objects.present(self._real, ids) != ids:
            raise RepositoryError("The content of a staged file is missing.")

    def _feed(self, items: list[bytes], *args: str) -> None:
        if items:
            with objects.file_of(self._repository, b"".join(item + b"\0" for item in items)) as file:
                objects.run_with(self._real, *args, stdin=file)

    def _listing_at_start(self) -> bytes:
        repository = self._repository
        # A split index is read from the git folder that has its shared part.
        at_start = {"GIT_OBJECT_DIRECTORY": f"{repository.common}/objects"}
        os.makedirs(f"{repository.start}/refs", exist_ok=True)
        return self._listing(safe_copy.git_in(repository.start, repository.top, **at_start))

    def _listing(self, git: Git) -> bytes:
        """Return an index's lines, each between NULs, less what the guard does to it for its temporary hooks."""
        listing = b"\0" + git.run("ls-files", "-z", "-t", "--stage")
        if has_temporary_hooks(f"{self._repository.top}/{HOOKS_FILE}"):
            listing = _HOOKS_LINE.sub(b"", listing)
        # Outside a sparse checkout, that tag would only hide a file's changes from the user.
        return listing if self._repository.is_sparse else listing.replace(b"\0S ", b"\0H ")


def _lines_of(listing: bytes) -> _Listing:
    return set(listing.split(b"\0")[1:-1])


def _without_tags(listing: _Listing) -> _Listing:
    return {b"H" + line[1:] for line in listing}


def _paths_in(listing: _Listing) -> set[bytes]:
    return set(map(_path_of, listing))


def _path_of(line: bytes) -> bytes:
    return line.partition(b"\t")[2]


def _mode_of(line: bytes) -> bytes:
    return line.split(b" ")[1]
