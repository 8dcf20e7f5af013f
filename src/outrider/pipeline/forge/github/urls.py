"""The addresses of GitHub, or of a GitHub Enterprise server."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from outrider.pipeline.forge.service_urls import is_loopback, url_from_env

ENTERPRISE_API_PATH = "/api/v3"


class GitHubUrls(NamedTuple):
    rest: str
    graphql: str
    server: str  # Where the web pages and the git repositories are.

    @classmethod
    def from_env(cls, env: Mapping[str, str]) -> "GitHubUrls":
        """An address that is not set follows from GITHUB_API_URL, so that a token stays with one product."""
        rest = url_from_env(env, "GITHUB_API_URL", "https://api.github.com")
        if rest.endswith(ENTERPRISE_API_PATH):
            server = rest.removesuffix(ENTERPRISE_API_PATH)
        else:
            server = rest.replace("//api.", "//", 1)
        graphql = rest.removesuffix("/v3") + "/graphql"
        return cls(
            rest=rest,
            graphql=url_from_env(env, "GITHUB_GRAPHQL_URL", graphql),
            server=url_from_env(env, "GITHUB_SERVER_URL", server),
        )

    def serves(self, host: str) -> bool:
        """Whether this host's pages are the server's. A stand-in on loopback also plays github.com."""
        if host == urlsplit(self.server).netloc.lower():
            return True
        return host == "github.com" and is_loopback(self.rest)
