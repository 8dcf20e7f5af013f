"""Installs the stand-in for `cursor-agent`, sets its script, and reads what it was given."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any

from outrider.testing.agent.call_log import Call
from outrider.testing.agent.options import check
from outrider.testing.agent.sandboxed import OutsidePids, Process, declare_needs
from outrider.testing.agent.state import State
from outrider.testing.script import Step, StrPath, Turn, as_script

_START = "import sys; sys.path.append(sys.argv[1]); from outrider.testing.agent.main import main; main()"


class CursorAgent:
    """Writes an executable `cursor-agent` in `folder`, which plays `turns` as Cursor's CLI would.

        agent = CursorAgent(tmp_path / "bin", [edit("calc.py", "..."), say("Done.")])
        subprocess.run(["outrider", "run", "Add subtract"], env=os.environ | agent.env)

    It runs in print mode, under ACP and as a worker. docs/testing.md lists its habits and its options.
    """

    def __init__(self, folder: StrPath, *turns: Turn | Step, **options: Any) -> None:
        self.path = Path(folder).absolute() / "cursor-agent"
        self._state = State(self.path.with_name("cursor-agent.state"))
        self._state.reset()
        self._pids = OutsidePids()
        self.configure(**options)
        self.play(*turns)
        source = Path(__file__).parents[3]
        command = [sys.executable, "-IS", "-c", _START, str(source), str(self._state.folder)]
        self.path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', encoding="utf-8")
        self.path.chmod(0o755)

    @property
    def env(self) -> dict[str, str]:
        """What to add to an environment: a PATH on which the stand-in comes first."""
        return {"PATH": f"{self.path.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"}

    def play(self, *turns: Turn | Step) -> None:
        """Replace the script. The next run plays its first turn."""
        script = as_script(turns)
        declare_needs(self.path, script)
        self._state.set_script(script)

    def configure(self, **options: Any) -> None:
        """Change these options for later invocations, and keep the others."""
        check(options)
        self._state.set_options(options)
        if "version" in options and self.path.exists():
            self.path.touch()  # Another build is another file.

    def calls(self) -> list[Call]:
        """Every invocation so far, probes included: `argv`, `cwd`, `env`, `pid`, `stdin` and `prompt`."""
        return [
            Call(*call)._replace(pid=self._pids.of(Process(*process)))
            for call, process in self._state.entries("calls")
        ]

    def runs(self) -> list[Call]:
        """The invocations that were given a prompt, whether or not they then failed."""
        return [call for call in self.calls() if call.prompt is not None]

    def prompts(self) -> list[str]:
        """The prompt of each of `runs`."""
        return [call.prompt or "" for call in self.runs()]

    def sandbox_limits(self) -> list[str]:
        """What each sandboxed run was told of its limits. That is left out of its prompt."""
        return self._state.entries("limits")

    def received(self) -> list[dict[str, Any]]:
        """Every JSON-RPC message that `acp` has been sent."""
        return [json.loads(line) for line in self._state.entries("received")]

    def children(self) -> list[int]:
        """The ids of the processes that `leave_child` started."""
        return [self._pids.of(Process(*process)) for process in self._state.entries("children")]
