"""Where Outrider keeps things. Every command imports this, so it imports next to nothing."""

from __future__ import annotations

import os
import sys

from outrider.core.errors import StoreError


class Home:
    """The paths of everything that Outrider stores, under a folder for settings and a folder for state."""

    def __init__(self, config: str, state: str) -> None:
        self.config = config
        self.state = state
        self.settings = os.path.join(config, "config.toml")
        self.policy = os.path.join(config, "policy.toml")
        self.compiled_policies = os.path.join(state, "policies")
        self.store = os.path.join(state, "outrider.db")
        self.record = os.path.join(state, "record")
        self.search = os.path.join(state, "search")
        self.removing = os.path.join(state, "removing")
        self.log = os.path.join(state, "daemon.log")
        self.trusted = os.path.join(state, "trusted")
        self.key = os.path.join(state, "key")
        self.worktrees = os.path.join(state, "worktrees")
        self.staged_changes = os.path.join(state, "moves")  # Of each undo or apply that is under way.
        self.contents = os.path.join(state, "contents")
        self.rescued = os.path.join(state, "rescued")
        self.runs = os.path.join(state, "runs")
        self.sessions = os.path.join(state, "sessions")
        self.workers = os.path.join(state, "workers")
        self.pipeline = os.path.join(state, "pipeline")
        self.private = os.path.join(state, "daemon")
        self.socket = os.path.join(self.private, "socket")
        self.lock = os.path.join(self.private, "lock")

    @classmethod
    def find(cls, folder: str | os.PathLike[str] | None = None) -> Home:
        """Return the home in `folder`, else in OUTRIDER_HOME, else in the platform's usual folders."""
        folder = folder or os.environ.get("OUTRIDER_HOME")
        if folder:
            folder = os.path.abspath(os.path.expanduser(folder))
            return cls(folder, folder)
        if sys.platform == "darwin":
            folder = os.path.expanduser("~/Library/Application Support/outrider")
            return cls(folder, folder)
        return cls(_xdg("XDG_CONFIG_HOME", "~/.config"), _xdg("XDG_STATE_HOME", "~/.local/state"))


def _xdg(variable: str, default: str) -> str:
    base = os.environ.get(variable, "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser(default), "outrider")


def snapshot_folder(session_folder: str) -> str:
    return os.path.join(session_folder, "snapshots")


def private_folder(path: str) -> str:
    """Make sure that `path` is a folder that only this user can enter."""
    try:
        if not os.path.isdir(path):
            parent = os.path.dirname(path)
            if not os.path.isdir(parent):
                private_folder(parent)
            os.makedirs(path, 0o700, exist_ok=True)
        status = os.stat(path)
        if status.st_uid != os.getuid():
            raise StoreError(f"{path} belongs to another user.", "Set OUTRIDER_HOME to a folder of your own.")
        if status.st_mode & 0o077:
            os.chmod(path, 0o700)
    except OSError as error:
        raise cannot_write(path, error) from None
    return path


def cannot_write(path: str, error: OSError) -> StoreError:
    return StoreError(
        f"Cannot write to {path}: {error.strerror or error}.",
        "Free some space or mend the permissions there, or set OUTRIDER_HOME to another folder.",
    )
