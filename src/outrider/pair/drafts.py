"""Drafts: working copies that remember what they started from, so that sending one undoes nobody's work."""

from __future__ import annotations

import re
from functools import cached_property

from outrider.core.diff.parse import parse
from outrider.core.errors import PairError
from outrider.host.git.merge import Blob
from outrider.pair import files_after_diffs, project, sent_diffs
from outrider.pair.channel import Channel, other_role
from outrider.pair.declines import Declines
from outrider.pair.draft_store import DraftStore
from outrider.pair.edits import FileEdit, line_ending, read_file
from outrider.pair.inbox import Inbox
from outrider.pair.messages import PairMessage
from outrider.pair.outcome_reports import known_outcomes, was_seen

_CONFLICT_CHARS = 4000
# What editors, `sed -i.bak`, Finder and Python leave beside the copies.
_BY_PRODUCTS = r"(^|/)\.DS_Store$|(~|\.(bak|orig|rej|swp|pyc))$"


class Drafts:
    """What a role can do with the drafts, under their lock. `notes` gathers what it should be told."""

    def __init__(self, channel: Channel, role: str) -> None:
        self._channel = channel
        self._role = role
        self._store = DraftStore(channel)
        self._history = self._store.histories[role]
        self.notes = self._store.notes

    def begin(self, names: list[str], *, new: bool = False) -> list[str]:
        """Copy these files, and return the copies' paths. A copy that holds edits is left as it is."""
        paths = self._locate(names)
        initial_edits = []
        for path in dict.fromkeys(paths):
            if self._has_unsent_work(path):
                if self._store.read(path) is None:
                    raise self._unsent_draft_error(path)
                self.notes.append(f"{path} already has a draft with unsent edits; it was kept.")
                continue
            current = self._current(path)
            if current and new:
                raise PairError(f"{path} already exists.", "Draft it without --new.")
            if not current and not new:
                self.notes.append(
                    f"{path} does not exist; its draft is empty, and is sent only if you fill it."
                )
            initial_edits.append(FileEdit(path, path, current, Blob(b"") if new else current))
        self._store.begin(initial_edits)
        self.notes += self._declines().warnings()
        if self._history and self._history[-1].answer == "error":
            failed = self._history[-1].message
            if any(file.new_path in paths for file in parse(failed.patch)):
                self.notes.append(f"Diff {failed.seq} was not applied; `restore` brings back its drafts.")
        return paths

    def delete(self, names: list[str]) -> None:
        """Draft the deletion of these files."""
        initial_edits = []
        for path in self._locate(names):
            self._require_no_unsent_work(path)
            initial_edits.append(FileEdit(path, path, self._existing(path), None))
        self._store.begin(initial_edits)

    def rename(self, old: str, new: str) -> str:
        """Draft a file's move, and return the copy's path."""
        source, path = self._locate([old, new])
        self._require_no_unsent_work(source, path)
        file = self._existing(source)
        if self._current(path):
            raise PairError(
                f"{path} already exists.", "Delete it in an earlier diff, or choose another name."
            )
        self._store.drop(source)
        self._store.begin([FileEdit(source, path, file, file)])
        return path

    def discard(self, names: list[str]) -> None:
        """Drop these drafts. Their copies are set aside, not deleted."""
        drafted = set(self._store.paths())
        paths = [name if name in drafted else self._locate([name])[0] for name in names]
        self._require_drafts(paths)
        for path in dict.fromkeys(paths):
            if self._store.has_copy(path):
                self._store.set_aside(path)
            self._store.initial_edits.pop(path, None)
        self._store.save()

    def rebase(self, names: list[str]) -> list[str]:
        """Bring what changed on disk into these drafts. Where the two clash, the disk wins."""
        paths = self._locate(names)
        self._require_drafts(paths)
        initial_edits = []
        for path in dict.fromkeys(paths):
            edit = self._store.edit(path)
            current = self._current(edit.source)
            merged = edit.merge_into(current)
            if merged.conflict:
                self.notes.append(f"{path} now has the disk's side where {merged.conflict[:_CONFLICT_CHARS]}")
            initial_edits.append(FileEdit(edit.source if current else path, path, current, merged.file))
        for initial in initial_edits:
            if self._store.read(initial.path):
                self._store.set_aside(initial.path)
        self._store.begin(initial_edits)
        return [path for path in paths if self._store.read(path)]

    def restore(self, seq: float | None) -> list[str]:
        """Bring back the drafts of diff `seq`, or of the latest that has no ack."""
        if seq:
            wanted = [diff.message for diff in self._history if diff.message.seq == seq]
        else:
            wanted = [diff.message for diff in self._history if diff.answer != "ack"]
        if not wanted:
            which = f"no diff {seq}" if seq else "no diff without an ack"
            raise PairError(f"{self._role} has sent {which}.", "Give the seq of the diff to bring back.")
        diff = wanted[-1]
        edits = [FileEdit.unpack(packed) for packed in sent_diffs.packed_edits(self._channel, diff.patch)]
        if not edits:
            raise PairError(f"Diff {diff.seq} did not come from Outrider's drafts.", "Draft its files anew.")
        for edit in edits:
            self._require_no_unsent_work(*self._locate([edit.source, edit.path]))
        self._store.restored.append(f"{self._role} {diff.seq}")
        self._store.begin(edits)
        return [edit.path for edit in edits if edit.after]

    def send(self, *, verbatim: bool = False) -> PairMessage:
        """Send all drafts as one diff against the files as they are now, or send nothing."""
        for path in self._store.paths():
            if path not in self._store.initial_edits and re.search(_BY_PRODUCTS, path):
                self._store.set_aside(path, "{} was never drafted, so it is not sent; it is kept at {}.")
        paths = self._store.paths()
        if not paths:
            raise PairError("There are no drafts.", "Run `outrider pair draft` first, and edit the copies.")
        self._declines().refuse_once(restored=self._store.restored)
        edits = self._edits_against_disk(paths, verbatim=verbatim)
        if not edits:
            raise PairError(
                " ".join(["No draft differs from its file.", *self.notes]), "Edit the copies first."
            )
        return self._send_edits(edits)

    def _edits_against_disk(self, paths: list[str], *, verbatim: bool) -> list[FileEdit]:
        """These drafts, merged with what has changed on disk since they began. Raises if any conflicts."""
        edits = []
        conflicts = []
        for path in paths:
            edit = self._store.edit(path)
            current = self._current(edit.source)
            merged = edit.merge_into(current, verbatim=verbatim)
            moved = edit.source != path
            if moved and (current is None or self._current(path)):
                conflicts.append(f"{path}: on disk, it now exists or {edit.source} is gone")
            elif merged.conflict:
                conflicts.append(f"{path}: {merged.conflict[:_CONFLICT_CHARS]}")
            elif merged.file != current or moved:
                edits.append(FileEdit(edit.source, path, current, merged.file))
                if current != edit.before:
                    self.notes.append(f"{path} changed after it was drafted; your edit was merged into it.")
            elif edit.before is None and edit.after is None:
                self.notes.append(f"{path} does not exist and its draft is empty; `draft --new` makes it so.")
            elif current == edit.before and edit.before != edit.after:
                self.notes.append(f"{path} differs only in line endings or BOM; --verbatim sends that.")
        if conflicts:
            raise PairError(
                "\n".join(["The drafts conflict with changes made since.", *conflicts, "Nothing was sent."]),
                f"The drafts are kept. `outrider pair draft {self._channel.path} --rebase FILE` takes in the "
                "disk's side; edit the copy again if need be, then send.",
            )
        return edits

    def _send_edits(self, edits: list[FileEdit]) -> PairMessage:
        patch = "".join(edit.patch() for edit in edits)
        crlf = [edit.path for edit in edits if edit.after and line_ending(edit.after) == b"\r\n"]
        text = f"Keep the CRLF line endings in: {', '.join(crlf)}" if crlf else None
        sent_diffs.save(self._channel, patch, [edit.pack() for edit in edits])
        message = Inbox(self._channel, other_role(self._role)).append("diff", text, patch)
        self._store.clear()
        return message

    def _declines(self) -> Declines:
        return Declines(self._channel, self._role, self._history)

    def _current(self, path: str) -> Blob | None:
        """The file as the next diff will find it: on disk, once the diffs on their way are applied."""
        if path not in self._pending_files:
            return read_file(self._channel.project, path)
        note = f"{path} is taken as it will be after the diff that awaits an answer."
        if note not in self.notes:
            self.notes.append(note)
        return self._pending_files[path]

    @cached_property
    def _pending_files(self) -> dict[str, Blob | None]:
        unanswered: list[PairMessage] = []
        known = known_outcomes(self._channel, self._role)
        for diff in self._history:
            was_restored = f"{self._role} {diff.message.seq}" in self._store.restored
            if diff.answer:
                unanswered.clear()  # Diffs are taken in order, so the earlier ones were passed over.
            elif not was_restored and not was_seen(diff.message, known):
                unanswered.append(diff.message)
        return files_after_diffs.files_after(self._channel, unanswered)

    def _has_unsent_work(self, path: str) -> bool:
        """Whether a draft edits, deletes or moves this file."""
        if any(
            initial.source == path and initial.path != path for initial in self._store.initial_edits.values()
        ):
            return True
        if path not in self._store.initial_edits:
            return self._store.read(path) not in (None, self._current(path))
        edit = self._store.edit(path)
        return edit.source != path or edit.before != edit.after

    def _require_no_unsent_work(self, *paths: str) -> None:
        for path in paths:
            if self._has_unsent_work(path):
                raise self._unsent_draft_error(path)

    def _unsent_draft_error(self, path: str) -> PairError:
        return PairError(
            f"{path} is part of a draft that was not sent.",
            f"Send it, or drop it with `outrider pair draft {self._channel.path} --discard FILE`.",
        )

    def _require_drafts(self, paths: list[str]) -> None:
        for path in paths:
            if path not in self._store.initial_edits and not self._store.has_copy(path):
                raise PairError(f"{path} has no draft.", "Check the path.")

    def _existing(self, path: str) -> Blob:
        if file := self._current(path):
            return file
        raise PairError(f"{path} does not exist.", "Paths start at the project's folder.")

    def _locate(self, names: list[str]) -> list[str]:
        return [project.locate(self._channel.project, name) for name in names]
