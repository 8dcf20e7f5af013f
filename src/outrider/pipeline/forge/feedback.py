"""What people have said on a pull request, and which of it waits for an answer.

It is in three places: inline threads, the bodies of reviews, and the conversation.
"""

from collections.abc import Collection
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from outrider.pipeline.forge.github import reviews, threads
from outrider.pipeline.forge.github.client import GitHub
from outrider.pipeline.forge.hidden_markers import bears_any, marker
from outrider.pipeline.forge.types import AuthoredText, Thread

_LINES_ABOVE = 4


class Feedback(Struct, frozen=True):
    """Every passage in it has been through `GitHub.vet`."""

    threads: list[Thread]  # The unresolved ones.
    had_threads: bool  # Resolved or not.
    remarks: list[AuthoredText]  # People's reviews and comments outside threads, oldest first.
    unanswered: list[AuthoredText]  # The trusted remarks to which Outrider has not replied.
    our_summary: AuthoredText | None  # That of Outrider's own review, unless it has been replied to.


def read(
    github: GitHub, number: int, *, as_of: datetime | None = None, bots: Collection[str] = ()
) -> Feedback:
    """Drafts and dismissed reviews are left out."""
    standing = [review for review in reviews.read(github, number) if review.state != "DISMISSED"]
    said = sorted([*github.comments(number), *standing], key=lambda each: each.written_at)
    passages = github.vet([each for each in said if each.body.strip()], as_of=as_of, bots=bots)
    replies = "\n".join(each.body for each in passages if bears_any(each))
    waiting = [each for each in passages if each.trusted and marker(answer_key(each)) not in replies]
    all_threads = threads.read(github, number)
    return Feedback(
        threads=[
            replace(thread, comments=github.vet(thread.comments, as_of=as_of, bots=bots))
            for thread in all_threads
            if not thread.resolved
        ],
        had_threads=bool(all_threads),
        remarks=[each for each in passages if not bears_any(each)],
        unanswered=[each for each in waiting if not bears_any(each)],
        our_summary=next(filter(reviews.is_our_summary, waiting), None),
    )


def answer_key(remark: AuthoredText) -> str:
    """The key of our reply, for `GitHub.comment`. A remark that is edited later waits for a new reply."""
    return f"answer {remark.id} {remark.written_at.isoformat()}"


def is_answered(thread: Thread) -> bool:
    """Whether Outrider has replied since a writer last wrote in it."""
    trusted = [comment for comment in thread.comments[1:] if comment.trusted]
    return bool(trusted) and bears_any(trusted[-1])


def vouched_for(thread: Thread) -> list[AuthoredText]:
    """The trusted comments, and the outsiders' that a writer has answered since, as they stood then."""
    answers = [each.written_at for each in thread.comments if each.trusted and not bears_any(each)]

    def was_answered(comment: AuthoredText) -> bool:
        return not comment.hidden and any(comment.written_at < time for time in answers)

    return [each for each in thread.comments if each.trusted or was_answered(each)]


def place(thread: Thread) -> str:
    """The lines that a thread is about: in words, then as the diff shows them."""
    if thread.line is None:
        return f"{thread.path}, the whole file"
    first = thread.start_line or thread.line
    lines = f"line {first}" if first == thread.line else f"lines {first} to {thread.line}"
    if thread.side == "LEFT":
        lines += " of the file as it was before the pull request"
    elif thread.outdated:
        lines += " of an earlier commit. The code has changed since, so find it by its text"
    return f"{thread.path}, {lines}:\n{_excerpt(thread, thread.line - first + 1 + _LINES_ABOVE)}"


def _excerpt(thread: Thread, wanted: int) -> str:
    """The end of the thread's hunk, with this many lines of its own side. A hunk ends at the thread's line."""
    other_side = "+" if thread.side == "LEFT" else "-"
    kept = []
    for line in reversed(thread.hunk.split("\n")):
        kept.append(line)
        if not line.startswith(other_side):
            wanted -= 1
        if wanted == 0:
            break
    return "\n".join(reversed(kept))
