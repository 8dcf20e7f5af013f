"""The parts of the operating system that every sandbox can read. None holds a service's socket."""

import os
import stat
import sys
from collections.abc import Iterator

from outrider.host.sandbox.policy import HIDDEN, LINK, READ, Mount, is_within

_LINUX = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys"),
    *("/nix/store", "/nix/var/nix/profiles", "/run/current-system", "/gnu/store", "/snap"),
    *("/home/linuxbrew/.linuxbrew", "/var/lib/ca-certificates", "/var/cache/fontconfig"),
)
_MACOS = (
    *("/usr", "/bin", "/sbin", "/opt", "/Applications", "/nix/store", "/private/etc", "/private/var/select"),
    *(
        "/System/Library",
        "/System/Cryptexes",
        "/System/Volumes/Preboot/Cryptexes",
        "/private/var/db/timezone",
    ),
    *("/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/private/var/db/dyld"),
)
# They can be links into folders that stay hidden, as with systemd-resolved and under WSL.
_LINKED_FILES = ("/etc/resolv.conf", "/etc/hosts", "/etc/localtime")
# Databases and other services keep their data and their sockets there.
_SERVICES_FOLDERS = (
    *("/usr/local/var", "/opt/homebrew/var", "/opt/local/var", "/home/linuxbrew/.linuxbrew/var"),
    "/opt/containerd",
)


def mounts() -> list[Mount]:
    folders = [path for path in (_MACOS if sys.platform == "darwin" else _LINUX) if os.path.isdir(path)]
    found = []
    for folder in folders:
        real = os.path.realpath(folder)
        if real != folder and any(is_within(real, other) for other in folders):
            found.append(Mount(folder, LINK, real))
        else:
            found.append(Mount(folder, READ))
    for real in map(os.path.realpath, _LINKED_FILES):
        if not any(is_within(real, folder) for folder in folders):
            found.append(Mount(real, READ))
    found += [Mount(path, HIDDEN) for path in _SERVICES_FOLDERS if os.path.isdir(path)]
    return found


def credentials() -> list[Mount]:
    """Hide what the system keeps from its other users, and this one could read: root's /etc/shadow, for one."""
    folders = (os.path.realpath("/etc"), "/usr/local/etc")
    return [Mount(path, HIDDEN) for folder in folders for path in _not_for_everyone(folder)]


def _not_for_everyone(folder: str) -> Iterator[str]:
    try:
        with os.scandir(folder) as entries:
            found = {entry.path: entry.stat() for entry in entries if not entry.is_symlink()}
    except OSError:
        return
    for path, status in found.items():
        mode = status.st_mode
        if stat.S_ISREG(mode) and status.st_size == 0:
            continue  # Each mount takes time, and this one would hide nothing.
        if not mode & stat.S_IROTH:
            if os.access(path, os.R_OK):
                yield path
        elif stat.S_ISSOCK(mode):
            yield path
        elif stat.S_ISDIR(mode):
            yield from _not_for_everyone(path)
