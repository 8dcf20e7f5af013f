"""Reads the user's and the project's `config.toml`."""

import os
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, structs

from outrider.core import limits
from outrider.core.errors import SettingsError, UsageError
from outrider.core.options import DEFAULTS, Options, Seconds, convert
from outrider.host.files import read_if_there
from outrider.host.paths import Home

PROJECT_FILE = os.path.join(".outrider", "config.toml")
SYSTEM_FILE = "/etc/outrider/config.toml"
_PROJECT_KEYS = (
    "checks",
    "check_timeout_s",
    "fix_rounds",
    "worktree_copy",
    "setup",
    "teardown",
    "model",
    "mode",
    "tools",
    "inactivity_timeout_s",
    "max_wall_s",
    "sandbox",
    "sandbox_allow",
)
_PER_RUN_KEYS = ("own_checkout", "stage", "trace", "mcp_allow", "policy_ref", "sandbox_only_tighter")
STRICTNESS = ("agent", "supervised", "plan")

Command = Annotated[str, Meta(pattern=r"^[^\x00]*\Z")]


class AcpAgent(Struct, forbid_unknown_fields=True):
    """`[acp.NAME]`: a program that speaks the Agent Client Protocol."""

    command: Annotated[list[str], Meta(min_length=1)]
    asks_first: bool = False  # The user's word that it asks before every command and edit.


class SandboxAllow(Struct, forbid_unknown_fields=True):
    """`[sandbox_allow]`: what a sandbox may reach beyond its level."""

    read: list[Command] = []
    write: list[Command] = []
    sockets: list[Command] = []
    ports: list[Annotated[int, Meta(ge=1, le=65535)]] = []
    hosts: list[Command] = []


class Settings(Options, Struct):
    """All that a `config.toml` may set: the default options of a run, and the settings of this machine."""

    max_parallel_runs: Annotated[int, Meta(ge=1)] = 10
    max_workers: Annotated[int, Meta(ge=1)] = 10
    worker_idle_s: Seconds = 1800
    daemon_idle_s: Seconds = 600
    record_keep_days: Annotated[float, Meta(ge=0, le=100_000)] = 0
    cursor_agent: str | None = None
    notify: dict[str, Annotated[list[str], Meta(min_length=1)]] = {}
    pass_env: list[str] = []
    setup: Command | list[Command] | None = None
    teardown: Command | list[Command] | None = None
    max_delegation_depth: Annotated[int, Meta(ge=0)] = 2
    acp: dict[str, AcpAgent] = {}
    reviewer_command: Annotated[list[str], Meta(min_length=1)] | None = None
    reviewer_runtime: Literal["cli", "acp"] = "cli"
    reviewer_agent: str | None = None  # One of [acp.NAME].
    reviewer_model: str | None = None
    sandbox_allow: SandboxAllow = field(default_factory=SandboxAllow)

    def options(self) -> Options:
        """The sandbox's level is left out: its sources have an order of their own, in sandbox/levels.py."""
        names = [name for name in Options.__struct_fields__ if name != "sandbox"]
        return Options(**{name: getattr(self, name) for name in names})


def user_settings(home: Home) -> Settings:
    return _convert(home.settings, read_table(home.settings))


def system_settings() -> Settings:
    """What the machine's administrator requires. Only `sandbox` is read from it."""
    return _convert(SYSTEM_FILE, read_table(SYSTEM_FILE))


def default_options(user: Settings, repo: str | None) -> Options:
    """Return the options that apply where the caller says nothing. A repository is untrusted: it can only narrow."""
    own = user.options().over(DEFAULTS)
    if repo is None:
        return own
    path = os.path.join(repo, PROJECT_FILE)
    values = read_table(path)
    project = _convert(path, values).options()
    for key in values:
        if key not in _PROJECT_KEYS:
            raise SettingsError(
                f"{path}: a repository cannot set {key!r}.", "Move it to your own config.toml, or pass it."
            )
    mode = max(own.mode, project.mode or own.mode, key=STRICTNESS.index)
    tools = project.tools
    if tools and own.tools:
        tools = [tool for tool in tools if tool in own.tools]
        if not tools:
            raise SettingsError(
                f"{path} allows none of the tools that you allow.", "Change either `tools` list."
            )
    return structs.replace(project, mode=mode, tools=tools).over(own)


def project_checks(repo: str) -> object:
    return read_table(os.path.join(repo, PROJECT_FILE)).get("checks")


def project_settings(repo: str) -> Settings:
    path = os.path.join(repo, PROJECT_FILE)
    return _convert(path, read_table(path))


def read_table(path: str) -> dict[str, Any]:
    """Read a TOML file of settings. A missing file is an empty table."""
    if not os.path.exists(path):
        return {}
    if not os.path.isfile(path):
        raise SettingsError(f"{path} is not a file.", "Remove it.")
    try:
        return parse_table(path, read_if_there(path, limits.SETTINGS_BYTES + 1) or b"")
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.", "Mend its permissions.") from None


def parse_table(path: str, data: bytes) -> dict[str, Any]:
    """Parse TOML, with its keys in lower case and with underscores. `path` is what errors call it."""
    from outrider.core import toml_text

    if len(data) > limits.SETTINGS_BYTES:
        raise SettingsError(f"{path} is larger than 1 MiB.", "It should hold a few settings.")
    try:
        table = toml_text.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except ValueError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.", "Correct it; text needs quotes.") from None
    values = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if len(values) < len(table):
        raise SettingsError(f"{path} sets one key twice, in two spellings.", "Keep one.")
    return values


def _convert(path: str, values: dict[str, Any]) -> Settings:
    for key in _PER_RUN_KEYS:
        if key in values:
            raise SettingsError(f"{path}: {key!r} belongs to one run, and is no setting.", "Remove it.")
    try:
        return convert(values, Settings, "setting")
    except UsageError as error:
        raise SettingsError(f"{path}: {error.cause}", error.cure) from None
