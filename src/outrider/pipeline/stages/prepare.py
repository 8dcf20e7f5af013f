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
from outrider.host.git import Git
from outrider.host.settings import PROJECT_FILE, parse_table, user_settings
from outrider.pipeline import labels, settings, trackers
from outrider.pipeline.forge.types import Pull
from outrider.pipeline.job import Ending, Job
from outrider.pipeline.stages.agent_inputs import Reader
from outrider.pipeline.stages.ticket import pull_key
from outrider.pipeline.trace import state as states
from outrider.pipeline.trace.state import PreparedInputs

_ACTIONS_BOT = "github-actions[bot]"


def prepare(job: Job) -> Ending:
    request = job.request
    address = trackers.parse(request.subject, os.environ)
    if request.dry_run and address is None:
        inputs = _inputs(job, *_local_base(job))
    else:
        if address:
            job.tracker(address.tracker)  # A missing token is told before the long fetch.
        pull = _pull(job, int(address.id)) if address and request.flow != "ticket" else None
        base = pull.base if pull else request.base or job.forge.repository.default_branch
        inputs = _inputs(job, base, _fetch_base(job, base))
        _require_writer(job, inputs)
        inputs.pull = pull
        inputs.labels = labels.on_offer(job.forge.labels())
        inputs.private_repo = job.forge.repository.private
    if pull := inputs.pull:
        ref = f"refs/pull/{pull.number}/head" if pull.fork else f"refs/heads/{pull.head}"
        inputs.start_commit = job.remote.fetch(job.bare_repo.path, ref)
        Reader(job, inputs, _triggered_at()).read_pull(pull)
    elif address:
        Reader(job, inputs, _triggered_at()).read_ticket(address)
    else:
        inputs.context = job.fence(request.subject, "the task")
    job.bare_repo.keep(base=inputs.base_commit, start=inputs.start_commit)
    begun = request.flow == "ticket" and not (request.dry_run or job.operator.again) and _begun(job, inputs)
    job.state.inputs = inputs
    return begun or ("done", f"{inputs.base} is pinned at {inputs.base_commit[:12]}.")


def _begun(job: Job, inputs: PreparedInputs) -> Ending | None:
    """Work that has an open pull request is not done twice. Only this machine knows of a lone issue."""
    request = job.request
    if pull := job.forge.find_open_pull(pull_key(job, inputs.base, inputs.ticket)):
        job.state.published.pull, job.state.published.url = pull.number, pull.url
        fix = command("pipeline", "fix", str(pull.number))
        return "no_change", (
            f"{pull.url} is open for this already. To answer its review, run `{fix}`. "
            "For a new pull request, close that one or pass --again."
        )
    for other in [] if inputs.ticket else states.readable(job.home):
        same = (other.request.subject, other.request.repo) == (request.subject, request.repo)
        if same and other.request.key != request.key and other.published.ticket and not other.published.url:
            job.note(
                f"An earlier trace made {other.published.ticket.url} for the same task, and this one starts "
                f"afresh. To go on with that one: {command('pipeline', 'resume', other.trace)}"
            )
    return None


def _local_base(job: Job) -> tuple[str, str]:
    checkout, named = job.request.checkout, job.request.base
    if not checkout:
        raise RepositoryError("A dry run of free text starts from a checkout.", "Go to one, or pass --repo.")
    tracking = "refs/remotes/origin/"
    refs = [tracking + name for name in ([named] if named else ["HEAD", "main", "master"])]
    for ref in (*refs, f"refs/heads/{named}" if named else "HEAD"):
        if (full := Git(checkout).ask("rev-parse", "--verify", "-q", "--symbolic-full-name", ref)) and (
            commit := job.bare_repo.take(checkout, full)
        ):
            return full.removeprefix(tracking).removeprefix("refs/heads/"), commit
    raise RepositoryError(f"{checkout} has no {named or 'commit'}.", "Fetch or commit first, or pass --base.")


def _fetch_base(job: Job, base: str) -> str:
    checkout, bare_repo = job.request.checkout, job.bare_repo
    # Either way, less is downloaded.
    if not bare_repo.borrow(job.cache) and checkout and not _is_shallow(checkout):
        bare_repo.take(checkout, f"refs/remotes/origin/{base}")
    commit = job.remote.fetch(bare_repo.path, f"refs/heads/{base}")
    bare_repo.lend(job.cache, commit)
    return commit


def _is_shallow(checkout: str) -> bool:
    return Git(checkout).ask("rev-parse", "--is-shallow-repository") != "false"


def _inputs(job: Job, base: str, commit: str) -> PreparedInputs:
    def table(path: str) -> dict[str, Any]:
        return parse_table(path, job.bare_repo.read(commit, path) or b"")

    chosen = settings.load(job.home, table(settings.PROJECT_FILE))
    try:
        theirs = convert({"checks": table(PROJECT_FILE).get("checks")}, Options, "setting")
    except UsageError as error:
        raise SettingsError(f"{PROJECT_FILE}: {error.cause}", error.cure) from None
    return PreparedInputs(
        base=base,
        base_commit=commit,
        start_commit=commit,
        settings=chosen,
        checks=job.request.checks or theirs.checks or user_settings(job.home).checks or [],
        project_checks=bool(theirs.checks and not job.request.checks),
    )


def _require_writer(job: Job, inputs: PreparedInputs) -> None:
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    bots = [bot.lower() for bot in (*inputs.settings.bots, _ACTIONS_BOT)]
    actor = os.environ.get("GITHUB_ACTOR", "")
    if actor.lower() not in bots and not job.forge.can_write(actor):
        raise ForgeError(
            f"{actor or 'An unknown account'} triggered this, and has no write access to {job.request.repo}.",
            f"Ask someone who has. A bot is allowed by `bots` in {settings.PROJECT_FILE}.",
        )


def _triggered_at() -> datetime | None:
    """In Actions, what was written after the trigger has nobody's go-ahead."""
    path = os.environ.get("GITHUB_EVENT_PATH") if os.environ.get("GITHUB_ACTIONS") == "true" else None
    try:
        event = json_text.mapping(
            json.loads((path and read_if_there(path, limits.FORGE_REPLY_BYTES)) or b"{}")
        )
        times = (
            json_text.mapping(event.get(key)).get("updated_at")
            for key in ("comment", "pull_request", "issue")
        )
        return next((datetime.fromisoformat(time) for time in times if time), None)
    except (ValueError, TypeError, OSError, RecursionError):
        raise UsageError(
            "GITHUB_EVENT_PATH does not name an event's JSON.", "Leave it as Actions sets it."
        ) from None


def _pull(job: Job, number: int) -> Pull:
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
