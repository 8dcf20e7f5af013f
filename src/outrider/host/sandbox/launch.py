"""The one way to start an agent or a command: inside its sandbox, with what serves that sandbox from outside.

planning.py makes a `Launch`, which can travel as JSON to a keeper. A keeper loads this module before it starts
its agent, so it imports little, and next to nothing if there is no sandbox.
"""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress

from outrider.core.errors import StoreError
from outrider.host.process.spawn import spawn
from outrider.host.sandbox.policy import Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from subprocess import Popen
    from typing import Any

    from outrider.host.sandbox.network.decider import OnHold

_SIGNAL_BASE = 128  # bubblewrap reports a program that signal N killed as having exited with 128 + N.


class Launch:
    """One sandbox. `hooks` is the folder of its hook socket."""

    def __init__(self, policy: Policy, hooks: str = "") -> None:
        self.policy = policy
        self.hooks = hooks
        self.on_hold: OnHold | None = None  # As for `Sandboxed`. It does not travel.

    def to_json(self) -> dict[str, Any]:
        return {"policy": self.policy.to_json(), "hooks": self.hooks}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Launch:
        return cls(Policy.from_json(fields["policy"]), fields["hooks"])


class Launched:
    """A program that was started in the sandbox `launch`, or in none. Call `close` once it has ended.

    `options` are those of `Sandboxed`. Raises OSError if the program cannot start, and NoSandbox.
    """

    process: Popen[bytes]

    def __init__(
        self, launch: Launch | None, argv: Sequence[str], env: Mapping[str, str], *, cwd: str, **options: Any
    ) -> None:
        self._is_inside = launch is not None
        self._cleanup = ExitStack()
        if launch is None:
            self.process = spawn(argv, env, cwd=cwd, **options)
            return
        with ExitStack() as cleanup:
            self.process = _start_inside(launch, argv, env, cwd, options, cleanup)
            self._cleanup = cleanup.pop_all()

    def wait(self) -> int:
        """Wait for the program, and return its exit code, or -N if the signal N killed it."""
        code = self.process.wait()
        if self._is_inside and sys.platform == "linux" and 0 < code - _SIGNAL_BASE < signal.NSIG:
            return _SIGNAL_BASE - code
        return code

    def close(self) -> None:
        with suppress(OSError, StoreError):  # Its folders may have been deleted, or the disk be full.
            self._cleanup.close()


def _start_inside(
    launch: Launch,
    argv: Sequence[str],
    env: Mapping[str, str],
    cwd: str,
    options: dict[str, Any],
    cleanup: ExitStack,
) -> Popen[bytes]:
    from outrider.host.sandbox.start import Sandboxed

    if launch.hooks:
        from outrider.host.sandbox.hooks.server import HookServer

        hook_server = HookServer(launch.hooks, env)
        hook_server.start()
        cleanup.callback(hook_server.stop)
    sandboxed = Sandboxed(
        launch.policy, argv, env, cwd=os.path.realpath(cwd), on_hold=launch.on_hold, **options
    )
    cleanup.callback(sandboxed.close)
    return sandboxed.process
