"""Finds Cursor's CLI, and runs its short commands, such as `status` and `models`. All of this blocks."""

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
from outrider.host.process import caller, search_path
from outrider.host.process.spawn import spawn

VERSION = re.compile(r"\d{4}\.\d\d\.\d\d-[0-9a-f]{7}")
ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
SIGN_IN = "Run `outrider login` or `cursor-agent login`, or set CURSOR_API_KEY."
SIGNED_OUT = "Authentication required"
_BAD_KEY = "API key is invalid"
_INSTALL_CURE = advice(
    "Install it (see cursor.com/cli), name it as `cursor_agent` in config.toml, or ",
    Option("runtime", "cloud", verb="use"),
    ".",
)
CONFIG_FILE = "cli-config.json"
_PROBE_LIMIT_S = 60
ANSWER_BYTES = limits.MIB


def find(env: Env, configured: str | None) -> str:
    """Return the path of Cursor's CLI. `configured` is the setting `cursor_agent`."""
    # The installer's folder is often off PATH, and other products also install an `agent`.
    folders = [folder for folder in env.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(folder)]
    path = os.pathsep.join((*folders, os.path.join(home_of(env), ".local", "bin")))
    names = [caller.expanduser(configured)] if configured else ["cursor-agent", "agent"]
    if found := _first_on(path, names):
        # A sandboxed agent can write to its project, and the program that is found is also started outside.
        safer = _first_on(search_path.without_projects(path, home_of(env)), names) or found
        if os.path.realpath(safer) != os.path.realpath(found):
            raise NotInstalled(
                f"{found} is in a project's folder, where an agent could have put it, and hides {safer}.",
                "Delete it, or name the one that you want as `cursor_agent` in config.toml.",
            )
        return found
    if configured:
        raise NotInstalled(
            f"The setting cursor_agent names {configured}, which is no program.", "Correct it."
        )
    raise NotInstalled("Cursor's CLI, cursor-agent, is not on PATH or in ~/.local/bin.", _INSTALL_CURE)


def _first_on(path: str, names: list[str]) -> str | None:
    return next(filter(None, (shutil.which(name, path=path) for name in names)), None)


def home_of(env: Env) -> str:
    return env.get("HOME") or caller.expanduser("~")


def credential(env: Env) -> str:
    """Return the key or token that the CLI would use in place of its sign-in. It is empty if there is none."""
    return env.get("CURSOR_API_KEY") or env.get("CURSOR_AUTH_TOKEN") or ""


def child_environment(env: Env, config: str | None) -> dict[str, str]:
    """Build the CLI's environment. `config` is a folder of settings to use in place of the user's."""
    # NODE_OPTIONS stops the bundled Node, and a login shell would reset the caller's PATH.
    child = {"CURSOR_LOGIN_SHELL": "0", **env}
    child.pop("NODE_OPTIONS", None)
    if config:
        child["CURSOR_CONFIG_DIR"] = config
    return child


def user_config(env: Env) -> str:
    """Return the folder of the user's own settings for the CLI."""
    if folder := env.get("CURSOR_CONFIG_DIR"):
        return folder
    if base := env.get("XDG_CONFIG_HOME"):
        return os.path.join(base, "cursor")
    return os.path.join(home_of(env), ".cursor")


def read_config(path: str) -> bytes | None:
    """Read one of Cursor's settings files. Returns None if there is no such file."""
    try:
        data = read_if_there(path, limits.SETTINGS_BYTES + 1) if os.path.isfile(path) else None
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.", "Mend its permissions.") from None
    if data and len(data) > limits.SETTINGS_BYTES:
        raise SettingsError(f"{path} is larger than 1 MiB.", "Shorten it.")
    return data


def refresh_config(private: str, env: Env) -> None:
    """Copy the user's settings, deny rules included, to the folder `private`.

    The CLI gets a copy because it writes to its settings: it saves `--model` there.
    """
    copy = os.path.join(private_folder(private), CONFIG_FILE)
    settings = read_config(os.path.join(user_config(env), CONFIG_FILE))
    if settings is not None:
        write_whole(copy, settings)


class CursorCli:
    """Cursor's CLI in one environment. Setting `stop` ends the command that is running."""

    def __init__(self, program: str, env: Env, stop: threading.Event | None = None) -> None:
        self.program = program
        self.env = env
        self._stop = stop or threading.Event()

    def version(self) -> str:
        """Return the CLI's version. Raises NotInstalled unless the program starts and is Cursor's."""
        code, output = self._run(["--version"], None)
        if code:
            raise NotInstalled(
                f"{self.program} does not start (exit code {code}): {self._quote_safely(output)}",
                _INSTALL_CURE,
            )
        found = VERSION.search(output)
        if os.path.basename(self.program) == "agent" and not found:
            raise NotInstalled(
                f"cursor-agent was not found, and {self.program} is another product.", _INSTALL_CURE
            )
        return found[0] if found else self._quote_safely(output)

    def status(self, private: str) -> tuple[dict[str, Any], bool]:
        """Return what `status` says, and whether it said so with the settings in `private`.

        Raises NotSignedIn if it says signed out. It says that even while a key works, and it says signed in when the
        sign-in has expired.
        """
        refresh_config(private, self.env)
        for config in (private, None):
            code, output = self._run(["status", "--format", "json"], config)
            try:
                status = {} if code else json_text.mapping(json_text.loads(output.encode()))
            except ValueError:
                status = {}  # An old build; a run will tell.
            if status.get("isAuthenticated") is not False:
                return status, config is not None
        raise NotSignedIn("Cursor's CLI is not signed in.", SIGN_IN)

    def email(self) -> str | None:
        """Return the email of the account that is signed in."""
        with _temporary_config() as private:
            status, _ = self.status(private)
        return json_text.string(json_text.mapping(status.get("userInfo")).get("email")) or None

    def models(self) -> str:
        """Return the list of models, as text. Unlike `status`, this asks Cursor, so it truly tests a sign-in."""
        with _temporary_config() as private:
            refresh_config(private, self.env)
            code, output = self._run(["models"], private)
        if code and SIGNED_OUT in output and not credential(self.env):
            code, output = self._run(["models"], None)  # Some sign-ins work only from the user's own folder.
        if not code:
            return output
        if credential(self.env) and (_BAD_KEY in output or SIGNED_OUT in output):
            raise NotSignedIn(
                "Cursor refused the API key.", "Correct CURSOR_API_KEY, or run `outrider login --key`."
            )
        if SIGNED_OUT in output:
            raise NotSignedIn("Cursor's CLI is signed out, or its sign-in has expired.", SIGN_IN)
        raise ServiceError(
            f"`cursor-agent models` failed (exit code {code}): {self._quote_safely(output)}",
            "Check the network and any proxy.",
        )

    def _quote_safely(self, output: str) -> str:
        return one_line(Redactor(secrets_in(self.env)).text(output), 300)

    def _run(self, arguments: list[str], config: str | None) -> tuple[int, str]:
        """Run the CLI, and return its exit code with its stdout, or with its stderr if it failed."""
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
                raise NotInstalled(
                    f"{self.program} does not start: {error.strerror}.", _INSTALL_CURE
                ) from None
            try:
                code = self._wait(child)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
            if code is None:
                cause = f"`{self.program} {' '.join(arguments)}` gave no answer in {_PROBE_LIMIT_S} s."
                raise NotInstalled(cause, "Run it yourself to see what it waits for.")
            output_file = err if code and err.tell() else out
            # Half a list of models would pass for the whole.
            if not code and output_file.tell() > ANSWER_BYTES:
                cause = f"`{self.program} {' '.join(arguments)}` printed more than 1 MiB."
                raise NotInstalled(cause, "Run it yourself to see what it prints.")
            output_file.seek(0)
            return code, ESCAPES.sub("", output_file.read(ANSWER_BYTES).decode(errors="replace"))

    def _wait(self, child: subprocess.Popen[bytes]) -> int | None:
        deadline = time.monotonic() + _PROBE_LIMIT_S
        while child.poll() is None and time.monotonic() < deadline and not self._stop.wait(0.005):
            pass
        return child.returncode


def _temporary_config() -> tempfile.TemporaryDirectory[str]:
    """Make a temporary folder for settings, since the CLI writes to its settings on any command."""
    return tempfile.TemporaryDirectory(prefix="outrider-cursor-", ignore_cleanup_errors=True)
