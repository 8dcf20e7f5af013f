"""Plans a change to a work tree, merged three ways with what the disk holds. The work tree is not touched.

Each file on disk is read once, into the content store. The merge uses that copy, and `StagedChange` writes only over
a file that still has those bytes. So whatever an undo or an apply overwrites can be brought back.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from outrider.core import limits
from outrider.core.diff.hunks import line_edits
from outrider.core.diff.unified import FileChange
from outrider.core.errors import RepositoryError
from outrider.host.apply import replace_file
from outrider.host.apply.atomic_write import FileStep, StagedChange, status_of
from outrider.host.apply.blocked_paths import find_obstacle, is_unsafe_path
from outrider.host.git.command import Git, readable
from outrider.host.git.merge import REGULAR, SYMLINK, Blob, git_mode, merge
from outrider.host.git.raw_merge import merge_raw
from outrider.host.git.tree_scan import TreeScan
from outrider.host.snapshots.compare import Change, ChangeKind
from outrider.host.snapshots.conversions import Conversion, Conversions
from outrider.host.snapshots.git_objects import StoreObjects
from outrider.host.snapshots.manifest import (
    ABSENT,
    VersionTable,
    entry_of,
    id_in,
    mode_in,
    unusual_permissions,
)
from outrider.host.snapshots.session_snapshots import Snapshots

_CONFLICTS_SHOWN = 20
_DETAIL_CHARS = 600
_NO_CONVERSION = Conversion("", line_ends=False)


class MergedEntry(NamedTuple):
    """The outcome of merging one file. `conflict` is empty, or says what clashed. There `entry` has the disk's side."""

    entry: bytes
    conflict: str = ""


class ChangePlan:
    """What each file of a work tree is to become. Use `planning` to get one.

    Changes are merged one after another, each with the result of those before.
    """

    def __init__(self, snapshots: Snapshots, objects: str, folder: str) -> None:
        self.snapshots = snapshots
        self._top = snapshots.top
        self._store = snapshots.store
        self._folder = folder
        self._objects = StoreObjects(self._store, [objects])
        self._git = Git(self._top, variables=self._objects.variables, settings=("core.safecrlf=false",))
        self._conversions = Conversions(self._top)
        self._conversion_by_path: dict[bytes, Conversion] = {}
        self._on_disk: dict[bytes, bytes] = {}
        self._planned: dict[bytes, bytes] = {}
        self._ignored_in_snapshots: set[bytes] = set()
        self.permissions: dict[bytes, int] = {}  # The unusual ones, to give to files that are made anew.
        self.conflicts: dict[bytes, str] = {}  # Why each file could not be changed.

    def changes(self, before: str, after: str) -> dict[bytes, Change]:
        """Return the change between two snapshots, in raw bytes."""
        changes = self.snapshots.compare(before, after)
        old = self.as_on_disk(before, {path: change.old for path, change in changes.items()})
        new = self.as_on_disk(after, {path: change.new for path, change in changes.items()})
        self.permissions |= self.snapshots.load(after).permissions | self.snapshots.load(before).permissions
        self._ignored_in_snapshots.update(
            path for path in changes if changes[path].kind is ChangeKind.IGNORED
        )
        return {path: Change(old[path], new[path], change.kind) for path, change in changes.items()}

    def as_on_disk(self, token: str, entries: dict[bytes, bytes]) -> dict[bytes, bytes]:
        """Return a snapshot's entries as raw bytes. If it has only git's form, convert that as a checkout would."""
        self._load_conversions(entries)
        if self.snapshots.load(token).exact:
            return entries
        converted = {
            path: entry
            for path, entry in entries.items()
            if entry and mode_in(entry) != SYMLINK and self._conversion_by_path[path] != _NO_CONVERSION
        }
        if not converted:
            return entries
        folder = self._store.scratch()
        scan = TreeScan(self._top, f"{folder}.index", variables=self._objects.variables)
        scan.check_out(converted, folder)
        for path, entry in converted.items():
            id = self._store.add_file(os.fsencode(folder) + b"/" + path)
            converted[path] = entry_of(mode_in(entry), id)
        shutil.rmtree(folder, ignore_errors=True)
        return entries | converted

    def current(self, path: bytes) -> bytes:
        """Return the entry that a file has once the changes planned so far are made."""
        if path not in self._on_disk:
            self._on_disk[path] = self._planned[path] = self._read_disk(path)
        return self._planned[path]

    def merge_file(
        self, path: bytes, base: bytes, mine: bytes, incoming: bytes, *, exact: bool = False
    ) -> MergedEntry:
        """Make in `mine` the change from `base` to `incoming`.

        Unless `exact`, a file keeps its kind of line ending where git takes both kinds for the same.
        """
        self._load_conversions([path])
        conversion = self._conversion_by_path[path]
        keep_line_ends = conversion.line_ends and not exact
        sides = (base, mine, incoming)
        # Most merges need only the ids: one side has not changed, or both have changed alike.
        are_distinct = len({id_in(entry) for entry in sides}) == len(sides)
        may_change_line_ends = keep_line_ends and mine and incoming not in (base, mine, ABSENT)
        if not (are_distinct or may_change_line_ends):
            return _merge_by_ids(*sides)
        if self._is_too_large(*sides):
            if are_distinct:
                return MergedEntry(mine, "both sides changed a file too large to merge")
            return _merge_by_ids(*sides)
        clean = partial(self._clean, path) if conversion.filter else None
        merged = merge_raw(*map(self._read_blob, sides), keep_line_ends=keep_line_ends, clean=clean)
        if merged.file is None:
            return MergedEntry(ABSENT, merged.conflict)
        id = self._store.add_bytes(merged.file.content)
        return MergedEntry(entry_of(merged.file.mode, id), merged.conflict)

    def merge(
        self, changes: Mapping[bytes, Change], *, exact: bool, replace: bool = False
    ) -> dict[bytes, Change]:
        """Plan these changes, and return what that does to each file that it changes.

        With `replace`, a file that has a conflict becomes the incoming version, whole.
        """
        self._load_conversions(changes)
        results = {
            path: self.merge_file(path, change.old, self.current(path), change.new, exact=exact)
            for path, change in changes.items()
        }
        if replace:
            results |= {
                path: MergedEntry(changes[path].new) for path, result in results.items() if result.conflict
            }
        # If the new name of a renamed file has a conflict, deleting the old name would lose the file.
        conflicting_ids = {id_in(changes[path].new) for path, result in results.items() if result.conflict}
        for path, change in changes.items():
            if change.old and not results[path].entry and id_in(change.old) in conflicting_ids:
                results[path] = MergedEntry(
                    self.current(path), "it would be renamed to a file that has a conflict"
                )
        return self.accept(results)

    def accept(self, results: Mapping[bytes, MergedEntry]) -> dict[bytes, Change]:
        """Plan these results of `merge_file`, and return what that does to each file that it changes."""
        planned = self._planned | {path: result.entry for path, result in results.items()}
        deleted = {os.fsdecode(path) for path, entry in planned.items() if self._on_disk[path] and not entry}
        changes = {}
        for path, (entry, conflict) in results.items():
            is_changed = entry != self._planned[path]
            obstacle = self._obstacle(path, deleted) if is_changed else ""
            if conflict or obstacle:
                self.conflicts[path] = obstacle or conflict
            if is_changed and not obstacle:
                changes[path] = Change(self._planned[path], entry)
                self._planned[path] = entry
        return changes

    def text(self, entry: bytes) -> str | None:
        """Return a version's text, or None for an absent file. A very large file gives an empty text."""
        if self._is_too_large(entry):
            return ""
        file = self._read_blob(entry)
        return file.content.decode(errors="replace") if file else None

    def is_same_to_git(self, path: bytes, one: bytes, other: bytes) -> bool:
        """Whether git would store the same for these two versions of a file. `other` may be what it stores."""
        if not self._conversions.trusts_modes:
            one = _with_regular_mode(one)
            other = _with_regular_mode(other)
        if one == other:
            return True
        self._load_conversions([path])
        if (
            not (one and other)
            or mode_in(one) != mode_in(other)
            or self._conversion_by_path[path] == _NO_CONVERSION
        ):
            return False
        stored = self._stored_id(path, one)
        return stored == id_in(other) or stored == self._stored_id(path, other)

    def save_versions(self, rows: Mapping[bytes, Sequence[bytes]]) -> str:
        """Save these versions of files, with which an undo or an apply can be reversed, and return their token."""
        permissions = {path: self.permissions[path] for path in rows if path in self.permissions}
        return self.snapshots.save_table(VersionTable(rows, permissions))

    def load_versions(self, token: str) -> Mapping[bytes, Sequence[bytes]]:
        """Load the versions that `save_versions` saved, and take over their permissions."""
        table = self.snapshots.load_table(token)
        self.permissions |= table.permissions
        return table.rows

    def unpack(self, entries: list[bytes]) -> None:
        """Unpack these versions into the plan's folder, with at most one git process for all."""
        self._objects.unpack((id_in(entry) for entry in entries if entry), self._folder)

    def describe_conflicts(self) -> str:
        """Describe the conflicts for the user. No line of an ignored file is shown."""
        shown = list(self.conflicts)[:_CONFLICTS_SHOWN]
        ignored = self._ignored(shown)
        lines = [f"Nothing was changed in {self._top}, because of a conflict in:"]
        for path in shown:
            reason = self.conflicts[path]
            # The clashing lines follow a colon.
            detail = reason.partition(":")[0] if path in ignored else reason[:_DETAIL_CHARS]
            lines.append(f"  {readable(path)}: {detail}")
        if len(self.conflicts) > len(shown):
            lines.append(f"  and {len(self.conflicts) - len(shown)} more")
        return "\n".join(lines) + "\n"

    def stage(self) -> tuple[StagedChange, list[FileChange]]:
        """Prepare the plan to be written, and say what it does to each file."""
        changes = {
            path: Change(old, self._planned[path])
            for path, old in sorted(self._on_disk.items())
            if old != self._planned[path]
        }
        self.unpack([entry for change in changes.values() for entry in (change.old, change.new)])
        steps = [
            FileStep(os.fsdecode(path), change.old.decode(), change.new.decode(), self.permissions.get(path))
            for path, change in changes.items()
        ]
        files = [self._summarize(path, change.old, change.new) for path, change in changes.items()]
        return StagedChange.write(self._folder, self._top, self._store.algorithm, steps), files

    def _summarize(self, path: bytes, old: bytes, new: bytes) -> FileChange:
        status = _status_letter(old, new)
        if self._is_too_large(old, new):
            return FileChange(readable(path), status, None, None)
        before, after = (
            file.content if file else b"" for file in (self._read_blob(old), self._read_blob(new))
        )
        if b"\0" in before or b"\0" in after:
            return FileChange(readable(path), status, None, None)
        edits = list(line_edits(before.splitlines(keepends=True), after.splitlines(keepends=True)))
        added = sum(edit.new_end - edit.new_start for edit in edits)
        removed = sum(edit.old_end - edit.old_start for edit in edits)
        return FileChange(readable(path), status, added, removed)

    def _read_disk(self, path: bytes) -> bytes:
        """Copy a file from the work tree into the store, and return its entry."""
        full_path = os.path.join(self._top, os.fsdecode(path))
        try:
            status = status_of(full_path)
            if status is None:
                return ABSENT
            id = self._store.add_file(full_path)
        except OSError as error:
            if error.filename != full_path:
                raise
            if isinstance(error, FileNotFoundError):
                return ABSENT
            raise RepositoryError(
                f"Cannot read {full_path}: {error.strerror}.", "Mend its permissions."
            ) from None
        permissions = unusual_permissions(status)
        if permissions is not None:
            self.permissions[path] = permissions
        return entry_of(git_mode(status.st_mode), id)

    def _obstacle(self, path: bytes, deleted: set[str]) -> str:
        """Say why a file cannot be written now. The answer is empty if it can."""
        if not self._on_disk[path]:
            blocker = find_obstacle(self._top, os.fsdecode(path), deleted)
            return f"{blocker!r} is in its way" if blocker else ""
        # A server would go on writing to its log or database after that had been replaced.
        full_path = os.path.join(self._top, os.fsdecode(path))
        if path in self._ignored_in_snapshots and replace_file.is_open_for_writing(full_path):
            return "a running program has it open for writing"
        return ""

    def _ignored(self, paths: Iterable[bytes]) -> set[bytes]:
        """Return a set that holds those of these paths that git ignores, or did in the snapshots."""
        path_list = b"".join(b"./" + path + b"\0" for path in paths)
        answers = self._git.attempt("check-ignore", "-z", "--stdin", stdin=path_list).stdout.split(b"\0")
        return {path.removeprefix(b"./") for path in answers} | self._ignored_in_snapshots

    def _load_conversions(self, paths: Iterable[bytes]) -> None:
        unknown = [path for path in paths if path not in self._conversion_by_path]
        safe = [path for path in unknown if not is_unsafe_path(os.fsdecode(path))]
        self._conversion_by_path |= dict.fromkeys(unknown, _NO_CONVERSION) | self._conversions.of(safe)

    def _stored_id(self, path: bytes, entry: bytes) -> str:
        """Return the id that git would give this version of a file, after its conversions."""
        self.unpack([entry])
        file = f"{self._folder}/{id_in(entry)}"
        return self._git.run("hash-object", f"--path={os.fsdecode(path)}", file).decode().strip()

    def _clean(self, path: bytes, content: bytes) -> bytes:
        """Return what git would store for this content, after the file's filter."""
        id = self._git.run("hash-object", "-w", "--stdin", f"--path={os.fsdecode(path)}", stdin=content)
        return self._git.run("cat-file", "blob", id.decode().strip())

    def _is_too_large(self, *entries: bytes) -> bool:
        self.unpack(list(entries))
        sizes = (os.path.getsize(f"{self._folder}/{id_in(entry)}") for entry in entries if entry)
        return any(size > limits.MERGED_FILE_BYTES for size in sizes)

    def _read_blob(self, entry: bytes) -> Blob | None:
        if not entry:
            return None
        with open(f"{self._folder}/{id_in(entry)}", "rb") as file:
            return Blob(file.read(), mode_in(entry))


@contextlib.contextmanager
def planning(snapshots: Snapshots, folder: str | None = None) -> Iterator[ChangePlan]:
    """Yield a plan for the work tree of `snapshots`. To be staged it needs a `folder`, which outlasts the block."""
    with snapshots.in_use() as layout:
        working = folder or snapshots.store.scratch()
        os.makedirs(os.path.dirname(working), 0o700, exist_ok=True)
        shutil.rmtree(working, ignore_errors=True)
        os.mkdir(working, 0o700)
        keep_folder = folder is not None
        try:
            yield ChangePlan(snapshots, layout.objects, working)
        except BaseException:
            keep_folder = False
            raise
        finally:
            if not keep_folder:
                shutil.rmtree(working, ignore_errors=True)


def overwrite(snapshots: Snapshots, token: str) -> None:
    """Give the work tree of `snapshots` the files of one of them. No ignored file is deleted."""
    with planning(snapshots) as plan:
        changes = plan.changes(snapshots.take(), token)
        wanted = {
            path: Change(plan.current(path), change.new, change.kind)
            for path, change in changes.items()
            if change.new or change.kind is not ChangeKind.IGNORED
        }
        plan.merge(wanted, exact=True)
        staged, _ = plan.stage()
        staged.carry_out()


def _merge_by_ids(*sides: bytes) -> MergedEntry:
    """Merge without reading any content, by letting each side's id stand for its bytes."""
    blobs = [Blob(id_in(entry).encode(), mode_in(entry)) if entry else None for entry in sides]
    merged = merge(*blobs)
    entry = entry_of(merged.file.mode, merged.file.content.decode()) if merged.file else ABSENT
    return MergedEntry(entry, merged.conflict)


def _with_regular_mode(entry: bytes) -> bytes:
    return entry_of(REGULAR, id_in(entry)) if entry else ABSENT


def _status_letter(old: bytes, new: bytes) -> str:
    if not new:
        return "D"
    return "M" if old else "A"
