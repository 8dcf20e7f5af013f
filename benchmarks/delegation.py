"""What the benchmarks of delegation share: streams made from the recordings, and the cost of a process tree."""

import contextlib
import json
import os
import re
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.common import run, scratch
from outrider.client import daemon_control
from outrider.host.paths import Home

CAPTURES = Path(__file__).resolve().parents[2] / "shared" / "data"
REPOSITORY = "https://github.com/example/calc"
MB = 1e6

_SDK = """
import json, sys, psutil
from cursor_sdk import Agent, CloudAgentOptions, CloudRepository
agent = Agent.create(model="composer-2.5", cloud=CloudAgentOptions(repos=[CloudRepository(url=sys.argv[1])]))
messages = 0
for message in agent.send("Go").stream():
    messages += 1
    if sys.argv[2] == "first" and message.type == "assistant":
        break
tree = [psutil.Process(), *psutil.Process().children(recursive=True)]
cpu_s = sum(sum(each.cpu_times()[:4]) for each in tree)
print(json.dumps([messages, cpu_s, sum(each.memory_info().rss for each in tree), __import__("time").time()]))
sys.stdout.flush()
for each in reversed(tree):
    each.kill()
"""


@contextlib.contextmanager
def workplace() -> Iterator[Path]:
    """A scratch home whose daemon is stopped at the end."""
    with scratch() as folder:
        try:
            yield folder
        finally:
            daemon_control.stop(Home.find())


def daemon() -> psutil.Process:
    return psutil.Process(daemon_control.running(Home.find())["pid"])


def cpu_s(process: psutil.Process) -> float:
    """With the children that it has waited for."""
    return sum(process.cpu_times()[:4])


def children_cpu_s() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def sdk(until: str) -> tuple[int, float, float, float]:
    """Cursor's SDK reading a run until its `first` text or its `end`: messages, CPU, memory and wall time."""
    import subprocess

    began = time.time()
    done = subprocess.run([sys.executable, "-c", _SDK, REPOSITORY, until], capture_output=True)
    if not done.stdout:
        raise RuntimeError(done.stderr.decode()[-2000:])
    messages, cpu, memory, ended = json.loads(done.stdout)
    return messages, cpu, memory, ended - began


def cloud_stream(path: Path, frames: int) -> Path:
    """The recorded tool-heavy run, over and over with fresh ids and calls, to at least that many frames."""
    recorded = (CAPTURES / "cloud/run_a_tool_heavy.sse").read_bytes().split(b"\n\n")[:-1]
    body, ending = b"".join(frame + b"\n\n" for frame in recorded[3:-3]), recorded[-3:]
    body = re.sub(
        rb"(?m)^id: \d{7}", b"id: @ROUND@", re.sub(rb"(toolu?_)(?=[0-9a-zA-Z-]{16})", rb"\1@ROUND@", body)
    )
    # No two calls are alike, so the guard has to judge each.
    body = re.sub(rb'("(?:command|pattern)":"[^"]*)', rb"\1 @ROUND@", body).replace(
        b'README.md"', b'@ROUND@.md"'
    )
    with path.open("wb") as file:
        for number in range(-(-frames // body.count(b"\n\n"))):
            file.write(body.replace(b"@ROUND@", b"%d" % (1_000_000 + number)))
        file.write(b"".join(frame.replace(b"id: 1", b"id: 9") + b"\n\n" for frame in ending))
    return path


def cli_stream(path: Path, size: int) -> Path:
    """The recordings made with partial output, as Outrider asks for it, over and over to that many bytes."""
    names = ("partial-create-without-force.jsonl", "partial-shell-rejected.jsonl", "partial-old-diff.jsonl")
    runs = [(CAPTURES / "cli/stream" / name).read_bytes().splitlines(keepends=True) for name in names]
    body = b"".join(line for lines in runs for line in lines[2:-1])
    path.write_bytes(runs[0][0] + body * (size // len(body)) + runs[0][-1])
    return path


def small_repository(path: Path) -> Path:
    run("git", "init", "-q", str(path))
    os.chdir(path)
    return path
