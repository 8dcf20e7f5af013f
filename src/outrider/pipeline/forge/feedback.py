"""What people have said on a pull request, and which of it waits for an answer.

They can say it in three places: inline threads, the bodies of reviews, and the conversation. A review's body
or a comment in the conversation is called a remark here.
"""

from collections.abc import Collection
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from outrider.pipeline.forge.hidden_markers import is_by_outrider, marker
from outrider.pipeline.forge.protocol import Forge, vet
from outrider.pipeline.forge.review_layout import is_our_summary
from outrider.pipeline.forge.types import AuthoredText, Thread

_LINES_ABOVE = 4  # How much of the diff is shown above a thread's own lines.


class Feedback(Struct, frozen=True):
    """All that was said on a pull request. Each text in it says whether it is trusted."""

    threads: list[Thread]  # The unresolved ones.
    had_threads: bool  # Resolved or not.
    remarks: list[AuthoredText]  # Those by people, oldest first.
    unanswered: list[AuthoredText]  # The trusted remarks to which Outrider has not replied.
    our_summary: AuthoredText | None  # That of Outrider's own review, unless it has been replied to.


def read(forge: Forge, number: int, *, as_of: datetime | None = None, bots: Collection[str] = ()) -> Feedback:
    """Read a pull request's feedback, less the drafts and the dismissed reviews."""
    reviews = [review for review in forge.reviews(number) if review.state != "DISMISSED"]
    texts = sorted([*forge.comments(number), *reviews], key=lambda text: text.written_at)
    remarks = vet(forge, [text for text in texts if text.body.strip()], as_of, bots)
    our_replies = "\n".join(remark.body for remark in remarks if is_by_outrider(remark))
    trusted = [remark for remark in remarks if remark.trusted]
    waiting = [remark for remark in trusted if marker(answer_key(remark)) not in our_replies]

    threads = forge.threads(number)
    unresolved = [thread for thread in threads if not thread.resolved]
    return Feedback(
        threads=[replace(thread, comments=vet(forge, thread.comments, as_of, bots)) for thread in unresolved],
        had_threads=bool(threads),
        remarks=[remark for remark in remarks if not is_by_outrider(remark)],
        unanswered=[remark for remark in waiting if not is_by_outrider(remark)],
        our_summary=next(filter(is_our_summary, waiting), None),
    )


def answer_key(remark: AuthoredText) -> str:
    """The key of our reply, for `Forge.comment`. A remark that is edited later waits for a new reply."""
    return f"answer {remark.id} {remark.written_at.isoformat()}"


def is_answered(thread: Thread) -> bool:
    """Whether Outrider has replied since a writer last wrote in the thread."""
    trusted_replies = [comment for comment in thread.comments[1:] if comment.trusted]
    return bool(trusted_replies) and is_by_outrider(trusted_replies[-1])


def vouched_for(thread: Thread) -> list[AuthoredText]:
    """The trusted comments, and the outsiders' comments that a writer has answered since their last edit."""
    by_writers = [comment for comment in thread.comments if comment.trusted and not is_by_outrider(comment)]

    def was_answered(comment: AuthoredText) -> bool:
        return not comment.hidden and any(comment.written_at < answer.written_at for answer in by_writers)

    return [comment for comment in thread.comments if comment.trusted or was_answered(comment)]


def describe_lines(thread: Thread) -> str:
    """The lines that a thread is about: in words, then as the diff shows them."""
    if thread.line is None:
        return f"{thread.path}, the whole file"
    first = thread.start_line or thread.line
    lines = f"line {first}" if first == thread.line else f"lines {first} to {thread.line}"
    if thread.side == "LEFT":
        lines += " of the file as it was before the pull request"
    elif thread.outdated:
        lines += " of an earlier commit. The code has changed since, so find it by its text"
    own_lines = thread.line - first + 1
    return f"{thread.path}, {lines}:\n{_end_of_hunk(thread, own_lines + _LINES_ABOVE)}"


def _end_of_hunk(thread: Thread, lines_wanted: int) -> str:
    """The end of the thread's hunk, with this many lines of its own side. A hunk ends at the thread's line."""
    other_side = "+" if thread.side == "LEFT" else "-"
    last_lines = []
    for line in reversed(thread.hunk.split("\n")):
        last_lines.append(line)
        if not line.startswith(other_side):
            lines_wanted -= 1
        if lines_wanted == 0:
            break
    return "\n".join(reversed(last_lines))
