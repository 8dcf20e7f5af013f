"""The whole hook process inside a sandbox, beside the same hook outside. No command is ever run."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from subprocess import PIPE

from benchmarks.common import OUTRIDER, medians, ms, run, table
from benchmarks.delegation import workplace
from benchmarks.guard_hook import hook
from benchmarks.guard_rules import TYPICAL, payload
from outrider.host import files
from outrider.host.paths import Home, private_folder
from outrider.host.sandbox.build import policy_for
from outrider.host.sandbox.hooks.prepare import add_hook_socket
from outrider.host.sandbox.hooks.server import HookServer
from outrider.host.sandbox.policy import Policy
from outrider.host.sandbox.start import Sandboxed

ROUNDS = 40
# Stands for the agent: it starts the command for each line that it reads, and prints the answer.
_STARTER = """
import subprocess, sys
for line in sys.stdin.buffer:
    sys.stdout.buffer.write(subprocess.run(sys.argv[1:], input=line, capture_output=True).stdout)
    sys.stdout.flush()
"""


def sandbox_with_hooks(home: Home, project: str) -> Policy:
    folder = os.path.join(home.state, "benchmark")
    policy = policy_for(home, "files", project, os.environ, folder=folder)
    hooks = os.path.join(folder, "hooks")
    add_hook_socket(policy, home, hooks, mark="b", tree=project, cwd=project, user_home=os.environ["HOME"])
    HookServer(hooks, os.environ).start()
    return policy


def job(policy: Policy | None, command: list[str], project: str, says: bytes) -> Callable[[], None]:
    argv = [sys.executable, "-c", _STARTER, *command]
    starter = Sandboxed(policy, argv, os.environ, cwd=project, bufsize=0, stdin=PIPE, stdout=PIPE).process
    fields = json.loads(payload(project, command=TYPICAL))

    def call() -> None:
        assert starter.stdin
        assert starter.stdout
        # Each call has an id of its own, so that each is recorded.
        starter.stdin.write(json.dumps(fields | {"tool_use_id": os.urandom(8).hex()}).encode() + b"\n")
        assert says in starter.stdout.readline()

    return call


def main() -> None:
    with workplace() as scratch:
        project = str(Path(scratch, "hooked"))
        run("git", "init", "-q", project)
        down = Home.find(Path(scratch, "down"))
        # While this lock is held, no hook starts that home's daemon.
        files.lock(os.path.join(private_folder(down.private), "waking"))
        run(OUTRIDER, "daemon", "start")
        jobs = {
            "floor: `python -I -S`": job(None, [sys.executable, "-I", "-S", "-c", "print()"], project, b"")
        }
        for daemon, home in (("up", Home.find()), ("down", down)):
            command = hook(home)
            jobs[f"outside, daemon {daemon}"] = job(None, command, project, b"allow")
            jobs[f"inside, daemon {daemon}"] = job(
                sandbox_with_hooks(home, project), command, project, b"allow"
            )
        table(["Hook", "Median"], [[name, ms(s)] for name, s in medians(jobs, ROUNDS).items()])


if __name__ == "__main__":
    main()
