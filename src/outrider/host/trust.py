"""Finds a repository's code that would run by itself, and stores the user's consent to it.

Consent is to the files as they were: when one changes or appears, the user is asked again.
"""

import glob
import hashlib
import json
import os
import sys

from outrider.core import limits
from outrider.core.errors import Untrusted
from outrider.core.wording import command
from outrider.host.cursor.hook_command import interpreter_of, uncommented
from outrider.host.files import read_if_there, write_whole
from outrider.host.paths import Home, private_folder
from outrider.host.process import caller

# Each file, with the JSON key that holds its code.
_SELF_STARTING = {
    ".cursor/hooks.json": "hooks",
    ".cursor/mcp.json": "mcpServers",
    ".cursor/settings.json": None,  # It can enable a plugin, which Cursor then fetches and starts.
    ".cursor/sandbox.json": None,  # It starts nothing itself, but can open Cursor's sandbox.
    ".claude/settings.json": "hooks",
    ".claude/settings.local.json": "hooks",
    ".envrc": None,
}
# What agents other than Cursor read too.
_OF_OTHER_AGENTS = {
    ".mcp.json": "mcpServers",
    ".gemini/settings.json": None,
    ".codex/config.toml": None,
    "opencode.json*": None,
    ".opencode/opencode.json*": None,
    ".opencode/plugin*/*": None,
    ".opencode/tool*/*": None,
}


def unconfirmed(home: Home, repo: str, cwd: str, *, any_agent: bool = False) -> list[str]:
    """List the files from `repo` down to `cwd` that the user has not confirmed, relative to `repo`."""
    return _not_confirmed(home, repo, _self_starting_digests(home, repo, cwd, any_agent=any_agent))


def _not_confirmed(home: Home, repo: str, found: dict[str, str]) -> list[str]:
    confirmed = _confirmed(home, repo) if found else {}
    return [name for name, digest in found.items() if confirmed.get(name) != digest]


def require(home: Home, repo: str, cwd: str, *, any_agent: bool = False) -> None:
    """Raise Untrusted unless the user has confirmed what would run when Cursor, or any agent, starts in `cwd`."""
    _refuse_if_any(unconfirmed(home, repo, cwd, any_agent=any_agent), repo, cwd)


def require_checks(home: Home, repo: str) -> None:
    """Raise Untrusted unless the user has confirmed the checks in the repository's own settings."""
    _refuse_if_any(_not_confirmed(home, repo, _checks_digest(repo)), repo, repo)


def set_up_commands(home: Home, repo: str) -> list[str]:
    """Return what a new workspace must run. Raises Untrusted unless that and its teardown are confirmed."""
    from outrider.host.workspace import setup_commands

    _refuse_if_any(_not_confirmed(home, repo, _workspace_digests(repo)), repo, repo)
    return [*setup_commands.from_cursors_file(repo)[0], *setup_commands.from_settings(home, repo, "setup")]


def teardown_commands(home: Home, repo: str) -> list[str]:
    """Return what a workspace must run before it is removed. Raises Untrusted unless that is confirmed."""
    from outrider.host.workspace import setup_commands

    _refuse_if_any(_not_confirmed(home, repo, _setting_digest(repo, "teardown")), repo, repo)
    return setup_commands.from_settings(home, repo, "teardown")


def trusts_sandbox_allow(home: Home, repo: str) -> bool:
    """Whether the user has confirmed what the repository's own settings let a sandbox reach."""
    return not _not_confirmed(home, repo, _sandbox_allow(repo))


def _refuse_if_any(names: list[str], repo: str, cwd: str) -> None:
    if names:
        raise Untrusted(
            f"{repo} brings code that would run by itself: {', '.join(names)}.",
            f"Read it, then confirm with: {command('trust', cwd)}",
        )


def _checks_digest(repo: str) -> dict[str, str]:
    from outrider.host.settings import PROJECT_FILE, project_checks

    checks = project_checks(repo)
    return {PROJECT_FILE: _hash(checks)} if checks else {}


def _sandbox_allow(repo: str) -> dict[str, str]:
    from outrider.host.settings import PROJECT_FILE, read_table

    allowed = read_table(os.path.join(repo, PROJECT_FILE)).get("sandbox_allow")
    return {f"{PROJECT_FILE} (sandbox_allow)": _hash(allowed)} if allowed else {}


def _workspace_digests(repo: str) -> dict[str, str]:
    from outrider.host.workspace.setup_commands import CURSORS_FILE, from_cursors_file

    found = _setting_digest(repo, "setup") | _setting_digest(repo, "teardown")
    steps, script = from_cursors_file(repo)
    if steps:
        # Stored consents hash this very value, including the kind of false value that stands for no script.
        script_digest = script and os.path.isfile(script) and _digest(script)
        found[CURSORS_FILE] = _hash([steps, script_digest])
    return found


def _setting_digest(repo: str, name: str) -> dict[str, str]:
    from outrider.host.settings import PROJECT_FILE
    from outrider.host.workspace.setup_commands import of_repository

    steps = of_repository(repo, name)
    return {f"{PROJECT_FILE} ({name})": _hash(steps)} if steps else {}


def _hash(code: object) -> str:
    return hashlib.sha256(json.dumps(code, default=str).encode()).hexdigest()


def confirm(home: Home, repo: str, cwd: str) -> list[str]:
    """Store the user's consent to the repository's code as it is now, and list the files that hold it."""
    found = (
        _self_starting_digests(home, repo, cwd, any_agent=True)
        | _checks_digest(repo)
        | _workspace_digests(repo)
    )
    found |= _sandbox_allow(repo)
    private_folder(home.trusted)
    write_whole(_consent_file(home, repo), json.dumps(_confirmed(home, repo) | found).encode())
    return list(found)


def revoke(home: Home, repo: str) -> None:
    private_folder(home.trusted)
    write_whole(_consent_file(home, repo), b"{}")


def _consent_file(home: Home, repo: str) -> str:
    """Return the file of a repository's consents. A worktree of ours uses that of the repository it was made from."""
    if os.path.dirname(os.path.dirname(repo)) == os.path.realpath(home.worktrees):
        from outrider.host.git.worktrees import origin_of

        repo = origin_of(os.path.dirname(repo)) or repo
    return os.path.join(home.trusted, hashlib.sha256(os.fsencode(repo)).hexdigest())


def _confirmed(home: Home, repo: str) -> dict[str, str]:
    return dict(json.loads(read_if_there(_consent_file(home, repo)) or b"{}"))


def _self_starting_digests(home: Home, repo: str, cwd: str, *, any_agent: bool) -> dict[str, str]:
    """Return the digest of each file with code that an agent would start, in the folders from `repo` to `cwd`."""
    folders = [cwd]
    while len(folders[-1]) > len(repo):
        folders.append(os.path.dirname(folders[-1]))
    user_home = os.path.realpath(caller.expanduser("~"))
    patterns = _SELF_STARTING | _OF_OTHER_AGENTS if any_agent else _SELF_STARTING
    found = {}
    for folder in reversed(folders):
        if folder == user_home:
            continue  # The files there are the user's own.
        for pattern, key in patterns.items():
            for path in sorted(glob.glob(os.path.join(glob.escape(folder), pattern))):
                digest = _digest(path, key, home) if os.path.isfile(path) else None
                if digest:
                    found[os.path.relpath(path, repo)] = digest
    return found


def _digest(path: str, key: str | None = None, home: Home | None = None) -> str | None:
    """Return a hash of the code in a file, or None if it surely holds none. `key` is the JSON key of the code."""
    is_hooks_file = path.endswith("/.cursor/hooks.json")
    try:
        with open(path, "rb") as file:
            if key and os.path.getsize(path) <= limits.SETTINGS_BYTES:
                try:
                    data = file.read()
                    code = _foreign_hooks(home, data) if is_hooks_file and home else _code(data, key)
                except (ValueError, AttributeError, TypeError, RecursionError):
                    file.seek(0)
                else:
                    return _hash(code) if code else None
            return hashlib.file_digest(file, "sha256").hexdigest()
    except PermissionError:
        return None  # Nor can the agent read it.


def _code(data: bytes, key: str) -> object:
    """Return the code in a JSON file. It includes the plugins that Claude's settings enable, which Cursor loads too."""
    settings = json.loads(data)
    plugins = settings.get("enabledPlugins")
    return [settings.get(key), plugins] if plugins else settings.get(key)


def _foreign_hooks(home: Home, data: bytes) -> dict[str, list[object]]:
    """Return a hooks.json's entries less our own, which come and go with runs and are not the repository's code."""
    try:
        hooks = json.loads(data).get("hooks")
    except ValueError:
        hooks = json.loads(uncommented(data.decode())).get("hooks")

    def is_ours(event: str, entry: object) -> bool:
        python = interpreter_of(home, event, entry)
        return os.path.isabs(python) and os.path.realpath(python) == os.path.realpath(sys.executable)

    foreign = {}
    for event, entries in (hooks or {}).items():
        foreign[event] = [entry for entry in entries if not is_ours(event, entry)]
    return {event: entries for event, entries in foreign.items() if entries}
