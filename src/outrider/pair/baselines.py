"""A role's baseline, which is the work tree as it last saw it, and the diff from there to the present."""

from __future__ import annotations

import contextlib
import json
import os
import re

from outrider.core.errors import PairError, RepositoryError
from outrider.core.limits import MIB, PAIR_FILE_BYTES
from outrider.host.files import read_if_there, remove
from outrider.host.git.command import Git, readable
from outrider.host.git.tree_scan import TreeScan, covering_path, filter_patch
from outrider.pair.channel import CHANNELS, Channel, overwrite
from outrider.pair.git_objects import ObjectCopy

_NAMED_LIKE_A_SECRET = (
    rb"(?i)(^|/)(\.env(\.(?!example$|sample$|template$|dist$)[^/]*)?|\.envrc|\.netrc|\.npmrc|\.pypirc|\.pgpass"
    rb"|\.git-credentials|credentials(\.json)?|secrets?\.(json|ya?ml|toml)|id_(rsa|dsa|ecdsa|ed25519)"
    rb"|[^/]*\.(env|pem|key|p12|pfx|jks|keystore|tfstate))$"
)
# `git diff-tree` ignores most of the user's settings. These are the ones that it obeys.
_SETTINGS = (
    "core.abbrev=auto",
    "core.quotePath=false",
    "diff.suppressBlankEmpty=false",
    "diff.renameLimit=1000",
)
_MISSING_OBJECT = rb"bad object|unable to read|bad tree|Could not read"
_DIFF = ("diff-tree", "-r", "-z", "--raw", "--patch", "--no-color", "--no-ext-diff", "--no-textconv")


class WorkTree:
    """The git work tree around a project, which lies at `prefix` in it."""

    def __init__(self, project: str) -> None:
        git = Git(project)
        paths = ("--git-path", "info/exclude", "--git-path", "index", "--git-path", "objects")
        done = git.attempt("rev-parse", "--show-toplevel", "--show-prefix", *paths)
        if b"not a git repository" in done.stderr:
            raise PairError(f"{project} is not in a git work tree.", "Run `git init` there.")
        self.top, self.prefix, exclude, index, objects = os.fsdecode(git.checked(done)[:-1]).rsplit("\n", 4)
        self._exclude = os.path.join(project, exclude)
        self._index = os.path.join(project, index)
        self._objects = os.path.join(project, objects)
        self.git = Git(self.top)

    def index_version(self) -> str:
        """A text that changes whenever the user's index does."""
        try:
            found = os.stat(self._index)
        except FileNotFoundError:
            return "none"
        return f"{found.st_ino} {found.st_size} {found.st_ctime_ns}"

    def exclude_channels(self) -> None:
        """Have git ignore the channels, through `info/exclude`, which is no file of the project."""
        existing = read_if_there(self._exclude) or b""
        entry = f"{CHANNELS}/".encode()
        if entry in map(bytes.strip, existing.splitlines()):
            return
        if existing and not existing.endswith(b"\n"):
            entry = b"\n" + entry
        os.makedirs(os.path.dirname(self._exclude), exist_ok=True)
        with open(self._exclude, "ab") as file:
            file.write(entry + b"\n")

    def objects(self, channel: Channel) -> ObjectCopy:
        return ObjectCopy(channel, self.top, self._objects)


class _RawEntry:
    """One file of `git diff-tree --raw`. Its two paths differ only if its status is R, for a renaming."""

    __slots__ = ("new_path", "old_path", "status")

    def __init__(self, status: bytes, old_path: bytes, new_path: bytes) -> None:
        self.status = status
        self.old_path = old_path
        self.new_path = new_path


def _raw_entries(raw: bytes, prefix: bytes) -> list[_RawEntry]:
    """The entries of a raw diff, with `prefix` before their paths."""
    if not raw:
        return []
    entries = []
    fields = iter(raw.split(b"\0"))
    for summary in fields:
        status = summary.split()[-1][:1]  # A renaming's letter has a score after it.
        old_path = prefix + next(fields)
        new_path = prefix + next(fields) if status == b"R" else old_path
        entries.append(_RawEntry(status, old_path, new_path))
    return entries


class WorkTreeView:
    """The work tree now, as one role sees it. Make it under that role's lock."""

    def __init__(self, repository: WorkTree, channel: Channel, role: str) -> None:
        self._repository = repository
        self._channel = channel
        self._role = role
        self._objects = repository.objects(channel)
        self._withheld: dict[str, str] = {}  # The size and the time of each file that is left out.
        self._saved = channel.load(f"{role}.baseline")
        self.had_baseline = False
        self._index = channel.own_file(f"{role}.index")
        with contextlib.suppress(OSError):
            repository.exclude_channels()
        for stale in (f"{self._index}.lock", f"{self._index}.whole.lock"):
            remove(stale)
        try:
            self._scan_work_tree()
        except RepositoryError:  # Our index may be damaged.
            self._scan_with_new_index()

    def _scan_work_tree(self) -> None:
        self._scan = TreeScan(
            self._repository.top,
            self._index,
            variables=self._objects.variables,
            under=self._repository.prefix,
            withhold=self._withhold,
        )
        # While the user's index is unchanged, one that was found to have only plain files is not read again.
        version = self._repository.index_version()
        self._tree = self._scan.tree(plain=self._saved.get("plain") == version)
        self._plain_version = version if self._scan.plain else ""

    def _scan_with_new_index(self) -> None:
        remove(self._index)
        self._scan_work_tree()

    def _withhold(self, path: bytes) -> bool:
        """Whether to keep an untracked file out of the repository's objects."""
        if CHANNELS.encode() in path.split(b"/"):
            return True
        try:
            found = os.lstat(os.fsencode(self._repository.top) + b"/" + path)
        except OSError:
            return False
        if found.st_size > PAIR_FILE_BYTES or re.search(_NAMED_LIKE_A_SECRET, path):
            self._withheld[self._name(path)] = f"{found.st_size} {found.st_mtime_ns}"
            return True
        return False

    def compare(self) -> tuple[bytes, list[str]]:
        """The diff from the role's baseline, and notes on what it cannot show."""
        baseline = stored_baseline(self._channel, self._role)
        if not baseline:
            return b"", []
        notes = self._notes(self._saved.get("withheld", self._withheld))
        self.had_baseline = True
        if baseline == self._tree:
            return b"", notes
        by_cursor_pair = self._saved.get("tree") != baseline
        if re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", baseline):
            patch = self._diff(baseline, by_cursor_pair=by_cursor_pair)
            if patch is None:
                self._scan_with_new_index()  # Our index may name a file that `git gc` has pruned.
                patch = self._diff(baseline, by_cursor_pair=by_cursor_pair)
            if patch is not None:
                return patch, notes
        self.had_baseline = False
        return b"", [*notes, "the baseline is lost, perhaps to `git gc`; changes count from now"]

    def _diff(self, baseline: str, *, by_cursor_pair: bool, renames: str = "-M") -> bytes | None:
        """The patch from the baseline, less the files that one side only left out. None if an object is missing."""
        # diff-tree reads an index that it has no use for, and ours is the smaller.
        variables = {"GIT_INDEX_FILE": self._index, **self._objects.variables}
        git = Git(self._repository.top, variables=variables, settings=_SETTINGS)
        done = git.attempt(*_DIFF, renames, f"--relative={self._repository.prefix}", baseline, self._tree)
        if done.returncode and re.search(_MISSING_OBJECT, done.stderr):
            return None
        raw, _, patch = git.checked(done).partition(b"\0\0")
        entries = _raw_entries(raw, os.fsencode(self._repository.prefix))
        if not entries:
            return patch
        missed = self._tracked_but_ignored() if by_cursor_pair else set()
        are_real = self._are_real_changes(entries, missed)
        if all(are_real):
            return patch
        for entry, is_real in zip(entries, are_real, strict=True):
            if entry.status == b"R" and not is_real:  # Its other half may be a real change.
                return self._diff(baseline, by_cursor_pair=by_cursor_pair, renames="--no-renames")
        return filter_patch(patch, are_real)

    def store(self, role: str) -> None:
        """Make the work tree as it is now this role's baseline."""
        details = {"tree": self._tree, "withheld": self._withheld, "plain": self._plain_version}
        stored = stored_baseline(self._channel, role)
        if stored != self._tree or self._channel.load(f"{role}.baseline") != details:
            self._objects.keep(self._tree)
            overwrite(self._channel.file(f"{role}.baseline"), f"{self._tree}\n")
            overwrite(self._channel.own_file(f"{role}.baseline"), json.dumps(details))

    def _tracked_but_ignored(self) -> set[bytes]:
        """The tracked files that .gitignore matches, which cursor-pair's baselines lack."""
        listing = self._repository.git.run("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        return set(listing.split(b"\0"))

    def _are_real_changes(self, entries: list[_RawEntry], missed_by_baseline: set[bytes]) -> list[bool]:
        """For each entry, whether the file has changed, and was not merely left out by one side."""
        not_entered = self._scan.nested | self._scan.unreadable
        left_out = not_entered | self._scan.ignored | self._scan.withheld
        top = os.fsencode(self._repository.top)

        def only_seems_gone(path: bytes) -> bool:
            if covering_path(path + b"/", not_entered):
                return True
            return os.path.lexists(top + b"/" + path) and bool(covering_path(path, left_out))

        def is_real(entry: _RawEntry) -> bool:
            if CHANNELS.encode() in entry.old_path.split(b"/"):
                return False
            if entry.status in (b"D", b"R") and only_seems_gone(entry.old_path):
                return False
            return not (entry.status in (b"A", b"R") and entry.new_path in missed_by_baseline)

        return [is_real(entry) for entry in entries]

    def _notes(self, before: dict[str, str]) -> list[str]:
        """Notes on what a diff cannot show. `before` is what was withheld from the baseline."""
        why = f"untracked, and named like a secret or over {PAIR_FILE_BYTES // MIB} MiB"
        names = sorted({name for name, _ in before.items() ^ self._withheld.items()})
        notes = [f"not shown: {name} changed ({why})" for name in names]
        if covering_path(os.fsencode(self._repository.prefix), self._scan.ignored):
            notes.append(f"not shown: the repository at {self._repository.top} ignores this whole project")
        return notes

    def _name(self, path: bytes) -> str:
        return readable(path.removeprefix(os.fsencode(self._repository.prefix)))


def stored_baseline(channel: Channel, role: str) -> str:
    """The text of the role's baseline file, which should be a tree's id. Empty if there is none."""
    raw = read_if_there(channel.file(f"{role}.baseline"), 256) or b""
    return raw.decode("utf-8-sig", "replace").strip()
