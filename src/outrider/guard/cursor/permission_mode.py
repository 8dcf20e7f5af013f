"""Finds Cursor's run mode, which no payload carries, in Claude Code's words. Rules see it as `permission_mode`."""

from __future__ import annotations

import json
import os
import sys
from functools import lru_cache

from outrider.core import limits
from outrider.guard.entry import UNASKED_MODE, UNKNOWN_MODE
from outrider.host.files import read_if_there

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

EVERYTHING = UNASKED_MODE
AUTO_REVIEW = "auto"
ALLOWLIST = "default"
EVERY_TIME = "askEveryTime"
UNKNOWN = UNKNOWN_MODE
NAMES = {
    EVERYTHING: "Run Everything",
    AUTO_REVIEW: "Auto-review",
    ALLOWLIST: "Allowlist",
    EVERY_TIME: "Ask Every Time",
    UNKNOWN: "unknown",
}

_KEY = "src.vs.platform.reactivestorage.browser.reactiveStorageServiceImpl.persistentStorage.applicationUser"
_CONFIGURED = {"unrestricted": EVERYTHING, "auto-review": AUTO_REVIEW, "allowlist": ALLOWLIST}
_ANCESTORS = 3  # The CLI, and the shells between it and the hook.


def of_app(user_home: str, env: Mapping[str, str]) -> str:
    """Return the editor's mode, from its own database."""
    if env.get("CURSOR_CODE_REMOTE") == "true":
        return UNKNOWN
    base = env.get("XDG_CONFIG_HOME") or os.path.join(user_home, ".config")
    if sys.platform == "darwin":
        base = os.path.join(user_home, "Library", "Application Support")
    path = os.path.join(base, "Cursor", "User", "globalStorage", "state.vscdb")
    stamp = _stamp(path)
    if not stamp:
        return UNKNOWN
    import sqlite3

    try:
        return _stored_mode(path, stamp, _stamp(f"{path}-wal"))
    except (sqlite3.Error, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return UNKNOWN


@lru_cache(maxsize=1)
def _stored_mode(path: str, *_stamps: object) -> str:
    """Read the mode. The stamps serve only to renew the cached answer when the files change."""
    from outrider.host.sqlite import reader

    db = reader(path)
    try:
        db.execute("PRAGMA busy_timeout = 100")
        # Only this row: the file also holds the user's sign-in.
        state = json.loads(db.execute("SELECT value FROM ItemTable WHERE key = ?", (_KEY,)).fetchone()[0])
    finally:
        db.close()
    if state["composerState"].get("yoloEnableRunEverything") is True:
        return EVERYTHING
    chat_modes = {item.get("id"): _mode_of(item) for item in state["composerState"]["modes4"]}
    # No call says which chat mode it is from. Cursor is trusted to ask only if it would in each.
    freer = {EVERYTHING, AUTO_REVIEW} & set(chat_modes.values())
    return UNKNOWN if chat_modes["agent"] == ALLOWLIST and freer else chat_modes["agent"]


def _mode_of(chat_mode: Mapping[str, object]) -> str:
    if chat_mode.get("fullAutoRun") is True:
        return EVERYTHING
    if chat_mode.get("autoRun") is False:
        return EVERY_TIME
    if chat_mode.get("autoRun") is not True:
        return UNKNOWN
    if chat_mode.get("smartModeAutoRun") is True:
        return AUTO_REVIEW
    if chat_mode.get("smartModeAutoRun") is False and chat_mode.get("fullAutoRun") is False:
        return ALLOWLIST
    return UNKNOWN


def of_cli(user_home: str, env: Mapping[str, str], parent: int = 0) -> str:
    """Return the CLI's mode. Its flags beat its file, and show only in the arguments of the hook's ancestors."""
    words = next(filter(_is_cli, _ancestry(parent)), [])
    if {"-f", "-pf", "-fp", "--force", "--yolo"} & set(words):
        return EVERYTHING
    if "--auto-review" in words:
        return AUTO_REVIEW
    base = env.get("XDG_CONFIG_HOME")
    folder = env.get("CURSOR_CONFIG_DIR") or (f"{base}/cursor" if base else f"{user_home}/.cursor")
    path = os.path.join(folder, "cli-config.json")
    try:
        data = read_if_there(path, limits.SETTINGS_BYTES) if os.path.isfile(path) else None
        return _CONFIGURED[json.loads(data or b"")["approvalMode"]]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return UNKNOWN


def _is_cli(words: list[str]) -> bool:
    """Whether these are the arguments of the CLI, perhaps after those of `node`, and not of a shell."""
    is_shell = words[1:2] in (["-c"], ["-lc"])
    return not is_shell and any("agent" in word for word in words[:4])


def _ancestry(pid: int) -> Iterator[list[str]]:
    """Yield the arguments of this process, then of its parent, and so on."""
    read_process = _from_proc if sys.platform == "linux" else _from_psutil
    for _ in range(_ANCESTORS):
        found = read_process(pid) if pid > 1 else None
        if found is None:
            return
        words, pid = found
        yield words


def _from_proc(pid: int) -> tuple[list[str], int] | None:
    """Return a process's arguments and its parent's pid. psutil would double the time of a hook that decides alone."""
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as words, open(f"/proc/{pid}/stat", "rb") as status:
            _, _, after_name = status.read().rpartition(b")")
            parent_pid = int(after_name.split()[1])
            return os.fsdecode(words.read()).split("\0"), parent_pid
    except (OSError, IndexError):
        return None


def _from_psutil(pid: int) -> tuple[list[str], int] | None:
    import psutil

    try:
        process = psutil.Process(pid)
        return process.cmdline(), process.ppid()
    except psutil.Error:
        return None


def _stamp(path: str) -> tuple[int, int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino
