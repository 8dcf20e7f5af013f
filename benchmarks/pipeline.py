"""Outrider's own share of the pipeline: the installed commands, less the stand-in agent's time alone.

Give words to run only the rows that have one of them: `python -m benchmarks.pipeline threads`.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.common import BARE_PYTHON, OUTRIDER, big_repository, medians, ms, run, scratch, table
from outrider.client import daemon_control
from outrider.frontends.cli.commands import demo_pipeline as demo
from outrider.host.paths import Home, private_folder
from outrider.pipeline.trace import state
from outrider.testing import CursorAgent, Forge, edit, say
from outrider.testing.script import Turn

ROUNDS = 3

Play = tuple[Sequence[Turn], list[list[str]]]


def whole_flow(files: int, forge: Forge) -> Play:
    if files:
        run("git", "push", "-q", str(forge.remote), "main", cwd=big_repository(Path.home() / "big", files))
    demo.seed(forge)
    return demo.turns(), [["run", demo.TASK, "--yes"], ["review", "2"], ["fix", "2"]]


def big_pull(files: int, threads: int, forge: Forge) -> Play:
    owners = "".join(f"/package{n}/ @maintainer\n*.kind{n} @maintainer\n" for n in range(files // 2))
    forge.commit({"calc.py": "x = 1\n", "CODEOWNERS": owners})
    forge.commit({f"src/m{n}.py": f"x = {n}\n" * 50 for n in range(files)}, "big")
    forge.add_threads(forge.add_pull("big"), *((f"src/m{n}.py", 1, "Why?") for n in range(threads)))
    numbers = range(1, threads + 1)
    mends = [{"thread": n, "files": ["src/m0.py"], "reply": "Done."} for n in numbers]
    turns = [
        demo.answer(verdict="approve", summary="Fine."),
        demo.answer(threads=[{"thread": n, "action": "fix"} for n in numbers]),
        [edit("src/m0.py", "x = 1\n"), *demo.answer(commit_title="Answer the review", threads=mends)],
        [say("Clean.")],
    ]
    return turns, [["review", "1"], ["fix", "1"]]


PLAYS = {
    "Ticket, review and fix (10 runs)": partial(whole_flow, 0),
    "The same among 2,000 files": partial(whole_flow, 2000),
    "The same among 20,000 files": partial(whole_flow, 20_000),
    "Review and fix of 300 files, 250 threads": partial(big_pull, 300, 250),
    "Review and fix of 3,000 files, 2,500 threads": partial(big_pull, 3000, 2500),
}


def measure(play: Callable[[Forge], Play]) -> tuple[float, float, float]:
    """Seconds in all, from no daemon; seconds for the agent's turns alone; and requests to the forge."""
    with scratch() as folder, Forge() as forge:
        turns, commands = play(forge)
        agent = CursorAgent(folder / "bin", *turns, models=demo.MODELS)
        env = os.environ | agent.env | forge.env

        def timed(commands: list[list[str]], cwd: Path) -> float:
            began = time.perf_counter()
            for command in commands:
                done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
                assert done.returncode in (0, 6), done.stderr
            return time.perf_counter() - began

        try:
            whole_s = timed([[OUTRIDER, "pipeline", *words, "--trust-base"] for words in commands], folder)
        finally:
            daemon_control.stop(Home.find())
        agent.play(*turns)
        (folder / "alone").mkdir()
        streaming = ["--output-format", "stream-json", "--stream-partial-output"]
        bare = [str(agent.path), "-p", "--trust", "--force", *streaming, "Go"]
        return whole_s, timed([bare] * len(turns), folder / "alone"), len(forge.requests())


def upkeep(traces: int) -> dict[str, float]:
    """Seconds for each command that starts no agent, in a home with this many traces."""
    with scratch() as folder:
        repository = big_repository(folder / "big", traces * 20)
        pipeline = partial(run, OUTRIDER, "pipeline", cwd=repository)
        pipeline("run", "A long task. " * 1000, "--dry-run", "--only", "prepare")
        home = Home.find()
        model = state.load(state.folder_of(home, *state.stored_ids(home)))
        for number in range(1, traces):
            model.trace = model.request.key = f"{number:012x}"
            state.save(private_folder(state.folder_of(home, model.trace)), model)
        commands = ("report", "report --all", "rm --older-than 30d", "matrix", "init")
        jobs = {f"`{words}`": partial(pipeline, *words.split()) for words in commands}
        return medians({**jobs, "Bare Python": partial(run, *BARE_PYTHON)}, 5)


def main(words: list[str]) -> None:
    def wanted(name: str) -> bool:
        return not words or any(word in name for word in words)

    rows = []
    for name in filter(wanted, PLAYS):
        rounds = [measure(PLAYS[name]) for _ in range(ROUNDS)]
        whole_s, alone_s, requests = map(statistics.median, zip(*rounds, strict=True))
        rows.append(
            [name, *(f"{s:.1f} s" for s in (whole_s, alone_s, whole_s - alone_s)), f"{requests:,.0f}"]
        )
    table(["Median", "In all", "The agent alone", "Outrider's share", "Forge requests"], rows)
    if wanted("traces"):
        usual, large = upkeep(100), upkeep(1000)
        heading = ["Median", "100 traces, 2,000 files", "1,000 traces, 20,000 files"]
        table(heading, ([name, ms(usual[name]), ms(large[name])] for name in usual))


if __name__ == "__main__":
    main(sys.argv[1:])
