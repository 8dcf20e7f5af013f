"""Drafts: working copies that remember what they started from, so that sending one undoes nobody's work."""

from __future__ import annotations

import re
from functools import cached_property

from outrider.core.diff.parse import parse
from outrider.core.errors import PairError
from outrider.host.git.merge import Blob
from outrider.pair import declines, pending_diffs, project, sent_diffs
from outrider.pair.channel import Channel, other
from outrider.pair.diff_checks import was_seen
from outrider.pair.draft_store import Copies
from outrider.pair.edits import Edit, line_ending, read_file
from outrider.pair.inbox import Inbox
from outrider.pair.messages import Message

_CONFLICT_CHARS = 4000
# What editors, `sed -i.bak`, Finder and Python leave beside the copies.
_LITTER = r"(^|/)\.DS_Store$|(~|\.(bak|orig|rej|swp|pyc))$"


class Drafts:
    """What a role can do with the drafts, under their lock. `notes` gathers what it should be told."""

    def __init__(self, channel: Channel, role: str) -> None:
        self._channel = channel
        self._role = role
        self._copies = Copies(channel)
        self._history = self._copies.histories[role]
        self.notes = self._copies.notes

    def begin(self, names: list[str], *, new: bool = False) -> list[str]:
        """Copy these files, and return the copies' paths. A copy that holds edits is left as it is."""
        paths = self._locate(names)
        starts = []
        for path in dict.fromkeys(paths):
            if self._holds_work(path):
                if self._copies.read(path) is None:
                    raise self._occupied(path)
                self.notes.append(f"{path} already has a draft with unsent edits; it was kept.")
                continue
            current = self._current(path)
            if current and new:
                raise PairError(f"{path} already exists.", "Draft it without --new.")
            if not current and not new:
                self.notes.append(
                    f"{path} does not exist; its draft is empty, and is sent only if you fill it."
                )
            starts.append(Edit(path, path, current, Blob(b"") if new else current))
        self._copies.start(starts)
        self.notes += self._declines().warnings()
        for diff, answer in self._history[-1:]:
            if answer == "error" and any(file.new_path in paths for file in parse(diff.patch)):
                self.notes.append(f"Diff {diff.seq} was not applied; `restore` brings back its drafts.")
        return paths

    def delete(self, names: list[str]) -> None:
        paths = self._locate(names)
        self._copies.start([Edit(path, path, self._existing(self._free(path)), None) for path in paths])

    def rename(self, old: str, new: str) -> str:
        source, path = map(self._free, self._locate([old, new]))
        file = self._existing(source)
        if self._current(path):
            raise PairError(
                f"{path} already exists.", "Delete it in an earlier diff, or choose another name."
            )
        self._copies.drop(source)
        self._copies.start([Edit(source, path, file, file)])
        return path

    def discard(self, names: list[str]) -> None:
        drafted = set(self._copies.paths())
        paths = [name if name in drafted else self._locate([name])[0] for name in names]
        for path in dict.fromkeys([self._drafted(path) for path in paths]):
            if self._copies.is_there(path):
                self._copies.set_aside(path)
            self._copies.starts.pop(path, None)
        self._copies.save()

    def rebase(self, names: list[str]) -> list[str]:
        """Bring what changed on disk into these drafts. Where the two clash, the disk wins."""
        paths = [self._drafted(path) for path in self._locate(names)]
        starts = []
        for path in dict.fromkeys(paths):
            edit = self._copies.edit(path)
            current = self._current(edit.source)
            merged = edit.onto(current)
            if merged.conflict:
                self.notes.append(f"{path} now has the disk's side where {merged.conflict[:_CONFLICT_CHARS]}")
            starts.append(Edit(edit.source if current else path, path, current, merged.file))
        for start in starts:
            if self._copies.read(start.path):
                self._copies.set_aside(start.path)
        self._copies.start(starts)
        return [path for path in paths if self._copies.read(path)]

    def restore(self, seq: float | None) -> list[str]:
        """Bring back the drafts of diff `seq`, or of the latest that has no ack."""
        wanted = [diff for diff, answer in self._history if (diff.seq == seq if seq else answer != "ack")]
        if not wanted:
            which = f"no diff {seq}" if seq else "no diff without an ack"
            raise PairError(f"{self._role} has sent {which}.", "Give the seq of the diff to bring back.")
        diff = wanted[-1]
        if not (edits := [Edit.unpack(packed) for packed in sent_diffs.edits(self._channel, diff.patch)]):
            raise PairError(f"Diff {diff.seq} did not come from Outrider's drafts.", "Draft its files anew.")
        for edit in edits:
            for path in self._locate([edit.source, edit.path]):
                self._free(path)
        self._copies.restored.append(f"{self._role} {diff.seq}")
        self._copies.start(edits)
        return [edit.path for edit in edits if edit.after]

    def send(self, *, verbatim: bool = False) -> Message:
        """Send all drafts as one diff against the files as they are now, or send nothing."""
        for path in self._copies.paths():
            if path not in self._copies.starts and re.search(_LITTER, path):
                self._copies.set_aside(path, "{} was never drafted, so it is not sent; it is kept at {}.")
        if not (paths := self._copies.paths()):
            raise PairError("There are no drafts.", "Run `outrider pair draft` first, and edit the copies.")
        self._declines().refuse_once(restored=self._copies.restored)
        edits, conflicts = [], []
        for path in paths:
            edit = self._copies.edit(path)
            current = self._current(edit.source)
            merged = edit.onto(current, verbatim=verbatim)
            moved = edit.source != path
            if moved and (current is None or self._current(path)):
                conflicts.append(f"{path}: on disk, it now exists or {edit.source} is gone")
            elif merged.conflict:
                conflicts.append(f"{path}: {merged.conflict[:_CONFLICT_CHARS]}")
            elif merged.file != current or moved:
                edits.append(Edit(edit.source, path, current, merged.file))
                if current != edit.before:
                    self.notes.append(f"{path} changed after it was drafted; your edit was merged into it.")
            elif edit.before is edit.after is None:
                self.notes.append(f"{path} does not exist and its draft is empty; `draft --new` makes it so.")
            elif current == edit.before != edit.after:
                self.notes.append(f"{path} differs only in line endings or BOM; --verbatim sends that.")
        if conflicts:
            raise PairError(
                "\n".join(["The drafts conflict with changes made since.", *conflicts, "Nothing was sent."]),
                f"The drafts are kept. `outrider pair draft {self._channel.path} --rebase FILE` takes in the "
                "disk's side; edit the copy again if need be, then send.",
            )
        if not edits:
            raise PairError(
                " ".join(["No draft differs from its file.", *self.notes]), "Edit the copies first."
            )
        return self._deliver(edits)

    def _deliver(self, edits: list[Edit]) -> Message:
        patch = "".join(edit.patch() for edit in edits)
        crlf = [edit.path for edit in edits if edit.after and line_ending(edit.after) == b"\r\n"]
        text = f"Keep the CRLF line endings in: {', '.join(crlf)}" if crlf else None
        sent_diffs.keep(self._channel, patch, [edit.pack() for edit in edits])
        message = Inbox(self._channel, other(self._role)).append("diff", text, patch)
        self._copies.clear()
        return message

    def _declines(self) -> declines.Declines:
        return declines.Declines(self._channel, self._role, self._history)

    def _current(self, path: str) -> Blob | None:
        """The file as the next diff will find it: on disk, once the diffs on their way are applied."""
        if path not in self._awaited:
            return read_file(self._channel.project, path)
        if (note := f"{path} is taken as it will be after the diff that awaits an answer.") not in self.notes:
            self.notes.append(note)
        return self._awaited[path]

    @cached_property
    def _awaited(self) -> dict[str, Blob | None]:
        unanswered: list[Message] = []
        told = declines.known(self._channel, self._role)
        for diff, answer in self._history:
            if answer:
                unanswered.clear()  # diffs are taken in order, so the earlier ones were passed over
            elif f"{self._role} {diff.seq}" not in self._copies.restored and not was_seen(diff, told):
                unanswered.append(diff)
        return pending_diffs.after(self._channel, unanswered)

    def _holds_work(self, path: str) -> bool:
        if any(start.source == path != start.path for start in self._copies.starts.values()):
            return True
        if path not in self._copies.starts:
            return self._copies.read(path) not in (None, self._current(path))
        edit = self._copies.edit(path)
        return edit.source != path or edit.before != edit.after

    def _free(self, path: str) -> str:
        if self._holds_work(path):
            raise self._occupied(path)
        return path

    def _occupied(self, path: str) -> PairError:
        return PairError(
            f"{path} is part of a draft that was not sent.",
            f"Send it, or drop it with `outrider pair draft {self._channel.path} --discard FILE`.",
        )

    def _drafted(self, path: str) -> str:
        if path not in self._copies.starts and not self._copies.is_there(path):
            raise PairError(f"{path} has no draft.", "Check the path.")
        return path

    def _existing(self, path: str) -> Blob:
        if file := self._current(path):
            return file
        raise PairError(f"{path} does not exist.", "Paths start at the project's folder.")

    def _locate(self, names: list[str]) -> list[str]:
        return [project.locate(self._channel.project, name) for name in names]
