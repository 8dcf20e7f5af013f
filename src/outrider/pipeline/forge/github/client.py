"""One GitHub repository, as a `Forge`. The protocol says what each method promises."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from urllib.parse import quote, urlsplit

from outrider.core.errors import ForgeError
from outrider.core.wording import one_line
from outrider.pipeline.forge.git_remote import Remote
from outrider.pipeline.forge.github import queries, reviews, threads
from outrider.pipeline.forge.github.api import RepositoryApi
from outrider.pipeline.forge.github.issues import GitHubIssues
from outrider.pipeline.forge.hidden_markers import has_marker, marker, with_markers
from outrider.pipeline.forge.http import DEFAULT_RETRIES, Refused, RetryPolicy
from outrider.pipeline.forge.http_reply import Json, checks_reply_shape
from outrider.pipeline.forge.review_layout import plan_review
from outrider.pipeline.forge.service_urls import is_loopback
from outrider.pipeline.forge.types import (
    Address,
    AuthoredText,
    Finding,
    PostedReview,
    Pull,
    Repository,
    ReviewPlan,
    Thread,
)

_TITLE_CHARS = 256
_CLOCK_SKEW = timedelta(days=1)


class GitHub:
    """The repository `repo`, which is `owner/name`, with its address and its token from `env`."""

    name = "GitHub"

    def __init__(
        self, env: Mapping[str, str], repo: str, retry_policy: RetryPolicy = DEFAULT_RETRIES
    ) -> None:
        self.api = RepositoryApi(env, repo, retry_policy)
        self.retry_policy = retry_policy
        self._env = env
        self._can_write: dict[str, bool] = {}  # By login, so that each person is asked about once.

    def other_repository(self, repo: str) -> "GitHub":
        """Another repository on the same server, whose writes are paced together with this one's."""
        other = GitHub(self._env, repo, self.retry_policy)
        other.api.http = self.api.http
        return other

    # The repository

    @cached_property
    @checks_reply_shape
    def repository(self) -> Repository:
        data = self.api.http.get(self.api.path)
        return Repository(data["full_name"], data["default_branch"], data["clone_url"], data["private"])

    def git_remote(self) -> Remote:
        url = self.repository.clone_url
        clone = urlsplit(url)
        server = urlsplit(self.api.urls.server)
        if clone.scheme == server.scheme and clone.netloc == server.netloc:
            return Remote(url, self.api.token)
        if url.startswith("file://") and is_loopback(self.api.urls.rest):
            return Remote(url)
        raise ForgeError(
            f"GitHub keeps {self.api.repo} on a host other than {self.api.urls.server}.",
            "Set GITHUB_SERVER_URL to the address of its web pages.",
        )

    def issues(self, bots: Collection[str] = ()) -> GitHubIssues:
        return GitHubIssues(self, bots)

    def address(self, number: int) -> Address:
        return Address("github", str(number), self.api.repo)

    @checks_reply_shape
    def can_write(self, login: str) -> bool:
        login = login.lower()
        if login not in self._can_write:
            self._can_write[login] = self._permission(login) in ("admin", "write")
        return self._can_write[login]

    def _permission(self, login: str) -> str | None:
        if not re.fullmatch(r"[\w-]+", login, re.ASCII):
            return None
        try:
            return str(self.api.http.get(f"{self.api.path}/collaborators/{login}/permission")["permission"])
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None

    @checks_reply_shape
    def run_is_approved(self, run: int, environment: str) -> bool:
        for review in self.api.http.get(f"{self.api.path}/actions/runs/{run}/approvals"):
            names = [reviewed["name"].lower() for reviewed in review["environments"]]
            if review["state"] == "approved" and environment in names:
                return True
        return False

    # Pull requests

    @checks_reply_shape
    def pull(self, number: int) -> Pull:
        return _pull(self.api.http.get(f"{self.api.path}/pulls/{number}"))

    @checks_reply_shape
    def find_open_pull(self, key: str) -> Pull | None:
        wanted = marker(key)
        for pull in map(_pull, self.api.http.items(f"{self.api.path}/pulls?state=open")):
            if wanted not in pull.body or pull.fork:
                continue
            # Anyone can copy a marker, and open a pull request from a branch that is here already.
            if pull.author.endswith("[bot]") or self.can_write(pull.author):
                return pull
        return None

    @checks_reply_shape
    def create_pull(self, branch: str, base: str, title: str, body: str, *keys: str) -> Pull:
        fields = {
            "head": branch,
            "base": base,
            "draft": True,
            "title": one_line(title, _TITLE_CHARS),
            "body": with_markers(body, *keys),
        }
        try:
            return self.api.http.find_or_create(
                lambda: self._pull_of_branch(branch),
                lambda: _pull(self.api.http.create(f"{self.api.path}/pulls", fields)),
            )
        except Refused as refusal:
            if refusal.status != 403 and not refusal.says("draft pull requests"):
                raise
            page = f"{self.api.urls.server}/{self.api.repo}/compare/{quote(base)}...{quote(branch)}?expand=1"
            raise ForgeError(refusal.cause, f"The branch is kept. Open the pull request at {page}") from None

    def _pull_of_branch(self, branch: str) -> Pull | None:
        """The branch's open pull request, else its newest closed one."""
        # The filter does not follow a repository that has moved, so it needs today's owner.
        owner = self.repository.name.partition("/")[0]
        head = quote(f"{owner}:{branch}", safe="")
        listed = map(_pull, self.api.http.items(f"{self.api.path}/pulls?state=all&head={head}"))
        ours = [pull for pull in listed if pull.head == branch and not pull.fork]
        return max(ours, key=lambda pull: (pull.open, pull.number), default=None)

    def edit_pull(self, number: int, changes: Mapping[str, str]) -> None:
        self.api.http.write("PATCH", f"{self.api.path}/pulls/{number}", dict(changes))

    @checks_reply_shape
    def patches(self, number: int) -> dict[str, str]:
        """The first 3,000 changed files' patches, by path. That of a binary or huge file is empty."""
        files = self.api.http.items(f"{self.api.path}/pulls/{number}/files")
        return {file["filename"]: file.get("patch") or "" for file in files}

    # Issues, and the conversation of an issue or a pull request

    @checks_reply_shape
    def create_issue(
        self, title: str, body: str, labels: Iterable[str] = (), *, key: str, since: datetime
    ) -> Address:
        """Create one issue for each `key`. `since` is a time before the first try, and bounds the search."""
        fields = {
            "title": one_line(title, _TITLE_CHARS),
            "body": with_markers(body, key),
            "labels": list(labels),
        }

        def find() -> Address | None:
            for node in self.api.nodes(queries.NEWEST_ISSUES, "issues"):
                if datetime.fromisoformat(node["createdAt"]) <= since - _CLOCK_SKEW:
                    break
                if has_marker(queries.authored_text(node), key):
                    return Address("github", str(node["number"]), self.api.repo, node["url"])
            return None

        def create() -> Address:
            issue = self.api.http.create(f"{self.api.path}/issues", fields)
            return Address("github", str(issue["number"]), self.api.repo, issue["html_url"])

        try:
            return self.api.http.find_or_create(find, create)
        except Refused as refusal:
            if refusal.status != 410:
                raise
            raise ForgeError(refusal.cause, "Turn on its issues, or set up Linear or Shortcut.") from None

    @checks_reply_shape
    def title_and_description(self, number: int) -> tuple[str, AuthoredText]:
        node = self.api.issue_or_pull(queries.ISSUE, number)
        return node["title"], queries.authored_text(node)

    @checks_reply_shape
    def rendered(self, number: int) -> str:
        """The HTML of an issue or a pull request, with that of its newest 100 comments."""
        node = self.api.issue_or_pull(queries.RENDERED, number)
        texts = [node, *node["comments"]["nodes"]]
        return "\n".join(text["bodyHTML"] for text in texts if text)

    @checks_reply_shape
    def comments(self, number: int) -> list[AuthoredText]:
        nodes = self.api.nodes(queries.COMMENTS, "issueOrPullRequest.comments", number=number)
        return [queries.authored_text(node) for node in nodes]

    @checks_reply_shape
    def comment(self, number: int, body: str, *, key: str) -> str:
        def find() -> str | None:
            return next((comment.url for comment in self.comments(number) if has_marker(comment, key)), None)

        def create() -> str:
            path = f"{self.api.path}/issues/{number}/comments"
            return str(self.api.http.create(path, {"body": with_markers(body, key)})["html_url"])

        return self.api.http.find_or_create(find, create)

    # Reviews and their threads

    @checks_reply_shape
    def reviews(self, number: int) -> list[AuthoredText]:
        return reviews.read(self.api, number)

    @checks_reply_shape
    def publish_review(
        self, number: int, commit: str, summary: str, findings: Sequence[Finding], max_inline: int = 10
    ) -> PostedReview:
        plan = ReviewPlan()
        if findings:
            plan = plan_review(findings, self.patches(number), self.threads(number), max_inline)
        return reviews.publish(self.api, number, commit, summary, plan)

    @checks_reply_shape
    def threads(self, number: int) -> list[Thread]:
        return threads.read(self.api, number)

    @checks_reply_shape
    def reply_in_thread(self, thread_id: str, body: str, *, key: str) -> None:
        threads.reply(self.api, thread_id, body, key)

    @checks_reply_shape
    def resolve_thread(self, thread_id: str) -> bool:
        return threads.resolve(self.api, thread_id)

    # Labels, milestones and reviewers

    @checks_reply_shape
    def labels(self) -> list[str]:
        return [label["name"] for label in self.api.http.items(f"{self.api.path}/labels")]

    def add_labels(self, number: int, names: Iterable[str]) -> None:
        if wanted := list(names):
            self.api.http.write("POST", f"{self.api.path}/issues/{number}/labels", {"labels": wanted})

    @checks_reply_shape
    def latest_milestone(self) -> int | None:
        milestones = self.api.http.items(f"{self.api.path}/milestones?state=open")
        return max((milestone["number"] for milestone in milestones), default=None)

    def set_milestone(self, number: int, milestone: int) -> None:
        self.api.http.write("PATCH", f"{self.api.path}/issues/{number}", {"milestone": milestone})

    def request_reviewers(self, number: int, owners: Iterable[str]) -> list[str]:
        names = [owner for owner in owners if owner.startswith("@")]  # GitHub takes no e-mail address.
        if not names:
            return []
        fields = {
            "reviewers": [name.removeprefix("@") for name in names if "/" not in name],
            "team_reviewers": [name.partition("/")[2] for name in names if "/" in name],
        }
        try:
            self.api.http.write("POST", f"{self.api.path}/pulls/{number}/requested_reviewers", fields)
        except Refused as refusal:
            if refusal.status != 422:
                raise
            if len(names) == 1:
                return []
            # One bad name fails them all, so each is tried alone.
            return [name for name in names if self.request_reviewers(number, [name])]
        return names


def _pull(data: Json) -> Pull:
    head = data["head"]
    base = data["base"]
    return Pull(
        number=data["number"],
        url=data["html_url"],
        title=data["title"],
        body=data["body"] or "",
        author=(data["user"] or {}).get("login", ""),
        open=data["state"] == "open",
        draft=data.get("draft", False),
        base=base["ref"],
        base_sha=base["sha"],
        head=head["ref"],
        head_sha=head["sha"],
        fork=not head["repo"] or head["repo"]["full_name"] != base["repo"]["full_name"],
        labels=tuple(label["name"] for label in data["labels"]),
        milestone=(data["milestone"] or {}).get("number"),
        changed_files=data.get("changed_files"),
    )
