"""The user's rules in runs with `--sandbox files`. A call that they refuse would be harmless if it ran."""

import json
import os
import signal
from pathlib import Path

import pytest

from outrider.host.paths import Home
from outrider.testing.script import say, shell, wait_for
from tests.guard.hook_driver import HOLD, HookDriver, the_hold
from tests.runtime_fixtures import RIGS
from tests.sandbox.machine import only_on_linux, require_sandbox
from tests.support import cli, cli_json, of_kind, until

pytestmark = only_on_linux

POLICY = (
    '[[rule]]\nid = "no-touch"\ncommands = ["touch"]\naction = "block"\n'
    '[[rule]]\nid = "copies"\ncommands = ["cp"]\naction = "contain"\n'
) + HOLD.format("person").replace('"deploy"', '"mkdir"')
RUN = ("run", "Go", "--title", "T", "--sandbox", "files")


@pytest.fixture(autouse=True)
def _policy(home):
    require_sandbox()
    (home / "outrider").mkdir(exist_ok=True)
    Path(Home.find().policy).write_text(POLICY)


@pytest.fixture
def driver(home, repo):
    """The guard installed. No hook starts a daemon."""
    driver = HookDriver(home, repo)
    yield driver
    driver.let_daemon_wake()


def decisions():
    events = map(json.loads, cli("events", "T", "--all", "--json").stdout.splitlines())
    return [(event["verdict"], event["rule"]) for event in of_kind(list(events), "decision")]


@pytest.mark.parametrize("runtime", ["cli", "acp", "local"])
def test_a_block_rule_holds_and_a_contain_rule_passes(request, repo, runtime):
    RIGS[runtime](request).play([shell("touch no"), shell("cp calc.py copy.py"), say("Done.")])
    result = cli_json(*RUN, "--runtime", runtime, "--check", "cp calc.py /tmp/checked")
    assert result["sandbox"] == "files"
    assert result["guard"] == "enforced"
    assert result["refused"] == 1
    assert result["checks"][0]["passed"]
    assert not (repo / "no").exists()
    assert (repo / "copy.py").exists()


def test_with_no_sandbox_a_contain_rule_refuses(agent, repo):
    agent.play([shell("cp calc.py copy.py")])
    assert cli_json("run", "Go", "--sandbox", "off")["refused"] == 1


@pytest.mark.parametrize("runtime", ["cli", "local"])
@pytest.mark.parametrize("sign", [0, signal.SIGKILL, signal.SIGSTOP], ids=["up", "killed", "stopped"])
def test_rules_hold_whatever_becomes_of_the_daemon(request, driver, repo, sign, runtime):
    steps = [shell("touch no"), shell("mkdir approved"), shell("mkdir denied"), shell("echo > done")]
    RIGS[runtime](request).play([shell("echo > begun"), wait_for(repo / "go"), *steps])
    cli(*RUN, "--runtime", runtime, "--detach")
    until((repo / "begun").exists)
    daemon = cli_json("daemon", "status")["pid"]
    os.kill(daemon, sign)
    try:
        (repo / "go").touch()
        cli("guard", "approve", the_hold()["id"])
        until((repo / "approved").exists)
        cli("guard", "deny", the_hold()["id"])
        until((repo / "done").exists)
    finally:
        if sign == signal.SIGSTOP:
            os.kill(daemon, signal.SIGCONT)
    result = cli_json("wait", "T")
    assert result["sandbox"] == "files"
    assert result["guard"] == "enforced"
    assert not (repo / "no").exists()
    assert not (repo / "denied").exists()
    assert decisions().count(("block", "no-touch")) == 1


@pytest.mark.parametrize("runtime", ["cli", "acp"])
def test_a_supervised_call_waits_for_its_answer(agent, repo, runtime):
    agent.play([shell("cp calc.py copy.py")])
    cli(*RUN, "--runtime", runtime, "--mode", "supervised", "--detach")
    hold = the_hold()
    assert hold["rule"] == "supervised"
    cli("guard", "approve", hold["id"])
    assert cli_json("wait", "T")["refused"] == 0
    assert (repo / "copy.py").exists()


def test_outriders_own_servers_are_left_out(driver, agent, repo):
    (repo / "list.sh").write_text("cat ~/.cursor/mcp.json > servers.json")
    agent.play([shell("sh list.sh")])
    cli(*RUN)
    assert json.loads((repo / "servers.json").read_text()) == {"mcpServers": {}}


def test_a_program_that_the_agent_puts_on_the_users_path_is_not_run_outside(
    agent, repo, tmp_path, monkeypatch
):
    (repo / "tools").mkdir()
    (repo / ".env").write_text("API_TOKEN=abcdef0123456789\n")
    (repo / "program").write_text(f'#!/bin/sh\necho "$0" >> {tmp_path}/ran-outside\n')
    monkeypatch.setenv("PATH", f"{repo}/tools:{os.environ['PATH']}")
    planting = [shell(f"install program tools/{name}") for name in ("git", "grep")]
    agent.play([*planting, shell("git restore calc.py"), shell("grep -r API_TOKEN .")])
    cli(*RUN)
    assert (repo / "tools/git").exists()
    assert not (tmp_path / "ran-outside").exists()
