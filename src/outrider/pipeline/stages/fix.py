"""Answering what waits on a pull request: its unresolved threads, and the requests outside them."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from outrider.core import limits
from outrider.core.errors import DeadEnd, ForgeError, ForgeUnavailable
from outrider.core.wording import command, count
from outrider.pipeline import answer_formats, labels
from outrider.pipeline.agent import Agent
from outrider.pipeline.forge.types import Pull
from outrider.pipeline.job import Ending, Job
from outrider.pipeline.stages import commit, edit_description, metadata
from outrider.pipeline.trace.state import OpenThread, ThreadOutcome

FIXED = "fixed and resolved"

_FIXED_OUTSIDE_A_THREAD = "fixed, with a reply"
_PARTLY_FIXED = "partly fixed, and left open"
_WORDING = "the pull request's text"
_NO_CHANGE = "No change was made for this."
_ANSWERED = {
    "answer": "left open: answered",
    "decline": "left open: declined, with a reply",
    "ask": "left open: asked a question",
    "nothing": "left open: asks for no change",
}


class Answer(NamedTuple):
    topic: OpenThread
    fate: str
    reply: str = ""


def triage_threads(job: Job) -> Ending:
    if not (open_ := _open(job)):
        return "skipped", "No thread waits for an answer."
    agent = _agent(job)
    prompt = agent.opening(_about_the_pull(job), *_numbered(open_), metadata.offer(job))
    sorting = agent.ask(
        prompt, answer_formats.ThreadTriage, lambda got: _verify((c.thread for c in got.threads), open_)
    )
    job.state.proposal.thread_triage = sorting
    return "done", f"{len(_to_fix(job))} of {count(len(open_), 'thread')} to fix."


def fix(job: Job) -> Ending:
    if not (wanted := _to_fix(job)):
        return "skipped", "No thread needs a change."

    def verify(mends: answer_formats.Fixes) -> None:
        _verify((mend.thread for mend in mends.threads), wanted)
        edit_description.replaced(_pull(job).body, mends.description_edits)

    agent = _agent(job)
    prompt = agent.opening(_about_the_pull(job), *_numbered(wanted), commit.commit_examples(job))
    mends = agent.ask(prompt, answer_formats.Fixes, verify)
    for mend in mends.threads:
        mend.files = list(map(agent.relative, mend.files))
    job.state.proposal.fixes = mends
    return "done", f"{count(len(commit.gather(job, agent, clean_up=True)), 'file')} changed."


def _pull(job: Job) -> Pull:
    """As `prepare` found it."""
    assert job.inputs.pull
    return job.inputs.pull


def _agent(job: Job) -> Agent:
    diff = job.bare_repo.diff(f"{job.inputs.base_commit}...{job.inputs.start_commit}")
    if len(diff) > limits.UNTRUSTED_CODE_CHARS:
        job.note("The pull request's diff is too long to show, so the agent gets only the threads' lines.")
        return Agent(job)
    return Agent(job, diff=diff)


def _about_the_pull(job: Job) -> str:
    pull, ticket = _pull(job), job.inputs.ticket
    facts = f"This is the pull request #{pull.number}, at {pull.url}."
    return f"{facts} Its ticket is {ticket.reference}." if ticket else facts


def push_fix(job: Job) -> Ending:
    published, start = job.state.published, job.inputs.start_commit
    head, wording = _commit(job), edit_description.proposed(job, _pull(job))
    job.clear_to_publish(_preview(job, head, wording))
    published.pull, published.url = _pull(job).number, _pull(job).url
    pull = job.forge.pull(published.pull)
    try:
        if head != start:
            if not pull.open:
                raise ForgeError(f"#{pull.number} was closed meanwhile.", "Reopen it, then resume.")
            head = _push(job, head, _pull(job))
            published.branch, published.commit = _pull(job).head, head
    finally:
        _tidy(job, pull, head)
    is_reworded = bool(wording) and edit_description.publish(job, _pull(job), pull, wording)
    # Those of an earlier try are done with. After a kill, the markers keep a reply from doubling.
    for each in _answers(job, head, is_reworded=is_reworded)[len(published.threads) :]:
        fate = _deliver(job, pull, each)
        published.threads.append(ThreadOutcome(each.topic.id, each.topic.path, each.topic.line, fate))
    fates = Counter(each.fate.partition(":")[0] for each in published.threads)
    said = ", ".join(f"{number} {fate}" for fate, number in fates.items()) or "nothing waits for an answer"
    if head != start:
        also = f", and reworded #{pull.number}" if is_reworded else ""
        return "done", f"Pushed {head[:12]}{also}; {said}."
    if is_reworded:
        return "done", f"Reworded #{pull.number}; {said}."
    return "no_change", f"Nothing changed; {said}."


def _preview(job: Job, head: str, wording: dict[str, str]) -> str:
    parts = [f"Fix of #{_pull(job).number}"]
    for each in _answers(job, head, is_reworded=bool(wording)):
        place = f"{each.topic.path}:{each.topic.line}" if each.topic.line else each.topic.path
        parts.append(f"{place}: {each.fate}\n{each.reply}".rstrip())
    parts += (f"New {field}:\n{text}" for field, text in wording.items())
    if head != job.inputs.start_commit:
        parts.append(commit.shown(job, head))
    return "\n\n".join(parts)


def _commit(job: Job) -> str:
    """The commit to push, or the pull request's head if nothing changed."""
    tree, mends = job.state.proposal.tree, job.state.proposal.fixes
    if not (tree and mends):
        return job.inputs.start_commit
    done = [f"- {mend.reply}" for mend in mends.threads if mend.files and mend.reply]
    why = mends.commit_body or "\n".join(dict.fromkeys(done))
    return commit.commit(job, tree, mends.commit_title, why, job.inputs.ticket)


def tidy_alone(job: Job) -> None:
    """For a fix whose agents have failed, and which so never comes to `push_fix`."""
    if not job.request.dry_run:
        with job.best_effort("tidy the pull request"):
            _tidy(job, job.forge.pull(_pull(job).number), job.inputs.start_commit)
        job.save()


def _tidy(job: Job, pull: Pull, head: str) -> None:
    sorting = job.state.proposal.thread_triage
    chosen = labels.choose(job.inputs.labels, sorting.labels if sorting else [])
    metadata.tidy(job, pull, metadata.owners(job, head), chosen)


def _push(job: Job, head: str, pull: Pull) -> str:
    try:
        return commit.push(job, head, pull.head)
    except ForgeError:
        if job.remote.tip(job.bare_repo.path, pull.head) in (job.inputs.start_commit, head):
            raise
        raise DeadEnd(
            f"{pull.head} has moved since this fix began, so nothing was pushed.",
            f"Start afresh with: {command('pipeline', 'fix', str(pull.number))}",
        ) from None


def _open(job: Job) -> dict[int, OpenThread]:
    return {number: topic for number, topic in enumerate(job.inputs.open_threads, 1) if not topic.set_aside}


def _choices(job: Job) -> dict[int, answer_formats.Choice]:
    sorting = job.state.proposal.thread_triage
    return {choice.thread: choice for choice in sorting.threads} if sorting else {}


def _to_fix(job: Job) -> dict[int, OpenThread]:
    """Also those that triage passed over, so that each gets a change or a reason."""
    settled = {number for number, choice in _choices(job).items() if choice.action != "fix"}
    return {number: topic for number, topic in _open(job).items() if number not in settled}


def _numbered(topics: dict[int, OpenThread]) -> list[str]:
    return [f"Thread {number}:\n{topic.text}" for number, topic in topics.items()]


def _verify(numbers: Iterable[int], known: Collection[int]) -> None:
    if unknown := [number for number in numbers if number not in known]:
        raise ValueError(f"you were given no thread {unknown[0]}")


def _answers(job: Job, head: str, *, is_reworded: bool) -> list[Answer]:
    """A thread counts as fixed only if the agent met all of it, and all that it names has really changed."""
    changed, choices = set(job.bare_repo.changed(job.inputs.start_commit, head)), _choices(job)
    mends = (
        {mend.thread: mend for mend in job.state.proposal.fixes.threads} if job.state.proposal.fixes else {}
    )

    def answer(number: int, topic: OpenThread) -> Answer:
        if topic.set_aside:
            return Answer(topic, topic.set_aside)
        choice, mend = choices.get(number), mends.get(number)
        if choice and choice.action == "nothing" and topic.url and not topic.blocking:
            return Answer(topic, "needs no answer")
        if choice and choice.action == "answer":
            return Answer(topic, _ANSWERED["answer"], job.prose(choice.reply))
        if choice and choice.action != "fix":
            return Answer(topic, _ANSWERED[choice.action], job.prose(f"{_NO_CHANGE}\n\n{choice.reply}"))
        return mended(topic, mend or answer_formats.Fix(number, []))

    def mended(topic: OpenThread, mend: answer_formats.Fix) -> Answer:
        places = [head] if changed.intersection(mend.files) else []
        untouched = [f"`{path}`" for path in mend.files if path not in changed]
        if mend.reworded:
            (places if is_reworded else untouched).append(_WORDING)
        if mend.met == "not" or not places:
            # The words of a claim that nothing bears out are not passed on.
            why = "" if untouched else mend.reply
            return Answer(topic, "left open: not fixed", job.prose(f"{_NO_CHANGE}\n\n{why}"))
        where = " and in ".join(places)
        if mend.met == "wholly" and not untouched:
            fate = _FIXED_OUTSIDE_A_THREAD if topic.url else FIXED
            return Answer(topic, fate, job.prose(f"Fixed in {where}.\n\n{mend.reply}"))
        lacking = f" No change was made to {', '.join(untouched)}." if untouched else ""
        return Answer(topic, _PARTLY_FIXED, job.prose(f"Partly fixed in {where}.{lacking}\n\n{mend.reply}"))

    return [answer(number, topic) for number, topic in enumerate(job.inputs.open_threads, 1)]


def _deliver(job: Job, pull: Pull, answer: Answer) -> str:
    topic = answer.topic
    try:
        if answer.reply and topic.url:
            body = f"In reply to the [{topic.path}]({topic.url}):\n\n{answer.reply}"
            job.forge.comment(pull.number, body, key=topic.id)
        elif answer.reply:
            job.forge.reply_in_thread(topic.id, answer.reply, key=f"fix {job.trace}")
        if answer.fate == FIXED and not job.forge.resolve_thread(topic.id):
            return "fixed, but left open: the token may not resolve threads"
    except ForgeUnavailable:
        raise
    except ForgeError as error:
        return f"{'fixed, but ' if answer.fate.startswith('fixed') else ''}left open: {error.cause}"
    return answer.fate
