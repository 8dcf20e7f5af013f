"""Outrider's Hermes plugin. `outrider setup hermes` writes this folder, and replaces any changes to it.

It imports only the standard library and Hermes, so nothing of Outrider's meets Hermes's pinned packages.
"""

import asyncio
import json
import os
import time
from functools import partial
from typing import Any

from . import hermes_internals
from .bridge_pipe import BridgeError, BridgePipe
from .notices import NoticeForwarder

_ACTIVITY_S = 10


def register(ctx: Any) -> None:
    """Register the tools, the `/cursor` command and the forwarding of notices. Hermes calls this."""
    with open(os.path.join(os.path.dirname(__file__), "outrider.json"), encoding="utf-8") as file:
        installed = json.load(file)
    bridge = BridgePipe(installed["command"], installed["env"])
    forwarder = NoticeForwarder(bridge)
    for schema in installed["tools"]:
        ctx.register_tool(
            name=schema["name"],
            toolset="outrider",
            schema=schema,
            handler=partial(_call_tool, bridge, forwarder, schema["name"]),
            check_fn=bridge.is_installed,
            description=schema["description"],
        )
    ctx.register_command(
        "cursor",
        partial(_run_command, bridge),
        description="List, look at or stop Cursor sessions",
        args_hint="[list | status|events|diff|stop SESSION]",
    )
    ctx.register_hook("pre_llm_call", lambda **_: forwarder.add_chat(hermes_internals.notice_key()))
    forwarder.start()


def _call_tool(
    bridge: BridgePipe, forwarder: NoticeForwarder, name: str, arguments: dict[str, Any], **_: object
) -> str:
    """Run a tool through the bridge.

    All that Hermes knows of the caller is local to this thread, so all the waiting is done on it.
    """
    show_progress = hermes_internals.progress_callback()
    notice_key = hermes_internals.notice_key()
    chat = {
        "key": hermes_internals.session_key(),
        "pushed": bool(notice_key),
        "watching": show_progress is not None,
        "folder": hermes_internals.folder(),
        "api_key": hermes_internals.api_key(),
    }
    settings = hermes_internals.settings() if name in ("cursor_create_session", "cursor_race") else {}
    # They go as text: a NaN from a model would spoil the whole request, which could then get no answer.
    given = json.dumps([arguments, settings], default=str, skipkeys=True)
    params = {"name": name, "given": given, "who": chat}
    last_activity = time.monotonic()

    def is_interrupted() -> bool:
        nonlocal last_activity
        if time.monotonic() - last_activity > _ACTIVITY_S:
            last_activity = time.monotonic()
            hermes_internals.report_activity("waiting for Cursor")
        return hermes_internals.is_interrupted()

    forwarder.add_chat(notice_key)
    with forwarder.holding_back(notice_key if name == "cursor_wait" else ""):
        try:
            return str(bridge.call("tool", params, is_interrupted, show_progress))
        except BridgeError as error:
            return f"Error: {error}"


async def _run_command(bridge: BridgePipe, words: str) -> str:
    try:
        return str(
            await asyncio.to_thread(
                bridge.call, "command", {"words": words, "api_key": hermes_internals.api_key()}
            )
        )
    except BridgeError as error:
        return f"Error: {error}"
