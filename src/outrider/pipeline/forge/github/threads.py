"""A pull request's review threads."""

from outrider.core.errors import ForgeError
from outrider.pipeline.forge.github import queries
from outrider.pipeline.forge.github.client import GitHub
from outrider.pipeline.forge.hidden_markers import bears, marked
from outrider.pipeline.forge.http import Json, Refused, shaped
from outrider.pipeline.forge.types import Thread


@shaped
def read(github: GitHub, number: int) -> list[Thread]:
    """Every thread, resolved or not, with its submitted comments. `GitHub.vet` says which may instruct."""
    nodes = github.nodes(queries.THREADS, "pullRequest.reviewThreads", number=number)
    threads = [_thread(github, node) for node in nodes]
    return [thread for thread in threads if thread.comments]


@shaped
def reply(github: GitHub, thread_id: str, body: str, *, key: str) -> None:
    """Reply, unless the thread has our reply with this key already."""

    def find() -> Json | None:
        return next(
            (node for node in _comments(github, thread_id) if bears(queries.passage(node), key)), None
        )

    def create() -> Json:
        made = github.web.graphql(queries.REPLY, repeatable=False, thread=thread_id, body=marked(body, key))
        return dict(made["addPullRequestReviewThreadReply"]["comment"])

    if github.web.once(find, create)["state"] == "PENDING":
        raise ForgeError(
            "the reply went into a pending review, which nobody else sees.", "Submit that review."
        )


@shaped
def resolve(github: GitHub, thread_id: str) -> bool:
    """Whether the thread is now resolved. False means that the token may not: it needs `contents: write`."""
    try:
        done = github.web.graphql(queries.RESOLVE, thread=thread_id)
    except Refused as refusal:
        if refusal.status != 403:
            raise
        return False
    return bool(done["resolveReviewThread"]["thread"]["isResolved"])


def _comments(github: GitHub, thread_id: str) -> list[Json]:
    return list(github.web.nodes(queries.THREAD_COMMENTS, "node.comments", thread=thread_id))


def _thread(github: GitHub, node: Json) -> Thread:
    page = node["comments"]
    comments = (
        _comments(github, node["id"])
        if page["pageInfo"]["hasNextPage"]
        else list(filter(None, page["nodes"]))
    )
    if node["subjectType"] == "FILE":
        start_line, line = None, None
    elif node["line"]:
        start_line, line = node["startLine"], node["line"]
    else:
        start_line, line = node["originalStartLine"], node["originalLine"]
    return Thread(
        id=node["id"],
        path=node["path"],
        start_line=start_line,
        line=line,
        original_line=node["originalLine"],
        side=node["diffSide"],
        resolved=node["isResolved"],
        outdated=node["isOutdated"],
        hunk=comments[0]["diffHunk"] if comments else "",
        comments=tuple(queries.submitted(comments)),
    )
