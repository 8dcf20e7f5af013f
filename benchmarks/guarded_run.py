"""A delegated run of 100 edits, guarded and unguarded, beside what Cursor takes to start any hook at all."""

import json
import os
import shlex
import sys
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.common import OUTRIDER, medians, ms, run, table
from benchmarks.delegation import workplace
from outrider.guard.entry.hooks import EVENTS
from outrider.host.hook_command import USER, hook_command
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

        def delegate(prepare: Callable[[], object], guard: str) -> None:
            prepare()
            number = next(_runs)
            agent.play([edit(f"file{each}.py", f"value = {number}\n") for each in range(EDITS)])
            options = ["--unguarded"] if guard == "observed" else []
            result = json.loads(run(OUTRIDER, "run", "Edit", "--json", *options, cwd=repository))
            assert (result["guard"], len(result["files"])) == (guard, EDITS), result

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
        taken = medians({name: partial(delegate, *case) for name, case in cases.items()}, ROUNDS)
    rows = ([name, ms(seconds), f"{seconds / taken['unguarded']:.1f}x"] for name, seconds in taken.items())
    table([f"A run of {EDITS} edits", "Median", "Against unguarded"], rows)


if __name__ == "__main__":
    main()
