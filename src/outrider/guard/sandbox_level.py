"""Whether a call that asks for the sandbox `files` loosens it, which depends on the user's settings."""

from collections.abc import Mapping

from outrider.core.errors import OutriderError
from outrider.guard.entry import Entry
from outrider.guard.policy import repository_top
from outrider.host.paths import Home
from outrider.host.sandbox import levels
from outrider.host.sandbox.policy import STRICT


def note_loosening(home: Home, entry: Entry, env: Mapping[str, str]) -> None:
    """Add the effect `loosen-sandbox` if `strict` would hold without the call's choice. `env` is the agent's."""
    repo = repository_top(entry.workspace) if entry.workspace else None
    try:
        # The variable is looked at apart, since it would hide the user's setting.
        named = [levels.named_level(home, repo, variables) for variables in ({}, env)]
        is_lower = any(choice and choice.level == STRICT for choice in named)
    except OutriderError:
        is_lower = True
    if is_lower:
        for subject in entry.asks_for_files:
            entry.add_effect("loosen-sandbox", subject)
