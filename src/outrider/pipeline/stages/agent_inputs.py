"""Turning a ticket or a pull request into the text and the pictures that the agents get."""

import os
from collections.abc import Iterable
from datetime import datetime

from outrider.core.capabilities import capabilities_of
from outrider.core.errors import ForgeError, ForgeUnavailable, UsageError
from outrider.core.wording import count
from outrider.pipeline import ticket_pictures, trackers
from outrider.pipeline.forge import feedback
from outrider.pipeline.forge.hidden_markers import is_by_outrider
from outrider.pipeline.forge.protocol import vet
from outrider.pipeline.forge.review_layout import OTHER_FINDINGS
from outrider.pipeline.forge.tracker import Ticket
from outrider.pipeline.forge.types import Address, AuthoredText, Pull, Thread
from outrider.pipeline.job import Job
from outrider.pipeline.stages import review
from outrider.pipeline.stages.ticket_to_pr import QUESTIONS_HEADING, SPEC_HEADING
from outrider.pipeline.trace.state import OpenThread, PreparedInputs, Screenshot

_MOST_SUB_TASKS = 50
_MOST_SCREENSHOTS = 20
_MOST_TICKETS = 5


class InputReader:
    """Reads a ticket or a pull request into `inputs`.

    Only a writer's text may instruct an agent, or an outsider's that a writer has answered since. Nobody has
    approved what was written after `as_of`, so that is left out too.

    A method's `shown_in` is the ticket or pull request that shows the text, whose tracker has its pictures.
    """

    def __init__(self, job: Job, inputs: PreparedInputs, as_of: datetime | None) -> None:
        self._job = job
        self._inputs = inputs
        self._as_of = as_of

    def read_ticket(self, address: Address) -> None:
        self._inputs.context = self._ticket_text(address)

    def read_pull(self, pull: Pull) -> None:
        forge = self._job.forge
        inputs = self._inputs
        address = forge.address(pull.number)
        title, description = forge.title_and_description(pull.number)
        (description,) = vet(forge, [description], self._as_of, inputs.settings.bots)
        discussion = feedback.read(forge, pull.number, as_of=self._as_of, bots=inputs.settings.bots)
        self._note_left_out([description, *discussion.remarks])
        inputs.open_threads = [self._open_thread(address, thread) for thread in discussion.threads]

        tickets = trackers.mentioned(f"{title}\n{description.body}", pull.head, os.environ)
        inputs.ticket_context = self._tickets_of_pull(tickets, description)
        background = [remark for remark in discussion.remarks if remark.trusted]
        if self._job.request.flow == "fix":
            inputs.open_threads += [self._open_remark(address, remark) for remark in _requests(discussion)]
            background = [remark for remark in background if remark not in discussion.unanswered]
            if tickets and description.trusted:
                inputs.ticket = inputs.ticket or tickets[0]
            else:
                inputs.ticket = None

        parts = [self._comment(address, remark) for remark in background]
        if description.trusted:
            parts.insert(0, self._fence(address, f"{title}\n\n{description.body}", "the pull request"))
        inputs.context = "\n\n".join(parts)

    def _tickets_of_pull(self, tickets: list[Address], description: AuthoredText) -> str:
        """The text of the tickets that a pull request names.

        An outsider's pull request cannot make us read a ticket that only our token can. Nor does a cloud
        agent get such a ticket when it fixes a public repository, since nothing checks what it pushes there.
        """
        request = self._job.request
        pushes_in_public = (
            request.flow == "fix"
            and capabilities_of(request.runtime).works_on_vm
            and not self._inputs.private_repo
        )
        may_read_private = description.trusted and not pushes_in_public
        vouched_at = description.written_at if description.trusted else None
        texts = []
        for address in tickets[:_MOST_TICKETS]:
            is_in_this_repo = address.is_on_forge and address.namespace.lower() in ("", request.repo.lower())
            if not (may_read_private or is_in_this_repo):
                continue
            try:
                texts.append(self._ticket_text(address, vouched_at))
            except ForgeUnavailable:
                raise
            except (ForgeError, UsageError) as error:
                self._job.note(f"The agents do not get the ticket {address.reference}: {error.cause}")
        return "\n\n".join(texts)

    def _ticket_text(self, address: Address, vouched_at: datetime | None = None) -> str:
        """A ticket with its sub-tasks and its comments. `vouched_at` is when a writer last pointed to it."""
        ticket = self._tracker(address).read(address, as_of=self._as_of)
        self._inputs.private_ticket |= ticket.private
        self._job.confidential = self._inputs.confidential
        by_people = [comment for comment in ticket.comments if comment.body.strip() and not _is_ours(comment)]
        included = [comment for comment in by_people if comment.trusted]
        source = "the ticket"
        if not ticket.description.trusted:
            confirmed_at = _last_confirmation(included, vouched_at)
            ticket = self._as_confirmed(ticket, confirmed_at)
            included += _reporters_comments(ticket, before=confirmed_at)
            source = f"the ticket by {ticket.description.author}, as it stood when a maintainer answered"
        self._note_left_out(comment for comment in by_people if comment not in included)
        # The answers to our questions mean little without the questions.
        for comment in ticket.comments:
            if comment.trusted and comment.body.startswith(QUESTIONS_HEADING):
                included.append(comment)

        self._inputs.ticket = self._inputs.ticket or ticket.address
        parts = [self._title_and_description(ticket, source), *self._sub_task_texts(ticket)]
        in_order = [comment for comment in ticket.comments if comment in included]
        parts += [self._comment(ticket.address, comment) for comment in in_order]
        return "\n\n".join(parts)

    def _as_confirmed(self, ticket: Ticket, when: datetime) -> Ticket:
        confirmed = self._tracker(ticket.address).as_it_stood(ticket, when)
        if confirmed is None:
            raise ForgeError(
                "The ticket is an outsider's, and has changed since a maintainer last commented.",
                "Read it, confirm it in a new comment, then run this again.",
            )
        return confirmed

    def _sub_task_texts(self, ticket: Ticket) -> list[str]:
        sub_tasks = self._read_sub_tasks(ticket)
        self._note_left_out(sub_task.description for sub_task in sub_tasks)
        texts = []
        for sub_task in sub_tasks[:_MOST_SUB_TASKS]:
            if sub_task.description.trusted:
                state = "closed" if sub_task.done else "open"
                source = f"the sub-task {sub_task.address.reference}, which is {state}"
                texts.append(self._title_and_description(sub_task, source))
        return texts

    def _read_sub_tasks(self, ticket: Ticket) -> list[Ticket]:
        """The sub-tasks at any depth, the nearest first. A public ticket's private ones are left out."""
        tracker = self._tracker(ticket.address)
        family = [ticket]  # It grows as it is walked.
        with self._job.best_effort("read the sub-tasks"):
            for parent in family:
                if len(family) > _MOST_SUB_TASKS:
                    self._job.note(f"Only the first {_MOST_SUB_TASKS} sub-tasks were read.")
                    break
                children = tracker.sub_tasks(parent.address, as_of=self._as_of)
                allowed = [child for child in children if ticket.private or not child.private]
                if left_out := len(children) - len(allowed):
                    self._job.note(f"Left out, as private: {count(left_out, 'sub-task')}")
                family += allowed
        return family[1:]

    def _open_thread(self, shown_in: Address, thread: Thread) -> OpenThread:
        open_thread = OpenThread(thread.id, thread.path, thread.line)
        comments = feedback.vouched_for(thread)
        if not comments:
            open_thread.set_aside = "left open: not from someone with write access, or newer than the trigger"
            return open_thread
        if feedback.is_answered(thread):
            open_thread.set_aside = "left open: answered before, and waiting for a person"
        parts = [self._job.fence(feedback.describe_lines(thread), "its place", code=True)]
        parts += [self._comment(shown_in, comment) for comment in comments]
        open_thread.text = "\n".join(parts)
        return open_thread

    def _open_remark(self, shown_in: Address, remark: AuthoredText) -> OpenThread:
        """A review or a comment outside threads, in the form in which agents answer it."""
        blocking = remark.state == "CHANGES_REQUESTED" or is_by_outrider(remark)
        kind = "review" if remark.state else "comment"
        lead = "A review that requests changes" if blocking else "A remark"
        return OpenThread(
            id=feedback.answer_key(remark),
            path=f"{kind} by {remark.author}",
            line=None,
            text=f"{lead}, on the pull request as a whole:\n{self._comment(shown_in, remark)}",
            url=remark.url,
            blocking=blocking,
        )

    def _title_and_description(self, ticket: Ticket, source: str) -> str:
        return self._fence(ticket.address, f"{ticket.title}\n\n{ticket.description.body}", source)

    def _comment(self, shown_in: Address, comment: AuthoredText) -> str:
        author = "Outrider" if _is_ours(comment) else comment.author
        outsider = "" if comment.trusted else ", who is no maintainer"
        return self._fence(shown_in, comment.body, f"a comment by {author}{outsider}")

    def _fence(self, shown_in: Address, markdown: str, source: str) -> str:
        """Fence the text for a prompt, and fetch the pictures that it shows."""
        fenced = self._job.fence(markdown, source)
        fetched = self._inputs.screenshots
        for url in ticket_pictures.in_markdown(markdown):
            if all(screenshot.url != url for screenshot in fetched):
                fetched.append(self._fetch_screenshot(shown_in, url))
        return fenced

    def _fetch_screenshot(self, shown_in: Address, url: str) -> Screenshot:
        number = len(self._inputs.screenshots) + 1
        try:
            if number > _MOST_SCREENSHOTS:
                raise ForgeError(f"only the first {_MOST_SCREENSHOTS} are fetched")
            data = self._tracker(shown_in).download(shown_in, url)
            extension = ticket_pictures.extension(data)
            if extension is None:
                raise ForgeError("it is not a PNG, JPEG, GIF or WebP picture")
        except ForgeError as error:
            self._job.note(f"The screenshot {url} could not be had: {error.cause}")
            return Screenshot(url, missing=error.cause)
        path = f".cursor/pipeline/screenshot-{number}.{extension}"
        return Screenshot(url, path, self._job.bare_repo.store(data))

    def _tracker(self, address: Address) -> trackers.Tracker:
        return self._job.tracker(address.tracker, self._inputs.settings.bots)

    def _note_left_out(self, texts: Iterable[AuthoredText]) -> None:
        """Tell the user whose texts, of these, are not trusted."""
        authors = [text.author or "a deleted account" for text in texts if not text.trusted]
        if authors:
            names = ", ".join(dict.fromkeys(authors))
            self._job.note(f"Left out, as not from a writer or newer than the trigger: {names}")


def _is_ours(comment: AuthoredText) -> bool:
    """On Linear and Shortcut our comments bear a member's name, and must not pass for that member's word."""
    return is_by_outrider(comment) or comment.body.startswith((QUESTIONS_HEADING, SPEC_HEADING))


def _last_confirmation(writers_comments: list[AuthoredText], vouched_at: datetime | None) -> datetime:
    """When a writer last commented on an outsider's ticket, or pointed to it."""
    times = [comment.written_at for comment in writers_comments]
    if vouched_at:
        times.append(vouched_at)
    if not times:
        raise ForgeError(
            "The ticket was written by someone without write access, or edited after the trigger.",
            "Say what is to be done in a comment of your own, then run this again. Or give the task as text.",
        )
    return max(times)


def _reporters_comments(ticket: Ticket, before: datetime) -> list[AuthoredText]:
    """What the reporter added to their own ticket, such as the steps that they were asked for."""
    reporter = ticket.description.author
    if not reporter:
        return []
    theirs = [comment for comment in ticket.comments if comment.author == reporter and not _is_ours(comment)]
    return [comment for comment in theirs if not comment.hidden and comment.written_at <= before]


def _requests(discussion: feedback.Feedback) -> list[AuthoredText]:
    """What waits for an answer outside the threads. That includes what our own review put in no thread."""
    summary = discussion.our_summary
    if summary is None:
        return discussion.unanswered
    has_items = OTHER_FINDINGS in summary.body or review.DELETIONS in summary.body
    stands_alone = summary.body.startswith(review.CHANGES_REQUESTED) and not discussion.had_threads
    if has_items or stands_alone:
        return [*discussion.unanswered, summary]
    return discussion.unanswered
