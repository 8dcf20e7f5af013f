"""A pull request's labels, reviewers and milestone. None of them is worth failing for."""

import re
from collections.abc import Iterable
from functools import partial
from typing import get_args

from outrider.pipeline.answers import Kind
from outrider.pipeline.codeowners import CodeOwners
from outrider.pipeline.forge.records import Pull
from outrider.pipeline.job import Job

_TYPE = re.compile(r"(?i)type\s*:")
_MOST_LABELS = 3


def type_labels(known: Iterable[str]) -> list[str]:
    """The repository's own, else one for each kind of ticket."""
    return list(filter(_TYPE.match, known)) or [f"type : {kind}" for kind in get_args(Kind)]


def offer(job: Job) -> str:
    return f"Labels to choose from:\n{job.fence(chr(10).join(job.brief.labels), 'the labels', code=True)}"


def labels(allowed: Iterable[str], chosen: Iterable[str], kind: str = "") -> list[str]:
    """Those of a model's labels that are allowed, in their proper spelling; else the one for `kind`."""
    known = {_folded(name): name for name in allowed}
    for names in (chosen, [f"type : {kind}"]):
        if found := [known[name] for name in dict.fromkeys(map(_folded, names)) if name in known]:
            return found[:_MOST_LABELS]
    return []


def _folded(label: str) -> str:
    return "".join(label.casefold().split())


def owners(job: Job, head: str) -> list[str]:
    base = job.brief.base_commit
    listed = CodeOwners.among(partial(job.vault.read, base))
    if listed.skipped:
        job.note(f"CODEOWNERS has invalid lines, which count for nothing: {str(listed.skipped[:20])[1:-1]}")
    return listed.of(*job.vault.changed(f"{base}...{head}"))


def tidy(job: Job, pull: Pull, reviewers: list[str], wanted: list[str]) -> None:
    """Add what is missing. A type or a milestone that a person chose stays."""
    github = job.github
    with job.best_effort("add labels"):
        if not any(map(_TYPE.match, pull.labels)):
            github.add_labels(pull.number, wanted)
    with job.best_effort("ask for reviews"):
        asked = [owner for owner in reviewers if owner.lower() != f"@{pull.author.lower()}"]
        taken = github.request_reviewers(pull.number, asked)
        if missed := [owner for owner in asked if owner not in taken]:
            job.note(f"GitHub did not take as reviewers: {', '.join(missed)}")
    with job.best_effort("set the milestone"):
        if pull.milestone is None and (milestone := github.latest_milestone()):
            github.set_milestone(pull.number, milestone)
