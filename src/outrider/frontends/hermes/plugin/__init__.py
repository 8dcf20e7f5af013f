"""Outrider's Hermes plugin. `outrider setup hermes` writes this folder, and replaces any changes to it.

It imports only the standard library and Hermes, so nothing of Outrider's meets Hermes's pinned packages.
"""

import asyncio
import json
import os
import time
from functools import partial
from typing import Any

from . import hermes
from .link import BridgeError, BridgePipe
from .notices import NoticeForwarder

_ACTIVITY_S = 10


def register(ctx: Any) -> None:
    with open(os.path.join(os.path.dirname(__file__), "outrider.json"), encoding="utf-8") as file:
        installed = json.load(file)
    link = BridgePipe(installed["command"], installed["env"])
    courier = NoticeForwarder(link)
    for schema in installed["tools"]:
        ctx.register_tool(
            name=schema["name"],
            toolset="outrider",
            schema=schema,
            handler=partial(_call_tool, link, courier, schema["name"]),
            check_fn=link.is_installed,
            description=schema["description"],
        )
    ctx.register_command(
        "cursor",
        partial(_command, link),
        description="List, look at or stop Cursor sessions",
        args_hint="[list | status|events|diff|stop SESSION]",
    )
    ctx.register_hook("pre_llm_call", lambda **_: courier.serve(hermes.address()))
    courier.start()


def _call_tool(
    link: BridgePipe, courier: NoticeForwarder, name: str, arguments: dict[str, Any], **_: object
) -> str:
    """All that Hermes knows of the caller is local to this thread, so all the waiting is done on it."""
    show, touched = hermes.progress_callback(), time.monotonic()
    who = {
        "key": hermes.session_key(),
        "pushed": bool(address := hermes.address()),
        "watching": show is not None,
        "folder": hermes.folder(),
        "api_key": hermes.api_key(),
    }

    settings = hermes.settings() if name in ("cursor_create_session", "cursor_race") else {}
    # As text: a NaN from a model would spoil the whole line, which could then get no answer.
    given = json.dumps([arguments, settings], default=str, skipkeys=True)

    def interrupted() -> bool:
        nonlocal touched
        if time.monotonic() - touched > _ACTIVITY_S:
            touched = time.monotonic()
            hermes.touch("waiting for Cursor")
        return hermes.is_interrupted()

    courier.serve(address)
    with courier.holding_back(address if name == "cursor_wait" else ""):
        try:
            return str(link.call("tool", {"name": name, "given": given, "who": who}, interrupted, show))
        except BridgeError as error:
            return f"Error: {error}"


async def _command(link: BridgePipe, words: str) -> str:
    try:
        return str(
            await asyncio.to_thread(link.call, "command", {"words": words, "api_key": hermes.api_key()})
        )
    except BridgeError as error:
        return f"Error: {error}"
