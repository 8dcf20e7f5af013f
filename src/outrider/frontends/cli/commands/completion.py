"""`outrider completion`: a shell's script, made from the commands' own parsers."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from outrider.client import daemon_control
from outrider.client.blocking import Client
from outrider.core.errors import OutriderError, UsageError
from outrider.frontends.cli import main, output
from outrider.frontends.cli.arguments import command
from outrider.frontends.cli.guard import command as guard_command
from outrider.frontends.cli.pair import command as pair_command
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
    command(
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
        import shtab

        kinds = {"SESSION": _TITLES, "FILE": shtab.FILE}
        kinds |= dict.fromkeys(("PATH", "FOLDER", "CHANNEL"), shtab.DIRECTORY)
        _mark(parser := _whole_parser(), kinds)
        output.say(shtab.complete(parser, args.shell))
    else:
        raise UsageError("No shell is named.", f"Give one of: {', '.join(_SHELLS)}.")
    return output.OK


def _print_titles() -> None:
    """A press of Tab starts no daemon, and shows no error."""
    with suppress(OutriderError):
        if daemon_control.running(Home.find())["running"]:
            for each in Client().list(limit=_MOST_TITLES):
                output.say(each.session)


def _whole_parser() -> ArgumentParser:
    """With every command and subcommand loaded, where a real call loads one."""
    _add_all(parser := main.overview(), main.COMMANDS, _add_command)
    return parser


def _add_command(parser: ArgumentParser, name: str) -> None:
    if name == "guard":
        _add_all(parser, guard_command.SUBCOMMANDS, guard_command.add_subcommand)
    elif name == "pair":
        _add_all(parser, pair_command.COMMANDS, pair_command.add_command)
    else:
        main.add_command(parser, name)


def _add_all(
    parser: ArgumentParser, table: Mapping[str, tuple[str, str]], add: Callable[[ArgumentParser, str], None]
) -> None:
    commands = parser.add_subparsers()
    for name, (_, summary) in table.items():
        add(commands.add_parser(name, help=summary), name)


def _mark(parser: ArgumentParser, kinds: Mapping[str, Any]) -> None:
    """An argument's name in the help says what completes it."""
    for action in parser._actions:
        if isinstance(action, _SubParsersAction):
            for child in action.choices.values():
                _mark(child, kinds)
        elif action.metavar in kinds or not (action.option_strings or action.choices):
            action.complete = kinds.get(str(action.metavar), _FREE_TEXT)  # type: ignore[attr-defined]
