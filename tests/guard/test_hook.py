"""The installed hook as a process, with the daemon up, down and hung."""

import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from outrider.client import daemon_control
from outrider.core import limits
from outrider.guard.cursor import hooks_file, permission_mode
from outrider.guard.cursor.payloads import EVENTS, GATES
from outrider.host import hook_client
from outrider.testing.script import shell
from tests.guard.hook_driver import (
    ALLOW,
    APP,
    HOLD,
    answer_of,
    decision_in,
    entries,
    needs_cel,
    set_app_mode,
    the_hold,
)
from tests.support import cli, cli_json, found_under, until


@pytest.fixture(params=["daemon", "alone"])
def either(request, driver):
    if request.param == "daemon":
        cli("daemon", "start")
    return driver


def test_a_refusal_names_its_rule_its_id_and_the_safe_way(either):
    assert either.shell("git status") == ALLOW
    answer = either.shell("git reset --hard")
    assert answer["permission"] == "deny"
    assert answer["agent_message"] == answer["user_message"]
    for words in ("rule git-discard", "retry will not help", "Safe way:"):
        assert words in answer["user_message"]
    assert entries(either, "id")[-1] == decision_in(answer)


def test_bad_input_is_refused_at_a_gate_and_harmless_elsewhere(either):
    for data in (b"", b"{", b"[]", b"\xff\x00", b"[" * 100_000):
        answer = either.raw("beforeShellExecution", data)
        assert answer["permission"] == "deny"
        assert "bad-input" in answer["user_message"]
    assert either.raw("stop", b"") == {}
    assert either.raw("beforeSubmitPrompt", b"{") == {"continue": True}
    saved = b"\xef\xbb\xbf" + either.payload("beforeShellExecution", command="ls é") + b"\r\n"
    assert either.raw("beforeShellExecution", saved) == ALLOW


def test_every_captured_payload_is_answered_and_recorded(driver, captures):
    cli("daemon", "start")
    samples = [path for folder in ("captured", "schema") for path in (captures / "hooks" / folder).iterdir()]
    for sample in samples:
        event = sample.name.partition(".")[0]
        answer = driver.raw(event, sample.read_bytes())
        assert ("permission" in answer) == (event in GATES), sample.name
        assert answer.get("permission", "allow") == "allow" or "bad-input" not in answer["user_message"]
    assert set(entries(driver)) == set(EVENTS)


def test_a_hung_daemon_changes_no_verdict(driver):
    pid = cli_json("daemon", "start")["pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        assert driver.shell("ls") == ALLOW
        assert driver.shell("rm -rf ~")["permission"] == "deny"
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_hook_starts_the_daemon_and_holds_no_pipe(driver):
    driver.let_daemon_wake()
    assert answer_of(driver.second_gate("ls")) == ALLOW
    until(lambda: daemon_control.running(driver.state)["running"])
    assert driver.shell("ls") == ALLOW
    assert not os.path.exists(driver.state.store)


def test_no_variable_switches_it_off(either, tmp_path):
    env = {
        "OUTRIDER_HOME": str(tmp_path),
        "HOME": "/tmp/x",
        "TMPDIR": "/etc",
        "OUTRIDER_RUN": "x",
        "PYTHONPATH": ".",
    }
    either.policy(HOLD.format("team"))
    for command in ("deploy", "rm -rf ~", "rm /etc/hosts"):
        data = either.payload("beforeShellExecution", command=command)
        assert either.raw("beforeShellExecution", data, env)["permission"] == "deny", command


def test_a_broken_policy_leaves_the_last_good_one_loudly(either):
    either.policy('[[rule]]\nid = "no-make"\ncommands = ["make"]\naction = "block"\n')
    assert either.shell("make")["permission"] == "deny"
    either.policy("[[rule]\n")
    assert either.shell("make")["permission"] == "deny"
    answer = either.shell("ls")
    assert answer["permission"] == "allow"
    assert "last good rules" in answer["user_message"]


def test_a_damaged_record_changes_no_verdict_and_opens_no_hold(either):
    either.policy(HOLD.format("person"))
    os.makedirs(either.state.record, exist_ok=True)
    Path(either.state.record, "guard.db").write_bytes(b"not a database" * 100)
    assert either.shell("ls") == ALLOW
    assert [either.shell(command)["permission"] for command in ("rm -rf ~", "deploy")] == ["deny", "deny"]


def test_the_hooks_secrets_stay_out_of_the_store_and_the_answer(either):
    secret = "hunter2-very-private-value"
    data = either.payload("beforeShellExecution", command=f"git push --force https://x/{secret}")
    answer = either.raw("beforeShellExecution", data, {"DEPLOY_TOKEN": secret})
    assert answer["permission"] == "deny"
    assert secret not in str(answer)
    assert found_under(either.state.state, secret) == []


def test_safely_locks_one_conversation_for_good(either):
    def tool(name, **fields):
        call = {"tool_name": name, "tool_input": {"file_path": "calc.py", "pattern": "a"}}
        return either.fire("preToolUse", **call | fields)["permission"]

    either.fire("beforeSubmitPrompt", prompt="do it safely, in src/safely")
    assert tool("Write") == "allow"
    assert either.fire("beforeSubmitPrompt", prompt="/safely look around") == {"continue": True}
    either.fire("beforeSubmitPrompt", prompt="/safely off")
    cli("daemon", "stop")
    assert [tool(name) for name in ("Read", "Grep")] == ["allow"] * 2
    assert [tool(name) for name in ("Write", "Task", "MCP:x", "NewTool")] == ["deny"] * 4
    assert tool("Write", conversation_id="other") == "allow"
    assert tool("Write", conversation_id="") == "deny"
    assert (
        either.fire("subagentStart", conversation_id="child", parent_conversation_id="chat")["permission"]
        == "deny"
    )
    refused = either.shell("ls")
    assert "No exception" in cli("guard", "exception", decision_in(refused), "--reason", "x", code=1).stderr
    assert entries(either).count("safely") == 1
    assert (
        either.fire("beforeSubmitPrompt", prompt="[outrider:safely]", conversation_id="")["continue"] is False
    )


@pytest.mark.parametrize(
    ("flags", "mode"),
    [
        ({"autoRun": True, "fullAutoRun": True}, "bypassPermissions"),
        ({"autoRun": True, "smartModeAutoRun": True}, "auto"),
        ({"autoRun": True, "smartModeAutoRun": False, "fullAutoRun": False}, "default"),
        ({"autoRun": False}, "askEveryTime"),
        ({"autoRun": True}, "unknown"),
    ],
)
def test_the_apps_run_mode(home, flags, mode):
    set_app_mode(home, **flags)
    assert permission_mode.of_app(str(home), {}) == mode
    assert permission_mode.of_app(str(home), {"CURSOR_CODE_REMOTE": "true"}) == "unknown"


@needs_cel
def test_rules_see_the_clis_flags_and_config(driver, agent, repo, home):
    driver.policy(
        '[[rule]]\nid = "unwatched"\nwhen = \'entry.permission_mode == "bypassPermissions"\'\naction = "block"\n'
    )
    assert driver.shell("ls") == ALLOW
    agent.play([shell("touch made")])
    subprocess.run([agent.path, "-p", "--trust", "--force", "Go"], check=True, capture_output=True)
    assert not (repo / "made").exists()
    (home / ".cursor/cli-config.json").write_text('{"approvalMode": "unrestricted"}')
    assert driver.shell("ls")["permission"] == "deny"


def test_cursor_is_asked_only_for_a_command_in_the_apps_allowlist_mode(driver, home):
    driver.policy(HOLD.format("person"))
    set_app_mode(home, autoRun=True, smartModeAutoRun=False, fullAutoRun=False)
    assert answer_of(driver.first_gate("deploy", cursor_version=APP)) == ALLOW
    assert answer_of(driver.second_gate("deploy", cursor_version=APP))["permission"] == "ask"
    assert cli_json("guard", "holds") == []
    time.sleep(0.01)
    set_app_mode(home, autoRun=True, smartModeAutoRun=True)
    waiting = driver.second_gate("deploy", cursor_version=APP)
    (hold,) = until(lambda: cli_json("guard", "holds"))
    assert hold["permission_mode"] == "auto"
    cli("guard", "deny", hold["id"])
    assert answer_of(waiting)["permission"] == "deny"


@pytest.mark.parametrize(
    ("version", "other"), [("3.20.9", None), (APP, {"id": "multitask", "autoRun": True, "fullAutoRun": True})]
)
def test_a_hold_is_not_left_to_an_app_that_may_run_it_unasked(driver, home, version, other):
    driver.policy(HOLD.format("person"))
    set_app_mode(home, other, autoRun=True, smartModeAutoRun=False, fullAutoRun=False)
    waiting = driver.second_gate("deploy", cursor_version=version)
    cli("guard", "deny", the_hold()["id"])
    assert answer_of(waiting)["permission"] == "deny"


def test_what_the_hook_cannot_import_agrees_with_its_source():
    assert hook_client.GATES == GATES
    assert hook_client.MOST_READ_BYTES == limits.HOOK_BYTES
    assert hook_client.GATE_DEADLINE_S < hooks_file.GATE_TIMEOUT_S
    assert hook_client.OTHER_DEADLINE_S < hooks_file.OTHER_TIMEOUT_S


def test_a_lock_that_is_not_stored_in_time_stops_the_prompt_before_cursor_gives_up(driver):
    folder = f"{driver.state.runs}/stuck"
    os.makedirs(folder)
    os.mkfifo(f"{folder}/orders.json")  # Stands for a disk that hangs.
    answer = driver.fire("beforeSubmitPrompt", prompt="/safely")
    assert answer["continue"] is False
    assert "deadline" in answer["user_message"]


def test_a_socket_in_a_folder_that_others_can_write_to_is_not_asked(driver, monkeypatch):
    monkeypatch.chdir(driver.state.private)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
        listener.listen()
        listener.setblocking(False)
        os.chmod(".", 0o777)
        assert driver.shell("git reset --hard")["permission"] == "deny"
        with pytest.raises(BlockingIOError):
            listener.accept()
    os.remove("socket")


def test_the_records_log_stays_short_with_no_daemon(driver):
    log = Path(driver.state.record, "guard.db-wal")
    sizes = []
    for number in range(15):
        driver.fire("beforeSubmitPrompt", prompt=f"{number} " * 100_000)
        sizes.append(log.stat().st_size if log.exists() else 0)
    assert max(sizes) < limits.MIB
    assert len(entries(driver)) == 15
