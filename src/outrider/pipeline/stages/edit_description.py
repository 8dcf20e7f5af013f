"""Changing a pull request's title, and its description in places. All else stays as its author wrote it."""

from collections.abc import Iterable
from itertools import groupby

from outrider.core.errors import ForgeError, ForgeUnavailable, Unpublishable
from outrider.core.wording import one_line
from outrider.pipeline.answer_formats import Replacement
from outrider.pipeline.forge.types import Pull
from outrider.pipeline.job import Job
from outrider.pipeline.sanitize.outbound import with_closing_words_of


def replaced(description: str, replacements: Iterable[Replacement]) -> str:
    """Raises ValueError, in words for the agent, unless each names exactly one place."""
    text = _with_plain_line_ends(description)
    for each in replacements:
        old = _with_plain_line_ends(each.old)
        if (times := text.count(old)) != 1:
            raise ValueError(
                f"{one_line(old, 80)!r} must be in the description once, and is there {times} times"
            )
        text = text.replace(old, _with_plain_line_ends(each.new))
    return text


def proposed(job: Job, pull: Pull) -> dict[str, str]:
    """The pull request's `title` and `body`, each only if the agent has changed it."""
    mends = job.state.proposal.fixes
    if mends is None:
        return {}
    wording = {}
    if mends.pull_title and mends.pull_title != pull.title:
        wording["title"] = job.title(mends.pull_title)
    try:
        wording["body"] = _reworded(job, pull.body, mends.description_edits)
    except ValueError as error:
        raise Unpublishable(f"The description cannot be changed: {error}.", "Run `fix` again.") from None
    return {field: text for field, text in wording.items() if text != getattr(pull, field)}


def publish(job: Job, before: Pull, now: Pull, wording: dict[str, str]) -> bool:
    """Whether the pull request has this wording now. What a person has written meanwhile is not replaced."""
    if any(getattr(now, field) not in (getattr(before, field), text) for field, text in wording.items()):
        job.note("Someone has edited the title or the description meanwhile, so both are left as they are.")
        return False
    try:
        job.forge.edit_pull(now.number, wording)
    except ForgeUnavailable:
        raise
    except ForgeError as error:
        job.note(f"Could not reword the pull request: {error.cause}")
        return False
    return True


def _reworded(job: Job, description: str, replacements: Iterable[Replacement]) -> str:
    """Only the new lines are defused, so the author's closing words, mentions and pictures keep working."""
    before = _with_plain_line_ends(description)
    after = replaced(description, replacements)
    if after == before:
        return description
    old_lines = set(before.split("\n")) - {""}
    pieces = []
    for is_old, lines in groupby(after.split("\n"), key=old_lines.__contains__):
        text = "\n".join(lines)
        pieces.append(text if is_old else with_closing_words_of(before, job.prose(text)))
    return "\n".join(pieces)


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n")
