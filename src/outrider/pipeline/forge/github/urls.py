"""Where the services are."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from outrider.core.errors import ForgeError

REPO = r"[A-Za-z0-9_][A-Za-z0-9_-]*/(?!\.\.?(?![\w.-]))[A-Za-z0-9_.-]+"


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")


def address(env: Mapping[str, str], name: str, default: str) -> str:
    url = (env.get(name, "").strip() or default).rstrip("/")
    plain = re.fullmatch(r"https?://(?:[\w.-]+|\[::1\])(?::\d{1,5})?(?:/[\w./-]*)?", url, re.ASCII)
    if not plain or not (url.startswith("https:") or is_loopback(url)):
        raise ForgeError(f"{name} is not a plain https address.", f"Write it as {default}, or unset it.")
    return url


class Addresses(NamedTuple):
    rest: str
    graphql: str
    server: str  # Where the web pages and the git repositories are.

    @classmethod
    def of(cls, env: Mapping[str, str]) -> "Addresses":
        """Those that are not set follow from GITHUB_API_URL, so that a token stays with one product."""
        rest = address(env, "GITHUB_API_URL", "https://api.github.com")
        server = rest.removesuffix("/api/v3") if rest.endswith("/api/v3") else rest.replace("//api.", "//", 1)
        graphql = address(env, "GITHUB_GRAPHQL_URL", rest.removesuffix("/v3") + "/graphql")
        return cls(rest, graphql, address(env, "GITHUB_SERVER_URL", server))

    def serves(self, host: str) -> bool:
        """A stand-in on loopback also plays github.com."""
        return host == urlsplit(self.server).netloc.lower() or (
            host == "github.com" and is_loopback(self.rest)
        )
