"""Implements the tools of `outrider-witness`, which explain the guard to an agent and need no daemon."""

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import Any

from outrider.core import states
from outrider.core.errors import UnknownEntry, UsageError
from outrider.core.replies import Result
from outrider.core.wording import command, duration, one_line
from outrider.frontends.tools.replies.text import lines
from outrider.frontends.tools.tool import Effect, Param, Tool, ToolCaller, ToolReply
from outrider.guard import dialects, exceptions, holds, hook_events
from outrider.guard.entry.tool_calls import from_call
from outrider.guard.policy import policy_for
from outrider.guard.record import conversations, reading
from outrider.guard.record.store import Record

INSTRUCTIONS = (
    "Outrider's guard judges each of your tool calls. Ask check_call before a call that may be risky,"
    " explain_refusal after one was refused, and who_is_working before wide edits. Only the user can approve."
)
_GATE_OF = {"shell": hook_events.SHELL_GATE, "mcp": hook_events.MCP_GATE}
_OUTCOMES = {
    "allow": "allowed",
    "warn": "allowed, and flagged",
    "hold": "held for a decision",
    "block": "refused",
}
_ACTIVE_S = 900
_MAX_NAMED_EDITS = 5


async def with_record(caller: ToolCaller, job: Callable[[Record], str]) -> ToolReply:
    """Reply with the text that `job` makes from the guard's record, which is opened in a thread."""

    def work() -> str:
        with Record(caller.client.pool.home, wait_s=10) as record:
            return job(record)

    return ToolReply(await asyncio.to_thread(work))


async def _check_call(caller: ToolCaller, tool: str = "shell", cwd: str = "", **details: str) -> ToolReply:
    required = {"shell": "command", "mcp": "mcp_tool"}.get(tool, "path")
    if required not in details:
        raise UsageError(f"{required} is required for tool={tool!r}.")
    server, _, name = details.get("mcp_tool", "").rpartition("/")
    arguments = {**details, "server": server, "name": name}
    event = dialects.event_for(_GATE_OF.get(tool, hook_events.TOOL_GATE))
    entry = await asyncio.to_thread(from_call, tool, arguments, cwd, caller.folder, event=event)
    verdict = policy_for(caller.client.pool.home, entry).decide(entry)
    return ToolReply(
        lines(
            f"{verdict.action}: by the rules, this call would be {_OUTCOMES[verdict.action]}. Nothing was run.",
            _format_grounds(verdict.fields()),
            *(f"warning: {problem}" for problem in verdict.problems),
            "The run mode, /safely or an exception can change the real verdict.",
        )
    )


async def _explain_refusal(caller: ToolCaller, id: str | None = None) -> ToolReply:
    def explain(record: Record) -> str:
        entry = reading.entry(record, id or _last_refusal(record, caller.folder))
        if not entry["verdict"]:
            return f"{entry['id']} is an event ({entry['event']}), not a decision."
        return lines(
            f"decision {entry['id']}, {_ago(entry)}: the call was {_OUTCOMES[entry['verdict']]}.",
            f"call: {entry['tool']} {entry['title'] or '(expired)'}",
            _format_grounds(entry["verdict_details"] or {"rule": entry["rule"]}),
            (entry["notes"] or {}).get("remark"),
            *map(_format_related_entry, entry["related"]),
        )

    return await with_record(caller, explain)


async def _request_exception(caller: ToolCaller, id: str, reason: str) -> ToolReply:
    def file_request(record: Record) -> str:
        stopped = holds.find(record, id)
        exceptions.request(record, stopped, reason)
        return (
            "The request is filed, and nothing is allowed yet. Tell the user that they can grant it with"
            f" `{command('guard', 'approve', stopped.id)}`. Do not run that yourself, nor retry until they have."
        )

    return await with_record(caller, file_request)


def _format_related_entry(entry: dict[str, Any]) -> str:
    return f"{_ago(entry)}: {entry['event']} {entry['verdict'] or entry['title']}"


async def _who_is_working(caller: ToolCaller) -> ToolReply:
    runs = await caller.client.list(status=states.RUNNING, repo=caller.folder)

    def describe(record: Record) -> str:
        delegated = [run.conversation for run in runs if run.conversation]
        agents = [*map(_format_delegated_run, runs), *_format_active_chats(record, caller.folder, delegated)]
        if not agents:
            return f"No agent has been seen in {caller.folder} in the last {_ACTIVE_S // 60} minutes."
        note = "Cursor does not say who is asking, so one of these may be you."
        return lines(f"In {caller.folder}:", *agents, note)

    return await with_record(caller, describe)


def _format_delegated_run(run: Result) -> str:
    worktree = ", in a worktree of its own" if run.worktree else ""
    edited = _format_edits([file.path for file in run.files or ()])
    return f"delegated session {run.session!r}: running on {run.runtime}, mode {run.mode}{worktree}{edited}"


def _format_active_chats(record: Record, folder: str, delegated: list[str]) -> Iterator[str]:
    """Yield a line for each conversation that was active lately, less the `delegated` ones."""
    since = time.time() - _ACTIVE_S
    edit_event = dialects.event_for(hook_events.FILE_EDIT)
    for chat in conversations.recent(record, folder=folder, since=since, delegated=delegated):
        edits = reading.log(record, conversation=chat["id"], event=edit_event, since=since)
        edited = _format_edits([edit["title"] for edit in edits])
        yield (
            f"conversation {chat['id']} {chat['session']!r}: {chat['status']},"
            f" active {duration(chat['last_activity_s'])} ago{edited}"
        )


def _format_edits(paths: list[str]) -> str:
    shown = [one_line(path, 200) for path in dict.fromkeys(paths) if path]
    if not shown:
        return ""
    more = " and more" if len(shown) > _MAX_NAMED_EDITS else ""
    return f"; edited {', '.join(shown[:_MAX_NAMED_EDITS])}{more}"


def _last_refusal(record: Record, folder: str) -> str:
    here = conversations.workspaces_of(record, folder)
    for entry in reading.log(record, workspaces=here, verdicts=("block", "hold"), limit=1):
        return str(entry["id"])
    raise UnknownEntry("No call has been refused in this workspace.")


def _format_grounds(verdict: dict[str, Any]) -> str:
    labels = {
        "rule": "rule",
        "reason": "reason",
        "subject": "found",
        "decider": "decided by",
        "safe_way": "safe way",
    }
    return lines(*(f"{label}: {verdict[name]}" for name, label in labels.items() if verdict.get(name)))


def _ago(entry: dict[str, Any]) -> str:
    return f"{duration(max(time.time() - entry['ts'], 0))} ago"


TOOLS = (
    Tool(
        "check_call",
        "Whether the guard would allow a call, and the safe way if not. Runs nothing.",
        _check_call,
        (
            Param("tool", "Default shell", choices=("shell", "read", "write", "delete", "grep", "mcp")),
            Param("command", "For shell"),
            Param("path", "For the file tools"),
            Param("mcp_tool", "For mcp: SERVER/TOOL"),
            Param("cwd", "Default: the workspace"),
        ),
    ),
    Tool(
        "explain_refusal",
        "Why a call was refused or held, and what has been decided about it since.",
        _explain_refusal,
        (Param("id", "The decision id. Default: the last refusal in this workspace"),),
    ),
    Tool(
        "request_exception",
        "Ask the user for an exception to the rule that stopped a call. It allows nothing until they approve.",
        _request_exception,
        (Param("id", "The decision id", required=True), Param("reason", "Why it is needed", required=True)),
        effect=Effect.STORES,
    ),
    Tool(
        "who_is_working",
        "The agents at work in this repository, and the files they have edited.",
        _who_is_working,
        (),
    ),
)
