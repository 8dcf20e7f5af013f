"""The channel's `draft/` folder, and what each working copy in it started from."""

from __future__ import annotations

import os
import stat

from outrider.core.diff.parse import parse
from outrider.core.errors import PairError
from outrider.core.limits import MIB, PAIR_FILE_BYTES
from outrider.host.files import private, remove
from outrider.host.git.merge import EXECUTABLE, Blob
from outrider.pair import project, sent_diffs
from outrider.pair.channel import ROLES, Channel, refuse_symlink
from outrider.pair.diff_history import history
from outrider.pair.edits import FileEdit, read_file


class DraftStore:
    """The stored drafts. Use it under the drafts' lock. `notes` gathers what the agent should be told.

    `initial_edits` has each draft as it was when it began, by path. In such a `FileEdit`:

    - `before` is the draft's base;
    - `after` is None for a deletion, and for a path that does not exist and was not said to be new;
    - any other `after` is out of date once the agent edits the copy in `draft/`, so read that copy.
    """

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._folder = channel.file("draft")
        refuse_symlink(self._folder)
        self.notes: list[str] = []
        self.histories = {sender: history(channel, sender) for sender in ROLES}
        saved = channel.load("drafts")
        self.restored: list[str] = saved.get("restored", [])  # The diffs brought back, as `ROLE SEQ`.
        self.initial_edits = {edit.path: edit for edit in map(FileEdit.unpack, saved.get("starts", []))}
        self._forget_sent(saved.get("counts", {}))
        self._forget_removed()

    def paths(self) -> list[str]:
        """The path of each draft, including the copies that Outrider did not make."""
        found = set(self.initial_edits)
        for folder, folders, files in os.walk(self._folder):
            for name in folders:
                refuse_symlink(f"{folder}/{name}")
            found.update(os.path.relpath(f"{folder}/{name}", self._folder) for name in files)
        return sorted(found, key=lambda path: path.split("/"))

    def has_copy(self, path: str) -> bool:
        return os.path.lexists(f"{self._folder}/{path}")

    def read(self, path: str) -> Blob | None:
        return read_file(self._folder, self._copy_path(path), f"The draft of {path}")

    def edit(self, path: str) -> FileEdit:
        """The draft as it stands, from its base."""
        initial = self.initial_edits.get(path)
        copy = self.read(path)
        for name in {path, initial.source if initial else path}:
            if project.locate(self._channel.project, name) != name:
                raise PairError(f"{name} is reached through a symlink.", "Draft it under its real path.")
        if initial is None:
            return FileEdit(path, path, self._assumed_base(path), copy)
        is_unfilled = initial.before is None and initial.after is None and copy == Blob(b"")
        return FileEdit(initial.source, path, initial.before, None if is_unfilled else copy)

    def begin(self, initial_edits: list[FileEdit]) -> None:
        """Begin these drafts, in place of any that their paths have."""
        # The old copies go first and the new ones last, so that a kill never leaves one with another's base.
        os.makedirs(self._folder, exist_ok=True)
        for initial in initial_edits:
            remove(self._copy_path(initial.path))
            self.initial_edits[initial.path] = initial
        self.save()
        for initial in initial_edits:
            if initial.after or not initial.before:
                self._write_copy(initial.path, initial.after or Blob(b""), initial.source)

    def drop(self, path: str) -> None:
        """Delete a draft. Call `save` or `begin` afterwards."""
        self.initial_edits.pop(path, None)
        remove(self._copy_path(path))

    def set_aside(self, path: str, note: str = "The earlier draft of {} is kept at {}.") -> None:
        """Move a copy out of `draft/`, and say where it is. `note` takes its path and its new place."""
        new_place = self._channel.own_file(f"discarded/{os.urandom(3).hex()}-{os.path.basename(path)[-200:]}")
        os.replace(f"{self._folder}/{path}", new_place)
        self.notes.append(note.format(path, os.path.relpath(new_place)))

    def clear(self) -> None:
        """Delete all drafts."""
        for folder, _, names in os.walk(self._folder, topdown=False):  # shutil is slow to load.
            for name in names:
                remove(f"{folder}/{name}")
            os.rmdir(folder)
        self.initial_edits = {}
        self.save()

    def save(self) -> None:
        initial_edits = [initial.pack() for initial in self.initial_edits.values()]
        counts = {sender: len(diffs) for sender, diffs in self.histories.items()}
        self._channel.save("drafts", {"starts": initial_edits, "restored": self.restored, "counts": counts})

    def _forget_sent(self, counts: dict[str, int]) -> None:
        """Forget the drafts that cursor-pair has sent, since it knows nothing of their initial edits.

        `counts` says how many diffs each role had sent when the initial edits were saved.
        """
        if not self.initial_edits:
            return
        for sender, count in counts.items():
            for diff in self.histories[sender][count:]:
                if sent_diffs.is_ours(self._channel, diff.message.patch):
                    continue
                for file in parse(diff.message.patch):
                    self.initial_edits.pop(file.new_path, None)

    def _forget_removed(self) -> None:
        if not os.path.isdir(self._folder):
            self.initial_edits = {}
        for path, initial in list(self.initial_edits.items()):
            is_deletion = initial.before is not None and initial.after is None
            if not is_deletion and not self.has_copy(path):
                del self.initial_edits[path]
                self.notes.append(
                    f"The draft of {path} was removed. To delete the file, use `draft --delete`."
                )

    def _assumed_base(self, path: str) -> Blob | None:
        """The base of a copy that cursor-pair or a person made: the project's file, unless that is newer."""
        current = read_file(self._channel.project, path)
        copy = self._copy_path(path)
        if current is None:
            return None
        # Editing the copy changes its time, but perhaps not its folder's.
        copied_by_ns = min(os.stat(copy).st_mtime_ns, os.stat(os.path.dirname(copy)).st_mtime_ns)
        if os.stat(os.path.join(self._channel.project, path)).st_ctime_ns > copied_by_ns:
            raise PairError(
                f"{path} has changed since its draft was made, and that draft has no recorded base.",
                f"Run `outrider pair draft {self._channel.path} --discard {path}`, then draft it again.",
            )
        return current

    def _write_copy(self, path: str, file: Blob, source: str) -> None:
        if len(file.content) > PAIR_FILE_BYTES:
            raise PairError(f"{path} would be over {PAIR_FILE_BYTES // MIB} MiB.", "Change it directly.")
        scratch = self._channel.own_file("copy")
        original = os.path.join(self._channel.project, source)
        mode = os.stat(original).st_mode & 0o777 if os.path.exists(original) else 0o644
        remove(scratch)
        with open(scratch, "xb", opener=private) as copy:
            copy.write(file.content)
        os.chmod(scratch, _with_executable(mode, executable=file.mode == EXECUTABLE))
        os.makedirs(os.path.dirname(self._copy_path(path)), exist_ok=True)
        os.replace(scratch, self._copy_path(path))

    def _copy_path(self, path: str) -> str:
        folder = self._folder
        for part in path.split("/")[:-1]:
            folder = f"{folder}/{part}"
            refuse_symlink(folder)
        return f"{self._folder}/{path}"


def _with_executable(mode: int, *, executable: bool) -> int:
    """These permissions, changed if need be. An executable file can be run by whoever can read it."""
    if bool(mode & stat.S_IXUSR) == executable:
        return mode
    if executable:
        return mode | (mode & 0o444) >> 2
    return mode & ~0o111
