"""Reading, answering and resolving the review threads of a pull request on GitHub."""

from outrider.core.errors import ForgeError
from outrider.pipeline.forge.github import queries
from outrider.pipeline.forge.github.api import RepositoryApi
from outrider.pipeline.forge.hidden_markers import has_marker, with_markers
from outrider.pipeline.forge.http import Refused
from outrider.pipeline.forge.http_reply import Json
from outrider.pipeline.forge.types import Thread


def read(api: RepositoryApi, number: int) -> list[Thread]:
    nodes = api.nodes(queries.THREADS, "pullRequest.reviewThreads", number=number)
    threads = [_thread(api, node) for node in nodes]
    return [thread for thread in threads if thread.comments]


def reply(api: RepositoryApi, thread_id: str, body: str, key: str) -> None:
    def find() -> Json | None:
        comments = _all_comments(api, thread_id)
        return next((node for node in comments if has_marker(queries.authored_text(node), key)), None)

    def create() -> Json:
        data = api.http.graphql(
            queries.REPLY, repeatable=False, thread=thread_id, body=with_markers(body, key)
        )
        return dict(data["addPullRequestReviewThreadReply"]["comment"])

    comment = api.http.find_or_create(find, create)
    if comment["state"] == "PENDING":
        raise ForgeError(
            "the reply went into a pending review, which nobody else sees.", "Submit that review."
        )


def resolve(api: RepositoryApi, thread_id: str) -> bool:
    """Resolve a thread. The result is false if the token lacks `contents: write`, which this needs."""
    try:
        data = api.http.graphql(queries.RESOLVE, thread=thread_id)
    except Refused as refusal:
        if refusal.status != 403:
            raise
        return False
    return bool(data["resolveReviewThread"]["thread"]["isResolved"])


def _all_comments(api: RepositoryApi, thread_id: str) -> list[Json]:
    return list(api.http.nodes(queries.THREAD_COMMENTS, "node.comments", thread=thread_id))


def _thread(api: RepositoryApi, node: Json) -> Thread:
    first_page = node["comments"]
    if first_page["pageInfo"]["hasNextPage"]:
        comments = _all_comments(api, node["id"])
    else:
        comments = list(filter(None, first_page["nodes"]))
    start_line, line = _first_and_last_line(node)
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


def _first_and_last_line(node: Json) -> tuple[int | None, int | None]:
    if node["subjectType"] == "FILE":
        return None, None
    if node["line"]:
        return node["startLine"], node["line"]
    return node["originalStartLine"], node["originalLine"]
