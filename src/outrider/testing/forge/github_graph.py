"""Plays GitHub's GraphQL API, over the same data as its REST API."""

from outrider.testing.forge.common import Json, Refusal, require_found
from outrider.testing.forge.github import GitHub
from outrider.testing.forge.graphql import connection


class Graph:
    """The graph as one viewer sees it."""

    def __init__(self, github: GitHub, viewer: str) -> None:
        self._github = github
        self._viewer = viewer
        self._may_resolve = github.may_write(viewer) and (
            viewer != github.options["bot"] or github.options["may_resolve"]
        )
        self.root = {
            "repository": self._repository,
            "node": lambda id: self._thread(self._find(id)),
            "addPullRequestReviewThreadReply": self._reply,
            "resolveReviewThread": self._resolve,
        }

    def _repository(self, owner: str, name: str) -> Json:
        if not self._github.is_named(f"{owner}/{name}"):
            raise Refusal(404, f"Could not resolve to a Repository with the name '{owner}/{name}'.")
        issues = self._github.issues
        return {
            "issues": connection([issue for issue in issues.values() if "head" not in issue], self._issue),
            "issueOrPullRequest": lambda number: self._issue(
                require_found(issues.get(number), "No such issue.")
            ),
            "issue": lambda number: self._issue(require_found(issues.get(number), "No such issue.")),
            "pullRequest": lambda number: self._issue(self._github.current_pull(number)),
        }

    def _text(self, text: Json) -> Json:
        login = text["user"].removesuffix("[bot]")
        author = {"__typename": "User" if login == text["user"] else "Bot", "login": login}
        return {
            "id": f"N_{text['id']}",
            "fullDatabaseId": str(text["id"]),
            "url": text["url"],
            "body": text["body"],
            "bodyHTML": lambda: self._github.uploads.rendered(text["body"]),
            "createdAt": text["created_at"],
            "lastEditedAt": text["edited_at"],
            "isMinimized": False,
            "state": text.get("state", "SUBMITTED"),
            "viewerDidAuthor": text["user"] == self._viewer,
            "author": None if login == "ghost" else author,
        }

    def _issue(self, issue: Json) -> Json:
        node = self._text(issue) | {"number": issue["number"], "title": issue["title"]}
        node["comments"] = connection(issue["comments"], self._text)
        if "head" not in issue:
            return node | self._only_of_an_issue(issue)
        return node | {
            "__typename": "PullRequest",
            "reviews": connection(self._visible(issue["reviews"]), self._text),
            "reviewThreads": connection(
                [thread for thread in issue["threads"] if self._visible(thread["comments"])], self._thread
            ),
        }

    def _only_of_an_issue(self, issue: Json) -> Json:
        options = self._github.options
        renamings = connection(issue["renamings"], lambda event: event | {"__typename": "RenamedTitleEvent"})
        return {
            "__typename": "Issue",
            "closed": issue["state"] == "closed",
            "repository": {"nameWithOwner": options["repo"], "isPrivate": options["private"]},
            "subIssues": connection(
                issue["sub_issues"], lambda number: self._issue(self._github.issues[number])
            ),
            "userContentEdits": connection(issue["edits"][::-1], lambda edit: edit | {"deletedAt": None}),
            "timelineItems": lambda itemTypes, **page: renamings(**page),
        }

    def _visible(self, texts: list[Json]) -> list[Json]:
        """Only its author sees a draft."""
        return [text for text in texts if text.get("state") != "PENDING" or text["user"] == self._viewer]

    def _thread(self, thread: Json) -> Json:
        line = thread["line"]
        head = self._github.issues[thread["pull"]]["head_sha"]
        if thread["side"] == "RIGHT" and thread["commit"] != head:
            line = self._github.remote.moved(thread["path"], line, thread["commit"], head)
        original_start = thread.get("start_line")
        start = None
        if line and original_start:
            start = line - (thread["line"] - original_start)
        return {
            "__typename": "PullRequestReviewThread",
            "id": thread["id"],
            "isResolved": thread["resolved"],
            "isOutdated": line is None,
            "path": thread["path"],
            "line": line,
            "originalLine": thread["line"],
            "startLine": start,
            "originalStartLine": original_start,
            "subjectType": "LINE",
            "diffSide": thread["side"],
            "comments": connection(
                thread["comments"], lambda comment: self._text(comment) | {"diffHunk": thread["hunk"]}
            ),
        }

    def _find(self, id: str) -> Json:
        return require_found(
            self._github.threads.get(id), f"Could not resolve to a node with the global id of '{id}'"
        )

    def _reply(self, input: Json) -> Json:
        thread = self._find(input["pullRequestReviewThreadId"])
        page = self._github.issues[thread["pull"]]["url"]
        comment = self._github.add_text("discussion", self._viewer, input, page)
        thread["comments"].append(comment)
        return {"comment": self._text(comment)}

    def _resolve(self, input: Json) -> Json:
        thread = self._find(input["threadId"])
        if not self._may_resolve:
            raise Refusal(403, "Resource not accessible by integration")
        thread["resolved"] = True
        return {"thread": self._thread(thread)}
