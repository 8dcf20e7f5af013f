"""Authenticated access to one repository through GitHub's REST and GraphQL interfaces."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from outrider.core.errors import UsageError
from outrider.pipeline.forge.github.urls import ENTERPRISE_API_PATH, GitHubUrls
from outrider.pipeline.forge.http import JsonClient, RetryPolicy, find_token
from outrider.pipeline.forge.http_reply import Json
from outrider.pipeline.forge.types import REPO_PATTERN


class RepositoryApi:
    """The token, the addresses and the HTTP client for `repo`, which is `owner/name`."""

    def __init__(self, env: Mapping[str, str], repo: str, retry_policy: RetryPolicy) -> None:
        if not re.fullmatch(REPO_PATTERN, repo):
            raise UsageError("That is not the name of a GitHub repository.", "Write it as owner/name.")
        self.repo = repo
        self.path = f"/repos/{repo}"
        self.urls = GitHubUrls.from_env(env)
        # As for `gh`: on a machine that has both, GH_TOKEN is github.com's.
        enterprise = ["GH_ENTERPRISE_TOKEN"] if self.urls.rest.endswith(ENTERPRISE_API_PATH) else []
        token = find_token("GitHub", env, "GH_BOT_TOKEN", *enterprise, "GH_TOKEN", "GITHUB_TOKEN")
        self.token = token.value
        headers = {
            "Authorization": f"Bearer {token.value}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        self.http = JsonClient(
            "GitHub", token, headers, retry_policy, rest=self.urls.rest, graphql=self.urls.graphql
        )
        self._owner, self._name = repo.split("/")

    def issue_or_pull(self, query: str, number: int) -> Any:
        """The answer to a GraphQL query about one issue or pull request."""
        data = self.http.graphql(query, owner=self._owner, name=self._name, number=number)
        return data["repository"]["issueOrPullRequest"]

    def nodes(self, query: str, path: str, **variables: object) -> Iterator[Json]:
        """Every node of a GraphQL list below this repository."""
        return self.http.nodes(query, f"repository.{path}", owner=self._owner, name=self._name, **variables)
