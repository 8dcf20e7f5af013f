"""What one trace leaves for the next in the same repository: the base's git objects, and checked-out files.

Fetching and checking out a large repository would otherwise take most of our time. Nothing here is needed:
any part may vanish at any moment, and is then made again.
"""

import glob
import hashlib
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress

from outrider.host.paths import Home, private_folder
from outrider.host.process.own_processes import own_environment

_KEPT_S = 7 * 24 * 3600
_SPARES = ("spare-1", "spare-2")  # For an agent, and for the checks of its work.
_TIP = "info/cached-tip"
# Some tools make their caches read-only.
_REMOVE_IN_THE_BACKGROUND = '{ rm -rf "$1" || { chmod -R u+rwx "$1"; rm -rf "$1"; }; } &'


class Cache:
    """The cache of the repository `name`."""

    def __init__(self, home: Home, name: str) -> None:
        self._folder = os.path.join(_top(home), hashlib.sha256(os.fsencode(name)).hexdigest()[:16])
        self._objects = os.path.join(self._folder, "objects")

    def lend_objects(self, objects: str) -> str | None:
        """Link the cached objects into this folder of a repository. Gives the commit whose history they are."""
        try:
            with open(os.path.join(self._objects, _TIP)) as file:
                tip = file.read()
            shutil.copytree(self._objects, objects, copy_function=_link, dirs_exist_ok=True)
        except OSError:
            return None
        return tip

    def keep_objects(self, objects: str, tip: str) -> None:
        """Keep what this folder holds now, unless some objects are kept already."""
        if os.path.exists(self._objects):
            return
        with suppress(OSError), tempfile.TemporaryDirectory(dir=self._made()) as scratch:
            copy = shutil.copytree(objects, os.path.join(scratch, "objects"), copy_function=_link)
            with open(os.path.join(copy, _TIP), "w") as file:
                file.write(tip)
            os.rename(copy, self._objects)

    def has_spare(self) -> bool:
        return any(os.path.isdir(os.path.join(self._folder, name)) for name in _SPARES)

    def take_spare(self, target: str) -> bool:
        """Move a folder that `keep_spare` was given to `target`, if there is one."""
        return any(_moved(os.path.join(self._folder, name), target) for name in _SPARES)

    def keep_spare(self, source: str, *, is_new: bool) -> None:
        """Move this folder here, if there is room.

        One whose files are new is the last to be taken, since `git status` must read each file of the last second.
        """
        for name in reversed(_SPARES) if is_new else _SPARES:
            if _moved(source, os.path.join(self._made(), name)):
                return

    def _made(self) -> str:
        """The cache's folder, which is made if need be. A file in it has the time of that."""
        if not os.path.isdir(self._folder):
            with open(os.path.join(private_folder(self._folder), "made"), "w"):
                pass
        return self._folder


def expire(home: Home) -> None:
    """Remove each repository's cache a week after it was made, so that none grows without end."""
    for folder in _folders(home):
        made = os.path.join(folder, "made")
        with suppress(OSError):
            # Without that file, it is rubbish whose removal was interrupted.
            if os.path.getmtime(made if os.path.exists(made) else folder) < time.time() - _KEPT_S:
                throw_away(home, folder)


def clear(home: Home) -> None:
    for folder in _folders(home):
        with suppress(OSError):
            throw_away(home, folder)


def _folders(home: Home) -> list[str]:
    return glob.glob(os.path.join(glob.escape(_top(home)), "*"))


def throw_away(home: Home, *paths: str) -> None:
    """Free these names at once. A large folder takes long to remove, and nobody needs to wait for that."""
    existing = [path for path in paths if os.path.lexists(path)]
    if not existing:
        return
    rubbish = tempfile.mkdtemp(prefix="rubbish-", dir=private_folder(_top(home)))
    try:
        for number, path in enumerate(existing):
            if os.path.isdir(path) and not os.path.islink(path):
                os.chmod(path, 0o700)  # A read-only folder cannot be moved.
            os.rename(path, os.path.join(rubbish, str(number)))
    finally:
        command = ["sh", "-c", _REMOVE_IN_THE_BACKGROUND, "sh", rubbish]
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=own_environment())


def _top(home: Home) -> str:
    return os.path.join(home.state, "pipeline-cache")


def _link(source: str, target: str) -> None:
    """Git never changes an object's file, so repositories can share one."""
    with suppress(FileExistsError):
        os.link(source, target)


def _moved(source: str, target: str) -> bool:
    try:
        os.rename(source, target)
    except OSError:
        return False
    return True
