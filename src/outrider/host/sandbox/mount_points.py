"""Checks, before each start, the paths at which bubblewrap will mount inside writable folders.

An earlier program may have put a symbolic link there, and bubblewrap would follow it.
"""

import os

from outrider.core.errors import NoSandbox
from outrider.host.files import remove
from outrider.host.sandbox.policy import LINK, WRITE, Mount, Policy


def check(policy: Policy) -> None:
    """Clear the way in the sandbox's private folders. Refuse a link in a folder of the user's."""
    for mount, parent in policy.with_parents():
        is_mounted = mount.access == LINK or os.path.lexists(mount.source)
        if is_mounted and parent and parent.access == WRITE:
            _check_below(parent, mount, is_private=policy.is_private(parent))


def clear_the_way(folder: str, relative: str, *, for_folder: bool) -> str:
    """Remove whatever keeps a plain path from being made in a private folder. Return that path."""
    *parents, name = relative.split("/")
    for parent in parents:
        folder = os.path.join(folder, parent)
        _clear(folder, for_folder=True)
    path = os.path.join(folder, name)
    _clear(path, for_folder=for_folder)
    return path


def _clear(path: str, *, for_folder: bool) -> None:
    if os.path.islink(path):
        remove(path)
    elif os.path.isdir(path):
        if not for_folder:
            os.rename(path, f"{path}.{os.urandom(4).hex()}")
    elif for_folder or not os.path.isfile(path):
        remove(path)


def _check_below(parent: Mount, mount: Mount, *, is_private: bool) -> None:
    relative = mount.path.removeprefix(parent.path).lstrip("/")
    if is_private:
        is_link = mount.access == LINK
        path = clear_the_way(parent.source, relative, for_folder=os.path.isdir(mount.source) and not is_link)
        if is_link:
            remove(path)
        return
    path = parent.source
    for name in relative.split("/"):
        path = os.path.join(path, name)
        if os.path.islink(path):
            raise NoSandbox(
                f"{path} has become a symbolic link, so the sandbox cannot protect it.",
                "See where it leads, remove it, and try again.",
            )
