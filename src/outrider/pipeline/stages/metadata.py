"""A pull request's labels, reviewers and milestone. A failure to set one is only noted."""

from functools import partial

from outrider.pipeline import labels
from outrider.pipeline.codeowners import CodeOwners
from outrider.pipeline.forge.types import Pull
from outrider.pipeline.job import Job

_INVALID_LINES_NAMED = 20


def labels_for_prompt(job: Job) -> str:
    """The labels from which an agent may choose."""
    if not job.inputs.labels:
        return "There are no labels to choose from."
    listed = job.fence("\n".join(job.inputs.labels), "the labels", code=True)
    return f"Labels to choose from:\n{listed}"


def existing_labels(job: Job, names: list[str]) -> list[str]:
    """Those of these labels that still exist. The forge would make anew one that was deleted since `prepare`."""
    return labels.choose(job.forge.labels(), names) if names else []


def code_owners(job: Job, head: str) -> list[str]:
    """The owners, by the base's CODEOWNERS, of the files that have changed up to `head`."""
    base = job.inputs.base_commit
    owners = CodeOwners.load(partial(job.bare_repo.read, base))
    if owners.invalid_lines:
        numbers = ", ".join(map(str, owners.invalid_lines[:_INVALID_LINES_NAMED]))
        job.note(f"CODEOWNERS has invalid lines, which count for nothing: {numbers}")
    return owners.of(*job.bare_repo.changed(f"{base}...{head}"))


def add_missing(job: Job, pull: Pull, reviewers: list[str], wanted_labels: list[str]) -> None:
    """Add what the pull request lacks. A label or a milestone that a person chose stays."""
    forge = job.forge
    with job.best_effort("add labels"):
        forge.add_labels(pull.number, existing_labels(job, labels.missing(wanted_labels, pull.labels)))
    with job.best_effort("ask for reviews"):
        asked = [owner for owner in reviewers if owner.lower() != f"@{pull.author.lower()}"]
        accepted = forge.request_reviewers(pull.number, asked)
        if refused := [owner for owner in asked if owner not in accepted]:
            job.note(f"{forge.name} did not take as reviewers: {', '.join(refused)}")
    if pull.milestone is None:
        with job.best_effort("set the milestone"):
            if milestone := forge.latest_milestone():
                forge.set_milestone(pull.number, milestone)
