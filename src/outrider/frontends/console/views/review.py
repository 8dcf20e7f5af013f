"""Serves the review of a session's change: its diff, a block at a time, and the comments on it."""

import asyncio
import hashlib
from typing import Any, Literal

from aiohttp import web
from msgspec import Struct

from outrider.core.errors import UsageError
from outrider.core.wording import count, one_line
from outrider.frontends.console import next_steps, patches
from outrider.frontends.console.context import ConsoleContext
from outrider.frontends.console.patches import PatchFile
from outrider.frontends.console.rendering import render
from outrider.frontends.console.responses import ActionOutcome, action, number_param, view
from outrider.frontends.console.views.session import session_values

routes = web.RouteTableDef()

_MAX_FILES = 2000
_MAX_CACHED_DIFFS = 6
_MAX_TREE_DEPTH = 30

# A folder's name ends in a slash, and leads to another tree. A file's name leads to its index in the diff.
FileTree = dict[str, Any]


class Comment(Struct):
    """What the user wrote about one line of the diff. `code` is that line's text."""

    path: str
    side: Literal["old", "new"]
    line: int
    code: str
    text: str


class Comments(Struct):
    comments: list[Comment]


@routes.get("/api/s/{id}/review")
@view
async def review(context: ConsoleContext, request: web.Request) -> str:
    name = request.match_info["id"]
    all_runs = "all" in request.query
    values, change = await asyncio.gather(
        session_values(context, name), context.session(name).changes(all=all_runs)
    )
    digest = hashlib.sha256(change.patch).hexdigest()[:32]
    files = _parse_and_cache(context, digest, change.patch)
    in_patch = {file.path for file in files}
    return await asyncio.to_thread(
        render,
        "review.html",
        **values,
        reviewing=True,
        all_runs=all_runs,
        split="split" in request.query,
        digest=digest,
        files=files,
        max_files=_MAX_FILES,
        tree=_file_tree(files[:_MAX_FILES]),
        files_without_text=[
            file for file in change.files if file.path not in in_patch and file.added is None
        ],
        notes=[next_steps.for_console(note, change.advice) for note in change.notes],
        block_rows=patches.BLOCK_ROWS,
    )


def _parse_and_cache(context: ConsoleContext, digest: str, patch: bytes) -> list[PatchFile]:
    """Parse a patch, and keep it for the requests that fetch its blocks."""
    cache = context.parsed_diffs
    if digest not in cache:
        cache[digest] = patches.parse(patch.decode(errors="replace"))
    cache.move_to_end(digest)
    while len(cache) > _MAX_CACHED_DIFFS:
        cache.popitem(last=False)
    return cache[digest]


def _file_tree(files: list[PatchFile]) -> FileTree:
    top: FileTree = {}
    for index, file in enumerate(files):
        *folders, name = file.path.split("/", _MAX_TREE_DEPTH)
        level = top
        for folder in folders:
            level = level.setdefault(f"{folder}/", {})
        level[name] = index
    return _join_lone_folders(top)


def _join_lone_folders(tree: FileTree) -> FileTree:
    """Make one entry, such as `a/b/`, of a folder that holds nothing but another folder."""
    joined = {}
    for name, content in tree.items():
        if name.endswith("/"):
            content = _join_lone_folders(content)
            first_name = next(iter(content))
            if len(content) == 1 and first_name.endswith("/"):
                name += first_name
                content = content[first_name]
        joined[name] = content
    return joined


@routes.get("/api/diff/{digest}/{file}/{block}")
@view
async def block(context: ConsoleContext, request: web.Request) -> str:
    files = context.parsed_diffs.get(request.match_info["digest"], [])
    index = number_param(request, "file") or 0
    if index >= len(files):
        raise UsageError("This diff is no longer at hand.", "Reload the page.")
    return await asyncio.to_thread(
        render,
        "diff_rows.html",
        file=files[index],
        block=number_param(request, "block"),
        split="split" in request.query,
    )


@routes.post("/api/s/{id}/comments")
@action(Comments)
async def comments(context: ConsoleContext, name: str, form: Comments) -> ActionOutcome:
    if not form.comments:
        raise UsageError("There are no comments to send.", "Click a line's number to write one.")
    ordered = sorted(form.comments, key=lambda comment: (comment.path, comment.line))
    paragraphs = ["Please address these review comments on your change.", *map(_format_comment, ordered)]
    run = await context.session(name).send("\n\n".join(paragraphs), queue=True)
    delivery = "Queued" if run.known.delivery == "queued" else "Sent"
    return {"say": f"{delivery} {count(len(ordered), 'comment')}.", "go": f"/s/{name}"}


def _format_comment(comment: Comment) -> str:
    where = f"line {comment.line}" if comment.side == "new" else f"removed line {comment.line}"
    return f"{comment.path}, {where}:\n> {one_line(comment.code, 300)}\n\n{comment.text.strip()}"
