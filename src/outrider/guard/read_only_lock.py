"""`/safely` locks a conversation to read-only tools, for good.

A lock is a file and not a row, so that trouble with the record cannot lift it.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress

from outrider.core.errors import StoreError
from outrider.guard.entry import Entry
from outrider.guard.record import chain
from outrider.host.files import read_if_there, write_whole
from outrider.host.paths import Home, private_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.hook_dialect import HookPayload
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
_RECENT_S = 12 * 3600


def is_read_only(entry: Entry) -> bool:
    return entry.tool.lower().replace("_", "") in _READ_ONLY and not (entry.writes or entry.deletes)


def is_asked_for(payload: HookPayload) -> bool:
    """Whether a prompt asks for the lock. Cursor may show the typed name or the skill's text, so either counts."""
    prompt = payload.prompt().lower()
    is_typed = "/safely" in prompt and any(word.rstrip(".,:;!") == "/safely" for word in prompt.split())
    return is_typed or _MARKER in prompt or "/skills/safely/SKILL.md" in payload.attachments()


def lock(record: Record, entry: Entry) -> str:
    """Lock the entry's conversation. If that fails, return why the prompt must be stopped.

    Else the user would believe in a lock that is not there.
    """
    path = _path(record.home, entry.conversation)
    is_new = not os.path.exists(path)
    try:
        if not entry.conversation:
            raise StoreError("Cursor did not say which conversation this is.", "Start a new chat.")
        private_folder(os.path.dirname(path))
        write_whole(path, entry.workspace.encode())
    except StoreError as error:
        return f"Outrider could not lock this conversation, so the prompt was not sent. {error}"
    if is_new:
        with suppress(StoreError):
            record.act("safely", conversation=entry.conversation, workspace=entry.workspace)
    return ""


def is_locked(home: Home, entry: Entry, payload: HookPayload) -> bool:
    """Whether the call's conversation is locked, or the one that started it."""
    names = [name for name in (entry.conversation, *payload.parent_conversations()) if name]
    if names:
        return any(os.path.exists(_path(home, name)) for name in names)
    # Cursor sometimes sends no id. Then the call may be from any conversation lately locked there.
    return any(_is_recent_lock_in(entry.workspace, path) for path in locks(home))


def _is_recent_lock_in(workspace: str, path: str) -> bool:
    if time.time() - os.path.getmtime(path) >= _RECENT_S:
        return False
    return not workspace or read_if_there(path) == workspace.encode()


def locks(home: Home) -> list[str]:
    """Return the path of each lock."""
    folder = os.path.dirname(_path(home, ""))
    return [os.path.join(folder, name) for name in os.listdir(folder)] if os.path.isdir(folder) else []


def _path(home: Home, conversation: str) -> str:
    return os.path.join(home.state, "safely", chain.digest(conversation.encode()))
