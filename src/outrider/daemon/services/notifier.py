"""Telling people: a desktop notification, or a command of theirs that reads the result."""

import asyncio
import logging
import os
import shutil
import signal
from contextlib import suppress
from subprocess import DEVNULL, PIPE, TimeoutExpired
from typing import Any

import msgspec

from outrider.core.errors import NotInstalled, OutriderError, SettingsError
from outrider.core.wording import count, nearest
from outrider.daemon.service_host import ServiceHost
from outrider.host import desktop
from outrider.host.cursor.api_key import KEY
from outrider.host.paths import Home
from outrider.host.process import caller
from outrider.host.process.own_processes import RUN_ID_VARIABLE
from outrider.host.process.spawn import spawn
from outrider.host.settings import user_settings
from outrider.sessions.notices import delivery, outbox
from outrider.sessions.supervisor import Supervisor

PEOPLE = "notify:"
DESKTOP = "desktop"
MARKER = "notified"  # In the state folder, once a person has subscribed.

_COMMAND_S = 60
_PAUSES_S = (0, 2, 30, 120)
_AT_ONCE = 4
_DESKTOP = ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR")

log = logging.getLogger(__name__)


class Notifier:
    """A notice that cannot be delivered stays in the outbox, for the next daemon to try."""

    def __init__(self, daemon: ServiceHost) -> None:
        self._daemon = daemon
        self._held: set[str] = set()
        self._errands: set[asyncio.Task[None]] = set()
        self._room = asyncio.Semaphore(_AT_ONCE)
        self._rounds = asyncio.create_task(self._go_round())

    @property
    def busy(self) -> bool:
        return bool(self._errands)

    async def close(self) -> None:
        tasks = [self._rounds, *self._errands]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _go_round(self) -> None:
        # The first caller opens the store, since recovered runs need that caller's key.
        await self._daemon.opened.wait()
        supervisor, people = self._daemon.supervisor({}), delivery.spans([], [PEOPLE])
        while True:
            try:
                found = await delivery.collect(supervisor, people, held=self._held, wait_s=3600)
                for told in await delivery.shown(supervisor, found):
                    self._held.add(told["id"])
                    errand = asyncio.create_task(self._deliver(supervisor, told))
                    self._errands.add(errand)
                    errand.add_done_callback(self._errands.discard)
            except OutriderError as error:
                log.warning("notices are delayed: %s", error)
                await asyncio.sleep(_PAUSES_S[-1])

    async def _deliver(self, supervisor: Supervisor, notice: dict[str, Any]) -> None:
        name = notice["caller"].removeprefix(PEOPLE)
        result = notice["result"] | {"notice": notice["kind"], "notice_id": notice["id"]}
        caller.act_for(supervisor.caller_of(result["run"]))
        for pause_s in _PAUSES_S:
            await asyncio.sleep(pause_s)
            try:
                async with self._room:
                    await _run(
                        command_for(supervisor.home, name, _words(result)), msgspec.json.encode(result)
                    )
                outbox.acknowledge(supervisor.store, [notice["id"]])
            except (OutriderError, OSError) as error:
                log.warning("%s was not told of run %s: %s", name, result["run"], error)
            else:
                self._held.discard(notice["id"])
                return


def command_for(home: Home, name: str, words: str = "") -> list[str]:
    """The user's command of that name. `desktop` is built in, and shows `words`."""
    own = user_settings(home).notify
    if name in own:
        return [caller.expanduser(own[name][0]), *own[name][1:]]
    if name != DESKTOP:
        raise SettingsError(
            f"There is no command {name!r} under [notify] in {home.settings}.",
            f'{nearest(name, own)}Add a line such as: {name} = ["program", "argument"]',
        )
    command = desktop.notification_command("Outrider", words)
    path = caller.current().env.get("PATH", os.defpath)
    if command[0] == desktop.NOTIFY_SEND and not shutil.which(command[0], path=path):
        raise NotInstalled("Desktop notifications need notify-send.", "Install libnotify, or use --command.")
    return command


def _words(result: dict[str, Any]) -> str:
    state = {"question": "waits for an answer", "quiet": "has gone quiet"}.get(
        result["notice"], result["status"]
    )
    changed = f", {count(len(result['files']), 'file')} changed" if result["files"] else ""
    return f"{result['session']}: {state}{changed}"


async def _run(command: list[str], data: bytes) -> None:
    # A run that was started over SSH or by cron has no desktop of its own.
    display = {name: os.environ[name] for name in _DESKTOP if name in os.environ}
    env = {name: value for name, value in caller.current().env.items() if name not in (KEY, RUN_ID_VARIABLE)}
    child = await asyncio.to_thread(spawn, command, display | env, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL)
    try:
        with suppress(TimeoutExpired):
            await asyncio.to_thread(child.communicate, data + b"\n", _COMMAND_S)
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
    if code := await asyncio.to_thread(child.wait):
        raise OutriderError(f"{command[0]} ended with code {code}.", "Try that [notify] command by hand.")
