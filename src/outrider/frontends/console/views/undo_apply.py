"""Carries out the Apply, Unapply and Undo buttons, and asks the user when one needs a choice."""

from collections.abc import Awaitable

from aiohttp import web
from msgspec import Struct, structs

from outrider.core.errors import Conflict, NeedsConfirmation
from outrider.core.replies import ChangeOperation
from outrider.core.wording import count
from outrider.frontends.console import next_steps
from outrider.frontends.console.context import ConsoleContext
from outrider.frontends.console.responses import ActionOutcome, action

routes = web.RouteTableDef()

_ACTION_WORDS = {"applied": "Applied", "unapplied": "Unapplied", "undone": "Undone", "redone": "Brought back"}


class Apply(Struct):
    commit: bool = False
    force: bool = False
    ignored: bool = False
    keep_mine: bool = False


class Unapply(Struct):
    keep_mine: bool = False


class Undo(Struct):
    all: bool = False
    edits_only: bool = False
    all_runs: bool = False
    keep_mine: bool = False
    replace_mine: bool = False


@routes.post("/api/s/{id}/apply")
@action(Apply)
async def apply(context: ConsoleContext, name: str, form: Apply) -> ActionOutcome:
    if_nothing = "Nothing to apply: you have it all."
    if form.commit:
        if_nothing += " No commit was made."
    try:
        return await _report_change(context.session(name).apply(**structs.asdict(form)), if_nothing)
    except NeedsConfirmation as error:
        if not error.offers("force"):
            raise
        return {"confirm": f"{error.cause}\nCommit it all the same?", "adding": {"force": True}}


@routes.post("/api/s/{id}/unapply")
@action(Unapply)
async def unapply(context: ConsoleContext, name: str, form: Unapply) -> ActionOutcome:
    if_nothing = "Nothing to unapply: your tree holds nothing that an apply of this session brought."
    return await _report_change(context.session(name).unapply(keep_mine=form.keep_mine), if_nothing)


@routes.post("/api/s/{id}/undo")
@action(Undo)
async def undo(context: ConsoleContext, name: str, form: Undo) -> ActionOutcome:
    whose = "session" if form.all_runs else "run"
    if_nothing = f"Nothing to undo: the {whose}'s change is empty, or already gone."
    try:
        return await _report_change(context.session(name).undo(**structs.asdict(form)), if_nothing)
    except NeedsConfirmation as error:
        return {
            "confirm": f"{error.cause}\nTake them back too? Edits only leaves them as they are.",
            "adding": {"all": True},
            "instead": {"label": "Edits only", "adding": {"edits_only": True}},
        }


def _choice_of_sides(conflict: Conflict) -> ActionOutcome:
    """Ask whose version of the conflicting files should win."""
    question = f"{conflict.cause}\nKeep your side of each, and take the rest?"
    choice: ActionOutcome = {"confirm": question, "adding": {"keep_mine": True}}
    if conflict.offers("replace_mine"):
        choice["confirm"] += (
            " Replace mine makes those files as they were before the run, and Bring back returns your version."
        )
        choice["instead"] = {"label": "Replace mine", "adding": {"replace_mine": True}}
    return choice


async def _report_change(changing: Awaitable[ChangeOperation], if_nothing: str) -> ActionOutcome:
    """Wait for an apply, unapply or undo, and say what it did. `if_nothing` is said if it found nothing to do."""
    try:
        change = await changing
    except Conflict as conflict:
        if not conflict.offers("keep_mine"):
            raise
        return _choice_of_sides(conflict)
    if change.files:
        committed = f", committed as {change.commit[:12]}" if change.commit else ""
        summary = f"{_ACTION_WORDS[change.action]}: {count(len(change.files), 'file')}{committed}."
    elif change.commit:
        summary = f"Nothing new to apply. What was applied is committed as {change.commit[:12]}."
    elif change.action == "redone":
        summary = "Nothing to bring back: the change is there already."
    else:
        summary = if_nothing
    notes = [next_steps.for_console(note, change.advice) for note in change.notes]
    return {"say": " ".join((summary, *notes)), "stays": bool(change.notes)}
