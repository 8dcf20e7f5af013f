"""Gives Cursor the user's MCP servers that can work inside a sandbox, and names the others."""

import json
import os
import re
from itertools import pairwise
from typing import Any

from outrider.core.json_text import mapping, string
from outrider.core.runtime import Env
from outrider.core.wording import one_line
from outrider.host.paths import Home
from outrider.host.process.agent_environment import secret_names
from outrider.host.sandbox import allowances, named_scripts, tool_settings
from outrider.host.sandbox.cursor.settings_files import read_object
from outrider.host.sandbox.policy import HIDDEN, Policy, is_within
from outrider.host.sandbox.toolchains import Places

_FILE = os.path.join(".cursor", "mcp.json")
_FROM_ENVIRONMENT = re.compile(r"\$\{env:(\w+)\}")
_NEED_A_HIDDEN_SOCKET = ("docker", "podman")


def add_servers(policy: Policy, env: Env, copies: str) -> None:
    """Put a copy of the user's mcp.json in the private home, unless the settings allow the file itself."""
    path = os.path.join(policy.home, _FILE)
    servers = _servers_in(path)
    if policy.access_at(path) == HIDDEN:
        servers = {
            name: server
            for name, server in servers.items()
            if not (_holds_secret(server) or _obstacle(server, env))
        }
        policy.mounts.append(tool_settings.copy(path, json.dumps({"mcpServers": servers}), copies))
    for server in servers.values():
        words = [word.replace("${userHome}", policy.home) for word in _command_of(server)]
        named_scripts.show(policy, words, policy.workspace)
    # A project's own servers start only if the user has approved them.
    project = re.sub(r"[^A-Za-z0-9]+", "-", policy.workspace).strip("-")
    approvals = os.path.join(policy.home, ".cursor", "projects", project, "mcp-approvals.json")
    named_scripts.show_path(policy, approvals)


def left_out_note(home: Home, repo: str, env: Env) -> str | None:
    """Name the user's and the project's servers that will not work inside. `env` is the agent's."""
    places = Places(env)
    users_file = os.path.join(places.home, _FILE)
    allowed = [path for path, _ in allowances.paths(allowances.allowed(home, repo), places, repo)]
    reasons = {}
    for path in (users_file, os.path.join(repo, _FILE)):
        is_hidden = not any(is_within(path, shown) for shown in (repo, *allowed))
        for name, server in _servers_in(path).items():
            if is_hidden and _holds_secret(server):
                reasons[name] = "its entry holds a credential"
            elif obstacle := _obstacle(server, env):
                reasons[name] = obstacle
    if not reasons:
        return None
    named = one_line(", ".join(f"{name} ({reason})" for name, reason in reasons.items()), 1000)
    return (
        f"These MCP servers do not work in the sandbox: {named}. To let the agent have them and their"
        f' credentials, add `sandbox_allow.read = ["~/{_FILE}"]` to {home.settings}, with what else they need.'
    )


def _servers_in(path: str) -> dict[str, dict[str, Any]]:
    return {name: mapping(server) for name, server in mapping(read_object(path).get("mcpServers")).items()}


def _command_of(server: dict[str, Any]) -> list[str]:
    arguments = server.get("args")
    return [string(server.get("command")), *map(string, arguments if isinstance(arguments, list) else ())]


def _holds_secret(server: dict[str, Any]) -> bool:
    """Whether a credential is written out in the entry. A variable's name is none."""
    words = _command_of(server)
    named_values = [
        *mapping(server.get("env")).items(),
        *mapping(server.get("headers")).items(),
        *mapping(server.get("auth")).items(),
        ("url", server.get("url")),
        *(("argument", word) for word in words),
        *((flag, value) for flag, value in pairwise(words) if flag.startswith("-")),
    ]
    for name, value in named_values:
        is_written_out = not _FROM_ENVIRONMENT.search(string(value))
        if is_written_out and any(secret_names({name.strip("-").replace("-", "_"): string(value)})):
            return True
    return False


def _obstacle(server: dict[str, Any], env: Env) -> str | None:
    """Say what else the server needs that a sandbox lacks."""
    program, *arguments = _command_of(server)
    if any(os.path.basename(word) == "outrider" for word in (program, *arguments)):
        return "nothing inside can reach Outrider"
    if os.path.basename(program) in _NEED_A_HIDDEN_SOCKET:
        return f"it needs {os.path.basename(program)}"
    for variable in _FROM_ENVIRONMENT.findall(json.dumps(server)):
        if variable not in env:
            return f"the agent does not get {variable}"
    if string(server.get("envFile")).startswith(("/", "~", "${userHome}")):
        return "its envFile is hidden"
    return None
