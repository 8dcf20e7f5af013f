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
    event: str
    command: str
    cwd: Path
    timeout_s: float
    fail_closed: bool
    matcher: re.Pattern[str]


def discover(start: Path, home: Path) -> list[Hook]:
    """The hooks at the top of the checkout that holds `start`, then the user's. CURSOR_CONFIG_DIR moves neither."""
    root = next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), start)
    project, user = root / ".cursor" / "hooks.json", home / ".cursor" / "hooks.json"
    linked = project.is_symlink() or project.parent.is_symlink()
    return [*([] if linked else load(project, root) or []), *(load(user, user.parent) or [])]


def load(path: Path, cwd: Path) -> list[Hook] | None:
    """The file's command hooks, or None if it is missing or dropped."""
    try:
        # Comments go by a blind pass, which also cuts strings; a BOM stays, and is not JSON.
        text = re.sub("//.*", "", path.read_bytes().decode(errors="replace"))
        file = strict_json(re.sub(r"(?s)/\*.*?\*/", "", text))
        _require(
            isinstance(file, dict) and _is_count(file.get("version")) and isinstance(file.get("hooks"), dict)
        )
        _require(
            all(event in EVENTS and isinstance(entries, list) for event, entries in file["hooks"].items())
        )
        hooks = [_hook(event, entry, cwd) for event, entries in file["hooks"].items() for entry in entries]
    except (OSError, ValueError, re.error):
        return None
    return [hook for hook in hooks if hook]


def strict_json(text: str) -> Any:
    return json.loads(text, parse_constant=lambda _: _require(False))


def _hook(event: str, entry: Any, cwd: Path) -> Hook | None:
    _require(isinstance(entry, dict))
    kind, timeout_s = entry.get("type", "command"), entry.get("timeout", 60)
    fail_closed, matcher = entry.get("failClosed", False), entry.get("matcher", "")
    _require(kind in ("command", "prompt") and isinstance(entry.get(kind), str))
    _require(type(timeout_s) in (int, float) and timeout_s > 0)
    _require(isinstance(fail_closed, bool) and isinstance(matcher, str))
    _require(entry.get("loop_limit") is None or _is_count(entry["loop_limit"]))
    pattern = _javascript_regex("" if matcher == "*" else matcher)
    if kind == "command":
        return Hook(event, entry["command"], cwd, timeout_s, fail_closed, pattern)
    _require(
        all(isinstance(text, str) and text.strip() for text in (entry["prompt"], entry.get("model", "auto")))
    )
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
