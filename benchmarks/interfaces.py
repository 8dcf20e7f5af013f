"""Each feature of a session through each interface that has it, at a usual size and at ten times that.

python -m benchmarks.interfaces [FEATURE ...]
"""

import itertools
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import outrider
from benchmarks.common import BARE_PYTHON, big_repository, medians, run, source_file, table
from benchmarks.delegation import workplace
from benchmarks.history import fill
from benchmarks.interface_clients import Interfaces, opened
from outrider.host.paths import Home
from outrider.testing import CursorAgent, edit, hang, say

FILES, EDITS, SESSIONS, TURNS = 2_000, 10, 100, 5  # The usual size. A turn has 100 events.
ROUNDS = 5


class Feature(NamedTuple):
    """What to do through each interface. `before` is not timed."""

    name: str
    command: Callable[[], list[str]] | None = None
    python: Callable[[Any], object] | None = None
    tool: Callable[[], tuple[str, dict[str, object]]] | None = None
    console: Callable[[], tuple[object, ...]] | None = None
    before: Callable[[], object] | None = None


class Scene:
    """A repository, a history, a session `Here` that changed files, and one `Apart` that did so in a worktree."""

    def __init__(self, folder: Path, scale: int) -> None:
        self.repo = big_repository(folder / "repo", FILES * scale)
        self.agent = CursorAgent(folder / "bin")
        os.environ.update(self.agent.env)
        os.chdir(self.repo)
        fill(Home.find(), SESSIONS * scale, TURNS)
        self.client, self._edits, self._numbers = outrider.Client(), EDITS * scale, itertools.count()
        for title, worktree in (("Apart", True), ("Here", False)):
            self.play_edits(first=self._edits * worktree)
            self.client.run("Change the values", title=title, worktree=worktree)
        self.idle = self.client.create_session("Idle", mode="plan")

    def play_edits(self, first: int = 0) -> None:
        files = [source_file(self.repo, number) for number in range(first, first + self._edits)]
        steps = [edit(str(file.relative_to(self.repo)), self.fresh(file.read_text())) for file in files]
        self.agent.play([*steps, say("Changed the values. " * 20 * self._edits)])

    def fresh(self, text: str = "Name") -> str:
        return f"{text} {next(self._numbers)}"

    def idle_again(self) -> None:
        self.idle.stop()
        self.agent.play([hang()])

    def hang(self) -> None:
        self.idle_again()
        started = len(self.agent.runs())
        self.idle.send("Think")
        while len(self.agent.runs()) == started:
            self.idle.settle(0.02)

    def unapply(self) -> None:
        """Give `Apart` something new for `apply` to bring in."""
        self.client.session("Apart").undo()

    def features(self) -> Iterator[Feature]:
        here, apart, idle = (self.client.session(title).id for title in ("Here", "Apart", "Idle"))
        old = self.client.session("Task 0").id

        def on(
            name: str, session: str, *words: str, console: tuple[object, ...] = (), **more: Any
        ) -> Feature:
            """A feature with the same name in every interface."""
            return Feature(
                " ".join((name, *words)),
                lambda: [name, session, *words],
                lambda client: getattr(handle(client, session), name)(),
                lambda: (f"cursor_{name}", {"session": session}),
                (lambda: (f"/api/s/{session}{console[0]}", *console[1:])) if console else None,
                **more,
            )

        yield Feature(
            "new",
            lambda: ["new", self.fresh()],
            lambda client: client.create_session(self.fresh()),
            lambda: ("cursor_create_session", {"title": self.fresh()}),
        )
        yield Feature(
            "send, until accepted",
            lambda: ["send", idle, "Think", "--detach"],
            lambda client: handle(client, idle).send("Think"),
            lambda: ("cursor_send_message", {"session": idle, "message": "Think"}),
            lambda: (f"/api/s/{idle}/send", {"message": "Think"}),
            self.idle_again,
        )
        yield on("stop", idle, console=("/stop", {}), before=self.hang)
        yield on("status", here, console=("/standing",))
        yield on("wait", here)
        yield on("events", old, console=("/events",))._replace(
            python=lambda client: handle(client, old).page()
        )
        yield on("diff", here, console=("/review",))
        yield on("undo", here, console=("/undo", {}))
        yield on("apply", apart, console=("/apply", {}), before=self.unapply)
        yield Feature(
            "list",
            lambda: ["list"],
            lambda client: client.list(),
            lambda: ("cursor_list", {"scope": "all"}),
            lambda: ("/api/sidebar",),
        )
        yield Feature(
            "search",
            lambda: ["search", "pytest"],
            lambda client: client.search("pytest"),
            console=lambda: ("/api/search?text=pytest",),
        )
        yield Feature(
            "usage", lambda: ["usage"], lambda client: client.usage(), console=lambda: ("/api/usage",)
        )
        yield Feature("export", lambda: ["export", old], lambda client: handle(client, old).export())
        yield Feature(
            "rename",
            lambda: ["rename", old, self.fresh()],
            lambda client: handle(client, old).rename(self.fresh()),
        )
        doomed = (self.client.session(f"Task {number}").id for number in itertools.count(1))
        yield Feature("rm", lambda: ["rm", next(doomed)], lambda client: handle(client, next(doomed)).rm())
        yield Feature("gc, showing", lambda: ["gc"], lambda client: client.gc())
        yield Feature(
            "models", lambda: ["models"], lambda client: client.models(), console=lambda: ("/api/models",)
        )
        yield Feature("agents", lambda: ["agents"], console=lambda: ("/api/agents",))
        yield Feature("doctor", lambda: ["doctor"])
        yield Feature("trust", lambda: ["trust"])
        yield Feature("workers", lambda: ["workers"])


def handle(client: Any, session: str) -> Any:
    kind = outrider.AsyncSession if isinstance(client, outrider.AsyncClient) else outrider.Session
    return kind(client.pool, session)


def timed(feature: Feature, interfaces: Interfaces) -> dict[str, float]:
    _, command, python, tool, console, before = feature
    jobs = {
        "command": command and (lambda: interfaces.command(*command())),
        "python": python and partial(interfaces.python, python),
        "asyncio": python and partial(interfaces.asyncio, python),
        "mcp": tool and (lambda: interfaces.mcp(*tool())),
        "hermes": tool and (lambda: interfaces.hermes(*tool())),
        "console": console and (lambda: interfaces.console(*console())),
    }
    return medians({name: job for name, job in jobs.items() if job}, ROUNDS, before)


def whole_runs(scene: Scene, interfaces: Interfaces) -> dict[str, dict[str, float]]:
    """Under the guard, the agent starts three hook processes for each edit."""
    jobs = {
        "floor": partial(run, str(scene.agent.path), "-p", "--trust", "--force", "Go"),
        "guarded": partial(interfaces.command, "run", "Go"),
        "command": partial(interfaces.command, "run", "Go", "--unguarded"),
        "python": partial(interfaces.python, lambda client: client.run("Go", unguarded=True)),
        "asyncio": partial(interfaces.asyncio, lambda client: client.run("Go", unguarded=True)),
    }
    taken = medians(jobs, 3, scene.play_edits)
    return {
        "floor: the stand-in's turn alone": {"command": taken.pop("floor")},
        "run, under the guard": {"command": taken.pop("guarded")},
        "run --unguarded": taken,
    }


def measured(scale: int, wanted: list[str]) -> dict[str, dict[str, float]]:
    with workplace() as folder:
        scene = Scene(folder, scale)
        with opened(scene.repo) as interfaces:
            floors = {
                "floor: `python -c pass`": partial(run, *BARE_PYTHON),
                "floor: `git status`": partial(run, "git", "status"),
            }
            taken = {name: {"command": time} for name, time in medians(floors, ROUNDS).items()}
            for feature in scene.features():
                if not wanted or feature.name.startswith(tuple(wanted)):
                    taken[feature.name] = timed(feature, interfaces)
            scene.idle.stop()
            return taken | (whole_runs(scene, interfaces) if not wanted or "run" in wanted else {})


def main() -> None:
    usual, tenfold = (measured(scale, sys.argv[1:]) for scale in (1, 10))
    rows = []
    for name in usual:
        cells = [_pair(usual[name].get(column), tenfold[name].get(column)) for column in Interfaces._fields]
        rows.append([name, *cells])
    table(["Milliseconds, usual / tenfold", "Command", "Python", "asyncio", "MCP", "Hermes", "Console"], rows)


def _pair(*times: float | None) -> str:
    return " / ".join(f"{time * 1000:,.{int(time < 0.00995)}f}" for time in times if time is not None)


if __name__ == "__main__":
    main()
