"""Removing traces. Nothing that they published is touched."""

import glob
import os
import shutil
from collections.abc import Callable
from contextlib import suppress

from outrider.core.errors import OutriderError
from outrider.core.states import LIVE
from outrider.host.paths import Home, cannot_write
from outrider.host.workspace.folder_copy import delete_folder
from outrider.pipeline.trace import state as trace_state
from outrider.pipeline.trace.store import client_for, locked
from outrider.pipeline.workspace import cache


def remove(home: Home, trace: str, show: Callable[[str], object]) -> None:
    """Stop a trace's runs, tear its workspaces down, and delete it, its clones and its part of the cache."""
    with locked(home, trace) as folder:
        if os.path.isdir(os.path.join(folder, "clones")):
            _stop_runs(home, trace)
        if glob.glob(os.path.join(glob.escape(folder), "clones", "*", "*")):
            _tear_down(home, folder, show)
        delete_folder(folder)
        try:
            if os.path.exists(folder):
                shutil.rmtree(folder)  # This raises the reason why it is still there.
        except OSError as error:
            raise cannot_write(error.filename or folder, error) from None
    cache.clear(home)


def _stop_runs(home: Home, trace: str) -> None:
    with client_for(home, trace) as client:
        for session in client.list(caller=client.pool.caller, limit=None):
            if session.status in LIVE:
                client.session(session.id).stop()


def _tear_down(home: Home, folder: str, show: Callable[[str], object]) -> None:
    # Slow to load, and most traces have no clone left.
    from outrider.pipeline.job import Job, Operator
    from outrider.pipeline.workspace import preparation

    with suppress(OutriderError):  # A damaged trace must still be removable.
        job = Job(home, trace_state.load(folder), Operator.onlooker(show))
        with job.client:
            preparation.close_all(job)
