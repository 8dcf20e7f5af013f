"""Reads hooks.json as Cursor's loader does: one flaw anywhere drops the whole file, in silence."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

GATES = (
    *("preToolUse", "beforeShellExecution", "beforeMCPExecution"),
    *("beforeReadFile", "beforeTabFileRead", "subagentStart"),
)
EVENTS = (
    *GATES,
    *("postToolUse", "postToolUseFailure", "afterShellExecution", "afterMCPExecution", "afterFileEdit"),
    *("afterTabFileEdit", "beforeSubmitPrompt", "afterAgentResponse", "afterAgentThought", "stop"),
    *("subagentStop", "sessionStart", "sessionEnd", "preCompact", "workspaceOpen"),
)


class Hook(NamedTuple):
    """One command entry of a hooks.json."""

    event: str
    command: str
    cwd: Path
    timeout_s: float
    fail_closed: bool
    matcher: re.Pattern[str]


def discover(start: Path, home: Path) -> list[Hook]:
    """Return the hooks at the top of the checkout that holds `start`, then the user's.

    CURSOR_CONFIG_DIR moves neither file.
    """
    root = _top_of_checkout(start)
    project_file = root / ".cursor" / "hooks.json"
    user_file = home / ".cursor" / "hooks.json"
    hooks: list[Hook] = []
    if not (project_file.is_symlink() or project_file.parent.is_symlink()):
        hooks += load(project_file, root) or []
    hooks += load(user_file, user_file.parent) or []
    return hooks


def _top_of_checkout(start: Path) -> Path:
    for folder in (start, *start.parents):
        if (folder / ".git").exists():
            return folder
    return start


def load(path: Path, cwd: Path) -> list[Hook] | None:
    """Return the file's command hooks, or None if it is missing or dropped."""
    hooks = []
    try:
        # Cursor removes comments by pattern, which also cuts strings. A BOM stays, and is not JSON.
        text = re.sub("//.*", "", path.read_bytes().decode(errors="replace"))
        file = strict_json(re.sub(r"(?s)/\*.*?\*/", "", text))
        _require(isinstance(file, dict))
        _require(_is_count(file.get("version")))
        _require(isinstance(file.get("hooks"), dict))
        for event, entries in file["hooks"].items():
            _require(event in EVENTS)
            _require(isinstance(entries, list))
            hooks += [_hook(event, entry, cwd) for entry in entries]
    except (OSError, ValueError, re.error):
        return None
    return [hook for hook in hooks if hook]


def strict_json(text: str) -> Any:
    """Parse JSON as JavaScript does, which refuses NaN and Infinity."""
    return json.loads(text, parse_constant=lambda _: _require(False))


def _hook(event: str, entry: Any, cwd: Path) -> Hook | None:
    """Check one entry, and return its hook. A prompt hook is checked too, but gives None."""
    _require(isinstance(entry, dict))
    kind = entry.get("type", "command")
    timeout_s = entry.get("timeout", 60)
    fail_closed = entry.get("failClosed", False)
    matcher = entry.get("matcher", "")
    _require(kind in ("command", "prompt") and isinstance(entry.get(kind), str))
    _require(type(timeout_s) in (int, float) and timeout_s > 0)
    _require(isinstance(fail_closed, bool) and isinstance(matcher, str))
    _require(entry.get("loop_limit") is None or _is_count(entry["loop_limit"]))
    pattern = _javascript_regex("" if matcher == "*" else matcher)
    if kind == "command":
        return Hook(event, entry["command"], cwd, timeout_s, fail_closed, pattern)
    for text in (entry["prompt"], entry.get("model", "auto")):
        _require(isinstance(text, str) and text.strip())
    return None


def _javascript_regex(source: str) -> re.Pattern[str]:
    """JavaScript has no `(?i)` or `(?P<name>`, and writes a named group as `(?<name>`."""
    _require(not re.search(r"(?<!\\)\(\?(P|[a-zA-Z]+\))", source))
    return re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", source), re.ASCII)


def _is_count(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value >= 1 and value % 1 == 0


def _require(valid: object) -> None:
    if not valid:
        raise ValueError
