"""`outrider agents`: list, show, check and create named agents."""

import os
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from functools import cache
from typing import Any

from outrider.core import allowed_tools, states
from outrider.core.capabilities import RUNTIME_NAMES, Feature, capabilities_of
from outrider.core.errors import UsageError
from outrider.core.model_lists import Model, unlisted
from outrider.core.options import Options
from outrider.core.wording import command, count, one_line
from outrider.frontends.cli import exit_codes, output, tables
from outrider.frontends.cli.commands.models import ask, pick_model
from outrider.frontends.cli.parser import set_handler
from outrider.host.agents import definitions
from outrider.host.agents.definitions import NamedAgent
from outrider.host.agents.file_format import agent_text, checked_name, read_agent
from outrider.host.agents.frontmatter import FrontMatter
from outrider.host.git.command import top_level
from outrider.host.paths import Home, cannot_write
from outrider.host.settings import default_options, user_settings

_DEFAULT_TOOLS = [*allowed_tools.READ_ONLY, "edit", "delete", "update_todos", "shell"]


def add_agents(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION")
    set_handler(parser, _list, "agents", "agents show reviewer", "agents check", "agents new fixer")
    parser.add_argument("--repo", metavar="PATH", default=".", help="the project (default: this one)")

    def add_action(name: str, summary: str, *aliases: str) -> ArgumentParser:
        added = actions.add_parser(name, aliases=aliases, help=summary, description=f"{summary}.")
        # With no default, so that they leave alone what was given before the action.
        added.add_argument("--repo", metavar="PATH", default=SUPPRESS, help="the project (default: this one)")
        added.add_argument("--json", action="store_true", default=SUPPRESS, help="print JSON")
        return added

    set_handler(add_action("list", "List the agents"), _list, "agents list --json", json=False)
    show = add_action("show", "Show an agent as a run would get it")
    show.add_argument("name", metavar="NAME", help="one that `outrider agents` lists")
    set_handler(show, _show, "agents show reviewer", json=False)
    check = add_action("check", "Check every agent, or those named; exit 1 on a fault")
    check.add_argument("names", metavar="NAME|FILE", nargs="*", help="default: all")
    set_handler(check, _check, "agents check", "agents check fixer.md", json=False)
    new = add_action("new", "Write an agent's file; at a terminal, ask for what is missing", "create")
    new.add_argument("name", metavar="NAME", help="lower-case letters, digits and hyphens")
    new.add_argument("--description", metavar="TEXT", help="what it is for")
    new.add_argument("--instructions", metavar="TEXT", help="what it is told before each session's task")
    new.add_argument(
        "--tools", metavar="A,B", help="default: the read-only ones, edit, delete, update_todos and shell"
    )
    new.add_argument("--model", metavar="ID", help="an id from `outrider models`")
    new.add_argument("--mode", type=str.lower, choices=states.MODES, help="what it may do unasked")
    new.add_argument("--runtime", type=str.lower, choices=RUNTIME_NAMES, help="where it runs")
    new.add_argument("--project", action="store_true", help="write it in the project, not in your own folder")
    set_handler(new, _new, 'agents new fixer --description "Fixes failing tests"', json=False)


def _list(args: Namespace) -> int:
    agents = list(definitions.agents(Home.find(), _repo(args)))
    if args.json:
        output.print_json([_fields(agent) for agent in agents])
        return exit_codes.OK
    rows = [_row(agent) for agent in agents if agent.error or not agent.hidden_by]
    tables.print_table([["NAME", "ORIGIN", "RUNTIME", "MODE", "MODEL", "DESCRIPTION"], *rows])
    for agent in agents:
        if problem := agent.error or _hidden_warning(agent):
            output.print_note(str(problem))
    return exit_codes.OK


def _row(agent: NamedAgent) -> list[str]:
    fields = _fields(agent)
    choices = [fields[name] or "-" for name in ("runtime", "mode", "model")]
    description = "(broken)" if agent.error else one_line(agent.description, 80)
    return [agent.name, agent.origin, *choices, description]


def _show(args: Namespace) -> int:
    agent = definitions.find_agent(Home.find(), _repo(args), args.name)
    instructions = agent.usable().instructions
    fields = _fields(agent)
    if args.json:
        output.print_json(fields | {"instructions": instructions})
        return exit_codes.OK
    fields["tools"] = ", ".join(fields["tools"] or ())
    tables.print_table([[name, value] for name, value in fields.items() if value])
    if instructions:
        output.print_line(f"\n{instructions}")
    return exit_codes.OK


def _check(args: Namespace) -> int:
    home = Home.find()
    repo = _repo(args)
    agents = [_find(home, repo, name) for name in args.names] or list(definitions.agents(home, repo))
    broken = [agent for agent in agents if agent.error]
    if args.json:
        output.print_json([_fields(agent) | {"warnings": _warnings(agent)} for agent in agents])
    else:
        for agent in agents:
            if agent.error:
                output.print_line(str(agent.error))
            for warning in _warnings(agent):
                output.print_line(warning)
        output.print_line(f"{count(len(agents), 'agent')} checked, {len(broken)} broken.")
    return exit_codes.FAILED if broken else exit_codes.OK


def _new(args: Namespace) -> int:
    home = Home.find()
    repo = _repo(args)
    name = checked_name(args.name.lower())
    _require_free_name(home, repo if args.project else None, name)
    if args.project and args.runtime:
        raise UsageError("A repository's agent cannot choose a runtime.", "Leave out --runtime or --project.")
    folder = os.path.join(repo, definitions.PROJECT_FOLDER) if args.project else definitions.user_folder(home)
    path = os.path.join(folder, f"{name}.md")
    text = _file_text(args, args.runtime or default_options(user_settings(home), None).runtime)
    read_agent(FrontMatter(path, text))  # Raises for a file that could not be read back.
    if args.project and not definitions.is_inside(folder, repo):
        raise UsageError(f"{folder} links out of the repository.", "Remove the link.")
    _create_file(path, text)

    agent = definitions.find_agent(home, repo, name)
    if warning := agent.error or _model_warning(agent):
        output.print_note(str(warning))
    output.print_result(_fields(agent), path, as_json=args.json)
    if not args.json:
        output.print_note(f"Edit its instructions there, then: {command('run', 'TASK', '--agent', name)}")
    return exit_codes.OK


def _require_free_name(home: Home, project: str | None, name: str) -> None:
    """Refuse a name that is in use. The user's own agents may replace a built-in one; a project's may not."""
    if not definitions.is_agent_file(f"{name}.md"):
        raise UsageError(f"A file named {name}.md is not read as an agent.", "Choose another name.")
    for agent in definitions.agents(home, project):
        may_replace = project is None and agent.origin == definitions.BUILT_IN
        if agent.name.lower() == name and not may_replace:
            raise UsageError(f"There is already an agent {name!r}, in {agent.path}.", "Choose another name.")


def _create_file(path: str, text: str) -> None:
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "x", encoding="utf-8", errors="replace") as file:
            file.write(text)
    except FileExistsError as error:
        raise UsageError(f"{error.filename} is already there.", "Move it, or choose another name.") from None
    except OSError as error:
        raise cannot_write(path, error) from None


def _file_text(args: Namespace, runtime: str | None) -> str:
    """Compose a new agent's file from the options, and at a terminal ask for what they leave out."""
    at_terminal = sys.stdin.isatty() and not args.json
    listed = None if args.tools is None else args.tools.replace(",", " ").split()
    options = Options(runtime=args.runtime, mode=args.mode, model=args.model, tools=listed)
    allowed_tools.allowed(options.tools, options.mode)
    if problem := _tool_list_problem(options):
        raise UsageError(problem, "Leave out --tools or --runtime.")
    if listed is None and capabilities_of(runtime).is_cloud_agent:
        options.runtime = runtime  # Only a file that names it may go without `tools`.
    elif listed is None:
        options.tools = allowed_tools.allowed(_DEFAULT_TOOLS, args.mode)
    description = args.description
    if at_terminal and not description:
        description = ask("What is it for? ")
    if not description:
        raise UsageError("An agent needs a description.", "Pass --description.")
    if at_terminal and args.model is None:
        options.model = pick_model(runtime)
    return agent_text(description, options, args.instructions or description)


def _repo(args: Namespace) -> str:
    folder = os.path.realpath(os.path.expanduser(args.repo))
    return top_level(folder) or folder


def _find(home: Home, repo: str, name_or_file: str) -> NamedAgent:
    is_file = name_or_file.lower().endswith(".md") or os.sep in name_or_file
    if not is_file:
        return definitions.find_agent(home, repo, name_or_file)
    path = os.path.realpath(name_or_file)
    for agent in definitions.agents(home, repo):
        if os.path.realpath(agent.path) == path:
            return agent
    return definitions.agent_in(name_or_file)


def _fields(agent: NamedAgent) -> dict[str, Any]:
    """Describe an agent as `--json` does."""
    options = agent.definition.options if agent.definition else Options()
    return {
        "name": agent.name,
        "description": agent.description or None,
        "origin": agent.origin,
        "path": agent.path,
        "runtime": options.runtime,
        "mode": options.mode,
        "model": options.model,
        "tools": options.tools,
        "hidden_by": agent.hidden_by,
        "error": str(agent.error) if agent.error else None,
    }


def _warnings(agent: NamedAgent) -> list[str]:
    warnings = [_hidden_warning(agent), _model_warning(agent)]
    problem = _tool_list_problem(agent.definition.options) if agent.definition else None
    if problem:
        warnings.append(f"{agent.path}: {problem}")
    return [warning for warning in warnings if warning]


def _tool_list_problem(options: Options) -> str | None:
    if not options.tools or not options.runtime:
        return None
    if Feature.TOOL_LIST in capabilities_of(options.runtime).features:
        return None
    return f"The {options.runtime} runtime cannot enforce a tool list, so it would refuse this agent."


def _hidden_warning(agent: NamedAgent) -> str | None:
    """Warn that another file has this agent's id. A built-in agent is replaced on purpose, so it gets none."""
    if agent.hidden_by and agent.origin != definitions.BUILT_IN:
        return f"{agent.path} is not used, since {agent.hidden_by} has its id."
    return None


def _model_warning(agent: NamedAgent) -> str | None:
    """Warn that the agent's model is not on the account's list."""
    options = agent.definition.options if agent.definition else Options()
    if options.model is None:
        return None
    warning = _unlisted_warning(options.model, options.runtime)
    return f"{agent.path}: {warning}" if warning else None


@cache
def _unlisted_warning(model: str, runtime: str | None) -> str | None:
    # Cached, since finding the nearest id is slow and agents share their models.
    return unlisted(model, _cached_models(runtime))


@cache
def _cached_models(runtime: str | None) -> list[Model]:
    from outrider.host.cursor.api_key import with_key
    from outrider.host.cursor.model_cache import ModelCache, source_of

    home = Home.find()
    source = source_of(runtime or user_settings(home).runtime)
    return ModelCache(home, source, with_key(home, os.environ)).models()
