"""A git that hangs in a filter ends on `stop` and at a limit, and holds up nothing else."""

import os
import signal
import subprocess
from contextvars import copy_context
from pathlib import Path

import pytest

from outrider.frontends.cli import exit_codes
from outrider.host.git.command import Git
from outrider.host.git.stalled_commands import GitStalled, StallLimit
from outrider.testing import edit, hang, push, say, shell
from tests.runtime_fixtures import RIGS
from tests.support import CALC, OUTRIDER, cli, cli_json, git, is_alive, make_repo, until

# The same size, so that only the filter can tell git whether the file has changed.
CHANGED = CALC.replace("+", "-")


class Stall:
    """A filter that hangs once `switch` exists. It ignores TERM, and leaves a child in a session of its own."""

    def __init__(self, folder):
        self.switch = folder / "stall"
        self._pids = folder / "pids"
        self.command = f"sh {folder}/filter"
        (folder / "filter").write_text(
            f"test -e {self.switch} || exec cat\n"
            "trap '' TERM\n"
            f"($(command -v setsid) sleep 120 & echo $! >> {self._pids})\n"
            f"echo $$ >> {self._pids}\n"
            "exec sleep 120\n"
        )

    def install(self, repo, kind="clean"):
        (repo / ".git" / "info" / "attributes").write_text("*.py filter=stall\n")
        git(repo, "config", f"filter.stall.{kind}", self.command)

    def from_the_start(self, repo):
        self.install(repo)
        self.switch.touch()
        (repo / "calc.py").write_text(CHANGED)

    @property
    def steps(self):
        """The agent's, after which git hangs."""
        return [edit("calc.py", CHANGED), shell(f"touch {self.switch}"), say("Written.")]

    def alive(self):
        pids = self._pids.read_text().split() if self._pids.exists() else []
        return [int(pid) for pid in pids if is_alive(int(pid))]


@pytest.fixture
def stall(tmp_path):
    stall = Stall(tmp_path)
    yield stall
    for pid in stall.alive():
        os.kill(pid, signal.SIGKILL)


def test_stop_ends_the_opening_snapshot(agent, repo, client, stall):
    stall.from_the_start(repo)
    run = client.start("Go")
    until(stall.alive)
    assert run.stop().status == "cancelled"
    assert stall.alive() == []
    assert agent.prompts() == []


def test_the_wall_limit_ends_the_opening_snapshot(agent, repo, client, stall):
    stall.from_the_start(repo)
    assert client.start("Go", max_wall_s=1).wait(30).status == "timeout"
    assert stall.alive() == []


@pytest.mark.parametrize("runtime", ["cli", "acp"])
@pytest.mark.usefixtures("no_sandbox")
def test_stop_ends_the_closing_snapshot_and_says_so(request, runtime, repo, client, stall):
    rig = RIGS[runtime](request)
    stall.install(repo)
    rig.play(stall.steps)
    run = client.start("Go", **rig.options)
    until(stall.alive)
    result = run.stop()
    assert result.status == "cancelled"
    assert result.files is None
    assert "stood still" in "\n".join(result.notes)
    assert stall.alive() == []
    assert (repo / "calc.py").read_text() == CHANGED


@pytest.mark.usefixtures("no_sandbox")
def test_status_answers_while_git_hangs_and_the_wall_limit_still_holds(agent, repo, client, stall):
    stall.install(repo)
    agent.play([*stall.steps, hang()])
    run = client.start("Go", max_wall_s=8)
    until(stall.switch.exists)
    assert cli_json("status", "Go", timeout=20)["status"] == "running"
    assert run.wait(30).status == "timeout"
    assert stall.alive() == []


def test_the_next_daemon_ends_the_git_of_one_that_was_killed(agent, repo, client, stall):
    stall.from_the_start(repo)
    run = client.start("Go")
    until(stall.alive)
    daemon = cli_json("daemon", "status")["pid"]
    os.kill(daemon, signal.SIGKILL)
    until(lambda: not is_alive(daemon))
    assert run.stop().status == "cancelled"
    until(lambda: not stall.alive())


def add_with_stall_limit(repo, limit_s):
    """`git add`, as for a run that is being stopped."""

    def add():
        stall_limit = StallLimit()
        stall_limit.shorten(limit_s)
        stall_limit.use()
        Git(str(repo)).run("add", ".")

    (repo / ".git" / "info" / "attributes").write_text("*.slow filter=slow\n")
    copy_context().run(add)


def test_a_filter_that_prints_a_little_for_ever_is_ended(repo):
    git(repo, "config", "filter.slow.clean", "while echo; do sleep 0.1; done")
    (repo / "a.slow").write_text("new")
    with pytest.raises(GitStalled):
        add_with_stall_limit(repo, 0.5)


def test_a_git_that_is_slow_but_working_is_not_ended(repo):
    git(repo, "config", "filter.slow.clean", "sleep 0.3; cat")
    for number in range(10):
        (repo / f"{number}.slow").write_text(str(number))
    add_with_stall_limit(repo, 2)
    assert len(git(repo, "ls-files", "*.slow").splitlines()) == 10


def test_many_stalls_hold_up_no_other_run_and_not_the_daemon_s_exit(agent, repo, client, stall, tmp_path):
    agent.play([edit("new.txt", "new")])
    stalled = []
    for number in range(12):
        other = make_repo(tmp_path / f"other-{number}")
        stall.from_the_start(other)
        stalled.append(client.start("Stall", repo=other))
    assert client.start("Go").wait(40).status == "completed"
    assert "git" in stalled[0].status().waiting
    assert len(client.list()) == 13
    cli("daemon", "stop")
    assert stall.alive() == []


def test_stop_ends_the_fetch_of_a_cloud_run_s_branch(service, repo, client, stall, monkeypatch):
    git(repo, "config", "protocol.ssh.allow", "always")
    git(repo, "config", "ssh.variant", "simple")
    monkeypatch.setenv("GIT_SSH_COMMAND", f"test -e {stall.switch} || exit 1; {stall.command}")
    service.play([shell(f"touch {stall.switch}"), push("cursor/x")])
    run = client.start("Go", runtime="cloud", checks=["true"])
    until(stall.alive)
    assert run.stop().status == "cancelled"
    assert stall.alive() == []


def begin(*args, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen([OUTRIDER, *args], text=True, **pipes, **options)


def start_in_worktree(repo, stall, *options):
    stall.install(repo, "smudge")
    stall.switch.touch()
    running = begin("run", "Go", "--title", "Mine", "--worktree", *options)
    until(stall.alive)
    return running


def worktrees_of(repo):
    return git(repo, "worktree", "list").splitlines()[1:]


def test_stop_ends_the_making_of_a_worktree_and_a_follow_up_makes_it(agent, repo, stall):
    agent.play([edit("new.txt", "new")])
    running = start_in_worktree(repo, stall)
    assert cli_json("stop", "Mine", code=None)["status"] == "cancelled"
    running.communicate(timeout=30)
    assert running.returncode == exit_codes.CANCELLED
    assert stall.alive() == []
    assert worktrees_of(repo) == []
    stall.switch.unlink()
    worktree = cli_json("send", "Mine", "Go on")["worktree"]
    assert Path(worktree, "new.txt").exists()
    assert not (repo / "new.txt").exists()
    cli("apply", "Mine")
    assert (repo / "new.txt").exists()


def test_a_limit_ends_the_making_of_a_worktree_as_a_timeout(agent, repo, stall, client):
    running = start_in_worktree(repo, stall, "--max-wall", "1")
    silent = client.run("Silent", worktree=True, inactivity_timeout_s=1)
    assert "wall limit" in running.communicate(timeout=30)[0]
    assert running.returncode == exit_codes.TIMED_OUT
    assert client.session("Mine").status().status == "timeout"
    assert silent.status == "timeout"
    assert "inactivity limit" in silent.error
    assert stall.alive() == []
    assert worktrees_of(repo) == []
    assert agent.prompts() == []


def test_a_caller_who_leaves_ends_the_making_of_a_worktree(agent, repo, stall):
    running = start_in_worktree(repo, stall)
    running.kill()
    running.communicate()
    until(lambda: not stall.alive())
    until(lambda: worktrees_of(repo) == [])


@pytest.fixture
def stuck(agent, repo, client, stall, tmp_path):
    """A session "Stuck" in whose worktree git now hangs, and a session "Other" of another repository."""
    stall.install(repo)
    agent.play([say("Done.")])
    client.run("Other", repo=make_repo(tmp_path / "other"))
    Path(client.run("Stuck", worktree=True).worktree, "calc.py").write_text(CHANGED)
    stall.switch.touch()


def test_a_stalled_rm_gives_way_to_another_and_keeps_its_session(stuck, client, stall):
    removing = begin("rm", "Stuck", "--yes")
    until(stall.alive)
    cli("rm", "Other", "--yes", timeout=30)
    assert "stood still" in removing.communicate(timeout=30)[0]
    assert [each.session for each in client.list()] == ["Stuck"]
    cli("rm", "Stuck", "--yes", "--force", timeout=30)
    assert stall.alive() == []


def test_ctrl_c_ends_a_stalled_undo_and_changes_nothing(agent, repo, client, stall):
    stall.install(repo)
    agent.play([edit("calc.py", CHANGED)])
    client.run("Go")
    (repo / "calc.py").write_text(f"{CHANGED}# Mine.\n")
    stall.switch.touch()
    undoing = begin("undo", "Go")
    until(stall.alive)
    undoing.send_signal(signal.SIGINT)
    undoing.communicate(timeout=30)
    until(lambda: not stall.alive())
    assert (repo / "calc.py").read_text() == f"{CHANGED}# Mine.\n"


def test_gc_keeps_a_session_whose_git_stalls_and_removes_the_others(stuck, client, stall):
    assert cli_json("gc", "--older-than", "0s", "--yes", timeout=30)["kept"] == ["Stuck"]
    assert [each.session for each in client.list()] == ["Stuck"]
    assert stall.alive() == []


def test_a_stalled_apply_holds_up_no_gc_and_ends_on_stop(stuck, repo, stall):
    applying = begin("apply", "Stuck")
    until(stall.alive)
    cli("gc", "--older-than", "0s", "--yes", "--force", timeout=30)
    assert applying.poll() is None
    cli("stop", "Stuck", code=None)
    assert "stood still" in applying.communicate(timeout=30)[0]
    assert (repo / "calc.py").read_text() == CALC
    assert stall.alive() == []
