"""A repository's code that would run by itself, and the user's consent to it.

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
    """The files from `repo` down to `cwd` that the user has not confirmed, relative to `repo`."""
    return _changed(home, repo, _self_starting(home, repo, cwd, any_agent=any_agent))


def _changed(home: Home, repo: str, found: dict[str, str]) -> list[str]:
    confirmed = _confirmed(home, repo) if found else {}
    return [name for name, digest in found.items() if confirmed.get(name) != digest]


def require(home: Home, repo: str, cwd: str, *, any_agent: bool = False) -> None:
    """Before Cursor, or any agent, starts there."""
    _refuse(unconfirmed(home, repo, cwd, any_agent=any_agent), repo, cwd)


def require_checks(home: Home, repo: str) -> None:
    """Before the checks in the repository's own settings are used."""
    _refuse(_changed(home, repo, _checks(repo)), repo, repo)


def set_up_commands(home: Home, repo: str) -> list[str]:
    """What a new workspace of `repo` must run, once the user has confirmed that, and its teardown too."""
    from outrider.host.workspace import setup_commands

    _refuse(_changed(home, repo, _workspace_code(repo)), repo, repo)
    return [*setup_commands.from_cursors_file(repo)[0], *setup_commands.from_settings(home, repo, "setup")]


def teardown_commands(home: Home, repo: str) -> list[str]:
    """What a workspace of `repo` must run before it is removed, once the user has confirmed it."""
    from outrider.host.workspace import setup_commands

    _refuse(_changed(home, repo, _setting(repo, "teardown")), repo, repo)
    return setup_commands.from_settings(home, repo, "teardown")


def trusts_sandbox_allow(home: Home, repo: str) -> bool:
    """Whether the user has confirmed what the repository's own settings let a sandbox reach."""
    return not _changed(home, repo, _sandbox_allow(repo))


def _refuse(names: list[str], repo: str, cwd: str) -> None:
    if names:
        raise Untrusted(
            f"{repo} brings code that would run by itself: {', '.join(names)}.",
            f"Read it, then confirm with: {command('trust', cwd)}",
        )


def _checks(repo: str) -> dict[str, str]:
    from outrider.host.settings import PROJECT_FILE, project_checks

    return {PROJECT_FILE: _hash(checks)} if (checks := project_checks(repo)) else {}


def _sandbox_allow(repo: str) -> dict[str, str]:
    from outrider.host.settings import PROJECT_FILE, read_table

    allowed = read_table(os.path.join(repo, PROJECT_FILE)).get("sandbox_allow")
    return {f"{PROJECT_FILE} (sandbox_allow)": _hash(allowed)} if allowed else {}


def _workspace_code(repo: str) -> dict[str, str]:
    from outrider.host.workspace.setup_commands import CURSORS_FILE, from_cursors_file

    found = _setting(repo, "setup") | _setting(repo, "teardown")
    steps, script = from_cursors_file(repo)
    if steps:
        found[CURSORS_FILE] = _hash([steps, script and os.path.isfile(script) and _digest(script)])
    return found


def _setting(repo: str, name: str) -> dict[str, str]:
    from outrider.host.settings import PROJECT_FILE
    from outrider.host.workspace.setup_commands import of_repository

    steps = of_repository(repo, name)
    return {f"{PROJECT_FILE} ({name})": _hash(steps)} if steps else {}


def _hash(code: object) -> str:
    return hashlib.sha256(json.dumps(code, default=str).encode()).hexdigest()


def confirm(home: Home, repo: str, cwd: str) -> list[str]:
    found = _self_starting(home, repo, cwd, any_agent=True) | _checks(repo) | _workspace_code(repo)
    found |= _sandbox_allow(repo)
    private_folder(home.trusted)
    write_whole(_record(home, repo), json.dumps(_confirmed(home, repo) | found).encode())
    return list(found)


def revoke(home: Home, repo: str) -> None:
    private_folder(home.trusted)
    write_whole(_record(home, repo), b"{}")


def _record(home: Home, repo: str) -> str:
    """A worktree of ours has the consent of the repository that it was made from."""
    if os.path.dirname(os.path.dirname(repo)) == os.path.realpath(home.worktrees):
        from outrider.host.git.worktrees import origin_of

        repo = origin_of(os.path.dirname(repo)) or repo
    return os.path.join(home.trusted, hashlib.sha256(os.fsencode(repo)).hexdigest())


def _confirmed(home: Home, repo: str) -> dict[str, str]:
    return dict(json.loads(read_if_there(_record(home, repo)) or b"{}"))


def _self_starting(home: Home, repo: str, cwd: str, *, any_agent: bool) -> dict[str, str]:
    folders = [cwd]
    while len(folders[-1]) > len(repo):
        folders.append(os.path.dirname(folders[-1]))
    own = os.path.realpath(caller.expanduser("~"))
    found = {}
    for folder in reversed(folders):
        for pattern, key in (_SELF_STARTING | _OF_OTHER_AGENTS if any_agent else _SELF_STARTING).items():
            for path in sorted(glob.glob(os.path.join(glob.escape(folder), pattern))):
                if folder != own and os.path.isfile(path) and (digest := _digest(path, key, home)):
                    found[os.path.relpath(path, repo)] = digest
    return found


def _digest(path: str, key: str | None = None, home: Home | None = None) -> str | None:
    """A hash of the code in the file, or None if it surely holds none."""
    hooks = path.endswith("/.cursor/hooks.json")
    try:
        with open(path, "rb") as file:
            if key and os.path.getsize(path) <= limits.SETTINGS_BYTES:
                try:
                    code = _foreign_hooks(home, file.read()) if hooks and home else _code(file.read(), key)
                except (ValueError, AttributeError, TypeError, RecursionError):
                    file.seek(0)
                else:
                    return _hash(code) if code else None
            return hashlib.file_digest(file, "sha256").hexdigest()
    except PermissionError:
        return None  # Nor can the agent read it.


def _code(data: bytes, key: str) -> object:
    """Cursor also loads the plugins that Claude's settings enable."""
    settings = json.loads(data)
    plugins = settings.get("enabledPlugins")
    return [settings.get(key), plugins] if plugins else settings.get(key)


def _foreign_hooks(home: Home, data: bytes) -> dict[str, list[object]]:
    """Our own entries come and go with runs, and are not the repository's code."""
    try:
        hooks = json.loads(data).get("hooks")
    except ValueError:
        hooks = json.loads(uncommented(data.decode())).get("hooks")

    def is_ours(event: str, entry: object) -> bool:
        python = interpreter_of(home, event, entry)
        return os.path.isabs(python) and os.path.realpath(python) == os.path.realpath(sys.executable)

    foreign = {
        event: [e for e in entries if not is_ours(event, e)] for event, entries in (hooks or {}).items()
    }
    return {event: entries for event, entries in foreign.items() if entries}
