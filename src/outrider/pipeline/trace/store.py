"""Creating traces, finding them by name, and locking one for a command."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from outrider.client.blocking import Client
from outrider.core.capabilities import capabilities_of
from outrider.core.errors import RepositoryError, SessionBusy, Unsupported, UsageError
from outrider.core.options import Options
from outrider.core.redaction import Redactor
from outrider.core.wording import command
from outrider.host import files
from outrider.host.git.command import top_level
from outrider.host.git.origin import origin_address
from outrider.host.paths import Home, private_folder
from outrider.pipeline.forge.connect import is_forge_repository
from outrider.pipeline.forge.types import Address
from outrider.pipeline.platforms import DEFAULT
from outrider.pipeline.settings import StageLimits
from outrider.pipeline.trace import state as trace_state
from outrider.pipeline.trace.state import STAGES, Flow, Request, Stage, State
from outrider.pipeline.workspace import environment

_LOCK_TRIES = 10
_LOCK_RETRY_S = 0.02


def begin(
    home: Home, flow: Flow, subject: str, folder: str, platforms: Sequence[str] = (), **choices: Any
) -> list[str]:
    """Store a trace for each platform, and give their ids. `choices` are fields of `Request`."""
    # These are slow to load, and `report` needs neither.
    from outrider.pipeline import trackers
    from outrider.pipeline.sanitize import inbound

    StageLimits.read()  # A bad variable is reported before anything is stored.
    inbound.require_within_limit(subject, "the task")
    redactor = Redactor(environment.secrets())
    checkout = top_level(folder) or ""
    subject = redactor.text(subject.encode(errors="replace").decode().strip())
    if not inbound.hint(subject):
        raise UsageError("The task is empty.", "Describe it, or give a ticket's address.")
    if re.fullmatch("[0-9]+", subject):
        subject = f"#{subject}"
    address = trackers.parse(subject, os.environ)
    if address and not address.is_on_forge and address.namespace:
        subject = trackers.without_title(subject)
    repo = _repository_to_change(flow, address, checkout)
    request = Request(
        flow=flow,
        subject=subject,
        since=datetime.now(UTC),
        key=_new_id(),
        repo=repo,
        checkout=checkout,
        **choices,
    )
    request.hints = [inbound.hint(redactor.text(hint)) for hint in request.hints]
    if any(redactor.text(check) != check for check in Options(checks=request.checks).checks or ()):
        raise UsageError("A check holds a secret, which would be stored.", "Name its variable instead.")
    if not repo and (address or not request.dry_run or capabilities_of(request.runtime).works_on_vm):
        raise RepositoryError(
            f"{checkout or os.path.abspath(folder)} has no origin on GitHub.",
            "Go to a checkout that has, set GITHUB_REPOSITORY to owner/name, or try free text with --dry-run.",
        )
    require_guard_or_waiver(request)
    return [_create(home, request, platform) for platform in platforms or [DEFAULT]]


def _create(home: Home, request: Request, platform: str) -> str:
    trace = _new_id()
    request = replace(request, platform="" if platform == DEFAULT else platform)
    stages = {name: Stage() for name in STAGES[request.flow]}
    with locked(home, trace) as folder:
        trace_state.save(folder, State(trace=trace, request=request, stages=stages))
    return trace


def _new_id() -> str:
    return os.urandom(6).hex()


def _repository_to_change(flow: Flow, address: Address | None, checkout: str) -> str:
    """A pull request's address decides. A ticket's counts only where the checkout has no repository."""
    if flow == "ticket":
        tickets_repo = address.namespace if address and address.is_on_forge else ""
        return _repository(checkout) or tickets_repo
    if not (address and address.is_on_forge):
        raise UsageError("That is not a pull request on GitHub.", "Give its number or its address.")
    return address.namespace or _repository(checkout)


def find(home: Home, name: str | None, folder: str) -> list[str]:
    """The id of the trace that starts with `name`, else the ids of this repository's newest request."""
    if name:
        matching = [trace for trace in trace_state.stored_ids(home) if trace.startswith(name.lower())]
        if len(matching) != 1:
            how_many = "Several traces start" if matching else "No trace starts"
            raise UsageError(f"{how_many} with {name!r}.", f"See: {command('pipeline', 'report', '--all')}")
        return matching
    checkout = top_level(folder) or ""
    repo = _repository(checkout)

    def is_here(request: Request) -> bool:
        if checkout and request.checkout == checkout:
            return True
        if repo and request.repo == repo:
            return True
        return not (checkout or repo)  # Outside any repository, every trace counts.

    known = [state for state in trace_state.readable(home) if is_here(state.request)]
    if not known:
        raise UsageError(
            "This repository has no trace.", f"Start one: {command('pipeline', 'run', 'TICKET')}"
        )
    newest_key = known[0].request.key
    return [state.trace for state in reversed(known) if state.request.key == newest_key]


def client_for(home: Home, trace: str) -> Client:
    """A client of the daemon whose runs get no token, and whose sessions bear the trace's name."""
    return Client(home=home, env=environment.for_agents(home), caller=f"pipeline {trace}")


@contextmanager
def locked(home: Home, trace: str) -> Iterator[str]:
    """Lock the trace for this command alone, and give its folder."""
    folder = private_folder(trace_state.folder_of(home, trace))
    # `report` takes the lock for an instant, to see whether it is free.
    for _ in range(_LOCK_TRIES):
        lock = files.lock(os.path.join(folder, "lock"))
        if lock is not None:
            break
        time.sleep(_LOCK_RETRY_S)
    else:
        raise SessionBusy(f"Another command is working on the trace {trace}.", "Wait for it, or end it.")
    try:
        yield folder
    finally:
        os.close(lock)


def require_guard_or_waiver(request: Request) -> None:
    """Refuse a runtime that the guard does not reach, unless the user has accepted that."""
    if not capabilities_of(request.runtime).works_on_vm:
        return
    if os.environ.get("CURSOR_ALLOW_CLOUD_UNGATED") != "1":
        raise Unsupported(
            "The guard's hooks do not reach a cloud agent, which can also push by itself.",
            "Use the cli runtime, or accept that with CURSOR_ALLOW_CLOUD_UNGATED=1.",
        )
    if request.dry_run:
        raise Unsupported("A cloud agent pushes a branch, so it has no dry run.", "Use the cli runtime.")


def _repository(checkout: str) -> str:
    """The `owner/name` in GITHUB_REPOSITORY, else that of the checkout's origin. Empty if there is none."""
    if named := os.environ.get("GITHUB_REPOSITORY", "").strip():
        return named
    origin = origin_address(checkout) if checkout else None
    if origin and is_forge_repository(origin.host, origin.path, os.environ):
        return origin.path
    return ""
