"""Checks on the address of a service to which a token is sent."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from outrider.core.errors import ForgeError

_PLAIN_URL = r"https?://(?:[\w.-]+|\[::1\])(?::\d{1,5})?(?:/[\w./-]*)?"


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")


def url_from_env(env: Mapping[str, str], name: str, default: str) -> str:
    """The address in this variable. It may hold no password, and must be https unless it is on loopback."""
    url = (env.get(name, "").strip() or default).rstrip("/")
    if re.fullmatch(_PLAIN_URL, url, re.ASCII) and (url.startswith("https:") or is_loopback(url)):
        return url
    raise ForgeError(f"{name} is not a plain https address.", f"Write it as {default}, or unset it.")
