"""A trace as a folder that another machine can go on from: its state, its commits and its logs.

What comes back from an agent's job may have been rewritten by the agent. So the request and the inputs,
which say where things go and under which rules, must match a seal that travelled another way. The rest is
only a proposal, and is checked again as it is published.

Anyone can read the artifacts of a public repository, so the trace of a private ticket is encrypted there.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from outrider.core import limits
from outrider.core.errors import OutriderError, StoreError, UsageError
from outrider.host.files import read_if_there, write_whole
from outrider.host.paths import Home, cannot_write, private_folder
from outrider.pipeline.job import Job
from outrider.pipeline.platforms import DEFAULT
from outrider.pipeline.trace import state as trace_state
from outrider.pipeline.trace.bare_repo import BareRepo
from outrider.pipeline.trace.state import Published, Stage, State, side_of
from outrider.pipeline.trace.store import locked

_BUNDLE = "code.bundle"
_SEALED_FILE = "sealed.json"
_SEALED_FIELDS = ("request", "brief")  # The stored names of `State.request` and `State.inputs`.
_ENCRYPTED = ".encrypted"


def _seal(stored: dict[str, Any]) -> str:
    """A hash of the request and the inputs as they were stored, whichever version reads them."""
    sealed = [stored[name] for name in ("trace", *_SEALED_FIELDS)]
    return hashlib.sha256(msgspec.json.encode(sealed)).hexdigest()


def _whole_seal(stored: dict[str, Any]) -> str:
    """A hash that covers the agents' proposal too. Whoever passes it approves exactly what a preview showed."""
    return hashlib.sha256(msgspec.json.encode(stored)).hexdigest()


def _to_store(job: Job) -> dict[str, Any]:
    """The trace, with its sealed fields as they came. A field that this version adds would break the seal."""
    stored: dict[str, Any] = msgspec.to_builtins(job.state)
    if sealed := read_if_there(os.path.join(job.folder, _SEALED_FILE), limits.PIPELINE_STATE_BYTES):
        stored |= msgspec.json.decode(sealed)
    return stored


def write(job: Job, parent: str) -> str:
    """Write the trace into the folder below `parent` that bears its platform's name, and give its seal."""
    folder = os.path.abspath(os.path.join(parent, job.request.platform or DEFAULT))
    try:
        os.makedirs(folder, exist_ok=True)
        if job.confidential:
            _write_encrypted(job, folder)
        else:
            _write_trace(job, folder)
            _write_logs(job, os.path.join(folder, "logs"))
    except OSError as error:
        raise cannot_write(folder, error) from None
    return _seal(_to_store(job))


def _write_trace(job: Job, folder: str) -> None:
    if job.state.inputs and job.state.outcome not in trace_state.SETTLED:
        job.bare_repo.pack(os.path.join(folder, _BUNDLE))
    trace_state.save(folder, _to_store(job))


def _write_encrypted(job: Job, folder: str) -> None:
    from outrider.pipeline.trace.encryption import encrypt  # Slow to load, and seldom needed.

    secret = _secret()
    with tempfile.TemporaryDirectory(dir=job.folder) as plain:
        _write_trace(job, plain)
        for name in os.listdir(plain):
            encrypt(os.path.join(plain, name), os.path.join(folder, name + _ENCRYPTED), secret)


@contextmanager
def _decrypted(home: Home, folder: str) -> Iterator[str]:
    """Give a folder that has the same trace unencrypted."""
    if not os.path.isfile(os.path.join(folder, trace_state.FILE + _ENCRYPTED)):
        yield folder
        return
    from outrider.pipeline.trace.encryption import decrypt

    with tempfile.TemporaryDirectory(dir=private_folder(home.pipeline)) as plain:
        for name in (trace_state.FILE, _BUNDLE):
            source = os.path.join(folder, name + _ENCRYPTED)
            if os.path.isfile(source):
                decrypt(source, os.path.join(plain, name), _secret())
        yield plain


def _secret() -> str:
    """The key to a hand-over. Every job may have this secret, and no reader of the repository has it."""
    secret = os.environ.get("CURSOR_API_KEY", "").strip()
    if not secret:
        raise UsageError(
            "The ticket is private and the repository is public, so the hand-over is encrypted with "
            "CURSOR_API_KEY, which is not set.",
            "Set it. In Actions, write the workflows again with `outrider pipeline init --force`.",
        )
    return secret


def _write_logs(job: Job, folder: str) -> None:
    """Write the answers that could not be read, and the sessions' events, which are redacted already."""
    unread_answers = os.path.join(job.folder, "raw")
    if os.path.isdir(unread_answers):
        shutil.copytree(unread_answers, folder, dirs_exist_ok=True)
    if not os.path.exists(job.home.store):
        return
    os.makedirs(folder, exist_ok=True)
    with suppress(OutriderError):
        for session in job.client.list(caller=job.client.pool.caller, limit=None):
            with open(os.path.join(folder, f"{session.id}.md"), "w", encoding="utf-8") as log:
                log.writelines(job.client.session(session.id).export("markdown"))


def read(home: Home, folder: str, seals: Collection[str], checkout: str) -> tuple[str, str]:
    """Bring the trace into this home, where `checkout` is the user's. Gives its id and its whole seal.

    A trace that is here already keeps its own progress.
    """
    with _decrypted(home, folder) as plain:
        state = trace_state.load(plain)
        with open(os.path.join(plain, trace_state.FILE), "rb") as file:
            stored = msgspec.json.decode(file.read())
        if state.inputs is None or not {_seal(stored), _whole_seal(stored)}.intersection(seals):
            raise StoreError(
                f"{folder} is not what `prepare` sealed, nor what `preview` showed.",
                "Pass the seal that it printed, or start the work again.",
            )
        state.checkout = checkout
        _adopt(home, state, stored, os.path.abspath(os.path.join(plain, _BUNDLE)))
    return state.trace, _whole_seal(stored)


def _adopt(home: Home, state: State, stored: dict[str, Any], bundle: str) -> None:
    """Store the trace here. What the other machine says that it has published counts for nothing."""
    state.published = Published()
    unfinished = state.outcome not in trace_state.SETTLED
    for name, stage in state.stages.items():
        if unfinished and side_of(name) == "publish" and stage.outcome != "skipped":
            state.stages[name] = Stage()
    with locked(home, state.trace) as folder:
        is_new = state.trace not in trace_state.stored_ids(home)
        if is_new or _progress(trace_state.load(folder)) < _progress(state):
            if unfinished:
                BareRepo(os.path.join(folder, trace_state.BARE_REPO)).unpack(bundle)
            sealed = {name: stored[name] for name in _SEALED_FIELDS}
            write_whole(os.path.join(folder, _SEALED_FILE), msgspec.json.encode(sealed))
            trace_state.save(folder, state)


def _progress(state: State) -> tuple[int, int]:
    """How far a trace has come, for comparing: by its settled stages, then by its runs."""
    stages = state.stages.values()
    settled = sum(stage.outcome in trace_state.SETTLED for stage in stages)
    runs = sum(stage.runs for stage in stages)
    return settled, runs
