"""A snapshot of a 50,000-file repository with a few edits, against `git status`; and one of a large untracked file."""

import os
import random
import shutil
import time
import tracemalloc
from pathlib import Path

from benchmarks.common import big_repository, medians, ms, run, scratch, source_file, table
from outrider.core.limits import MIB
from outrider.host.paths import Home
from outrider.host.snapshots.session_snapshots import Snapshots

LARGE_MIB = 150


def edit(repository: Path) -> None:
    for path in (*(source_file(repository, number) for number in (5, 20_000, 44_444)), repository / "new.py"):
        with path.open("a") as file:
            file.write(f"edit = '{os.urandom(4).hex()}'\n")


def snapshots_of(repository: Path, session: str) -> Snapshots:
    home = Home.find()
    return Snapshots(str(repository), os.path.join(home.sessions, session, "snapshots"), home)


def against_status(repository: Path, name: str) -> tuple[str, ...]:
    snapshots = snapshots_of(repository, name)
    opening = snapshots.take()
    jobs = {
        "status": lambda: run("git", "status", cwd=repository),
        "opening": snapshots.take,
        "closing": lambda: snapshots.take(opening),
    }
    times = medians(jobs, 11, before=lambda: edit(repository))
    ratios = (f"{ms(times[job])}, {times[job] / times['status']:.2f}x" for job in ("opening", "closing"))
    return name, ms(times["status"]), *ratios


def many_files(folder: Path) -> None:
    repository = big_repository(folder / "many")
    rows = [against_status(repository, "Plain")]
    (repository / ".gitattributes").write_text("* text=auto\n")
    rows.append(against_status(repository, "With `* text=auto`"))
    (repository / ".gitattributes").unlink()
    (repository / ".gitignore").write_text("data/\n")
    (repository / "data").mkdir()
    for number in range(5000):
        (repository / "data" / f"{number}.csv").write_text(f"{number}\n" * 200)
    rows.append(against_status(repository, "With 5,000 ignored files"))
    table(("50,000 files, 4 edited", "`git status`", "Opening snapshot", "Closing snapshot"), rows)


def large_file(folder: Path) -> None:
    repository = big_repository(folder / "large", files=100)
    rows = []

    def stored() -> int:
        return sum(path.stat().st_size for path in Path(Home.find().contents).rglob("*"))

    def measure(name: str) -> None:
        before, started = stored(), time.perf_counter()
        tracemalloc.start()
        snapshots_of(repository, name).take()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        taken = time.perf_counter() - started
        rows.append((name, ms(taken), f"{(stored() - before) / MIB:.1f} MiB", f"{peak / MIB:.1f} MiB"))

    measure("Without it")
    (repository / "large.bin").write_bytes(random.Random(1).randbytes(LARGE_MIB * MIB))
    started = time.perf_counter()
    shutil.copy(repository / "large.bin", folder / "copy.bin")
    rows.append(("Copying it", ms(time.perf_counter() - started), f"{LARGE_MIB:.1f} MiB", ""))
    measure("First session")
    measure("Next session")
    table((f"An untracked file of {LARGE_MIB} MiB", "Time", "Stored", "Peak of Python's memory"), rows)


def main() -> None:
    with scratch() as folder:
        many_files(folder)
        large_file(folder)


if __name__ == "__main__":
    main()
