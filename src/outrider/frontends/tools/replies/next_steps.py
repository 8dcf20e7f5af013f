"""Formats the next steps of errors and notes for a model, which has tools and parameters and no flags."""

from collections.abc import Iterable

from outrider.core.errors import OutriderError
from outrider.core.next_steps import AnyStep, Command, MoreRacers, Option, SessionList, advice, reworded
from outrider.frontends.tools.replies.text import call_of

# The options that are also parameters of a tool.
_SWITCH_PARAMETERS = ("worktree",)
_TEXT_PARAMETERS = ("runtime", "repo", "model", "agent")

# The commands that are also tools, with the switches that each tool takes.
_TOOL_SWITCHES: dict[str, set[str]] = {
    "diff": {"all"},
    "undo": {"all"},
    "apply": set(),
    "stop": set(),
    "status": set(),
}


def cure_of(error: OutriderError) -> str:
    return advice(error.advice).worded(_name_step)


def for_tools(text: str, reply_advice: Iterable[object]) -> str:
    """Format the error or one note of a reply, given that reply's `advice`."""
    return reworded(text, reply_advice, _name_step)


def _name_step(step: AnyStep) -> str | None:
    match step:
        case Option():
            return _name_parameter(step)
        case Command():
            return _name_call(step)
        case SessionList():
            return "cursor_list"
        case MoreRacers():
            return "two models or agents, or n=3"


def _name_parameter(option: Option) -> str | None:
    if option.name in _SWITCH_PARAMETERS:
        parameter = f"{option.name}=true"
    elif option.name not in _TEXT_PARAMETERS:
        return None
    elif option.value:
        parameter = f"{option.name}={option.value!r}"
    else:
        parameter = option.name
    return f"{option.verb} {parameter}" if option.verb else parameter


def _name_call(command: Command) -> str | None:
    switches = _TOOL_SWITCHES.get(command.name)
    if switches is None or not switches.issuperset(command.switches):
        return None
    return call_of(command.name, command.session, **dict.fromkeys(command.switches, True))
