"""What the agent, and the checks that run its code, get of our environment."""

import os

from outrider.core.redaction import secrets_in
from outrider.host.paths import Home
from outrider.host.process.agent_environment import allow_listed

_TOKENS = (
    "GH_BOT_TOKEN",
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "LINEAR_API_KEY",
    "SHORTCUT_API_TOKEN",
)
_SHORTEST_TOKEN = 8
_FOR_BUILDS = ("CI", "ANDROID_HOME", "DEVELOPER_DIR")
# Each leads to a keyring or an SSH agent.
_WITHHELD = ("DBUS_", "XDG_RUNTIME_DIR", "SSH_", "GIT_")
_NO_CREDENTIALS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_SSH_COMMAND": "false",
    "GIT_TERMINAL_PROMPT": "0",
    "GH_CONFIG_DIR": "/nonexistent",
}


def _tokens() -> list[str]:
    values = (os.environ.get(name, "").strip() for name in _TOKENS)
    return [value for value in values if len(value) >= _SHORTEST_TOKEN]


def secrets() -> list[str]:
    """The values that must be neither stored nor published."""
    return [*secrets_in(os.environ), *_tokens()]


def for_agents(home: Home) -> dict[str, str]:
    """The allowed variables. The user's `pass_env` allows more, but no forge's or tracker's token, by any name."""
    held = _tokens()
    allowed = allow_listed(home, *_FOR_BUILDS)
    return _NO_CREDENTIALS | {
        name: value
        for name, value in allowed.items()
        if not name.startswith((*_WITHHELD, *_TOKENS)) and not any(token in value for token in held)
    }
