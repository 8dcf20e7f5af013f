"""`/safely` locks a conversation to read-only tools, for good.

A lock is a file and not a row, so that trouble with the record cannot lift it.
"""

from __future__ import annotations

import os
import time

from outrider.core.errors import StoreError
from outrider.guard.entry import Entry, clean
from outrider.guard.record import chain
from outrider.host.files import read_if_there, write_whole
from outrider.host.paths import Home, private_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from outrider.guard.decide import JudgedCall
    from outrider.guard.record.store import Record

_MARKER = "[outrider:safely]"
# Names vary by model and build, so what is not listed counts as writing.
_READ_ONLY = frozenset(
    (
        *("read", "grep", "list", "readlints", "listmcpresources"),
        *("semsearch", "semanticsearch", "codebasesearch"),
        *("readtodos", "updatetodos", "todowrite", "askquestion", "think"),
    )
)
_NAMELESS_S = 12 * 3600


def is_read_only(entry: Entry) -> bool:
    return entry.tool.lower().replace("_", "") in _READ_ONLY and not (entry.writes or entry.deletes)


def is_asked_for(fields: Mapping[str, object]) -> bool:
    """Whether Cursor shows the typed name or the skill's text is unknown, so either counts."""
    prompt, attachments = clean(fields.get("prompt")).lower(), fields.get("attachments")
    return (
        _MARKER in prompt
        or ("/safely" in prompt and "/safely" in (word.rstrip(".,:;!") for word in prompt.split()))
        or "/skills/safely/SKILL.md" in str(attachments)
    )


def lock(record: Record, case: JudgedCall) -> None:
    """If that fails, the prompt is stopped: the user would believe in a lock that is not there."""
    entry, home = case.entry, record.home
    try:
        if not entry.conversation:
            raise StoreError("Cursor did not say which conversation this is.", "Start a new chat.")
        fresh = not os.path.exists(path := _path(home, entry.conversation))
        private_folder(os.path.dirname(path))
        write_whole(path, entry.workspace.encode())
    except StoreError as error:
        case.remark = f"Outrider could not lock this conversation, so the prompt was not sent. {error}"
        return
    try:
        if fresh:
            record.act("safely", conversation=entry.conversation, workspace=entry.workspace)
    except StoreError:
        return


def is_locked(home: Home, entry: Entry, fields: Mapping[str, object]) -> bool:
    names = (
        entry.conversation,
        *(clean(fields.get(key)) for key in ("parent_conversation_id", "parent_agent_id")),
    )
    if any(names):
        return any(os.path.exists(_path(home, name)) for name in names if name)
    # Cursor sometimes sends no id. Then the call may be from any conversation lately locked there.
    return any(
        time.time() - os.path.getmtime(path) < _NAMELESS_S
        and (not entry.workspace or read_if_there(path) == entry.workspace.encode())
        for path in locks(home)
    )


def locks(home: Home) -> list[str]:
    folder = os.path.dirname(_path(home, ""))
    return [os.path.join(folder, name) for name in os.listdir(folder)] if os.path.isdir(folder) else []


def _path(home: Home, conversation: str) -> str:
    return os.path.join(home.state, "safely", chain.digest(conversation.encode()))
