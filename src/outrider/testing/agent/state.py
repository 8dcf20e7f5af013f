"""Keeps the files through which a test and all of the stand-in's processes talk."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from outrider.testing.agent.options import Options
from outrider.testing.script import Turn, turn_for

# Tells this process from others. Its id would not: in each sandbox the stand-in has the same one.
PROCESS_NAME = os.urandom(8).hex()


class State:
    """The folder with the script, the options and the logs. A file lock orders every use of it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def reset(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in ("calls", "children", "limits", "received"):
            (self.folder / f"{name}.jsonl").write_bytes(b"")
        self._write("options", {})

    def set_script(self, script: list[list[dict[str, Any]]]) -> None:
        with self._locked():
            self._write("script", script)
            self._write("played", 0)

    def next_turn(self) -> Turn:
        with self._locked():
            played = self._read("played")
            self._write("played", played + 1)
            return turn_for(self._read("script"), played)

    def set_options(self, changes: dict[str, Any]) -> None:
        with self._locked():
            self._write("options", self._read("options") | changes)

    def options(self, *, for_run: bool) -> Options:
        """The options now in force. A run uses up one of `fault_runs`; a probe does not."""
        with self._locked():
            stored = self._read("options")
            faulty_runs_left = stored.get("fault_runs")
            if faulty_runs_left and for_run:
                self._write("options", stored | {"fault_runs": faulty_runs_left - 1})
        options = Options(**stored)
        return options.without_faults() if faulty_runs_left == 0 else options

    def append(self, log: str, entry: object) -> None:
        with self._locked(), open(self.folder / f"{log}.jsonl", "a") as file:
            file.write(json.dumps(entry) + "\n")

    def entries(self, log: str) -> list[Any]:
        with self._locked(), open(self.folder / f"{log}.jsonl") as file:
            return [json.loads(line) for line in file if line.endswith("\n")]

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with open(self.folder / "lock", "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def _read(self, name: str) -> Any:
        return json.loads((self.folder / f"{name}.json").read_bytes())

    def _write(self, name: str, value: object) -> None:
        write_json(self.folder / f"{name}.json", value)


def write_json(path: Path, value: object) -> None:
    """Write the file whole or not at all, since tests kill the stand-in at any moment."""
    text = json.dumps(value, default=os.fspath)
    temporary = path.with_name(f"{path.name}.{PROCESS_NAME}.tmp")
    temporary.write_text(text)
    temporary.replace(path)
