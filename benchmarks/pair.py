"""`outrider pair` against cursor-pair's methods, which the tests' stand-in plays, and against bare Python."""

import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks.common import BARE_PYTHON, OUTRIDER, big_repository, medians, ms, run, scratch, table
from benchmarks.snapshots import edit
from outrider.pair.channel import Channel
from outrider.pair.inbox import Inbox

OURS = (OUTRIDER, "pair")
STAND_IN = (sys.executable, str(Path(__file__).parents[1] / "tests" / "pair" / "fake_cursor_pair.py"))
CHANNEL = ".cursor-pair/1"
LISTEN = ("listen", CHANNEL, "--as", "cursor")
Row = tuple[str, str, str, str]


def delivery(project: Path) -> list[Row]:
    """From just before a message is appended, until a waiting listener has printed it, and has exited."""
    inbox, chance = Inbox(Channel(str(project / CHANNEL)), "cursor"), random.Random(1)
    times: dict[tuple[str, ...], list[tuple[float, float]]] = {OURS: [], STAND_IN: []}
    for _ in range(15):
        for tool, taken in times.items():
            with subprocess.Popen([*tool, *LISTEN], cwd=project, stdout=subprocess.PIPE) as listener:
                time.sleep(0.4 + chance.random() * 0.3)
                start = time.perf_counter()
                inbox.append("chat", "hello")
                assert b"hello" in listener.stdout.readline()
                printed = time.perf_counter() - start
            taken.append((printed, time.perf_counter() - start))
    ours, theirs = ([statistics.median(column) for column in zip(*t, strict=True)] for t in times.values())
    return [
        (f"`listen` has {what}", ms(mine), f"{ms(polled)}, polling", f"{polled / mine:.0f}x faster")
        for what, mine, polled in zip(("printed a message", "exited"), ours, theirs, strict=True)
    ]


def idling(project: Path, seconds: float = 5) -> Row:
    with subprocess.Popen([*OURS, *LISTEN], cwd=project) as listener:
        time.sleep(1)
        before = sum(psutil.Process(listener.pid).cpu_times()[:2])
        time.sleep(seconds)
        used = sum(psutil.Process(listener.pid).cpu_times()[:2]) - before
        listener.kill()
    return (f"CPU of `listen` in {seconds} s of waiting", f"{used:.2f} s", "", "")


def sending(project: Path) -> list[Row]:
    def send(*words: str) -> bytes:
        return run(*OURS, "send", CHANNEL, "--as", "cursor", *words, cwd=project)

    (project / os.fsdecode(run(*OURS, "draft", CHANNEL, "new.py", cwd=project).strip())).write_text("new\n")
    run(*OURS, "send-diff", CHANNEL, cwd=project)
    jobs = {
        "bare": lambda: run(*BARE_PYTHON),
        "`send`": lambda: send("--text", "hello"),
        "`send` of an ack, checked": lambda: send("--type", "ack"),
    }
    times = medians(jobs, 41)
    bare = times.pop("bare")
    return [(name, ms(t), f"{ms(bare)}, `python -c pass`", f"{t / bare:.1f}x") for name, t in times.items()]


def changes(project: Path) -> Row:
    def ask(tool: tuple[str, ...], role: str) -> None:
        assert b"+edit" in run(*tool, "changes", CHANNEL, "--as", role, cwd=project)

    jobs = {"ours": lambda: ask(OURS, "external"), "theirs": lambda: ask(STAND_IN, "cursor")}
    ours, theirs = medians(jobs, 15, before=lambda: edit(project)).values()
    return ("`changes`, 50,000 files", ms(ours), f"{ms(theirs)}, empty index", f"{theirs / ours:.1f}x faster")


def drafting(scratch_folder: Path, files: int, earlier: int) -> list[Row]:
    """A step that edits this many modules of Python's own library, after `earlier` steps of three."""
    modules = sorted(Path(os.__file__).parent.glob("[a-z]*.py"))[:files]
    names, chance = [module.name for module in modules], random.Random(1)
    # Each tool has a project of its own, where the other's edits cannot be taken for the user's.
    projects = {OURS: scratch_folder / "ours", STAND_IN: scratch_folder / "theirs"}
    for tool, project in projects.items():
        project.mkdir(parents=True)
        for module in modules:
            shutil.copy(module, project)
        run("git", "init", "-q", cwd=project)
        run(*tool, "new", cwd=project)

    def step(tool: tuple[str, ...], names: list[str]) -> dict[str, float]:
        times, project = {}, projects[tool]

        def timed(command: str, *words: str) -> bytes:
            start = time.perf_counter()
            output = run(*tool, command, CHANNEL, *words, cwd=project)
            times[command] = time.perf_counter() - start
            return output

        for copy in timed("draft", *names).decode().split():
            lines = (project / copy).read_text().split("\n")
            for _ in range(3):
                lines[chance.randrange(len(lines))] = f"edited = {chance.random()}"
            (project / copy).write_text("\n".join(lines))
        timed("send-diff")
        folder = Channel(str(project / CHANNEL))
        *_, diff = Inbox(folder, "cursor").messages("diff")
        subprocess.run(["git", "apply"], cwd=project, input=diff.patch.encode(), check=True)
        Inbox(folder, "external").append("ack", ref=diff.seq)
        timed("changes", "--as", "external")
        return times

    for _ in range(earlier):
        step(OURS, chance.sample(names, 3))
    rounds = [(step(OURS, names), step(STAND_IN, names)) for _ in range(9)]
    rows = []
    for command in rounds[0][0]:
        ours, theirs = (statistics.median(each[side][command] for each in rounds) for side in (0, 1))
        label = f"`{command}`, {files} files, after {earlier} diffs"
        rows.append((label, ms(ours), f"{ms(theirs)}, the stand-in", f"{ours / theirs:.1f}x its time"))
    return rows


def main() -> None:
    with scratch() as folder:
        project = big_repository(folder / "project")
        run(*OURS, "new", cwd=project)
        rows = [*delivery(project), idling(project), changes(project), *sending(project)]
        rows += [*drafting(folder / "usual", 3, 10), *drafting(folder / "large", 30, 100)]
    table(("Median", "Outrider", "Compared with", "Ratio"), rows)


if __name__ == "__main__":
    main()
