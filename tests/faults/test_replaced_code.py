"""A daemon whose installed files are replaced or deleted while it runs."""

import base64
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import outrider
from outrider.client.connection import Connection
from outrider.host.paths import Home
from outrider.testing import edit, say, wait_for
from tests import runtime_fixtures
from tests.faults import harness
from tests.faults.harness import command, daemon_pid
from tests.guard.hook_driver import ALLOW, HOLD, HookDriver, answer_of
from tests.support import cli, cli_json, is_alive, said, until

PACKAGE = Path(outrider.__file__).parent


class Installation:
    """A copy of the package, and the environment in which the command runs from it."""

    def __init__(self, folder):
        self.package = folder / "outrider"
        self.install()

    @property
    def env(self):
        return os.environ | {"PYTHONPATH": str(self.package.parent)}

    def install(self):
        shutil.copytree(PACKAGE, self.package)

    def delete(self):
        shutil.rmtree(self.package)

    def reinstall(self):
        self.delete()
        self.install()

    def break_every_module(self):
        """Stands for a later version, no module of which fits the running daemon."""
        for module in self.package.rglob("*.py"):
            module.write_text("raise RuntimeError('a module of another version')\n")


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path / "site-packages")


@pytest.fixture
def acp_rig(request):
    return runtime_fixtures.acp_rig(request)


def start_paused_run(rig, installation, client, gate):
    """Start the daemon from the copy, and a run that waits at the gate. Return the daemon's pid."""
    rig.play([say("Before."), wait_for(gate), edit("new.txt", "text\n"), say(" After.")])
    cli("daemon", "start", env=installation.env)
    client.start("Go", **rig.options)
    until(lambda: said(client.session("Go").events()))
    return daemon_pid()


def ask_as_a_hook(payload):
    """Put a shell command to the daemon as guard/hook.py does. Nothing runs the command."""
    parameters = {
        "event": "beforeShellExecution",
        "scope": "user",
        "began": time.time(),
        "parent": os.getpid(),
        "home": os.environ["HOME"].encode().hex(),
        "env": "",
        "data": base64.b64encode(json.dumps(payload).encode()).decode(),
    }
    return bytes.fromhex(Connection.open(Home.find()).call("guard.hook", parameters))


def test_an_idle_daemon_leaves_after_a_reinstall_of_the_same_version(installation):
    cli("list", env=installation.env)
    old = daemon_pid()
    installation.reinstall()
    until(lambda: not is_alive(old))
    assert cli_json("list", env=installation.env) == []


def test_a_run_and_its_watcher_go_on_under_the_new_daemon(cli_rig, installation, client, gate):
    old = start_paused_run(cli_rig, installation, client, gate)
    with command("attach", "Go", env=installation.env) as watcher:
        assert watcher.stdout.read(1)
        installation.reinstall()
        assert cli_json("status", "Go", env=installation.env)["status"] == "running"
        assert daemon_pid() != old
        gate.touch()
        watcher.communicate(timeout=60)
    assert watcher.returncode == 0
    assert said(client.session("Go").events()) == "Before. After."


def test_another_installation_takes_over_a_run_from_a_deleted_one(cli_rig, installation, client, gate):
    old = start_paused_run(cli_rig, installation, client, gate)
    installation.delete()
    assert cli_json("status", "Go")["status"] == "running"
    assert daemon_pid() != old
    gate.touch()
    result = cli_json("wait", "Go")
    assert [file["path"] for file in result["files"]] == ["new.txt"]


@pytest.mark.parametrize("change", [Installation.break_every_module, Installation.delete])
def test_the_daemon_stays_for_an_acp_run_with_its_own_code(acp_rig, installation, client, gate, change):
    old = start_paused_run(acp_rig, installation, client, gate)
    change(installation)
    assert cli_json("search", "Go")  # The daemon has not loaded the modules for this yet.
    assert daemon_pid() == old
    gate.touch()
    assert cli_json("wait", "Go")["status"] == "completed"
    until(lambda: not is_alive(old))


def test_the_daemon_stays_for_a_call_that_is_under_review(
    installation, configure, home, repo, gate, tmp_path
):
    asked = tmp_path / "asked"
    reviewer = f"touch {asked}; until [ -e {gate} ]; do sleep 0.1; done; echo allow"
    configure(f"reviewer_command = {json.dumps(['sh', '-c', reviewer])}")
    driver = HookDriver(home, repo)
    driver.policy(HOLD.format("reviewer"))
    cli("daemon", "start", env=installation.env)
    hook = driver.second_gate("deploy")
    until(asked.exists)
    installation.delete()
    cli("list")
    gate.touch()
    driver.let_daemon_wake()
    assert answer_of(hook) == ALLOW


def test_a_daemon_whose_rule_files_are_deleted_still_applies_them(
    acp_rig, installation, client, gate, tmp_path
):
    start_paused_run(acp_rig, installation, client, gate)
    installation.delete()
    payload = {
        "command": "git push --force origin main",
        "cwd": str(tmp_path),
        "workspace_roots": [str(tmp_path)],
    }
    assert json.loads(ask_as_a_hook(payload))["permission"] == "deny"


def test_a_hook_that_finds_no_built_in_rules_refuses_the_call(installation, tmp_path):
    shutil.rmtree(installation.package / "guard" / "rules")
    home = Home.find()
    fixed = {"HOME": os.environ["HOME"]}
    launcher = f"from outrider.guard.hook import main; main({home.config!r}, {home.state!r}, {fixed!r})"
    payload = {"command": "git push --force origin main", "cwd": str(tmp_path)}
    hook = subprocess.run(
        [sys.executable, "-c", launcher, "beforeShellExecution", "user"],
        input=json.dumps(payload),
        env=installation.env,
        capture_output=True,
        text=True,
    )
    assert json.loads(hook.stdout)["permission"] == "deny"


def test_an_acp_agent_ends_with_its_daemon_though_the_reaper_cannot_start(
    acp_rig, installation, client, gate
):
    old = start_paused_run(acp_rig, installation, client, gate)
    children = psutil.Process(old).children()
    (installation.package / "runtimes" / "acp" / "reaper.py").unlink()
    harness.kill_daemon()
    until(lambda: not any(is_alive(child.pid) for child in children))
