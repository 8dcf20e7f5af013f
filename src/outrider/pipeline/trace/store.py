"""Making, finding, holding and removing traces."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from outrider.client.blocking import Client
from outrider.core.capabilities import capabilities_of
from outrider.core.errors import RepositoryError, SessionBusy, Unsupported, UsageError
from outrider.core.options import Options
from outrider.core.redaction import Redactor
from outrider.core.wording import command
from outrider.host import files
from outrider.host.git import top_level
from outrider.host.git.origin import origin_address
from outrider.host.paths import Home, private_folder
from outrider.pipeline.forge.connect import is_forge_repository
from outrider.pipeline.platforms import DEFAULT
from outrider.pipeline.settings import StageLimits
from outrider.pipeline.trace import state as states
from outrider.pipeline.trace.state import STAGES, Flow, Request, Stage, State
from outrider.pipeline.workspace import environment


def begin(
    home: Home, flow: Flow, subject: str, folder: str, platforms: Sequence[str] = (), **choices: Any
) -> list[str]:
    """Store a trace for each platform, and give their ids. `choices` are fields of `Request`."""
    from outrider.pipeline import trackers
    from outrider.pipeline.sanitize import inbound  # Slow to load, and `report` needs neither.

    StageLimits.read()
    inbound.require_within_limit(subject, "the task")
    redactor, checkout = Redactor(environment.secrets()), top_level(folder) or ""
    subject = redactor.text(subject.encode(errors="replace").decode().strip())
    if not inbound.hint(subject):
        raise UsageError("The task is empty.", "Describe it, or give a ticket's address.")
    if re.fullmatch("[0-9]+", subject):
        subject = f"#{subject}"
    address = trackers.parse(subject, os.environ)
    if address and not address.is_on_forge and address.namespace:
        subject = trackers.without_title(subject)
    if flow != "ticket" and not (address and address.is_on_forge):
        raise UsageError("That is not a pull request on GitHub.", "Give its number or its address.")
    named = address.namespace if address and address.is_on_forge else ""
    repo = (named if flow != "ticket" else "") or _repository(checkout) or named
    key = os.urandom(6).hex()
    since = datetime.now(UTC)
    request = Request(
        flow=flow, subject=subject, since=since, key=key, repo=repo, checkout=checkout, **choices
    )
    request.hints = [inbound.hint(redactor.text(hint)) for hint in request.hints]
    if any(redactor.text(check) != check for check in Options(checks=request.checks).checks or ()):
        raise UsageError("A check holds a secret, which would be stored.", "Name its variable instead.")
    if not repo and (address or not request.dry_run or capabilities_of(request.runtime).works_on_vm):
        raise RepositoryError(
            f"{checkout or os.path.abspath(folder)} has no origin on GitHub.",
            "Go to a checkout that has, set GITHUB_REPOSITORY to owner/name, or try free text with --dry-run.",
        )
    require_gated(request)
    traces = []
    for platform in platforms or [DEFAULT]:
        request.platform = "" if platform == DEFAULT else platform
        traces.append(os.urandom(6).hex())
        with held(home, traces[-1]) as place:
            stages = {name: Stage() for name in STAGES[flow]}
            states.save(place, State(trace=traces[-1], request=request, stages=stages))
    return traces


def find(home: Home, name: str | None, folder: str) -> list[str]:
    """The trace that starts with `name`, else those of this repository's newest request."""
    if name:
        if len(found := [trace for trace in states.kept(home) if trace.startswith(name.lower())]) != 1:
            how_many = "Several traces start" if found else "No trace starts"
            raise UsageError(f"{how_many} with {name!r}.", f"See: {command('pipeline', 'report', '--all')}")
        return found
    checkout = top_level(folder) or ""
    repo = _repository(checkout)

    def is_here(request: Request) -> bool:
        return request.checkout == checkout != "" or request.repo == repo != "" or not (checkout or repo)

    known = [state for state in states.readable(home) if is_here(state.request)]
    if not known:
        raise UsageError(
            "This repository has no trace.", f"Start one: {command('pipeline', 'run', 'TICKET')}"
        )
    return [state.trace for state in reversed(known) if state.request.key == known[0].request.key]


def client_for(home: Home, trace: str) -> Client:
    """Its runs get no token, and its sessions bear the trace's name."""
    return Client(home=home, env=environment.for_agents(home), caller=f"pipeline {trace}")


@contextmanager
def held(home: Home, trace: str) -> Iterator[str]:
    """The trace's folder, for this command alone."""
    folder = private_folder(states.folder_of(home, trace))
    # `report` takes the lock for an instant, to see whether it is free.
    for _ in range(10):
        if (lock := files.lock(os.path.join(folder, "lock"))) is not None:
            break
        time.sleep(0.02)
    else:
        raise SessionBusy(f"Another command is working on the trace {trace}.", "Wait for it, or end it.")
    try:
        yield folder
    finally:
        os.close(lock)


def require_gated(request: Request) -> None:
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
    if named := os.environ.get("GITHUB_REPOSITORY", "").strip():
        return named
    origin = origin_address(checkout) if checkout else None
    if origin and is_forge_repository(origin.host, origin.path, os.environ):
        return origin.path
    return ""
