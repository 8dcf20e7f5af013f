"""Runs git. It never prompts, runs no hooks, and ignores the caller's variables that point to another repository."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterator, Mapping

from outrider.core.errors import RepositoryError
from outrider.host.git import pointers, processes, stalled_commands
from outrider.host.process import caller, search_path
from outrider.host.process.own_processes import GIT_SETTINGS, RUN_ID_VARIABLE
from outrider.host.process.spawn import spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FIXED_VARIABLES = {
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
_ERROR_BYTES_SHOWN = 1000
NO_HOOKS = ("core.hooksPath=/dev/null", "core.fsmonitor=")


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
        for setting in (*NO_HOOKS, *settings):
            self._command += ["-c", setting]
        self._variables = variables or {}

    def run(self, *args: str, stdin: bytes = b"") -> bytes:
        """Run a command that must succeed, and return its output."""
        return self.checked(self.attempt(*args, stdin=stdin))

    def ask(self, *args: str, timeout_s: float | None = None) -> str | None:
        """Run a command and return its output as text without the last newline, or None if it failed."""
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
                stdout = b""
                stderr = f"no answer in {timeout_s} s".encode()
        return subprocess.CompletedProcess(args, child.returncode, stdout, stderr)

    @contextlib.contextmanager
    def started(self, *args: str, **streams: Any) -> Iterator[subprocess.Popen[bytes]]:
        """Start a command, with pipes unless `streams` names others. If the block does not wait for it, it is killed.

        Raises GitEnded if its work was cancelled or it stalled; see `stalled_commands.py`.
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
        location = {} if "GIT_DIR" in self._variables else pointers.real_location(self._directory)
        return {
            **search_path.with_projects_last(inherited),
            **_FIXED_VARIABLES,
            **location,
            **self._variables,
        }

    def checked(self, done: subprocess.CompletedProcess[bytes]) -> bytes:
        """Return the output of an `attempt`, or raise RepositoryError if it failed."""
        if done.returncode == 0:
            return done.stdout
        message = (
            " ".join(readable(done.stderr[-_ERROR_BYTES_SHOWN:]).split()) or f"exit status {done.returncode}"
        )
        raise RepositoryError(
            f"git {done.args[0]} failed in {self._directory}: {message.rstrip('.')}.",
            cure="Put right what git reports, then try again.",
        )


def readable(raw: bytes) -> str:
    """Turn a name or message from git into text that JSON can carry. A byte that is not UTF-8 becomes `\\xNN`."""
    return raw.decode(errors="backslashreplace")


def top_level(path: str) -> str | None:
    """Return the real path of the top of the work tree that holds the folder `path`, or None outside git."""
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
        suggested_command = readable(done.stderr).strip().splitlines()[-1].strip()
        raise RepositoryError(
            f"git distrusts the repository at {path}, because another user owns it.",
            cure=f"If you trust it, run: {suggested_command}",
        )
    return os.path.realpath(os.fsdecode(git.checked(done).removesuffix(b"\n")))
