"""Reviews: one summary that is kept up to date, and each finding posted once."""

import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from outrider.core import limits
from outrider.core.wording import count, one_line
from outrider.pipeline.forge import queries, threads
from outrider.pipeline.forge.github import GitHub
from outrider.pipeline.forge.markers import bears, marked
from outrider.pipeline.forge.positions import shows
from outrider.pipeline.forge.records import Finding, Passage, Thread
from outrider.pipeline.forge.web import Json, Refused, shaped
from outrider.pipeline.prose import prose

_KEY = "review"


class Plan(Struct, frozen=True):
    """What becomes of each finding."""

    inline: tuple[Finding, ...]
    in_summary: tuple[Finding, ...]  # Outside the diff, past the cap, or refused by GitHub.
    repeated: tuple[Finding, ...]  # We have a thread with the same words, or an open one on the same line.


@shaped
def read(github: GitHub, number: int) -> list[Passage]:
    """The bodies of a pull request's reviews, oldest first. Many are empty."""
    return list(map(queries.passage, github.nodes(queries.REVIEWS, "pullRequest.reviews", number=number)))


def _plan(github: GitHub, number: int, findings: Sequence[Finding], max_inline: int) -> Plan:
    if not findings:
        return Plan((), (), ())
    patches = github.patches(number)
    ours = [each for each in threads.read(github, number) if each.comments and each.comments[0].ours]
    inline: list[Finding] = []
    in_summary, repeated = [], []
    for finding in dict.fromkeys(findings):
        if any(_repeats(finding, thread) for thread in ours if thread.path == finding.path):
            repeated.append(finding)
        elif shows(patches.get(finding.path, ""), finding) and len(inline) + len(repeated) < max_inline:
            inline.append(finding)
        else:
            in_summary.append(finding)
    return Plan(tuple(inline), tuple(in_summary), tuple(repeated))


@shaped
def publish(
    github: GitHub,
    number: int,
    commit: str,
    summary: str,
    findings: Sequence[Finding],
    max_inline: int = 10,
) -> tuple[str, Plan]:
    """Review `commit`, or bring our review up to date. Gives its address, and what was done.

    It is always a comment, since GitHub lets nobody judge their own pull request: put the verdict in
    `summary`. Give the gravest findings first. Repeated ones count towards `max_inline`, so that the same call
    again posts nothing.
    """
    path = f"{github.path}/pulls/{number}/reviews"

    def find(key: str) -> Passage | None:
        return next((review for review in read(github, number) if bears(review, key)), None)

    def post(key: str, body: str, inline: Iterable[Finding]) -> str:
        comments = list(map(_comment, inline))
        fields = {"commit_id": commit, "event": "COMMENT", "body": marked(body, key), "comments": comments}
        return github.web.once(
            lambda: found.url if (found := find(key)) else None,
            lambda: str(github.web.create(path, fields)["html_url"]),
        )

    first, done = find(_KEY), _plan(github, number, findings, max_inline)
    if done.inline:
        try:
            if not first:
                return post(_KEY, _summary(summary, done), done.inline), done
            note = f"{count(len(done.inline), 'new finding')}. The [summary]({first.url}) is up to date."
            post(f"{_KEY} {commit} {done.inline}", note, done.inline)
        except Refused as refusal:
            if refusal.status != 422:
                raise
            done = Plan((), done.inline + done.in_summary, done.repeated)
    if not first:
        return post(_KEY, _summary(summary, done), ()), done
    if (body := marked(_summary(summary, done), _KEY)) != first.body:
        github.web.write("PUT", f"{path}/{first.id}", {"body": body})
    return first.url, done


def _fingerprint(finding: Finding) -> str:
    return " ".join([finding.path, *re.findall(r"\w+", finding.body.casefold())])


def _repeats(finding: Finding, thread: Thread) -> bool:
    """A model seldom uses the same words twice, so the place counts too."""
    standing = not thread.resolved and not thread.outdated
    same_place = (thread.line, thread.side) == (finding.line, finding.side)
    return (standing and same_place) or bears(thread.comments[0], _fingerprint(finding))


def _comment(finding: Finding) -> Json:
    body = marked(finding.body, _fingerprint(finding))
    fields = {"path": finding.path, "line": finding.line, "side": finding.side, "body": body}
    if finding.start_line in (None, finding.line):
        return fields
    return fields | {"start_line": finding.start_line, "start_side": finding.side}


def _summary(summary: str, done: Plan) -> str:
    parts = [summary, "### Other findings"] if done.in_summary else [summary]
    for finding in done.in_summary:
        place = one_line(finding.path.replace("`", "'"), 300)
        # Away from its lines, a suggestion is only code.
        body = re.sub(r"(?m)^( *(?:```+|~~~+))suggestion\b", r"\1", finding.body)
        parts += [f"`{place}:{finding.line}`", body]
    # A fence that one part leaves open would turn the next part's code into prose.
    return prose("\n\n".join(parts)[: limits.MARKDOWN_CHARS])
