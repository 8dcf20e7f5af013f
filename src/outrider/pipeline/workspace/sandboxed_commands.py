"""Runs a clone's set-up, checks or teardown in the trace's sandbox."""

import os
from collections.abc import Callable

from msgspec import structs

from outrider.core.states import SANDBOX_OFF
from outrider.pipeline.job import Job
from outrider.pipeline.workspace.command_runner import Batch, BatchResult

RunBatch = Callable[[Batch], list[BatchResult]]


def folder_for(clone: str) -> str:
    """Where a clone's sandboxes keep their private home. It goes with the clone."""
    parent, name = os.path.split(clone)
    return os.path.join(parent, f".{name}.sandbox")


def run(job: Job, batch: Batch, run_batch: RunBatch, *, is_set_up: bool) -> list[BatchResult]:
    """Give the batch to `run_batch`, with its sandbox. A failure that the sandbox probably caused says so."""
    if job.sandbox.level == SANDBOX_OFF:
        return run_batch(batch)
    from outrider.host.sandbox import planning

    folder = folder_for(batch.folder)
    site = planning.SandboxSite(
        level=job.sandbox.level,
        top=batch.folder,
        cwd=batch.folder,
        repo=job.origin or batch.folder,
        lasting=os.path.join(folder, "lasting"),
        passing=folder,
    )
    launch = planning.for_command(job.home, site, batch.env, "\n".join(batch.commands), is_set_up=is_set_up)
    if launch is None:
        return run_batch(batch)
    results = run_batch(structs.replace(batch, sandbox=launch.to_json()))
    for note in planning.finish(job.home, site):
        job.note(note)
    for result in results:
        if result.code != 0:
            launch.policy.refused_hosts = result.refused_hosts
            result.blocked = planning.blocked_by(job.home, launch, result.output, os.environ)
    return results
