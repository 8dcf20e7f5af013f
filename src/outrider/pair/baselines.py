"""Baselines: trees in the project's repository, and the diff from one to the work tree."""

from __future__ import annotations

import contextlib
import json
import os
import re

from outrider.core.errors import PairError, RepositoryError
from outrider.core.limits import MIB, PAIR_FILE_BYTES
from outrider.host.files import read_if_there, remove
from outrider.host.git import Git, readable
from outrider.host.git.tree_scan import Scan, cover, only_files
from outrider.pair.channel import CHANNELS, Channel, overwrite
from outrider.pair.git_objects import Objects

_SECRET = (
    rb"(?i)(^|/)(\.env(\.(?!example$|sample$|template$|dist$)[^/]*)?|\.envrc|\.netrc|\.npmrc|\.pypirc|\.pgpass"
    rb"|\.git-credentials|credentials(\.json)?|secrets?\.(json|ya?ml|toml)|id_(rsa|dsa|ecdsa|ed25519)"
    rb"|[^/]*\.(env|pem|key|p12|pfx|jks|keystore|tfstate))$"
)
# `git diff-tree` is deaf to most of the user's settings. These are the ones that it hears.
_SETTINGS = (
    "core.abbrev=auto",
    "core.quotePath=false",
    "diff.suppressBlankEmpty=false",
    "diff.renameLimit=1000",
)
_MISSING = rb"bad object|unable to read|bad tree|Could not read"
_DIFF = ("diff-tree", "-r", "-z", "--raw", "--patch", "--no-color", "--no-ext-diff", "--no-textconv")


class Repository:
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
        try:
            found = os.stat(self._index)
        except FileNotFoundError:
            return "none"
        return f"{found.st_ino} {found.st_size} {found.st_ctime_ns}"

    def exclude_channels(self) -> None:
        lines, entry = read_if_there(self._exclude) or b"", f"{CHANNELS}/".encode()
        if entry not in map(bytes.strip, lines.splitlines()):
            os.makedirs(os.path.dirname(self._exclude), exist_ok=True)
            with open(self._exclude, "ab") as file:
                file.write((b"\n" if lines and not lines.endswith(b"\n") else b"") + entry + b"\n")

    def objects(self, channel: Channel) -> Objects:
        return Objects(channel, self.top, self._objects)


class WorkTreeView:
    """The work tree now, as one role sees it. Make it under that role's lock."""

    def __init__(self, repository: Repository, channel: Channel, role: str) -> None:
        self._repository = repository
        self._channel = channel
        self._role = role
        self._objects = repository.objects(channel)
        self._withheld: dict[str, str] = {}
        self._record = channel.load(f"{role}.baseline")
        self.had_baseline = False
        self._index = channel.own(f"{role}.index")
        with contextlib.suppress(OSError):
            repository.exclude_channels()
        for stale in (f"{self._index}.lock", f"{self._index}.whole.lock"):
            remove(stale)
        try:
            self._take()
        except RepositoryError:  # our index may be damaged
            self._take_afresh()

    def _take(self) -> None:
        top, under = self._repository.top, self._repository.prefix
        self._scan = Scan(
            top, self._index, variables=self._objects.variables, under=under, withhold=self._withhold
        )
        version = self._repository.index_version()
        self._tree = self._scan.tree(plain=self._record.get("plain") == version)
        self._plain = version if self._scan.plain else ""

    def _take_afresh(self) -> None:
        remove(self._index)
        self._take()

    def _withhold(self, path: bytes) -> bool:
        """Whether to keep an untracked file out of the repository's objects."""
        if CHANNELS.encode() in path.split(b"/"):
            return True
        try:
            found = os.lstat(os.fsencode(self._repository.top) + b"/" + path)
        except OSError:
            return False
        if found.st_size > PAIR_FILE_BYTES or re.search(_SECRET, path):
            self._withheld[self._name(path)] = f"{found.st_size} {found.st_mtime_ns}"
            return True
        return False

    def compare(self) -> tuple[bytes, list[str]]:
        """The diff from the role's baseline, and notes on what it cannot show."""
        baseline = stored_baseline(self._channel, self._role)
        if not baseline:
            return b"", []
        notes = self._notes(self._record.get("withheld", self._withheld))
        self.had_baseline = True
        if baseline == self._tree:
            return b"", notes
        foreign = self._record.get("tree") != baseline
        if re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", baseline):
            if (patch := self._diff(baseline, foreign=foreign)) is None:
                self._take_afresh()  # our index may name a file that `git gc` has pruned
                patch = self._diff(baseline, foreign=foreign)
            if patch is not None:
                return patch, notes
        self.had_baseline = False
        return b"", [*notes, "the baseline is lost, perhaps to `git gc`; changes count from now"]

    def _diff(self, baseline: str, *, foreign: bool, renames: str = "-M") -> bytes | None:
        """None if an object is missing."""
        # diff-tree reads an index that it has no use for, and ours is the smaller.
        variables = {"GIT_INDEX_FILE": self._index, **self._objects.variables}
        git = Git(self._repository.top, variables=variables, settings=_SETTINGS)
        done = git.attempt(*_DIFF, renames, f"--relative={self._repository.prefix}", baseline, self._tree)
        if done.returncode and re.search(_MISSING, done.stderr):
            return None
        raw, _, patch = git.checked(done).partition(b"\0\0")
        hidden = self._left_out(raw, foreign=foreign) if raw else []
        if b"R" in hidden:
            return self._diff(baseline, foreign=foreign, renames="--no-renames")
        return only_files(patch, (not status for status in hidden)) if any(hidden) else patch

    def store(self, role: str) -> None:
        record = {"tree": self._tree, "withheld": self._withheld, "plain": self._plain}
        stored = stored_baseline(self._channel, role)
        if stored != self._tree or self._channel.load(f"{role}.baseline") != record:
            self._objects.keep(self._tree)
            overwrite(self._channel.file(f"{role}.baseline"), f"{self._tree}\n")
            overwrite(self._channel.own(f"{role}.baseline"), json.dumps(record))

    def _left_out(self, raw: bytes, *, foreign: bool) -> list[bytes]:
        """For each file of a raw diff: its status if one side merely left it out, else nothing."""
        scan, prefix = self._scan, os.fsencode(self._repository.prefix)
        closed = scan.nested | scan.unreadable
        left_out = closed | scan.ignored | scan.withheld
        unseen = set()
        if foreign:  # cursor-pair's baselines lack the tracked files that .gitignore matches
            listing = self._repository.git.run(
                "ls-files", "-z", "--cached", "--ignored", "--exclude-standard"
            )
            unseen = set(listing.split(b"\0"))
        hidden = []
        fields = iter(raw.split(b"\0"))
        for summary in fields:
            status, old = summary.split()[-1][:1], prefix + next(fields)
            new = prefix + next(fields) if status == b"R" else old
            there = os.path.lexists(os.fsencode(self._repository.top) + b"/" + old)
            unreal = (
                CHANNELS.encode() in old.split(b"/")
                or (status in b"DR" and (cover(old + b"/", closed) or (there and cover(old, left_out))))
                or (status in b"AR" and new in unseen)
            )
            hidden.append(status if unreal else b"")
        return hidden

    def _notes(self, before: dict[str, str]) -> list[str]:
        why = f"untracked, and named like a secret or over {PAIR_FILE_BYTES // MIB} MiB"
        names = sorted({name for name, _ in before.items() ^ self._withheld.items()})
        notes = [f"not shown: {name} changed ({why})" for name in names]
        if cover(os.fsencode(self._repository.prefix), self._scan.ignored):
            notes.append(f"not shown: the repository at {self._repository.top} ignores this whole project")
        return notes

    def _name(self, path: bytes) -> str:
        return readable(path.removeprefix(os.fsencode(self._repository.prefix)))


def stored_baseline(channel: Channel, role: str) -> str:
    """The text of the role's baseline file, which should be a tree's id. Empty if there is none."""
    raw = read_if_there(channel.file(f"{role}.baseline"), 256) or b""
    return raw.decode("utf-8-sig", "replace").strip()
