"""The acp runtime through the daemon, on the stand-in for Cursor and on small agents of other makes."""

import json
import os
import shutil
import signal
import sys

import pytest

import outrider
from outrider.core import errors
from outrider.testing import (
    delete,
    edit,
    hang,
    parallel,
    plan,
    question,
    raw,
    read,
    recall,
    replay,
    say,
    shell,
)
from tests.support import cli, cli_json, files, is_alive, living, of_kind, paths_under, said, until

schema = pytest.importorskip("acp.schema", reason="the ACP SDK does not install on this Python")
pytestmark = pytest.mark.usefixtures("repo")

SCHEMAS = {
    "initialize": schema.InitializeRequest,
    "session/new": schema.NewSessionRequest,
    "session/load": schema.LoadSessionRequest,
    "session/set_mode": schema.SetSessionModeRequest,
    "session/set_config_option": schema.SetSessionConfigOptionSelectRequest,
    "session/prompt": schema.PromptRequest,
    "session/cancel": schema.CancelNotification,
    None: schema.RequestPermissionResponse,
}
# Answers each method from a table, and knows nothing else.
TABLE_AGENT = """
import json, sys
table = json.loads(sys.argv[1])
for message in map(json.loads, sys.stdin):
    answer = table[message["method"]]
    if isinstance(answer, str):
        sys.exit(answer)
    if message["method"] == "session/prompt":
        update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "Hi."}}
        print(json.dumps({"method": "session/update", "params": {"update": update}}))
    print(json.dumps({"id": message["id"], "error" if "code" in answer else "result": answer}), flush=True)
"""
TABLE = {
    "initialize": {"protocolVersion": 1, "authMethods": [{"id": "a", "description": "Run `mine login`"}]},
    "session/new": {"sessionId": "s"},
    "session/prompt": {"stopReason": "end_turn"},
}
CURSOR_TABLE = TABLE | {
    "initialize": {
        "protocolVersion": 1,
        "authMethods": [{"id": "cursor_login"}],
        "agentCapabilities": {"loadSession": True},
    },
    "session/load": {},
}


@pytest.fixture
def other(configure):
    def name(*command, more=""):
        configure(f"[acp.mine]\ncommand = {json.dumps(list(map(str, command)))}\n{more}")

    return name


def statuses(run):
    return [result.status for result in run.events(kind="tool_result")]


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def test_every_message_of_ours_fits_the_official_schema(agent, client, other, tmp_path):
    other(agent.path, "acp")
    agent.play([say("One.")], [shell("true"), say("Two."), hang()])
    (tmp_path / "dot.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(20))
    client.run("first", title="Own", runtime="acp", mode="plan", images=[tmp_path / "dot.png"])
    session = client.session("Own")
    session.send("second", mode="agent")
    until(lambda: "Two." in said(session.events()))
    session.stop()
    agent.play([say("Three.")])
    assert client.run("third", agent="mine", model="gpt-5.2[]").status == "completed"

    received = agent.received()
    assert {message.get("method") for message in received} == set(SCHEMAS)
    for message in received:
        body = message.get("params", message.get("result"))
        parsed = SCHEMAS[message.get("method")].model_validate(body)
        assert parsed.model_dump(by_alias=True, exclude_unset=True, mode="json") == body


def test_cursors_recording_plays_through_the_whole_product(agent, client, captures):
    agent.play([replay(captures / "cli/acp-cursor/wire-permission-reject.jsonl")])
    run = client.start("Go", runtime="acp", unguarded=True)  # A recording runs no hooks.
    events = list(run.events())
    assert [use.title for use in of_kind(events, "tool_use")] == [
        "hello.txt",
        "echo shell-ran > shell.txt",
        "out.txt",
    ]
    assert [(diff.path, diff.status, diff.added) for diff in of_kind(events, "file_diff")] == [
        ("out.txt", "A", 1)
    ]
    assert run.wait().status == "completed"
    assert run.wait().usage.input_tokens is None


def test_cursor_asks_about_every_command_whatever_the_users_settings_allow(agent, client, home):
    own = {
        "approvalMode": "unrestricted",
        "permissions": {"allow": ["Shell(echo)"], "deny": ["Shell(touch)"]},
    }
    write_json(home / ".cursor/cli-config.json", own)
    agent.play([parallel(shell("echo a"), shell("echo b")), shell("touch c")])
    assert statuses(client.start("Go", runtime="acp", model="gpt-5.2")) == ["ok", "ok", "refused"]
    assert [
        message["result"]["outcome"]["optionId"] for message in agent.received() if "result" in message
    ] == ["allow-once"] * 2
    assert agent.runs()[0].argv[-4:] == ["--trust", "--model", "gpt-5.2", "acp"]
    assert json.loads((home / ".cursor/cli-config.json").read_text()) == own


def test_hooks_run_under_acp(agent, client, home):
    deny = {"command": """echo '{"permission": "deny"}'""", "matcher": "Write"}
    write_json(home / ".cursor/hooks.json", {"version": 1, "hooks": {"preToolUse": [deny]}})
    agent.play([read("calc.py"), edit("calc.py", "")])
    run = client.start("Go", runtime="acp")
    assert statuses(run) == ["ok", "refused"]
    assert files(run.wait()) == []


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"mode": "plan"}, ["ok", "refused", "refused", "refused"]),
        ({"mode": "supervised"}, ["ok", "refused", "refused"]),
        ({"tools": ["read", "grep", "glob", "shell"]}, ["ok", "refused", "refused", "ok"]),
    ],
)
def test_cursor_is_fenced(agent, client, repo, options, expected):
    steps = [read("calc.py"), edit("notes.md", "x"), delete("calc.py"), shell("true")]
    agent.play([*steps[: len(expected)], plan("# The plan")])
    run = client.start("Go", runtime="acp", **options)
    assert statuses(run) == expected
    assert run.wait().summary == "# The plan"
    # The sandbox's empty folders go once the agent has had its moment to save.
    until(lambda: sorted(os.listdir(repo)) == [".git", "calc.py"])


def test_what_cannot_be_enforced_is_refused_before_anything_starts(agent, client, other, repo):
    other(agent.path, "acp")
    for options, named in (
        ({"runtime": "acp", "tools": ["shell"]}, "cannot leave out read, grep, glob"),
        ({"runtime": "acp", "tools": ["read", "grep", "glob", "edit"]}, "edit and delete together"),
        ({"agent": "mine", "mode": "supervised"}, "asks_first = true"),
        ({"agent": "mine", "mode": "plan"}, "cannot enforce plan mode on mine"),
    ):
        with pytest.raises(errors.Unsupported, match=named):
            client.start("Go", **options)
    write_json(repo / ".cursor/cli.json", {"permissions": {"allow": ["Shell(ls)"]}})
    with pytest.raises(errors.Unsupported, match="lets Cursor act without asking"):
        client.start("Go", runtime="acp", mode="supervised")
    write_json(repo / ".cursor/mcp.json", {"mcpServers": {"a": {"command": "true"}}})
    with pytest.raises(errors.Untrusted):
        client.start("Go", runtime="acp")
    assert agent.prompts() == []
    assert client.list() == []


def test_an_agent_that_acts_unasked_in_supervised_mode_is_stopped(agent, client, other):
    other(agent.path, "acp", more="asks_first = true")
    agent.play([edit("a.py", "1\n"), hang()])
    result = client.run("Go", agent="mine", mode="supervised")
    assert result.status == "failed"
    assert files(result) == [("a.py", "A", 1, 0)]
    assert '"edit a.py" without asking' in result.error


def test_history_is_not_stored_again_and_a_lost_conversation_is_named(agent, client, home):
    agent.play([say("One. ")], [recall()])
    session = client.create_session(runtime="acp")
    session.send("first").wait()
    session.send("second").wait()
    assert said(session.events()) == "One. first"
    shutil.rmtree(paths_under(home, "acp-sessions")[0])
    result = session.send("third").wait()
    assert result.status == "failed"
    assert agent.prompts() == ["first", "second"]
    assert "cannot reopen this session's conversation" in result.error
    assert "not found" in result.error


@pytest.mark.parametrize("how", ["killed", "stopped"])
def test_the_agent_ends_with_its_daemon_and_the_session_goes_on(agent, client, repo, home, how):
    agent.configure(leave_child="session")
    agent.play([edit("a.py", "1\n"), say("Working."), hang()], [recall()])
    session = client.create_session(runtime="acp")
    run = session.send("first")
    until(lambda: said(session.events()))
    if how == "killed":
        os.kill(cli_json("daemon", "status")["pid"], signal.SIGKILL)
        until(lambda: paths_under(home, "tether.json"))
    else:
        cli("daemon", "stop")
    assert living((agent.runs()[0].pid, *agent.children())) == []
    (repo / "the_users.py").touch()

    result = run.wait()
    assert result.status == "failed"
    assert files(result) == [("a.py", "A", 1, 0)]
    assert ("daemon died" if how == "killed" else "daemon was stopped") in result.error
    assert session.send("second").wait().summary == "first"
    until(lambda: not living((agent.runs()[1].pid, *agent.children())))


def test_cursor_has_time_to_save_before_the_next_message_or_the_daemons_end(client, other, tmp_path):
    log = tmp_path / "log"
    program = f"""
import os, time
log = open({str(log)!r}, "a", 1)
print("started", os.getpid(), file=log)
{TABLE_AGENT}
time.sleep(0.05)
print("a late word", flush=True)
print("saved", os.getpid(), file=log)
time.sleep(60)
"""
    other(sys.executable, "-IS", "-c", program, json.dumps(CURSOR_TABLE))
    client.run("Go", agent="mine")
    assert client.session("Go").send("More").wait().status == "completed"
    cli("daemon", "stop")
    words = log.read_text().split()
    assert words[::2] == ["started", "saved"] * 2
    assert living(map(int, words[1::2])) == []


@pytest.mark.parametrize("then", ["rm", "kill"])
def test_an_idle_agent_outlives_neither_its_session_nor_its_daemon(client, other, home, then):
    program = f"""
import os, time
print(os.getpid(), file=open({str(home / "pid")!r}, "w"), flush=True)
{TABLE_AGENT}
time.sleep(60)
"""
    other(sys.executable, "-IS", "-c", program, json.dumps(CURSOR_TABLE))
    client.search("Loads what rm needs")
    daemon = client.pool.call("daemon.status", {}).pid
    assert client.run("Go", agent="mine").status == "completed"
    pid = int((home / "pid").read_text())
    if then == "rm":
        client.rm("Go")
        assert not is_alive(pid)
    else:
        os.kill(daemon, signal.SIGKILL)
        until(lambda: not is_alive(pid))
        assert client.session("Go").send("More").wait().status == "completed"


@pytest.mark.parametrize("how", ["", "env -i", "setsid"])
@pytest.mark.usefixtures("no_sandbox")
def test_what_a_turn_left_running_is_gone_before_its_result(agent, client, tmp_path, how):
    if how and not shutil.which(how.split()[0]):
        pytest.skip(f"there is no {how}")
    agent.play([shell(f"{how} sleep 60 > /dev/null 2>&1 & echo $! > {tmp_path}/pid")])
    assert client.run("Go", runtime="acp", unguarded=True).status == "completed"
    assert living((int((tmp_path / "pid").read_text()), agent.runs()[0].pid)) == []


def test_an_agent_that_ignores_cancel_is_ended(agent, client):
    agent.configure(ignore_cancel=True, leave_child="group")
    agent.play([say("Working."), hang()])
    run = client.start("Go", runtime="acp")
    next(run.events(kind="content"))
    assert run.stop().status == "cancelled"
    assert living((agent.runs()[0].pid, *agent.children())) == []


@pytest.mark.parametrize(
    ("faults", "named"),
    [
        ({"die_mid_line": True, "leave_child": "session"}, "killed by signal 9"),
        ({"expired": True}, "signed out"),
        ({"failure": "usage_limit"}, "usage limit"),
        ({"models": ["auto"]}, "refused the model"),
    ],
)
def test_cursors_failures_are_named(agent, client, faults, named):
    agent.configure(**faults)
    result = client.run("Go", runtime="acp", model="gpt-5.2")
    assert result.status == "failed"
    assert named in result.error
    assert living(agent.children()) == []


def test_a_lost_connection_before_any_work_is_retried_and_stray_output_is_kept(agent, client):
    agent.configure(failure="transport", fault_runs=1)
    agent.play([raw("a banner\n"), say("Done.")])
    run = client.start("Go", runtime="acp")
    events = list(run.events())
    assert run.wait().status == "completed"
    assert said(events) == "Done."
    assert [event.get("raw") for event in events if event.get("event") in ("retrying", "unrecognised")] == [
        None,
        "a banner",
    ]


@pytest.mark.parametrize("expired", [False, True])
def test_a_sign_in_that_needs_the_users_own_folder_is_used_there(agent, client, expired):
    agent.configure(own_config_only=True, expired=expired)
    result = client.run("Go", runtime="acp")
    assert result.status == "completed"
    assert "uses your own" in "\n".join(result.notes)
    with pytest.raises(errors.Unsupported, match="plan mode needs one"):
        client.session("Go").send("Plan", mode="plan")


def test_a_question_waits_past_the_inactivity_limit_and_stop_cancels_it(agent, client):
    agent.play([question("Which?", ["a", "b"])])
    run = client.start("Go", runtime="acp", inactivity_timeout_s=4)
    until(lambda: run.status().question)
    with pytest.raises(outrider.WaitTimeout):
        run.wait(4.5)
    assert run.stop().status == "cancelled"
    assert run.status().question is None
    assert {"outcome": {"outcome": "cancelled"}} in [message.get("result") for message in agent.received()]


def test_the_failures_of_another_agent_are_named(client, other):
    for changes, options, named in (
        ({"initialize": {"protocolVersion": 2}}, {}, "mine speaks version 2 of ACP"),
        ({"session/new": {"code": -32000, "message": "Who?"}}, {}, "Run `mine login`"),
        ({"session/new": "no config"}, {}, 'exited with code 1 before it finished: "no config"'),
        ({"session/prompt": {"code": -32603, "message": "bad key"}}, {}, 'mine failed: "bad key"'),
        ({"session/prompt": {"stopReason": "max_tokens"}}, {}, "limit of tokens"),
        ({}, {"model": "m"}, "does not offer the model 'm'"),
    ):
        other(sys.executable, "-IS", "-c", TABLE_AGENT, json.dumps(TABLE | changes))
        result = client.run("Go", agent="mine", **options)
        assert result.status == "failed"
        assert named in result.error


def test_an_agent_that_cannot_reopen_takes_no_follow_up_and_is_never_swapped(agent, client, other, configure):
    other(sys.executable, "-IS", "-c", TABLE_AGENT, json.dumps(TABLE))
    assert client.run("Go", agent="mine").summary == "Hi."
    with pytest.raises(errors.ConversationLost, match="mine cannot reopen"):
        client.session("Go").send("More")
    configure("")
    with pytest.raises(errors.ConversationLost, match="taken from your settings"):
        client.session("Go").send("More")
    assert agent.prompts() == []


def test_another_agent_is_not_given_cursors_key_nor_chosen_by_the_repository(
    agent, client, other, repo, monkeypatch
):
    monkeypatch.setenv("CURSOR_API_KEY", "key_0123456789abcdef")
    other("env", agent.path, "acp")
    assert client.run("Go", agent="mine").status == "completed"
    assert "CURSOR_API_KEY" not in agent.runs()[0].env
    shutil.copy(agent.path, repo / "local-agent")
    for command in ("./local-agent", "no-such-agent acp"):
        other(command)
        with pytest.raises(errors.NotInstalled, match="no program on PATH"):
            client.start("Go", agent="mine")
