"""A pull request's labels, reviewers and milestone. None of them is worth failing for."""

from functools import partial

from outrider.pipeline import labels
from outrider.pipeline.codeowners import CodeOwners
from outrider.pipeline.forge.types import Pull
from outrider.pipeline.job import Job


def offer(job: Job) -> str:
    if not job.inputs.labels:
        return "There are no labels to choose from."
    listed = job.fence("\n".join(job.inputs.labels), "the labels", code=True)
    return f"Labels to choose from:\n{listed}"


def still_there(job: Job, names: list[str]) -> list[str]:
    """GitHub would make a label anew that was deleted since `prepare`."""
    return labels.choose(job.forge.labels(), names) if names else []


def owners(job: Job, head: str) -> list[str]:
    base = job.inputs.base_commit
    listed = CodeOwners.among(partial(job.bare_repo.read, base))
    if listed.skipped:
        job.note(f"CODEOWNERS has invalid lines, which count for nothing: {str(listed.skipped[:20])[1:-1]}")
    return listed.of(*job.bare_repo.changed(f"{base}...{head}"))


def tidy(job: Job, pull: Pull, reviewers: list[str], wanted: list[str]) -> None:
    """Add what is missing. A label or a milestone that a person chose stays."""
    forge = job.forge
    with job.best_effort("add labels"):
        forge.add_labels(pull.number, still_there(job, labels.missing(wanted, pull.labels)))
    with job.best_effort("ask for reviews"):
        asked = [owner for owner in reviewers if owner.lower() != f"@{pull.author.lower()}"]
        taken = forge.request_reviewers(pull.number, asked)
        if missed := [owner for owner in asked if owner not in taken]:
            job.note(f"{forge.name} did not take as reviewers: {', '.join(missed)}")
    with job.best_effort("set the milestone"):
        if pull.milestone is None and (milestone := forge.latest_milestone()):
            forge.set_milestone(pull.number, milestone)
