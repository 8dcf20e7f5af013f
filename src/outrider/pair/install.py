"""Writing the prompt files that teach each agent its part in pairing."""

from __future__ import annotations

import os

from outrider.core.errors import PairError
from outrider.core.limits import SETTINGS_BYTES
from outrider.host.config_edit.checksum_footer import is_untouched, stamped
from outrider.host.files import read_if_there, write_whole

_PROMPT_FILES = {"claude": ".claude/skills/cursor/SKILL.md", "cursor": ".cursor/commands/pair.md"}


def prompt(agent: str) -> str:
    """The agent's prompt. The terminal agents share their rules."""
    return _read_text(agent).replace("{rules}\n", _read_text("terminal"))


def install(agent: str, *, everywhere: bool, force: bool) -> str:
    """Write the prompt file, unless someone else wrote or edited the one that is there, and return its path."""
    root = os.path.expanduser("~") if everywhere and agent == "claude" else os.getcwd()
    path = os.path.join(root, _PROMPT_FILES[agent])
    existing = (read_if_there(path, SETTINGS_BYTES) or b"").decode("utf-8-sig", "replace")
    if existing.strip() and not force and not is_untouched(existing):
        raise PairError(
            f"{path} was changed, or is not Outrider's, so it was left as it is.",
            "Pass --force to replace it.",
        )
    text = stamped(prompt(agent), "outrider pair init")
    if existing.split() != text.split() or force:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        write_whole(path, text.encode())
        os.chmod(path, 0o644)
    return path


def _read_text(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), "prompts", f"{name}.md"), encoding="utf-8") as file:
        return file.read()
