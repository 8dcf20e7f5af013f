"""Cloud runs as they happen: the time to the first event, the delay of each, the cost of quiet ones,
what each command adds on `cloud` and `local`, and the cost of idle workers.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.request import Request, urlopen

import outrider
from benchmarks import delegation
from benchmarks.common import OUTRIDER, big_repository, medians, ms, run, table
from benchmarks.delegation import MB, REPOSITORY, cpu_s, daemon, workplace
from outrider.client import daemon_control
from outrider.host.paths import Home
from outrider.testing import CursorAgent, CursorService, hang, say, timestamps

ROUNDS = 7
QUIET_S = 20
CLOUD = {"runtime": "cloud", "repo": REPOSITORY}

_FIRST = """
import outrider, sys, time
next(outrider.Client().start("Go", runtime="cloud", repo=sys.argv[1]).events(kind="content"))
print(time.time(), time.process_time(), flush=True)
sys.stdin.read()
"""


def first_event(*, cold: bool) -> tuple[float, float, float]:
    if cold:
        daemon_control.stop(Home.find())
    before, began = 0 if cold else cpu_s(daemon()), time.time()
    with subprocess.Popen(
        [sys.executable, "-c", _FIRST, REPOSITORY], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        ended, own_s = map(float, child.stdout.readline().split())
        tree = daemon(), delegation.psutil.Process(child.pid)
        cost = own_s + cpu_s(tree[0]) - before, sum(each.memory_info().rss for each in tree), ended - began
    with outrider.Client() as client:
        for live in client.list(status="running"):
            client.session(live.id).stop()
    return cost


def start_up(service: CursorService) -> None:
    service.play([say("Hello."), hang()])
    jobs = {
        "cursor-sdk": lambda: delegation.sdk("first")[1:],
        "Outrider, cold": lambda: first_event(cold=True),
        "Outrider, daemon up": lambda: first_event(cold=False),
    }
    rounds = [[job() for job in jobs.values()] for _ in range(ROUNDS)]
    rows = []
    for name, costs in zip(jobs, zip(*rounds, strict=True), strict=True):
        cpu, memory, wall = map(statistics.median, zip(*costs, strict=True))
        rows.append((name, ms(cpu), ms(wall), f"{memory / MB:.0f} MB"))
    table(("Process start to first event", "CPU", "Wall", "Memory"), rows)


def latency(service: CursorService) -> None:
    service.play([timestamps(1000, 50)])
    with outrider.Client() as client:
        events = client.start("Go", **CLOUD).events(kind="content")
        ours = [(time.time_ns() - int(stamp)) / 1e9 for event in events for stamp in event.text.split()]
    rows = [
        (name, ms(statistics.median(delays)), ms(statistics.quantiles(delays, n=100)[98]))
        for name, delays in (
            ("Outrider, stored and attached", ours),
            ("floor: the bare socket", bare_delays(service)),
        )
    ]
    table(("Server to client, 50 events a second", "Median", "p99"), rows)


def bare_delays(service: CursorService) -> list[float]:
    headers = {"Authorization": f"Bearer {service.key}", "Content-Type": "application/json"}
    create = Request(f"{service.url}/v1/agents", b'{"prompt": {"text": "Go"}}', headers)
    path = "{agentId}/runs/{id}/stream".format_map(json.load(urlopen(create))["run"])
    with urlopen(Request(f"{service.url}/v1/agents/{path}", headers=headers)) as stream:
        lines = (line for line in stream if line.startswith(b'data: {"text"'))
        return [(time.time_ns() - int(json.loads(line[6:])["text"])) / 1e9 for line in lines]


def quiet(service: CursorService) -> None:
    service.play([say("Hello."), hang()])
    daemon_control.stop(Home.find())
    rows, runs = [], []
    with outrider.Client() as client:
        for count in (200, 1000):
            runs += (client.start("Go", **CLOUD) for _ in range(count - len(runs)))
            for each in runs:
                next(each.events(kind="content"))
            rows.append((f"{count:,}", *at_rest()))
        assert len(client.list(status="running", limit=None)) == len(runs)
    table(("Quiet cloud runs", "Memory", "Threads", "Of a core"), rows)


def at_rest() -> tuple[str, str, str]:
    time.sleep(3)
    process = daemon()
    before = cpu_s(process)
    time.sleep(QUIET_S)
    share = (cpu_s(process) - before) / QUIET_S
    return f"{process.memory_info().rss / MB:.0f} MB", str(process.num_threads()), f"{share:.2%}"


def pushed_repository(name: str, files: int) -> Path:
    path = big_repository(Path.home() / name, files)
    run("git", "remote", "add", "origin", REPOSITORY, cwd=path)
    run("git", "update-ref", "refs/remotes/origin/main", "HEAD", cwd=path)
    return path


def commands(service: CursorService) -> None:
    """The stand-in answers at once, so all of this time is ours."""
    os.environ.update(CursorAgent(Path.home() / "bin").env)
    columns = {}
    for files, earlier in ((5_000, 10), (50_000, 100)):
        os.chdir(pushed_repository(str(files), files))
        for runtime in ("cloud", "local"):
            with outrider.Client() as client:
                columns[f"{runtime}, {files:,} files, {earlier} runs"] = timings(
                    service, client, runtime, earlier
                )
    names = next(iter(columns.values()))
    table(("", *columns), ([name, *(ms(each[name]) for each in columns.values())] for name in names))


def timings(service: CursorService, client: outrider.Client, runtime: str, earlier: int) -> dict[str, float]:
    service.play([say("Done.")])
    session = client.create_session(runtime=runtime)
    for _ in range(earlier):
        session.send("Go").wait()
    command = partial(run, OUTRIDER)
    turns: dict[str, Callable[[], object]] = {
        "floor: git status": partial(run, "git", "status", "--porcelain"),
        "Python: run": partial(client.run, "Go", runtime=runtime),
        "Python: send": lambda: session.send("Go").wait(),
        "Python: status": session.status,
    }
    typed = {
        "outrider run": partial(command, "run", "Go", "--runtime", runtime),
        "outrider send": partial(command, "send", session.id, "Go"),
        "outrider status": partial(command, "status", session.id),
    }
    # Apart, since the two callers' environments could differ, and that restarts a worker.
    taken = medians(turns, ROUNDS) | medians(typed, ROUNDS)
    service.play([say("Hello."), hang()])
    live = {"Python: stop": session.stop, "outrider stop": partial(command, "stop", session.id)}
    taken |= medians(live, ROUNDS, before=lambda: next(session.send("Go").events(kind="content")))
    next(session.send("Go").events(kind="content"))
    taken |= medians({"Python: steer": partial(session.send, "Go", steer=True)}, 1)
    service.play([])
    session.stop()
    return taken


def workers(service: CursorService) -> None:
    os.environ.update(CursorAgent(Path.home() / "bin").env)
    rows = []
    with outrider.Client() as client:
        for first, count in ((0, 1), (1, 10)):
            for number in range(first, count):
                client.run("Go", runtime="local", repo=(repo := pushed_repository(str(number), 100)))
            jobs = {
                words: partial(run, OUTRIDER, *words.split(), cwd=repo)
                for words in ("workers", "workers logs")
            }
            rows.append((str(count), *at_rest(), *map(ms, medians(jobs, ROUNDS).values())))
    run(OUTRIDER, "workers", "stop", "--all")
    table(("Idle workers", "Daemon's memory", "Threads", "Of a core", *jobs), rows)


def main() -> None:
    for measure in (start_up, latency, quiet, commands, workers):
        if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
            with (
                workplace() as folder,
                CursorService(creating_s=0, result_delay_s=0, cancel_delay_s=0) as service,
            ):
                os.chdir(folder)
                os.environ.update(service.env)
                measure(service)
            print()


if __name__ == "__main__":
    main()
