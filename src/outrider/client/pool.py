"""The way to the daemon. It starts one, replaces an older one, and asks again after a restart."""

from __future__ import annotations

import os
import time

from outrider.client.caller_details import greeting
from outrider.client.connection import Connection
from outrider.core.errors import DaemonError, OutriderError, StoreError
from outrider.core.version import VERSION, is_newer
from outrider.host.paths import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterator, Mapping
    from typing import Any, TypeVar

    T = TypeVar("T")
    # An operation yields each method and its parameters, and is sent the reply.
    Steps = Generator[tuple[str, Mapping[str, object]], Any, T]

_GREETING_S = 30
_TRIES = 25
# These are asked in loops, and do no work for their caller.
_POLLS = ("reading.status", "reading.wait", "reading.events", "reading.sessions", "delivery.reminders")
_BEGIN_WORK = ("sessions.create", "sessions.start", "sessions.send")


class ConnectionPool:
    def __init__(self, home: Home, env: Mapping[str, str] | None, caller: str | None) -> None:
        self.home = home
        self.caller = caller
        self.chosen_env = env
        self._idle: list[Connection] = []
        self._pid = os.getpid()

    @property
    def env(self) -> dict[str, str]:
        return dict(os.environ if self.chosen_env is None else self.chosen_env)

    def drive(self, steps: Steps[T]) -> T:
        reply = None
        while True:
            try:
                method, params = steps.throw(reply) if isinstance(reply, OutriderError) else steps.send(reply)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            try:
                reply = self.call(method, params)
            except OutriderError as error:
                reply = error

    def call(self, method: str, params: Mapping[str, object]) -> Any:
        for pause_s in self.tries():
            try:
                link = self.take(method) or self.connect(method)
                reply = link.call(method, params)
            except ConnectionError:
                time.sleep(pause_s)
            else:
                self.put_back(link)
                return reply
        raise AssertionError

    def tries(self) -> Iterator[float]:
        """The pause after each lost connection. A daemon that lived for a while starts the count anew."""
        failures = 0
        while failures < _TRIES:
            began = time.monotonic()
            yield failures * 0.01
            self.close()
            failures = 0 if time.monotonic() - began > 5 else failures + 1
        raise DaemonError("The daemon does not start, or keeps dying.", f"{self.home.log} should say why.")

    def take(self, method: str) -> Connection | None:
        """An idle connection, unless our environment, umask or limits have changed since it was made."""
        if self._pid != os.getpid():  # After a fork the connections are the parent's.
            self._pid, self._idle = os.getpid(), []
        try:
            link = self._idle.pop()
        except IndexError:
            return None
        if method.startswith(_POLLS):
            return link
        if link.greeted != greeting(self.chosen_env) or _lacks_room(link, method):
            link.close()
            return None
        return link

    def put_back(self, link: Connection) -> None:
        self._idle.append(link)

    def connect(self, method: str = "") -> Connection:
        link = Connection.open(self.home) or self._start()
        try:
            version = self._greet(link).version
        except StoreError:
            # An older daemon may be unable to open our store. Then it has no runs to harm.
            if not is_newer(VERSION, link.call("daemon.status", {}, _GREETING_S).version):
                raise
            return self._replace(link, "daemon.stop")
        if is_newer(VERSION, version):
            return self._replace(link, "daemon.retire")
        return self._replace(link, "daemon.make_way") if _lacks_room(link, method) else link

    def _replace(self, older: Connection, method: str) -> Connection:
        """The daemon may decline for its runs' sake, and then the new link is to it."""
        link = self._start(lambda: older.dismiss(method, _GREETING_S))
        self._greet(link)
        return link

    def _greet(self, link: Connection) -> Any:
        link.greeted = greeting(self.chosen_env)
        reply = link.call("daemon.hello", {"env": link.greeted}, _GREETING_S)
        link.cramped = reply.get("cramped", False)
        return reply

    def _start(self, make_way: Callable[[], None] | None = None) -> Connection:
        try:
            from outrider.client.daemon_control import start
        except ImportError:  # Our files were replaced or deleted. Another caller may yet start the daemon.
            raise ConnectionRefusedError from None

        return start(self.home, make_way)

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for link in idle:
            link.close()


def _lacks_room(link: Connection, method: str) -> bool:
    """A hard limit cannot be raised, so only a daemon that we start can give a run ours."""
    return link.cramped and method in _BEGIN_WORK
