"""Starts the forge's process, and seeds and inspects it."""

import contextlib
import json
import subprocess
from collections.abc import Mapping
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, Unpack

from outrider.core.errors import ServiceError, UsageError
from outrider.host.process.own_processes import module_command
from outrider.testing.forge.common import Json, id_of
from outrider.testing.forge.options import DEFAULT_OPTIONS, ENDPOINTS, SEEDING_HEADER, TOKENS, ForgeOptions
from outrider.testing.service.handle import check_names
from outrider.testing.service.options import Fault

_TIMEOUT_S = 60
_FAULTS = ("status", "code", "retry_after", "body", "lose_reply", "delay_s")


class Exchange(NamedTuple):
    """A request that the forge received, with its reply."""

    service: str
    endpoint: str
    method: str
    path: str  # With its query.
    body: Any
    status: int
    reply: Any


class Forge:
    """GitHub, Linear and Shortcut on one loopback port. Use it in a `with` statement.

    Whatever is seeded is written `by` a user. `maintainer` has write access from the start, `ghost` is a
    deleted GitHub account, and `outsider` writes to Linear and Shortcut through an integration.
    """

    url: str
    remote: Path  # The bare repository, which starts empty.

    def __init__(self, **options: Unpack[ForgeOptions]) -> None:
        check_names("option", options, DEFAULT_OPTIONS)
        self._options = DEFAULT_OPTIONS | options
        self.repo = self._options["repo"]
        self.bot = self._options["bot"]

    def __enter__(self) -> Self:
        command = [*module_command("outrider.testing.forge"), json.dumps(self._options)]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            self.__exit__()
            raise ServiceError("The stand-in forge did not start.", "See its error above.")
        self.url, remote = json.loads(line)
        self.remote = Path(remote)
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.communicate(b"\n", _TIMEOUT_S)
        self._process.kill()
        self._process.wait()

    @property
    def env(self) -> dict[str, str]:
        """Every address, and GitHub's token. Add `linear_env` or `shortcut_env` to set up that tracker."""
        return {
            "GH_BOT_TOKEN": TOKENS["github"],
            "GITHUB_REPOSITORY": self.repo,
            "GITHUB_SERVER_URL": self.url,
            "GITHUB_API_URL": f"{self.url}/api/v3",
            "GITHUB_GRAPHQL_URL": f"{self.url}/api/graphql",
            "LINEAR_API_URL": f"{self.url}/linear/graphql",
            "SHORTCUT_API_URL": f"{self.url}/shortcut/api/v3",
        }

    @property
    def linear_env(self) -> dict[str, str]:
        return self.env | {
            "LINEAR_API_KEY": TOKENS["linear"],
            "LINEAR_TEAM_ID": self._options["linear_teams"][0],
        }

    @property
    def shortcut_env(self) -> dict[str, str]:
        return self.env | {"SHORTCUT_API_TOKEN": TOKENS["shortcut"]}

    def commit(self, files: Mapping[str, str | None], branch: str = "", message: str = "Change files") -> str:
        """Commit to a branch, by default the default one, from which new ones start. None deletes a file."""
        branch = branch or self._options["default_branch"]
        return str(self._ask("commit", branch=branch, files=dict(files), message=message))

    def permit(self, name: str, permission: Literal["admin", "write", "read", "none"] = "write") -> None:
        """Set the access of a user, or of the team `org/slug`."""
        self._ask("permit", name=name, permission=permission)

    def add_labels(self, *names: str) -> None:
        self._ask("label", names=names)

    def add_milestone(self, title: str, state: str = "open") -> int:
        return int(self.rest("POST", "/milestones", {"title": title, "state": state})["number"])

    def add_issue(
        self, title: str, body: str = "", *, by: str = "maintainer", parent: int | None = None
    ) -> int:
        number = int(self.rest("POST", "/issues", {"title": title, "body": body}, by=by)["number"])
        if parent:
            self._ask("sub_issue", parent=parent, child=number)
        return number

    def add_upload(self, data: bytes, service: Literal["github", "linear", "shortcut"] = "github") -> str:
        """Attach a file, and return its address, to write in a ticket."""
        return str(self._ask("upload", service=service, data=data.hex()))

    def approve_run(self, run: int, environment: str = "outrider") -> None:
        """Approve a run of a workflow, as a required reviewer does."""
        self._ask("approve", run=run, environment=environment)

    def add_comment(self, number: int, body: str, *, by: str = "maintainer") -> int:
        return int(self.rest("POST", f"/issues/{number}/comments", {"body": body}, by=by)["id"])

    def add_pull(
        self, branch: str, title: str = "A change", body: str = "", *, by: str = "maintainer"
    ) -> int:
        """Open a pull request, and return its number. A `branch` written `someone:name` plays a fork's."""
        fields = {"head": branch, "base": self._options["default_branch"], "title": title, "body": body}
        return int(self.rest("POST", "/pulls", fields, by=by)["number"])

    def add_threads(self, number: int, *threads: tuple[str, int, str], by: str = "maintainer") -> list[str]:
        """Post one review with a thread for each (path, line, body), and give their ids."""
        comments = [{"path": path, "line": line, "body": body} for path, line, body in threads]
        self.rest("POST", f"/pulls/{number}/reviews", {"event": "COMMENT", "comments": comments}, by=by)
        return [thread["id"] for thread in self.pull(number)["threads"][-len(threads) :]]

    def add_review(
        self, number: int, body: str, event: str | None = "COMMENT", *comments: Json, by: str = "maintainer"
    ) -> None:
        """`event` and `comments` are as in GitHub's REST API. With no event, the review is a pending draft."""
        fields = {"event": event, "body": body, "comments": comments}
        self.rest("POST", f"/pulls/{number}/reviews", fields, by=by)

    def add_reply(self, thread_id: str, body: str, *, by: str = "maintainer") -> None:
        fields = {"pullRequestReviewThreadId": thread_id, "body": body}
        self._mutate("/api/graphql", "addPullRequestReviewThreadReply", "comment", fields, by)

    def add_linear_issue(
        self, title: str, body: str = "", *, by: str = "maintainer", parent: str | None = None
    ) -> str:
        """Add an issue, and return its web address, which ends in its identifier."""
        fields = {"teamId": id_of(self._options["linear_teams"][0]), "title": title, "description": body}
        url = self._mutate("/linear/graphql", "issueCreate", "issue", fields | {"parentId": parent}, by)
        return url.rpartition("/")[0]

    def edit_linear_issue(self, identifier: str, **fields: str) -> None:
        """Change its `title` or its `description`."""
        query = "mutation{issueUpdate(id:$id,input:$input){success}}"
        variables = {"id": identifier, "input": fields}
        self._send("POST", "/linear/graphql", {"query": query, "variables": variables}, "maintainer")

    def add_linear_comment(self, identifier: str, body: str, *, by: str = "maintainer") -> None:
        self._mutate("/linear/graphql", "commentCreate", "comment", {"issueId": identifier, "body": body}, by)

    def add_story(
        self, title: str, body: str = "", *, by: str = "maintainer", parent: int | None = None
    ) -> str:
        """Add a story, and return its web address, which ends in its id."""
        fields = {"name": title, "description": body, "workflow_state_id": 200, "parent_story_id": parent}
        return str(self._send("POST", "/shortcut/api/v3/stories", fields, by)["app_url"])

    def edit_story(self, id: int, **fields: str) -> None:
        """Change its `name` or its `description`."""
        self._send("PUT", f"/shortcut/api/v3/stories/{id}", fields, "maintainer")

    def add_story_comment(self, id: int, body: str, *, by: str = "maintainer") -> None:
        self._send("POST", f"/shortcut/api/v3/stories/{id}/comments", {"text": body}, by)

    def rest(self, method: str, path: str, body: Json | None = None, *, by: str = "maintainer") -> Any:
        """Any call below the repository's REST address, as any user. Raises `UsageError` if it is refused."""
        return self._send(method, f"/api/v3/repos/{self.repo}{path}", body, by)

    def issues(self) -> list[Json]:
        """Each has `number`, `url`, `user`, `title`, `body`, `state`, `labels`, `milestone` and `comments`."""
        return [issue for issue in self._ask("issues") if "head" not in issue]

    def pulls(self) -> list[Json]:
        """As issues, with `head`, `base`, `draft`, `reviewers`, `reviews` and `threads` too.

        A thread has `id`, `path`, `line`, `resolved` and `comments`; a comment or review, `user` and `body`.
        """
        return [issue for issue in self._ask("issues") if "head" in issue]

    def pull(self, number: int) -> Json:
        return {pull["number"]: pull for pull in self.pulls()}[number]

    def branches(self) -> dict[str, str]:
        return dict(self._ask("branches"))

    def linear_issues(self) -> list[Json]:
        """Each has `identifier`, `title`, `description`, `labels`, `comments` and `attachments`."""
        return list(self._ask("linear_issues"))

    def stories(self) -> list[Json]:
        return list(self._ask("stories"))

    def requests(self, endpoint: str | None = None) -> list[Exchange]:
        """What clients asked, and were told, oldest first. Seeding is left out."""
        if endpoint:
            check_names("endpoint", [endpoint], ENDPOINTS)
        return [Exchange(**row) for row in self._ask("requests", endpoint=endpoint)]

    def fault(self, endpoint: str, *, times: int | None = 1, **fault: Unpack[Fault]) -> None:
        """Spoil the next `times` requests to an endpoint, or all with None. `code` is the error's message.

        With `lose_reply` the request is carried out; then the connection is cut, or `status` or `body` is sent.
        """
        check_names("endpoint", [endpoint], ENDPOINTS)
        check_names("fault", fault, _FAULTS)
        self._ask("fault", endpoint=endpoint, times=times, fault=fault)

    def rate_limit(self, seconds: float, *, after: int = 0, secondary: bool = False) -> None:
        """Let `after` more requests through, then refuse all for a time, as each service does."""
        self._ask("limit", seconds=seconds, after=after, secondary=secondary)

    def clear_faults(self) -> None:
        """Forget the faults that are still to come, and any rate limit."""
        self._ask("clear_faults")

    def _mutate(self, path: str, name: str, made: str, fields: Json, by: str) -> str:
        query = f"mutation{{{name}(input:$input){{{made}{{url}}}}}}"
        reply = self._send("POST", path, {"query": query, "variables": {"input": fields}}, by)
        return str(reply["data"][name][made]["url"])

    def _ask(self, command: str, **arguments: object) -> Any:
        return self._send("POST", f"/stand-in/{command}", arguments, "")

    def _send(self, method: str, path: str, body: Json | None, by: str) -> Any:
        connection = HTTPConnection(self.url.removeprefix("http://"), timeout=_TIMEOUT_S)
        with contextlib.closing(connection):
            connection.request(method, path, json.dumps(body), {SEEDING_HEADER: by})
            response = connection.getresponse()
            text = response.read().decode()
        if response.status >= 400 or (path.endswith("graphql") and "errors" in json.loads(text)):
            raise UsageError(f"The stand-in refused ({response.status}): {text}")
        return json.loads(text)
