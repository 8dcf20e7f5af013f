"""Reads and writes the CLI's config folder: settings, permission rules, trust and chats."""

import hashlib
import json
import os
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from outrider.testing.agent.failures import failed
from outrider.testing.agent.state import write_json


def default_folder() -> Path:
    base = os.environ.get("XDG_CONFIG_HOME")
    return Path(base, "cursor") if base else Path.home() / ".cursor"


def new_id() -> str:
    """Return a random UUID, without the import time of `uuid`."""
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-8{digits[17:20]}-{digits[20:]}"


class Config:
    """The config folder, as it applies to one workspace."""

    def __init__(self, root: Path) -> None:
        self.folder = Path(os.environ.get("CURSOR_CONFIG_DIR") or default_folder())
        self._root = root
        self._file = self.folder / "cli-config.json"
        self._settings = _object_in(self._file) or {
            "version": 1,
            "editor": {"vimMode": False},
            "permissions": {"allow": [], "deny": []},
        }
        self._permissions = [self._settings.get("permissions", {})]
        digest = hashlib.md5(os.fsencode(root), usedforsecurity=False).hexdigest()
        self._chats = self.folder / "chats" / digest
        self._trust = self.folder / "projects" / digest / ".workspace-trusted"

    def load_project(self) -> None:
        path = self._root / ".cursor" / "cli.json"
        if path.exists():
            project = _object_in(path)
            if project is None or set(project) - {"permissions"}:
                raise failed("bad_project_config", str(path))
            self._permissions.append(project.get("permissions", {}))

    @property
    def model(self) -> str | None:
        saved = self._settings.get("model")
        return saved.get("modelId") if isinstance(saved, dict) else None

    def save_model(self, model: str, name: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_json(self._file, self._settings | {"model": {"modelId": model, "displayName": name}})

    @property
    def unrestricted(self) -> bool:
        return self._settings.get("approvalMode") == "unrestricted"

    def has_rule(self, action: str, kind: str, subject: str) -> bool:
        """Say whether an "allow" or "deny" rule of this kind (Shell, Read or Write) covers `subject`."""
        covers = _covers_command if kind == "Shell" else self._covers_path
        for permissions in self._permissions:
            for rule in permissions.get(action, []):  # Such as `Shell(git)`.
                if rule.startswith(f"{kind}(") and covers(rule[len(kind) + 1 : -1], subject):
                    return True
        return False

    def _covers_path(self, pattern: str, path: str) -> bool:
        glob = os.path.join(self._root, pattern)
        return fnmatchcase(path, glob) or fnmatchcase(path, glob.replace("**/", ""))

    @property
    def trusted(self) -> bool:
        return self._trust.exists()

    def trust(self) -> None:
        self._trust.parent.mkdir(parents=True, exist_ok=True)
        self._trust.touch()

    def chat(self, name: str, *, acp: bool = False) -> "Chat":
        """Return the chat of this id. ACP's chats have a folder of their own, where `--resume` does not look."""
        folder = self.folder / "acp-sessions" if acp else self._chats
        return Chat(folder / name / "store.db")

    def newest_chat(self) -> str | None:
        stores = sorted(self._chats.glob("*/store.db"), key=os.path.getmtime)
        return stores[-1].parent.name if stores else None


class Chat:
    """The prompts of one conversation. The file is where the CLI keeps it, but its format is ours."""

    def __init__(self, store: Path) -> None:
        self._store = store

    def exists(self) -> bool:
        return self._store.exists()

    def add(self, *prompts: str) -> list[str]:
        """Create the chat if need be, add these prompts, and return the earlier ones."""
        self._store.parent.mkdir(parents=True, exist_ok=True)
        earlier: list[str] = (_object_in(self._store) or {}).get("prompts", [])
        write_json(self._store, {"prompts": [*earlier, *prompts]})
        return earlier


def _covers_command(pattern: str, command: str) -> bool:
    """A pattern is `program:arguments`, or a program alone for any arguments."""
    program, _, arguments = command.strip().partition(" ")
    if ":" not in pattern:
        pattern += ":*"
    return fnmatchcase(f"{program}:{arguments}", pattern)


def _object_in(path: Path) -> dict[str, Any] | None:
    try:
        value = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    return value if isinstance(value, dict) else None
