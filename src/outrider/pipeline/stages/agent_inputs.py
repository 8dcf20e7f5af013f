"""Turning a ticket or a pull request into the text and the pictures that the agents get."""

import os
from collections.abc import Iterable
from datetime import datetime

from outrider.core.capabilities import capabilities_of
from outrider.core.errors import ForgeError, ForgeUnavailable, UsageError
from outrider.core.wording import count
from outrider.pipeline import screenshots, trackers
from outrider.pipeline.forge import feedback
from outrider.pipeline.forge.hidden_markers import is_by_outrider
from outrider.pipeline.forge.protocol import vet
from outrider.pipeline.forge.review_layout import OTHER_FINDINGS
from outrider.pipeline.forge.tracker import Ticket
from outrider.pipeline.forge.types import Address, AuthoredText, Pull, Thread
from outrider.pipeline.job import Job
from outrider.pipeline.stages import review
from outrider.pipeline.stages.ticket import QUESTIONS_HEADING, SPEC_HEADING
from outrider.pipeline.trace.state import OpenThread, PreparedInputs, Screenshot

_MOST_SUB_TASKS = 50
_MOST_SCREENSHOTS = 20
_MOST_TICKETS = 5
_SAY_SO = "Say what is to be done in a comment of your own, then run this again. Or give the task as text."


class Reader:
    """Fills in `brief`. What was written after `as_of` has nobody's go-ahead, and is left out."""

    def __init__(self, job: Job, inputs: PreparedInputs, as_of: datetime | None) -> None:
        self._job = job
        self._inputs = inputs
        self._as_of = as_of

    def read_ticket(self, address: Address) -> None:
        self._inputs.context = self._ticket(address)

    def read_pull(self, pull: Pull) -> None:
        job, inputs, bots = self._job, self._inputs, self._inputs.settings.bots
        home = job.forge.address(pull.number)
        title, description = job.forge.title_and_description(pull.number)
        (description,) = vet(job.forge, [description], self._as_of, bots)
        said = feedback.read(job.forge, pull.number, as_of=self._as_of, bots=bots)
        self._note_left_out([description, *said.remarks])
        inputs.open_threads = [self._thread_topic(home, thread) for thread in said.threads]
        background = [each for each in said.remarks if each.trusted]
        named = trackers.mentioned(f"{title}\n{description.body}", pull.head, os.environ)
        inputs.ticket_context = self._tickets_of_pull(named, description)
        if job.request.flow == "fix":
            inputs.open_threads += [self._remark_topic(home, each) for each in _requests(said)]
            background = [each for each in background if each not in said.unanswered]
            inputs.ticket = (inputs.ticket or named[0]) if named and description.trusted else None
        parts = [self._comment(home, each) for each in background]
        if description.trusted:
            parts.insert(0, self._fence(home, f"{title}\n\n{description.body}", "the pull request"))
        inputs.context = "\n\n".join(parts)

    def _tickets_of_pull(self, named: list[Address], description: AuthoredText) -> str:
        """An outsider's pull request cannot have us read a ticket that only our token can.

        Nor does a cloud agent get one to fix a public repository, since nothing checks what it pushes there.
        """
        request = self._job.request
        pushes_in_public = (
            request.flow == "fix"
            and capabilities_of(request.runtime).works_on_vm
            and not self._inputs.private_repo
        )
        may_read_private = description.trusted and not pushes_in_public
        texts, repo = [], request.repo.lower()
        for address in named[:_MOST_TICKETS]:
            is_here = address.is_on_forge and address.namespace.lower() in ("", repo)
            if not (may_read_private or is_here):
                continue
            try:
                texts.append(self._ticket(address, description.written_at if description.trusted else None))
            except ForgeUnavailable:
                raise
            except (ForgeError, UsageError) as error:
                self._job.note(f"The agents do not get the ticket {address.reference}: {error.cause}")
        return "\n\n".join(texts)

    def _ticket(self, address: Address, vouched_at: datetime | None = None) -> str:
        """A ticket with its sub-tasks and its comments. `vouched_at` is when a writer last pointed to it."""
        ticket = self._tracker(address).read(address, as_of=self._as_of)
        self._inputs.private_ticket |= ticket.private
        self._job.confidential = self._inputs.confidential
        comments = [each for each in ticket.comments if each.body.strip() and not _is_ours(each)]
        wanted = [each for each in comments if each.trusted]
        source = "the ticket"
        if not ticket.description.trusted:
            times = [each.written_at for each in wanted] + ([vouched_at] if vouched_at else [])
            ticket = self._as_confirmed(ticket, max(times, default=None))
            wanted += _reporters_comments(ticket, before=max(times))
            source = f"the ticket by {ticket.description.author}, as it stood when a maintainer answered"
        self._note_left_out([each for each in comments if each not in wanted])
        # The answers to our questions mean little without them.
        wanted += [
            each for each in ticket.comments if each.trusted and each.body.startswith(QUESTIONS_HEADING)
        ]
        self._inputs.ticket = self._inputs.ticket or ticket.address
        parts = [self._fence(ticket.address, f"{ticket.title}\n\n{ticket.description.body}", source)]
        parts += self._sub_tasks(ticket)
        parts += [self._comment(ticket.address, each) for each in ticket.comments if each in wanted]
        return "\n\n".join(parts)

    def _as_confirmed(self, ticket: Ticket, when: datetime | None) -> Ticket:
        if when is None:
            raise ForgeError(
                "The ticket was written by someone without write access, or edited after the trigger.",
                _SAY_SO,
            )
        confirmed = self._tracker(ticket.address).as_it_stood(ticket, when)
        if confirmed is None:
            raise ForgeError(
                "The ticket is an outsider's, and has changed since a maintainer last commented.",
                "Read it, confirm it in a new comment, then run this again.",
            )
        return confirmed

    def _sub_tasks(self, ticket: Ticket) -> list[str]:
        """Those at any depth, the nearest first."""
        tracker, family = self._tracker(ticket.address), [ticket]
        with self._job.best_effort("read the sub-tasks"):
            for parent in family:
                if len(family) > _MOST_SUB_TASKS:
                    self._job.note(f"Only the first {_MOST_SUB_TASKS} sub-tasks were read.")
                    break
                below = tracker.sub_tasks(parent.address, as_of=self._as_of)
                shown = [each for each in below if ticket.private or not each.private]
                if len(shown) < len(below):
                    self._job.note(f"Left out, as private: {count(len(below) - len(shown), 'sub-task')}")
                family += shown
        self._note_left_out([each.description for each in family[1:]])
        texts = []
        for each in family[1 : _MOST_SUB_TASKS + 1]:
            if each.description.trusted:
                source = (
                    f"the sub-task {each.address.reference}, which is {'closed' if each.done else 'open'}"
                )
                texts.append(self._fence(each.address, f"{each.title}\n\n{each.description.body}", source))
        return texts

    def _thread_topic(self, home: Address, thread: Thread) -> OpenThread:
        topic = OpenThread(thread.id, thread.path, thread.line)
        comments = feedback.vouched_for(thread)
        if not comments:
            topic.set_aside = "left open: not from someone with write access, or newer than the trigger"
            return topic
        if feedback.is_answered(thread):
            topic.set_aside = "left open: answered before, and waiting for a person"
        place = self._job.fence(feedback.describe_lines(thread), "its place", code=True)
        topic.text = "\n".join([place, *(self._comment(home, each) for each in comments)])
        return topic

    def _remark_topic(self, home: Address, remark: AuthoredText) -> OpenThread:
        blocking = remark.state == "CHANGES_REQUESTED" or is_by_outrider(remark)
        name = f"{'review' if remark.state else 'comment'} by {remark.author}"
        lead = "A review that requests changes" if blocking else "A remark"
        text = f"{lead}, on the pull request as a whole:\n{self._comment(home, remark)}"
        return OpenThread(feedback.answer_key(remark), name, None, text, url=remark.url, blocking=blocking)

    def _comment(self, holder: Address, passage: AuthoredText) -> str:
        author = "Outrider" if _is_ours(passage) else passage.author
        outsider = "" if passage.trusted else ", who is no maintainer"
        return self._fence(holder, passage.body, f"a comment by {author}{outsider}")

    def _fence(self, holder: Address, markdown: str, source: str) -> str:
        """Also fetches the pictures that it shows."""
        fenced = self._job.fence(markdown, source)
        known = self._inputs.screenshots
        for url in screenshots.in_markdown(markdown):
            if all(each.url != url for each in known):
                known.append(self._screenshot(holder, url))
        return fenced

    def _screenshot(self, holder: Address, url: str) -> Screenshot:
        number = len(self._inputs.screenshots) + 1
        try:
            if number > _MOST_SCREENSHOTS:
                raise ForgeError(f"only the first {_MOST_SCREENSHOTS} are fetched")
            data = self._tracker(holder).download(holder, url)
            if (extension := screenshots.extension(data)) is None:
                raise ForgeError("it is not a PNG, JPEG, GIF or WebP picture")
        except ForgeError as error:
            self._job.note(f"The screenshot {url} could not be had: {error.cause}")
            return Screenshot(url, missing=error.cause)
        path = f".cursor/pipeline/screenshot-{number}.{extension}"
        return Screenshot(url, path, self._job.bare_repo.store(data))

    def _tracker(self, address: Address) -> trackers.Tracker:
        return self._job.tracker(address.tracker, self._inputs.settings.bots)

    def _note_left_out(self, passages: Iterable[AuthoredText]) -> None:
        authors = [each.author or "a deleted account" for each in passages if not each.trusted]
        if authors:
            names = ", ".join(dict.fromkeys(authors))
            self._job.note(f"Left out, as not from a writer or newer than the trigger: {names}")


def _is_ours(comment: AuthoredText) -> bool:
    """On Linear and Shortcut our comments bear a member's name, and must not pass for that member's word."""
    return is_by_outrider(comment) or comment.body.startswith((QUESTIONS_HEADING, SPEC_HEADING))


def _reporters_comments(ticket: Ticket, before: datetime) -> list[AuthoredText]:
    """What the reporter added to their own ticket, such as the steps that they were asked for."""
    author = ticket.description.author
    theirs = [each for each in ticket.comments if author and each.author == author]
    return [each for each in theirs if not each.hidden and each.written_at <= before and not _is_ours(each)]


def _requests(said: feedback.Feedback) -> list[AuthoredText]:
    """What waits for an answer outside the threads. That includes what our own review put in no thread."""
    summary = said.our_summary
    if summary is None:
        return said.unanswered
    has_items = OTHER_FINDINGS in summary.body or review.DELETIONS in summary.body
    stands_alone = summary.body.startswith(review.CHANGES_REQUESTED) and not said.had_threads
    return [*said.unanswered, summary] if has_items or stands_alone else said.unanswered
