"""Reads a repository's web address from any form in which git or a browser writes it.

Cursor clones from GitHub, GitHub Enterprise Server, GitLab (also self-hosted), Bitbucket Cloud and Azure DevOps.
Nothing tells the self-hosted kinds from other servers, so any host is taken.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import parse_qs, unquote

FORGES = "GitHub, GitLab, Bitbucket or Azure DevOps"

_GITHUB = "github.com"
_GITLAB = "gitlab.com"
_BITBUCKET = "bitbucket.org"
_AZURE = "dev.azure.com"
_PUBLIC_HOSTS = (_GITHUB, _GITLAB, _BITBUCKET, _AZURE)
_HOST_ALIASES = {
    "ssh.github.com": _GITHUB,
    "altssh.gitlab.com": _GITLAB,
    "altssh.bitbucket.org": _BITBUCKET,
    "ssh.dev.azure.com": _AZURE,
    "vs-ssh.visualstudio.com": _AZURE,
    **{f"www.{host}": host for host in _PUBLIC_HOSTS},
}
_OLD_AZURE = ".visualstudio.com"
_USUAL_PORTS = {"http": "80", "https": "443"}
_ADDRESS_CHARS = 2048

_HOST = r"(?P<host>\w[\w.-]*)"
_PORT = r"(?::(?P<port>\d{1,5}))?"
_PATH = r"(?P<path>[^?#\s]*)(?:\?(?P<query>[^#\s]*))?(?:#\S*)?"
_PUBLIC_HOST = rf"(?P<host>(?:www\.)?(?:{'|'.join(map(re.escape, _PUBLIC_HOSTS))}))"
_WEB_FORMS = (
    rf"(?P<scheme>https?|git)://(?:[^/?#\s]*@)?{_HOST}{_PORT}/{_PATH}",
    rf"{_PUBLIC_HOST}/{_PATH}",  # Any other host with no scheme could be a folder.
)
_SSH_FORMS = (
    rf"(?:ssh|git\+ssh|ssh\+git)://(?:[^/\s]*@)?{_HOST}{_PORT}/{_PATH}",
    rf"(?:[^/:\s]*@)?{_HOST}:(?!//)/?{_PATH}",
)

# One part of a path. It is not `.` or `..`, nor the `-` with which GitLab ends a repository's path.
_NAME = r"(?!\.\.?(?:/|$))(?!-/)[\w.%~-]+"
_OWNER_AND_NAME = rf"(?P<repo>{_NAME}/{_NAME})"
_BRANCH = r"(?P<branch>.+)"
_GITHUB_PATH = rf"{_OWNER_AND_NAME}(?:/tree/{_BRANCH})?"
_GITLAB_PATH = rf"(?P<repo>{_NAME}(?:/{_NAME})+)(?:/-/tree/{_BRANCH})?"
_BITBUCKET_PATH = rf"{_OWNER_AND_NAME}(?:/(?:src|branch)/{_BRANCH})?"
_PATHS_BY_HOST = {_GITHUB: [_GITHUB_PATH], _BITBUCKET: [_BITBUCKET_PATH]}
_AZURE_PATHS = (
    rf"(?P<owner>{_NAME})/(?:DefaultCollection/)?(?:(?P<project>{_NAME})/)?_git/(?P<name>{_NAME})",
    rf"v3/(?P<owner>{_NAME})/(?P<project>{_NAME})/(?P<name>{_NAME})",
)


class RepositoryAddress(NamedTuple):
    """Where a repository is on the web. It never holds a credential."""

    site: str  # The scheme, the host and any port.
    host: str
    path: str  # Such as `owner/name`.
    branch: str | None = None  # If the address was that of a branch's page.

    @property
    def url(self) -> str:
        return f"{self.site}/{self.path}"

    @property
    def is_public_forge(self) -> bool:
        return self.host in _PUBLIC_HOSTS

    @property
    def is_reachable(self) -> bool:
        """Whether Cursor could find the host. One of a single word, such as an undefined SSH alias, it cannot."""
        return "." in self.host


def looks_like_address(text: str) -> bool:
    """Whether `text`, which names no folder, was meant as an address."""
    return "://" in text or text.startswith("git@") or parse(text) is not None


def parse(text: str, real_host: Callable[[str], str] = str) -> RepositoryAddress | None:
    """Return the address in `text`, or None. `real_host` gives the host that an SSH alias stands for."""
    text = text.strip()
    if len(text) > _ADDRESS_CHARS:
        return None
    if found := _first_match(_WEB_FORMS, text):
        host = found["host"].lower()
        host = _HOST_ALIASES.get(host, host)
        site = _site(host, found.get("scheme", "").lower(), found.get("port"))
    elif found := _first_match(_SSH_FORMS, text):
        host = _host_behind_alias(found["host"], real_host)
        site = f"https://{host}"
    else:
        return None
    path = found["path"].rstrip("/")
    if host.endswith(_OLD_AZURE):
        return _parse_azure_path(f"{host.removesuffix(_OLD_AZURE)}/{path}", found.get("query", ""))
    if host == _AZURE:
        return _parse_azure_path(path, found.get("query", ""))
    parts = _first_match(_PATHS_BY_HOST.get(host, [_GITHUB_PATH, _GITLAB_PATH]), path)
    repo = parts.get("repo", "").removesuffix(".git")
    if not repo or repo.endswith(("/", "/.", "/..")):
        return None
    return RepositoryAddress(site, host, repo, unquote(parts.get("branch", "")) or None)


def _first_match(patterns: Sequence[str], text: str) -> dict[str, str]:
    """Return the groups that took part in the first pattern to match all of `text`, or none if no pattern does."""
    for pattern in patterns:
        if match := re.fullmatch(pattern, text, re.IGNORECASE | re.ASCII):
            return {name: value for name, value in match.groupdict().items() if value is not None}
    return {}


def _site(host: str, scheme: str, port: str | None) -> str:
    if host in _PUBLIC_HOSTS or scheme not in _USUAL_PORTS:
        return f"https://{host}"
    if port in (None, _USUAL_PORTS[scheme]):
        return f"{scheme}://{host}"
    return f"{scheme}://{host}:{port}"


def _host_behind_alias(alias: str, real_host: Callable[[str], str]) -> str:
    """Return the web host of the server that ssh knows as `alias`."""
    host = alias.lower()
    if host not in _PUBLIC_HOSTS and host not in _HOST_ALIASES:
        real = real_host(alias).lower()
        # `Host git.example.com` with `HostName 10.0.0.5` is a route to that server, and no other name for it.
        is_route = "." in host and (real == "localhost" or re.fullmatch(r"[\d.]+|.*:.*", real))
        if not is_route:
            host = real
    # By custom, an alias for a second account is the host with a suffix: github.com-work.
    if suffixed := re.fullmatch(r"(.+\.(?:com|org))[-_][\w-]+", host):
        host = suffixed[1]
    return _HOST_ALIASES.get(host, host)


def _parse_azure_path(path: str, query: str) -> RepositoryAddress | None:
    parts = _first_match(_AZURE_PATHS, path)
    if not parts:
        return None
    project = parts.get("project", parts["name"])  # It is left out where the two have one name.
    version = parse_qs(query).get("version", [""])[0]
    # `GB` stands for a git branch.
    branch = version.removeprefix("GB") if version.startswith("GB") else None
    return RepositoryAddress(
        f"https://{_AZURE}", _AZURE, f"{parts['owner']}/{project}/_git/{parts['name']}", branch
    )
