"""What rescue copies add to the whole hook process, beside a call that needs none. No command is ever run."""

import os
import shutil
import statistics
import tempfile
import time
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.common import medians, ms, run, table
from benchmarks.guard_hook import hook, job
from benchmarks.guard_rules import payload
from outrider.client import daemon_control
from outrider.guard.decide import judge_hook
from outrider.guard.hook_events import HookInput
from outrider.guard.rescue import make_copies
from outrider.host import files
from outrider.host.cursor.hook_command import USER
from outrider.host.paths import Home, private_folder

ROUNDS = 41
TRACKED_FILES = 5000
SOURCE = "const answer = compute(question);\n" * 300
_versions = count()


def make_project(project: Path) -> None:
    for number in range(TRACKED_FILES):
        file = project / f"src/{number // 100}/{number}.js"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"// {number}\n{SOURCE}")
    (project / ".gitignore").write_text("node_modules/\n")
    run("git", "init", "-q", cwd=project)
    run("git", "add", ".", cwd=project)
    run("git", "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qm", "Start", cwd=project)
    shutil.copytree(project / "src/0", project / "node_modules/package")
    (project / "drafts").mkdir()


def renew(project: Path) -> None:
    """New content each time, so that no copy is spared as one already made."""
    for name in ("edited.js", *(f"drafts/{number}.js" for number in range(100))):
        (project / name).write_text(f"// {next(_versions)}\n{SOURCE}")


def calls_in(folder: str) -> dict[str, bytes]:
    write = partial(payload, folder, "Write", content=SOURCE)
    return {
        "`ls`: nothing to copy": payload(folder, command="ls"),
        "write a new file: nothing to copy": write(file_path="new.js"),
        "edit a file that git has": write(file_path="src/0/0.js"),
        "edit an uncommitted 10 kB file": write(file_path="edited.js"),
        "`rm -rf node_modules`": payload(folder, command="rm -rf node_modules"),
        "`rm -rf` of 100 uncommitted files": payload(folder, command="rm -rf drafts"),
    }


def whole_process(command: list[str], project: Path) -> dict[str, float]:
    folder = str(project.parent)
    jobs = {name: job(command, data, folder) for name, data in calls_in(folder).items()}
    return medians(jobs, ROUNDS, before=lambda: renew(project))


def own_cpu(home: Home, project: Path, data: bytes) -> float:
    """The CPU time of the rescue alone, in a process that is already running, as the daemon is."""
    taken = []
    for _ in range(ROUNDS):
        renew(project)
        judged = judge_hook(
            home, HookInput("preToolUse", USER, time.time(), 1, str(project.parent), {}, data), list
        )
        start = time.process_time()
        if judged.needs_rescue:
            make_copies.before_verdict(judged)
        taken.append(time.process_time() - start)
    return statistics.median(taken)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HOME"] = scratch
        project = Path(scratch, "project")
        make_project(project)
        served, alone = (Home.find(f"{scratch}/{name}") for name in ("served", "alone"))
        hooks = [hook(served), hook(alone)]
        files.lock(f"{private_folder(alone.private)}/waking")  # So that no hook starts its daemon.
        daemon_control.start(served)
        try:
            up, down = (whole_process(command, project) for command in hooks)
        finally:
            daemon_control.stop(served)
        own = {name: own_cpu(alone, project, data) for name, data in calls_in(scratch).items()}
    rows = [[name, ms(up[name]), ms(down[name]), ms(own[name])] for name in up]
    table(["Call", "Whole hook", "With the daemon down", "CPU of the rescue"], rows)


if __name__ == "__main__":
    main()
