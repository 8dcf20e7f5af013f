"""Gives one program in a `strict` sandbox its way out, for as long as it runs.

On Linux the program has a loopback of its own, and the listeners are handed out of it.
On macOS the loopback is the machine's, so the proxy listens there and wants a token.
"""

from __future__ import annotations

import os
import select
import socket
import sys
import threading
import time
from contextlib import closing

from outrider.core.secret_variables import is_proxy
from outrider.host.process.own_processes import RUN_ID_VARIABLE
from outrider.host.sandbox.policy import Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from outrider.host.sandbox.network.decider import OnHold
    from outrider.host.sandbox.network.proxy import Proxy

_FIRST_INNER_PORT = 32_128  # Above the workspaces' ports, and below those that Linux hands out.
_NO_PROXY = "localhost,127.0.0.1,::1,0.0.0.0"
_PROXY_VARIABLES = (
    *("http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"),
    # These outrank a proxy in the tool's own settings, which could not be reached.
    *("npm_config_proxy", "npm_config_https_proxy", "PIP_PROXY", "CARGO_HTTP_PROXY"),
    *("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"),
)
_NO_PROXY_VARIABLES = ("no_proxy", "NO_PROXY", "npm_config_noproxy")
_ACCEPT_RETRY_S = 0.05


class Gateway:
    """`env` is what the program would get, with the caller's own proxy. `on_hold` must not block."""

    def __init__(
        self,
        policy: Policy,
        env: Mapping[str, str],
        on_hold: OnHold | None = None,
        *,
        shares_loopback: bool = sys.platform == "darwin",
    ) -> None:
        self._policy = policy
        self._callers_env = env
        self._on_hold = on_hold
        self._stop_signal, self._stop_sender = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, name="sandbox proxy", daemon=True)
        self._listeners: list[socket.socket] = []
        self._channel: socket.socket | None = None
        self._login = ""
        self.port = _FIRST_INNER_PORT
        self.inner_ports: list[int] = []  # `start` needs a listener on each of these, inside.
        if shares_loopback:
            self._listeners.append(socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN))
            self._login = f"outrider:{os.urandom(16).hex()}"
            self.port = self._listeners[0].getsockname()[1]
        else:
            while self.port in policy.ports:
                self.port += 1
            self.inner_ports = [self.port, *policy.ports]
            self._listeners += [socket.create_server(("127.0.0.1", port)) for port in policy.inbound_ports]

    @property
    def policy(self) -> Policy:
        """The sandbox's policy, with the proxy among the ports that it may reach."""
        return Policy.from_json(self._policy.to_json() | {"ports": [self.port, *self._policy.ports]})

    @property
    def env(self) -> dict[str, str]:
        """The program's environment. The user's own proxy is in none of its variables."""
        address = f"127.0.0.1:{self.port}"
        url = f"http://{self._login}@{address}" if self._login else f"http://{address}"
        env = {name: value for name, value in self._callers_env.items() if not is_proxy(name)}
        env |= dict.fromkeys(_PROXY_VARIABLES, url)
        env |= dict.fromkeys(_NO_PROXY_VARIABLES, _NO_PROXY)
        return env | {"NODE_USE_ENV_PROXY": "1"}

    def start(
        self, inner_listeners: Iterable[socket.socket] = (), channel: socket.socket | None = None
    ) -> None:
        """`channel` leads to entry.py, which made the listeners."""
        self._channel = channel
        self._listeners += inner_listeners
        self._thread.start()

    def close(self) -> None:
        """End every connection. This blocks until the decisions are in the record."""
        self._stop_sender.close()
        if self._thread.is_alive():
            self._thread.join()
        for end in (self._stop_signal, *self._listeners):
            end.close()

    def _serve(self) -> None:
        # Loaded any earlier, these would delay the program.
        from outrider.host.sandbox.network.decider import Decider
        from outrider.host.sandbox.network.proxy import Proxy

        decider = Decider(self._policy, self._callers_env.get(RUN_ID_VARIABLE, ""), self._on_hold)
        proxy = Proxy(self._policy, decider, self._callers_env, self._login, self._channel)
        with closing(decider), closing(proxy):
            while ready := self._wait_for_clients():
                for listener in ready:
                    self._accept(listener, proxy)

    def _wait_for_clients(self) -> list[socket.socket]:
        """Return the listeners at which a client waits, or none once the gateway is closed."""
        poll = select.poll()
        for watched in (self._stop_signal, *self._listeners):
            poll.register(watched, select.POLLIN)
        ready = {descriptor for descriptor, _ in poll.poll()}
        if self._stop_signal.fileno() in ready:
            return []
        return [listener for listener in self._listeners if listener.fileno() in ready]

    def _accept(self, listener: socket.socket, proxy: Proxy) -> None:
        port = listener.getsockname()[1]
        listener.setblocking(False)
        try:
            connection, _ = listener.accept()
        except OSError:  # The client has left, or we have no descriptor to spare just now.
            time.sleep(_ACCEPT_RETRY_S)
            return
        proxy.take(connection, None if port == self.port else port)
