"""A session's change: its diff a block at a time, comments on it, and applying or undoing it."""

import asyncio
import hashlib
from collections.abc import Awaitable
from typing import Any, Literal

from aiohttp import web
from msgspec import Struct, structs

from outrider.core.errors import Conflict, NeedsConfirmation, UsageError
from outrider.core.replies import ChangeOperation
from outrider.core.wording import count, one_line
from outrider.frontends.console import next_steps, patches
from outrider.frontends.console.context import ConsoleContext
from outrider.frontends.console.patches import PatchFile
from outrider.frontends.console.rendering import render
from outrider.frontends.console.responses import Message, action, number, view
from outrider.frontends.console.views.session import handle, standing

routes = web.RouteTableDef()

FILES = 2000
_KEPT_DIFFS = 6
_MOVED = {"applied": "Applied", "unapplied": "Unapplied", "undone": "Undone", "redone": "Brought back"}


class Comment(Struct):
    path: str
    side: Literal["old", "new"]
    line: int
    code: str
    text: str


class Comments(Struct):
    comments: list[Comment]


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


@routes.get("/api/s/{id}/review")
@view
async def review(desk: ConsoleContext, request: web.Request) -> str:
    name, whole, split = request.match_info["id"], "all" in request.query, "split" in request.query
    about, change = await asyncio.gather(standing(desk, name), handle(desk, name).changes(all=whole))

    digest = hashlib.sha256(change.patch).hexdigest()[:32]
    files = desk.diffs.pop(digest, None)
    desk.diffs[digest] = files = files or patches.parse(change.patch.decode(errors="replace"))
    while len(desk.diffs) > _KEPT_DIFFS:
        desk.diffs.popitem(last=False)
    patched = {file.path for file in files}
    return await asyncio.to_thread(
        render,
        "review.html",
        **about,
        reviewing=True,
        whole=whole,
        split=split,
        digest=digest,
        files=files,
        most=FILES,
        tree=_tree(files[:FILES]),
        untold=[file for file in change.files if file.path not in patched and file.added is None],
        notes=[next_steps.for_console(note, change.advice) for note in change.notes],
        block_rows=patches.BLOCK_ROWS,
    )


def _tree(files: list[PatchFile]) -> dict[str, Any]:
    """Folders, whose names end in a slash, hold more of the same; a file's name leads to its number."""
    top: dict[str, Any] = {}
    for place, file in enumerate(files):
        *folders, name = file.path.split("/", 30)
        level = top
        for folder in folders:
            level = level.setdefault(f"{folder}/", {})
        level[name] = place
    return _folded(top)


def _folded(level: dict[str, Any]) -> dict[str, Any]:
    """With a folder that holds only another on one line."""
    folded = {}
    for name, below in level.items():
        while isinstance(below, dict) and len(below) == 1 and isinstance(next(iter(below.values())), dict):
            ((inner, below),) = below.items()
            name += inner
        folded[name] = _folded(below) if isinstance(below, dict) else below
    return folded


@routes.get("/api/diff/{digest}/{file}/{block}")
@view
async def block(desk: ConsoleContext, request: web.Request) -> str:
    files, place = desk.diffs.get(request.match_info["digest"], []), number(request, "file") or 0
    if place >= len(files):
        raise UsageError("This diff is no longer at hand.", "Reload the page.")
    values = {"file": files[place], "block": number(request, "block"), "split": "split" in request.query}
    return await asyncio.to_thread(render, "rows.html", **values)


@routes.post("/api/s/{id}/comments")
@action(Comments)
async def comments(desk: ConsoleContext, name: str, form: Comments) -> Message:
    if not form.comments:
        raise UsageError("There are no comments to send.", "Click a line's number to write one.")
    ordered = sorted(form.comments, key=lambda comment: (comment.path, comment.line))
    message = "\n\n".join(("Please address these review comments on your change.", *map(_told, ordered)))
    run = await handle(desk, name).send(message, queue=True)
    taken = "Queued" if run.known["delivery"] == "queued" else "Sent"
    return {"say": f"{taken} {count(len(ordered), 'comment')}.", "go": f"/s/{name}"}


def _told(comment: Comment) -> str:
    where = f"line {comment.line}" if comment.side == "new" else f"removed line {comment.line}"
    return f"{comment.path}, {where}:\n> {one_line(comment.code, 300)}\n\n{comment.text.strip()}"


@routes.post("/api/s/{id}/apply")
@action(Apply)
async def apply(desk: ConsoleContext, name: str, form: Apply) -> Message:
    nothing = "Nothing to apply: you have it all."
    if form.commit:
        nothing += " No commit was made."
    try:
        return await _moved(handle(desk, name).apply(**structs.asdict(form)), nothing)
    except NeedsConfirmation as doubt:
        if not doubt.offers("force"):
            raise
        return {"confirm": f"{doubt.cause}\nCommit it all the same?", "adding": {"force": True}}


@routes.post("/api/s/{id}/unapply")
@action(Unapply)
async def unapply(desk: ConsoleContext, name: str, form: Unapply) -> Message:
    nothing = "Nothing to unapply: your tree holds nothing that an apply of this session brought."
    return await _moved(handle(desk, name).unapply(keep_mine=form.keep_mine), nothing)


@routes.post("/api/s/{id}/undo")
@action(Undo)
async def undo(desk: ConsoleContext, name: str, form: Undo) -> Message:
    whose = "session" if form.all_runs else "run"
    nothing = f"Nothing to undo: the {whose}'s change is empty, or already gone."
    try:
        return await _moved(handle(desk, name).undo(**structs.asdict(form)), nothing)
    except NeedsConfirmation as doubt:
        return {
            "confirm": f"{doubt.cause}\nTake them back too? Edits only leaves them as they are.",
            "adding": {"all": True},
            "instead": {"label": "Edits only", "adding": {"edits_only": True}},
        }


def _choice_of_sides(conflict: Conflict) -> Message:
    question = f"{conflict.cause}\nKeep your side of each, and take the rest?"
    choice: Message = {"confirm": question, "adding": {"keep_mine": True}}
    if conflict.offers("replace_mine"):
        choice["confirm"] += (
            " Replace mine makes those files as they were before the run, and Bring back returns your version."
        )
        choice["instead"] = {"label": "Replace mine", "adding": {"replace_mine": True}}
    return choice


async def _moved(moving: Awaitable[ChangeOperation], otherwise: str) -> Message:
    try:
        move = await moving
    except Conflict as conflict:
        if not conflict.offers("keep_mine"):
            raise
        return _choice_of_sides(conflict)
    if move.files:
        committed = f", committed as {move.commit[:12]}" if move.commit else ""
        said = f"{_MOVED[move.action]}: {count(len(move.files), 'file')}{committed}."
    elif move.commit:
        said = f"Nothing new to apply. What was applied is committed as {move.commit[:12]}."
    elif move.action == "redone":
        said = "Nothing to bring back: the change is there already."
    else:
        said = otherwise
    notes = [next_steps.for_console(note, move.advice) for note in move.notes]
    return {"say": " ".join((said, *notes)), "stays": bool(move.notes)}
