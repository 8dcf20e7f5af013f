"""Fetching from and pushing to the forge, with the token in git's environment and nowhere else."""

import base64
import re
from urllib.parse import urlsplit

from outrider.core.errors import ForgeError, ForgeUnavailable
from outrider.core.redaction import Redactor
from outrider.core.wording import one_line
from outrider.host.git import Git, readable
from outrider.pipeline.forge.github.client import GitHub
from outrider.pipeline.forge.github.urls import is_loopback

_TIMEOUT_S = 1800
_FINAL = r"(?i)rejected|denied|authentication|could not read username|not found|couldn't find|\b40[134]\b"


class Remote:
    """Each `directory` is a repository that no agent has had: git obeys its settings, token in hand."""

    def __init__(self, url: str, token: str = "") -> None:
        self.url = url
        basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        self._redactor = Redactor([token, basic])
        header = f"http.{url}.extraHeader"
        # The empty value drops a header that a checkout action left behind.
        settings = [
            (header, ""),
            (header, f"Authorization: Basic {basic}"),
            ("http.followRedirects", "false"),
        ]
        self._variables = {"GIT_CONFIG_COUNT": str(len(settings))} if token else {}
        for index, (name, value) in enumerate(settings if token else []):
            self._variables |= {f"GIT_CONFIG_KEY_{index}": name, f"GIT_CONFIG_VALUE_{index}": value}

    @classmethod
    def of(cls, github: GitHub) -> "Remote":
        url = github.repository.clone_url
        if urlsplit(url)[:2] == urlsplit(github.addresses.server)[:2]:
            return cls(url, github.token)
        if url.startswith("file://") and is_loopback(github.addresses.rest):
            return cls(url)
        raise ForgeError(
            f"GitHub keeps {github.repo} on a host other than {github.addresses.server}.",
            "Set GITHUB_SERVER_URL to the address of its web pages.",
        )

    def tip(self, directory: str, branch: str) -> str | None:
        """The commit at which the remote has this branch, if it has it."""
        ref = f"refs/heads/{branch}"
        rows = (
            line.split("\t") for line in self._run(directory, "ls-remote", "--", self.url, ref).splitlines()
        )
        return next((commit for commit, name in rows if name == ref), None)

    def fetch(self, directory: str, ref: str) -> str:
        """Fetch `refs/heads/NAME` or `refs/pull/N/head`, with its history, and give its commit."""
        if re.search(r"[\s:*]", ref):
            raise ForgeError(f"{ref.removeprefix('refs/heads/')!r} is not a branch's name.", "Correct it.")
        self._run(directory, "fetch", "-q", "--no-tags", "--no-recurse-submodules", "--", self.url, ref)
        return self._run(directory, "rev-parse", "FETCH_HEAD^{commit}").strip()

    def push(self, directory: str, commit: str, branch: str) -> None:
        """Never forces, and returns only once the remote was seen to have `commit` on `branch`."""
        failure: ForgeError = ForgeUnavailable(f"The push left nothing on {branch}.", "Try again.")
        try:
            options = ("-q", "--no-follow-tags", "--no-recurse-submodules")
            self._run(directory, "push", *options, "--", self.url, f"{commit}:refs/heads/{branch}")
        except ForgeError as error:
            failure = error
        if (tip := self.tip(directory, branch)) == commit:
            return
        # Someone may have built on an earlier push of ours.
        newer = self.fetch(directory, f"refs/heads/{branch}") if tip else None
        if not newer or Git(directory).ask("merge-base", "--is-ancestor", commit, newer) is None:
            raise failure

    def _run(self, directory: str, *args: str) -> str:
        done = Git(directory, variables=self._variables).attempt(*args, timeout_s=_TIMEOUT_S)
        if done.returncode:
            said = one_line(self._redactor.text(readable(done.stderr)), 500)
            kind = ForgeError if re.search(_FINAL, said.replace(self.url, "")) else ForgeUnavailable
            raise kind(f"git {args[0]} failed: {said}", "Put right what git reports, then try again.")
        return readable(done.stdout)
