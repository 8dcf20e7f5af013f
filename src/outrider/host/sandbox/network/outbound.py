"""Connects to a server, directly or through the user's own proxy."""

from __future__ import annotations

import socket
from binascii import b2a_base64
from urllib.parse import unquote_to_bytes, urlsplit

from outrider.host.proxy_variables import proxy_for
from outrider.host.sandbox.network import hosts
from outrider.host.sandbox.network.messages import BAD_GATEWAY, Refusal
from outrider.host.sandbox.network.relay import Stream

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from outrider.host.sandbox.network.messages import Request

_CONNECT_S = 30
_CONNECT_BEFORE_NEXT_S = 3  # For an address that is not the last to try.


class UsersProxy:
    """The proxy that the caller's variables name. No message may quote its URL, which can hold a password."""

    def __init__(self, url: str) -> None:
        """Raises ValueError."""
        parts = urlsplit(url)
        if parts.scheme != "http" or not parts.hostname:
            raise ValueError
        self.host = parts.hostname
        self.port = parts.port or hosts.SCHEME_PORTS["http"]
        self.headers = []
        if parts.username is not None:
            self.headers.append(
                f"Proxy-Authorization: {basic_credentials(parts.username, parts.password or '')}"
            )


def users_proxy(request: Request, env: Mapping[str, str]) -> UsersProxy | None:
    """Return the proxy through which the caller would send this request. Raises Refusal."""
    if hosts.kind_of(request.host) == hosts.LOOPBACK:
        return None
    scheme = "https" if request.is_tunnel else "http"
    url = proxy_for(f"{scheme}://{request.authority}", env)
    try:
        return UsersProxy(url) if url else None
    except ValueError:
        reason = (
            f"The user's {scheme.upper()}_PROXY is no http:// address, and only such a proxy can be used."
        )
        raise Refusal(BAD_GATEWAY, reason) from None


def basic_credentials(user: str, password: str) -> str:
    """Return the value of an authorization header. Both are given as a URL has them."""
    return f"Basic {b2a_base64(unquote_to_bytes(f'{user}:{password}'), newline=False).decode()}"


def resolve(host: str, what: str) -> list[str]:
    """Return the host's addresses, best first. `what` names it for the client. Raises Refusal."""
    try:
        found = socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
    except OSError as error:
        raise Refusal(BAD_GATEWAY, f"Cannot find {what}: {error.strerror}.") from None
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


def dial(addresses: Sequence[str], port: int, what: str) -> Stream:
    """Connect to the first of the addresses that answers. Raises Refusal."""
    why = ""
    for address in addresses:
        timeout_s = _CONNECT_S if address == addresses[-1] else _CONNECT_BEFORE_NEXT_S
        try:
            return Stream(socket.create_connection((address, port), timeout_s))
        except OSError as error:
            why = error.strerror or str(error)
    raise Refusal(BAD_GATEWAY, f"Cannot connect to {what}: {why}.")
