"""A git that hangs in a filter ends on `stop` and at a limit, and holds up nothing else."""

import os
import signal
import subprocess

import pytest

from outrider.testing import edit, hang, push, say, shell
from tests.rigs import RIGS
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
def test_stop_ends_the_closing_snapshot_and_says_so(request, runtime, repo, client, stall):
    rig = RIGS[runtime](request)
    stall.install(repo)
    rig.play(stall.steps)
    run = client.start("Go", **rig.options)
    until(stall.alive)
    result = run.stop()
    assert result.status == "cancelled"
    assert result.files is None
    assert any("stood still" in note for note in result.notes)
    assert stall.alive() == []
    assert (repo / "calc.py").read_text() == CHANGED


def test_status_answers_while_git_hangs_and_the_wall_limit_still_holds(agent, repo, client, stall):
    stall.install(repo)
    agent.play([*stall.steps, hang()])
    run = client.start("Go", max_wall_s=6)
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


def test_stop_ends_a_filter_that_prints_a_little_for_ever(agent, repo, client, tmp_path):
    git(repo, "config", "filter.drip.clean", f"touch {tmp_path}/dripping; while echo; do sleep 0.5; done")
    agent.play([edit("calc.py", CHANGED), shell("echo '*.py filter=drip' > .git/info/attributes")])
    run = client.start("Go", unguarded=True)
    until((tmp_path / "dripping").exists)
    assert run.stop(60).status == "cancelled"


def test_a_stopped_run_gets_its_snapshot_from_a_git_that_is_slow_but_working(agent, repo, client):
    names = [f"{number}.slow" for number in range(7)]
    for name in names:
        (repo / name).write_text("old")
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "More")
    slow_down = "echo '*.slow filter=slow' > .git/info/attributes"
    git(repo, "config", "filter.slow.clean", "sleep 0.8; cat")
    agent.play([*(edit(name, "new") for name in names), shell(slow_down), hang()])
    run = client.start("Go", unguarded=True)
    until((repo / ".git" / "info" / "attributes").exists)
    result = run.stop(60)
    assert result.status == "cancelled"
    assert [file["path"] for file in result.files] == names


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


def start_in_worktree(repo, stall, *options):
    stall.install(repo, "smudge")
    stall.switch.touch()
    command = [OUTRIDER, "run", "Go", "--title", "Mine", "--worktree", *options]
    running = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    until(stall.alive)
    return running


def test_stop_ends_the_making_of_a_worktree(agent, repo, stall):
    running = start_in_worktree(repo, stall)
    assert cli_json("stop", "Mine", code=None)["status"] == "cancelled"
    assert stall.alive() == []
    assert "stopped" in running.communicate(timeout=30)[0]
    assert len(git(repo, "worktree", "list").splitlines()) == 1


def test_the_wall_limit_ends_the_making_of_a_worktree(agent, repo, stall):
    running = start_in_worktree(repo, stall, "--max-wall", "1")
    assert "wall limit" in running.communicate(timeout=30)[0]
    assert stall.alive() == []
    assert len(git(repo, "worktree", "list").splitlines()) == 1


def test_a_caller_who_leaves_ends_the_making_of_a_worktree(agent, repo, stall):
    running = start_in_worktree(repo, stall)
    running.kill()
    running.communicate()
    until(lambda: not stall.alive())
    until(lambda: len(git(repo, "worktree", "list").splitlines()) == 1)
