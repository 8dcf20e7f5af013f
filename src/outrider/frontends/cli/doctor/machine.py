"""The doctor's checks of this machine: settings, Cursor, the API key, git, systemd, the daemon and the store."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing

from outrider.client import daemon_control
from outrider.core import model_lists
from outrider.core.capabilities import capabilities_of
from outrider.core.errors import NotSignedIn, OutriderError, ServiceError, SettingsError
from outrider.core.limits import MIB
from outrider.core.options import DEFAULTS
from outrider.core.wording import count, one_line
from outrider.host import sqlite
from outrider.host.agents.definitions import PROJECT, agents, find_definition
from outrider.host.cursor import api, api_key
from outrider.host.cursor import cli as cursor_cli
from outrider.host.diagnostics import FAULT, OK, WARNING, Diagnosis, failed
from outrider.host.git.command import top_level
from outrider.host.paths import Home
from outrider.host.settings import Settings, default_options, user_settings

STORE_FORMAT = 2
_OLDEST_BUILD = "2026.04"  # The first with plan mode in print mode, and `status --format json`.
_STORE_CHECK_S = 10
_LOW_DISK_BYTES = 200 * MIB


def settings(home: Home) -> Iterator[Diagnosis]:
    user = user_settings(home)
    options = default_options(user, _repo())
    source = home.settings if os.path.exists(home.settings) else "No config.toml"
    yield Diagnosis("settings", OK, f"{source}; runtime {options.runtime}, mode {options.mode}")
    for name, agent in user.acp.items():
        if not shutil.which(os.path.expanduser(agent.command[0])):
            detail = f"[acp.{name}] runs {agent.command[0]}, which is not on PATH."
            yield Diagnosis("settings", FAULT if user.agent == name else WARNING, detail, "Install it.")


def cursor(home: Home) -> Iterator[Diagnosis]:
    user = _settings_or_defaults(home)
    env = api_key.with_key(home, os.environ)
    runtime = _usual_runtime(home)
    needs_cli = capabilities_of(runtime).works_here and user.agent not in user.acp
    severity = FAULT if needs_cli else WARNING
    try:
        cli = cursor_cli.CursorCli(cursor_cli.find(env, user.cursor_agent), env)
        version = cli.version()
    except OutriderError as error:
        yield failed("cursor-agent", error, severity)
        return
    if not cursor_cli.VERSION.fullmatch(version) or version < _OLDEST_BUILD:
        detail = f"{cli.program} is version {version!r}; Outrider needs {_OLDEST_BUILD} or later."
        yield Diagnosis("cursor-agent", WARNING, detail, "Run `cursor-agent update`.")
    else:
        yield Diagnosis("cursor-agent", OK, f"{version}, at {cli.program}")
    try:
        yield Diagnosis("sign-in", OK, _describe_sign_in(cli))
    except OutriderError as error:
        yield failed("sign-in", error, severity)


def _describe_sign_in(cli: cursor_cli.CursorCli) -> str:
    """Say how the CLI is signed in. Raises unless Cursor shows that the sign-in works."""
    has_key = cursor_cli.credential(cli.env)
    email = None if has_key else cli.email()
    if not model_lists.from_cli(cli.models()):
        raise ServiceError("Cursor lists no models for this account.", "See cursor.com/dashboard.")
    if has_key:
        return "The CLI works with the API key"
    return f"Signed in as {email}" if email else "Signed in"


def key(home: Home) -> Iterator[Diagnosis]:
    runtime = _usual_runtime(home)
    severity = FAULT if capabilities_of(runtime).is_cloud_agent else WARNING
    cure = api.WORKER_KEY_CURE if capabilities_of(runtime).uses_worker else api.KEY_CURE
    env = api_key.with_key(home, os.environ)
    storage = api_key.key_location(home)
    if not env.get(api_key.KEY, "").strip():
        if storage:
            detail = f"A key was kept in {storage}, and cannot be read now."
            yield Diagnosis(
                "key", severity, detail, "Unlock that, or run `outrider login --key --no-keyring`."
            )
        else:
            detail = "There is no API key, which the cloud and local runtimes need."
            yield Diagnosis("key", severity, detail, cure)
        return
    source = api_key.KEY if os.environ.get(api_key.KEY, "").strip() else storage
    try:
        if capabilities_of(runtime).uses_worker:
            api.require_users_key(api.get(env, "/v1/me"))
        yield Diagnosis("key", OK, f"The key in {source} is that of {api.key_owner(env)}")
    except NotSignedIn as error:
        yield Diagnosis("key", FAULT, f"{error.cause} The key is in {source}.", cure)
    except ServiceError as error:
        yield Diagnosis("key", severity, f"{error.cause} The key is in {source}.", error.cure)


def git(home: Home) -> Iterator[Diagnosis]:
    version = _output_of("git", "--version")
    if version is None:
        yield Diagnosis("git", FAULT, "git is not on PATH, or does not start.", "Install git.")
    else:
        yield Diagnosis("git", OK, version)


def systemd(home: Home) -> Iterator[Diagnosis]:
    if not shutil.which("systemctl") or not shutil.which("systemd-run"):
        yield Diagnosis("systemd", OK, "None here; the daemon and workers are detached processes")
    elif version := _output_of("systemctl", "--user", "show", "--property=Version", "--value"):
        yield Diagnosis("systemd", OK, f"The user manager answers, version {version}")
    else:
        yield Diagnosis(
            "systemd",
            WARNING,
            "No user manager answers, so the daemon and workers end with the service that started them.",
            "Run `loginctl enable-linger`, then log in again.",
        )


def daemon(home: Home) -> Iterator[Diagnosis]:
    try:
        pid = daemon_control.running(home)["pid"]
    except OutriderError as error:
        yield Diagnosis("daemon", FAULT, error.cause, f"Run `outrider daemon stop`, and read {home.log}.")
    else:
        yield Diagnosis(
            "daemon", OK, f"Running as pid {pid}" if pid else "Not running; it starts when needed"
        )


def store(home: Home) -> Iterator[Diagnosis]:
    folder = home.state
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    elsewhere = "or set OUTRIDER_HOME to another folder."
    if not os.path.isdir(folder) or not os.access(folder, os.W_OK | os.X_OK):
        yield Diagnosis("store", FAULT, f"Cannot write in {folder}.", f"Mend its permissions, {elsewhere}")
        return
    free = shutil.disk_usage(folder).free
    if free < _LOW_DISK_BYTES:
        yield Diagnosis(
            "store", WARNING, f"{free // MIB} MiB are free at {folder}.", f"Free some, {elsewhere}"
        )
    if not os.path.exists(home.store):
        yield Diagnosis("store", OK, f"None yet; it will be {home.store}")
        return
    version, integrity = _inspect(home.store)
    if version > STORE_FORMAT:
        detail = f"{home.store} was written by a newer Outrider (format {version}, not {STORE_FORMAT})."
        yield Diagnosis("store", FAULT, detail, f"Upgrade Outrider, {elsewhere}")
    elif integrity not in ("ok", None):
        detail = f"{home.store} is damaged: {one_line(str(integrity), 200)}."
        yield Diagnosis("store", FAULT, detail, "Restore it, or move it away to start anew.")
    else:
        state = "sound" if integrity else f"sound as far as {_STORE_CHECK_S} s of reading went"
        yield Diagnosis("store", OK, f"{home.store}, {os.path.getsize(home.store) / 1e6:.1f} MB, {state}")


def definitions(home: Home) -> Iterator[Diagnosis]:
    try:
        user = user_settings(home)
        repo = _repo()
        default_options(user, repo)
    except SettingsError:
        yield Diagnosis("definitions", WARNING, "They were not checked.", "Mend the settings first.")
        return
    usable = 0
    for agent in agents(home, repo):
        if agent.error:
            yield failed("definitions", agent.error)
        elif agent.hidden_by and agent.origin == PROJECT:
            detail = f"{agent.path} is not used, since {agent.hidden_by} has its id."
            yield Diagnosis("definitions", WARNING, detail, "Give it another id.")
        elif not agent.hidden_by:
            usable += 1
    yield Diagnosis("definitions", OK, f"{count(usable, 'agent')} can be used")
    if user.agent:
        find_definition(home, repo, user.agent)  # Raises if the default agent is missing.


def _settings_or_defaults(home: Home) -> Settings:
    """Fall back on the defaults, so that broken settings are reported once and hide no other fault."""
    try:
        return user_settings(home)
    except SettingsError:
        return Settings()


def _usual_runtime(home: Home) -> str | None:
    return _settings_or_defaults(home).runtime or DEFAULTS.runtime


def _repo() -> str:
    here = os.getcwd()
    try:
        return top_level(here) or here
    except OutriderError:
        return here


def _output_of(*command: str) -> str | None:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return one_line(done.stdout.decode(errors="replace"), 100)


def _inspect(path: str) -> tuple[int, str | None]:
    """Return the store's format, and the result of SQLite's integrity check or None if time ran out."""
    # Even a reader makes a log and an index beside a closed database, unless it is told not to look for them.
    mode = "ro" if os.path.exists(f"{path}-wal") else "ro&immutable=1"
    deadline = time.monotonic() + _STORE_CHECK_S
    with sqlite.explained(path), closing(sqlite.reader(path, mode)) as db:
        version = db.execute("PRAGMA user_version").fetchone()[0]
        db.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        try:
            return version, db.execute("PRAGMA quick_check(1)").fetchone()[0]
        except db.OperationalError:
            if time.monotonic() < deadline:
                raise
    return version, None
