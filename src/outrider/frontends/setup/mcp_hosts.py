"""Registers `outrider mcp` with the hosts that can start it. We set only what we need, so a user's additions stay."""

import os
import shutil
import sys
from typing import Any, NamedTuple

from outrider.core.errors import NotInstalled, SettingsError
from outrider.core.json_text import mapping
from outrider.frontends.setup import codex_toml, plan
from outrider.frontends.setup.plan import NAME, PlannedFile
from outrider.host.config_edit import jsonc, text_files
from outrider.host.process.own_processes import CURSOR

# Codex passes on little else. Without these the server would miss the user's keyring and proxy.
_FORWARDED_VARIABLES = (
    *CURSOR,
    *("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"),
    *("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE"),
)


class McpHost(NamedTuple):
    """A program that can start MCP servers, such as Claude Code."""

    title: str
    settings: str  # The file that lists its servers.
    skills: str  # The folder of its skills.
    advice: str  # What the user is told after set-up.

    def plan(self, *, remove: bool) -> list[PlannedFile]:
        """Work out the changes that add or remove our server and our skill."""
        edit = _edit_toml if self.settings.endswith(".toml") else _edit_json
        text = edit(self.settings, remove)
        return plan.change_file(self.settings, text) + plan.change_skill(self.skills, remove=remove)

    def program(self) -> str | None:
        """Return the program that the host would start, if it has been set up."""
        entry = self._entry()
        return None if entry is None else str(entry.get("command"))

    def is_switched_off(self) -> bool:
        entry = self._entry() or {}
        return entry.get("enabled") is False or entry.get("disabled") is True

    def _entry(self) -> dict[str, Any] | None:
        text = text_files.read_text(self.settings)
        if NAME not in text:
            return None
        if self.settings.endswith(".toml"):
            entry = codex_toml.entry(plan.read_settings(self.settings), self.settings)
        else:
            entry = jsonc.Document(text, self.settings).get(["mcpServers", NAME])
        return None if entry is None else mapping(entry)


def mcp_hosts() -> dict[str, McpHost]:
    """Return the known hosts, by the name that `outrider setup` takes."""
    home = os.path.expanduser("~")
    claude = os.environ.get("CLAUDE_CONFIG_DIR")
    claude_folder = claude or f"{home}/.claude"
    codex = os.environ.get("CODEX_HOME") or f"{home}/.codex"
    asks = "It will ask before tools that start or stop an agent, or change files"
    return {
        "claude": McpHost(
            "Claude Code",
            f"{claude or home}/.claude.json",
            f"{claude_folder}/skills",
            f"It asks before each tool, unless you allow mcp__{NAME} under /permissions.",
        ),
        "codex": McpHost(
            "Codex",
            f"{codex}/config.toml",
            f"{codex}/skills",
            f"{asks}. For `codex exec`, add required = true and"
            f' default_tools_approval_mode = "approve" under [mcp_servers.{NAME}].',
        ),
        "cursor": McpHost(
            "Cursor",
            f"{home}/.cursor/mcp.json",
            f"{home}/.cursor/skills",
            f"For its CLI, run `cursor-agent mcp enable {NAME}`. Its run mode decides which tools ask.",
        ),
        "vscode": McpHost(
            "VS Code", f"{home}/.copilot/mcp-config.json", f"{home}/.copilot/skills", f"{asks}."
        ),
    }


def home_variables() -> dict[str, str]:
    """Return the variables that lead to the user's sessions, settings and rules. A host may not pass them on."""
    if folder := os.environ.get("OUTRIDER_HOME"):
        return {"OUTRIDER_HOME": os.path.abspath(os.path.expanduser(folder))}
    return {name: os.environ[name] for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME") if os.environ.get(name)}


def with_server(
    document: jsonc.Document, name: str, arguments: list[str], env: dict[str, str]
) -> jsonc.Document:
    """Return a host's JSON settings with the server `name` set to `outrider` and these arguments."""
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
    """Return the full path of `outrider`, since an editor's PATH is seldom the terminal's."""
    found = shutil.which(NAME, path=os.path.dirname(sys.executable)) or shutil.which(NAME)
    if found is None:
        raise NotInstalled("The outrider command is not on PATH.", "Add its folder to PATH.")
    return os.path.abspath(found)


def _server_arguments(present: object) -> list[str]:
    """Keep the entry's present arguments if they start the server, since the user may have added options."""
    return present if isinstance(present, list) and present[:1] == ["mcp"] else ["mcp"]


def _edit_json(path: str, remove: bool) -> str:
    document = jsonc.Document.read(path)
    entry = ["mcpServers", NAME]
    if remove:
        return document.remove(entry).text
    return with_server(
        document, NAME, _server_arguments(document.get([*entry, "args"])), home_variables()
    ).text


def _edit_toml(path: str, remove: bool) -> str:
    text = plan.read_settings(path)
    if remove:
        return codex_toml.with_entry(text, path, None)
    entry = mapping(codex_toml.entry(text, path))
    listed = entry.get("env_vars", [])
    if not isinstance(listed, list):
        raise SettingsError(f"In {path}, our env_vars is not a list.", "Correct it; it was left as it is.")
    entry |= {
        "command": _program_path(),
        "args": _server_arguments(entry.get("args")),
        "env_vars": listed + [name for name in _FORWARDED_VARIABLES if name not in listed],
    }
    if env := home_variables():
        entry["env"] = mapping(entry.get("env")) | env
    return codex_toml.with_entry(text, path, entry)
