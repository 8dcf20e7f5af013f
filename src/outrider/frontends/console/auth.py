"""Decides which requests the console answers. The address's token buys a cookie and a key, and data needs both.

A browser sends a cookie to every port of 127.0.0.1, so any local server that the user visits learns ours. The cookie
therefore opens only the empty page and its scripts. The key stays in the storage of our origin, port included.
"""

import secrets

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

KEY_HEADER = "X-Outrider-Key"
PROTOCOL = "outrider"  # A page cannot add a header to a WebSocket, so there the key follows this name.

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'; trusted-types outrider"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Server": "outrider",
}


class Access:
    """The secrets of one running console, and the check that each request must pass."""

    def __init__(self, port: int) -> None:
        self._token = secrets.token_urlsafe(32)
        self._cookie = secrets.token_urlsafe(32)
        self.key = secrets.token_urlsafe(32)
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}
        self._cookie_name = f"outrider-{port}"
        self.address = f"http://127.0.0.1:{port}/?token={self._token}"

    def has_token(self, request: web.Request) -> bool:
        return request.path == "/" and _is_secret(request.query.get("token"), self._token)

    def set_cookie(self, response: web.Response) -> None:
        response.set_cookie(self._cookie_name, self._cookie, httponly=True, samesite="Strict")

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = request.headers
        host = headers.get(hdrs.HOST)
        origin = headers.get(hdrs.ORIGIN)
        only_reads = request.method in (hdrs.METH_GET, hdrs.METH_HEAD) and hdrs.UPGRADE not in headers
        # A browser leaves the origin out of a plain read, and of nothing else.
        origin_is_ours = origin == f"http://{host}" or (origin is None and only_reads)
        if host not in self._hosts or not origin_is_ours:
            raise web.HTTPForbidden(text="The console answers only its own page, on 127.0.0.1.")
        if not (self.has_token(request) or self._is_signed_in(request)):
            raise web.HTTPUnauthorized(text="Open the address that `outrider console` printed.")
        return await handler(request)

    def _is_signed_in(self, request: web.Request) -> bool:
        if not _is_secret(request.cookies.get(self._cookie_name), self._cookie):
            return False
        return (
            request.match_info.route.name in ("page", "static")
            or _is_secret(request.headers.get(KEY_HEADER), self.key)
            or _is_secret(request.headers.get(hdrs.SEC_WEBSOCKET_PROTOCOL), f"{PROTOCOL}, {self.key}")
        )


async def add_security_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    # Our static files can be cached for a week, since their address changes when they do.
    if isinstance(response, web.FileResponse) and response.status == 200:
        response.headers[hdrs.CACHE_CONTROL] = "private, max-age=604800, immutable"


def _is_secret(given: str | None, secret: str) -> bool:
    return given is not None and given.isascii() and secrets.compare_digest(given, secret)
