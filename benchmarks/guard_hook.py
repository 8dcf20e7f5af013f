"""The whole hook process, from spawn to exit, beside cc-safety-net. No command is ever run.

Needs npm. `--runs N` sets how many cloud runs stream during the last measurement; 0 leaves that out.
"""

import argparse
import os
import shlex
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import outrider
from benchmarks.common import OUTRIDER, medians, ms, run, table
from benchmarks.delegation import REPOSITORY, workplace
from benchmarks.guard_rules import PEER, TOOLS, TYPICAL, answer, payload
from outrider.client import daemon_control
from outrider.host import files
from outrider.host.cursor.hook_command import USER, hook_command
from outrider.host.paths import Home, private_folder
from outrider.testing import CursorService
from outrider.testing.script import timestamps

ROUNDS = 100
TAIL_ROUNDS = 500
FRAMES_PER_S = 10
LARGE = "const answer = compute(question);\n" * 30_000

_calls = count()


def hook(home: Home) -> list[str]:
    run(OUTRIDER, "guard", "install", env={"OUTRIDER_HOME": home.state})
    return shlex.split(hook_command(home, "preToolUse", USER))


def job(command: list[str], data: bytes, folder: str, says: bytes = b"allow") -> Callable[[], None]:
    """Each call has an id of its own, so that each is recorded."""

    def call() -> None:
        said = answer(
            command, b'{"tool_use_id":"%d","cursor_version":"3.21.18",%b' % (next(_calls), data[1:]), folder
        )
        assert says in said, said

    return call


def compare(served: list[str], alone: list[str], folder: str) -> None:
    peer = ["node", str(PEER), "hook", "--cursor"]
    cases = {
        "allowed command": (payload(folder, command=TYPICAL), b"allow"),
        "refused command": (payload(folder, command="git reset --hard"), b"deny"),
        "1 MB file write": (payload(folder, "Write", file_path="a.js", content=LARGE), b"allow"),
    }
    rows = []
    for case, (data, says) in cases.items():
        jobs = {
            "floor: `python -I -S`": job([sys.executable, "-I", "-S", "-c", "pass"], data, folder, b""),
            "Outrider": job(served, data, folder, says),
            "Outrider, daemon down": job(alone, data, folder, says),
            "cc-safety-net": job(peer, data, folder, says),
        }
        taken = medians(jobs, ROUNDS if case == "allowed command" else ROUNDS // 3)
        rows += ([case, name, ms(s), f"{taken['cc-safety-net'] / s:.1f}x"] for name, s in taken.items())
    table(["Payload", "Process", "Median", "Against the peer"], rows)


def tail(calls: list[Callable[[], None]]) -> list[str]:
    taken: list[list[float]] = [[] for _ in calls]
    for _ in range(TAIL_ROUNDS):
        for call, times in zip(calls, taken, strict=True):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
    return [
        ms(s) for times in taken for s in (statistics.median(times), statistics.quantiles(times, n=100)[-1])
    ]


def under_load(served: list[str], folder: str, runs: int) -> None:
    data = payload(folder, command=TYPICAL)
    calls = [job(served, data, folder), job([sys.executable, "-I", "-S", "-c", "pass"], data, folder, b"")]
    rows = [["idle", *tail(calls)]]
    with CursorService([timestamps(600 * FRAMES_PER_S, FRAMES_PER_S)]) as service:
        client = outrider.Client(env=os.environ | service.env)
        started = [client.start(f"Run {n}", repo=REPOSITORY, runtime="cloud") for n in range(runs)]
        rows.append([f"{runs} runs, {FRAMES_PER_S} frames a second each", *tail(calls)])
        assert all(each.status().status == "running" for each in started)
        daemon_control.stop(Home.find())
    table(["Daemon", "Median", "p99", "Floor, median", "Floor, p99"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    args = parser.parse_args()
    TOOLS.mkdir(parents=True, exist_ok=True)
    if not PEER.exists():
        run("npm", "install", "--prefix", str(TOOLS), "cc-safety-net@2.4.5")
    with workplace() as scratch, tempfile.TemporaryDirectory(dir=TOOLS) as folder:
        run("git", "init", "-q", f"{folder}/project")
        down = Home.find(Path(scratch, "down"))
        # While this lock is held, no hook starts that home's daemon.
        files.lock(os.path.join(private_folder(down.private), "waking"))
        alone, served = hook(down), hook(Home.find())
        run(OUTRIDER, "daemon", "start")
        compare(served, alone, folder)
        if args.runs:
            under_load(served, folder, args.runs)


if __name__ == "__main__":
    main()
