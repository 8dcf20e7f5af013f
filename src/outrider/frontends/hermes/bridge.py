"""python -m outrider.frontends.hermes.bridge HERMES_HOME

The plugin's other half: JSON-RPC on stdio, until the plugin's process goes.
"""

import asyncio
import hashlib
import json
import os
import shlex
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from outrider.core.capabilities import RUNTIME_NAMES
from outrider.core.errors import OutriderError, SettingsError, UsageError
from outrider.core.json_text import mapping
from outrider.core.replies import Event, Result
from outrider.frontends.hermes import payloads
from outrider.frontends.tools import dispatch, read_tools
from outrider.frontends.tools.environment import client
from outrider.frontends.tools.pipes import standard_streams
from outrider.frontends.tools.tool import Caller, Param
from outrider.host.jsonrpc import METHOD_NOT_FOUND, Peer, RpcError
from outrider.host.paths import Home

_SETTINGS = (
    Param("runtime", choices=RUNTIME_NAMES),
    Param("model"),
    Param("inactivity_timeout_s", kind="number"),
    Param("max_wall_s", kind="number"),
)
_COMMANDS = ("list", "status", "events", "diff", "stop")
_POLL_S = 20
_DOZE_S = 0.5
_INTERRUPTED = "The wait was interrupted. The run goes on: cursor_wait waits again, and cursor_stop stops it."


def caller_prefix(hermes_home: str) -> str:
    """Two Hermes homes can have chats of one name."""
    return f"hermes:{hashlib.sha256(os.fsencode(os.path.realpath(hermes_home))).hexdigest()[:8]}:"


class Bridge:
    def __init__(self, hermes_home: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.peer = Peer(reader, writer, self._answer)
        self._home = Home.find()
        self._prefix = caller_prefix(hermes_home)
        self._shown: dict[str, dict[str, int]] = {}
        self._waits: dict[int, asyncio.Task[Any]] = {}

    async def _answer(self, method: str, params: dict[str, Any]) -> object:
        methods: dict[str, Any] = {
            "tool": self._tool,
            "command": self._command,
            "notices": self._notices,
            "acknowledge": self._acknowledge,
            "cancel": self._cancel,
        }
        try:
            answer = methods[method](**params)
        except (KeyError, TypeError):
            raise RpcError(
                METHOD_NOT_FOUND, "The plugin is out of date. Run `outrider setup hermes`."
            ) from None
        try:
            return await answer
        except OutriderError as error:
            raise RpcError(1, str(error)) from None

    async def _tool(self, call: int, name: str, given: str, who: dict[str, Any]) -> str:
        async def progress(result: Result, events: list[Event]) -> None:
            shown = [payloads.envelope(result, event) for event in events]
            self.peer.notify("progress", {"call": call, "envelopes": shown})

        arguments, settings = map(mapping, json.loads(given))
        caller = Caller(
            client(self._prefix + who["key"], who["api_key"]),
            who["folder"],
            _defaults(settings),
            pushed=who["pushed"],
            progress=progress if who["watching"] else None,
            shown=self._shown.setdefault(who["key"], {}),
        )
        answer = dispatch.call(caller, name, arguments)
        # Only a wait is cut short: any other call must say what it did.
        reply = await (self._unless_cancelled(call, answer) if name == "cursor_wait" else answer)
        return _INTERRUPTED if reply is None else str(reply.text)

    async def _command(self, call: int, words: str, api_key: str | None) -> str:
        """`/cursor`, for a person: it reads no notice on the model's behalf."""
        verb, _, session = (words.strip() or "list").partition(" ")
        if (verb := verb.lower()) not in _COMMANDS:
            return f"Usage: /cursor [list], or /cursor {'|'.join(_COMMANDS[1:])} SESSION"
        with suppress(ValueError):
            (session,) = shlex.split(session) if session.startswith(("'", '"')) else (session,)
        arguments = {"scope": "all"} if verb == "list" else {"session": session}
        caller = Caller(client(f"{self._prefix}/cursor", api_key), os.getcwd(), pushed=True)
        return (await dispatch.call(caller, f"cursor_{verb}", arguments)).text

    async def _notices(
        self, call: int, keys: list[str], starts: list[str], held: list[str]
    ) -> list[dict[str, object]]:
        return await self._unless_cancelled(call, self._collect(keys, starts, held)) or []

    async def _collect(self, keys: list[str], starts: list[str], held: list[str]) -> list[dict[str, object]]:
        """While no run begins or ends, it asks nothing, so that an idle daemon can leave."""
        outbox = client(self._prefix)
        callers, prefixes = ([self._prefix + name for name in names] for names in (keys, starts))
        while True:
            before = self._runs()
            if os.path.exists(self._home.store) and (
                found := await outbox.notices(_POLL_S, callers=callers, prefixes=prefixes, held=held)
            ):
                break
            while (now := self._runs()) == before and not now[1]:
                await asyncio.sleep(_DOZE_S)
        reader = Caller(outbox, "/")
        told: list[dict[str, object]] = []
        for notice in found:
            key, text = notice.caller.removeprefix(self._prefix), await read_tools.told(reader, notice)
            told.append({"id": notice.id, "event": payloads.queued(notice, key, text)})
        return told

    def _runs(self) -> tuple[int, bool]:
        """Each live run has a folder: when they last changed, and whether there are any."""
        try:
            return os.stat(self._home.runs).st_mtime_ns, bool(os.listdir(self._home.runs))
        except FileNotFoundError:
            return 0, False

    async def _acknowledge(self, call: int, ids: list[str]) -> None:
        await client(self._prefix).acknowledge(*ids)

    async def _cancel(self, call: int) -> None:
        if call in self._waits:
            self._waits[call].cancel()

    async def _unless_cancelled(self, call: int, work: Coroutine[Any, Any, Any]) -> Any:
        task = self._waits[call] = asyncio.create_task(work)
        try:
            await asyncio.wait([task])
        finally:
            self._waits.pop(call).cancel()
        return None if task.cancelled() else task.result()


def _defaults(settings: dict[str, object]) -> dict[str, object]:
    """For new sessions, from the plugin's part of Hermes's config.yaml."""
    given = [param for param in _SETTINGS if settings.get(param.name) not in (None, "")]
    try:
        return {"runtime": "local"} | {param.name: param.checked(settings[param.name]) for param in given}
    except UsageError as error:
        raise SettingsError(f"In Hermes's config.yaml, the plugin's {error.cause}", "Correct it.") from None


async def _serve(hermes_home: str) -> None:
    await Bridge(hermes_home, *await standard_streams()).peer.serve()


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1]))
