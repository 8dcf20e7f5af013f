"""An agent on this machine gets its caller's environment without the secrets."""

import json
import os
import signal
from pathlib import Path

import pytest

import outrider
from outrider.testing import say, shell, wait_for
from tests.guard.hook_driver import HookDriver
from tests.runtime_fixtures import RIGS
from tests.support import cli, cli_json, found_under, is_alive, said, until

SECRET = "Zq8-very-private-77"
SHOW = shell('echo "${GH_BOT_TOKEN-none} ${NPM_TOKEN-none} $GIT_AUTHOR_NAME" > seen')


@pytest.fixture(params=["cli", "acp", "local"])
def rig(request, monkeypatch):
    monkeypatch.setenv("GH_BOT_TOKEN", SECRET)
    monkeypatch.setenv("NPM_TOKEN", "for-the-agent-1")
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Someone")
    return RIGS[request.param](request)


def told(result):
    return [note for note in result["notes"] if note.startswith("Withheld")]


def test_secrets_are_withheld_from_the_agent_but_not_from_a_check(rig, configure, home):
    configure('pass_env = ["NPM_TOKEN"]')
    rig.play([SHOW, say(f"I read {SECRET} somewhere.")])
    check = 'echo "$GH_BOT_TOKEN" > checked'
    result = cli_json("run", "Go", "--runtime", rig.options["runtime"], "--check", check)
    assert (rig.workspace / "seen").read_text() == "none for-the-agent-1 Someone\n"
    assert (rig.workspace / "checked").read_text() == f"{SECRET}\n"
    assert result["summary"] == "I read [redacted] somewhere."


def test_each_name_is_told_once_in_a_session(rig, client, home, monkeypatch):
    rig.play([say("Done.")])
    session = client.create_session("Quiet", **rig.options)
    [note] = told(session.send("One").wait())
    assert "GH_BOT_TOKEN" in note
    assert "pass_env" in note
    assert told(session.send("Two").wait()) == []
    monkeypatch.setenv("LATER_SECRET", "later")
    [note] = told(session.send("Three").wait())
    assert ": LATER_SECRET. " in note
    assert found_under(home / "outrider", SECRET) == []


def test_an_explicit_environment_arrives_whole_and_is_not_left_for_the_next_run(rig, client):
    rig.play([SHOW, say(SECRET)])
    run = client.start("Go", env=dict(os.environ), **rig.options)
    assert said(run.events()) == "[redacted]"
    assert (rig.workspace / "seen").read_text() == f"{SECRET} for-the-agent-1 Someone\n"
    assert told(run.wait()) == []
    outrider.run("Again", **rig.options)
    assert (rig.workspace / "seen").read_text() == "none none Someone\n"


@pytest.mark.parametrize("daemon", ["down", "restarted"])
def test_a_hook_that_lacks_a_withheld_secret_keeps_it_out_of_the_record(agent, repo, home, tmp_path, daemon):
    awkward, desk = 'Zq8-"quoted\\é-private-78', HookDriver(home, repo)
    agent.play([say("Begun."), wait_for(tmp_path / "gate")])
    secrets = {"GH_BOT_TOKEN": SECRET, "DB_PASSWORD": awkward}
    run = cli_json("run", "Go", "--detach", env=os.environ | secrets)["run"]
    until(lambda: "Begun." in cli("events", "Go").stdout)
    pid = cli_json("daemon", "status")["pid"]
    os.kill(pid, signal.SIGKILL)
    until(lambda: not is_alive(pid))
    if daemon == "restarted":
        cli("daemon", "start")
    call = {"tool_name": "Shell", "tool_input": {"command": f"login {SECRET}"}, "tool_use_id": "1"}
    payload = desk.payload("postToolUse", **call, tool_output=json.dumps({"output": f"Read {awkward}."}))
    desk.raw("postToolUse", payload, {"OUTRIDER_RUN": run})
    desk.let_daemon_wake()
    assert "login [redacted]" in cli("guard", "log", "--json").stdout
    assert found_under(home / "outrider", "private-7") == []
    cli("stop", "Go", code=None)


def test_a_worktree_s_own_variables_bring_no_secret_back(agent, repo, home, monkeypatch):
    monkeypatch.setenv("GH_BOT_TOKEN", SECRET)
    monkeypatch.setenv("PYTHONPATH", str(repo))
    agent.play([shell('echo "${GH_BOT_TOKEN-none} $PYTHONPATH" > seen')])
    worktree = cli_json("run", "Go", "--worktree", "--check", 'test -n "$GH_BOT_TOKEN"')["worktree"]
    assert Path(worktree, "seen").read_text().startswith("none ")
    assert worktree in Path(worktree, "seen").read_text()
    assert found_under(home / "outrider", SECRET) == []
