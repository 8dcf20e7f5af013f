"""Lets the stand-in work inside Outrider's sandbox, where its test's files and process ids are out of sight.

The test writes what the stand-in needs into a file beside it, for host/sandbox/cursor/stand_in.py.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from outrider.testing.script import Step

# Inside, the files that a script awaits or replays are below this folder. Their own paths stay hidden.
_OUTSIDE = "/.stand-in"
_NO_PROCESS = 2**22  # Linux gives out no id as high as this.
_START_FIELD = 19  # Of /proc/PID/stat, counted from after the program's name.


def declare_needs(program: Path, turns: Iterable[Iterable[Step]]) -> None:
    """Write down the files that the stand-in's script names."""
    files = [path for turn in turns for path in _files_named_in(turn)]
    program.with_name(f"{program.name}.needs").write_text(json.dumps({"files": files}))


def _files_named_in(steps: Iterable[Step]) -> Iterator[str]:
    for step in steps:
        if step["step"] in ("wait_for", "replay"):
            yield step["path"]
        elif step["step"] == "parallel":
            yield from _files_named_in(step["steps"])


def reachable(path: str) -> str:
    """Return the path by which this process can see one of the files that its script names."""
    return _OUTSIDE + path if os.path.exists(_OUTSIDE + path) else path


class Process(NamedTuple):
    """A process, described so that it can be found from outside a sandbox, where it has another id."""

    pid: int
    namespace: str  # Empty where there are none.
    started: str

    @classmethod
    def of(cls, pid: int) -> "Process":
        """Describe this process or a child of it."""
        return cls(pid, _namespace_of("self"), _start_of(pid))

    def outside_pid(self) -> int | None:
        """Find its id as the current process sees it. None if it was in a sandbox and has ended."""
        if self.namespace == _namespace_of("self"):
            return self.pid
        for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
            is_alike = _start_of(pid) == self.started and _innermost_pid(pid) == self.pid
            if is_alike and _namespace_of(pid) in (self.namespace, ""):
                return pid
        return None


class OutsidePids:
    """Gives each process one id for good. One that ended unseen gets an id that no process can have."""

    def __init__(self) -> None:
        self._known: dict[Process, int] = {}

    def of(self, process: Process) -> int:
        if process not in self._known:
            self._known[process] = process.outside_pid() or _NO_PROCESS + len(self._known)
        return self._known[process]


def _namespace_of(pid: int | str) -> str:
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/ns/pid")
    return ""


def _start_of(pid: int) -> str:
    with suppress(OSError):
        _, _, fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")
        return fields.split()[_START_FIELD].decode()
    return ""


def _innermost_pid(pid: int) -> int | None:
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_bytes().splitlines():
            if line.startswith(b"NSpid:"):
                return int(line.split()[-1])
    return None
