"""Writes a policy as options for Linux's bubblewrap."""

import os
from collections.abc import Mapping

from outrider.host.sandbox.policy import CACHE, HIDDEN, LINK, STRICT, WRITE, Mount, Policy

PROGRAM = "bwrap"

_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts"),
    *("--cap-drop", "ALL"),  # Root would keep its capabilities.
    *("--proc", "/proc"),
    *("--dev", "/dev"),
)


def options(policy: Policy, env: Mapping[str, str], cwd: str, layers: str = "") -> list[str]:
    """The options for a program that starts in `cwd` with `env`. `layers` takes what it writes to caches."""
    words = list(_ISOLATION)
    if policy.level == STRICT:
        words.append("--unshare-net")
    for mount in policy.in_order():
        words += _mount_options(mount, layers)
    # Otherwise a write outside the mounts would seem to succeed, and be lost.
    words += ["--remount-ro", "/"]
    for name, value in env.items():
        words += ["--setenv", name, value]
    return [*words, "--chdir", cwd]


def layer_folders(mount: Mount, layers: str) -> tuple[str, str]:
    """Where an overlay on a cache keeps what was written, and where the kernel keeps its scratch files."""
    layer = os.path.join(layers, cache_name(mount.path))
    return os.path.join(layer, "written"), os.path.join(layer, "scratch")


def cache_name(path: str) -> str:
    """A file name for the private counterpart of the cache at `path`."""
    return path.strip("/").replace("/", "-")[-200:]


def _mount_options(mount: Mount, layers: str) -> list[str]:
    if mount.access == LINK:
        return ["--symlink", os.path.relpath(mount.source, os.path.dirname(mount.path)), mount.path]
    # To cover a missing path, bubblewrap would make a file on the host.
    if not os.path.exists(mount.source):
        return []
    if mount.access == HIDDEN:
        if os.path.isdir(mount.source):
            return ["--tmpfs", mount.path]
        return ["--ro-bind", os.devnull, mount.path]
    if mount.access == CACHE:
        return ["--overlay-src", mount.source, "--overlay", *layer_folders(mount, layers), mount.path]
    if mount.path.startswith("/dev/") and mount.access == WRITE:  # A device, such as a GPU.
        return ["--dev-bind", mount.source, mount.path]
    return ["--bind" if mount.access == WRITE else "--ro-bind", mount.source, mount.path]
