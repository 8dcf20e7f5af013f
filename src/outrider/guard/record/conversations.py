"""The conversations that hooks have told of, as plain values that JSON can hold."""

import json
import os
import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from outrider.core import states
from outrider.core.wording import one_line
from outrider.guard.entry import clean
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
_SAID = {
    "beforeSubmitPrompt": ("prompt", "prompt"),
    "afterAgentResponse": ("content", "text"),
    "afterAgentThought": ("reasoning", "text"),
}
_CALLS = ("preToolUse", "beforeShellExecution", "beforeMCPExecution", "subagentStart")
_SECOND_GATES = ("beforeShellExecution", "beforeMCPExecution", "beforeReadFile")


class HookPairing:
    """One call meets two gates. Calls overlap, and the second gate is not always told the call's id."""

    APART = 20  # How many entries are looked back over.

    def __init__(self) -> None:
        self._passed: deque[tuple[str, str]] = deque(maxlen=self.APART)

    def is_second(self, head: Mapping[str, Any]) -> bool:
        """To be asked of each entry in turn."""
        call = head["conversation"], _subject(head)
        if head["event"] == "preToolUse":
            self._passed.append(call)
        elif head["event"] in _SECOND_GATES and call in self._passed:
            self._passed.remove(call)
            return True
        return False


class Pairs:
    """Which call a result belongs to. Neither every gate nor every report is told the call's id."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], int] = {}

    def call_of(self, head: Mapping[str, Any], *, is_second_gate: bool) -> int | None:
        """To be asked of each entry in turn. The seq of the first gate of the latest call like it."""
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
) -> list[dict[str, Any]]:
    """The last used first, each in the shape of a result.

    Those of Outrider's own runs are left out, with any that `delegated` names, unless that is None.
    """
    where, values = reading.given(
        {
            "workspace IN (SELECT value FROM json_each(?))": folder
            and json.dumps(workspaces_of(record, folder)),
            f"{_STATUS} = ?": status,
            "last_ms >= ?": since and since * 1000,
            "run = '' AND id NOT IN (SELECT value FROM json_each(?))": (
                None if delegated is None else json.dumps(list(delegated))
            ),
        }
    )
    query = f"{_SELECT} WHERE {where} ORDER BY last_ms DESC, id DESC LIMIT ? OFFSET ?"
    return [_result(row) for row in record.rows(query, (*values, limit, offset))]


def find(record: Record, name: str) -> dict[str, Any]:
    return _result(record.rows(f"{_SELECT} WHERE id = ?", (id_of(record, name),))[0])


def id_of(record: Record, name: str) -> str:
    """Cursor's id for a conversation, from that or its start."""
    return reading.complete(record, "SELECT id FROM conversations", name.strip(), "conversation")


def workspaces_of(record: Record, folder: str) -> list[str]:
    """The workspaces on record that are `folder`, or are in its repository, under any symlink."""
    top = repository_top(os.path.realpath(folder))
    known = (name for (name,) in record.rows("SELECT DISTINCT workspace FROM conversations") if name)
    return [name for name in {*known, folder, top} if repository_top(os.path.realpath(name)) == top]


def timeline(record: Record, conversation: str, after: int = 0) -> Iterator[dict[str, Any]]:
    """Its entries after that seq, oldest first, with bodies.

    Each has the `kind` and `text` of `passage`, and `again` if it is the second gate of a call.
    Its `call` is the same as that of its call's other entries.
    """
    gates, pairs = HookPairing(), Pairs()
    for head in reversed(
        reading.log(record, conversation=conversation, before=after + 1, limit=HookPairing.APART)
    ):
        pairs.call_of(head, is_second_gate=gates.is_second(head))
    for page in reading.pages(record, after, "conversation = ?", (conversation,)):
        for head, body in page:
            found = reading.opened(head, body)
            kind, text = passage(found)
            again = gates.is_second(head)
            call = pairs.call_of(head, is_second_gate=again)
            yield {**found, "kind": kind, "text": text, "again": again, "call": call}


def passage(found: dict[str, Any]) -> tuple[str, str]:
    """An entry's kind, in the words of a session's events, and what it says."""
    event, title = found["event"], found["title"] or ""
    if event in _SAID:
        kind, key = _SAID[event]
        return kind, clean((found["payload"] or {}).get(key))
    if event in _CALLS or found["verdict"]:
        return "tool_use", (found.get("entry") or {}).get("command") or title
    if event.endswith("FileEdit"):
        return "file_diff", title
    return "tool_result" if event.startswith(("post", "after")) else "lifecycle", title


def _result(row: Sequence[Any]) -> dict[str, Any]:
    name, run, workspace, model, surface, first_ms, last_ms, status, entries, refused, task, reply = row
    return {
        "session": one_line(task, 60) if task else f"Conversation {name[:8]}",
        "run": run or None,
        "status": status,
        "runtime": RUNTIME,
        "repo": workspace,
        "summary": reply,
        "error": None,
        "elapsed_s": None if status == states.CREATED else max(last_ms - first_ms, 0) / 1000,
        "last_activity_s": round(max(time.time() - last_ms / 1000, 0), 3),
        "events": entries,
        "files": None,
        "ignored_files": None,
        "refused": refused,
        "usage": {"input_tokens": None, "output_tokens": None},
        "checks": [],
        **dict.fromkeys(("guard", "branch", "pr_url", "waiting")),
        "id": name,
        "conversation": name,
        "created": first_ms / 1000,
        "task": task,
        "model": model or None,
        "surface": surface or None,
    }
