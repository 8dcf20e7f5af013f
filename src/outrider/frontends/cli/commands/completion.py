"""`outrider completion`: print a shell's completion script, made from the commands' own parsers."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from outrider.client import daemon_control
from outrider.client.blocking import Client
from outrider.core.errors import OutriderError, UsageError
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.command_table import COMMANDS
from outrider.frontends.cli.parser import set_handler
from outrider.frontends.cli.subcommands import CommandGroup
from outrider.host.paths import Home

_SHELLS = ("bash", "zsh", "fish")
_MOST_TITLES = 200
_FREE_TEXT = {"zsh": "( )"}  # With no action here, zsh would list an option and not insert it.

# Not shtab.cmd, which splits a title at its spaces and lets bash expand it.
_TITLES = {
    "bash": "_outrider_titles",
    "zsh": "_outrider_titles",
    "fish": "(outrider completion --titles)",
    "preamble": {
        "bash": r"""
_outrider_titles() {
  local title quoted typed="${1#[\"\']}"
  outrider completion --titles | while IFS= read -r title; do
    printf -v quoted %q "$title"
    if [[ $typed == "$1" ]]; then
      [[ $quoted == "$typed"* ]] && printf '%s\n' "$quoted"
    elif [[ $title == "$typed"* && $title != *[\"\'\$\`\\!]* ]]; then
      printf '%s\n' "$title"
    fi
  done
}""",
        "zsh": """
_outrider_titles() {
  local -a titles=(${(f)"$(outrider completion --titles)"})
  compadd -a titles
}""",
    },
}


def add_completion(parser: ArgumentParser) -> None:
    parser.add_argument("shell", metavar="SHELL", nargs="?", choices=_SHELLS, help="one of: %(choices)s")
    parser.add_argument("--titles", action="store_true", help="print recent sessions' titles, for the script")
    set_handler(
        parser,
        _completion,
        "completion bash > ~/.outrider-completion.bash",
        "completion fish | source",
        json=False,
    )


def _completion(args: Namespace) -> int:
    if args.titles:
        _print_titles()
    elif args.shell:
        output.print_line(_script(args.shell))
    else:
        raise UsageError("No shell is named.", f"Give one of: {', '.join(_SHELLS)}.")
    return exit_codes.OK


def _script(shell: str) -> str:
    import shtab

    parser = COMMANDS.overview()
    _add_subcommands(parser, COMMANDS)
    completers = {"SESSION": _TITLES, "FILE": shtab.FILE}
    completers |= dict.fromkeys(("PATH", "FOLDER", "CHANNEL"), shtab.DIRECTORY)
    _set_completers(parser, completers)
    return shtab.complete(parser, shell)


def _print_titles() -> None:
    """Print the titles of recent sessions. A press of Tab must start no daemon, and show no error."""
    with suppress(OutriderError):
        if daemon_control.running(Home.find())["running"]:
            for result in Client().list(limit=_MOST_TITLES):
                output.print_line(result.session)


def _add_subcommands(parser: ArgumentParser, group: CommandGroup) -> None:
    """Load every subcommand of `group` into `parser`, where a real call loads only one."""
    subparsers: Any = parser.add_subparsers()
    for name, subcommand in group.subcommands.items():
        subparser = subparsers.add_parser(name, help=subcommand.summary)
        if subgroup := group.group(name):
            _add_subcommands(subparser, subgroup)
        else:
            group.add_arguments(subparser, name)


def _set_completers(parser: ArgumentParser, completers: Mapping[str, Any]) -> None:
    """Choose what completes each argument, by its name in the help, such as SESSION."""
    for action in parser._actions:
        if isinstance(action, _SubParsersAction):
            for child in action.choices.values():
                _set_completers(child, completers)
        elif action.metavar in completers or not (action.option_strings or action.choices):
            action.complete = completers.get(str(action.metavar), _FREE_TEXT)  # type: ignore[attr-defined]
