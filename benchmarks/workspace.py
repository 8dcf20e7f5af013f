"""A worktree that is ready for its tests, beside `git worktree add` and each installer.

The projects are installed from the registries first, so this needs the network. The timed installs use warm caches.
"""

import json
import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import outrider
from benchmarks.common import OUTRIDER, run, table
from benchmarks.delegation import workplace

ROUNDS = 3
UV = str(Path(sys.executable).with_name("uv"))
PNPM = str(Path(__file__).resolve().parents[1] / ".tools/pnpm/node_modules/.bin/pnpm")
NODE_PACKAGES = {
    "react": "18",
    "react-dom": "18",
    "@mui/material": "5",
    "@emotion/react": "11",
    "@emotion/styled": "11",
    "jest": "29",
    "webpack": "5",
    "eslint": "8",
    "typescript": "5",
}
PYTHON_PACKAGES = ["django", "pandas", "fastapi", "mypy", "pytest"]
PYPROJECT = (
    f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = {PYTHON_PACKAGES}\n'
)
NODE = {"package.json": json.dumps({"name": "app", "dependencies": NODE_PACKAGES})}
PYTHON = {"pyproject.toml": PYPROJECT, "requirements.txt": "\n".join(PYTHON_PACKAGES)}
PIP = f"{sys.executable} -m venv .venv && .venv/bin/pip install -r requirements.txt"
# Each installer's files, its first install, its install in a new worktree, and a command that needs that.
PROJECTS = {
    "npm ci": (NODE, "npm install", "npm ci --prefer-offline --no-audit", "node_modules/.bin/tsc -v"),
    "pnpm install": (NODE, f"{PNPM} install", f"{PNPM} install --offline", "node_modules/.bin/tsc -v"),
    "pip install": (PYTHON, PIP, PIP, ".venv/bin/pytest --version"),
    "uv sync": (
        PYTHON,
        f"{UV} sync -p {sys.executable}",
        f"{UV} sync --frozen --offline -p {sys.executable}",
        ".venv/bin/pytest --version",
    ),
}


def make_project(repo: Path, files: dict[str, str], install: str) -> int:
    """Returns how many files were installed."""
    repo.mkdir()
    for name, text in (files | {".gitignore": "node_modules/\n.venv/\n"}).items():
        (repo / name).write_text(text)
    run("sh", "-c", f"{install} && git init -q && git add -A && git commit -qm Start", cwd=repo)
    return sum(len(names) for parent, _, names in os.walk(repo) if "/.git" not in parent)


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def compare(client: outrider.Client, repo: Path, install: str, proof: str) -> list[float]:
    """The medians of the installer, of Outrider, and of a bare copy of the checkout."""
    plain = repo.with_name("plain")
    by_hand = f"git worktree add -q --detach {plain} && cd {plain} && {install}"
    rounds = []
    for _ in range(ROUNDS):
        theirs = seconds(lambda: run("sh", "-c", by_hand, cwd=repo))
        run("git", "worktree", "remove", "--force", str(plain), cwd=repo)
        ours = seconds(lambda: run(OUTRIDER, "new", "--worktree", cwd=repo))
        [session] = client.list()
        run("sh", "-c", proof, cwd=Path(session.worktree))
        client.rm(session.id)
        floor = seconds(lambda: run("cp", "-a", str(repo), str(plain)))
        shutil.rmtree(plain)
        rounds.append((theirs, ours, floor))
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    own_home = Path.home()
    rows = []
    with workplace() as folder, outrider.Client() as client:
        # The installers keep the registries that the user chose.
        for settings in (".npmrc", ".config/pip/pip.conf", ".config/uv/uv.toml"):
            if (own_home / settings).exists():
                (folder / settings).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(own_home / settings, folder / settings)
        client.list()
        for name in sys.argv[1:] or PROJECTS:
            files, first_install, install, proof = PROJECTS[name]
            repo = folder / name.split()[0]
            count = make_project(repo, files, first_install)
            theirs, ours, floor = compare(client, repo, install, proof)
            times = (f"{taken:.2f} s" for taken in (theirs, ours, floor))
            rows.append((f"`{name}`", f"{count:,}", *times, f"{theirs / ours:.1f}x"))
    table(
        ("Installer", "Files", "`git worktree add` and it", "`outrider new --worktree`", "`cp -a`", "Sooner"),
        rows,
    )


if __name__ == "__main__":
    main()
