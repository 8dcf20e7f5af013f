"""From socket or pipe to the store: the CPU of all our processes, from a cold start, beside Cursor's SDK."""

import os
import statistics
import sys
from pathlib import Path

from benchmarks import delegation
from benchmarks.common import OUTRIDER, run, table
from benchmarks.delegation import MB, REPOSITORY, children_cpu_s, cpu_s, daemon, workplace
from outrider.client import daemon_control
from outrider.host.paths import Home
from outrider.testing import CursorAgent, CursorService, replay

ROUNDS = 3

# Reads the stream and decodes each frame; stores nothing.
_FLOOR = """
import http.client, json, os, msgspec
address = http.client.HTTPConnection(os.environ["CURSOR_BACKEND_URL"][7:])
headers = {"Authorization": "Bearer " + os.environ["CURSOR_API_KEY"], "Content-Type": "application/json"}
address.request("POST", "/v1/agents", '{"prompt": {"text": "Go"}}', headers)
run = json.load(address.getresponse())["run"]
address.request("GET", f"/v1/agents/{run['agentId']}/runs/{run['id']}/stream", headers=headers)
reply, rest = address.getresponse(), b""
while chunk := reply.read1(1 << 18):
    *frames, rest = (rest + chunk).split(b"\\n\\n")
    for frame in frames:
        msgspec.json.decode(frame.partition(b"data: ")[2])
"""


def child_cost(*command: str) -> float:
    before = children_cpu_s()
    run(*command)
    return children_cpu_s() - before


def outrider_cost(*options: str) -> float:
    daemon_control.stop(Home.find())
    return child_cost(OUTRIDER, "run", "Go", "--json", *options) + cpu_s(daemon())


def cloud(folder: Path, frames: int) -> tuple[list[list[str]], int]:
    path = delegation.cloud_stream(folder / "stream.sse", frames)
    size, rows = path.stat().st_size, []
    jobs = {
        "Outrider, stored": lambda: outrider_cost("--runtime", "cloud", "--repo", REPOSITORY),
        "floor: read and decode": lambda: child_cost(sys.executable, "-c", _FLOOR),
    }
    if frames <= 100_000:
        jobs["cursor-sdk, not stored"] = lambda: delegation.sdk("end")[1]
    costs: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(ROUNDS):
        with CursorService([replay(path)]) as service:
            os.environ.update(service.env)
            for name, job in jobs.items():
                costs[name].append(job())
    for name, taken in costs.items():
        cost = statistics.median(taken)
        rows.append(
            [
                f"cloud, {frames:,} frames",
                name,
                f"{cost:.2f} s",
                f"{frames / cost:,.0f}",
                f"{size / MB / cost:.0f}",
            ]
        )
    return rows, size


def cli(folder: Path, size: int) -> list[str]:
    """The stand-in only copies bytes, and its CPU is counted against us. It runs no hooks, so calls are observed."""
    path = delegation.cli_stream(folder / "stream.jsonl", size)
    os.environ.update(CursorAgent(folder / "bin", [replay(path)], verbatim=True).env)
    cost = statistics.median(outrider_cost("--unguarded") for _ in range(ROUNDS))
    lines = path.read_bytes().count(b"\n")
    return [
        f"cli, {size / MB:.0f} MB",
        "Outrider, stored",
        f"{cost:.2f} s",
        f"{lines / cost:,.0f}",
        f"{size / MB / cost:.0f}",
    ]


def main() -> None:
    rows = []
    for frames in map(int, sys.argv[1:] or (100_000, 1_000_000)):
        with workplace() as folder:
            delegation.small_repository(folder / "calc")
            measured, size = cloud(folder, frames)
            rows += *measured, cli(folder, size)
    table(("Stream", "Reader", "CPU", "Frames per CPU second", "MB per CPU second"), rows)


if __name__ == "__main__":
    main()
