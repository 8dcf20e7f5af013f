"""The project's files as they will be, once the diffs that await an answer are applied."""

from __future__ import annotations

import contextlib

from outrider.core.diff.parse import parse
from outrider.core.errors import PairError
from outrider.host.git.merge import Blob
from outrider.pair import project, sent_diffs
from outrider.pair.channel import Channel
from outrider.pair.edits import FileEdit, read_file
from outrider.pair.hunk_outcomes import DECLINED, find_outcomes
from outrider.pair.messages import PairMessage


def files_after(channel: Channel, diffs: list[PairMessage]) -> dict[str, Blob | None]:
    """The files that these diffs have yet to change, by path, as they will be. None is an absent file."""
    files: dict[str, Blob | None] = {}
    for diff in diffs:
        for edit in map(FileEdit.unpack, sent_diffs.packed_edits(channel, diff.patch)):
            with contextlib.suppress(PairError):
                _apply_if_pending(channel, edit, files)
    return files


def _apply_if_pending(channel: Channel, edit: FileEdit, files: dict[str, Blob | None]) -> None:
    source = project.locate(channel.project, edit.source)
    file = files[source] if source in files else read_file(channel.project, source)
    if not _is_still_to_come(edit, file):
        return
    merged = edit.merge_into(file, verbatim=True)
    if not merged.conflict:
        files[source] = None
        files[edit.path] = merged.file


def _is_still_to_come(edit: FileEdit, file: Blob | None) -> bool:
    """Whether nothing of the edit is in the file. If some is, the rest may have been declined."""
    if file == edit.before:
        return True
    if file is None:
        return False
    outcomes, _ = find_outcomes(parse(edit.patch())[0].hunks, file.content.decode())
    return all(outcome == DECLINED for outcome in outcomes)
