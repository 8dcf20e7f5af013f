"""A real sandbox around a folder, with git's part prepared."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from outrider.host.git import worktrees
from outrider.host.paths import Home
from outrider.host.sandbox import git as sandbox_git
from outrider.host.sandbox import probe
from outrider.host.sandbox.build import policy_for
from outrider.host.sandbox.policy import FILES
from outrider.host.sandbox.start import Sandboxed
from tests.support import make_repo


class Sandbox:
    def __init__(self, top, place, **options):
        self.top = top
        self.home = Home.find()
        self.folder = str(place / "git")
        writable = not options.get("read_only")
        self.policy = policy_for(
            self.home, FILES, str(top), os.environ, folder=str(place / "private"), writable=writable
        )
        sandbox_git.prepare(self.policy, str(top), self.folder, **options)

    def attempt(self, script):
        """Run a shell script inside, which stops at its first failure."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
        with Sandboxed(self.policy, ["sh", "-ec", script], os.environ, cwd=str(self.top), **pipes) as inside:
            output = inside.process.communicate()[0].decode()
        return subprocess.CompletedProcess(script, inside.process.returncode, output)

    def run(self, script):
        done = self.attempt(script)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def finish(self):
        """End it, delete its folder as a run does, and return the notes as one text."""
        notes = sandbox_git.finish(self.home, self.folder)
        shutil.rmtree(self.folder)
        return "\n".join(notes)


@pytest.fixture
def enter(home, tmp_path_factory):
    """Give a function that makes a sandbox around a folder."""

    def make(top, **options):
        if obstacle := probe.machine(Home.find(), os.environ, str(top)).obstacle:
            pytest.skip(obstacle.cause)
        return Sandbox(top, home / "outrider/runs" / os.urandom(4).hex(), **options)

    return make


@pytest.fixture
def checkout(tmp_path):
    """A checkout of the user's, with calc.py."""
    return make_repo(tmp_path / "project")


@pytest.fixture
def worktree(checkout, home):
    """A worktree of ours."""
    return Path(worktrees.at_commit(str(checkout), str(home / "outrider/worktrees/one"), None))


@pytest.fixture
def shell():
    """Give a function that runs a script outside, as the user."""

    def run(folder, script):
        done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
