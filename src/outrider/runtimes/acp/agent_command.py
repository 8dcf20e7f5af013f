"""Which program a run starts, and with what."""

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
from outrider.host.process.agent_environment import launch
from outrider.host.settings import AcpAgent, Settings
from outrider.runtimes.acp.permissions import Fence
from outrider.runtimes.cli.probe import private_config

_BY_COMMANDS = (
    "Cursor cannot ask before an edit, so in supervised mode its edit tools are off:"
    " it changes files through commands, each of which waits for you."
)
_OWN_CONFIG = "Cursor's sign-in does not work from a private config folder here"


class Command(Struct, frozen=True):
    argv: list[str]
    env: dict[str, str]
    withheld: list[str]


def named(settings: Settings, task: RunSpec) -> tuple[str, AcpAgent] | None:
    """The agent of the user's settings that the task is for; None for Cursor."""
    wanted = task.options.agent or ""
    alike = [pair for pair in settings.acp.items() if pair[0].casefold() == wanted.casefold()]
    return (wanted, settings.acp[wanted]) if wanted in settings.acp else next(iter(alike), None)


def other_command(home: Home, name: str, agent: AcpAgent, fence: Fence, env: Env) -> Command:
    if fence.needed and not agent.asks_first:
        raise Unsupported(
            f"Outrider cannot enforce {fence.name} on {name}, which may act without asking.",
            f"Make it ask before every command and edit, then set asks_first = true under [acp.{name}].",
        )
    word = caller.expanduser(agent.command[0])
    # A relative path would let the repository choose the program.
    folders = filter(os.path.isabs, env.get("PATH", os.defpath).split(os.pathsep))
    findable = (os.path.isabs(word) or os.sep not in word) and "\0" not in "".join(agent.command)
    if not findable or not (path := shutil.which(word, path=os.pathsep.join(folders))):
        raise NotInstalled(
            f"[acp.{name}] names {word!r}, which is no program on PATH.",
            'Install it, or give its absolute path, with each word apart: command = ["/path/agent", "acp"].',
        )
    given = launch(home, env, cursor=os.path.basename(path) == "cursor-agent")
    return Command([path, *agent.command[1:]], given.env, given.withheld)


def check_cursor(place: RunLocation, fence: Fence, *, private: bool) -> list[str]:
    """Raise if Cursor cannot be held to `fence`. The notes say what else it will not ask about."""
    allowing = _allowing(place)
    if fence.needed and not private:
        raise Unsupported(
            f"{_OWN_CONFIG}, and {fence.name} needs one.", "Set CURSOR_API_KEY, and start a new session."
        )
    if fence.needed and allowing:
        raise Unsupported(
            f"{allowing} lets Cursor act without asking, which would get round {fence.name}.",
            advice("Remove its `allow` rules, or ", USE_THE_CLI, "."),
        )
    notes = {
        _BY_COMMANDS: fence.supervised,
        f"{_OWN_CONFIG}, so this session uses your own, and your approvalMode decides what it asks.": not private,
        f"Cursor does not ask about the calls that {allowing} allows.": allowing,
    }
    return [text for text, applies in notes.items() if applies]


def cursor_command(home: Home, path: str, task: RunSpec, fence: Fence, env: Env, *, private: bool) -> Command:
    """Blocks."""
    config = private_config(task) if private else None
    if config:
        _write_config(config, env, fence)
    model = ("--model", task.options.model) if task.options.model else ()
    given = launch(home, env)
    return Command([path, "--trust", *model, "acp"], cli.child_environment(given.env, config), given.withheld)


def _write_config(folder: str, env: Env, fence: Fence) -> None:
    """The user's settings and deny rules, with nothing allowed: so Cursor asks for all that it can."""
    own = _read(os.path.join(cli.user_config(env), cli.CONFIG_FILE))
    denied = mapping(own.get("permissions")).get("deny")
    rules = {"allow": [], "deny": (denied if isinstance(denied, list) else []) + fence.cursor_rules()}
    ours = {"approvalMode": "allowlist", "autoAcceptWebSearch": False, "permissions": rules}
    settings = {"version": 1, "editor": {"vimMode": False}} | own | ours
    write_whole(os.path.join(private_folder(folder), cli.CONFIG_FILE), msgspec.json.encode(settings))


def _allowing(place: RunLocation) -> str | None:
    """The repository's file of rules that spare Cursor from asking, if it has one."""
    folder = place.cwd or place.repo
    while True:
        path = os.path.join(folder, ".cursor", "cli.json")
        if mapping(_read(path).get("permissions")).get("allow"):
            return path
        if len(folder) <= len(place.repo):
            return None
        folder = os.path.dirname(folder)


def _read(path: str) -> dict[str, object]:
    try:
        text = (cli.read_config(path) or b"").decode("utf-8-sig").strip()
        return mapping(json_text.loads(text.encode())) if text else {}
    except ValueError:
        raise SettingsError(
            f"Cannot read Cursor's rules in {path}.",
            "Make it strict JSON, with no comments or trailing commas.",
        ) from None
