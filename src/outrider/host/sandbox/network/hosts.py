"""Host names and addresses: one spelling for each, the patterns that list them, and which are public. No I/O."""

from __future__ import annotations

import re
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

# Programs inside reach these without the proxy.
INNER_LOOPBACK = ("localhost", "127.0.0.1", "::1")
SCHEME_PORTS = {"http": 80, "https": 443}

# The kinds of address.
PUBLIC = "public"
PRIVATE = "private"
LINK_LOCAL = "link-local"
LOOPBACK = "loopback"

_NAME_CHARS = 253
_LAST_PORT = 65535
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_ENDS_IN_NUMBER = re.compile(r"(^|\.)([0-9]+|0x[0-9a-f]*)$")
_AUTHORITY = re.compile(r"(?:\[(?P<address>[^\]]*:[^\]]*)\]|(?P<name>[^:\[\]]+))(?::(?P<port>[0-9]{1,5}))?")
_URL = re.compile(r"(\w+)://(?:[^/?#]*@)?([^/?#]*)")
_NAT64 = IPv6Network("64:ff9b::/96")


def normalise(host: str) -> str:
    """Return the one spelling of a name or an address. Raises ValueError."""
    if ":" in host and "%" not in host:
        address = IPv6Address(host)
        return str(address.ipv4_mapped or address)
    if not host.isascii():
        host = host.encode("idna").decode()
    name = host.lower().removesuffix(".")
    if len(name) > _NAME_CHARS or not _NAME.fullmatch(name):
        raise ValueError("the name is malformed.")
    if _ENDS_IN_NUMBER.search(name):
        # A resolver would also read 0x7f.1 or 2130706433 as an address.
        return str(IPv4Address(name))
    return name


def split(authority: str) -> tuple[str, int]:
    """Return the normalised host of `host[:port]`, and the port or 0. Raises ValueError."""
    found = _AUTHORITY.fullmatch(authority)
    if not found:
        raise ValueError("it is not of the form host:port.")
    port = int(found["port"] or 0)
    if found["port"] and not 0 < port <= _LAST_PORT:
        raise ValueError(f"a port is from 1 to {_LAST_PORT}.")
    return normalise(found["address"] or found["name"]), port


def joined(host: str, port: int) -> str:
    """The opposite of `split`."""
    name = f"[{host}]" if ":" in host else host
    return f"{name}:{port}" if port else name


def pattern(entry: str) -> tuple[str, int]:
    """Read a host as a user lists it. The name may begin with `*.`, and port 0 is any. Raises ValueError."""
    url = _URL.match(entry.strip())
    scheme, authority = url.groups() if url else ("", entry.strip())
    is_bare_ipv6 = authority.count(":") > 1 and "[" not in authority
    name, port = split(f"[{authority}]" if is_bare_ipv6 else authority.removeprefix("*."))
    if authority.startswith("*."):
        name = f"*.{name}"
    return name, port or SCHEME_PORTS.get(scheme.lower(), 0)


def kind_of(host: str) -> str:
    """Return the kind of a normalised host. A name counts as public until it is resolved."""
    if host == "localhost" or host.endswith(".localhost"):
        return LOOPBACK
    try:
        address = ip_address(host)
    except ValueError:
        return PUBLIC
    if isinstance(address, IPv6Address):
        address = _ipv4_within(address) or address
    if address.is_loopback or address.is_unspecified:
        return LOOPBACK
    if address.is_link_local:
        return LINK_LOCAL
    is_site_local = isinstance(address, IPv6Address) and address.is_site_local
    is_special = address.is_multicast or address.is_reserved or is_site_local
    return PUBLIC if address.is_global and not is_special else PRIVATE


def _ipv4_within(address: IPv6Address) -> IPv4Address | None:
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour


def how_to_list(host: str) -> str:
    return f'The user can allow it by adding "{host}" to `hosts` in the setting `sandbox_allow`.'


class HostList:
    """The hosts that need no ask."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._patterns = set(map(pattern, entries))

    def has(self, host: str, port: int) -> bool:
        labels = host.split(".")
        wildcards = [".".join(["*", *labels[start:]]) for start in range(1, len(labels))]
        return any(self._names(name, port) for name in (host, *wildcards))

    def may_dial(self, host: str, port: int, address: str) -> bool:
        """Whether `host`, once allowed, may be reached at this address.

        Whoever owns a name under a wildcard could point it at this machine, so that opens only private networks.
        """
        kind = kind_of(address)
        if kind == PUBLIC or self._names(host, port) or self._names(address, port):
            return True
        return kind == PRIVATE and self.has(host, port)

    def _names(self, name: str, port: int) -> bool:
        return (name, port) in self._patterns or (name, 0) in self._patterns
