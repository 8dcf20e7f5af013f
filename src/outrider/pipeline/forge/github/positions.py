"""The lines of a pull request on which GitHub takes a comment. One elsewhere fails a whole review."""

from outrider.core.diff.parse import hunk_headers
from outrider.pipeline.forge.types import Finding


def shows(patch: str, finding: Finding) -> bool:
    """Whether one hunk of the file's patch, with its context, has all of the finding's lines."""
    first = finding.start_line or finding.line
    sides = (hunk.old_lines if finding.side == "LEFT" else hunk.new_lines for hunk in hunk_headers(patch))
    return any(lines.start <= first <= finding.line < lines.stop for lines in sides)
