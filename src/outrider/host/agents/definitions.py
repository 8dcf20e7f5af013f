"""Finds the named agents in their folders, and works out which one a name means."""

import os
import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct, structs

from outrider.core import allowed_tools, limits
from outrider.core.capabilities import capabilities_of
from outrider.core.errors import DefinitionError, OutriderError, UsageError
from outrider.core.next_steps import (
    Option,
    advice,
)
from outrider.core.options import Definition, Options
from outrider.core.wording import nearest, one_line
from outrider.host.agents.file_format import name_of, read_agent
from outrider.host.agents.frontmatter import FrontMatter
from outrider.host.files import read_if_there
from outrider.host.paths import Home
from outrider.host.process import caller
from outrider.host.settings import STRICTNESS, Settings, default_options, user_settings

PROJECT_FOLDER = os.path.join(".outrider", "agents")

# Where an agent comes from.
USER = "user"
BUILT_IN = "built-in"
PROJECT = "project"

_BUILT_IN_FOLDER = os.path.dirname(__file__)
_RHO_FOLDER = os.path.join(".agents", "agents")
_FOR_CURSOR = re.compile(rb"""^runtime[ \t]*:[ \t]*["']?cursor\b""", re.MULTILINE | re.IGNORECASE)


class NamedAgent(Struct):
    """A named agent, which once read has a definition or an error.

    `hidden_by` is the file of an earlier agent of the same name, which is used instead.
    """

    name: str
    origin: str
    path: str
    description: str = ""
    definition: Definition | None = None
    error: OutriderError | None = None
    hidden_by: str | None = None

    def usable(self) -> Definition:
        """Return the definition, or raise the error."""
        if self.definition is None:
            raise self.error or AssertionError
        return self.definition


def user_folder(home: Home) -> str:
    return os.path.join(home.config, "agents")


def find_definition(home: Home, repo: str | None, name: str, runtime: str | None = None) -> Definition:
    """Return the definition that `name` means. `runtime` is the caller's own choice, if there was one. Blocks."""
    agent = find_agent(home, repo, name, runtime)
    # Only the `acp` runtime starts an agent from the settings. If that agent is just the user's default, the
    # runtime that was asked for wins.
    if (
        agent.path == home.settings
        and runtime
        and not capabilities_of(runtime).runs_other_agents
        and name != user_settings(home).agent
    ):
        raise UsageError(
            f"{agent.name} is an ACP agent, and the {runtime} runtime would run Cursor in its place.",
            advice("Leave out ", Option("runtime"), " or ", Option("agent"), "."),
        )
    return agent.usable()


def find_agent(home: Home, repo: str | None, name: str, runtime: str | None = None) -> NamedAgent:
    settings = user_settings(home)
    known = []
    for agent in _in_order_of_precedence(home, repo, settings):
        # A folder that cannot be listed may hold the name, so no later one stands in for it.
        if agent.name.lower() == name.strip().lower() or agent.name.endswith(os.sep):
            return _read_definition(agent, repo, settings, runtime)
        known.append(agent.name)
    raise UsageError(
        f"There is no agent {one_line(name, 100)!r}.", f"{nearest(name, known)}`outrider agents` lists them."
    )


def agents(home: Home, repo: str | None) -> Iterator[NamedAgent]:
    """Yield every agent, broken ones too, without its instructions. The first of a name is the one that counts."""
    settings = user_settings(home)
    path_by_name: dict[str, str] = {}
    for found in _in_order_of_precedence(home, repo, settings):
        agent = _read_definition(found, repo, settings, None)
        if agent.definition:
            agent.definition = Definition(agent.definition.options)
        agent.hidden_by = path_by_name.get(agent.name.lower())
        path_by_name.setdefault(agent.name.lower(), agent.path)
        yield agent


def agent_in(path: str) -> NamedAgent:
    """Read the agent in one file, wherever that is."""
    return _read_definition(_read_name(path, USER), None, Settings(), None)


def is_inside(path: str, repo: str) -> bool:
    return os.path.realpath(path).startswith(os.path.join(os.path.realpath(repo), ""))


def _in_order_of_precedence(home: Home, repo: str | None, settings: Settings) -> Iterator[NamedAgent]:
    """Yield the agents with only their names read, so that finding one does not parse all the others."""
    user_home = caller.expanduser("~")
    for name in settings.acp:
        definition = Definition(Options(runtime="acp"))
        yield NamedAgent(name, USER, home.settings, "An ACP agent from your settings", definition)
    yield from _list_folder(user_folder(home), USER)
    for folder in (os.path.join(".rho", "agents"), _RHO_FOLDER):
        yield from _list_folder(os.path.join(user_home, folder), USER, shared=True)
    yield from _list_folder(_BUILT_IN_FOLDER, BUILT_IN)
    if repo is None:
        return
    user_folders = [
        os.path.realpath(path) for path in (user_folder(home), os.path.join(user_home, _RHO_FOLDER))
    ]
    for folder in (PROJECT_FOLDER, _RHO_FOLDER):
        path = os.path.join(repo, folder)
        if os.path.realpath(path) not in user_folders:
            yield from _list_folder(path, PROJECT, shared=folder == _RHO_FOLDER)


def _list_folder(folder: str, origin: str, *, shared: bool = False) -> list[NamedAgent]:
    """List a folder's agents. One that is `shared` with Rho also has agents for other products, which are skipped."""
    try:
        names = [name for name in os.listdir(folder) if is_agent_file(name)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        return [_unreadable(folder, origin, f"It cannot be read: {error.strerror}.", "Mend its permissions.")]
    if len(names) > limits.AGENT_FILES:
        return [_unreadable(folder, origin, f"It has over {limits.AGENT_FILES:,} agents.", "Remove some.")]
    paths = (os.path.join(folder, name) for name in sorted(names))
    found = [_read_name(path, origin) for path in paths if not shared or _is_for_cursor(path)]
    name_counts = Counter(agent.name for agent in found)
    for agent in found:
        if name_counts[agent.name] > 1 and not agent.error:
            cause = f"{agent.path}: Another file in that folder also has the id {agent.name!r}."
            agent.error = DefinitionError(cause, "Give one of them another `id`.")
    return found


def _read_name(path: str, origin: str) -> NamedAgent:
    """Return a file's agent, with only its name read."""
    agent = NamedAgent(os.path.splitext(os.path.basename(path))[0].lower(), origin, path)
    try:
        agent.name = name_of(FrontMatter(path, _read_text(path)), agent.name)
    except DefinitionError as error:
        agent.error = _without_traceback(error)
    return agent


def _read_definition(
    agent: NamedAgent, repo: str | None, settings: Settings, runtime: str | None
) -> NamedAgent:
    """Fill in an agent's description and definition, or its error."""
    if repo and agent.origin == PROJECT and not is_inside(agent.path, repo):
        # Before any other fault, whose message would quote the file.
        cause = f"{agent.path}: This links out of the repository."
        agent.error = DefinitionError(cause, "Put the file itself there.")
    if agent.definition or agent.error:
        return agent
    try:
        front_matter = FrontMatter(agent.path, _read_text(agent.path))
        agent.description, definition = read_agent(front_matter, shipped=agent.origin == BUILT_IN)
        if repo and agent.origin == PROJECT:
            definition = _confine(agent.path, definition, repo, settings, runtime)
        agent.definition = definition
    except OutriderError as error:
        agent.error = _without_traceback(error)
    return agent


def _without_traceback(error: OutriderError) -> OutriderError:
    """Copy an error without its traceback, which would keep the file's whole text in memory."""
    return type(error)(error.cause, error.advice)


def is_agent_file(name: str) -> bool:
    name = name.lower()
    return name.endswith(".md") and not name.startswith(".") and name != "readme.md"


def _unreadable(folder: str, origin: str, cause: str, cure: str) -> NamedAgent:
    return NamedAgent(folder + os.sep, origin, folder, error=DefinitionError(f"{folder}: {cause}", cure))


def _is_for_cursor(path: str) -> bool:
    try:
        head = os.path.isfile(path) and read_if_there(path, limits.FRONT_MATTER_CHARS)
    except OSError:
        return False
    return bool(head and _FOR_CURSOR.search(head))


def _read_text(path: str) -> str:
    try:
        data = read_if_there(path, limits.SETTINGS_BYTES + 1) if os.path.isfile(path) else None
        if data is None:
            raise DefinitionError(f"{path}: This is not a file.", "Correct the path, or remove it.")
        if len(data) > limits.SETTINGS_BYTES:
            raise DefinitionError(f"{path}: The file is larger than 1 MiB.", "Shorten the instructions.")
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise DefinitionError(f"{path}: The file is not UTF-8 text.", "Save it as UTF-8.") from None
    except OSError as error:
        raise DefinitionError(f"{path}: {error.strerror}.", "Mend its permissions.") from None


def _confine(
    path: str, definition: Definition, repo: str, settings: Settings, runtime: str | None
) -> Definition:
    """Limit a repository's agent, which is untrusted, to what a run there would have had without it."""
    asked = definition.options
    allowed = default_options(settings, repo)
    if runtime is None and asked.runtime not in (None, allowed.runtime):
        raise DefinitionError(
            f"{path}: A repository's agent cannot choose the {asked.runtime} runtime.",
            advice(
                Option("runtime", asked.runtime, verb="Pass"),
                " yourself, or copy the file to your own agents folder.",
            ),
        )
    mode = max(str(allowed.mode), asked.mode or "agent", key=STRICTNESS.index)
    tools = asked.tools
    if tools:
        tools = [tool for tool in tools if tool in (allowed.tools or allowed_tools.ALL)]
    if tools == []:
        raise DefinitionError(
            f"{path}: The settings allow none of this agent's tools.", "Change either `tools` list."
        )
    options = Options(model=asked.model, mode=None if mode == allowed.mode else mode, tools=tools)
    return structs.replace(definition, options=options)
