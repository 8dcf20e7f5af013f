"""The queries that we send to GitHub's GraphQL, and the reading of a text's node.

GraphQL is used since only there can a token that has no user learn what it wrote itself.
"""

from collections.abc import Iterable
from datetime import datetime

from outrider.pipeline.forge.http_reply import Json
from outrider.pipeline.forge.types import AuthoredText

_PAGE = "pageInfo{hasNextPage endCursor}"
_TEXT = "id url body createdAt lastEditedAt viewerDidAuthor author{__typename login}"
_COMMENTS = f"comments(first:100,after:$after){{{_PAGE} nodes{{{_TEXT} fullDatabaseId isMinimized}}}}"
_REPOSITORY = "repository(owner:$owner,name:$name)"
_NUMBERED = f"query($owner:String!,$name:String!,$number:Int!,$after:String){{{_REPOSITORY}"
_IN_THREAD = f"{_PAGE} nodes{{{_TEXT} isMinimized diffHunk state}}"

ISSUE = (
    f"query($owner:String!,$name:String!,$number:Int!){{{_REPOSITORY}{{issueOrPullRequest(number:$number){{"
    f"__typename ... on Issue{{title {_TEXT}}} ... on PullRequest{{title {_TEXT}}}}}}}}}"
)
COMMENTS = (
    f"{_NUMBERED}{{issueOrPullRequest(number:$number){{"
    f"... on Issue{{{_COMMENTS}}} ... on PullRequest{{{_COMMENTS}}}}}}}}}"
)
SUB_ISSUES = (
    f"{_NUMBERED}{{issue(number:$number){{subIssues(first:100,after:$after){{{_PAGE} "
    f"nodes{{number title closed repository{{nameWithOwner isPrivate}} {_TEXT}}}}}}}}}}}"
)
EDITS = (
    f"{_NUMBERED}{{issue(number:$number){{"
    f"userContentEdits(first:100,after:$after){{{_PAGE} nodes{{editedAt deletedAt diff}}}}}}}}}}"
)
RENAMINGS = (
    "query($owner:String!,$name:String!,$number:Int!,$after:String,$kinds:[IssueTimelineItemsItemType!])"
    f"{{{_REPOSITORY}{{issue(number:$number){{timelineItems(first:100,after:$after,itemTypes:$kinds){{{_PAGE} "
    "nodes{__typename ... on RenamedTitleEvent{createdAt previousTitle}}}}}}"
)
_RENDERED = "bodyHTML comments(last:100){nodes{bodyHTML}}"
RENDERED = (
    f"query($owner:String!,$name:String!,$number:Int!){{{_REPOSITORY}{{issueOrPullRequest(number:$number){{"
    f"__typename ... on Issue{{{_RENDERED}}} ... on PullRequest{{{_RENDERED}}}}}}}}}"
)
NEWEST_ISSUES = (
    f"query($owner:String!,$name:String!,$after:String){{{_REPOSITORY}{{"
    f"issues(first:100,after:$after,orderBy:{{field:CREATED_AT,direction:DESC}})"
    f"{{{_PAGE} nodes{{number {_TEXT}}}}}}}}}"
)
REVIEWS = (
    f"{_NUMBERED}{{pullRequest(number:$number){{"
    f"reviews(first:100,after:$after){{{_PAGE} nodes{{{_TEXT} fullDatabaseId isMinimized state}}}}}}}}}}"
)
THREADS = (
    f"{_NUMBERED}{{pullRequest(number:$number){{reviewThreads(first:100,after:$after){{{_PAGE} nodes{{"
    "id isResolved isOutdated path subjectType line originalLine startLine originalStartLine diffSide "
    f"comments(first:50){{{_IN_THREAD}}}}}}}}}}}}}"
)
THREAD_COMMENTS = (
    "query($thread:ID!,$after:String){node(id:$thread){... on PullRequestReviewThread{"
    f"comments(first:100,after:$after){{{_IN_THREAD}}}}}}}}}"
)
REPLY = (
    "mutation($thread:ID!,$body:String!){addPullRequestReviewThreadReply("
    "input:{pullRequestReviewThreadId:$thread,body:$body}){comment{state}}}"
)
RESOLVE = "mutation($thread:ID!){resolveReviewThread(input:{threadId:$thread}){thread{isResolved}}}"


def authored_text(node: Json) -> AuthoredText:
    """A node with the fields of `_TEXT`. The author of a deleted account is null."""
    author = node["author"] or {"login": "", "__typename": ""}
    suffix = "[bot]" if author["__typename"] == "Bot" else ""
    return AuthoredText(
        author=author["login"] + suffix,
        body=node["body"],
        written_at=datetime.fromisoformat(node["lastEditedAt"] or node["createdAt"]),
        url=node["url"],
        id=node.get("fullDatabaseId") or node["id"],
        ours=node["viewerDidAuthor"],
        hidden=node.get("isMinimized", False),
        state=node.get("state", ""),
    )


def submitted(nodes: Iterable[Json | None]) -> list[AuthoredText]:
    """Reviews or their comments, less the drafts, which GitHub shows to their author's token."""
    return [authored_text(node) for node in nodes if node and node["state"] != "PENDING"]
