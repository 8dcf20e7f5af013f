"""Fills the private home of Cursor's agent with the user's rules, skills, hooks and MCP servers, and its sign-in."""

import glob
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from outrider.core.json_text import mapping, string
from outrider.core.runtime import Env
from outrider.host import files
from outrider.host.cursor import cli, hook_command
from outrider.host.paths import private_folder
from outrider.host.sandbox import named_scripts, tool_settings
from outrider.host.sandbox.cursor import mcp_servers
from outrider.host.sandbox.cursor.settings_files import read_object
from outrider.host.sandbox.mount_points import clear_the_way
from outrider.host.sandbox.policy import HIDDEN, READ, WRITE, Mount, Policy
from outrider.host.sandbox.toolchains import Places

# Below the user's home. Cursor also loads those of other agents.
_INSTRUCTIONS = (
    *(".cursor/rules", ".cursor/skills", ".cursor/skills-cursor", ".cursor/commands", ".cursor/agents"),
    *(".cursor/hooks", ".cursor/plugins", ".agents/skills", ".codex/skills"),
    *(".claude/skills", ".claude/agents", ".claude/hooks"),
)
_NO_HOOKS = '{"version": 1, "hooks": {}}'
_CREDENTIAL_STORE = "AGENT_CLI_CREDENTIAL_STORE"


class CursorFolders(NamedTuple):
    """The folders that Cursor writes, beside its private home."""

    config: str  # A private CURSOR_CONFIG_DIR, which holds the chats.
    data: str = ""  # CURSOR_DATA_DIR, if it is not to be in the private home.
    acp_session: str = ""  # The id of a conversation that may have begun outside.


def add_cursor(policy: Policy, env: Env, folders: CursorFolders, copies: str) -> None:
    """Complete the policy for Cursor's agent. `copies` is a folder for files that stand in for the user's."""
    cursor_home = os.path.join(policy.home, ".cursor")
    policy.mounts.append(Mount(private_folder(folders.config), WRITE))
    policy.variables["CURSOR_CONFIG_DIR"] = folders.config
    if folders.data:
        policy.mounts.append(Mount(private_folder(folders.data), WRITE))
    elif "CURSOR_DATA_DIR" in env:
        policy.variables["CURSOR_DATA_DIR"] = cursor_home
    if re.fullmatch(r"[\w-]+", folders.acp_session):
        policy.mounts.append(Mount(os.path.join(cursor_home, "acp-sessions", folders.acp_session), WRITE))
    for name in _INSTRUCTIONS:
        _show_with_links(policy, os.path.join(policy.home, name))
    _add_hooks(policy, copies)
    mcp_servers.add_servers(policy, env, copies)
    add_sign_in(policy, env, copies)


def keep_only_chats(config: str) -> None:
    """Delete the settings and the links that an agent could leave in its config folder. Chats are in subfolders."""
    os.chmod(private_folder(config), 0o700)  # The agent may have made it read-only.
    clear_the_way(config, cli.CONFIG_FILE, for_folder=False)
    for folder, subfolders, names in os.walk(config):
        for name in (*subfolders, *names):
            path = os.path.join(folder, name)
            if os.path.islink(path) or (folder == config and name in names):
                with suppress(PermissionError):  # The agent has taken away its folder's permissions.
                    files.remove(path)


def add_sign_in(policy: Policy, env: Env, copies: str) -> None:
    """Give Cursor the caller's key, or else a copy of the user's token that it cannot refresh."""
    if cli.credential(env):
        policy.variables[_CREDENTIAL_STORE] = "memory"
        return
    policy.variables[_CREDENTIAL_STORE] = "file"
    if token := access_token(env):
        text = json.dumps({"accessToken": token})
        # Cursor looks in the first on Linux, and in the second on macOS.
        for path in (_sign_in_file(env), os.path.join(policy.home, ".cursor", "auth.json")):
            policy.mounts.append(tool_settings.copy(path, text, copies))


def access_token(env: Env) -> str:
    """Read the token of the user's sign-in. The refresh token stays outside: to use it could sign them out."""
    return string(read_object(_sign_in_file(env)).get("accessToken"))


def _sign_in_file(env: Env) -> str:
    return Places(env).find("", "$XDG_CONFIG_HOME/cursor/auth.json")


def _show_with_links(policy: Policy, folder: str) -> None:
    """Show a folder, and what its entries link to, as in a repository of dotfiles."""
    if not os.path.isdir(folder):
        return
    named_scripts.show_path(policy, folder)
    for link in filter(os.path.islink, glob.glob(os.path.join(glob.escape(folder), "*"))):
        named_scripts.show_path(policy, os.path.realpath(link))


def _add_hooks(policy: Policy, copies: str) -> None:
    """Where the user has no file of hooks, the agent gets an empty one, so that it cannot make its own."""
    cursors = os.path.join(policy.home, ".cursor", "hooks.json")
    if os.path.isfile(cursors):
        policy.mounts.append(Mount(cursors, READ, os.path.realpath(cursors)))
    else:
        policy.mounts.append(tool_settings.copy(cursors, _NO_HOOKS, copies))
    claudes = os.path.join(policy.home, ".claude", "settings.json")
    if policy.access_at(claudes) == HIDDEN:  # Its other settings may hold keys.
        only_hooks = {"hooks": mapping(read_object(claudes).get("hooks"))}
        policy.mounts.append(tool_settings.copy(claudes, json.dumps(only_hooks), copies))
    for path in (cursors, claudes):
        for command in set(_commands_in(read_object(path).get("hooks"))):
            if not hook_command.scope_of({"command": command}):  # The guard's has a relay.
                named_scripts.show(policy, named_scripts.words_of(command), os.path.dirname(path))


def _commands_in(hooks: Any) -> Iterator[str]:
    if isinstance(hooks, dict):
        yield string(hooks.get("command"))
        hooks = list(hooks.values())
    if isinstance(hooks, list):
        for entry in hooks:
            yield from _commands_in(entry)
