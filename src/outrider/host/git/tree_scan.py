"""Turns a work tree into a git tree, at little more than the cost of `git status`.

The tree is HEAD's, with what `git status` reports grafted on. The user's index is only read: the files that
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
from outrider.host.background_call import beside
from outrider.host.cursor.hook_command import is_lent
from outrider.host.git import Git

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
_GRAFTS = 1000
_SUBMODULE = b"160000"

# A path's `MODE OBJECT`.
_Entries = dict[bytes, bytes]


class Scan:
    """One look at the work tree at `top`, which notes what it leaves out. A folder there ends with a slash.

    `index` is a file of ours; one kept from an earlier scan spares the rehashing of untracked files.
    `variables` can send the objects elsewhere. With `under`, a folder, the tree holds nothing else.
    `withhold` is asked about each untracked file. `hash_plainly` is given the files to hash and their entries in the
    index, and returns the entries of those that git need not read.
    """

    def __init__(
        self,
        top: str,
        index: str,
        *,
        variables: Mapping[str, str] | None = None,
        under: str = "",
        withhold: Callable[[bytes], bool] | None = None,
        hash_plainly: Callable[[list[bytes], _Entries], _Entries] | None = None,
    ) -> None:
        shared = {"GIT_LITERAL_PATHSPECS": "1", "GIT_NO_REPLACE_OBJECTS": "1", **(variables or {})}
        self._theirs = Git(top, variables=shared, settings=_SETTINGS)
        self._ours, self._whole = (
            Git(
                top,
                variables={**shared, "GIT_INDEX_FILE": path},
                settings=(*_SETTINGS, "core.sparseCheckout="),
            )
            for path in (index, f"{index}.whole")
        )
        self._index = index
        self._top = os.fsencode(top)
        self._under = under
        self._pathspec = ("--", under) if under else ()
        self._withhold = withhold
        self._hash_plainly = hash_plainly
        self._real_folders = {b"": True}
        self.head = ""
        self._staged: _Entries = {}
        self._indexed: _Entries = {}
        self._suspects: set[bytes] = set()
        self.plain = False
        self.hashed: _Entries = {}
        self.ignored: set[bytes] = set()
        self.unignored: set[bytes] = set()  # Of those, what stays out only because it was `once_ignored`.
        self.nested: set[bytes] = set()
        self.unreadable: set[bytes] = set()
        self.withheld: set[bytes] = set()

    def tree(self, once_ignored: set[bytes] | None = None, *, plain: bool = False) -> str:
        """The work tree's id. Untracked files under `once_ignored` stay out.

        `plain` spares a listing of the user's index: pass an earlier scan's if that file has not changed.
        """
        # `git status` is blind to flagged entries, so they are listed beside it.
        with beside(bytes if plain else self._list_unless_plain) as listing:
            self._status(once_ignored or set())
        self.plain = not listing()
        self._suspect_flagged(listing())
        base = self._theirs.ask("rev-parse", "-q", "--verify", f"{self.head}:{self._under}")
        return self.graft(base, self._under, self._staged | self._hash(self._suspects))

    def follow(self, earlier: str, tree: str) -> str:
        """`tree`, with the files of the tree `earlier` that it lacks only because git now ignores them."""
        if not self.ignored:
            return tree
        lost = self._ours.run("diff-tree", "-r", "-z", "--name-only", "--diff-filter=D", earlier, tree)
        hashed = self._hash({path for path in lost.split(b"\0") if cover(path, self.ignored)})
        return self.graft(tree, "", {path: entry for path, entry in hashed.items() if entry})

    def check_out(self, entries: _Entries, folder: str) -> None:
        """Write these files below `folder`, through the filters that a checkout would use."""
        self._ours.run("update-index", "-z", "--index-info", stdin=_index_info(entries))
        self._ours.run("checkout-index", "--all", f"--prefix={folder}/")

    def _list_unless_plain(self) -> bytes:
        listing = b"\0" + self._theirs.run("ls-files", "-z", "-v", "--stage", *self._pathspec)
        return b"" if _all_plain(listing) else listing

    def _status(self, once_ignored: set[bytes]) -> None:
        done = self._theirs.attempt(*_STATUS, *self._pathspec)
        for line in self._theirs.checked(done).split(b"\0")[:-1]:
            kind, rest = line[:1], line[2:]
            if kind == b"1":
                states, _, _, mode, _, _, name, path = rest.split(b" ", 7)
                entry = mode + b" " + name if int(mode) else b""
                if states.endswith(b".") and mode != _SUBMODULE:
                    self._staged[path] = entry
                else:
                    self._suspect(path, entry)
            elif kind == b"u":
                fields = rest.split(b" ", 9)
                self._suspect(fields[9], fields[3] + b" " + fields[7] if int(fields[3]) else b"")
            elif kind == b"!":
                self.ignored.add(rest)
            elif kind == b"?":
                self._untracked(rest, once_ignored)
            elif rest.startswith(b"branch.oid "):
                self.head = rest.split()[1].decode()
        for warning in done.stderr.split(b"could not open directory '")[1:]:
            folder, denied, _ = warning.partition(b"': Permission denied")
            if denied:
                self.unreadable.add(folder)

    def _untracked(self, path: bytes, once_ignored: set[bytes]) -> None:
        if covering := cover(path, once_ignored):
            self.ignored.add(covering)
            self.unignored.add(covering)
        elif self._withhold and self._withhold(path):
            self.withheld.add(path)
        else:
            self._suspects.add(path.removesuffix(b"/"))

    def _suspect(self, path: bytes, entry: bytes) -> None:
        self._suspects.add(path)
        if entry:
            self._indexed[path] = entry

    def _suspect_flagged(self, listing: bytes) -> None:
        """Add the files that a flag stops git from looking at, and the submodules."""
        flagged = [
            line for line in listing.split(b"\0")[1:-1] if not line.startswith((b"H 10", b"H 12", b"M"))
        ]
        sparse = flagged and self._theirs.ask("config", "--type=bool", "core.sparseCheckout") == "true"
        for line in flagged:
            summary, _, path = line.partition(b"\t")
            if path.endswith(b".cursor/hooks.json") and is_lent(os.fsdecode(self._top + b"/" + path)):
                continue  # It holds a run's own hooks, and the index has it as it was.
            # Outside a sparse checkout's patterns, a file's absence is no deletion.
            outside = sparse and line[:1] in b"Ss" and self._mode(path) == 0
            if not outside or line.startswith(_SUBMODULE, 2):
                self._suspect(path, summary[2:-2])

    def _hash(self, paths: set[bytes]) -> _Entries:
        """What the disk holds at these paths: an empty entry where git can read no file."""
        found: _Entries = {}
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                found = self._add([path for path in sorted(paths) if self._is_file(path)])
                break
            except RepositoryError:  # a file may have gone or shrunk while git was reading it
                if not attempts_left:
                    raise
                self._real_folders = {b"": True}
        hashed = {path: found.get(path, b"") for path in paths}
        self.hashed |= hashed
        return hashed

    def _add(self, files: list[bytes]) -> _Entries:
        plain = self._hash_plainly(files, self._indexed) if self._hash_plainly else {}
        return plain | self._add_with_git([path for path in files if path not in plain])

    def _add_with_git(self, files: list[bytes]) -> _Entries:
        if not files:
            return {}
        # Git takes a file's mode, and whether to convert its line endings, from the entry that it replaces.
        if known := {path: self._indexed[path] for path in files if path in self._indexed}:
            self._ours.run("update-index", "-z", "--index-info", stdin=_index_info(known))
        names = b"".join(path + b"\0" for path in files)
        self._ours.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=names)
        lines = (line.partition(b"\t") for line in self._ours.run("ls-files", "-z", "--stage").split(b"\0"))
        wanted = set(files)
        return {path: summary[:-2] for summary, _, path in lines if path in wanted}

    def graft(self, base: str | None, under: str, edits: _Entries) -> str:
        """The tree that has `base` at the folder `under`, once `edits` are made."""
        if base and not under and not edits:
            return base
        if len(edits) > _GRAFTS:
            return self._graft_many(base, under, edits)
        lines = [b"commit refs/outrider/none", b"committer <> 0 +0000", b"data 0"]
        if base:
            lines.append(b"M 040000 %b %b" % (base.encode(), _quoted(os.fsencode(under.removesuffix("/")))))
        lines += [b"D " + _quoted(path) for path, entry in edits.items() if not entry]
        lines += [b"M %b %b" % (entry, _quoted(path)) for path, entry in edits.items() if entry]
        # A branch that was reset is never written.
        lines += [b'ls ""', b"", b"reset refs/outrider/none", b""]
        done = self._ours.attempt("fast-import", "--quiet", "--depth=0", stdin=b"\n".join(lines))
        if done.returncode == 0:
            return done.stdout.split()[2].decode()
        # It insists on having every object, which a partial clone does not, and leaves a report in .git.
        if report := done.stderr.partition(b"dumping crash report to ")[2].removesuffix(b"\n"):
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(self._top, report))
        return self._graft_many(base, under, edits)

    def _graft_many(self, base: str | None, under: str, edits: _Entries) -> str:
        try:
            self._whole.run("read-tree", "--empty")
            if base:
                self._whole.run("read-tree", "-i", f"--prefix={under}", base)
            nothing = b"0 " + b"0" * len(base or "")
            removals = {path: nothing for path, entry in edits.items() if base and not entry}
            additions = {path: edits[path] for path in sorted(edits) if edits[path]}
            self._whole.run("update-index", "-z", "--index-info", stdin=_index_info(removals | additions))
            return self._whole.run("write-tree", "--missing-ok").decode().strip()
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{self._index}.whole")

    def _is_file(self, path: bytes) -> bool:
        """Whether git can read `path` as a file. If something else is there, that is noted."""
        mode, full = self._mode(path), self._top + b"/" + path
        if mode and (stat.S_ISLNK(mode) or (stat.S_ISREG(mode) and os.access(full, os.R_OK))):
            return True
        if mode is None or stat.S_ISREG(mode):
            self.unreadable.add(path)
        elif stat.S_ISDIR(mode) and (
            self._indexed.get(path, b"").startswith(_SUBMODULE) or os.path.lexists(full + b"/.git")
        ):
            self.nested.add(path + b"/")
        return False

    def _mode(self, path: bytes) -> int | None:
        """0 if nothing is there, or only by way of a symlink; None if we may not look."""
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


def cover(path: bytes, entries: Collection[bytes]) -> bytes | None:
    """The entry that is `path` or a folder above it."""
    while entries and path:
        if path in entries:
            return path
        path = folder_above(path)
    return None


def folder_above(path: bytes) -> bytes:
    """The folder that holds a file or a folder, with its slash. At the top it is empty."""
    return path[: path.rfind(b"/", 0, -1) + 1]


def only_files(patch: bytes, wanted: Iterable[object]) -> bytes:
    """Git's patch without the files for which `wanted`, which has an item for each, is false."""
    # A file that became a symlink has two sections under the same heading.
    by_heading = groupby(split_by_file(patch), lambda section: section.partition(b"\n")[0])
    files = (b"".join(sections) for _, sections in by_heading)
    return b"".join(file for is_wanted, file in zip(wanted, files, strict=True) if is_wanted)


def _all_plain(listing: bytes) -> bool:
    """Entries read `TAG MODE OBJECT STAGE<tab>PATH`. Nearly always, all are unflagged files and links."""
    return listing.count(b"\0H 1") == listing.count(b"\0") - 1 and b"\0H 16" not in listing


def _index_info(entries: _Entries) -> bytes:
    return b"".join(b"%b\t%b\0" % (entry, path) for path, entry in entries.items())


def _quoted(path: bytes) -> bytes:
    return b'"%b"' % path.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
