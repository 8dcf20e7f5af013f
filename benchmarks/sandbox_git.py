"""What git's part of the sandbox costs among 50,000 files and 10,000 refs, against `git status`."""

import os
import statistics
import time
from pathlib import Path

from benchmarks.common import big_repository, medians, ms, run, scratch, table
from outrider.host.paths import Home, private_folder
from outrider.host.sandbox import git
from outrider.host.sandbox.policy import FILES, WRITE, Mount, Policy

REFS = 10_000
ROUNDS = 7


class Rounds:
    """Prepares a view, lets git work in its private folder, and finishes."""

    def __init__(self, repository: Path) -> None:
        self._repository = repository
        self._home = Home.find()
        self.seconds: dict[str, list[float]] = {}

    def measure(self, name: str, *command: str) -> None:
        top = str(self._repository)
        folder = os.path.join(self._home.runs, os.urandom(4).hex())
        policy = Policy(FILES, [Mount(top, WRITE)], shared=private_folder(self._home.state))
        began = time.perf_counter()
        git.prepare(policy, top, folder)
        prepared = time.perf_counter()
        if command:
            private = next(mount.source for mount in policy.mounts if mount.path == f"{top}/.git")
            Path(private, "objects/info/alternates").write_text(
                f"{top}/.git/objects\n"
            )  # Nothing is mounted here.
            (self._repository / "new.txt").write_text(folder)
            run(*command, cwd=self._repository, env=os.environ | {"GIT_DIR": private})
        ending = time.perf_counter()
        git.finish(self._home, folder)
        self.seconds.setdefault("prepare", []).append(prepared - began)
        self.seconds.setdefault(name, []).append(time.perf_counter() - ending)


def row(name: str, repository: Path) -> tuple[str, ...]:
    rounds = Rounds(repository)
    for _ in range(ROUNDS):
        rounds.measure("nothing")
        rounds.measure("index", "git", "update-index", "--force-write-index")
        rounds.measure("commit", "sh", "-c", "git add new.txt && git commit -qm New")
    status = medians({"status": lambda: run("git", "status", cwd=repository)}, ROUNDS)["status"]
    return name, ms(status), *(ms(statistics.median(times)) for times in rounds.seconds.values())


def main() -> None:
    with scratch() as folder:
        rows = [row("100 files", big_repository(folder / "small", files=100))]
        large = big_repository(folder / "large")
        making = f"seq {REFS} | sed 's|.*|create refs/remotes/origin/b& HEAD|' | git update-ref --stdin"
        run("sh", "-c", making, cwd=large)
        rows.append(row("50,000 files, 10,000 loose refs", large))
        run("git", "pack-refs", "--all", cwd=large)
        rows.append(row("50,000 files, 10,000 packed refs", large))
    table(
        ("", "`git status`", "Prepare", "Finish: no git", "after a refreshed index", "after a commit"), rows
    )


if __name__ == "__main__":
    main()
