"""Writes a policy as a command line for Linux's bubblewrap."""

import os
from collections.abc import Sequence

from outrider.host.sandbox.policy import HIDDEN, STRICT, WRITE, Mount, Policy

PROGRAM = "bwrap"

_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts"),
    *("--cap-drop", "ALL"),  # Root would keep its capabilities.
    *("--proc", "/proc"),
    *("--dev", "/dev"),
)


def command(policy: Policy, argv: Sequence[str], cwd: str) -> list[str]:
    """The command that runs `argv` inside, in the folder `cwd`."""
    words = [PROGRAM, *_ISOLATION]
    if policy.level == STRICT:
        words.append("--unshare-net")
    for mount in policy.in_order():
        words += _options(mount)
    return [*words, "--chdir", cwd, "--", *argv]


def _options(mount: Mount) -> list[str]:
    # To cover a missing path, bubblewrap would make a file on the host.
    if not os.path.lexists(mount.source):
        return []
    if mount.access == HIDDEN:
        if os.path.isdir(mount.path):
            return ["--tmpfs", mount.path]
        return ["--ro-bind", os.devnull, mount.path]
    return ["--bind" if mount.access == WRITE else "--ro-bind", mount.source, mount.path]
