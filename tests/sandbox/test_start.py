"""Starting a program inside, and ending it."""

import os
import subprocess
import sys

import psutil
import pytest

from outrider.host.paths import Home
from outrider.host.process import caller, run_marks
from outrider.host.process.terminate import end_marked, marked
from outrider.host.sandbox.build import policy_for
from outrider.host.sandbox.policy import Policy
from outrider.host.sandbox.start import Sandboxed
from tests.sandbox.machine import only_on_linux, require_sandbox


@pytest.fixture
def policy(repo, tmp_path):
    """As a keeper gets it."""
    require_sandbox()
    built = policy_for(Home.find(), "files", str(repo), os.environ, folder=str(tmp_path / "own"))
    return Policy.from_json(built.to_json())


@pytest.fixture
def mark():
    mark = os.urandom(8).hex()
    yield mark
    end_marked(mark, grace_s=0)


def start(policy, code, mark, **variables):
    env = {**os.environ, "OUTRIDER_RUN": mark, **variables}
    return Sandboxed(policy, ["sh", "-c", code], env, cwd=policy.workspace, stdout=subprocess.PIPE)


def test_a_program_and_its_child_have_time_to_save(policy, repo, mark):
    child = "trap 'sleep 0.4; touch child-saved; exit' TERM; echo ready; sleep 60 & wait"
    code = f"trap 'sleep 0.2; touch saved; exit 3' TERM; sh -c \"{child}\" & wait"
    with start(policy, code, mark) as sandboxed:
        sandboxed.process.stdout.readline()
        end_marked(mark, group=sandboxed.process.pid, grace_s=30)
    assert sandboxed.process.returncode == 3
    assert sorted(os.listdir(repo)) == [".git", "calc.py", "child-saved", "saved"]


@only_on_linux
def test_a_process_that_sheds_its_mark_and_ignores_term_is_ended(policy, mark):
    code = "env -i setsid sh -c 'trap \"\" TERM; echo ready; sleep 60' &"
    with start(policy, code, mark) as sandboxed:
        sandboxed.process.stdout.readline()
        end_marked(mark, grace_s=0.1)
        assert sandboxed.process.stdout.read() == b""
    assert marked(mark) == set()


@only_on_linux
def test_every_process_is_stamped_and_no_secret_is_in_argv(policy, mark):
    with start(policy, "echo ready; sleep 60", mark, SOME_KEY="planted") as sandboxed:
        sandboxed.process.stdout.readline()
        top = psutil.Process(sandboxed.process.pid)
        stamps = [run_marks.is_stamped(process.pid, mark) for process in top.children(recursive=True)]
        words = top.cmdline()
        end_marked(mark)
    assert set(stamps) == {True}
    assert "planted" not in " ".join(words)


def test_the_callers_umask_and_limits_hold(policy, mark, monkeypatch):
    theirs = caller.Caller(os.environ, 0o027, {"nofile": (321, 400)})
    monkeypatch.setattr(caller, "current", lambda: theirs)
    with start(policy, "umask; ulimit -n", mark) as sandboxed:
        assert sandboxed.process.stdout.read().split() == [b"0027", b"321"]


def test_a_missing_program_raises_as_with_popen(policy):
    with pytest.raises(FileNotFoundError):
        Sandboxed(policy, ["no-such-program"], os.environ, cwd=policy.workspace)


def test_starting_loads_no_heavy_module():
    code = "import sys, outrider.host.sandbox.start; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"msgspec", "asyncio", "psutil"}.isdisjoint(loaded)
