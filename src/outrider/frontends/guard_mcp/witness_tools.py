"""The tools of `outrider-witness`. They need no daemon, as the guard needs none."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from outrider.core import states
from outrider.core.errors import UnknownEntry, UsageError
from outrider.core.wording import command, duration, one_line
from outrider.frontends.tools.replies.text import lines
from outrider.frontends.tools.tool import Caller, Param, Reply, Tool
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
_EDITS = 5


async def with_record(caller: Caller, job: Callable[[Record], str]) -> Reply:
    def work() -> str:
        with Record(caller.client.pool.home, wait_s=10) as record:
            return job(record)

    return Reply(await asyncio.to_thread(work))


async def _check(caller: Caller, tool: str = "shell", cwd: str = "", **given: str) -> Reply:
    needed = {"shell": "command", "mcp": "mcp_tool"}.get(tool, "path")
    if needed not in given:
        raise UsageError(f"{needed} is required for tool={tool!r}.")
    server, _, name = given.get("mcp_tool", "").rpartition("/")
    arguments = {**given, "server": server, "name": name}
    event = dialects.event_for(_GATE_OF.get(tool, hook_events.TOOL_GATE))
    entry = await asyncio.to_thread(from_call, tool, arguments, cwd, caller.folder, event=event)
    verdict = policy_for(caller.client.pool.home, entry).decide(entry)
    return Reply(
        lines(
            f"{verdict.action}: by the rules, this call would be {_OUTCOMES[verdict.action]}. Nothing was run.",
            _grounds(verdict.fields()),
            *(f"warning: {problem}" for problem in verdict.problems),
            "The run mode, /safely or an exception can change the real verdict.",
        )
    )


async def _explain(caller: Caller, id: str | None = None) -> Reply:
    def explained(record: Record) -> str:
        found = reading.entry(record, id or _last_refusal(record, caller.folder))
        if not found["verdict"]:
            return f"{found['id']} is an event ({found['event']}), not a decision."
        return lines(
            f"decision {found['id']}, {_ago(found)}: the call was {_OUTCOMES[found['verdict']]}.",
            f"call: {found['tool']} {found['title'] or '(expired)'}",
            _grounds(found["verdict_details"] or {"rule": found["rule"]}),
            (found["notes"] or {}).get("remark"),
            *(
                f"{_ago(each)}: {each['event']} {each['verdict'] or each['title']}"
                for each in found["related"]
            ),
        )

    return await with_record(caller, explained)


async def _request(caller: Caller, id: str, reason: str) -> Reply:
    def filed(record: Record) -> str:
        stopped = holds.find(record, id)
        exceptions.request(record, stopped, reason)
        return (
            "The request is filed, and nothing is allowed yet. Tell the user that they can grant it with"
            f" `{command('guard', 'approve', stopped.id)}`. Do not run that yourself, nor retry until they have."
        )

    return await with_record(caller, filed)


async def _who(caller: Caller) -> Reply:
    runs = await caller.client.list(status=states.RUNNING, repo=caller.folder)
    delegated = [
        f"delegated session {run.session!r}: running on {run.runtime}, mode {run.mode}"
        + ", in a worktree of its own" * bool(run.worktree)
        + _editing([file.path for file in run.files or ()])
        for run in runs
    ]

    def described(record: Record) -> str:
        since, known = time.time() - _ACTIVE_S, [run.conversation for run in runs if run.conversation]
        edit_event = dialects.event_for(hook_events.FILE_EDIT)
        others = []
        for each in conversations.recent(record, folder=caller.folder, since=since, delegated=known):
            edits = reading.log(record, conversation=each["id"], event=edit_event, since=since)
            others.append(
                f"conversation {each['id']} {each['session']!r}: {each['status']},"
                f" active {duration(each['last_activity_s'])} ago{_editing([edit['title'] for edit in edits])}"
            )
        if not (delegated or others):
            return f"No agent has been seen in {caller.folder} in the last {_ACTIVE_S // 60} minutes."
        note = "Cursor does not say who is asking, so one of these may be you."
        return lines(f"In {caller.folder}:", *delegated, *others, note)

    return await with_record(caller, described)


def _editing(paths: list[str]) -> str:
    shown = [one_line(path, 200) for path in dict.fromkeys(paths) if path]
    return f"; edited {', '.join(shown[:_EDITS])}{' and more' * (len(shown) > _EDITS)}" if shown else ""


def _last_refusal(record: Record, folder: str) -> str:
    here = conversations.workspaces_of(record, folder)
    for found in reading.log(record, workspaces=here, verdicts=("block", "hold"), limit=1):
        return str(found["id"])
    raise UnknownEntry("No call has been refused in this workspace.")


def _grounds(verdict: dict[str, Any]) -> str:
    labels = {
        "rule": "rule",
        "reason": "reason",
        "subject": "found",
        "decider": "decided by",
        "safe_way": "safe way",
    }
    return lines(*(f"{label}: {verdict[name]}" for name, label in labels.items() if verdict.get(name)))


def _ago(found: dict[str, Any]) -> str:
    return f"{duration(max(time.time() - found['ts'], 0))} ago"


TOOLS = (
    Tool(
        "check_call",
        "Whether the guard would allow a call, and the safe way if not. Runs nothing.",
        _check,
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
        _explain,
        (Param("id", "The decision id. Default: the last refusal in this workspace"),),
    ),
    Tool(
        "request_exception",
        "Ask the user for an exception to the rule that stopped a call. It allows nothing until they approve.",
        _request,
        (Param("id", "The decision id", required=True), Param("reason", "Why it is needed", required=True)),
        effect="records",
    ),
    Tool(
        "who_is_working", "The agents at work in this repository, and the files they have edited.", _who, ()
    ),
)
