"""Writes a policy as a profile for macOS's Seatbelt.

Seatbelt cannot mount, only allow and deny. So HOME names the private home, in which a link stands for each
mount below the user's home. In a profile the last rule that matches decides, as the deepest mount does.
"""

import os
from collections.abc import Sequence
from contextlib import suppress

from outrider.host.sandbox import mount_points
from outrider.host.sandbox.policy import HIDDEN, LINK, STRICT, WRITE, Policy, is_within

PROGRAM = "/usr/bin/sandbox-exec"

# Not the keychain, Apple Events or Launch Services, which hand out credentials and start programs outside.
_SERVICES = (
    "com.apple.bsd.dirhelper",
    "com.apple.logd",
    "com.apple.system.logger",
    "com.apple.system.notification_center",
    "com.apple.system.opendirectoryd.libinfo",
    "com.apple.system.opendirectoryd.membership",
    "com.apple.trustd.agent",  # Go programs verify certificates through it.
)
_NETWORK_SERVICES = (
    "com.apple.SystemConfiguration.DNSConfiguration",
    "com.apple.SystemConfiguration.configd",
    "com.apple.dnssd.service",
    "com.apple.networkd",
)
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))
(allow network-bind network-inbound (local ip "localhost:*"))"""
_OPEN_NETWORK = """(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))"""


def prepare(policy: Policy, argv: Sequence[str]) -> list[str]:
    """Make the private home's links, and return the command that runs `argv` inside."""
    _link_home(policy)
    text, paths = profile(policy)
    parameters = [f"-D{name}={path}" for name, path in paths.items()]
    return [policy.program, "-p", text, *parameters, "--", *argv]


def profile(policy: Policy) -> tuple[str, dict[str, str]]:
    """The profile, and the paths that it takes as parameters, so that no path is ever read as code."""
    services = list(_SERVICES)
    rules = [_BASE]
    if policy.level == STRICT:
        rules += [f'(allow network-outbound (remote ip "localhost:{port:d}"))' for port in policy.ports]
    else:
        rules.append(_OPEN_NETWORK)
        services += _NETWORK_SERVICES
    rules += [f'(allow mach-lookup (global-name "{service}"))' for service in services]
    accesses = {
        os.path.realpath(mount.source): mount.access for mount in policy.in_order() if mount.access != LINK
    }
    # What a mount replaces must be denied, where it lies in a folder that can be read.
    replaced = {os.path.realpath(mount.path): HIDDEN for mount in policy.mounts if policy.is_private(mount)}
    paths: dict[str, str] = {}
    for path, access in sorted((replaced | accesses).items(), key=lambda item: item[0].split("/")):
        name = f"PATH_{len(paths)}"
        paths[name] = path
        rules += _rules(f'(subpath (param "{name}"))', access)
    return "\n".join(rules), paths


def _rules(where: str, access: str) -> list[str]:
    sockets = f"network-outbound (remote unix-socket {where})"
    if access == HIDDEN:
        return [f"(deny file-read-data file-read-xattr file-write* {where})", f"(deny {sockets})"]
    rules = [f"(allow file-read* file-read-data file-read-xattr file-map-executable {where})"]
    rules.append(f"(allow {sockets})")
    if access == WRITE:
        return [*rules, f"(allow file-write* {where})", f"(allow network-bind (local unix-socket {where}))"]
    return [*rules, f"(deny file-write* {where})"]


def _link_home(policy: Policy) -> None:
    linked: list[str] = []
    for mount in policy.in_order():
        is_below_home = policy.home and is_within(mount.path, policy.home) and mount.path != policy.home
        if not is_below_home or mount.access == HIDDEN or not os.path.exists(mount.source):
            continue
        above = next((path for path in linked if is_within(mount.path, path)), None)
        if above is not None:
            continue
        relative = os.path.relpath(mount.path, policy.home)
        link = mount_points.clear_the_way(policy.private_home, relative, for_folder=False)
        os.makedirs(os.path.dirname(link), exist_ok=True)
        with suppress(FileExistsError):
            os.symlink(mount.source, link)
        linked.append(mount.path)
