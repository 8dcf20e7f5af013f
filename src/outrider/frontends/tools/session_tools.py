"""Implements the tools that create a session, send to it, answer it, stop it and subscribe to it."""

import os
import re
from typing import Any

from outrider.core import states
from outrider.core.capabilities import capabilities_of
from outrider.core.errors import UsageError
from outrider.core.repository_urls import looks_like_address
from outrider.frontends.tools.environment import require_depth
from outrider.frontends.tools.replies import layouts, sections
from outrider.frontends.tools.replies.text import call_of, lines
from outrider.frontends.tools.tool import ToolCaller, ToolReply
from outrider.host.settings import user_settings

_SHORTEST_INTERVAL_S = 15
_LONGEST_INTERVAL_S = 24 * 3600
_STOP_WAIT_S = 15
_DELIVERIES = {
    "sent": "running in background",
    "interrupted": "running in background",
    "queued": "queued behind the live run",
    "steered": "handed to the live run",
}


async def create(caller: ToolCaller, title: str | None = None, repo: str = "", **arguments: Any) -> ToolReply:
    repo = resolve_repo(caller, repo)
    session = await caller.client.create_session(title, repo, **session_options(caller, arguments))
    created = session.known
    return ToolReply(
        lines(
            f"session: {created.session}",
            f"repo: {created.repo} · model: {created.model or 'default'} · runtime: {created.runtime}",
            sections.worktree(created),
            f"created. {sections.next_step(created)}",
        )
    )


async def send(
    caller: ToolCaller, session: str, message: str, update_interval_s: float | None = None, **options: Any
) -> ToolReply:
    options |= run_options(caller)
    interval_s, clamp_note = _clamp_interval(update_interval_s)
    run = (await caller.session(session).send(message, **options)).known
    await caller.session(run.id).subscribe(interval_s)
    if caller.gets_notices:
        advice = "The result will arrive as a message, so you can end your turn. To have it in this one:"
    else:
        advice = "No message will arrive later. Wait for the result:"
    return ToolReply(
        lines(
            f"sent to {run.session} · {_DELIVERIES[run['delivery']]}",
            f"{advice} {call_of('wait', run.session)}",
            "note: interrupted mid-run; its edits so far stay" if run.delivery == "interrupted" else None,
            clamp_note,
            sections.notes(run),
        ),
        started=run,
    )


async def answer(caller: ToolCaller, session: str, choices: list[str]) -> ToolReply:
    result = await caller.session(session).answer(*choices, may_approve=False)
    return ToolReply(f"answered {result.session}\n{sections.next_step(result)}", started=result)


async def stop(caller: ToolCaller, session: str) -> ToolReply:
    before = await caller.session(session).status()
    result = await caller.session(session).stop(_STOP_WAIT_S)
    text = layouts.stopped(result, was_live=before.status in states.LIVE)
    counts_as_read = result.status == states.CANCELLED and not caller.gets_notices
    return ToolReply(text, reported=result if counts_as_read else None)


async def subscribe(caller: ToolCaller, session: str, interval_s: float) -> ToolReply:
    clamped_s, clamp_note = _clamp_interval(interval_s)
    title = (await caller.session(session).subscribe(clamped_s)).session
    if not clamped_s:
        state = "progress updates off for you. The result of a message that you sent still reaches you."
    elif caller.gets_notices:
        state = (
            f"progress updates every {clamped_s:g}s to you, when something has changed. Results follow too."
        )
    else:
        state = (
            "subscribed, but no message can reach you later here, so replies will name its unread results."
            f" To follow it: {call_of('wait', title)}"
        )
    return ToolReply(lines(f"session {title!r}: {state}", clamp_note))


def _clamp_interval(interval_s: float | None) -> tuple[float | None, str | None]:
    """Bring an interval within its limits. Also return a note, if that changed it."""
    if not interval_s or _SHORTEST_INTERVAL_S <= interval_s <= _LONGEST_INTERVAL_S:
        return interval_s, None
    clamped_s = min(max(interval_s, _SHORTEST_INTERVAL_S), _LONGEST_INTERVAL_S)
    return clamped_s, f"note: the interval was clamped from {interval_s:g}s to {clamped_s:g}s"


def resolve_repo(caller: ToolCaller, repo: str) -> str:
    """Turn a tool's `repo` argument into a full path, or leave it as it is if it is an address."""
    if "\0" in repo:
        raise UsageError("repo holds a NUL character.", "Give the repository's path.")
    # Editors and gateways often start in these, and nobody means to hand an agent all their files.
    too_wide = ("/", os.path.realpath(os.path.expanduser("~")))
    if not repo and os.path.realpath(caller.folder) in too_wide:
        raise UsageError(
            f"repo is required here, since the default would be {caller.folder}.", "Give its path."
        )
    path = os.path.join(caller.folder, os.path.expanduser(repo))
    is_address = not os.path.exists(path) and looks_like_address(repo)
    return repo if is_address else path


def session_options(caller: ToolCaller, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the options of a new session: the call's arguments over the host's defaults."""
    options = {**caller.defaults, **arguments}
    if "sandbox" in options:
        options["sandbox_only_tighter"] = True
    if isinstance(options.get("model"), str):
        options["model"] = model_for(options.get("runtime"), options["model"])
    return options


def run_options(caller: ToolCaller) -> dict[str, Any]:
    """Return the options that every run started by an agent has. Refuse a run that is delegated too deep.

    A session that a person made with --unguarded is guarded for an agent, and likewise for --sandbox off.
    Only the user's settings count.
    """
    pool = caller.client.pool
    settings = user_settings(pool.home)
    require_depth(settings, pool.env)
    return {"unguarded": bool(settings.unguarded), "sandbox_only_tighter": True}


def model_for(runtime: str | None, model: str) -> str:
    """Translate the CLI's `ID-thinking-LEVEL`, which ghost_cursor takes, into the cloud's model parameters."""
    match = re.fullmatch(r"([^\[]+)-thinking(?:-(low|medium|high|xhigh|max))?", model)
    if match is None or not capabilities_of(runtime).is_cloud_agent:
        return model
    model_id, level = match.groups()
    effort = f",effort={level}" if level else ""
    return f"{model_id}[thinking=true{effort}]"
