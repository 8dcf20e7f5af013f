"""Planning a change to a work tree, merged three ways with what the disk holds. Nothing there is touched.

Each file on disk is read once, into the content store. The merge is of that copy, and `Staged` writes only over a file
that still has those bytes. So whatever a move overwrites can be brought back.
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
from outrider.host.apply.atomic_write import Staged, Step, status_of
from outrider.host.apply.blocked_paths import in_the_way, is_crafted
from outrider.host.git import Git, readable
from outrider.host.git.merge import REGULAR, SYMLINK, Blob, git_mode, merge
from outrider.host.git.raw_merge import merge_raw
from outrider.host.git.tree_scan import Scan
from outrider.host.snapshots import Snapshots
from outrider.host.snapshots.compare import Change, Kind
from outrider.host.snapshots.conversions import Conversion, Conversions
from outrider.host.snapshots.git_objects import Objects
from outrider.host.snapshots.manifest import ABSENT, Table, entry_of, id_in, mode_in, unusual_permissions

_CONFLICTS_SHOWN = 20
_DETAIL_CHARS = 600
_PLAIN = Conversion("", line_ends=False)


class Result(NamedTuple):
    """`conflict` is empty after a clean merge. Else it says what clashed, and there the disk's side is kept."""

    entry: bytes
    conflict: str = ""


class Plan:
    """Changes are merged one after another, each with the result of those before. Use `planning` to get one."""

    def __init__(self, snapshots: Snapshots, objects: str, folder: str) -> None:
        self.snapshots = snapshots
        self._top = snapshots.top
        self._store = snapshots.store
        self._folder = folder
        self._objects = Objects(self._store, [objects])
        self._git = Git(self._top, variables=self._objects.variables, settings=("core.safecrlf=false",))
        self._conversions = Conversions(self._top)
        self._conversion: dict[bytes, Conversion] = {}
        self._on_disk: dict[bytes, bytes] = {}
        self._planned: dict[bytes, bytes] = {}
        self._ignored_in_snapshots: set[bytes] = set()
        self.permissions: dict[bytes, int] = {}  # To make a file with, where they are unusual.
        self.conflicts: dict[bytes, str] = {}

    def changes(self, before: str, after: str) -> dict[bytes, Change]:
        """The change between two snapshots, in raw bytes."""
        changes = self.snapshots.compare(before, after)
        old = self.as_on_disk(before, {path: change.old for path, change in changes.items()})
        new = self.as_on_disk(after, {path: change.new for path, change in changes.items()})
        self.permissions |= self.snapshots.load(after).permissions | self.snapshots.load(before).permissions
        self._ignored_in_snapshots.update(path for path in changes if changes[path].kind is Kind.IGNORED)
        return {path: Change(old[path], new[path], change.kind) for path, change in changes.items()}

    def as_on_disk(self, token: str, entries: dict[bytes, bytes]) -> dict[bytes, bytes]:
        """A snapshot's entries. Where it has only what git stores, they are converted as a checkout would."""
        self._look_up(entries)
        if self.snapshots.load(token).exact:
            return entries
        converted = {
            path: entry
            for path, entry in entries.items()
            if entry and mode_in(entry) != SYMLINK and self._conversion[path] != _PLAIN
        }
        if not converted:
            return entries
        folder = self._store.scratch()
        Scan(self._top, f"{folder}.index", variables=self._objects.variables).check_out(converted, folder)
        for path, entry in converted.items():
            converted[path] = entry_of(
                mode_in(entry), self._store.add_file(os.fsencode(folder) + b"/" + path)
            )
        shutil.rmtree(folder, ignore_errors=True)
        return entries | converted

    def current(self, path: bytes) -> bytes:
        """What the file is once the changes so far are made."""
        if path not in self._on_disk:
            self._on_disk[path] = self._planned[path] = self._read_disk(path)
        return self._planned[path]

    def merged(
        self, path: bytes, base: bytes, mine: bytes, incoming: bytes, *, exact: bool = False
    ) -> Result:
        """Make in `mine` the change from `base` to `incoming`.

        Unless `exact`, a file keeps its kind of line ending where git takes both kinds for the same.
        """
        self._look_up([path])
        conversion = self._conversion[path]
        keep_line_ends = conversion.line_ends and not exact
        sides = (base, mine, incoming)
        # Most merges need only the ids: one side has not changed, or both have changed alike.
        are_distinct = len({id_in(entry) for entry in sides}) == len(sides)
        if not (are_distinct or (keep_line_ends and mine and incoming not in (base, mine, ABSENT))):
            return _by_ids(*sides)
        if self._is_too_large(*sides):
            return (
                Result(mine, "both sides changed a file too large to merge")
                if are_distinct
                else _by_ids(*sides)
            )
        clean = partial(self._clean, path) if conversion.filter else None
        merged = merge_raw(*map(self._file, sides), keep_line_ends=keep_line_ends, clean=clean)
        entry = (
            entry_of(merged.file.mode, self._store.add_bytes(merged.file.content)) if merged.file else ABSENT
        )
        return Result(entry, merged.conflict)

    def merge(
        self, changes: Mapping[bytes, Change], *, exact: bool, replace: bool = False
    ) -> dict[bytes, Change]:
        """Plan these changes, and return what that does to each file that it changes.

        With `replace`, a file that has a conflict becomes the incoming version, whole.
        """
        self._look_up(changes)
        results = {
            path: self.merged(path, change.old, self.current(path), change.new, exact=exact)
            for path, change in changes.items()
        }
        if replace:
            results |= {
                path: Result(changes[path].new) for path, result in results.items() if result.conflict
            }
        # Half of a rename would take the file away altogether.
        homeless = {id_in(changes[path].new) for path, result in results.items() if result.conflict}
        for path, change in changes.items():
            if change.old and not results[path].entry and id_in(change.old) in homeless:
                results[path] = Result(
                    self.current(path), "it would be renamed to a file that has a conflict"
                )
        return self.accept(results)

    def accept(self, results: Mapping[bytes, Result]) -> dict[bytes, Change]:
        """Plan these results of `merged`, and return what that does to each file that it changes."""
        planned = self._planned | {path: result.entry for path, result in results.items()}
        deleted = {os.fsdecode(path) for path, entry in planned.items() if self._on_disk[path] and not entry}
        made = {}
        for path, (entry, conflict) in results.items():
            obstacle = self._obstacle(path, deleted) if entry != self._planned[path] else ""
            if conflict or obstacle:
                self.conflicts[path] = obstacle or conflict
            if entry != self._planned[path] and not obstacle:
                made[path] = Change(self._planned[path], entry)
                self._planned[path] = entry
        return made

    def text(self, entry: bytes) -> str | None:
        """A version's text, for comparing with an agent's edit. A very large file gives an empty one."""
        if self._is_too_large(entry):
            return ""
        file = self._file(entry)
        return file.content.decode(errors="replace") if file else None

    def is_same_to_git(self, path: bytes, one: bytes, other: bytes) -> bool:
        """Whether git would store the same for these two versions of a file. `other` may be what it stores."""
        if not self._conversions.trusts_modes:
            one, other = (entry and entry_of(REGULAR, id_in(entry)) for entry in (one, other))
        if one == other:
            return True
        self._look_up([path])
        if not (one and other) or mode_in(one) != mode_in(other) or self._conversion[path] == _PLAIN:
            return False
        stored = self._stored_id(path, one)
        return stored == id_in(other) or stored == self._stored_id(path, other)

    def remember(self, rows: Mapping[bytes, Sequence[bytes]]) -> str:
        """Keep these versions of files, by which a move can be taken back. Returns a token for `recall`."""
        permissions = {path: self.permissions[path] for path in rows if path in self.permissions}
        return self.snapshots.save_table(Table(rows, permissions))

    def recall(self, token: str) -> Mapping[bytes, Sequence[bytes]]:
        table = self.snapshots.load_table(token)
        self.permissions |= table.permissions
        return table.rows

    def fetch(self, entries: list[bytes]) -> None:
        """Have these versions at hand, at the cost of one git process for all."""
        self._objects.unpack((id_in(entry) for entry in entries if entry), self._folder)

    def conflict(self) -> str:
        """The conflicts in words. No line of an ignored file is shown."""
        shown = list(self.conflicts)[:_CONFLICTS_SHOWN]
        ignored = self._ignored(shown)
        lines = [f"Nothing was changed in {self._top}, because of a conflict in:"]
        for path in shown:
            why = self.conflicts[path]
            lines.append(
                f"  {readable(path)}: {why.partition(':')[0] if path in ignored else why[:_DETAIL_CHARS]}"
            )
        if len(self.conflicts) > len(shown):
            lines.append(f"  and {len(self.conflicts) - len(shown)} more")
        return "\n".join(lines) + "\n"

    def stage(self) -> tuple[Staged, list[FileChange]]:
        """Make ready to write the plan, and say what it does to each file."""
        moved = {path: (old, self._planned[path]) for path, old in sorted(self._on_disk.items())}
        moved = {path: (old, new) for path, (old, new) in moved.items() if old != new}
        self.fetch([entry for pair in moved.values() for entry in pair])
        steps = [
            Step(os.fsdecode(path), old.decode(), new.decode(), self.permissions.get(path))
            for path, (old, new) in moved.items()
        ]
        files = [self._summary(path, old, new) for path, (old, new) in moved.items()]
        return Staged.write(self._folder, self._top, self._store.algorithm, steps), files

    def _summary(self, path: bytes, old: bytes, new: bytes) -> FileChange:
        status = "M" if old and new else "A" if new else "D"
        if self._is_too_large(old, new):
            return FileChange(readable(path), status, None, None)
        before, after = (file.content if file else b"" for file in (self._file(old), self._file(new)))
        if b"\0" in before or b"\0" in after:
            return FileChange(readable(path), status, None, None)
        edits = list(line_edits(before.splitlines(keepends=True), after.splitlines(keepends=True)))
        added = sum(edit.new_end - edit.new_start for edit in edits)
        return FileChange(readable(path), status, added, sum(edit.old_end - edit.old_start for edit in edits))

    def _read_disk(self, path: bytes) -> bytes:
        full = os.path.join(self._top, os.fsdecode(path))
        try:
            status = status_of(full)
            if status is None:
                return ABSENT
            id = self._store.add_file(full)
        except OSError as error:
            if error.filename != full:
                raise
            if isinstance(error, FileNotFoundError):
                return ABSENT
            raise RepositoryError(f"Cannot read {full}: {error.strerror}.", "Mend its permissions.") from None
        if (permissions := unusual_permissions(status)) is not None:
            self.permissions[path] = permissions
        return entry_of(git_mode(status.st_mode), id)

    def _obstacle(self, path: bytes, deleted: set[str]) -> str:
        if not self._on_disk[path]:
            blocker = in_the_way(self._top, os.fsdecode(path), deleted)
            return f"{blocker!r} is in its way" if blocker else ""
        # A server would go on writing to its log or database after that had been replaced.
        full = os.path.join(self._top, os.fsdecode(path))
        if path in self._ignored_in_snapshots and replace_file.is_open_for_writing(full):
            return "a running program has it open for writing"
        return ""

    def _ignored(self, paths: Iterable[bytes]) -> set[bytes]:
        asked = b"".join(b"./" + path + b"\0" for path in paths)
        answers = self._git.attempt("check-ignore", "-z", "--stdin", stdin=asked).stdout.split(b"\0")
        return {path.removeprefix(b"./") for path in answers} | self._ignored_in_snapshots

    def _look_up(self, paths: Iterable[bytes]) -> None:
        unknown = [path for path in paths if path not in self._conversion]
        safe = [path for path in unknown if not is_crafted(os.fsdecode(path))]
        self._conversion |= dict.fromkeys(unknown, _PLAIN) | self._conversions.of(safe)

    def _stored_id(self, path: bytes, entry: bytes) -> str:
        self.fetch([entry])
        file = f"{self._folder}/{id_in(entry)}"
        return self._git.run("hash-object", f"--path={os.fsdecode(path)}", file).decode().strip()

    def _clean(self, path: bytes, content: bytes) -> bytes:
        id = self._git.run("hash-object", "-w", "--stdin", f"--path={os.fsdecode(path)}", stdin=content)
        return self._git.run("cat-file", "blob", id.decode().strip())

    def _is_too_large(self, *entries: bytes) -> bool:
        self.fetch(list(entries))
        sizes = (os.path.getsize(f"{self._folder}/{id_in(entry)}") for entry in entries if entry)
        return any(size > limits.MERGED_FILE_BYTES for size in sizes)

    def _file(self, entry: bytes) -> Blob | None:
        if not entry:
            return None
        with open(f"{self._folder}/{id_in(entry)}", "rb") as file:
            return Blob(file.read(), mode_in(entry))


@contextlib.contextmanager
def planning(snapshots: Snapshots, folder: str | None = None) -> Iterator[Plan]:
    """A plan for the work tree of `snapshots`. One that is to be staged needs a `folder`, which then outlasts it."""
    with snapshots.in_use() as repository:
        working = folder or snapshots.store.scratch()
        os.makedirs(os.path.dirname(working), 0o700, exist_ok=True)
        shutil.rmtree(working, ignore_errors=True)
        os.mkdir(working, 0o700)
        try:
            yield Plan(snapshots, repository.objects, working)
        except BaseException:
            folder = None
            raise
        finally:
            if folder is None:
                shutil.rmtree(working, ignore_errors=True)


def overwrite(snapshots: Snapshots, token: str) -> None:
    """Give the work tree of `snapshots` the files of one of them. No ignored file is deleted."""
    with planning(snapshots) as plan:
        changes = plan.changes(snapshots.take(), token)
        wanted = {
            path: Change(plan.current(path), change.new, change.kind)
            for path, change in changes.items()
            if change.new or change.kind is not Kind.IGNORED
        }
        plan.merge(wanted, exact=True)
        staged, _ = plan.stage()
        staged.carry_out()


def _by_ids(*sides: bytes) -> Result:
    merged = merge(*(Blob(entry[7:], mode_in(entry)) if entry else None for entry in sides))
    entry = entry_of(merged.file.mode, merged.file.content.decode()) if merged.file else ABSENT
    return Result(entry, merged.conflict)
