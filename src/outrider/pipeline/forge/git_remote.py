"""Fetching from and pushing to the forge, with the token in git's environment and nowhere else."""

import base64
import re

from outrider.core.errors import ForgeError, ForgeUnavailable
from outrider.core.redaction import Redactor
from outrider.core.wording import one_line
from outrider.host.git.command import Git, readable

_TIMEOUT_S = 1800
_NOT_WORTH_RETRYING = (
    r"(?i)rejected|denied|authentication|could not read username|not found|couldn't find|\b40[134]\b"
)


class Remote:
    """A repository on the forge, as git reaches it.

    Each method runs git in `directory`. That must be a repository that no agent has had, since git obeys
    its settings while it holds the token.
    """

    def __init__(self, url: str, token: str = "") -> None:
        self.url = url
        credential = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        self._redactor = Redactor([token, credential])
        self._variables = _authorizing_variables(url, credential) if token else {}

    def tip(self, directory: str, branch: str) -> str | None:
        """The commit at which the remote has this branch, if it has it."""
        ref = f"refs/heads/{branch}"
        for line in self._git(directory, "ls-remote", "--", self.url, ref).splitlines():
            commit, name = line.split("\t")
            if name == ref:
                return commit
        return None

    def fetch(self, directory: str, ref: str) -> str:
        """Fetch `refs/heads/NAME` or `refs/pull/N/head`, with its history, and give its commit."""
        if re.search(r"[\s:*]", ref):
            raise ForgeError(f"{ref.removeprefix('refs/heads/')!r} is not a branch's name.", "Correct it.")
        self._git(directory, "fetch", "-q", "--no-tags", "--no-recurse-submodules", "--", self.url, ref)
        return self._git(directory, "rev-parse", "FETCH_HEAD^{commit}").strip()

    def push(self, directory: str, commit: str, branch: str) -> None:
        """Push without force, and return only once the remote was seen to have `commit` on `branch`."""
        failure: ForgeError = ForgeUnavailable(f"The push left nothing on {branch}.", "Try again.")
        try:
            options = ("-q", "--no-follow-tags", "--no-recurse-submodules")
            self._git(directory, "push", *options, "--", self.url, f"{commit}:refs/heads/{branch}")
        except ForgeError as error:
            failure = error
        if not self._has_on_branch(directory, commit, branch):
            raise failure

    def _has_on_branch(self, directory: str, commit: str, branch: str) -> bool:
        tip = self.tip(directory, branch)
        if tip is None:
            return False
        if tip == commit:
            return True
        # Someone may have built on an earlier push of ours.
        newer = self.fetch(directory, f"refs/heads/{branch}")
        return Git(directory).ask("merge-base", "--is-ancestor", commit, newer) is not None

    def _git(self, directory: str, *args: str) -> str:
        done = Git(directory, variables=self._variables).attempt(*args, timeout_s=_TIMEOUT_S)
        if done.returncode:
            message = one_line(self._redactor.text(readable(done.stderr)), 500)
            is_final = re.search(_NOT_WORTH_RETRYING, message.replace(self.url, ""))
            kind = ForgeError if is_final else ForgeUnavailable
            raise kind(f"git {args[0]} failed: {message}", "Put right what git reports, then try again.")
        return readable(done.stdout)


def _authorizing_variables(url: str, credential: str) -> dict[str, str]:
    """The environment variables that make git send this credential to `url` alone."""
    header = f"http.{url}.extraHeader"
    settings = [
        (header, ""),  # This drops a header that a checkout action left behind.
        (header, f"Authorization: Basic {credential}"),
        ("http.followRedirects", "false"),
    ]
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for index, (name, value) in enumerate(settings):
        variables[f"GIT_CONFIG_KEY_{index}"] = name
        variables[f"GIT_CONFIG_VALUE_{index}"] = value
    return variables
