"""The tools that change something."""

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
from outrider.frontends.tools.tool import Caller, Reply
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


async def create(caller: Caller, title: str | None = None, repo: str = "", **given: Any) -> Reply:
    where, options = place(caller, repo), for_new_session(caller, given)
    made = (await caller.client.create_session(title, where, **options)).known
    return Reply(
        lines(
            f"session: {made.session}",
            f"repo: {made.repo} · model: {made.model or 'default'} · runtime: {made.runtime}",
            sections.worktree(made),
            f"created. {sections.next_step(made)}",
        )
    )


async def send(
    caller: Caller, session: str, message: str, update_interval_s: float | None = None, **options: Any
) -> Reply:
    options |= for_run(caller)
    interval_s, clamp = _clamped(update_interval_s)
    run = (await caller.session(session).send(message, **options)).known
    await caller.session(run.id).subscribe(interval_s)
    if caller.pushed:
        advice = "The result will arrive as a message, so you can end your turn. To have it in this one:"
    else:
        advice = "No message will arrive later. Wait for the result:"
    return Reply(
        lines(
            f"sent to {run.session} · {_DELIVERIES[run['delivery']]}",
            f"{advice} {call_of('wait', run.session)}",
            "note: interrupted mid-run; its edits so far stay" * (run.delivery == "interrupted"),
            clamp,
            sections.notes(run),
        ),
        started=run,
    )


async def answer(caller: Caller, session: str, choices: list[str]) -> Reply:
    result = await caller.session(session).answer(*choices, may_approve=False)
    return Reply(f"answered {result.session}\n{sections.next_step(result)}", started=result)


async def stop(caller: Caller, session: str) -> Reply:
    before = await caller.session(session).status()
    result = await caller.session(session).stop(_STOP_WAIT_S)
    text = layouts.stopped(result, was_live=before.status in states.LIVE)
    return Reply(text, told=result if not caller.pushed and result.status == states.CANCELLED else None)


async def subscribe(caller: Caller, session: str, interval_s: float) -> Reply:
    wanted, clamp = _clamped(interval_s)
    title = (await caller.session(session).subscribe(wanted)).session
    if not wanted:
        state = "progress updates off for you. The result of a message that you sent still reaches you."
    elif caller.pushed:
        state = f"progress updates every {wanted:g}s to you, when something has changed. Results follow too."
    else:
        state = (
            "subscribed, but no message can reach you later here, so replies will name its unread results."
            f" To follow it: {call_of('wait', title)}"
        )
    return Reply(lines(f"session {title!r}: {state}", clamp))


def _clamped(interval_s: float | None) -> tuple[float | None, str | None]:
    if not interval_s or _SHORTEST_INTERVAL_S <= interval_s <= _LONGEST_INTERVAL_S:
        return interval_s, None
    kept = min(max(interval_s, _SHORTEST_INTERVAL_S), _LONGEST_INTERVAL_S)
    return kept, f"note: the interval was clamped from {interval_s:g}s to {kept:g}s"


def place(caller: Caller, repo: str) -> str:
    if "\0" in repo:
        raise UsageError("repo holds a NUL character.", "Give the repository's path.")
    # Editors and gateways often start there, and nobody means to hand an agent all their files.
    if not repo and os.path.realpath(caller.folder) in ("/", os.path.realpath(os.path.expanduser("~"))):
        raise UsageError(
            f"repo is required here, since the default would be {caller.folder}.", "Give its path."
        )
    path = os.path.join(caller.folder, os.path.expanduser(repo))
    is_address = not os.path.exists(path) and looks_like_address(repo)
    return repo if is_address else path


def for_new_session(caller: Caller, given: dict[str, Any]) -> dict[str, Any]:
    options = {**caller.defaults, **given}
    if isinstance(options.get("model"), str):
        options["model"] = model_for(options.get("runtime"), options["model"])
    return options


def for_run(caller: Caller) -> dict[str, Any]:
    """A session that a person made with --unguarded is not so for an agent. Only the user's settings count."""
    line = caller.client.pool
    settings = user_settings(line.home)
    require_depth(settings, line.env)
    return {"unguarded": bool(settings.unguarded)}


def model_for(runtime: str | None, model: str) -> str:
    """ghost_cursor takes the CLI's `ID-thinking-LEVEL`, which the cloud knows as parameters."""
    match = re.fullmatch(r"([^\[]+)-thinking(?:-(low|medium|high|xhigh|max))?", model)
    if match is None or not capabilities_of(runtime).is_cloud_agent:
        return model
    return f"{match[1]}[thinking=true{f',effort={match[2]}' if match[2] else ''}]"
