"""Reads the conversations that hooks have reported, as plain values that JSON can hold."""

import json
import os
import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from outrider.core import replies, states
from outrider.core.wording import one_line
from outrider.guard import dialects, hook_events
from outrider.guard.policy import repository_top
from outrider.guard.record import reading
from outrider.guard.record.store import Record

RUNTIME = "editor"
# No hook says that Cursor has died, so a turn that is silent for this long is no longer called running.
QUIET_S = 300
UNKNOWN = "unknown"

_STATUS = f"iif(status = 'running' AND last_ms < (strftime('%s') - {QUIET_S}) * 1000, '{UNKNOWN}', status)"
_SELECT = f"""
    SELECT id, run, workspace, model, surface, first_ms, last_ms, {_STATUS}, entries, refused,
        (SELECT title FROM bodies WHERE seq = first_prompt), (SELECT title FROM bodies WHERE seq = last_reply)
    FROM conversations
"""
_CALL_GATES = (hook_events.TOOL_GATE, hook_events.SHELL_GATE, hook_events.MCP_GATE, hook_events.SUBAGENT_GATE)
_RESULTS = (hook_events.TOOL_RESULT, hook_events.TOOL_FAILURE, hook_events.REPEATED_RESULT)
_EDITS = (hook_events.FILE_EDIT, hook_events.COMPLETION_EDIT)


class Passage(NamedTuple):
    """What an entry says. `kind` is that of the same thing among a session's events."""

    kind: str
    text: str


class HookPairing:
    """Finds a call's second gate. Calls overlap, and that gate is not always told the call's id."""

    LOOK_BACK = 20  # How many entries may lie between the two gates.

    def __init__(self) -> None:
        self._first_gates: deque[tuple[str, str]] = deque(maxlen=self.LOOK_BACK)

    def is_second(self, head: Mapping[str, Any]) -> bool:
        """Ask this of each entry in turn."""
        call = head["conversation"], _subject(head)
        kind = dialects.kind_of(head["event"])
        if kind == hook_events.TOOL_GATE:
            self._first_gates.append(call)
        elif kind in hook_events.SECOND_GATES and call in self._first_gates:
            self._first_gates.remove(call)
            return True
        return False


class _ResultPairing:
    """Finds the call that a result belongs to. Neither every gate nor every report is told the call's id."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], int] = {}

    def call_of(self, head: Mapping[str, Any], *, is_second_gate: bool) -> int | None:
        """Return the seq of the first gate of the latest call like it. Ask this of each entry in turn."""
        subject = head["tool"], _subject(head)
        if head["verdict"] and not is_second_gate:
            self._latest[subject] = head["seq"]
        return self._latest.get(subject)


def _subject(head: Mapping[str, Any]) -> str:
    title = head["title"] or ""
    # Only the second gate names an MCP tool's server.
    return title.rpartition("/")[2] if head["tool"] == "MCP" else title


def recent(
    record: Record,
    *,
    folder: str | None = None,
    status: str | None = None,
    since: float | None = None,
    delegated: Collection[str] | None = (),
    offset: int = 0,
    limit: int = 50,
) -> list[replies.EditorChat]:
    """Return conversations, the last used first, each in the shape of a result.

    Those of Outrider's own runs are left out, with any that `delegated` names, unless that is None.
    """
    workspaces = json.dumps(workspaces_of(record, folder)) if folder else None
    left_out = None if delegated is None else json.dumps(list(delegated))
    where, values = reading.where_clause(
        {
            "workspace IN (SELECT value FROM json_each(?))": workspaces,
            f"{_STATUS} = ?": status,
            "last_ms >= ?": None if since is None else since * 1000,
            "run = '' AND id NOT IN (SELECT value FROM json_each(?))": left_out,
        }
    )
    query = f"{_SELECT} WHERE {where} ORDER BY last_ms DESC, id DESC LIMIT ? OFFSET ?"
    return [_result(row) for row in record.rows(query, (*values, limit, offset))]


def find(record: Record, name: str) -> replies.EditorChat:
    return _result(record.rows(f"{_SELECT} WHERE id = ?", (id_of(record, name),))[0])


def id_of(record: Record, name: str) -> str:
    """Return a conversation's id, from that id or its start."""
    return reading.complete_id(record, "SELECT id FROM conversations", name.strip(), "conversation")


def workspaces_of(record: Record, folder: str) -> list[str]:
    """Return the workspaces on record that are `folder`, or are in its repository, under any symlink."""
    top = repository_top(os.path.realpath(folder))
    known = (name for (name,) in record.rows("SELECT DISTINCT workspace FROM conversations") if name)
    return [name for name in {*known, folder, top} if repository_top(os.path.realpath(name)) == top]


def timeline(record: Record, conversation: str, after: int = 0) -> Iterator[dict[str, Any]]:
    """Yield the conversation's entries after that seq, oldest first, with bodies.

    Each has the `kind` and `text` of `passage`, and `again` if it is the second gate of a call.
    Its `call` is the same as that of its call's other entries.
    """
    gates = HookPairing()
    results = _ResultPairing()
    earlier = reading.log(record, conversation=conversation, before=after + 1, limit=HookPairing.LOOK_BACK)
    for head in reversed(earlier):
        results.call_of(head, is_second_gate=gates.is_second(head))
    for page in reading.pages(record, after, "conversation = ?", (conversation,)):
        for head, body in page:
            stored = reading.with_body(head, body)
            kind, text = passage(stored)
            again = gates.is_second(head)
            call = results.call_of(head, is_second_gate=again)
            yield {**stored, "kind": kind, "text": text, "again": again, "call": call}


def passage(stored: dict[str, Any]) -> Passage:
    """Return what an entry says. That of a prompt, a reply or a thought needs its body."""
    kind = dialects.kind_of(stored["event"])
    title = stored["title"] or ""
    if kind == hook_events.PROMPT:
        return Passage("prompt", dialects.stored_payload(stored).prompt())
    if kind == hook_events.REPLY:
        return Passage("content", dialects.stored_payload(stored).agent_text())
    if kind == hook_events.THOUGHT:
        return Passage("reasoning", dialects.stored_payload(stored).agent_text())
    if kind in _CALL_GATES or stored["verdict"]:
        judged = stored.get("entry") or {}
        return Passage("tool_use", judged.get("command") or title)
    if kind in _EDITS:
        return Passage("file_diff", title)
    return Passage("tool_result" if kind in _RESULTS else "lifecycle", title)


def _result(row: Sequence[Any]) -> replies.EditorChat:
    name, run, workspace, model, surface, first_ms, last_ms, status, entries, refused, task, reply = row
    return replies.EditorChat(
        session=one_line(task, 60) if task else f"Conversation {name[:8]}",
        run=run or None,
        status=status,
        runtime=RUNTIME,
        repo=workspace,
        summary=reply,
        error=None,
        elapsed_s=None if status == states.CREATED else max(last_ms - first_ms, 0) / 1000,
        last_activity_s=round(max(time.time() - last_ms / 1000, 0), 3),
        events=entries,
        files=None,
        ignored_files=None,
        refused=refused,
        usage=replies.Usage(input_tokens=None, output_tokens=None),
        checks=[],
        guard=None,
        sandbox=states.SANDBOX_OFF,
        branch=None,
        pr_url=None,
        waiting=None,
        id=name,
        conversation=name,
        created=first_ms / 1000,
        task=task,
        model=model or None,
        surface=surface or None,
    )
