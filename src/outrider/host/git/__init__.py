"""The one place that runs git: never prompting, and deaf to the repository variables of whoever called us."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterator, Mapping

from outrider.core.errors import RepositoryError
from outrider.host.git import processes, stalled_commands
from outrider.host.process import caller
from outrider.host.process.own_processes import GIT_SETTINGS, RUN_ID_VARIABLE
from outrider.host.process.spawn import spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FIXED = {
    "GCM_INTERACTIVE": "never",
    "GIT_ASKPASS": "",
    "GIT_FLUSH": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
    "SSH_ASKPASS_REQUIRE": "never",
}
NO_USER_SETTINGS = {
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_PARAMETERS": "",
    "HOME": os.devnull,
    "XDG_CONFIG_HOME": os.devnull,
}
_NO_HOOKS = ("core.hooksPath=/dev/null", "core.fsmonitor=")


class Git:
    """Runs git in a directory, for whoever is the current caller when a command starts.

    `variables` are added to the caller's environment unfiltered, and `settings` are `name=value`
    pairs that override the user's.
    """

    def __init__(
        self,
        directory: str,
        *,
        variables: Mapping[str, str] | None = None,
        settings: tuple[str, ...] = (),
    ) -> None:
        self._directory = directory
        self._command = ["git", "-C", directory]
        for setting in (*_NO_HOOKS, *settings):
            self._command += ["-c", setting]
        self._variables = variables or {}

    def run(self, *args: str, stdin: bytes = b"") -> bytes:
        """The output of a command that must succeed."""
        return self.checked(self.attempt(*args, stdin=stdin))

    def ask(self, *args: str, timeout_s: float | None = None) -> str | None:
        """The output as text without its last newline, or None if the command failed."""
        done = self.attempt(*args, timeout_s=timeout_s)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def attempt(
        self, *args: str, stdin: bytes = b"", timeout_s: float | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        """Run a command whatever its outcome. One that outlasts `timeout_s` is killed, with its children."""
        with self.started(*args, stdin=subprocess.PIPE if stdin else subprocess.DEVNULL) as child:
            try:
                stdout, stderr = child.communicate(stdin, timeout_s)
            except subprocess.TimeoutExpired:
                stdout, stderr = b"", f"no answer in {timeout_s} s".encode()
        return subprocess.CompletedProcess(args, child.returncode, stdout, stderr)

    @contextlib.contextmanager
    def started(self, *args: str, **streams: Any) -> Iterator[subprocess.Popen[bytes]]:
        """A running command, with pipes unless `streams` names others. If it is not waited for, it is killed.

        Raises GitEnded if its work was called off or it stalled; see stalls.py.
        """
        stalled_commands.raise_if_cancelled()
        mark = processes.new_mark()
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        try:
            child = spawn(
                [*self._command, *args], self._environment() | {RUN_ID_VARIABLE: mark}, **(pipes | streams)
            )
        except OSError as error:
            raise RepositoryError(
                f"git could not be started: {error.strerror}.", cure="Install git and put it on PATH."
            ) from error
        with child, stalled_commands.watched(child, mark, f"git {args[0]} in {self._directory}"):
            yield child

    def _environment(self) -> dict[str, str]:
        inherited = {
            name: value
            for name, value in caller.current().env.items()
            if not name.startswith("GIT_") or name.startswith(GIT_SETTINGS)
        }
        return {**inherited, **_FIXED, **self._variables}

    def checked(self, done: subprocess.CompletedProcess[bytes]) -> bytes:
        """The output of an attempt, or its failure as an error."""
        if done.returncode == 0:
            return done.stdout
        said = " ".join(readable(done.stderr[-1000:]).split()) or f"exit status {done.returncode}"
        raise RepositoryError(
            f"git {done.args[0]} failed in {self._directory}: {said.rstrip('.')}.",
            cure="Put right what git reports, then try again.",
        )


def readable(raw: bytes) -> str:
    """A name or message from git as text that JSON can carry: a byte that is not UTF-8 becomes `\\xNN`."""
    return raw.decode(errors="backslashreplace")


def top_level(path: str) -> str | None:
    """The real path of the top of the work tree that holds the folder `path`, or None outside git."""
    if not os.path.isdir(path):
        raise RepositoryError(f"{path} is not a folder.", cure="Give the path of your project's folder.")
    git = Git(path)
    done = git.attempt("rev-parse", "--show-toplevel")
    if b"not a git repository (or any" in done.stderr:
        return None
    if b"must be run in a work tree" in done.stderr:
        raise RepositoryError(
            f"{path} is a bare repository or a part of .git.", cure="Give the path of a checkout."
        )
    if b"safe.directory" in done.stderr:
        raise RepositoryError(
            f"git distrusts the repository at {path}, because another user owns it.",
            cure=f"If you trust it, run: {readable(done.stderr).strip().splitlines()[-1].strip()}",
        )
    return os.path.realpath(os.fsdecode(git.checked(done).removesuffix(b"\n")))
