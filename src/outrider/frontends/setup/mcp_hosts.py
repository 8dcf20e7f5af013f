"""The hosts that start `outrider mcp`. Of our entry we set only what we need, so a user's additions stay."""

import os
import shutil
import sys
from typing import Any, NamedTuple

from outrider.core.errors import NotInstalled, SettingsError
from outrider.core.json_text import mapping
from outrider.frontends.setup import codex_toml, plan
from outrider.frontends.setup.plan import NAME, Change
from outrider.host.config_edit import jsonc, text_files
from outrider.host.process.own_processes import CURSOR

# Codex passes on little else. Without these the server would miss the user's keyring and proxy.
_FORWARDED = (
    *CURSOR,
    *("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"),
    *("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE"),
)


class Server(NamedTuple):
    title: str
    settings: str
    skills: str
    advice: str

    def plan(self, *, remove: bool) -> list[Change]:
        text = (_toml if self.settings.endswith(".toml") else _json)(self.settings, remove)
        return plan.changed(self.settings, text) + plan.skill(self.skills, remove=remove)

    def program(self) -> str | None:
        """What the host would start, if it has been set up."""
        return None if (entry := self._entry()) is None else str(entry.get("command"))

    def is_switched_off(self) -> bool:
        entry = self._entry() or {}
        return entry.get("enabled") is False or entry.get("disabled") is True

    def _entry(self) -> dict[str, Any] | None:
        if NAME not in (text := text_files.read_text(self.settings)):
            return None
        if self.settings.endswith(".toml"):
            entry = codex_toml.entry(plan.small_text(self.settings), self.settings)
        else:
            entry = jsonc.Document(text, self.settings).get(["mcpServers", NAME])
        return None if entry is None else mapping(entry)


def servers() -> dict[str, Server]:
    home = os.path.expanduser("~")
    claude = os.environ.get("CLAUDE_CONFIG_DIR")
    codex = os.environ.get("CODEX_HOME") or f"{home}/.codex"
    asks = "It will ask before tools that start or stop an agent, or change files"
    return {
        "claude": Server(
            "Claude Code",
            f"{claude or home}/.claude.json",
            f"{claude or f'{home}/.claude'}/skills",
            f"It asks before each tool, unless you allow mcp__{NAME} under /permissions.",
        ),
        "codex": Server(
            "Codex",
            f"{codex}/config.toml",
            f"{codex}/skills",
            f"{asks}. For `codex exec`, add required = true and"
            f' default_tools_approval_mode = "approve" under [mcp_servers.{NAME}].',
        ),
        "cursor": Server(
            "Cursor",
            f"{home}/.cursor/mcp.json",
            f"{home}/.cursor/skills",
            f"For its CLI, run `cursor-agent mcp enable {NAME}`. Its run mode decides which tools ask.",
        ),
        "vscode": Server(
            "VS Code", f"{home}/.copilot/mcp-config.json", f"{home}/.copilot/skills", f"{asks}."
        ),
    }


def own_home() -> dict[str, str]:
    """A host may not pass these on, and would then miss the user's sessions, settings and rules."""
    if folder := os.environ.get("OUTRIDER_HOME"):
        return {"OUTRIDER_HOME": os.path.abspath(os.path.expanduser(folder))}
    return {name: os.environ[name] for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME") if os.environ.get(name)}


def with_server(
    document: jsonc.Document, name: str, arguments: list[str], env: dict[str, str]
) -> jsonc.Document:
    """A host's JSON settings, in which the server `name` is `outrider` with these arguments."""
    entry = ["mcpServers", name]
    wanted = {"type": "stdio", "command": _program_path(), "args": arguments}
    if document.get(entry) is None:
        return document.put(entry, wanted | ({"env": env} if env else {}))
    for key, value in wanted.items():
        document = document.put([*entry, key], value)
    for variable, value in env.items():
        document = document.put([*entry, "env", variable], value)
    return document


def _program_path() -> str:
    """In full, since an editor's PATH is seldom the terminal's."""
    found = shutil.which(NAME, path=os.path.dirname(sys.executable)) or shutil.which(NAME)
    if found is None:
        raise NotInstalled("The outrider command is not on PATH.", "Add its folder to PATH.")
    return os.path.abspath(found)


def _arguments(present: object) -> list[str]:
    return present if isinstance(present, list) and present[:1] == ["mcp"] else ["mcp"]


def _json(path: str, remove: bool) -> str:
    document, entry = jsonc.Document.read(path), ["mcpServers", NAME]
    if remove:
        return document.remove(entry).text
    return with_server(document, NAME, _arguments(document.get([*entry, "args"])), own_home()).text


def _toml(path: str, remove: bool) -> str:
    text = plan.small_text(path)
    if remove:
        return codex_toml.with_entry(text, path, None)
    entry = mapping(codex_toml.entry(text, path))
    if not isinstance(listed := entry.get("env_vars", []), list):
        raise SettingsError(f"In {path}, our env_vars is not a list.", "Correct it; it was left as it is.")
    entry |= {
        "command": _program_path(),
        "args": _arguments(entry.get("args")),
        "env_vars": listed + [name for name in _FORWARDED if name not in listed],
    }
    if env := own_home():
        entry["env"] = mapping(entry.get("env")) | env
    return codex_toml.with_entry(text, path, entry)
