"""The first stage of each flow: pin the base, and read all that the agents will need from outside."""

import json
import os
from datetime import datetime
from typing import Any

from outrider.core import json_text, limits
from outrider.core.capabilities import capabilities_of
from outrider.core.errors import ForgeError, RepositoryError, SettingsError, UsageError
from outrider.core.options import Options, convert
from outrider.core.wording import command
from outrider.host.files import read_if_there
from outrider.host.git.command import Git
from outrider.host.settings import PROJECT_FILE, parse_table, user_settings
from outrider.pipeline import github_actions, labels, settings, trackers
from outrider.pipeline.forge.types import Address, Pull
from outrider.pipeline.job import Ending, Job
from outrider.pipeline.stages.agent_inputs import InputReader
from outrider.pipeline.stages.ticket_to_pr import pull_key
from outrider.pipeline.trace import state as trace_state
from outrider.pipeline.trace.state import PreparedInputs

_ACTIONS_BOT = "github-actions[bot]"
_TRACKING_REFS = "refs/remotes/origin/"


def prepare(job: Job) -> Ending:
    """Store the trace's inputs. Work that has an open pull request already ends here."""
    request = job.request
    address = trackers.parse(request.subject, os.environ)
    needs_forge = address is not None or not request.dry_run
    inputs = _inputs_from_forge(job, address) if needs_forge else _inputs_from_checkout(job)

    if pull := inputs.pull:
        ref = f"refs/pull/{pull.number}/head" if pull.fork else f"refs/heads/{pull.head}"
        inputs.start_commit = job.remote.fetch(job.bare_repo.path, ref)
        InputReader(job, inputs, _triggered_at()).read_pull(pull)
    elif address:
        InputReader(job, inputs, _triggered_at()).read_ticket(address)
    else:
        inputs.context = job.fence(request.subject, "the task")
    job.bare_repo.keep(base=inputs.base_commit, start=inputs.start_commit)

    ending: Ending = "done", f"{inputs.base} is pinned at {inputs.base_commit[:12]}."
    if request.flow == "ticket" and not request.dry_run and not job.operator.again:
        if open_pull := job.forge.find_open_pull(pull_key(job, inputs.base, inputs.ticket)):
            ending = _end_with_open_pull(job, open_pull)
        elif inputs.ticket is None:
            _note_earlier_tickets(job)
    job.state.inputs = inputs
    return ending


def _end_with_open_pull(job: Job, pull: Pull) -> Ending:
    job.state.published.pull = pull.number
    job.state.published.url = pull.url
    fix = command("pipeline", "fix", str(pull.number))
    return "no_change", (
        f"{pull.url} is open for this already. To answer its review, run `{fix}`. "
        "For a new pull request, close that one or pass --again."
    )


def _note_earlier_tickets(job: Job) -> None:
    """Mention a trace on this machine that made a ticket for the same task, but no pull request."""
    request = job.request
    for other in trace_state.readable(job.home):
        is_same_task = other.request.subject == request.subject and other.request.repo == request.repo
        if not is_same_task or other.request.key == request.key:
            continue
        if other.published.ticket and not other.published.url:
            job.note(
                f"An earlier trace made {other.published.ticket.url} for the same task, and this one starts "
                f"afresh. To go on with that one: {command('pipeline', 'resume', other.trace)}"
            )


def _inputs_from_checkout(job: Job) -> PreparedInputs:
    """Pin the base from the user's checkout, for a dry run that needs no forge."""
    checkout = job.request.checkout
    base = job.request.base
    if not checkout:
        raise RepositoryError("A dry run of free text starts from a checkout.", "Go to one, or pass --repo.")
    if base:
        refs = [_TRACKING_REFS + base, f"refs/heads/{base}"]
    else:
        refs = [_TRACKING_REFS + "HEAD", _TRACKING_REFS + "main", _TRACKING_REFS + "master", "HEAD"]
    for ref in refs:
        full_name = Git(checkout).ask("rev-parse", "--verify", "-q", "--symbolic-full-name", ref)
        if not full_name:
            continue
        if commit := job.bare_repo.take(checkout, full_name):
            branch = full_name.removeprefix(_TRACKING_REFS).removeprefix("refs/heads/")
            return _inputs_at(job, branch, commit)
    raise RepositoryError(f"{checkout} has no {base or 'commit'}.", "Fetch or commit first, or pass --base.")


def _inputs_from_forge(job: Job, address: Address | None) -> PreparedInputs:
    """Pin the base from the forge, and read the repository's labels and the pull request, if there is one."""
    pull = None
    if address:
        job.tracker(address.tracker)  # This reports a missing token before the long fetch.
        if job.request.flow != "ticket":
            pull = _workable_pull(job, int(address.id))
    base = pull.base if pull else job.request.base or job.forge.repository.default_branch
    inputs = _inputs_at(job, base, _fetch_base(job, base))
    _require_writer(job, inputs)
    inputs.pull = pull
    inputs.labels = labels.for_agents(job.forge.labels())
    inputs.private_repo = job.forge.repository.private
    return inputs


def _fetch_base(job: Job, base: str) -> str:
    checkout = job.request.checkout
    bare_repo = job.bare_repo
    # With the objects of the cache, or else of the user's checkout, less is downloaded.
    if not bare_repo.borrow(job.cache) and checkout and not _is_shallow(checkout):
        bare_repo.take(checkout, f"refs/remotes/origin/{base}")
    commit = job.remote.fetch(bare_repo.path, f"refs/heads/{base}")
    bare_repo.lend(job.cache, commit)
    return commit


def _is_shallow(checkout: str) -> bool:
    return Git(checkout).ask("rev-parse", "--is-shallow-repository") != "false"


def _inputs_at(job: Job, base: str, commit: str) -> PreparedInputs:
    """The inputs with the settings and the checks that apply at this commit of the base."""

    def read_table(path: str) -> dict[str, Any]:
        return parse_table(path, job.bare_repo.read(commit, path) or b"")

    pipeline_settings = settings.load(job.home, read_table(settings.PROJECT_FILE))
    try:
        project = convert({"checks": read_table(PROJECT_FILE).get("checks")}, Options, "setting")
    except UsageError as error:
        raise SettingsError(f"{PROJECT_FILE}: {error.cause}", error.cure) from None
    return PreparedInputs(
        base=base,
        base_commit=commit,
        start_commit=commit,
        settings=pipeline_settings,
        checks=job.request.checks or project.checks or user_settings(job.home).checks or [],
        project_checks=bool(project.checks and not job.request.checks),
    )


def _require_writer(job: Job, inputs: PreparedInputs) -> None:
    """In Actions, only a writer or an allowed bot may trigger the work."""
    if not github_actions.in_actions():
        return
    bots = [bot.lower() for bot in (*inputs.settings.bots, _ACTIONS_BOT)]
    actor = os.environ.get("GITHUB_ACTOR", "")
    if actor.lower() not in bots and not job.forge.can_write(actor):
        raise ForgeError(
            f"{actor or 'An unknown account'} triggered this, and has no write access to {job.request.repo}.",
            f"Ask someone who has. A bot is allowed by `bots` in {settings.PROJECT_FILE}.",
        )


def _triggered_at() -> datetime | None:
    """When the event that started this job in Actions happened. Nobody has approved what was written later."""
    path = os.environ.get("GITHUB_EVENT_PATH")
    if not (path and github_actions.in_actions()):
        return None
    try:
        event = json_text.mapping(json.loads(read_if_there(path, limits.FORGE_REPLY_BYTES) or b"{}"))
        for subject in ("comment", "pull_request", "issue"):
            if updated_at := json_text.mapping(event.get(subject)).get("updated_at"):
                return datetime.fromisoformat(updated_at)
    except (ValueError, TypeError, OSError, RecursionError):
        raise UsageError(
            "GITHUB_EVENT_PATH does not name an event's JSON.", "Leave it as Actions sets it."
        ) from None
    return None


def _workable_pull(job: Job, number: int) -> Pull:
    """The pull request, unless this flow or this runtime cannot work on it."""
    pull = job.forge.pull(number)
    if not pull.open:
        raise ForgeError(f"The pull request #{number} is closed.", "Reopen it first.")
    if job.request.flow == "fix" and (pull.fork or pull.head == job.forge.repository.default_branch):
        raise ForgeError(
            f"The branch of #{number} is in a fork or is the default branch, and Outrider pushes to neither.",
            "Use `outrider pipeline review`, or open the pull request from another branch.",
        )
    if pull.fork and capabilities_of(job.request.runtime).works_on_vm:
        raise ForgeError(
            f"A cloud agent cannot check out #{number}, which is from a fork.", "Use the cli runtime."
        )
    return pull
