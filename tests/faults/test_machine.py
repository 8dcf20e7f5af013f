"""What a machine does to a run: dead children, reboots, sleep, clocks and full disks."""

import resource
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from outrider.core.errors import StoreError
from outrider.host.paths import Home
from outrider.testing import edit, hang, say, shell, wait_for
from tests.faults import harness
from tests.faults.harness import check, daemon_pid, kill, kill_daemon, start_held
from tests.faults.scripts import Play
from tests.support import cli, files, living, said, until

# Moves a clock by the seconds written in the file of that name.
CLOCKS = """
import pathlib, time

def shift(name):
    true, file = getattr(time, name), pathlib.Path(__file__).with_name(name)
    setattr(time, name, lambda: true() + (float(file.read_text() or 0) if file.exists() else 0))

shift("time")
shift("monotonic")
"""


@pytest.fixture
def working(agent, repo, client):
    """A CLI run that has edited a file, and now hangs in a command."""
    agent.play([edit("new.py", "1\n"), say("Working. "), shell("sleep 600"), hang()], [say("Back.")])
    run = client.start("Go")
    until(lambda: [call for call in run.status().open_calls if call.tool == "shell"])
    until(lambda: psutil.Process(agent.runs()[0].pid).children())
    return run


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
class TestAFullDisk:
    @contextmanager
    def full_for(self, pid):
        """No write of that process gets past a file's first byte."""
        before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, before[1]))
        try:
            yield
        finally:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, before)

    def test_refuses_new_work_and_pauses_a_live_run(self, rig, client, gate):
        play = Play("full", gate, length=20)
        run = start_held(client, rig, play)
        with self.full_for(daemon_pid()):
            gate.touch()
            until(lambda: "the disk is full" in (run.status().waiting or ""))
            with pytest.raises(StoreError, match="Free some space"):
                client.create_session("More", **rig.options)
            assert "Free some space" in cli("send", "Go", "More", "--queue", code=1).stderr
            assert [(each.session, each.status) for each in client.list()] == [("Go", "running")]
        check(rig, play, run)

    def test_pauses_the_agent_while_its_output_cannot_be_kept(self, cli_rig, client, gate):
        play = Play("spool", gate, length=20)
        run = start_held(client, cli_rig, play)
        with self.full_for(*harness.keepers()):
            gate.touch()
            until(lambda: "room on the disk" in (run.status().waiting or ""))
        check(cli_rig, play, run)

    def test_is_named_when_the_daemon_starts_on_it(self, cli_rig, client):
        cli_rig.play((play := Play("start")).steps)
        (run := client.start("Go")).wait()
        cli("daemon", "stop")
        limit = (1, 1)  # The daemon would lift a soft one.
        done = cli("run", "More", code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
        assert "Free some space" in done.stderr
        cli("daemon", "stop")
        check(cli_rig, play, run)


@pytest.mark.parametrize(
    ("victims", "cause"),
    [("agent", "killed by signal 9"), ("keeper", "left no result"), ("all", "the machine restarted")],
)
def test_a_death_while_the_daemon_is_away_fails_the_run(working, agent, client, victims, cause):
    kill_daemon()
    doomed = {"agent": [agent.runs()[0].pid], "keeper": harness.keepers(), "all": harness.run_processes()}
    for pid in doomed[victims]:
        kill(pid)
    result = working.wait()
    assert result.status == "failed"
    assert files(result) == [("new.py", "A", 1, 0)]
    assert cause in result.error
    harness.check_shape(list(working.events()), "Go", "failed")
    harness.check_nothing_is_left()
    assert client.session("Go").send("Again").wait().summary == "Back."
    assert agent.prompts() == ["Go", "Again"]


def test_a_hang_while_the_daemon_is_away_meets_the_limit(agent, repo, client):
    agent.configure(leave_child="session")
    agent.play([say("Working. "), hang()])
    run = client.start("Go", inactivity_timeout_s=5)
    until(lambda: said(client.session("Go").events()))
    kill_daemon()
    assert run.wait().status == "timeout"
    assert living(agent.children()) == []
    harness.check_nothing_is_left()


def test_an_agent_that_never_exits_is_ended_with_no_daemon(cli_rig, agent, client, gate):
    agent.configure(never_exit=True, leave_child="group")
    play = Play("stays", gate)
    run = start_held(client, cli_rig, play)
    kill_daemon()
    gate.touch()
    until(lambda: not harness.run_processes())
    check(cli_rig, play, run)


def test_a_reused_pid_is_neither_believed_nor_signalled(working):
    """The lock file holds the only pid that we keep, so that is where a stranger's can turn up."""
    kill_daemon()
    for pid in harness.run_processes():
        kill(pid)
    with subprocess.Popen(["sleep", "600"]) as stranger:
        try:
            Path(Home.find().lock).write_text(str(stranger.pid))
            assert "not running" in cli("daemon", "status").stdout
            cli("daemon", "stop")
            assert working.wait().status == "failed"
            assert stranger.poll() is None
        finally:
            stranger.send_signal(signal.SIGKILL)


@harness.one_rig_if_quick
def test_a_sleep_fires_no_limit(rig, client, gate):
    limit_s = 7  # Room for a busy machine.
    client.list()
    rig.play([say("Before. "), wait_for(gate), say("After.")])
    run = client.start("Go", **rig.options, inactivity_timeout_s=limit_s, max_wall_s=limit_s)
    until(lambda: said(client.session("Go").events()))
    with harness.asleep(daemon_pid(), *harness.run_processes()):
        time.sleep(limit_s + 0.2)
    time.sleep(0.3)
    assert not run.status().stopping
    gate.touch()
    assert run.wait().status == "completed"
    assert said(run.events()) == "Before. After."


@harness.one_rig_if_quick
def test_a_clock_jump_fires_no_limit(rig, client, gate, shim):
    clocks = shim(CLOCKS)
    play = Play("clock", gate)
    rig.play(play.steps)
    run = client.start("Go", **rig.options, inactivity_timeout_s=60, max_wall_s=60)
    until(lambda: said(client.session("Go").events()))
    for clock, shift_s in (("time", 86400), ("monotonic", 86400), ("time", -86400)):
        (clocks / clock).write_text(str(shift_s))
        time.sleep(0.3)
        seen = run.status()
        assert seen.status == "running"
        assert seen.stopping is False
        assert seen.elapsed_s > 86400 if shift_s > 0 else seen.elapsed_s == 0
    gate.touch()
    check(rig, play, run)
