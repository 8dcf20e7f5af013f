"""The lines of a pull request on which GitHub takes a comment. One elsewhere fails a whole review."""

import re

from outrider.pipeline.forge.types import Finding

_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


def shows(patch: str, finding: Finding) -> bool:
    """Whether one hunk of the file's patch, with its context, has all of the finding's lines."""
    first = finding.start_line or finding.line
    sides = (hunk[:2] if finding.side == "LEFT" else hunk[2:] for hunk in _HUNK.findall(patch))
    return any(int(start) <= first <= finding.line < int(start) + int(count or 1) for start, count in sides)
