"""A client's connections to the daemon. The pool starts a daemon, replaces an older one, and retries requests."""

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

    from outrider.core.replies import DaemonStatus, Greeting

    T = TypeVar("T")
    Request = tuple[str, Mapping[str, object]]  # A method, and its parameters.
    # An operation yields each request, and is sent the reply.
    Steps = Generator[Request, Any, T]

_GREETING_S = 30
_TRIES = 25
_PAUSE_STEP_S = 0.01
_HEALTHY_LIFE_S = 5  # A daemon that has lived this long is not dying at its start.
# These are asked in loops, and do no work for their caller, so an outdated greeting does them no harm.
_POLLS = ("reading.status", "reading.wait", "reading.events", "reading.sessions", "delivery.reminders")
_BEGIN_WORK = ("sessions.create", "sessions.start", "sessions.send")


def resume(steps: Steps[T], reply: object) -> Request:
    """Give an operation the reply or the error of its last request, and return its next request."""
    if isinstance(reply, OutriderError):
        return steps.throw(reply)
    return steps.send(reply)


class ConnectionPool:
    """Keeps idle connections for reuse. `chosen_env` is the client's `env=`, and `caller` its name."""

    def __init__(self, home: Home, env: Mapping[str, str] | None, caller: str | None) -> None:
        self.home = home
        self.caller = caller
        self.chosen_env = env
        self._idle: list[Connection] = []
        self._pid = os.getpid()

    @property
    def env(self) -> dict[str, str]:
        """The environment of this client's runs."""
        return dict(os.environ if self.chosen_env is None else self.chosen_env)

    def drive(self, steps: Steps[T]) -> T:
        """Make each request that an operation yields, and return the operation's result."""
        reply = None
        while True:
            try:
                method, params = resume(steps, reply)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            try:
                reply = self.call(method, params)
            except OutriderError as error:
                reply = error

    def call(self, method: str, params: Mapping[str, object]) -> Any:
        """Make one request, and make it again if the daemon restarts meanwhile."""
        for pause_s in self.tries():
            try:
                connection = self.take(method) or self.connect(method)
                reply = connection.call(method, params)
            except ConnectionError:
                time.sleep(pause_s)
            else:
                self.put_back(connection)
                return reply
        raise AssertionError

    def tries(self) -> Iterator[float]:
        """Yield, for each try, how long to pause if its connection is lost. Raise after too many in a row."""
        failures = 0
        while failures < _TRIES:
            began = time.monotonic()
            yield failures * _PAUSE_STEP_S
            self.close()
            lived_s = time.monotonic() - began
            failures = 0 if lived_s > _HEALTHY_LIFE_S else failures + 1
        raise DaemonError("The daemon does not start, or keeps dying.", f"{self.home.log} should say why.")

    def take(self, method: str) -> Connection | None:
        """Return an idle connection, unless our environment, umask or limits have changed since it was made."""
        if self._pid != os.getpid():  # After a fork the connections are the parent's.
            self._pid = os.getpid()
            self._idle = []
        try:
            connection = self._idle.pop()
        except IndexError:
            return None
        if method.startswith(_POLLS):
            return connection
        if connection.greeting != greeting(self.chosen_env) or _needs_higher_limits(connection, method):
            connection.close()
            return None
        return connection

    def put_back(self, connection: Connection) -> None:
        self._idle.append(connection)

    def connect(self, method: str = "") -> Connection:
        """Open and greet a connection. Start a daemon first if there is none, or if it cannot serve `method`."""
        connection = Connection.open(self.home) or self._start()
        try:
            version = self._greet(connection).version
        except StoreError:
            # An older daemon may be unable to open our store. Then it has no runs to harm.
            status: DaemonStatus = connection.call("daemon.status", {}, _GREETING_S)
            if not is_newer(VERSION, status.version):
                raise
            return self._replace(connection, "daemon.stop")
        if is_newer(VERSION, version) or _needs_higher_limits(connection, method):
            return self._replace(connection, "daemon.retire")
        return connection

    def _replace(self, older: Connection, method: str) -> Connection:
        """Ask the daemon to leave, and start another. If it declines for its runs' sake, connect to it again."""
        connection = self._start(lambda: older.dismiss(method, _GREETING_S))
        self._greet(connection)
        return connection

    def _greet(self, connection: Connection) -> Greeting:
        connection.greeting = greeting(self.chosen_env)
        reply: Greeting = connection.call("daemon.hello", {"env": connection.greeting}, _GREETING_S)
        connection.has_lower_limits = reply.get("cramped", False)  # An older daemon does not say.
        return reply

    def _start(self, make_way: Callable[[], None] | None = None) -> Connection:
        try:
            from outrider.client.daemon_control import start
        except ImportError:  # Our files were replaced or deleted. Another caller may yet start the daemon.
            raise ConnectionRefusedError from None

        return start(self.home, make_way)

    def close(self) -> None:
        idle = self._idle
        self._idle = []
        for connection in idle:
            connection.close()


def _needs_higher_limits(connection: Connection, method: str) -> bool:
    """Say whether the request needs a new daemon: a hard limit cannot be raised, so only that can give a run ours."""
    return connection.has_lower_limits and method in _BEGIN_WORK
