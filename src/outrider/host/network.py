"""How the current caller reaches an address: through which proxy, and trusting which certificates."""

import os
import ssl
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from outrider.core.runtime import Env
from outrider.host.process import caller
from outrider.host.proxy_variables import proxy_for

# Each of these variables adds trusted certificates. SSL_CERT_FILE and SSL_CERT_DIR replace the system's.
_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


class TrustedCertificates(NamedTuple):
    """The files and folders of the certificates that a caller trusts."""

    files: tuple[tuple[str, int], ...]  # Each with the time of its last change.
    folders: tuple[str, ...]


class NetworkRoute(NamedTuple):
    """The proxy and certificates with which to reach an address. Callers with equal routes may share connections."""

    proxy: str | None
    certificates: TrustedCertificates | None  # None where nothing is encrypted.

    @property
    def tls(self) -> ssl.SSLContext:
        return _tls_context(self.certificates or TrustedCertificates((), ()))


def route_to(address: str) -> NetworkRoute:
    """Work out how the current caller reaches `address`."""
    env = caller.current().env
    proxy = proxy_for(address, env)
    encrypted = any(url.startswith("https:") for url in (address, proxy or ""))
    return NetworkRoute(proxy, _trusted_certificates(env) if encrypted else None)


def _trusted_certificates(env: Env) -> TrustedCertificates:
    system = ssl.get_default_verify_paths()
    files = []
    for path in (
        env.get("SSL_CERT_FILE") or system.openssl_cafile,
        *(env.get(name) for name in _BUNDLE_VARIABLES),
    ):
        if path and os.path.isfile(path):
            files.append((path, os.stat(path).st_mtime_ns))
    folders = env.get("SSL_CERT_DIR") or system.openssl_capath
    return TrustedCertificates(tuple(files), tuple(filter(None, folders.split(os.pathsep))))


@lru_cache(maxsize=16)
def _tls_context(certificates: TrustedCertificates) -> ssl.SSLContext:
    """Build a TLS context. As in OpenSSL, an unreadable bundle adds nothing, so a connection may be refused."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for path, _ in certificates.files:
        with suppress(OSError):
            context.load_verify_locations(cafile=path)
    for folder in certificates.folders:
        with suppress(OSError):
            context.load_verify_locations(capath=folder)
    return context
