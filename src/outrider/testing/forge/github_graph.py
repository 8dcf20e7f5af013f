"""GitHub's GraphQL API, over the same records as its REST API."""

from outrider.testing.forge.github import GitHub
from outrider.testing.forge.wire import Json, No, connection, found


class Graph:
    """The graph as one viewer sees it."""

    def __init__(self, github: GitHub, viewer: str) -> None:
        self._github, self._viewer = github, viewer
        self._may_resolve = github.writes(viewer) and (
            viewer != github.habits["bot"] or github.habits["may_resolve"]
        )
        self.root = {
            "repository": self._repository,
            "node": lambda id: self._thread(self._find(id)),
            "addPullRequestReviewThreadReply": self._reply,
            "resolveReviewThread": self._resolve,
        }

    def _repository(self, owner: str, name: str) -> Json:
        if not self._github.goes_by(f"{owner}/{name}"):
            raise No(404, f"Could not resolve to a Repository with the name '{owner}/{name}'.")
        issues = self._github.issues
        return {
            "issues": connection([each for each in issues.values() if "head" not in each], self._issue),
            "issueOrPullRequest": lambda number: self._issue(found(issues.get(number), "No such issue.")),
            "issue": lambda number: self._issue(found(issues.get(number), "No such issue.")),
            "pullRequest": lambda number: self._issue(self._github.current(number)),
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
                [each for each in issue["threads"] if self._visible(each["comments"])], self._thread
            ),
        }

    def _only_of_an_issue(self, issue: Json) -> Json:
        habits = self._github.habits
        renamings = connection(issue["renamings"], lambda each: each | {"__typename": "RenamedTitleEvent"})
        return {
            "__typename": "Issue",
            "closed": issue["state"] == "closed",
            "repository": {"nameWithOwner": habits["repo"], "isPrivate": habits["private"]},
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
        line, head = thread["line"], self._github.issues[thread["pull"]]["head_sha"]
        if thread["side"] == "RIGHT" and thread["commit"] != head:
            line = self._github.bare.moved(thread["path"], line, thread["commit"], head)
        start_line = thread.get("start_line")
        return {
            "__typename": "PullRequestReviewThread",
            "id": thread["id"],
            "isResolved": thread["resolved"],
            "isOutdated": line is None,
            "path": thread["path"],
            "line": line,
            "originalLine": thread["line"],
            "startLine": line and start_line and line - (thread["line"] - start_line),
            "originalStartLine": start_line,
            "subjectType": "LINE",
            "diffSide": thread["side"],
            "comments": connection(
                thread["comments"], lambda c: self._text(c) | {"diffHunk": thread["hunk"]}
            ),
        }

    def _find(self, id: str) -> Json:
        return found(
            self._github.threads.get(id), f"Could not resolve to a node with the global id of '{id}'"
        )

    def _reply(self, input: Json) -> Json:
        thread = self._find(input["pullRequestReviewThreadId"])
        page = self._github.issues[thread["pull"]]["url"]
        thread["comments"].append(comment := self._github.text("discussion", self._viewer, input, page))
        return {"comment": self._text(comment)}

    def _resolve(self, input: Json) -> Json:
        thread = self._find(input["threadId"])
        if not self._may_resolve:
            raise No(403, "Resource not accessible by integration")
        thread["resolved"] = True
        return {"thread": self._thread(thread)}
