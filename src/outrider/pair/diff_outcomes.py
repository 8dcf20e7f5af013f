"""Finds out from the project's files what became of each part of some diffs."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from zlib import crc32

from outrider.core.diff.parse import FilePatch, parse
from outrider.core.errors import PairError
from outrider.pair import project
from outrider.pair.channel import Channel
from outrider.pair.hunk_outcomes import ALTERED, DECLINED, LANDED, find_outcomes
from outrider.pair.messages import PairMessage

# The name and the outcome of each part of one diff: a hunk, a renaming, a mode, or a whole file.
Outcomes = list[tuple[str, str]]

_CACHE = "outcomes"


def read_from_disk(channel: Channel, diffs: list[PairMessage]) -> list[Outcomes]:
    """The outcomes of each diff. A later diff's work is not taken for the user's."""
    return _ProjectFiles(channel.project).outcomes_of(diffs)


def read_or_recall(channel: Channel, diffs: list[PairMessage]) -> list[Outcomes]:
    """The same, but the last answer is used again while no diff and no file has changed.

    That is the usual case from `changes` to `draft` and `send-diff`.
    """
    if not diffs:
        return []
    patches = [crc32(diff.patch.encode(errors="replace")) for diff in diffs]
    cached = channel.load(_CACHE)
    files = _ProjectFiles(channel.project)
    if cached.get("patches") == patches and files.have_checksums(cached["files"]):
        return [[(part, outcome) for part, outcome in outcomes] for outcomes in cached["outcomes"]]
    outcomes = files.outcomes_of(diffs)
    channel.save(_CACHE, {"patches": patches, "files": files.checksums, "outcomes": outcomes})
    return outcomes


class _ProjectFiles:
    """The project's files in memory. Diffs are taken back there, newest first, to find the earlier ones."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._texts: dict[str, str | None] = {"": None}  # By path. None is an absent file.
        # Of each file that was read, with its permissions. A file that cannot be read has an empty one.
        self.checksums: dict[str, str] = {}

    def have_checksums(self, checksums: dict[str, str]) -> bool:
        with suppress(PairError, OSError):
            for path in checksums:
                self._text(path)
            return self.checksums == checksums
        return False

    def outcomes_of(self, diffs: list[PairMessage]) -> list[Outcomes]:
        newest_first = []
        for diff in reversed(diffs):
            outcomes: Outcomes = []
            for file in parse(diff.patch):
                outcomes += self._take_back(file)
            newest_first.append(outcomes)
        return newest_first[::-1]

    def _take_back(self, file: FilePatch) -> Outcomes:
        """Give the outcomes of one file's patch, and undo in memory what of it has landed."""
        try:
            at_old_path = self._text(file.old_path)
            at_new_path = self._text(file.new_path)
        except (PairError, OSError) as error:
            reason = getattr(error, "cause", error)
            return [(file.new_path or file.old_path, f"cannot be checked ({reason})")]
        if file.old_path and file.new_path:
            return self._take_back_edit(file, at_old_path, at_new_path)
        if file.new_path:
            return [(f"{file.new_path} (new file)", self._take_back_creation(file, at_new_path))]
        if file.old_path:
            return [(f"{file.old_path} (deletion)", self._take_back_deletion(file, at_old_path))]
        return []

    def _take_back_edit(self, file: FilePatch, at_old_path: str | None, at_new_path: str | None) -> Outcomes:
        outcomes = []
        is_renamed = file.old_path != file.new_path
        if is_renamed:
            renaming = _renaming_outcome(has_old=at_old_path is not None, has_new=at_new_path is not None)
            outcomes.append((f"{file.old_path} rename to {file.new_path}", renaming))
        full_path = os.path.join(self._folder, file.new_path)
        if file.executable is not None and os.path.exists(full_path):
            is_executable = bool(os.stat(full_path).st_mode & stat.S_IXUSR)
            outcomes.append(
                (f"{file.new_path} mode", LANDED if is_executable == file.executable else DECLINED)
            )

        text = at_old_path if at_new_path is None else at_new_path
        if text is None:
            hunk_outcomes = [f"{ALTERED}: the file is gone" for _ in file.hunks]
        else:
            hunk_outcomes, earlier_text = find_outcomes(file.hunks, text)
            has_both_names = is_renamed and at_old_path is not None and at_new_path is not None
            if not has_both_names:
                self._texts[file.new_path] = None
                self._texts[file.old_path] = earlier_text
        for number, (hunk, outcome) in enumerate(zip(file.hunks, hunk_outcomes, strict=True), 1):
            outcomes.append((f"{file.new_path} hunk {number} ({hunk.heading})", outcome))
        return outcomes

    def _take_back_creation(self, file: FilePatch, text: str | None) -> str:
        if text is None:
            return DECLINED
        sent = "".join(line for hunk in file.hunks for line in hunk.new)
        if text.replace("\r\n", "\n") != sent.replace("\r\n", "\n"):
            return ALTERED
        self._texts[file.new_path] = None
        return LANDED

    def _take_back_deletion(self, file: FilePatch, text: str | None) -> str:
        if text is not None:
            return DECLINED
        self._texts[file.old_path] = "".join(line for hunk in file.hunks for line in hunk.old)
        return LANDED

    def _text(self, path: str) -> str | None:
        if path not in self._texts:
            self.checksums[path] = ""
            found = project.read(self._folder, project.locate(self._folder, path))
            if found is None:
                self.checksums[path] = "absent"
                self._texts[path] = None
            else:
                text, mode = found
                self.checksums[path] = f"{crc32(text.encode())} {mode}"
                self._texts[path] = text
        return self._texts[path]


def _renaming_outcome(*, has_old: bool, has_new: bool) -> str:
    """The outcome of a renaming, by which of its two paths has a file."""
    if has_new and not has_old:
        return LANDED
    if has_old and not has_new:
        return DECLINED
    return ALTERED
