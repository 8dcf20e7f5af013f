"""Entering the sandbox, beside Codex's and Anthropic's, and a real test suite inside and outside.

    python -m benchmarks.sandbox [entering] [suite] [empty-run]

The peers come from npm, into .tools/sandboxes. srt needs socat and ripgrep. The suite is that of more-itertools,
from PyPI. The sandbox shows your real toolchains and caches, since each is a mount that takes time.
"""

import json
import os
import subprocess
import sys
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.common import OUTRIDER, medians, ms, run, scratch, table
from outrider.client import daemon_control
from outrider.host.paths import Home
from outrider.host.sandbox.build import policy_for
from outrider.host.sandbox.policy import Policy
from outrider.host.sandbox.start import Sandboxed
from outrider.testing import CursorAgent

PEERS = ("@openai/codex@0.177.4", "@anthropic-ai/sandbox-runtime@0.0.78")
PEERS_FOLDER = Path(__file__).parents[1] / ".tools" / "sandboxes"
SUITE = "more-itertools==10.5.0"
USERS_ENV = dict(os.environ)

Launcher = Callable[[list[str]], int]


def outside(before: list[str], workspace: Path, argv: list[str]) -> int:
    quiet = subprocess.DEVNULL
    done = subprocess.run([*before, *argv], cwd=workspace, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet)
    return done.returncode


def inside(policy: Policy | None, workspace: Path, argv: list[str]) -> int:
    """As a keeper does it, until the output has ended and the sandbox is given back."""
    quiet = subprocess.DEVNULL
    with Sandboxed(
        policy, argv, USERS_ENV, cwd=str(workspace), stdin=quiet, stdout=subprocess.PIPE, stderr=quiet
    ) as sandboxed:
        sandboxed.process.communicate()
    return sandboxed.process.returncode


def build(level: str, workspace: Path, env: dict[str, str]) -> Policy:
    home = Home.find()
    return policy_for(home, level, str(workspace), env, folder=os.path.join(home.state, "private"))


def peers(folder: Path, workspace: Path) -> dict[str, Launcher]:
    if not PEERS_FOLDER.exists():
        run("npm", "install", "--prefix", str(PEERS_FOLDER), *PEERS, env=USERS_ENV)
    codex = next(PEERS_FOLDER.glob("node_modules/@openai/codex-*/vendor/*/bin/codex"))
    srt = PEERS_FOLDER / "node_modules/.bin/srt"
    settings = {
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
    }
    (folder / "srt.json").write_text(json.dumps(settings))
    return {
        "codex sandbox": partial(outside, [str(codex), "sandbox", "-P", ":workspace", "--"], workspace),
        "srt": partial(outside, [str(srt), "--settings", str(folder / "srt.json"), "--"], workspace),
    }


def entering(folder: Path) -> None:
    workspace = folder / "project"
    run("git", "init", "-q", str(workspace))
    policy = build("files", workspace, USERS_ENV)
    sandboxes: dict[str, Launcher] = {
        "files, from a keeper": partial(inside, policy, workspace),
        "files, with an empty home": partial(inside, build("files", workspace, dict(os.environ)), workspace),
        "strict, from a keeper": partial(inside, build("strict", workspace, USERS_ENV), workspace),
        "outrider sandbox run": partial(outside, [OUTRIDER, "sandbox", "run", "--"], workspace),
        **peers(folder, workspace),
    }
    namespace = os.readlink("/proc/self/ns/mnt")
    proof = f"touch made && [ \"$(readlink /proc/self/ns/mnt)\" != '{namespace}' ]"
    (workspace / "proof.sh").write_text(proof)
    for name, launcher in sandboxes.items():
        assert launcher(["sh", "proof.sh"]) == 0, f"{name} made no sandbox"
    jobs: dict[str, Callable[[], object]] = {
        "no sandbox": partial(inside, None, workspace, ["true"]),
        **{name: partial(launcher, ["true"]) for name, launcher in sandboxes.items()},
        "building a policy": partial(build, "files", workspace, USERS_ENV),
    }
    times = medians(jobs, rounds=15)
    rows = [
        (name, ms(taken), f"{taken / times['codex sandbox']:.2f}", f"{taken / times['srt']:.2f}")
        for name, taken in times.items()
    ]
    table(("Running `true`", "Median", "Of Codex's", "Of srt's"), rows)
    print(f"{len(policy.in_order())} mounts")


def suite(folder: Path) -> None:
    download = ("pip", "download", "--quiet", "--no-deps", "--no-binary", "more-itertools", SUITE)
    run(sys.executable, "-m", *download, cwd=folder, env=USERS_ENV)
    with tarfile.open(next(folder.glob("more*.tar.gz"))) as archive:
        archive.extractall(folder / "suite", filter="data")
    workspace = next((folder / "suite").iterdir())
    tests = [sys.executable, "-m", "pytest", "-q", "tests/test_more.py"]

    def run_tests(policy: Policy | None) -> None:
        assert inside(policy, workspace, tests) == 0

    policy = build("files", workspace, USERS_ENV)
    times = medians({"outside": partial(run_tests, None), "inside": partial(run_tests, policy)}, rounds=3)
    rows = [(name, ms(taken), f"{taken / times['outside']:.3f}") for name, taken in times.items()]
    table((SUITE, "Median", "Of outside"), rows)


def empty_run(folder: Path) -> None:
    """`outrider run` with a live daemon, and an agent that only says "Done."."""
    workspace = folder / "project"
    run("git", "init", "-q", str(workspace))
    run("git", "commit", "-q", "--allow-empty", "-m", "Begin", cwd=workspace)
    os.environ.update(CursorAgent(folder / "bin").env)

    def run_at(level: str) -> None:
        result = json.loads(run(OUTRIDER, "run", "Nothing", "--json", "--sandbox", level, cwd=workspace))
        assert result["sandbox"] == level

    try:
        times = medians({level: partial(run_at, level) for level in ("off", "files", "strict")}, rounds=15)
    finally:
        daemon_control.stop(Home.find())
    rows = [(level, ms(taken), f"{taken / times['off']:.2f}") for level, taken in times.items()]
    table(("An empty run", "Median", "Of `off`"), rows)


def main() -> None:
    parts = {"entering": entering, "suite": suite, "empty-run": empty_run}
    for name in sys.argv[1:] or parts:
        with scratch() as folder:
            parts[name](folder)


if __name__ == "__main__":
    main()
