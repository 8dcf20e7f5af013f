"""Lists in a policy what a `strict` sandbox may reach without asking, and who asks about the rest. No I/O."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from outrider.core.errors import SettingsError
from outrider.host.paths import Home
from outrider.host.sandbox.network import hosts
from outrider.host.sandbox.policy import STRICT, Policy

_CURSOR_HOSTS = ("*.cursor.sh:443", "*.cursorapi.com:443", "*.cursor-cdn.com:443")
_FIRST_UNPRIVILEGED_PORT = 1024


def add_proxy(policy: Policy, home: Home, repo: str, callers_env: Mapping[str, str]) -> None:
    """Give a `strict` sandbox its way out. Without this it has none. Answers are remembered for `repo`."""
    if policy.level == STRICT:
        is_in_ci = callers_env.get("CI", "").lower() not in ("", "0", "false")
        policy.asker = {"config": home.config, "state": home.state, "repo": repo, "can_wait": not is_in_ci}


def allow(policy: Policy, entries: Iterable[str]) -> None:
    """Allow each host or `*.domain`, with or without a port. A URL stands for its host and port.

    A port of `localhost` is forwarded. Raises SettingsError.
    """
    if policy.level != STRICT:
        return
    for entry in entries:
        try:
            name, port = hosts.pattern(entry)
        except ValueError as error:
            raise SettingsError(
                f"The sandbox cannot allow {entry!r}: {error}",
                'Write a host as "example.com", "*.example.com" or "example.com:8443".',
            ) from None
        if port and name in hosts.INNER_LOOPBACK:
            _forward(policy, port)
        policy.hosts.append(hosts.joined(name, port))


def allow_cursor(policy: Policy, env: Mapping[str, str]) -> None:
    """Allow Cursor's service, at its usual hosts and at the address that the caller names for it."""
    allow(policy, _CURSOR_HOSTS)
    with suppress(SettingsError):  # It is not set, or the agent will say what is wrong with it.
        allow(policy, [env.get("CURSOR_BACKEND_URL", "")])


def _forward(policy: Policy, port: int) -> None:
    if port < _FIRST_UNPRIVILEGED_PORT:
        raise SettingsError(
            f"Port {port} cannot be forwarded, since nothing in a sandbox may listen on it.",
            f"Give the service a port from {_FIRST_UNPRIVILEGED_PORT} up, or use the sandbox level `files`.",
        )
    if port not in policy.ports:
        policy.ports.append(port)
