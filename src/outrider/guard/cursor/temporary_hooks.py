"""Keeps our hooks in a work tree, for as long as a run or a worker needs them there. All of this blocks.

The holders are noted before anything is changed, so that the next daemon can finish or undo any step.
"""

import hashlib
import json
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from outrider.core.errors import OutriderError, RepositoryError, SettingsError
from outrider.guard.cursor.hooks_file import HooksFile
from outrider.guard.launcher import write_launcher
from outrider.host import files
from outrider.host.config_edit import text_files
from outrider.host.cursor.hook_command import RUN
from outrider.host.git.command import Git
from outrider.host.paths import Home, private_folder

WORKER = "worker"

_FILE = ".cursor/hooks.json"
_IGNORED = "# Outrider's, while a run lasts\n/.gitignore\n/hooks.json\n"
_lock = threading.Lock()


class TemporaryHooks:
    """`folder` is the top of the checkout, since Cursor looks nowhere else.

    `own` says that the checkout is ours, and so that the project's file may be added to.
    """

    def __init__(self, home: Home, folder: str, *, own: bool = False) -> None:
        self.file = HooksFile(home, folder)
        self._home = home
        self._folder = folder
        self._own = own
        self._name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]
        self._path = os.path.join(home.state, "hooks", f"{self._name}.lodged")
        self._ignore = os.path.join(folder, ".cursor", ".gitignore")
        self._git = Git(folder, variables={"GIT_LITERAL_PATHSPECS": "1"})

    def obstacle(self) -> str:
        """Return why our hooks cannot go there; empty if they can."""
        try:
            self.file.require_unlinked()
            folder = os.path.dirname(self.file.path)
            folder = folder if os.path.lexists(folder) else self._folder
            if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
                return f"{folder} is not a folder that Outrider can put its hooks in."
            if self.file.is_only_temporary():
                return ""
            if not (self._own or self._state().get("own")):
                return f"{self.file.path} is the project's, and Outrider does not edit it."
            self.file.load()
        except SettingsError as error:
            return error.cause
        return ""

    def take(self, holder: str) -> None:
        """Put our hooks there for `holder`, which is a run's id or WORKER."""
        with _lock:
            if obstacle := self.obstacle():
                raise RepositoryError(obstacle)
            write_launcher(self._home, refresh=False)
            state = self._state() or self._plan()
            holders = sorted({*state["holders"], holder})
            self._save(state | {"holders": holders})
            if state["exclude"]:
                self._exclude(state["exclude"], state["block"])
            elif state["index"] and not self.file.guards(RUN):
                # Git and our snapshots then see the staged text, and a commit cannot take ours along.
                self._git.run("add", "--force", "--", _FILE)
                self._git.run("update-index", "--skip-worktree", "--", _FILE)
            # A run's stream has its results. A worker also serves runs whose streams we do not read.
            self.file.add(RUN, results=WORKER in holders)
            if state["exclude"]:
                self._ignore_nearby()

    def release(self, stays: Callable[[str], bool]) -> None:
        """Keep the holders for which `stays` is true. With none left, all goes back as it was."""
        with _lock:
            state = self._state()
            holders = list(filter(stays, state.get("holders", ())))
            if holders:
                self._save(state | {"holders": holders})
                return
            # In a checkout of ours, an ignored file may have been copied in with its temporary entries.
            if os.path.isdir(self._folder) and (state or self._own):
                self._restore_tree(state)
            if state.get("exclude"):
                self._restore_exclude(state)
            files.remove(self._path)

    def _restore_tree(self, state: dict[str, Any]) -> None:
        if files.read_if_there(self._ignore) == _IGNORED.encode():
            files.remove(self._ignore)
        self.file.take_out(RUN)
        if state.get("index"):
            self._git.attempt("update-index", "--no-skip-worktree", "--", _FILE)
            self._git.attempt("reset", "--quiet", "--", _FILE)

    def _restore_exclude(self, state: dict[str, Any]) -> None:
        path = state["exclude"]
        text = text_files.read_text(path)
        if state["block"] in text:
            text_files.write_text(path, text.replace(state["block"], ""))
            if text == state["block"] and state["made_exclude"]:
                files.remove(path)

    def _plan(self) -> dict[str, Any]:
        """Choose how to hide our entries from git, and return the state that notes the choice.

        `index` says that the project's text is staged and the file marked skip-worktree.
        `exclude` is the path of `info/exclude`, if that gets our `block`. `made_exclude` says that it is new.
        """
        state = {"holders": [], "own": self._own, "exclude": "", "index": False}
        exclude = self._git.ask("rev-parse", "--git-path", "info/exclude")
        if exclude is None:
            return state
        is_tracked = self._is_tracked()
        if not self.file.is_only_temporary() or (self._own and is_tracked):
            return state | {"index": os.path.exists(self.file.path) and not self._is_ignored()}
        if is_tracked:
            raise RepositoryError(f"{self.file.path} is the project's, though it is deleted just now.")
        exclude = os.path.join(self._folder, exclude)
        # Each work tree of a repository has a block of its own in the one file.
        block = f"# Outrider's hooks, while a run lasts ({self._name[:8]})\n/{_FILE}\n"
        return state | {"exclude": exclude, "block": block, "made_exclude": not os.path.exists(exclude)}

    def _is_tracked(self) -> bool:
        return bool(self._git.ask("ls-files", "--", _FILE))

    def _exclude(self, path: str, block: str) -> None:
        text = text_files.read_text(path)
        if block not in text:
            text_files.write_text(path, text + block if text.endswith("\n") else block + text)

    def _ignore_nearby(self) -> None:
        """Add a .gitignore beside the file if a `!` pattern in the project's own overrides `info/exclude`."""
        if not self._is_ignored() and not os.path.lexists(self._ignore):
            text_files.write_text(self._ignore, _IGNORED)

    def _is_ignored(self) -> bool:
        return Git(self._folder).ask("check-ignore", "--", _FILE) is not None

    def _state(self) -> dict[str, Any]:
        return dict(json.loads(files.read_if_there(self._path) or b"{}"))

    def _save(self, state: dict[str, Any]) -> None:
        private_folder(os.path.dirname(self._path))
        files.write_whole(self._path, json.dumps(state).encode())


def for_worker(home: Home, tree: str) -> None:
    """Put our hooks in a worker's tree, since a run from cursor.com can land there at any time.

    An obstacle is no error here: a guarded run of ours has checked for those.
    """
    with suppress(OutriderError):
        TemporaryHooks(home, tree).take(WORKER)


def after_worker(home: Home, tree: str) -> None:
    """Take our hooks out of the tree of a worker that has gone, unless a run still needs them."""
    TemporaryHooks(home, tree).release(
        lambda holder: holder != WORKER and os.path.isdir(os.path.join(home.runs, holder))
    )
