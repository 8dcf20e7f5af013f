"""Changing a pull request's title, and parts of its description. All else stays as its author wrote it."""

from collections.abc import Iterable
from itertools import groupby

from outrider.core.errors import ForgeError, ForgeUnavailable, Unpublishable
from outrider.core.wording import one_line
from outrider.pipeline.answer_formats import Replacement
from outrider.pipeline.forge.types import Pull
from outrider.pipeline.job import Job
from outrider.pipeline.sanitize.outbound import with_closing_words_of


def apply_edits(description: str, edits: Iterable[Replacement]) -> str:
    """Give the edited description. Raises ValueError, worded for the agent, unless each edit matches once."""
    text = _with_plain_line_ends(description)
    for edit in edits:
        old = _with_plain_line_ends(edit.old)
        times = text.count(old)
        if times != 1:
            raise ValueError(
                f"{one_line(old, 80)!r} must be in the description once, and is there {times} times"
            )
        text = text.replace(old, _with_plain_line_ends(edit.new))
    return text


def proposed(job: Job, pull: Pull) -> dict[str, str]:
    """The pull request's new `title` and `body`, each only if the agent has changed it."""
    fixes = job.state.proposal.fixes
    if fixes is None:
        return {}
    wording = {}
    if fixes.pull_title and fixes.pull_title != pull.title:
        wording["title"] = job.title(fixes.pull_title)
    try:
        wording["body"] = _edited_and_defused(job, pull.body, fixes.description_edits)
    except ValueError as error:
        raise Unpublishable(f"The description cannot be changed: {error}.", "Run `fix` again.") from None
    return {field: text for field, text in wording.items() if text != getattr(pull, field)}


def publish(job: Job, before: Pull, now: Pull, wording: dict[str, str]) -> bool:
    """Set this wording, unless a person has edited the text meanwhile, and say whether it is set."""
    for field, new_text in wording.items():
        if getattr(now, field) not in (getattr(before, field), new_text):
            job.note(
                "Someone has edited the title or the description meanwhile, so both are left as they are."
            )
            return False
    try:
        job.forge.edit_pull(now.number, wording)
    except ForgeUnavailable:
        raise
    except ForgeError as error:
        job.note(f"Could not reword the pull request: {error.cause}")
        return False
    return True


def _edited_and_defused(job: Job, description: str, edits: Iterable[Replacement]) -> str:
    """Only the new lines are defused, so the author's closing words, mentions and pictures keep working."""
    before = _with_plain_line_ends(description)
    after = apply_edits(description, edits)
    if after == before:
        return description
    old_lines = set(before.split("\n")) - {""}
    pieces = []
    for is_old, lines in groupby(after.split("\n"), key=lambda line: line in old_lines):
        text = "\n".join(lines)
        pieces.append(text if is_old else with_closing_words_of(before, job.prose(text)))
    return "\n".join(pieces)


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n")
