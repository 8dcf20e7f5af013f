"""Keeps a program inside from moving aside a folder or a link on the way to the hook, and putting its own there."""

import os
from collections.abc import Collection

from outrider.host.sandbox.mount_points import clear_the_way
from outrider.host.sandbox.policy import HIDDEN, LINK, READ, WRITE, Mount, Policy, is_within


def pin_the_way(policy: Policy, paths: Collection[str]) -> None:
    """Make a mount point, which cannot be renamed, of each step to these paths that lies in a writable folder."""
    for mount, parent in list(policy.with_parents()):
        # The empty folder that covers a hidden one is writable too.
        if parent and parent.access in (WRITE, HIDDEN) and any(is_within(path, mount.path) for path in paths):
            _pin_folders_between(policy, parent, mount)
            if mount.access == LINK and policy.access_at(mount.source) == READ:
                policy.mounts = [other for other in policy.mounts if other.path != mount.path]
                policy.mounts.append(Mount(mount.path, READ, mount.source))


def _pin_folders_between(policy: Policy, parent: Mount, mount: Mount) -> None:
    folder = os.path.dirname(mount.path)
    while folder != parent.path:
        relative = os.path.relpath(folder, parent.path)
        if policy.is_private(parent):
            os.makedirs(clear_the_way(parent.source, relative, for_folder=True), exist_ok=True)
        policy.mounts.append(Mount(folder, parent.access, os.path.join(parent.source, relative)))
        folder = os.path.dirname(folder)
