"""`outrider agents`: list, show, check and create named agents."""

import os
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from functools import cache
from typing import Any

from outrider.core import agent_tools, states
from outrider.core.capabilities import RUNTIME_NAMES, Feature, capabilities_of
from outrider.core.errors import UsageError
from outrider.core.model_lists import Model, unlisted
from outrider.core.options import Options
from outrider.core.wording import command, count, one_line
from outrider.frontends.cli import exit_codes, output, tables
from outrider.frontends.cli.commands.models import ask, pick_model
from outrider.frontends.cli.parser import set_handler
from outrider.host.agents import definitions
from outrider.host.agents.definitions import Agent
from outrider.host.agents.file_format import agent_text, checked_name, read_agent
from outrider.host.agents.frontmatter import FrontMatter
from outrider.host.git import top_level
from outrider.host.paths import Home, cannot_write
from outrider.host.settings import default_options, user_settings

_CODING = [*agent_tools.READ_ONLY, "edit", "delete", "update_todos", "shell"]


def add_agents(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION")
    set_handler(parser, _list, "agents", "agents show reviewer", "agents check", "agents new fixer")
    parser.add_argument("--repo", metavar="PATH", default=".", help="the project (default: this one)")

    def action(name: str, summary: str, *aliases: str) -> ArgumentParser:
        added = actions.add_parser(name, aliases=aliases, help=summary, description=f"{summary}.")
        # With no default, so that they leave alone what was given before the action.
        added.add_argument("--repo", metavar="PATH", default=SUPPRESS, help="the project (default: this one)")
        added.add_argument("--json", action="store_true", default=SUPPRESS, help="print JSON")
        return added

    set_handler(action("list", "List the agents"), _list, "agents list --json", json=False)
    show = action("show", "Show an agent as a run would get it")
    show.add_argument("name", metavar="NAME", help="one that `outrider agents` lists")
    set_handler(show, _show, "agents show reviewer", json=False)
    check = action("check", "Check every agent, or those named; exit 1 on a fault")
    check.add_argument("names", metavar="NAME|FILE", nargs="*", help="default: all")
    set_handler(check, _check, "agents check", "agents check fixer.md", json=False)
    new = action("new", "Write an agent's file; at a terminal, ask for what is missing", "create")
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
        output.print_json([_record(agent) for agent in agents])
        return exit_codes.OK
    rows = [["NAME", "ORIGIN", "RUNTIME", "MODE", "MODEL", "DESCRIPTION"]]
    for agent in agents:
        if agent.error or not agent.hidden_by:
            record = _record(agent)
            chosen = [record[name] or "-" for name in ("runtime", "mode", "model")]
            said = "(broken)" if agent.error else one_line(agent.description, 80)
            rows.append([agent.name, agent.origin, *chosen, said])
    tables.print_table(rows)
    for agent in agents:
        if problem := agent.error or _hidden(agent):
            output.print_note(str(problem))
    return exit_codes.OK


def _show(args: Namespace) -> int:
    agent = definitions.find_agent(Home.find(), _repo(args), args.name)
    instructions, record = agent.usable().instructions, _record(agent)
    if args.json:
        output.print_json(record | {"instructions": instructions})
        return exit_codes.OK
    record["tools"] = ", ".join(record["tools"] or ())
    tables.print_table([[name, value] for name, value in record.items() if value])
    if instructions:
        output.print_line(f"\n{instructions}")
    return exit_codes.OK


def _check(args: Namespace) -> int:
    home, repo = Home.find(), _repo(args)
    agents = [_named(home, repo, name) for name in args.names] or list(definitions.agents(home, repo))
    records: list[dict[str, Any]] = [
        _record(agent) | {"warnings": list(filter(None, _doubts(agent)))} for agent in agents
    ]
    broken = sum(bool(agent.error) for agent in agents)
    if args.json:
        output.print_json(records)
    else:
        for record in records:
            for problem in filter(None, (record["error"], *record["warnings"])):
                output.print_line(problem)
        output.print_line(f"{count(len(agents), 'agent')} checked, {broken} broken.")
    return exit_codes.FAILED if broken else exit_codes.OK


def _new(args: Namespace) -> int:
    home, repo, name = Home.find(), _repo(args), checked_name(args.name.lower())
    folder = os.path.join(repo, definitions.PROJECT_FOLDER) if args.project else definitions.user_folder(home)
    path = os.path.join(folder, f"{name}.md")
    if not definitions.is_agent_file(f"{name}.md"):
        raise UsageError(f"A file named {name}.md is not read as an agent.", "Choose another name.")
    for agent in definitions.agents(home, repo if args.project else None):
        if agent.name.lower() == name and (args.project or agent.origin != definitions.BUILT_IN):
            raise UsageError(f"There is already an agent {name!r}, in {agent.path}.", "Choose another name.")
    if args.project and args.runtime:
        raise UsageError("A repository's agent cannot choose a runtime.", "Leave out --runtime or --project.")
    text = _compose(args, args.runtime or default_options(user_settings(home), None).runtime)
    read_agent(FrontMatter(path, text))
    try:
        if args.project and not definitions.is_inside(folder, repo):
            raise UsageError(f"{folder} links out of the repository.", "Remove the link.")
        os.makedirs(folder, exist_ok=True)
        with open(path, "x", encoding="utf-8", errors="replace") as file:
            file.write(text)
    except FileExistsError as error:
        raise UsageError(f"{error.filename} is already there.", "Move it, or choose another name.") from None
    except OSError as error:
        raise cannot_write(path, error) from None
    agent = definitions.find_agent(home, repo, name)
    if warning := agent.error or _unlisted(agent):
        output.print_note(str(warning))
    if args.json:
        output.print_json(_record(agent))
    else:
        output.print_line(path)
        output.print_note(f"Edit its instructions there, then: {command('run', 'TASK', '--agent', name)}")
    return exit_codes.OK


def _compose(args: Namespace, runtime: str | None) -> str:
    at_terminal = sys.stdin.isatty() and not args.json
    listed = None if args.tools is None else args.tools.replace(",", " ").split()
    options = Options(runtime=args.runtime, mode=args.mode, model=args.model, tools=listed)
    agent_tools.allowed(options.tools, options.mode)
    if problem := _unenforceable(options):
        raise UsageError(problem, "Leave out --tools or --runtime.")
    if listed is None and capabilities_of(runtime).is_cloud_agent:
        options.runtime = runtime  # Only a file that names it may go without `tools`.
    elif listed is None:
        options.tools = agent_tools.allowed(_CODING, args.mode)
    description = args.description or (at_terminal and ask("What is it for? "))
    if not description:
        raise UsageError("An agent needs a description.", "Pass --description.")
    if at_terminal and args.model is None:
        options.model = pick_model(runtime)
    return agent_text(description, options, args.instructions or description)


def _repo(args: Namespace) -> str:
    folder = os.path.realpath(os.path.expanduser(args.repo))
    return top_level(folder) or folder


def _named(home: Home, repo: str, name: str) -> Agent:
    if not name.lower().endswith(".md") and os.sep not in name:
        return definitions.find_agent(home, repo, name)
    path = os.path.realpath(name)
    same = (agent for agent in definitions.agents(home, repo) if os.path.realpath(agent.path) == path)
    return next(same, None) or definitions.agent_in(name)


def _record(agent: Agent) -> dict[str, Any]:
    options = agent.definition.options if agent.definition else Options()
    return {
        "name": agent.name,
        "description": agent.description or None,
        "origin": agent.origin,
        "path": agent.path,
        **{name: getattr(options, name) for name in ("runtime", "mode", "model", "tools")},
        "hidden_by": agent.hidden_by,
        "error": agent.error and str(agent.error),
    }


def _doubts(agent: Agent) -> list[str | None]:
    problem = agent.definition and _unenforceable(agent.definition.options)
    return [_hidden(agent), _unlisted(agent), f"{agent.path}: {problem}" if problem else None]


def _unenforceable(options: Options) -> str | None:
    if (
        options.tools
        and options.runtime
        and Feature.TOOL_LIST not in capabilities_of(options.runtime).features
    ):
        return f"The {options.runtime} runtime cannot enforce a tool list, so it would refuse this agent."
    return None


def _hidden(agent: Agent) -> str | None:
    """Replacing a built-in agent is what its user meant to do."""
    if agent.hidden_by and agent.origin != definitions.BUILT_IN:
        return f"{agent.path} is not used, since {agent.hidden_by} has its id."
    return None


def _unlisted(agent: Agent) -> str | None:
    if agent.definition is None or (options := agent.definition.options).model is None:
        return None
    warning = _warning(options.model, options.runtime)
    return warning and f"{agent.path}: {warning}"


@cache
def _warning(model: str, runtime: str | None) -> str | None:
    """Finding the nearest id is slow, and agents share their models."""
    return unlisted(model, _models(runtime))


@cache
def _models(runtime: str | None) -> list[Model]:
    from outrider.host.cursor.api_key import with_key
    from outrider.host.cursor.model_cache import ModelCache, source_of

    home = Home.find()
    return ModelCache(
        home, source_of(runtime or user_settings(home).runtime), with_key(home, os.environ)
    ).models()
