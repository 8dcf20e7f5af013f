"""The `draft/` folder, and our record of what each copy in it started from."""

from __future__ import annotations

import os

from outrider.core.diff.parse import parse
from outrider.core.errors import PairError
from outrider.core.limits import MIB, PAIR_FILE_BYTES
from outrider.host.files import private, remove
from outrider.host.git.merge import EXECUTABLE, Blob
from outrider.pair import project, sent_diffs
from outrider.pair.channel import ROLES, Channel, refuse_symlink
from outrider.pair.diff_checks import history
from outrider.pair.edits import Edit, read_file


class Copies:
    """To be used under the drafts' lock. `notes` gathers what the agent should be told.

    A draft's start is an `Edit` whose `before` is its base. Its `after` is None for a deletion, and for a
    path that does not exist and was not said to be new; else the copy in `draft/` stands for it.
    """

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._folder = channel.file("draft")
        refuse_symlink(self._folder)
        self.notes: list[str] = []
        self.histories = {sender: history(channel, sender) for sender in ROLES}
        record = channel.load("drafts")
        self.restored: list[str] = record.get("restored", [])
        self.starts = {edit.path: edit for edit in map(Edit.unpack, record.get("starts", []))}
        self._forget_sent(record.get("counts", {}))
        self._forget_removed()

    def paths(self) -> list[str]:
        found = set(self.starts)
        for folder, folders, files in os.walk(self._folder):
            for name in folders:
                refuse_symlink(f"{folder}/{name}")
            found.update(os.path.relpath(f"{folder}/{name}", self._folder) for name in files)
        return sorted(found, key=lambda path: path.split("/"))

    def is_there(self, path: str) -> bool:
        return os.path.lexists(f"{self._folder}/{path}")

    def read(self, path: str) -> Blob | None:
        return read_file(self._folder, self._copy_path(path), f"The draft of {path}")

    def edit(self, path: str) -> Edit:
        """The draft as it stands, from its base."""
        start, copy = self.starts.get(path), self.read(path)
        for name in {path, start.source if start else path}:
            if project.locate(self._channel.project, name) != name:
                raise PairError(f"{name} is reached through a symlink.", "Draft it under its real path.")
        if start is None:
            return Edit(path, path, self._assumed_base(path), copy)
        untouched = start.before is start.after is None and copy == Blob(b"")
        return Edit(start.source, path, start.before, None if untouched else copy)

    def start(self, starts: list[Edit]) -> None:
        # The old copies go first and the new ones last, so that a kill never leaves one with another's base.
        os.makedirs(self._folder, exist_ok=True)
        for start in starts:
            remove(self._copy_path(start.path))
            self.starts[start.path] = start
        self.save()
        for start in starts:
            if start.after or not start.before:
                self._write_copy(start.path, start.after or Blob(b""), start.source)

    def drop(self, path: str) -> None:
        """To be followed by `save` or `start`."""
        self.starts.pop(path, None)
        remove(self._copy_path(path))

    def set_aside(self, path: str, note: str = "The earlier draft of {} is kept at {}.") -> None:
        kept = self._channel.own(f"discarded/{os.urandom(3).hex()}-{os.path.basename(path)[-200:]}")
        os.replace(f"{self._folder}/{path}", kept)
        self.notes.append(note.format(path, os.path.relpath(kept)))

    def clear(self) -> None:
        for folder, _, names in os.walk(self._folder, topdown=False):  # shutil is slow to load.
            for name in names:
                remove(f"{folder}/{name}")
            os.rmdir(folder)
        self.starts = {}
        self.save()

    def save(self) -> None:
        starts = [start.pack() for start in self.starts.values()]
        counts = {sender: len(diffs) for sender, diffs in self.histories.items()}
        self._channel.save("drafts", {"starts": starts, "restored": self.restored, "counts": counts})

    def _forget_sent(self, counts: dict[str, int]) -> None:
        """cursor-pair's `send-diff` removes the folder and knows nothing of our record."""
        if not self.starts:
            return
        for sender, known in counts.items():
            for diff, _ in self.histories[sender][known:]:
                for file in () if sent_diffs.is_ours(self._channel, diff.patch) else parse(diff.patch):
                    self.starts.pop(file.new_path, None)

    def _forget_removed(self) -> None:
        if not os.path.isdir(self._folder):
            self.starts = {}
        for path, start in list(self.starts.items()):
            is_deletion = start.before is not None and start.after is None
            if not is_deletion and not self.is_there(path):
                del self.starts[path]
                self.notes.append(
                    f"The draft of {path} was removed. To delete the file, use `draft --delete`."
                )

    def _assumed_base(self, path: str) -> Blob | None:
        """For a copy that cursor-pair made, or that was put here by hand: the file, unless that is newer."""
        current, copy = read_file(self._channel.project, path), self._copy_path(path)
        if current is None:
            return None
        made_by = min(os.stat(there).st_mtime_ns for there in (copy, os.path.dirname(copy)))
        if os.stat(os.path.join(self._channel.project, path)).st_ctime_ns > made_by:
            raise PairError(
                f"{path} has changed since its draft was made, and that draft has no recorded base.",
                f"Run `outrider pair draft {self._channel.path} --discard {path}`, then draft it again.",
            )
        return current

    def _write_copy(self, path: str, file: Blob, source: str) -> None:
        if len(file.content) > PAIR_FILE_BYTES:
            raise PairError(f"{path} would be over {PAIR_FILE_BYTES // MIB} MiB.", "Change it directly.")
        scratch, original = self._channel.own("copy"), os.path.join(self._channel.project, source)
        mode = os.stat(original).st_mode & 0o777 if os.path.exists(original) else 0o644
        if bool(mode & 0o100) != (file.mode == EXECUTABLE):
            mode = mode & ~0o111 if mode & 0o100 else mode | (mode & 0o444) >> 2
        remove(scratch)
        with open(scratch, "xb", opener=private) as copy:
            copy.write(file.content)
        os.chmod(scratch, mode)
        os.makedirs(os.path.dirname(self._copy_path(path)), exist_ok=True)
        os.replace(scratch, self._copy_path(path))

    def _copy_path(self, path: str) -> str:
        folder = self._folder
        for part in path.split("/")[:-1]:
            refuse_symlink(folder := f"{folder}/{part}")
        return f"{self._folder}/{path}"
