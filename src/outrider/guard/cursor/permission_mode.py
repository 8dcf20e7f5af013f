"""Cursor's run mode, which no payload carries, in Claude Code's words. Rules see it as `permission_mode`."""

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
    if env.get("CURSOR_CODE_REMOTE") == "true":
        return UNKNOWN
    base = env.get("XDG_CONFIG_HOME") or os.path.join(user_home, ".config")
    if sys.platform == "darwin":
        base = os.path.join(user_home, "Library", "Application Support")
    path = os.path.join(base, "Cursor", "User", "globalStorage", "state.vscdb")
    if not (stamp := _stamp(path)):
        return UNKNOWN
    import sqlite3

    try:
        return _stored_mode(path, stamp, _stamp(f"{path}-wal"))
    except (sqlite3.Error, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return UNKNOWN


@lru_cache(maxsize=1)
def _stored_mode(path: str, *_stamps: object) -> str:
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


def _mode_of(item: Mapping[str, object]) -> str:
    full, auto, smart = (item.get(name) for name in ("fullAutoRun", "autoRun", "smartModeAutoRun"))
    if full is True:
        return EVERYTHING
    if auto is not True:
        return EVERY_TIME if auto is False else UNKNOWN
    return AUTO_REVIEW if smart is True else ALLOWLIST if smart is False and full is False else UNKNOWN


def of_cli(user_home: str, env: Mapping[str, str], parent: int = 0) -> str:
    """Flags beat the file, and show only in the arguments of the hook's ancestors."""
    for words in _ancestry(parent):
        if any("agent" in word for word in words[:4]) and words[1:2] not in (["-c"], ["-lc"]):
            if {"-f", "-pf", "-fp", "--force", "--yolo"} & set(words):
                return EVERYTHING
            if "--auto-review" in words:
                return AUTO_REVIEW
            break
    base = env.get("XDG_CONFIG_HOME")
    folder = env.get("CURSOR_CONFIG_DIR") or (f"{base}/cursor" if base else f"{user_home}/.cursor")
    path = os.path.join(folder, "cli-config.json")
    try:
        data = read_if_there(path, limits.SETTINGS_BYTES) if os.path.isfile(path) else None
        return _CONFIGURED[json.loads(data or b"")["approvalMode"]]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return UNKNOWN


def _ancestry(pid: int) -> Iterator[list[str]]:
    for _ in range(_ANCESTORS):
        if pid <= 1 or not (found := _from_proc(pid) if sys.platform == "linux" else _from_psutil(pid)):
            return
        words, pid = found
        yield words


def _from_proc(pid: int) -> tuple[list[str], int] | None:
    """psutil would double the time of a hook that decides alone."""
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as words, open(f"/proc/{pid}/stat", "rb") as status:
            return os.fsdecode(words.read()).split("\0"), int(status.read().rpartition(b")")[2].split()[1])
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
