"""Finding Cursor's CLI, and putting short questions to it. All of this blocks."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from typing import Any

from outrider.core import json_text, limits
from outrider.core.errors import NotInstalled, NotSignedIn, ServiceError, SettingsError
from outrider.core.next_steps import (
    Option,
    advice,
)
from outrider.core.redaction import Redactor, secrets_in
from outrider.core.runtime import Env
from outrider.core.wording import one_line
from outrider.host.files import read_if_there, write_whole
from outrider.host.paths import private_folder
from outrider.host.process import caller
from outrider.host.process.spawn import spawn

VERSION = re.compile(r"\d{4}\.\d\d\.\d\d-[0-9a-f]{7}")
ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
SIGN_IN = "Run `outrider login` or `cursor-agent login`, or set CURSOR_API_KEY."
SIGNED_OUT = "Authentication required"
_BAD_KEY = "API key is invalid"
_INSTALL = advice(
    "Install it (see cursor.com/cli), name it as `cursor_agent` in config.toml, or ",
    Option("runtime", "cloud", verb="use"),
    ".",
)
CONFIG_FILE = "cli-config.json"
_PROBE_LIMIT_S = 60
ANSWER_BYTES = limits.MIB


def find(env: Env, configured: str | None) -> str:
    # The installer's folder is often off PATH, and other products also install an `agent`.
    folders = [folder for folder in env.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(folder)]
    path = os.pathsep.join((*folders, os.path.join(home_of(env), ".local", "bin")))
    for name in [caller.expanduser(configured)] if configured else ["cursor-agent", "agent"]:
        if found := shutil.which(name, path=path):
            return found
    if configured:
        raise NotInstalled(
            f"The setting cursor_agent names {configured}, which is no program.", "Correct it."
        )
    raise NotInstalled("Cursor's CLI, cursor-agent, is not on PATH or in ~/.local/bin.", _INSTALL)


def home_of(env: Env) -> str:
    return env.get("HOME") or caller.expanduser("~")


def credential(env: Env) -> str:
    """What the CLI would use in place of its sign-in."""
    return env.get("CURSOR_API_KEY") or env.get("CURSOR_AUTH_TOKEN") or ""


def child_environment(env: Env, config: str | None) -> dict[str, str]:
    # NODE_OPTIONS stops the bundled Node, and a login shell would reset the caller's PATH.
    child = {"CURSOR_LOGIN_SHELL": "0", **env}
    child.pop("NODE_OPTIONS", None)
    if config:
        child["CURSOR_CONFIG_DIR"] = config
    return child


def user_config(env: Env) -> str:
    if folder := env.get("CURSOR_CONFIG_DIR"):
        return folder
    if base := env.get("XDG_CONFIG_HOME"):
        return os.path.join(base, "cursor")
    return os.path.join(home_of(env), ".cursor")


def read_config(path: str) -> bytes | None:
    """One of Cursor's files of settings."""
    try:
        data = read_if_there(path, limits.SETTINGS_BYTES + 1) if os.path.isfile(path) else None
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.", "Mend its permissions.") from None
    if data and len(data) > limits.SETTINGS_BYTES:
        raise SettingsError(f"{path} is larger than 1 MiB.", "Shorten it.")
    return data


def refresh_config(private: str, env: Env) -> None:
    """Copy the user's settings, deny rules included. The CLI writes to its copy: --model is saved there."""
    copy = os.path.join(private_folder(private), CONFIG_FILE)
    if (settings := read_config(os.path.join(user_config(env), CONFIG_FILE))) is not None:
        write_whole(copy, settings)


class CursorCli:
    """One program in one environment. Setting `stop` ends the question under way."""

    def __init__(self, program: str, env: Env, stop: threading.Event | None = None) -> None:
        self.program = program
        self.env = env
        self._stop = stop or threading.Event()

    def version(self) -> str:
        """Raises unless the program starts and is Cursor's."""
        code, output = self._ask(["--version"], None)
        if code:
            raise NotInstalled(
                f"{self.program} does not start (exit code {code}): {self._quote(output)}", _INSTALL
            )
        found = VERSION.search(output)
        if os.path.basename(self.program) == "agent" and not found:
            raise NotInstalled(
                f"cursor-agent was not found, and {self.program} is another product.", _INSTALL
            )
        return found[0] if found else self._quote(output)

    def status(self, private: str) -> tuple[dict[str, Any], bool]:
        """What `status` says, and whether it said so under `private`. Raises if it says signed out.

        It says that even while a key works, and says signed in when the sign-in has expired.
        """
        refresh_config(private, self.env)
        for config in (private, None):
            code, output = self._ask(["status", "--format", "json"], config)
            try:
                status = {} if code else json_text.mapping(json_text.loads(output.encode()))
            except ValueError:
                status = {}  # An old build; a run will tell.
            if status.get("isAuthenticated") is not False:
                return status, config is not None
        raise NotSignedIn("Cursor's CLI is not signed in.", SIGN_IN)

    def email(self) -> str | None:
        """Whose sign-in it holds."""
        with _scratch() as private:
            status, _ = self.status(private)
        return json_text.string(json_text.mapping(status.get("userInfo")).get("email")) or None

    def models(self) -> str:
        """Its list, as text. Unlike `status`, this asks Cursor, so it is the true test of a sign-in."""
        with _scratch() as private:
            refresh_config(private, self.env)
            code, output = self._ask(["models"], private)
        if code and SIGNED_OUT in output and not credential(self.env):
            code, output = self._ask(["models"], None)  # Some sign-ins work only from the user's own folder.
        if not code:
            return output
        if credential(self.env) and (_BAD_KEY in output or SIGNED_OUT in output):
            raise NotSignedIn(
                "Cursor refused the API key.", "Correct CURSOR_API_KEY, or run `outrider login --key`."
            )
        if SIGNED_OUT in output:
            raise NotSignedIn("Cursor's CLI is signed out, or its sign-in has expired.", SIGN_IN)
        raise ServiceError(
            f"`cursor-agent models` failed (exit code {code}): {self._quote(output)}",
            "Check the network and any proxy.",
        )

    def _quote(self, output: str) -> str:
        return one_line(Redactor(secrets_in(self.env)).text(output), 300)

    def _ask(self, arguments: list[str], config: str | None) -> tuple[int, str]:
        """The exit code, with stdout, or stderr if it failed."""
        # Files, since a worker that the CLI leaves behind would hold pipes open.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            try:
                child = spawn(
                    [self.program, *arguments],
                    child_environment(self.env, config),
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                    cwd="/",
                )
            except OSError as error:
                raise NotInstalled(f"{self.program} does not start: {error.strerror}.", _INSTALL) from None
            try:
                code = self._wait(child)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
            if code is None:
                cause = f"`{self.program} {' '.join(arguments)}` gave no answer in {_PROBE_LIMIT_S} s."
                raise NotInstalled(cause, "Run it yourself to see what it waits for.")
            said = err if code and err.tell() else out
            # Half a list of models would pass for the whole.
            if not code and said.tell() > ANSWER_BYTES:
                cause = f"`{self.program} {' '.join(arguments)}` printed more than 1 MiB."
                raise NotInstalled(cause, "Run it yourself to see what it prints.")
            said.seek(0)
            return code, ESCAPES.sub("", said.read(ANSWER_BYTES).decode(errors="replace"))

    def _wait(self, child: subprocess.Popen[bytes]) -> int | None:
        deadline = time.monotonic() + _PROBE_LIMIT_S
        while child.poll() is None and time.monotonic() < deadline and not self._stop.wait(0.005):
            pass
        return child.returncode


def _scratch() -> tempfile.TemporaryDirectory[str]:
    """A config folder to throw away, since the CLI writes to its own on any command."""
    return tempfile.TemporaryDirectory(prefix="outrider-cursor-", ignore_cleanup_errors=True)
