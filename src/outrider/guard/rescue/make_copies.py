"""Copies what a call would destroy, at its gate. All of this blocks."""

from __future__ import annotations

import os
from contextlib import suppress

from outrider.core.errors import OutriderError
from outrider.guard.decide import judge
from outrider.guard.entry import dangers, disk
from outrider.guard.entry.blob_ids import blob_id, content_of
from outrider.guard.entry.checkouts import checkout_of
from outrider.guard.entry.paths import within
from outrider.guard.judged_call import JudgedCall
from outrider.guard.own_edits import forecast
from outrider.guard.rescue.endangered_files import BEYOND_RESCUE, EndangeredFile, Survey
from outrider.guard.rescue.storage import RescueStore

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.rescue.storage import SavedFile


FROM_GIT = "git"  # Expected in place of a file that git will check out.
_NAMED_PROGRAMS = 4
_PROGRAM_CHARS = 40


def before_verdict(call: JudgedCall) -> None:
    """If the rules let the call pass, copy its loss. If that cannot be done, have them judge it again."""
    try:
        with disk.seen_from(call.entry.sandbox):
            survey = Survey(call.entry, outside=not call.stops)
            obstacle = survey.excess
            if not (obstacle or call.stops):
                obstacle = _copy(call, survey)
    except (OSError, OutriderError) as error:
        obstacle = f"no copy can be made: {getattr(error, 'cause', error)}"
    if obstacle:
        call.entry.add_effect(BEYOND_RESCUE, obstacle)
        judge(call, refresh=False)
    call.is_rescued = not (obstacle or call.stops)


def after_verdict(call: JudgedCall) -> None:
    """If a person, an exception or an `allow` rule has let the call pass, copy what can be, as it is by now."""
    if call.is_rescued or not call.passes:
        return
    with suppress(OSError, OutriderError), disk.seen_from(call.entry.sandbox):
        _copy(call, Survey(call.entry, outside=True))


def _copy(call: JudgedCall, survey: Survey) -> str:
    """Copy the survey's files. Returns, in words, a sure loss that could not be copied."""
    if not survey.files:
        return ""
    from outrider.host.content_store.store import ContentStore  # Slow to load, and most calls copy nothing.

    entry = call.entry
    obstacle = ""
    checkout = checkout_of(os.path.realpath(entry.workspace)) if entry.workspace else None
    store = ContentStore.of(call.home, checkout.top if checkout else entry.workspace)
    saved: list[SavedFile] = []
    with store.in_use():
        for file in survey.files:
            try:
                content_id = store.add_file(file.path)
                saved.append({**_describe_file(file), "content": content_id, **_expected_content(call, file)})
            except FileNotFoundError:
                continue
            except PermissionError:
                if file.sure:
                    obstacle = f"{file.path}, which cannot be read"
        if saved:
            about = {
                "workspace": entry.workspace,
                "run": call.run,
                "call": _describe_call(call),
                "decision": call.id,
                "deleted": any(file.sure and file.target.deleted for file in survey.files),
            }
            turn = f"{entry.conversation} {call.run or call.payload.turn()}"
            RescueStore(call.home).add(store, [*saved, *map(_describe_file, survey.folders)], turn, about)
    return obstacle


def _describe_file(file: EndangeredFile) -> SavedFile:
    return {"path": file.path, "mode": file.mode, "size": file.size}


def _expected_content(call: JudgedCall, file: EndangeredFile) -> dict[str, str]:
    """Return what the call will leave in the file's place, where that is known. Restoring may replace just that."""
    entry = call.entry
    source = file.target.replacement
    # What was moved there is nowhere else, so restoring must leave it.
    is_moved = any(danger.kind == dangers.MOVE and within(source, danger.path) for danger in entry.dangers)
    if file.target.deleted or is_moved:
        return {}
    if any(danger.kind == dangers.GIT_RESET for danger in entry.dangers):
        return {"expected": FROM_GIT}
    if source:
        after = content_of(source)
    elif entry.tool != "Shell" or file.path in entry.dictated or file.path in entry.substituted:
        before = content_of(file.path)
        after = None if before is None else forecast(entry, file.path, before, call.payload.arguments())
    else:
        return {}
    return {} if after is None else {"expected": blob_id(after)}


def _describe_call(call: JudgedCall) -> str:
    """Name the tool, or the programs. Arguments may hold secrets, and the record has them without."""
    programs = dict.fromkeys(command.program[:_PROGRAM_CHARS] for command in call.entry.commands)
    return call.redacted(", ".join(list(programs)[:_NAMED_PROGRAMS]) or call.entry.tool)
