"""One GitHub repository: its people, issues and pull requests."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import cached_property
from itertools import takewhile
from urllib.parse import quote

from msgspec.structs import replace

from outrider.core.errors import ForgeError, UsageError
from outrider.core.wording import one_line
from outrider.pipeline.forge import http
from outrider.pipeline.forge.github import queries
from outrider.pipeline.forge.github.urls import REPO, Addresses
from outrider.pipeline.forge.hidden_markers import bears, marked, marker
from outrider.pipeline.forge.http import Json, Refused, RetryPolicy
from outrider.pipeline.forge.types import AuthoredText, Pull, Repository

_TITLE_CHARS = 256
_CLOCK_SKEW = timedelta(days=1)


class GitHub:
    """`repo` is `owner/name`. Nothing is asked until a method is called.

    A `key` is any text that names one write and is the same when it is repeated, such as a trace id and a
    stage. Failures are `ForgeError`s, of which only `ForgeUnavailable` is worth another try.
    """

    def __init__(self, env: Mapping[str, str], repo: str, patience: RetryPolicy = http.USUAL) -> None:
        if not re.fullmatch(REPO, repo):
            raise UsageError("That is not the name of a GitHub repository.", "Write it as owner/name.")
        self.repo, self.path, self.addresses = repo, f"/repos/{repo}", Addresses.of(env)
        # As for `gh`: on a machine that has both, GH_TOKEN is github.com's.
        enterprise = ["GH_ENTERPRISE_TOKEN"] if self.addresses.rest.endswith("/api/v3") else []
        variable, self.token = http.token(
            "GitHub", env, "GH_BOT_TOKEN", *enterprise, "GH_TOKEN", "GITHUB_TOKEN"
        )
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        rest, graphql, _ = self.addresses
        self.web = http.JsonClient(
            "GitHub", (variable, self.token), headers, patience, rest=rest, graphql=graphql
        )
        self._env = env
        self._owner, self._name = repo.split("/")
        self._writers: dict[str, bool] = {}

    def beside(self, repo: str) -> "GitHub":
        """Another repository, whose writes keep pace with this one's."""
        other = GitHub(self._env, repo)
        other.web = self.web
        return other

    @cached_property
    @http.shaped
    def repository(self) -> Repository:
        got = self.web.get(self.path)
        return Repository(got["full_name"], got["default_branch"], got["clone_url"], got["private"])

    @http.shaped
    def can_write(self, login: str) -> bool:
        """Whether this person has write access. Each is asked about once."""
        if (name := login.lower()) not in self._writers:
            permission = None
            try:
                if re.fullmatch(r"[\w-]+", name, re.ASCII):
                    permission = self.web.get(f"{self.path}/collaborators/{name}/permission")["permission"]
            except Refused as refusal:
                if refusal.status != 404:
                    raise
            self._writers[name] = permission in ("admin", "write")
        return self._writers[name]

    def vet(
        self, passages: Iterable[AuthoredText], *, as_of: datetime | None = None, bots: Collection[str] = ()
    ) -> tuple[AuthoredText, ...]:
        """The same passages, with `trusted` set on those by us, a writer or one of `bots` (`name[bot]`).

        One that is hidden, or was written or edited after the trigger at `as_of`, is not trusted.
        """
        allowed = {bot.lower() for bot in bots}

        def trusted(each: AuthoredText) -> bool:
            if each.hidden or (as_of and each.written_at > as_of):
                return False
            return each.ours or each.author.lower() in allowed or self.can_write(each.author)

        return tuple(replace(each, trusted=trusted(each)) for each in passages)

    @http.shaped
    def issue(self, number: int) -> tuple[str, AuthoredText]:
        """The title and the description of an issue or a pull request."""
        data = self.web.graphql(queries.ISSUE, owner=self._owner, name=self._name, number=number)
        node = data["repository"]["issueOrPullRequest"]
        return node["title"], queries.passage(node)

    @http.shaped
    def rendered(self, number: int) -> str:
        """The HTML of an issue or a pull request, with that of its newest 100 comments."""
        data = self.web.graphql(queries.RENDERED, owner=self._owner, name=self._name, number=number)
        node = data["repository"]["issueOrPullRequest"]
        return "\n".join(each["bodyHTML"] for each in (node, *node["comments"]["nodes"]) if each)

    @http.shaped
    def run_is_approved(self, run: int, environment: str) -> bool:
        """Whether a required reviewer of this environment has approved this run of a workflow."""
        for review in self.web.get(f"{self.path}/actions/runs/{run}/approvals"):
            names = [each["name"].lower() for each in review["environments"]]
            if review["state"] == "approved" and environment in names:
                return True
        return False

    @http.shaped
    def create_issue(
        self, title: str, body: str, labels: Iterable[str] = (), *, key: str, since: datetime
    ) -> tuple[int, str]:
        """Its number and address. `since` is a time before the first try, and bounds the search for it."""

        def find() -> tuple[int, str] | None:
            newest = self.nodes(queries.NEWEST_ISSUES, "issues")
            recent = takewhile(lambda n: datetime.fromisoformat(n["createdAt"]) > since - _CLOCK_SKEW, newest)
            return next(((n["number"], n["url"]) for n in recent if bears(queries.passage(n), key)), None)

        def create() -> tuple[int, str]:
            made = self.web.create(f"{self.path}/issues", fields)
            return made["number"], made["html_url"]

        fields = {"title": one_line(title, _TITLE_CHARS), "body": marked(body, key), "labels": list(labels)}
        try:
            return self.web.once(find, create)
        except Refused as refusal:
            if refusal.status != 410:
                raise
            raise ForgeError(refusal.cause, "Turn on its issues, or set up Linear or Shortcut.") from None

    @http.shaped
    def comments(self, number: int) -> list[AuthoredText]:
        """The conversation of an issue or a pull request, oldest first."""
        nodes = self.nodes(queries.COMMENTS, "issueOrPullRequest.comments", number=number)
        return list(map(queries.passage, nodes))

    @http.shaped
    def comment(self, number: int, body: str, *, key: str) -> str:
        """Post a comment, unless ours with this key is there, and give its address."""
        path, fields = f"{self.path}/issues/{number}/comments", {"body": marked(body, key)}
        return self.web.once(
            lambda: next((each.url for each in self.comments(number) if bears(each, key)), None),
            lambda: str(self.web.create(path, fields)["html_url"]),
        )

    @http.shaped
    def pull(self, number: int) -> Pull:
        return _pull(self.web.get(f"{self.path}/pulls/{number}"))

    @http.shaped
    def open_pull(self, key: str) -> Pull | None:
        """The open pull request that a writer or an installed app made with this key.

        Anyone can copy a marker, and open a pull request from a branch that is here already.
        """
        pulls, wanted = map(_pull, self.web.items(f"{self.path}/pulls?state=open")), marker(key)
        bearing = (pull for pull in pulls if wanted in pull.body and not pull.fork)
        return next((p for p in bearing if p.author.endswith("[bot]") or self.can_write(p.author)), None)

    @http.shaped
    def create_pull(self, branch: str, base: str, title: str, body: str, *keys: str) -> Pull:
        """Open a draft, or give the pull request that the branch already has, even a closed one.

        If GitHub refuses, the error gives the page on which a person can open it.
        """

        def find() -> Pull | None:
            # The owner of today, since the filter does not follow a repository that has moved.
            head = quote(f"{self.repository.name.partition('/')[0]}:{branch}", "")
            listed = map(_pull, self.web.items(f"{self.path}/pulls?state=all&head={head}"))
            ours = [pull for pull in listed if pull.head == branch and not pull.fork]
            return max(ours, key=lambda pull: (pull.open, pull.number), default=None)

        described = {"title": one_line(title, _TITLE_CHARS), "body": marked(body, *keys)}
        fields = {"head": branch, "base": base, "draft": True, **described}
        try:
            return self.web.once(find, lambda: _pull(self.web.create(f"{self.path}/pulls", fields)))
        except Refused as refusal:
            if refusal.status != 403 and not refusal.says("draft pull requests"):
                raise
            page = f"{self.addresses.server}/{self.repo}/compare/{quote(base)}...{quote(branch)}?expand=1"
            raise ForgeError(refusal.cause, f"The branch is kept. Open the pull request at {page}") from None

    def reword_pull(self, number: int, changes: Mapping[str, str]) -> None:
        """`changes` has a new `title`, a new `body` or both."""
        self.web.write("PATCH", f"{self.path}/pulls/{number}", dict(changes))

    @http.shaped
    def patches(self, number: int) -> dict[str, str]:
        """The first 3,000 changed files' patches, by path. That of a binary or huge file is empty."""
        files = self.web.items(f"{self.path}/pulls/{number}/files")
        return {each["filename"]: each.get("patch") or "" for each in files}

    @http.shaped
    def labels(self) -> list[str]:
        return [label["name"] for label in self.web.items(f"{self.path}/labels")]

    def add_labels(self, number: int, names: Iterable[str]) -> None:
        """GitHub makes any label that it lacks, so give only some of `labels`."""
        if wanted := list(names):
            self.web.write("POST", f"{self.path}/issues/{number}/labels", {"labels": wanted})

    @http.shaped
    def latest_milestone(self) -> int | None:
        """The number of the open milestone that was made last. Due dates are optional, so play no part."""
        return max((m["number"] for m in self.web.items(f"{self.path}/milestones?state=open")), default=None)

    def set_milestone(self, number: int, milestone: int) -> None:
        self.web.write("PATCH", f"{self.path}/issues/{number}", {"milestone": milestone})

    def request_reviewers(self, number: int, owners: Iterable[str]) -> list[str]:
        """Ask these `@user`s and `@org/team`s, and give those whom GitHub took. It takes no e-mail address."""
        names = [name for name in owners if name.startswith("@")]
        fields = {
            "reviewers": [name[1:] for name in names if "/" not in name],
            "team_reviewers": [name.partition("/")[2] for name in names if "/" in name],
        }
        try:
            if names:
                self.web.write("POST", f"{self.path}/pulls/{number}/requested_reviewers", fields)
        except Refused as refusal:
            if refusal.status != 422:
                raise
            # One bad name fails them all.
            return [name for name in names if len(names) > 1 and self.request_reviewers(number, [name])]
        return names

    def nodes(self, query: str, path: str, **variables: object) -> Iterator[Json]:
        """A GraphQL list below this repository."""
        return self.web.nodes(query, f"repository.{path}", owner=self._owner, name=self._name, **variables)


def _pull(got: Json) -> Pull:
    head, base = got["head"], got["base"]
    return Pull(
        number=got["number"],
        url=got["html_url"],
        title=got["title"],
        body=got["body"] or "",
        author=(got["user"] or {}).get("login", ""),
        open=got["state"] == "open",
        draft=got.get("draft", False),
        base=base["ref"],
        base_sha=base["sha"],
        head=head["ref"],
        head_sha=head["sha"],
        fork=not head["repo"] or head["repo"]["full_name"] != base["repo"]["full_name"],
        labels=tuple(label["name"] for label in got["labels"]),
        milestone=(got["milestone"] or {}).get("number"),
        changed_files=got.get("changed_files"),
    )
