"""The commands that set a workspace up and tear it down, from the settings and from `.cursor/worktrees.json`."""

import os
import shlex

from outrider.core.errors import SettingsError
from outrider.host.config_edit.jsonc import Document
from outrider.host.paths import Home
from outrider.host.settings import Settings, project_settings, user_settings

CURSORS_FILE = ".cursor/worktrees.json"


def from_settings(home: Home, repo: str, name: str) -> list[str]:
    """The setting `setup` or `teardown`. The repository's replaces the user's."""
    own = of_repository(repo, name)
    if own is not None:
        return own
    return _commands(user_settings(home), name) or []


def of_repository(repo: str, name: str) -> list[str] | None:
    return _commands(project_settings(repo), name)


def from_cursors_file(repo: str) -> tuple[list[str], str | None]:
    """What `.cursor/worktrees.json` wants run in a new checkout, and the script if it names one."""
    path = os.path.join(repo, CURSORS_FILE)
    settings = Document.read(path).get()
    steps = None
    if isinstance(settings, dict):
        steps = settings.get("setup-worktree-unix", settings.get("setup-worktree", []))
    if isinstance(steps, str):
        script = os.path.normpath(os.path.join(repo, ".cursor", steps))
        return [shlex.join([script] if os.access(script, os.X_OK) else ["sh", script])], script
    if not isinstance(steps, list) or not all(isinstance(step, str) for step in steps):
        raise SettingsError(
            f"{path}: the set-up is neither a list of commands nor a script's path.",
            'Write it as {"setup-worktree": ["COMMAND", ...]}.',
        )
    return steps, None


def _commands(settings: Settings, name: str) -> list[str] | None:
    value: str | list[str] | None = getattr(settings, name)
    return [value] if isinstance(value, str) else value
