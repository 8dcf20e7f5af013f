"""Works out which program an ACP run starts, with what arguments, environment and config."""

import os
import shutil

import msgspec
from msgspec import Struct

from outrider.core import json_text
from outrider.core.errors import NotInstalled, SettingsError, Unsupported
from outrider.core.json_text import mapping
from outrider.core.next_steps import USE_THE_CLI, advice
from outrider.core.runtime import Env, RunLocation, RunSpec
from outrider.host.cursor import cli
from outrider.host.files import write_whole
from outrider.host.paths import Home, private_folder
from outrider.host.process import caller
from outrider.host.process.agent_environment import environment_for_agent
from outrider.host.settings import AcpAgent, Settings
from outrider.runtimes.acp.permissions import Restrictions
from outrider.runtimes.cli.probe import private_config

_BY_COMMANDS = (
    "Cursor cannot ask before an edit, so in supervised mode its edit tools are off:"
    " it changes files through commands, each of which waits for you."
)
_OWN_CONFIG = "Cursor's sign-in does not work from a private config folder here"


class AgentCommand(Struct, frozen=True):
    argv: list[str]
    env: dict[str, str]
    withheld: list[str]  # The names of the caller's variables that `env` leaves out.


def configured_agent(settings: Settings, spec: RunSpec) -> tuple[str, AcpAgent] | None:
    """Find the run's agent, and its name, in the user's [acp] settings. None means Cursor."""
    wanted = spec.options.agent or ""
    if wanted in settings.acp:
        return wanted, settings.acp[wanted]
    for name, agent in settings.acp.items():
        if name.casefold() == wanted.casefold():
            return name, agent
    return None


def other_command(
    home: Home, name: str, agent: AcpAgent, restrictions: Restrictions, env: Env
) -> AgentCommand:
    """Build the command for an agent other than Cursor."""
    if restrictions.needed and not agent.asks_first:
        raise Unsupported(
            f"Outrider cannot enforce {restrictions.name} on {name}, which may act without asking.",
            f"Make it ask before every command and edit, then set asks_first = true under [acp.{name}].",
        )
    word = caller.expanduser(agent.command[0])
    path = _find_program(word, env)
    if path is None or "\0" in "".join(agent.command):
        raise NotInstalled(
            f"[acp.{name}] names {word!r}, which is no program on PATH.",
            'Install it, or give its absolute path, with each word apart: command = ["/path/agent", "acp"].',
        )
    given = environment_for_agent(home, env, cursor=os.path.basename(path) == "cursor-agent")
    return AgentCommand([path, *agent.command[1:]], given.env, given.withheld)


def _find_program(word: str, env: Env) -> str | None:
    """Look a program up, but by no relative path, which would let the repository choose it."""
    if "\0" in word or (os.sep in word and not os.path.isabs(word)):
        return None
    folders = filter(os.path.isabs, env.get("PATH", os.defpath).split(os.pathsep))
    return shutil.which(word, path=os.pathsep.join(folders))


def check_cursor(location: RunLocation, restrictions: Restrictions, *, private: bool) -> list[str]:
    """Raise if Cursor cannot be held to the restrictions. Return notes on what else it will not ask about."""
    allow_rules_file = _find_allow_rules(location)
    if restrictions.needed and not private:
        raise Unsupported(
            f"{_OWN_CONFIG}, and {restrictions.name} needs one.",
            "Set CURSOR_API_KEY, and start a new session.",
        )
    if restrictions.needed and allow_rules_file:
        raise Unsupported(
            f"{allow_rules_file} lets Cursor act without asking, which would get round {restrictions.name}.",
            advice("Remove its `allow` rules, or ", USE_THE_CLI, "."),
        )
    notes = []
    if restrictions.supervised:
        notes.append(_BY_COMMANDS)
    if not private:
        notes.append(
            f"{_OWN_CONFIG}, so this session uses your own, and your approvalMode decides what it asks."
        )
    if allow_rules_file:
        notes.append(f"Cursor does not ask about the calls that {allow_rules_file} allows.")
    return notes


def cursor_command(
    home: Home, program: list[str], spec: RunSpec, restrictions: Restrictions, env: Env, *, private: bool
) -> AgentCommand:
    """Build the command for Cursor, and write its private config if it has one. Blocks."""
    config = private_config(spec) if private else None
    if config:
        _write_config(config, env, restrictions)
    model = ("--model", spec.options.model) if spec.options.model else ()
    given = environment_for_agent(home, env)
    return AgentCommand(
        [*program, "--trust", *model, "acp"], cli.child_environment(given.env, config), given.withheld
    )


def _write_config(folder: str, env: Env, restrictions: Restrictions) -> None:
    """Write the user's settings and deny rules with nothing allowed, so that Cursor asks for all that it can."""
    users_config = _read_config(os.path.join(cli.user_config(env), cli.CONFIG_FILE))
    denied = mapping(users_config.get("permissions")).get("deny")
    if not isinstance(denied, list):
        denied = []
    rules = {"allow": [], "deny": denied + restrictions.cursor_rules()}
    ours = {"approvalMode": "allowlist", "autoAcceptWebSearch": False, "permissions": rules}
    settings = {"version": 1, "editor": {"vimMode": False}} | users_config | ours
    write_whole(os.path.join(private_folder(folder), cli.CONFIG_FILE), msgspec.json.encode(settings))


def _find_allow_rules(location: RunLocation) -> str | None:
    """Find the repository's file of rules that spare Cursor from asking, if it has one."""
    folder = location.cwd or location.repo
    while True:
        path = os.path.join(folder, ".cursor", "cli.json")
        if mapping(_read_config(path).get("permissions")).get("allow"):
            return path
        if len(folder) <= len(location.repo):
            return None
        folder = os.path.dirname(folder)


def _read_config(path: str) -> dict[str, object]:
    try:
        text = (cli.read_config(path) or b"").decode("utf-8-sig").strip()
        return mapping(json_text.loads(text.encode())) if text else {}
    except ValueError:
        raise SettingsError(
            f"Cannot read Cursor's rules in {path}.",
            "Make it strict JSON, with no comments or trailing commas.",
        ) from None
