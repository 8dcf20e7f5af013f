"""What the disk says of each part of some diffs. The latest answer is kept until a file or a diff changes."""

from __future__ import annotations

import os
from contextlib import suppress
from zlib import crc32

from outrider.core.diff.parse import FilePatch, parse
from outrider.core.errors import PairError
from outrider.pair import project
from outrider.pair.channel import Channel
from outrider.pair.hunk_outcomes import ALTERED, DECLINED, LANDED, judge
from outrider.pair.messages import Message

# The parts of one diff, each with its verdict.
Outcomes = list[tuple[str, str]]

_RECORD = "outcomes"


def judged(channel: Channel, diffs: list[Message]) -> list[Outcomes]:
    """One for each diff. A later diff's work is not taken for the user's."""
    return _Disk(channel.project).judge(diffs)


def remembered(channel: Channel, diffs: list[Message]) -> list[Outcomes]:
    """The same, but quick while nothing has changed, as from `changes` to `draft` and `send-diff`."""
    if not diffs:
        return []
    patches = [crc32(diff.patch.encode(errors="replace")) for diff in diffs]
    record, disk = channel.load(_RECORD), _Disk(channel.project)
    if record.get("patches") == patches and disk.is_as(record["files"]):
        return [[(part, verdict) for part, verdict in outcomes] for outcomes in record["outcomes"]]
    found = disk.judge(diffs)
    channel.save(_RECORD, {"patches": patches, "files": disk.checksums, "outcomes": found})
    return found


class _Disk:
    """The project's files, with diffs taken back in memory."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._texts: dict[str, str | None] = {"": None}
        # Of each file that was read, with its permissions. One that cannot be read has an empty one.
        self.checksums: dict[str, str] = {}

    def is_as(self, checksums: dict[str, str]) -> bool:
        with suppress(PairError, OSError):
            for path in checksums:
                self._text(path)
            return self.checksums == checksums
        return False

    def judge(self, diffs: list[Message]) -> list[Outcomes]:
        newest_first = [
            [outcome for file in parse(diff.patch) for outcome in self._take_back(file)]
            for diff in diffs[::-1]
        ]
        return newest_first[::-1]

    def _take_back(self, file: FilePatch) -> Outcomes:
        try:
            old, new = self._text(file.old_path), self._text(file.new_path)
        except (PairError, OSError) as error:
            return [(file.new_path or file.old_path, f"cannot be checked ({getattr(error, 'cause', error)})")]
        if not (file.old_path and file.new_path):
            return self._whole_file(file, old, new) if file.old_path or file.new_path else []
        outcomes = []
        if file.old_path != file.new_path:
            moved = LANDED if old is None and new is not None else DECLINED if new is None else ALTERED
            outcomes.append(
                (f"{file.old_path} rename to {file.new_path}", ALTERED if old is new is None else moved)
            )
        if file.executable is not None and os.path.exists(full := os.path.join(self._folder, file.new_path)):
            same = bool(os.stat(full).st_mode & 0o100) == file.executable
            outcomes.append((f"{file.new_path} mode", LANDED if same else DECLINED))
        text = old if new is None else new
        verdicts, earlier = judge(file.hunks, text or "")
        if text is None:
            verdicts = [f"{ALTERED}: the file is gone"] * len(verdicts)
        elif new is None or old is None or file.old_path == file.new_path:
            self._texts[file.new_path], self._texts[file.old_path] = None, earlier
        for number, (hunk, verdict) in enumerate(zip(file.hunks, verdicts, strict=True), 1):
            outcomes.append((f"{file.new_path} hunk {number} ({hunk.heading})", verdict))
        return outcomes

    def _whole_file(self, file: FilePatch, old: str | None, new: str | None) -> Outcomes:
        sent = "".join(line for hunk in file.hunks for line in (hunk.new if file.new_path else hunk.old))
        if file.new_path:
            same = new is not None and new.replace("\r\n", "\n") == sent.replace("\r\n", "\n")
            verdict = DECLINED if new is None else LANDED if same else ALTERED
        else:
            verdict = LANDED if old is None else DECLINED
        if verdict == LANDED:
            self._texts[file.new_path or file.old_path] = None if file.new_path else sent
        return [(f"{file.new_path} (new file)" if file.new_path else f"{file.old_path} (deletion)", verdict)]

    def _text(self, path: str) -> str | None:
        if path not in self._texts:
            self.checksums[path] = ""
            found = project.read(self._folder, project.locate(self._folder, path))
            self.checksums[path] = f"{crc32(found[0].encode())} {found[1]}" if found else "absent"
            self._texts[path] = found and found[0]
        return self._texts[path]
