"""A delegated run of 100 edits, guarded and unguarded, beside what Cursor takes to start any hook at all."""

import json
import os
import shlex
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.common import OUTRIDER, medians, ms, run, table
from benchmarks.delegation import children_cpu_s, cpu_s, daemon, workplace
from outrider.guard.cursor.payloads import EVENTS
from outrider.host.cursor.hook_command import USER, hook_command
from outrider.host.paths import Home
from outrider.testing import CursorAgent
from outrider.testing.script import edit

EDITS = 100
ROUNDS = 5

_runs = count()


def user_hooks(commands: dict[str, str]) -> None:
    hooks = {event: [{"command": command, "failClosed": True}] for event, command in commands.items()}
    Path.home().joinpath(".cursor").mkdir(exist_ok=True)
    Path.home().joinpath(".cursor/hooks.json").write_text(json.dumps({"version": 1, "hooks": hooks}))


def main() -> None:
    with workplace() as scratch:
        repository, agent = scratch / "project", CursorAgent(scratch / "agent")
        os.environ.update(agent.env, SHELL="/bin/sh")
        run("git", "init", "-q", str(repository))
        run("git", "commit", "-q", "--allow-empty", "-m", "Start", cwd=repository)
        run(OUTRIDER, "guard", "install")
        installed = Path.home().joinpath(".cursor/hooks.json").read_text()
        run(OUTRIDER, "daemon", "start")
        costs: dict[str, list[float]] = {}

        def delegate(name: str, prepare: Callable[[], object], guard: str) -> None:
            prepare()
            before_s = cpu_s(daemon()) + children_cpu_s()
            number = next(_runs)
            agent.play([edit(f"file{each}.py", f"value = {number}\n") for each in range(EDITS)])
            options = ["--unguarded"] if guard == "observed" else []
            result = json.loads(run(OUTRIDER, "run", "Edit", "--json", *options, cwd=repository))
            assert (result["guard"], len(result["files"])) == (guard, EDITS), result
            while daemon().children():  # The agent's and its hooks' time counts once they are waited for.
                time.sleep(0.005)
            costs.setdefault(name, []).append(cpu_s(daemon()) + children_cpu_s() - before_s)

        bare = shlex.join((sys.executable, "-I", "-S", "-c", "print('{}')"))
        every_event = {event: hook_command(Home.find(), event, USER) for event in EVENTS}
        install = partial(Path.home().joinpath(".cursor/hooks.json").write_text, installed)
        cases = {
            "unguarded": (partial(user_hooks, {}), "observed"),
            "floor: unguarded, with one bare Python a call": (
                partial(user_hooks, {"preToolUse": bare}),
                "observed",
            ),
            "guarded": (partial(user_hooks, {}), "enforced"),
            "guarded by `guard install`": (install, "enforced"),
            "guarded by a hook on every event, as 0.2.0 installed": (
                partial(user_hooks, every_event),
                "enforced",
            ),
        }
        taken = medians({name: partial(delegate, name, *case) for name, case in cases.items()}, ROUNDS)
    cpu = {name: statistics.median(each[1:]) for name, each in costs.items()}
    rows = ([name, ms(taken[name]), ms(cpu[name]), f"{cpu[name] / cpu['unguarded']:.1f}x"] for name in cases)
    table([f"A run of {EDITS} edits", "Time", "CPU of all processes", "CPU against unguarded"], rows)


if __name__ == "__main__":
    main()
