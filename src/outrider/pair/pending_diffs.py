"""The project's files as they will be, once the diffs that await an answer are applied."""

from __future__ import annotations

import contextlib

from outrider.core.diff.parse import parse
from outrider.core.errors import PairError
from outrider.host.git.merge import Blob
from outrider.pair import project, sent_diffs
from outrider.pair.channel import Channel
from outrider.pair.edits import Edit, read_file
from outrider.pair.hunk_outcomes import DECLINED, judge
from outrider.pair.messages import Message


def after(channel: Channel, diffs: list[Message]) -> dict[str, Blob | None]:
    """Only the files that these diffs have yet to change."""
    files: dict[str, Blob | None] = {}
    for diff in diffs:
        for edit in map(Edit.unpack, sent_diffs.edits(channel, diff.patch)):
            with contextlib.suppress(PairError):
                source = project.locate(channel.project, edit.source)
                file = files[source] if source in files else read_file(channel.project, source)
                if _still_to_come(edit, file) and not (merged := edit.onto(file, verbatim=True)).conflict:
                    files[source], files[edit.path] = None, merged.file
    return files


def _still_to_come(edit: Edit, file: Blob | None) -> bool:
    """Whether nothing of the edit is in the file. If some is, the rest may have been declined."""
    if file is None or file == edit.before:
        return file == edit.before
    verdicts, _ = judge(parse(edit.patch())[0].hunks, file.content.decode())
    return all(verdict == DECLINED for verdict in verdicts)
