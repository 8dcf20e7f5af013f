"""Delivers notices to people, as a desktop notification or to a command of theirs that reads the result."""

import asyncio
import logging
import os
import shutil
import signal
from contextlib import suppress
from subprocess import DEVNULL, PIPE, TimeoutExpired
from typing import Any

import msgspec

from outrider.core import replies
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
from outrider.sessions import notice_delivery
from outrider.sessions.store import outbox
from outrider.sessions.supervisor import Supervisor

PEOPLE = "notify:"  # Starts the name of each subscriber that is a person.
DESKTOP = "desktop"
MARKER = "notified"  # In the state folder, once a person has subscribed.

_COMMAND_TIMEOUT_S = 60
_PAUSES_S = (0, 2, 30, 120)  # Before each try at a delivery.
_LONG_POLL_S = 3600
_AT_ONCE = 4
_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR")
_NOTICE_WORDS = {"question": "waits for an answer", "quiet": "has gone quiet"}

log = logging.getLogger(__name__)


class Notifier:
    """Watches the outbox for people's notices. One that cannot be delivered stays there, for the next daemon."""

    def __init__(self, daemon: ServiceHost) -> None:
        self._daemon = daemon
        self._held: set[str] = set()  # The ids of notices that are being delivered, or were given up.
        self._deliveries: set[asyncio.Task[None]] = set()
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._watcher = asyncio.create_task(self._watch_outbox())

    @property
    def busy(self) -> bool:
        return bool(self._deliveries)

    async def close(self) -> None:
        running = [self._watcher, *self._deliveries]
        for coroutine in running:
            coroutine.cancel()
        await asyncio.gather(*running, return_exceptions=True)

    async def _watch_outbox(self) -> None:
        # The first caller opens the store, since recovered runs need that caller's key.
        await self._daemon.opened.wait()
        supervisor = self._daemon.supervisor({})
        people = notice_delivery.caller_ranges([], [PEOPLE])
        while True:
            try:
                found = await notice_delivery.collect(
                    supervisor, people, held=self._held, wait_s=_LONG_POLL_S
                )
                for notice in await notice_delivery.with_results(supervisor, found):
                    self._held.add(notice.id)
                    delivering = asyncio.create_task(self._deliver(supervisor, notice))
                    self._deliveries.add(delivering)
                    delivering.add_done_callback(self._deliveries.discard)
            except OutriderError as error:
                log.warning("notices are delayed: %s", error)
                await asyncio.sleep(_PAUSES_S[-1])

    async def _deliver(self, supervisor: Supervisor, notice: replies.Notice) -> None:
        name = notice.caller.removeprefix(PEOPLE)
        result = notice.result | {"notice": notice.kind, "notice_id": notice.id}
        caller.act_for(supervisor.caller_of(result["run"]))
        for pause_s in _PAUSES_S:
            await asyncio.sleep(pause_s)
            try:
                async with self._slots:
                    await _run(
                        command_for(supervisor.home, name, _summary(result)), msgspec.json.encode(result)
                    )
                outbox.acknowledge(supervisor.store, [notice.id])
            except (OutriderError, OSError) as error:
                log.warning("%s was not told of run %s: %s", name, result["run"], error)
            else:
                self._held.discard(notice.id)
                return


def command_for(home: Home, name: str, text: str = "") -> list[str]:
    """Return the user's [notify] command of that name. `desktop` is built in, and shows `text`."""
    commands = user_settings(home).notify
    if name in commands:
        return [caller.expanduser(commands[name][0]), *commands[name][1:]]
    if name != DESKTOP:
        raise SettingsError(
            f"There is no command {name!r} under [notify] in {home.settings}.",
            f'{nearest(name, commands)}Add a line such as: {name} = ["program", "argument"]',
        )
    command = desktop.notification_command("Outrider", text)
    path = caller.current().env.get("PATH", os.defpath)
    if command[0] == desktop.NOTIFY_SEND and not shutil.which(command[0], path=path):
        raise NotInstalled("Desktop notifications need notify-send.", "Install libnotify, or use --command.")
    return command


def _summary(result: dict[str, Any]) -> str:
    """Format a notice in one line, for the desktop."""
    state = _NOTICE_WORDS.get(result["notice"], result["status"])
    summary = f"{result['session']}: {state}"
    if result["files"]:
        summary += f", {count(len(result['files']), 'file')} changed"
    return summary


async def _run(command: list[str], data: bytes) -> None:
    # A run that was started over SSH or by cron has no desktop of its own.
    display = {name: os.environ[name] for name in _DISPLAY_VARIABLES if name in os.environ}
    env = {name: value for name, value in caller.current().env.items() if name not in (KEY, RUN_ID_VARIABLE)}
    child = await asyncio.to_thread(spawn, command, display | env, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL)
    try:
        with suppress(TimeoutExpired):
            await asyncio.to_thread(child.communicate, data + b"\n", _COMMAND_TIMEOUT_S)
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
    if code := await asyncio.to_thread(child.wait):
        raise OutriderError(f"{command[0]} ended with code {code}.", "Try that [notify] command by hand.")
