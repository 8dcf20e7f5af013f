"""Formats the next steps of errors and notes for the console, by the labels of its own controls."""

from collections.abc import Iterable

from outrider.core.errors import OutriderError
from outrider.core.next_steps import AnyStep, Command, Option, SessionList, advice, reworded

_OPTION_LABELS = {
    "worktree": "In a worktree",
    "runtime": "Runtime",
    "repo": "Repository",
    "model": "Model",
    "sandbox": "Sandbox",
    "agent": "Agent",
    "commit": "Apply and commit",
}

# By command and switches, the button or tab of a session's page that does the same.
_COMMAND_LABELS = {
    ("stop",): "Stop",
    ("undo",): "Undo",
    ("apply",): "Apply",
    ("apply", "ignored"): "Apply with ignored files",
    ("status",): "Timeline",
    ("diff",): "Review",
    ("diff", "all"): "Review: Whole session",
}


def cure_of(error: OutriderError) -> str:
    return advice(error.advice).worded(_name_step)


def for_console(text: str, reply_advice: Iterable[object]) -> str:
    """Format the error or one note of a reply, given that reply's `advice`."""
    return reworded(text, reply_advice, _name_step)


def _name_step(step: AnyStep) -> str | None:
    if isinstance(step, Option):
        return _name_field(step)
    if isinstance(step, Command):
        label = _COMMAND_LABELS.get((step.name, *step.switches))
        return f"“{label}”" if label else None
    if isinstance(step, SessionList):
        return "The sidebar"
    return None


def _name_field(option: Option) -> str | None:
    label = _OPTION_LABELS.get(option.name)
    if label is None:
        return None
    field = f"“{label}: {option.value}”" if option.value else f"“{label}”"
    if option.verb is None:
        return field
    verb = "Choose" if option.verb.istitle() else "choose"
    return f"{verb} {field}"
