"""Reads and writes the heads of the HTTP messages that pass the proxy. No I/O."""

from __future__ import annotations

import re

from outrider.core import limits
from outrider.host.sandbox.network import hosts

BAD_REQUEST = 400
FORBIDDEN = 403
TOKEN_REQUIRED = 407
HEAD_TOO_LARGE = 431
BAD_GATEWAY = 502
TOO_MANY_CONNECTIONS = 503

TUNNEL_IS_OPEN = b"HTTP/1.1 200 Connection established\r\n\r\n"

_TOKEN = r"[A-Za-z0-9!#$%&'*+.^_`|~-]+"
_REQUEST_LINE = re.compile(rf"({_TOKEN}) ([!-~\x80-\xff]+) (HTTP/1\.[01])")
_STATUS_LINE = re.compile(rb"HTTP/1\.[01] ([0-9]{3})\b")
_HEADER = re.compile(rf"({_TOKEN}):([^\0\r\n]*)")
_URL = re.compile(r"http://([^/?#]*)([^#]*)", re.IGNORECASE)
_LENGTH = re.compile(r"[0-9]{1,18}")
_CHUNK_SIZE = re.compile(rb"([0-9A-Fa-f]{1,15})(;[^\r\n]*)?\r\n")
# These headers are about one connection, and do not go on to the next.
_OF_ONE_CONNECTION = ("connection", "keep-alive", "proxy-connection", "proxy-authorization", "upgrade")


class Refusal(Exception):
    """The proxy answers a request itself, with this status and this reason."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason

    def response(self) -> bytes:
        """Of a refused tunnel most clients show only the status line, so the reason is there too."""
        reason = " ".join(f"Outrider's sandbox: {self.reason}".split())
        body = f"{reason}\n".encode(errors="replace")
        lines = [
            f"HTTP/1.1 {self.status} {re.sub('[^ -~]', '?', reason)}",
            "Content-Type: text/plain; charset=utf-8",
            f"Content-Length: {len(body)}",
        ]
        if self.status == TOKEN_REQUIRED:
            lines.append('Proxy-Authenticate: Basic realm="outrider"')
        return head_of([*lines, "Connection: close"]) + body


class Request:
    """A CONNECT, or a request for an http:// address."""

    def __init__(self, head: bytes) -> None:
        """`head` runs up to the empty line. Raises Refusal."""
        if len(head) > limits.PROXY_HEAD_BYTES:
            raise Refusal(HEAD_TOO_LARGE, f"A request's headers may have {limits.PROXY_HEAD_BYTES:,} bytes.")
        first_line, *header_lines = _lines_of(head)
        try:
            self.method, target, self._version = _parts(_REQUEST_LINE, first_line, "its first line")
            self._headers = [_parts(_HEADER, line, "a header") for line in header_lines]
            self.host, self.port, self._path = self._read_target(target)
            self.body_bytes = self._read_body_bytes()  # None if the body comes in chunks.
        except ValueError as error:
            raise Refusal(BAD_REQUEST, f"The proxy cannot read the request: {error}") from None

    @property
    def is_tunnel(self) -> bool:
        return self.method == "CONNECT"

    @property
    def authority(self) -> str:
        return hosts.joined(self.host, self.port)

    @property
    def _http_host(self) -> str:
        return self.authority.removesuffix(":80")

    def values(self, header: str) -> list[str]:
        return [value.strip(" \t") for name, value in self._headers if name.lower() == header]

    def for_server(self) -> bytes:
        return self._head_with(self._path, [])

    def for_proxy(self, proxy_headers: list[str]) -> bytes:
        if self.is_tunnel:
            return head_of([f"CONNECT {self.authority} HTTP/1.1", f"Host: {self.authority}", *proxy_headers])
        return self._head_with(f"http://{self._http_host}{self._path}", proxy_headers)

    def _head_with(self, target: str, more_headers: list[str]) -> bytes:
        """The server is told the host that was checked, whatever the client's Host header said."""
        dropped = ("host", *_OF_ONE_CONNECTION)
        kept = [f"{name}:{value}" for name, value in self._headers if name.lower() not in dropped]
        first_line = f"{self.method} {target} {self._version}"
        return head_of([first_line, f"Host: {self._http_host}", *kept, *more_headers, "Connection: close"])

    def _read_target(self, target: str) -> tuple[str, int, str]:
        if self.is_tunnel:
            host, port = hosts.split(target)
            if not port:
                raise ValueError("CONNECT needs a port.")
            return host, port, ""
        url = _URL.fullmatch(target)
        if not url:
            raise ValueError("it takes CONNECT, or a whole http:// address.")
        host, port = hosts.split(url[1].rpartition("@")[2])
        path = url[2] if url[2].startswith("/") else f"/{url[2]}"
        return host, port or hosts.SCHEME_PORTS["http"], path

    def _read_body_bytes(self) -> int | None:
        lengths = self.values("content-length")
        encodings = [encoding.lower() for encoding in self.values("transfer-encoding")]
        if not lengths and not encodings:
            return 0
        if encodings == ["chunked"] and not lengths and self._version == "HTTP/1.1":
            return None
        if len(lengths) == 1 and not encodings and _LENGTH.fullmatch(lengths[0]):
            return int(lengths[0])
        raise ValueError("the length of its body is unclear.")


def head_of(lines: list[str]) -> bytes:
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


def status_of(response_head: bytes) -> int:
    """Raises Refusal."""
    found = _STATUS_LINE.match(response_head)
    if not found or len(response_head) > limits.PROXY_HEAD_BYTES:
        raise Refusal(BAD_GATEWAY, "The server sent no answer that the proxy can read.")
    return int(found[1])


def as_last_response(response_head: bytes) -> bytes:
    """Tell the client not to use the connection again, since its next request could be for another host."""
    kept = [
        line for line in _lines_of(response_head) if line.partition(":")[0].lower() not in _OF_ONE_CONNECTION
    ]
    return head_of([*kept, "Connection: close"])


def chunk_size(line: bytes) -> int:
    """Read the line that comes before a chunk of a body. Raises ValueError."""
    found = _CHUNK_SIZE.fullmatch(line)
    if not found:
        raise ValueError("A chunk's size is malformed.")
    return int(found[1], 16)


def _lines_of(head: bytes) -> list[str]:
    return [line.removesuffix("\r") for line in head.decode("latin-1").rstrip("\r\n").split("\n")]


def _parts(form: re.Pattern[str], line: str, what: str) -> tuple[str, ...]:
    found = form.fullmatch(line)
    if not found:
        raise ValueError(f"{what} is malformed.")
    return found.groups()
