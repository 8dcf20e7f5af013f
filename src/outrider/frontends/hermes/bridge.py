"""Answers the Hermes plugin's requests, as JSON-RPC on stdio, until the plugin's process ends.

The plugin starts it as `python -m outrider.frontends.hermes.bridge HERMES_HOME`. An installed plugin may be
older than this code, so the module's name and the names of the methods' parameters must stay as they are.
"""

import asyncio
import hashlib
import json
import os
import shlex
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, NamedTuple

from outrider.core.capabilities import RUNTIME_NAMES
from outrider.core.errors import OutriderError, SettingsError, UsageError
from outrider.core.json_text import mapping
from outrider.core.replies import Event, Notice, Result
from outrider.frontends.hermes import payloads
from outrider.frontends.tools import dispatch, reports
from outrider.frontends.tools.environment import client_for
from outrider.frontends.tools.stdio_streams import standard_streams
from outrider.frontends.tools.tool import Param, ToolCaller
from outrider.host.jsonrpc import METHOD_NOT_FOUND, RpcError, StreamEndpoint
from outrider.host.paths import Home

_SETTINGS = (
    Param("runtime", choices=RUNTIME_NAMES),
    Param("model"),
    Param("inactivity_timeout_s", kind="number"),
    Param("max_wall_s", kind="number"),
)
_COMMANDS = ("list", "status", "events", "diff", "stop")
_NOTICE_WAIT_S = 20
_IDLE_POLL_S = 0.5
_INTERRUPTED = "The wait was interrupted. The run goes on: cursor_wait waits again, and cursor_stop stops it."


def caller_prefix(hermes_home: str) -> str:
    """Return the start of the caller names of one Hermes home, since two homes can have chats of one name."""
    digest = hashlib.sha256(os.fsencode(os.path.realpath(hermes_home))).hexdigest()
    return f"hermes:{digest[:8]}:"


class _RunFolders(NamedTuple):
    """The state of the folders that live runs have, which shows without the daemon that a run began or ended."""

    changed_ns: int
    any_live: bool


class Bridge:
    """The methods that the plugin calls. Each gets `call`, the number by which the plugin can cancel it."""

    def __init__(self, hermes_home: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.peer = StreamEndpoint(reader, writer, self._answer)
        self._home = Home.find()
        self._prefix = caller_prefix(hermes_home)
        self._progress_seq_by_chat: dict[str, dict[str, int]] = {}
        self._cancellable: dict[int, asyncio.Task[Any]] = {}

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
        """Run a tool. `given` is JSON for its arguments and the plugin's settings, and `who` describes the chat."""

        async def progress(result: Result, events: list[Event]) -> None:
            envelopes = [payloads.envelope(result, event) for event in events]
            self.peer.notify("progress", {"call": call, "envelopes": envelopes})

        arguments, settings = map(mapping, json.loads(given))
        caller = ToolCaller(
            client_for(self._prefix + who["key"], who["api_key"]),
            who["folder"],
            _session_defaults(settings),
            gets_notices=who["pushed"],
            progress=progress if who["watching"] else None,
            progress_seq=self._progress_seq_by_chat.setdefault(who["key"], {}),
        )
        answer = dispatch.call(caller, name, arguments)
        # Only a wait is cut short: any other call must say what it did.
        reply = await (self._unless_cancelled(call, answer) if name == "cursor_wait" else answer)
        return _INTERRUPTED if reply is None else str(reply.text)

    async def _command(self, call: int, words: str, api_key: str | None) -> str:
        """Run `/cursor` for a person. It marks no notice as read on the model's behalf."""
        verb, _, session = (words.strip() or "list").partition(" ")
        verb = verb.lower()
        if verb not in _COMMANDS:
            return f"Usage: /cursor [list], or /cursor {'|'.join(_COMMANDS[1:])} SESSION"
        if session.startswith(("'", '"')):
            with suppress(ValueError):  # It is not one quoted word, so its quotes are part of the title.
                (session,) = shlex.split(session)
        arguments = {"scope": "all"} if verb == "list" else {"session": session}
        caller = ToolCaller(client_for(f"{self._prefix}/cursor", api_key), os.getcwd(), gets_notices=True)
        reply = await dispatch.call(caller, f"cursor_{verb}", arguments)
        return reply.text

    async def _notices(
        self, call: int, keys: list[str], starts: list[str], held: list[str]
    ) -> list[dict[str, object]]:
        """Wait for notices to the chats whose keys are in `keys` or begin with one of `starts`, less those `held`."""
        return await self._unless_cancelled(call, self._wait_for_notices(keys, starts, held)) or []

    async def _wait_for_notices(
        self, keys: list[str], starts: list[str], held: list[str]
    ) -> list[dict[str, object]]:
        client = client_for(self._prefix)
        callers = [self._prefix + key for key in keys]
        prefixes = [self._prefix + start for start in starts]
        while True:
            before = self._run_folders()
            if os.path.exists(self._home.store):
                notices = await client.notices(_NOTICE_WAIT_S, callers=callers, prefixes=prefixes, held=held)
                if notices:
                    return [await self._for_hermes(notice) for notice in notices]
            # While no run is live, begins or ends, nothing is asked, so that an idle daemon can leave.
            while self._run_folders() == before and not before.any_live:
                await asyncio.sleep(_IDLE_POLL_S)

    async def _for_hermes(self, notice: Notice) -> dict[str, object]:
        key = notice.caller.removeprefix(self._prefix)
        text = await reports.of_notice(ToolCaller(client_for(self._prefix), "/"), notice)
        return {"id": notice.id, "event": payloads.completion_event(notice, key, text)}

    def _run_folders(self) -> _RunFolders:
        try:
            return _RunFolders(os.stat(self._home.runs).st_mtime_ns, bool(os.listdir(self._home.runs)))
        except FileNotFoundError:
            return _RunFolders(changed_ns=0, any_live=False)

    async def _acknowledge(self, call: int, ids: list[str]) -> None:
        await client_for(self._prefix).acknowledge(*ids)

    async def _cancel(self, call: int) -> None:
        if call in self._cancellable:
            self._cancellable[call].cancel()

    async def _unless_cancelled(self, call: int, work: Coroutine[Any, Any, Any]) -> Any:
        """Return the result of `work`, or None if the plugin cancels the call first."""
        waiting = self._cancellable[call] = asyncio.create_task(work)
        try:
            await asyncio.wait([waiting])
        finally:
            self._cancellable.pop(call).cancel()
        return None if waiting.cancelled() else waiting.result()


def _session_defaults(settings: dict[str, object]) -> dict[str, object]:
    """Read the options of new sessions from the plugin's part of Hermes's config.yaml."""
    defaults: dict[str, object] = {"runtime": "local"}
    try:
        for param in _SETTINGS:
            if settings.get(param.name) not in (None, ""):
                defaults[param.name] = param.convert(settings[param.name])
    except UsageError as error:
        raise SettingsError(f"In Hermes's config.yaml, the plugin's {error.cause}", "Correct it.") from None
    return defaults


async def _serve(hermes_home: str) -> None:
    reader, writer = await standard_streams()
    await Bridge(hermes_home, reader, writer).peer.serve()


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1]))
