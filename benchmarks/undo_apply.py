"""`diff`, `undo`, `apply` and a new worktree on a 50,000-file repository, as whole commands, beside git."""

import itertools
import os
import shutil
from functools import partial

import outrider
from benchmarks.common import OUTRIDER, big_repository, medians, ms, run, source_file, table
from benchmarks.delegation import workplace
from outrider.testing import CursorAgent, edit


def main() -> None:
    with workplace() as folder, outrider.Client() as client:
        repo = big_repository(folder / "big")
        os.chdir(repo)
        source_file(repo, 5).write_text("# the user's own edit\n")
        names = [source_file(repo, number * 4001).relative_to(repo) for number in range(1, 11)]
        steps = [edit(name, (repo / name).read_text() + "more = 1\n") for name in names]
        os.environ.update(CursorAgent(folder / "bin", steps).env)
        client.run("Go", title="here")
        tree = client.run("Go", title="apart", worktree=True).worktree
        numbers = itertools.count()

        def more_work() -> None:
            for number in range(10):
                with source_file(type(repo)(tree), 7 + number * 3001).open("a") as file:
                    file.write(f"more = {next(numbers)}\n")

        jobs = {"git status": partial(run, "git", "status", "--porcelain")}
        jobs |= {
            f"outrider {words}": partial(run, OUTRIDER, *words.split())
            for words in ("diff here", "diff apart --all", "undo here")
        }
        run(OUTRIDER, "apply", "apart")
        times = medians(
            jobs | {"outrider apply apart": partial(run, OUTRIDER, "apply", "apart")}, 10, more_work
        )
        rows = [(name, ms(taken), f"{taken / times['git status']:.2f}x") for name, taken in times.items()]

        def clear() -> None:
            client.rm(*(each.id for each in client.list(status="created")))
            shutil.rmtree(folder / "plain", ignore_errors=True)
            run("git", "worktree", "prune")

        jobs = {
            "git worktree add": partial(
                run, "git", "worktree", "add", "-q", "--detach", str(folder / "plain")
            ),
            "outrider new --worktree": partial(run, OUTRIDER, "new", "--worktree"),
        }
        times = medians(jobs, 3, clear)
        rows += [
            (name, ms(taken), f"{taken / times['git worktree add']:.2f}x") for name, taken in times.items()
        ]
        table(("50,000 files, 10 changed", "Median", "Of git's"), rows)


if __name__ == "__main__":
    main()
