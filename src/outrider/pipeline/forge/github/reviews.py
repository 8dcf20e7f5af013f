"""Reviews: one summary that is kept up to date, and each finding posted once."""

import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from outrider.core import limits
from outrider.core.wording import count, one_line
from outrider.pipeline.forge.github import queries, threads
from outrider.pipeline.forge.github.client import GitHub
from outrider.pipeline.forge.github.positions import shows
from outrider.pipeline.forge.hidden_markers import bears, marked
from outrider.pipeline.forge.http import Json, Refused, shaped
from outrider.pipeline.forge.types import AuthoredText, Finding, Thread
from outrider.pipeline.sanitize.outbound import prose

OTHER_FINDINGS = "### Other findings"

_KEY = "review"


class Plan(Struct, frozen=True):
    """What becomes of each finding."""

    inline: tuple[Finding, ...]
    in_summary: tuple[Finding, ...]  # Outside the diff, past the cap, refused by GitHub, or resolved before.
    repeated: tuple[Finding, ...]  # An open thread of ours has the same words in the same place.


@shaped
def read(github: GitHub, number: int) -> list[AuthoredText]:
    """The bodies of a pull request's submitted reviews, oldest first. Many are empty."""
    return queries.submitted(github.nodes(queries.REVIEWS, "pullRequest.reviews", number=number))


def is_our_summary(review: AuthoredText) -> bool:
    return bears(review, _KEY)


def _plan(github: GitHub, number: int, findings: Sequence[Finding], max_inline: int) -> Plan:
    if not findings:
        return Plan((), (), ())
    patches = github.patches(number)
    unmatched = threads.read(github, number)
    inline: list[Finding] = []
    in_summary: list[Finding] = []
    repeated: list[Finding] = []
    for finding in dict.fromkeys(findings):
        if earlier := next((thread for thread in unmatched if _repeats(finding, thread)), None):
            unmatched.remove(earlier)
            (in_summary if earlier.resolved else repeated).append(finding)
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

    def find(key: str) -> AuthoredText | None:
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
    """Neither is enough alone: one line can have two faults, and two lines the same one."""
    same_place = thread.outdated or finding.line in (thread.line, thread.original_line)
    return thread.path == finding.path and same_place and bears(thread.comments[0], _fingerprint(finding))


def _comment(finding: Finding) -> Json:
    body = marked(finding.text, _fingerprint(finding))
    fields = {"path": finding.path, "line": finding.line, "side": finding.side, "body": body}
    if finding.start_line in (None, finding.line):
        return fields
    return fields | {"start_line": finding.start_line, "start_side": finding.side}


def _summary(summary: str, done: Plan) -> str:
    parts = [summary]
    if done.in_summary:
        parts.append(OTHER_FINDINGS)
    for finding in done.in_summary:
        # Away from its lines, a suggestion is only code.
        body = re.sub(r"(?m)^( *(?:```+|~~~+))suggestion\b", r"\1", finding.text)
        parts += [_place(finding), body]
    if done.repeated:
        parts.append(f"Said before, and still open: {', '.join(map(_place, done.repeated))}.")
    # A fence that one part leaves open would turn the next part's code into prose.
    return prose("\n\n".join(parts)[: limits.MARKDOWN_CHARS])


def _place(finding: Finding) -> str:
    path = one_line(finding.path.replace("`", "'"), 300)
    if finding.start_line in (None, finding.line):
        return f"`{path}:{finding.line}`"
    return f"`{path}:{finding.start_line}-{finding.line}`"
