"""How the current caller reaches an address: through which proxy, and trusting which certificates."""

import os
import ssl
import sys
import urllib.request
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from outrider.core.runtime import Env
from outrider.host.process import caller

# Each adds to the certificates that are trusted. SSL_CERT_FILE and SSL_CERT_DIR replace the system's.
_BUNDLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


class Trust(NamedTuple):
    files: tuple[tuple[str, int], ...]  # Each with the time of its last change.
    folders: tuple[str, ...]


class Route(NamedTuple):
    """Callers with equal routes may share connections."""

    proxy: str | None
    trust: Trust | None  # None where nothing is encrypted.

    @property
    def tls(self) -> ssl.SSLContext:
        return _context(self.trust or Trust((), ()))


def route_to(address: str) -> Route:
    env = caller.current().env
    proxy = _proxy(address, env)
    encrypted = any(url.startswith("https:") for url in (address, proxy or ""))
    return Route(proxy, _trust(env) if encrypted else None)


def _proxy(address: str, env: Env) -> str | None:
    url, proxies = urlsplit(address), _proxies(env)
    if sys.platform == "darwin" and not proxies:
        # Those of System Settings. The daemon has no proxy variables of its own.
        proxies = {} if urllib.request.proxy_bypass(url.netloc) else urllib.request.getproxies()
    if urllib.request.proxy_bypass_environment(url.netloc, proxies):  # type: ignore[attr-defined]
        return None
    for_all = proxies.get("all", "")
    proxy = proxies.get(url.scheme) or (None if for_all.startswith("socks") else for_all)
    if not proxy:
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _proxies(env: Env) -> dict[str, str]:
    """By scheme. A name in lower case wins, as it does for curl."""
    found = {}
    for kind in ("http", "https", "all", "no"):
        name = f"{kind}_proxy"
        if value := env.get(name, env.get(name.upper(), "")).strip():
            found[kind] = value
    return found


def _trust(env: Env) -> Trust:
    system = ssl.get_default_verify_paths()
    files = []
    for path in (env.get("SSL_CERT_FILE") or system.openssl_cafile, *(env.get(name) for name in _BUNDLES)):
        if path and os.path.isfile(path):
            files.append((path, os.stat(path).st_mtime_ns))
    folders = env.get("SSL_CERT_DIR") or system.openssl_capath
    return Trust(tuple(files), tuple(filter(None, folders.split(os.pathsep))))


@lru_cache(maxsize=16)
def _context(trust: Trust) -> ssl.SSLContext:
    """A bundle that cannot be read adds nothing, as in OpenSSL: the connection is then refused as untrusted."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for path, _ in trust.files:
        with suppress(OSError):
            context.load_verify_locations(cafile=path)
    for folder in trust.folders:
        with suppress(OSError):
            context.load_verify_locations(capath=folder)
    return context
