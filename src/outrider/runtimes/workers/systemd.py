"""Runs a worker as a transient service of the user's systemd. Everything here blocks."""

import logging
import os
import re
import shutil
import subprocess

from outrider.core.runtime import Env
from outrider.host.files import read_if_there, write_whole
from outrider.host.paths import private_folder
from outrider.host.process import caller

GRACE_S = 5
_TIMEOUT_S = 30
_WITHHELD = ".withheld"

log = logging.getLogger(__name__)


def available() -> bool:
    return os.path.isdir(_runtime_path("systemd")) and all(map(shutil.which, ("systemd-run", "systemctl")))


def start(unit: str, command: list[str], cwd: str, env: Env, withheld: Env, output: str) -> int | None:
    """Start the service and return its pid, which is 0 if it has ended already. None means that systemd refused."""
    # Not --setenv, which puts the key in argv and shows it on the bus. systemd removes this folder when the
    # service ends, whether or not we are there.
    private_folder(_runtime_path(unit))
    variables = _environment_path(unit)
    write_whole(variables, environment_file(env))
    # Only a later daemon reads this one, to know what to redact.
    write_whole(variables + _WITHHELD, environment_file(withheld))
    properties = {
        "Type": "exec",
        "KillMode": "control-group",
        "TimeoutStopSec": GRACE_S,
        "EnvironmentFile": variables,
        "RuntimeDirectory": unit,
        "RuntimeDirectoryMode": "0700",
        "WorkingDirectory": cwd,
        "StandardOutput": f"append:{output}",
        "StandardError": "inherit",
        **_callers_limits(),
    }
    options = [f"--unit={unit}", "--quiet", "--collect", "--description=Outrider's Cursor worker"]
    options += (f"--property={name}={value}" for name, value in properties.items())
    # systemd expands variables in arguments.
    words = [command[0], *(word.replace("$", "$$") for word in command[1:])]
    if _run("systemd-run", *options, "--", *words) is None:
        return None
    pid = _run("systemctl", "show", "--property=MainPID", "--value", f"{unit}.service") or ""
    return int(pid) if pid.isdecimal() else 0


def stop(unit: str) -> None:
    if available():
        _run("systemctl", "stop", f"{unit}.service", may_fail=True)
    shutil.rmtree(_runtime_path(unit), ignore_errors=True)


def environment_file(env: Env) -> bytes:
    """Write `env` in systemd's format, less what it refuses: names of shell functions, and bytes that are no text."""
    lines = []
    for name, value in env.items():
        has_plain_name = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
        is_text = not re.search("[\ud800-\udfff]", value)
        if has_plain_name and is_text:
            escaped = re.sub(r'["\\`$]', r"\\\g<0>", value)
            lines.append(f'{name}="{escaped}"\n')
    return "".join(lines).encode()


def environment_of(unit: str) -> Env:
    """Return what a service was started with, and what was withheld from it. It is empty once that has ended."""
    path = _environment_path(unit)
    withheld = read_if_there(path + _WITHHELD) or b""
    given = read_if_there(path) or b""
    text = (withheld + given).decode()
    assignments = re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"\n', text)
    return {name: re.sub(r"\\(.)", r"\1", value) for name, value in assignments}


def _callers_limits() -> dict[str, str]:
    current_caller = caller.current()
    properties = {"UMask": f"{current_caller.umask:04o}"}
    for name, pair in current_caller.limits.items():
        words = ("infinity" if limit == caller.UNLIMITED else str(limit) for limit in pair)
        properties[f"Limit{name.upper()}"] = ":".join(words)
    return properties


def _environment_path(unit: str) -> str:
    return os.path.join(_runtime_path(unit), "environment")


def _runtime_path(name: str) -> str:
    return os.path.join(os.environ.get("XDG_RUNTIME_DIR") or "/nonexistent", name)


def _run(program: str, *arguments: str, may_fail: bool = False) -> str | None:
    """Run one of systemd's programs, and return its output, or None if it failed."""
    try:
        done = subprocess.run(
            [program, "--user", *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_S
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        log.warning("%s failed: %s", program, error)
        return None
    if done.returncode and not may_fail:
        log.warning("%s failed: %s", program, done.stderr.decode(errors="replace").strip())
    return None if done.returncode else done.stdout.decode(errors="replace").strip()
