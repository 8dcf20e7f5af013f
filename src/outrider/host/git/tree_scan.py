"""Turns a work tree into a git tree, at little more than the cost of `git status`.

The tree is HEAD's, edited wherever `git status` reports a change. The user's index is only read: the files that
differ from it are hashed through a small index of our own, so that filters, line endings and modes come out
as they would from `git add`.
"""

import contextlib
import os
import stat
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import groupby

from outrider.core.diff.parse import split_by_file
from outrider.core.errors import RepositoryError
from outrider.host.background_call import in_background
from outrider.host.cursor.hook_command import has_temporary_hooks
from outrider.host.git.command import Git
from outrider.host.git.merge import SUBMODULE_MODE, without_stage

_SETTINGS = (
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "diff.orderFile=/dev/null",
    "index.sparse=false",
)
_STATUS = (
    *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
    *("--untracked-files=all", "--ignored=matching", "--ignore-submodules=dirty"),
)
_ATTEMPTS = 4
# fast-import searches a folder anew for each path. Past this many, building a whole index is quicker.
_MAX_FAST_IMPORT_EDITS = 1000
# The kinds of line in `git status --porcelain=v2`.
_CHANGED = b"1"
_UNMERGED = b"u"
_IGNORED = b"!"
_UNTRACKED = b"?"
# How `git ls-files -v --stage` starts the line of an ordinary file, an ordinary link and an unmerged path.
_UNFLAGGED = (b"H 10", b"H 12", b"M")
_SKIP_WORKTREE_TAGS = (b"S", b"s")

# Each path's `MODE OBJECT`, which is empty for an absent file.
_Entries = dict[bytes, bytes]


class TreeScan:
    """One reading of the work tree at `top`, which notes the paths that it leaves out. A folder ends with a slash.

    `index` is a file of ours. If an earlier scan left it, untracked files are not hashed again.
    `variables` can send the new objects to another folder. With `under`, the tree holds only that folder.
    `withhold` is asked whether to leave out each untracked file. `hash_without_git` is given the files to hash and
    their entries in the index, and returns the entries of those that git need not read.
    """

    def __init__(
        self,
        top: str,
        index: str,
        *,
        variables: Mapping[str, str] | None = None,
        under: str = "",
        withhold: Callable[[bytes], bool] | None = None,
        hash_without_git: Callable[[list[bytes], _Entries], _Entries] | None = None,
    ) -> None:
        shared = {"GIT_LITERAL_PATHSPECS": "1", "GIT_NO_REPLACE_OBJECTS": "1", **(variables or {})}
        self._user_git = Git(top, variables=shared, settings=_SETTINGS)
        self._own_git = _git_with_index(top, index, shared)
        self._whole_index_git = _git_with_index(top, f"{index}.whole", shared)
        self._index = index
        self._top = os.fsencode(top)
        self._under = under
        self._pathspec = ("--", under) if under else ()
        self._withhold = withhold
        self._hash_without_git = hash_without_git
        self._real_folders = {b"": True}  # Whether each path is a folder, reached through no link.
        self._staged: _Entries = {}  # The changes since HEAD that the user's index has just as they are on disk.
        self._to_hash: set[bytes] = set()  # The paths whose content on disk may differ from the index.
        self._indexed: _Entries = {}  # What the user's index has for those paths.

        self.head = ""
        self.plain = False  # Whether the user's index has no flagged entry and no submodule.
        self.hashed: _Entries = {}
        self.ignored: set[bytes] = set()
        self.unignored: set[bytes] = (
            set()
        )  # The part of `ignored` that stays out only for being `once_ignored`.
        self.nested: set[bytes] = set()
        self.unreadable: set[bytes] = set()
        self.withheld: set[bytes] = set()

    def tree(self, once_ignored: set[bytes] | None = None, *, plain: bool = False) -> str:
        """Build the tree and return its id. Untracked files at or below `once_ignored` stay out.

        `plain` skips a listing of the user's index. Pass an earlier scan's `plain` if the index has not changed since.
        """
        # `git status` skips entries flagged assume-unchanged or skip-worktree, so the index is listed meanwhile.
        with in_background((lambda: b"") if plain else self._list_unless_plain) as listing:
            self._read_status(once_ignored or set())
        self.plain = not listing()
        self._note_flagged(listing())
        base = self._user_git.ask("rev-parse", "-q", "--verify", f"{self.head}:{self._under}")
        return self.edit_tree(base, self._under, self._staged | self._hash(self._to_hash))

    def add_newly_ignored(self, earlier: str, tree: str) -> str:
        """Return `tree`, with the files of the tree `earlier` that it lacks only because git now ignores them."""
        if not self.ignored:
            return tree
        lost = self._own_git.run("diff-tree", "-r", "-z", "--name-only", "--diff-filter=D", earlier, tree)
        hashed = self._hash({path for path in lost.split(b"\0") if covering_path(path, self.ignored)})
        return self.edit_tree(tree, "", {path: entry for path, entry in hashed.items() if entry})

    def check_out(self, entries: _Entries, folder: str) -> None:
        """Write these files below `folder`, through the filters that a checkout would use."""
        self._own_git.run("update-index", "-z", "--index-info", stdin=_index_info(entries))
        self._own_git.run("checkout-index", "--all", f"--prefix={folder}/")

    def _list_unless_plain(self) -> bytes:
        """List the user's index, or return nothing if it has only unflagged files and links."""
        listing = b"\0" + self._user_git.run("ls-files", "-z", "-v", "--stage", *self._pathspec)
        return b"" if _all_plain(listing) else listing

    def _read_status(self, once_ignored: set[bytes]) -> None:
        """Run `git status`, and sort the paths that it reports."""
        done = self._user_git.attempt(*_STATUS, *self._pathspec)
        for line in self._user_git.checked(done).split(b"\0")[:-1]:
            kind = line[:1]
            rest = line[2:]
            if kind == _CHANGED:
                states, _, _, index_mode, _, _, index_id, path = rest.split(b" ", 7)
                entry = _entry(index_mode, index_id)
                matches_index = states.endswith(b".")
                if matches_index and index_mode != SUBMODULE_MODE:
                    self._staged[path] = entry
                else:
                    self._note_for_hashing(path, entry)
            elif kind == _UNMERGED:
                _, _, _, our_mode, _, _, _, our_id, _, path = rest.split(b" ", 9)
                self._note_for_hashing(path, _entry(our_mode, our_id))
            elif kind == _IGNORED:
                self.ignored.add(rest)
            elif kind == _UNTRACKED:
                self._note_untracked(rest, once_ignored)
            elif rest.startswith(b"branch.oid "):
                self.head = rest.split()[1].decode()
        for warning in done.stderr.split(b"could not open directory '")[1:]:
            folder, denied, _ = warning.partition(b"': Permission denied")
            if denied:
                self.unreadable.add(folder)

    def _note_untracked(self, path: bytes, once_ignored: set[bytes]) -> None:
        if covering := covering_path(path, once_ignored):
            self.ignored.add(covering)
            self.unignored.add(covering)
        elif self._withhold and self._withhold(path):
            self.withheld.add(path)
        else:
            self._to_hash.add(path.removesuffix(b"/"))

    def _note_for_hashing(self, path: bytes, entry: bytes) -> None:
        self._to_hash.add(path)
        if entry:
            self._indexed[path] = entry

    def _note_flagged(self, listing: bytes) -> None:
        """Note for hashing the files that a flag stops git from looking at, and the submodules."""
        flagged = [line for line in listing.split(b"\0")[1:-1] if not line.startswith(_UNFLAGGED)]
        if not flagged:
            return
        is_sparse = self._user_git.ask("config", "--type=bool", "core.sparseCheckout") == "true"
        for line in flagged:
            tag = line[:1]
            summary, _, path = line[2:].partition(b"\t")
            if path.endswith(b".cursor/hooks.json") and has_temporary_hooks(
                os.fsdecode(self._top + b"/" + path)
            ):
                continue  # It holds a run's own hooks, and the index has it as it was.
            # Outside a sparse checkout's patterns, a file's absence is no deletion.
            is_left_out = is_sparse and tag in _SKIP_WORKTREE_TAGS and self._mode(path) == 0
            if not is_left_out or summary.startswith(SUBMODULE_MODE):
                self._note_for_hashing(path, without_stage(summary))

    def _hash(self, paths: set[bytes]) -> _Entries:
        """Return what the disk holds at these paths. The entry is empty where git can read no file."""
        found: _Entries = {}
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                found = self._hash_files([path for path in sorted(paths) if self._is_file(path)])
                break
            except RepositoryError:  # A file may have gone or shrunk while git was reading it.
                if not attempts_left:
                    raise
                self._real_folders = {b"": True}
        hashed = {path: found.get(path, b"") for path in paths}
        self.hashed |= hashed
        return hashed

    def _hash_files(self, files: list[bytes]) -> _Entries:
        entries = self._hash_without_git(files, self._indexed) if self._hash_without_git else {}
        return entries | self._hash_with_git([path for path in files if path not in entries])

    def _hash_with_git(self, files: list[bytes]) -> _Entries:
        if not files:
            return {}
        # Git takes a file's mode, and whether to convert its line endings, from the entry that it replaces.
        known = {path: self._indexed[path] for path in files if path in self._indexed}
        if known:
            self._own_git.run("update-index", "-z", "--index-info", stdin=_index_info(known))
        names = b"".join(path + b"\0" for path in files)
        self._own_git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=names)
        wanted = set(files)
        entries = {}
        for line in self._own_git.run("ls-files", "-z", "--stage").split(b"\0"):
            summary, _, path = line.partition(b"\t")
            if path in wanted:
                entries[path] = without_stage(summary)
        return entries

    def edit_tree(self, base: str | None, under: str, edits: _Entries) -> str:
        """Build a tree that has the tree `base` at the folder `under`, with `edits` made, and return its id."""
        if base and not under and not edits:
            return base
        if len(edits) > _MAX_FAST_IMPORT_EDITS:
            return self._edit_tree_in_index(base, under, edits)
        lines = [b"commit refs/outrider/none", b"committer <> 0 +0000", b"data 0"]
        if base:
            lines.append(b"M 040000 %b %b" % (base.encode(), _quoted(os.fsencode(under.removesuffix("/")))))
        lines += [b"D " + _quoted(path) for path, entry in edits.items() if not entry]
        lines += [b"M %b %b" % (entry, _quoted(path)) for path, entry in edits.items() if entry]
        # `ls` prints the tree's id. The branch is then reset, so that fast-import never writes it.
        lines += [b'ls ""', b"", b"reset refs/outrider/none", b""]
        done = self._own_git.attempt("fast-import", "--quiet", "--depth=0", stdin=b"\n".join(lines))
        if done.returncode == 0:
            tree_id = done.stdout.split()[2]
            return tree_id.decode()
        # fast-import fails if an object is missing, as in a partial clone, and leaves a crash report in .git.
        if report := done.stderr.partition(b"dumping crash report to ")[2].removesuffix(b"\n"):
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(self._top, report))
        return self._edit_tree_in_index(base, under, edits)

    def _edit_tree_in_index(self, base: str | None, under: str, edits: _Entries) -> str:
        """Do the same as `edit_tree`, by building a whole index."""
        try:
            self._whole_index_git.run("read-tree", "--empty")
            if base:
                self._whole_index_git.run("read-tree", "-i", f"--prefix={under}", base)
            null_entry = b"0 " + b"0" * len(base or "")
            removals = {path: null_entry for path, entry in edits.items() if base and not entry}
            additions = {path: edits[path] for path in sorted(edits) if edits[path]}
            self._whole_index_git.run(
                "update-index", "-z", "--index-info", stdin=_index_info(removals | additions)
            )
            return self._whole_index_git.run("write-tree", "--missing-ok").decode().strip()
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{self._index}.whole")

    def _is_file(self, path: bytes) -> bool:
        """Whether git can read `path` as a file. An unreadable file or a nested repository there is noted."""
        mode = self._mode(path)
        full_path = self._top + b"/" + path
        if mode and (stat.S_ISLNK(mode) or (stat.S_ISREG(mode) and os.access(full_path, os.R_OK))):
            return True
        if mode is None or stat.S_ISREG(mode):
            self.unreadable.add(path)
        elif stat.S_ISDIR(mode) and (
            self._indexed.get(path, b"").startswith(SUBMODULE_MODE) or os.path.lexists(full_path + b"/.git")
        ):
            self.nested.add(path + b"/")
        return False

    def _mode(self, path: bytes) -> int | None:
        """Return the `st_mode` at `path`: 0 if nothing is there except through a link, or None if we may not look."""
        folder = path.rpartition(b"/")[0]
        if folder not in self._real_folders:
            mode = self._mode(folder)
            self._real_folders[folder] = mode is None or stat.S_ISDIR(mode)
        try:
            return os.lstat(self._top + b"/" + path).st_mode if self._real_folders[folder] else 0
        except (FileNotFoundError, NotADirectoryError):
            return 0
        except OSError:
            return None


def covering_path(path: bytes, paths: Collection[bytes]) -> bytes | None:
    """Return the item of `paths` that is `path` or a folder above it, if there is one."""
    while paths and path:
        if path in paths:
            return path
        path = folder_above(path)
    return None


def folder_above(path: bytes) -> bytes:
    """Return the folder that holds a file or a folder, with its slash. At the top it is empty."""
    return path[: path.rfind(b"/", 0, -1) + 1]


def filter_patch(patch: bytes, wanted: Iterable[object]) -> bytes:
    """Keep only some files of a patch. `wanted` has an item for each file, which is true to keep it."""
    # A file that became a symlink has two sections under the same heading.
    by_heading = groupby(split_by_file(patch), lambda section: section.partition(b"\n")[0])
    files = (b"".join(sections) for _, sections in by_heading)
    return b"".join(file for is_wanted, file in zip(wanted, files, strict=True) if is_wanted)


def _git_with_index(top: str, index: str, variables: Mapping[str, str]) -> Git:
    """Return a git that uses an index of ours, to which no sparse checkout applies."""
    settings = (*_SETTINGS, "core.sparseCheckout=")
    return Git(top, variables={**variables, "GIT_INDEX_FILE": index}, settings=settings)


def _entry(mode: bytes, id: bytes) -> bytes:
    """Join a mode and an id from `git status`, where a mode of zero stands for an absent file."""
    return mode + b" " + id if int(mode) else b""


def _all_plain(listing: bytes) -> bool:
    """Whether an index has only unflagged files and links, as nearly all do.

    Each entry follows a NUL, and reads `TAG MODE OBJECT STAGE<tab>PATH`.
    """
    entry_count = listing.count(b"\0") - 1
    has_submodule = b"\0H 16" in listing
    return listing.count(b"\0H 1") == entry_count and not has_submodule


def _index_info(entries: _Entries) -> bytes:
    return b"".join(b"%b\t%b\0" % (entry, path) for path, entry in entries.items())


def _quoted(path: bytes) -> bytes:
    return b'"%b"' % path.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
