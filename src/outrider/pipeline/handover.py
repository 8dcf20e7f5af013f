"""A trace as a folder that another machine can go on from: its state, its commits and its logs.

What comes back from an agent's job may have been rewritten by the agent. So the request and the brief,
which say where things go and under which rules, must match a seal that travelled another way. The rest is
only a proposal, and is checked again as it is published.
"""

import hashlib
import os
import shutil
from collections.abc import Collection
from contextlib import suppress

import msgspec

from outrider.core.errors import OutriderError, StoreError
from outrider.host.paths import Home, cannot_write
from outrider.pipeline import state as states
from outrider.pipeline.job import Job
from outrider.pipeline.matrix import DEFAULT
from outrider.pipeline.state import Published, Stage, State, side_of
from outrider.pipeline.traces import held
from outrider.pipeline.vault import Vault

_BUNDLE = "code.bundle"


def seal(state: State) -> str:
    return hashlib.sha256(msgspec.json.encode((state.trace, state.request, state.brief))).hexdigest()


def write(job: Job, parent: str) -> None:
    """Into the folder below `parent` that bears the platform's name."""
    folder = os.path.abspath(os.path.join(parent, job.request.platform or DEFAULT))
    try:
        os.makedirs(folder, exist_ok=True)
        if job.state.brief and job.state.outcome not in states.SETTLED:
            job.vault.pack(os.path.join(folder, _BUNDLE))
        states.save(folder, job.state)
        if os.path.isdir(raw := os.path.join(job.folder, "raw")):
            shutil.copytree(raw, os.path.join(folder, "logs"), dirs_exist_ok=True)
        if os.path.exists(job.home.store):
            _write_logs(job, os.path.join(folder, "logs"))
    except OSError as error:
        raise cannot_write(folder, error) from None


def _write_logs(job: Job, folder: str) -> None:
    """The sessions' events, which were redacted as they were stored."""
    os.makedirs(folder, exist_ok=True)
    with suppress(OutriderError):
        for listed in job.client.list(caller=job.client.line.caller, limit=None):
            with open(os.path.join(folder, f"{listed.id}.md"), "w", encoding="utf-8") as log:
                log.writelines(job.client.session(listed.id).export("markdown"))


def read(home: Home, folder: str, seals: Collection[str]) -> str:
    """Bring the trace into this home, and give its id. One that is here already keeps its own progress."""
    state = states.load(folder)
    if state.brief is None or seal(state) not in seals:
        raise StoreError(
            f"{folder} is not what `prepare` sealed.",
            "Pass the seal that it printed, or start the work again.",
        )
    state.published = Published()
    for name, stage in state.stages.items():
        if side_of(name) == "publish" and stage.outcome != "skipped" and state.outcome not in states.SETTLED:
            state.stages[name] = Stage()
    with held(home, state.trace) as place:
        if state.trace not in states.kept(home) or _progress(states.load(place)) < _progress(state):
            if state.outcome not in states.SETTLED:
                Vault(os.path.join(place, states.VAULT)).unpack(
                    os.path.abspath(os.path.join(folder, _BUNDLE))
                )
            states.save(place, state)
    return state.trace


def _progress(state: State) -> tuple[int, int]:
    stages = state.stages.values()
    return sum(stage.outcome in states.SETTLED for stage in stages), sum(stage.runs for stage in stages)
