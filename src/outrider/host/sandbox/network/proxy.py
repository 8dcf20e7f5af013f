"""Serves the connections that programs inside make: to the proxy, and to forwarded ports."""

from __future__ import annotations

import socket
import threading
from contextlib import contextmanager, suppress
from functools import partial
from hmac import compare_digest

from outrider.core import limits
from outrider.host.sandbox.network import hosts, messages, outbound, relay
from outrider.host.sandbox.network.inbound import InnerLoopback
from outrider.host.sandbox.network.messages import BAD_GATEWAY, FORBIDDEN, Refusal, Request
from outrider.host.sandbox.network.relay import Stream

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from outrider.host.sandbox.network.decider import Decider
    from outrider.host.sandbox.policy import Policy

_HEAD_S = 60
_LINGER_S = 2
_LOOPBACK_ADDRESSES = ("127.0.0.1", "::1")
_SUCCESS = range(200, 300)
_TOO_MANY = Refusal(
    messages.TOO_MANY_CONNECTIONS, f"At most {limits.PROXY_CONNECTIONS} connections may be open at once."
)


class Proxy:
    """Each connection has its own threads. `env` is the caller's, and `login` is `user:token` or nothing.

    `channel` leads to entry.py, if the sandbox has a loopback of its own.
    """

    def __init__(
        self,
        policy: Policy,
        decider: Decider,
        env: Mapping[str, str],
        login: str,
        channel: socket.socket | None,
    ) -> None:
        self._listed = hosts.HostList(policy.hosts)
        self._inbound_ports = policy.inbound_ports
        self._inner_loopback = InnerLoopback(channel) if channel else None
        self._decider = decider
        self._env = env
        self._credentials = outbound.basic_credentials(*login.split(":")) if login else ""
        self._free_places = threading.Semaphore(limits.PROXY_CONNECTIONS)
        self._streams: set[Stream] = set()
        self._lock = threading.Lock()
        self._is_closed = False

    def take(self, connection: socket.socket, forwarded_port: int | None) -> None:
        """Serve a new connection in the background."""
        if self._free_places.acquire(blocking=False):
            threading.Thread(target=self._serve, args=(connection, forwarded_port), daemon=True).start()
            return
        with connection, suppress(OSError):
            if not forwarded_port:
                connection.send(_TOO_MANY.response())

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for stream in self._streams:
                stream.interrupt()

    @contextmanager
    def _using(self, stream: Stream) -> Iterator[Stream]:
        """Close the stream at the end. Until then, `close` interrupts it."""
        with self._lock:
            self._streams.add(stream)
            if self._is_closed:
                stream.interrupt()
        try:
            yield stream
        finally:
            with self._lock:
                self._streams.remove(stream)
            stream.close()

    def _serve(self, connection: socket.socket, forwarded_port: int | None) -> None:
        try:
            with self._using(Stream(connection)) as client, suppress(OSError):
                if forwarded_port:
                    self._forward(client, forwarded_port)
                else:
                    self._answer(client)
        finally:
            self._free_places.release()

    def _forward(self, client: Stream, port: int) -> None:
        with suppress(Refusal), self._using(self._dial_other_loopback(port)) as server:
            relay.tunnel(client, server)

    def _dial_other_loopback(self, port: int) -> Stream:
        if self._inner_loopback and port in self._inbound_ports:
            return self._inner_loopback.dial(port)
        return outbound.dial(_LOOPBACK_ADDRESSES, port, "localhost")

    def _answer(self, client: Stream) -> None:
        try:
            request = self._read_request(client)
            self._require_allowed(request)
            if users_proxy := outbound.users_proxy(request, self._env):
                self._pass_to_proxy(client, request, users_proxy)
            else:
                self._pass_to_server(client, request)
        except Refusal as refusal:
            client.send(refusal.response())
            # To close with a body unread would reset the connection, and the client could miss the answer.
            client.socket.shutdown(socket.SHUT_WR)
            client.socket.settimeout(_LINGER_S)
            client.discard_rest()

    def _read_request(self, client: Stream) -> Request:
        client.socket.settimeout(_HEAD_S)
        request = Request(client.read_head())
        client.socket.settimeout(None)
        given = "".join(request.values("proxy-authorization"))
        if self._credentials and not compare_digest(given.encode(), self._credentials.encode()):
            raise Refusal(messages.TOKEN_REQUIRED, "The proxy needs the user and the password in HTTP_PROXY.")
        return request

    def _require_allowed(self, request: Request) -> None:
        """This comes before the name is resolved, since a look-up alone can carry data out."""
        if self._listed.has(request.host, request.port):
            self._decider.record(request.authority)
        else:
            self._permitted(request, [request.host])  # Nobody is asked about an address that is not public.
            if reason := self._decider.refusal_of(request.authority):
                raise Refusal(FORBIDDEN, reason)

    def _permitted(self, request: Request, addresses: list[str]) -> list[str]:
        """Return the addresses that may be dialled. Raises Refusal if there is none."""
        may_dial = partial(self._listed.may_dial, request.host, request.port)
        permitted = list(filter(may_dial, addresses))
        if permitted:
            return permitted
        reason = (
            f"{request.authority} is refused, since its address is {hosts.kind_of(addresses[0])}."
            f" {hosts.how_to_list(request.authority)}"
        )
        self._decider.record(request.authority, reason)
        raise Refusal(FORBIDDEN, reason)

    def _pass_to_server(self, client: Stream, request: Request) -> None:
        addresses = self._permitted(request, outbound.resolve(request.host, request.host))
        with self._using(outbound.dial(addresses, request.port, request.authority)) as server:
            if not request.is_tunnel:
                server.send(request.for_server())
            _relay(client, server, request)

    def _pass_to_proxy(self, client: Stream, request: Request, proxy: outbound.UsersProxy) -> None:
        """That proxy resolves the name, since behind one this machine often cannot."""
        what = "the user's own proxy"
        with self._using(outbound.dial(outbound.resolve(proxy.host, what), proxy.port, what)) as server:
            server.send(request.for_proxy(proxy.headers))
            if request.is_tunnel:
                status = messages.status_of(server.read_head())
                if status not in _SUCCESS:
                    raise Refusal(
                        BAD_GATEWAY, f"The user's own proxy answered {status} for {request.authority}."
                    )
            _relay(client, server, request)


def _relay(client: Stream, server: Stream, request: Request) -> None:
    if request.is_tunnel:
        client.send(messages.TUNNEL_IS_OPEN)
        relay.tunnel(client, server)
    else:
        relay.exchange(client, server, request.body_bytes)
