"""Which proxy a caller's variables name for an address."""

import sys
from collections.abc import Mapping
from urllib.parse import urlsplit


def proxy_for(address: str, env: Mapping[str, str]) -> str | None:
    """Return the proxy's URL, which may hold a password, or None if the address is reached directly."""
    proxies = _proxies(env)
    if not proxies and sys.platform != "darwin":
        return None
    import urllib.request  # It is slow to load, and most users have no proxy.

    url = urlsplit(address)
    if not proxies:
        # Use those of macOS's System Settings. The daemon has no proxy variables of its own.
        proxies = {} if urllib.request.proxy_bypass(url.netloc) else urllib.request.getproxies()
    if urllib.request.proxy_bypass_environment(url.netloc, proxies):  # type: ignore[attr-defined]
        return None
    proxy = proxies.get(url.scheme)
    all_proxy = proxies.get("all", "")
    if not proxy and not all_proxy.startswith("socks"):
        proxy = all_proxy
    if not proxy:
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _proxies(env: Mapping[str, str]) -> dict[str, str]:
    """Read the proxy variables, by scheme. A name in lower case wins, as it does for curl."""
    found = {}
    for kind in ("http", "https", "all", "no"):
        name = f"{kind}_proxy"
        if value := env.get(name, env.get(name.upper(), "")).strip():
            found[kind] = value
    return found
