"""Which findings of a review go on their lines and which in its summary, on any forge. No I/O."""

import re
from collections.abc import Iterable, Mapping

from outrider.core import limits
from outrider.core.diff.parse import hunk_headers
from outrider.core.wording import one_line
from outrider.pipeline.forge.hidden_markers import has_marker
from outrider.pipeline.forge.types import AuthoredText, Finding, ReviewPlan, Thread
from outrider.pipeline.sanitize.outbound import prose

OTHER_FINDINGS = "### Other findings"
SUMMARY_KEY = "review"


def is_our_summary(review: AuthoredText) -> bool:
    return has_marker(review, SUMMARY_KEY)


def plan_review(
    findings: Iterable[Finding], patches: Mapping[str, str], threads: Iterable[Thread], max_inline: int
) -> ReviewPlan:
    """Decide where each finding goes. `patches` are the pull request's, by path."""
    unmatched = list(threads)
    inline: list[Finding] = []
    in_summary: list[Finding] = []
    repeated: list[Finding] = []
    for finding in dict.fromkeys(findings):
        earlier = next((thread for thread in unmatched if _repeats(finding, thread)), None)
        has_room = len(inline) + len(repeated) < max_inline
        if earlier:
            unmatched.remove(earlier)
            if earlier.resolved:
                in_summary.append(finding)
            else:
                repeated.append(finding)
        elif has_room and is_in_diff(finding, patches.get(finding.path, "")):
            inline.append(finding)
        else:
            in_summary.append(finding)
    return ReviewPlan(tuple(inline), tuple(in_summary), tuple(repeated))


def is_in_diff(finding: Finding, patch: str) -> bool:
    """Whether one hunk of the file's patch, with its context, has all of the finding's lines.

    GitHub refuses a whole review that has a comment on any other line.
    """
    first = finding.start_line or finding.line
    for header in hunk_headers(patch):
        lines = header.old_lines if finding.side == "LEFT" else header.new_lines
        if lines.start <= first <= finding.line < lines.stop:
            return True
    return False


def finding_key(finding: Finding) -> str:
    """The key of a finding's comment. It ignores letter case, spacing and punctuation."""
    return " ".join([finding.path, *re.findall(r"\w+", finding.body.casefold())])


def summary_text(summary: str, plan: ReviewPlan) -> str:
    """The review's body: `summary`, then the findings that have no new comment of their own."""
    parts = [summary]
    if plan.in_summary:
        parts.append(OTHER_FINDINGS)
    for finding in plan.in_summary:
        # Away from its lines, a suggestion is only code.
        body = re.sub(r"(?m)^( *(?:```+|~~~+))suggestion\b", r"\1", finding.text)
        parts += [_location(finding), body]
    if plan.repeated:
        parts.append(f"Said before, and still open: {', '.join(map(_location, plan.repeated))}.")
    # A fence that one part leaves open would turn the next part's code into prose.
    return prose("\n\n".join(parts)[: limits.MARKDOWN_CHARS])


def _repeats(finding: Finding, thread: Thread) -> bool:
    """Both the line and the words must match: one line can have two faults, and two lines the same one."""
    same_line = thread.outdated or finding.line in (thread.line, thread.original_line)
    return thread.path == finding.path and same_line and has_marker(thread.comments[0], finding_key(finding))


def _location(finding: Finding) -> str:
    path = one_line(finding.path.replace("`", "'"), 300)
    if finding.is_range:
        return f"`{path}:{finding.start_line}-{finding.line}`"
    return f"`{path}:{finding.line}`"
