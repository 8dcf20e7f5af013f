"""Tells an agent the limits of its sandbox, and tells from a failure whether the sandbox caused it."""

import json
import os
import re
from collections.abc import Iterator, Mapping

from msgspec import Struct

from outrider.core.wording import command, one_line
from outrider.host.sandbox.policy import HIDDEN, READ, STRICT, WRITE, Policy, is_within

_EXAMINED_CHARACTERS = 64_000  # From the end of the output.
_LONGEST_LINE = 2000
_PATH = r"""(?<![\w.~/-])(?:~|\.\.)?/[^\s'"`:,;()<>\[\]\u2018\u2019]+"""
_QUOTED_PATH = r"""['"`\u2018](/[^'"`\u2019]+)['"`\u2019]"""
_REFUSED_WRITE = r"(?i)read-only file ?system|EROFS|operation not permitted"
_NOT_THERE = (
    r"(?i)no such file|not found|ENOENT|does not exist|cannot (?:find|open|access|connect)|can't open"
    r"|permission denied|EACCES|operation not permitted|failed to connect"
)
_DOCKER = r"(?i)cannot connect to the docker daemon|failed to connect to the docker API|docker\.sock"
_SSH = r"Permission denied \(publickey|Host key verification failed|connection to your authentication agent"
_GH = r"gh auth login"
_REGISTRY = (
    r"(?i)\bE40[13]\b|ENEEDAUTH|ERR_PNPM_FETCH_40[13]|401 (?:client error|unauthorized|error)|error 401"
)
_REGISTRY_FILES = (
    (r"(?i)npm|yarn", (".npmrc", ".yarnrc.yml")),
    (r"(?i)pip|simple/|index", (".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".netrc")),
    (r"(?i)cargo", (".cargo/credentials.toml",)),
)
_REFUSED_BY_PROXY = r"(?i)(?:tunnel|proxy|error).{0,40}\b403\b|unsuccessful tunnel"
_REFUSED_PORT = r"(?i)(?:localhost|127\.0\.0\.1)\W{1,4}(?:port[ =])?(\d{2,5})"


class Blocked(Struct, frozen=True):
    """What the sandbox probably kept from a command, and the line for config.toml that allows it."""

    cause: str
    setting: str

    def note(self, settings_file: str) -> str:
        return f"{self.cause} To allow it, add this at the top of {settings_file}: {self.setting}"


def limits_for_agent(policy: Policy) -> str:
    """A few sentences for the agent's prompt."""
    if policy.access_at(policy.workspace) == WRITE:
        writing = (
            "You can write the workspace, except hook, MCP and editor settings such as .cursor and .outrider."
            " The home, /tmp and the package caches are private copies, which you can write too."
        )
    else:
        writing = "The workspace is read-only. You can write only a private home and /tmp."
    sentences = [
        "You work in a sandbox.",
        writing,
        "The user's other files, credentials and processes are hidden.",
        "Signing, git push, gh, private registries, Docker, sudo and delegating do not work unless the user"
        " has allowed them.",
    ]
    if policy.level == STRICT:
        sentences.append(
            "The network is reached only through the proxy in HTTPS_PROXY. A new host waits for the user's approval,"
            " and without it the proxy answers 403."
        )
    sentences.append("If the sandbox stops you, do not work around it: say what you need.")
    return " ".join(sentences)


def held_host(hold_id: str, host: str) -> str:
    """Tell the user why a command waits."""
    approving = command("guard", "approve", hold_id)
    return f"The command wants to reach {host}. A person can allow that with: {approving}"


def likely_cause(policy: Policy, output: str, env: Mapping[str, str]) -> Blocked | None:
    """Judge the output of a command that failed inside. Call it outside, with the caller's environment.

    It blames the sandbox only for something that the user has and the sandbox lacks. The output is the
    command's word, so the setting is for a person to judge.
    """
    lines = [line[:_LONGEST_LINE] for line in output[-_EXAMINED_CHARACTERS:].splitlines()]
    text = "\n".join(lines)
    if blocked := _of_hosts(policy, text):
        return blocked
    for kind, path, what in _services(policy, text, env):
        if os.path.exists(path) and policy.access_at(os.path.realpath(path)) == HIDDEN:
            shown = "$SSH_AUTH_SOCK" if path == env.get("SSH_AUTH_SOCK") else _short(policy, path)
            return _blocked(f"The sandbox hides {what}.", kind, shown)
    for line in reversed(lines):
        if blocked := _of_paths(policy, line) or _of_port(policy, line):
            return blocked
    return None


def _of_hosts(policy: Policy, text: str) -> Blocked | None:
    """A command can fail for its own reasons after a refusal that did it no harm, so its output must agree."""
    named = [host for host in policy.refused_hosts if host.rpartition(":")[0] in text]
    if not named and re.search(_REFUSED_BY_PROXY, text):
        named = policy.refused_hosts
    return _blocked(f"The sandbox refused {named[-1]}.", "hosts", named[-1]) if named else None


def _services(policy: Policy, text: str, env: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    """For errors that name no path: the kind of allowance, the path that is missed, and what that is."""
    if re.search(_DOCKER, text):
        socket = env.get("DOCKER_HOST", "").removeprefix("unix://") or "/var/run/docker.sock"
        yield "sockets", socket, "Docker's socket, through which a program can do all that you can"
    if re.search(_SSH, text):
        yield "sockets", env.get("SSH_AUTH_SOCK", ""), "your SSH agent"
        yield "read", os.path.join(policy.home, ".ssh"), "your SSH keys and known hosts"
    if re.search(_GH, text):
        yield "read", os.path.join(policy.home, ".config/gh"), "the sign-in of gh"
    if re.search(_REGISTRY, text):
        for tool, names in _REGISTRY_FILES:
            if re.search(tool, text):
                paths = (os.path.join(policy.home, name) for name in names)
                yield from (("read", path, "your registry's token") for path in paths if _has_secrets(path))


def _has_secrets(path: str) -> bool:
    from outrider.host.sandbox import tool_settings

    text = tool_settings.read(path) or ""
    return bool(text) and (path.endswith(".netrc") or tool_settings.without_secrets(text) != text)


def _of_paths(policy: Policy, line: str) -> Blocked | None:
    is_refused_write = re.search(_REFUSED_WRITE, line)
    is_not_there = re.search(_NOT_THERE, line)
    if not (is_refused_write or is_not_there):
        return None
    for written in reversed([*re.findall(_PATH, line), *re.findall(_QUOTED_PATH, line)]):
        path = re.sub(r"^~", lambda _: policy.home, written.rstrip("."))
        path = os.path.normpath(os.path.join(policy.workspace, path))
        beyond_settings = (policy.workspace, *policy.outriders, "/proc", "/dev")
        if "\0" in path or any(is_within(path, folder) for folder in beyond_settings):
            continue
        access = policy.access_at(path)
        if is_refused_write and access in (READ, HIDDEN):
            folder = _nearest_folder(path)
            if folder != "/" and os.access(folder, os.W_OK):
                short = _short(policy, folder)
                return _blocked(f"The sandbox does not let a command write in {short}.", "write", short)
        is_leading_to_mount = any(is_within(mount.path, path) for mount in policy.mounts)
        if is_not_there and access == HIDDEN and os.access(path, os.R_OK) and not is_leading_to_mount:
            kind = "read" if os.path.isfile(path) or os.path.isdir(path) else "sockets"
            return _blocked(f"The sandbox hides {_short(policy, path)}.", kind, _short(policy, path))
    return None


def _of_port(policy: Policy, line: str) -> Blocked | None:
    if policy.level != STRICT or not re.search(r"(?i)refused|failed to connect", line):
        return None
    import psutil

    ports = {int(port) for port in re.findall(_REFUSED_PORT, line)} - set(policy.ports)
    try:
        connections = psutil.net_connections("tcp") if ports else []
    except psutil.AccessDenied:
        return None
    for connection in connections:
        if connection.status == psutil.CONN_LISTEN and connection.laddr and connection.laddr.port in ports:
            port = connection.laddr.port
            return _blocked(f"The sandbox does not reach your port {port}.", "ports", port)
    return None


def _nearest_folder(path: str) -> str:
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path


def _short(policy: Policy, path: str) -> str:
    return "~" + path.removeprefix(policy.home) if is_within(path, policy.home) else path


def _blocked(cause: str, kind: str, value: str | int) -> Blocked:
    return Blocked(one_line(cause, 500), f"sandbox_allow.{kind} = [{json.dumps(value)}]")
