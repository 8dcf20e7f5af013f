"""Cursor's CLI hides its environment from all but root, so these tests give up root's right to read it."""

import json
import os
import re
import resource
import shutil
import subprocess
import sys

import psutil
import pytest

from outrider.testing import hang, say, shell, wait_for
from tests.faults.harness import daemon_pid, keepers, kill, kill_daemon, stored
from tests.support import OUTRIDER, found_under, is_alive, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the CLI hides its environment only on Linux")

SECRET = "Zq8-very-private-77"
RLIMIT_LOCKS = 10


@pytest.fixture
def as_user(repo, agent):
    """Runs a program with no capabilities, and gives its output. So has a daemon that it starts."""
    prefix = []
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("setpriv is not installed")
        prefix = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]

    def run(*argv, **variables):
        done = subprocess.run([*prefix, *argv], capture_output=True, text=True, env=os.environ | variables)
        return done.stdout or done.stderr

    return run


@pytest.fixture
def outrider(as_user):
    return lambda *args, **variables: as_user(OUTRIDER, *args, **variables)


@pytest.fixture
def start(outrider):
    """Starts the session `Go`, and returns once its agent has spoken."""

    def run(runtime, *options, **variables):
        outrider("run", "Go", "--detach", "--runtime", runtime, *options, **variables)
        until(lambda: "Here." in outrider("events", "Go"))

    return run


def workers(outrider):
    return json.loads(outrider("workers", "--json"))


def tethers():
    children = psutil.Process(daemon_pid()).children()
    return [each.pid for each in children if "outrider-tether" in each.cmdline()]


def test_the_stand_in_hides_its_environment(agent, start, as_user, outrider):
    agent.play([say("Here. "), hang()])
    start("cli")
    assert "Permission denied" in as_user("cat", f"/proc/{agent.runs()[0].pid}/environ", LC_ALL="C")
    outrider("stop", "Go")


@pytest.mark.parametrize("stamped", [True, False], ids=["stamped", "started by 0.2.0"])
def test_a_worker_and_its_hooks_outlive_the_daemon(service, start, outrider, repo, gate, stamped):
    service.play([say("Here. "), wait_for(gate), shell("echo 1 > b.py")], [say("Again.")])
    start("local")
    (before,) = workers(outrider)
    kill_daemon()
    if not stamped:
        resource.prlimit(before["pid"], RLIMIT_LOCKS, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))

    assert [each["pid"] for each in workers(outrider)] == [before["pid"]]
    assert (repo / ".cursor/hooks.json").exists()
    gate.touch()
    assert json.loads(outrider("wait", "Go", "--json"))["status"] == "completed"
    assert json.loads(outrider("send", "Go", "More", "--json"))["summary"] == "Again."
    outrider("workers", "stop")
    assert not is_alive(before["pid"])


def test_a_worker_whose_pid_was_never_stored_is_ended(service, outrider, home):
    outrider("run", "Go", "--runtime", "local")
    (worker,) = workers(outrider)
    kill_daemon()
    live = home / "outrider/workers/live.json"
    live.write_text(json.dumps([json.loads(live.read_text())[0] | {"pid": None}]))

    assert workers(outrider) == []
    assert not is_alive(worker["pid"])


def test_a_workers_secrets_stay_hidden_after_a_restart(service, start, outrider, home, gate, configure):
    configure('pass_env = ["DEPLOY_TOKEN"]')
    service.play([say("Here. "), wait_for(gate), say(f"It is {SECRET}.")])
    start("local", DEPLOY_TOKEN=SECRET)
    kill_daemon()
    (worker,) = workers(outrider)
    gate.touch()

    assert json.loads(outrider("wait", "Go", "--json"))["summary"].endswith("It is [redacted].")
    assert found_under(home, SECRET) == []
    outrider("workers", "stop", worker["name"])


def test_a_run_from_a_phone_is_adopted_after_a_restart(service, outrider):
    service.play([say("One.")], [say("From the phone.")])
    agent_id = json.loads(outrider("run", "Go", "--runtime", "local", "--json"))["conversation"]
    kill_daemon()
    workers(outrider)
    service.start_run(agent_id, "More")
    until(lambda: stored("SELECT count(*) FROM runs WHERE status = 'completed'") == [(2,)])


def test_an_agent_is_ended_when_its_keeper_is_killed(agent, start, outrider):
    agent.play([say("Here. "), hang()])
    start("cli")
    (keeper,) = keepers()
    kill(keeper)

    assert json.loads(outrider("wait", "Go", "--json"))["status"] == "failed"
    assert not is_alive(agent.runs()[0].pid)


def test_an_acp_agent_is_ended_when_its_daemon_and_tether_are_killed(agent, start, outrider):
    agent.play([say("Here. "), hang()])
    start("acp")
    (tether,) = tethers()
    kill(tether)
    kill_daemon()

    assert json.loads(outrider("wait", "Go", "--json"))["status"] == "failed"
    assert not is_alive(agent.runs()[0].pid)


@pytest.mark.parametrize("runtime", ["cli", "acp"])
def test_a_helper_in_a_session_of_its_own_is_ended(agent, outrider, runtime):
    agent.configure(leave_child="session")
    agent.play([shell("sleep 0.5")])  # Time for the helper to hide.
    outrider("run", "Go", "--runtime", runtime)
    outrider("rm", "Go", "--yes")
    (helper,) = agent.children()
    assert not is_alive(helper)


def test_the_depth_limit_holds_below_an_agent_that_filters_the_environment(agent, outrider):
    ask = "from outrider.frontends.tools.environment import allowed; print('depth', allowed()['OUTRIDER_DEPTH'])"
    agent.play([shell(f'exec env -u OUTRIDER_DEPTH {sys.executable} -c "{ask}"')])
    outrider("run", "Go", "--unguarded", OUTRIDER_DEPTH="2")
    assert re.findall(r"depth (\d+)", outrider("events", "Go", "--json")) == ["3"]
