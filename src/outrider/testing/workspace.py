"""Performs the steps that touch a workspace. Each stand-in puts the outcome in its own wire format."""

import contextlib
import difflib
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from outrider.testing.script import Step


class Outcome(NamedTuple):
    """What came of a step. `before` and `after` are a file's content, None where there is no file."""

    error: str | None = None  # not_found, os_error, exit or timeout
    message: str = ""
    before: str | None = None
    after: str | None = None
    stdout: str = ""
    stderr: str = ""
    exit_code: int = 0
    elapsed_ms: int = 0


def perform(
    step: Step, root: Path, *, on_spawn: Callable[[int], object] | None = None, shell_file: Path | None = None
) -> Outcome:
    """Do a read, edit, delete or shell step in `root`, blocking until it is over.

    A command stays in the caller's process group, unless `on_spawn` is given: then it leads a group of
    its own, whose id `on_spawn` receives. With a `shell_file`, it starts in the folder that is named there, and
    names there the one in which it ends.
    """
    try:
        if step["step"] == "shell":
            return _shell(step, root, on_spawn, shell_file)
        return _file(step, root / step["path"])
    except OSError as error:
        return Outcome("os_error", error.strerror or str(error))


def _file(step: Step, path: Path) -> Outcome:
    before = path.read_bytes().decode(errors="replace") if path.exists() else None
    if step["step"] == "edit":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(step["content"].encode())
        return Outcome(before=before, after=step["content"])
    if before is None:
        return Outcome("not_found", "File not found")
    if step["step"] == "delete":
        path.unlink()
        return Outcome(before=before)
    return Outcome(before=before, after=before)


def _shell(
    step: Step, root: Path, on_spawn: Callable[[int], object] | None, shell_file: Path | None
) -> Outcome:
    import tempfile  # Slow to import, and most scripts run no command.

    command = step["command"]
    folder = root / step.get("cwd", "")
    if shell_file:
        if shell_file.exists() and not step.get("cwd"):
            folder = Path(shell_file.read_text().removesuffix("\n") or root)
        # As in Cursor, a command that calls `exit` leaves the folder as it was.
        command = (
            f"eval {shlex.quote(command)}; status=$?; pwd > {shlex.quote(str(shell_file))}; exit $status"
        )
    started = time.monotonic()
    # Files, not pipes: a command may leave a child behind that holds its output open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        process = subprocess.Popen(
            ["sh", "-c", command],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=on_spawn is not None,
        )
        if on_spawn:
            on_spawn(process.pid)
        try:
            error = "exit" if process.wait(step["timeout_ms"] / 1000) else None
        except subprocess.TimeoutExpired:
            error = "timeout"
            if on_spawn:
                kill_group(process.pid)
            process.kill()
            process.wait()
        out.seek(0)
        err.seek(0)
        return Outcome(
            error,
            stdout=out.read().decode(errors="replace"),
            stderr=err.read().decode(errors="replace"),
            exit_code=process.returncode,
            elapsed_ms=round((time.monotonic() - started) * 1000),
        )


def kill_group(group: int) -> None:
    """End a command that `perform` started with `on_spawn`, and its children."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def cursor_diff(path: str, before: str | None, after: str) -> tuple[str, int, int]:
    """The diff and its counts of added and removed lines, with the flaws of Cursor's own.

    The headers hold the absolute path, there is no final newline, and a new file removes one empty line.
    """
    new = after.splitlines()
    if before is None:
        lines = ["--- /dev/null", f"+++ b/{path}", f"@@ -1 +1,{len(new)} @@", "-"]
        lines += [f"+{line}" for line in new]
    else:
        lines = list(difflib.unified_diff(before.splitlines(), new, f"a/{path}", f"b/{path}", lineterm=""))
    marks = [line[0] for line in lines[2:]]
    return "\n".join(lines), marks.count("+"), marks.count("-")
