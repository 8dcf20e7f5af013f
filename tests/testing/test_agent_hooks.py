import json
import shlex

import pytest

from outrider.testing.agent.hooks_file import EVENTS, load
from outrider.testing.script import delete, edit, read, shell
from tests.testing.agent_driver import AgentDriver, shape

DENY = {"permission": "deny", "user_message": "Not here."}


@pytest.fixture
def driver(tmp_path, monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/sh")
    return AgentDriver(tmp_path)


def answering(reply):
    return f"echo {shlex.quote(json.dumps(reply))}"


def install(folder, **hooks):
    (folder / ".cursor").mkdir(exist_ok=True)
    (folder / ".cursor/hooks.json").write_text(json.dumps({"version": 1, "hooks": hooks}))


def listen(driver, **others):
    """Log every event from a project hook, and return what reads the log."""
    install(
        driver.work, **{event: [{"command": "cat >> ../log"}, *others.get(event, [])] for event in EVENTS}
    )
    return lambda: list(map(json.loads, (driver.work.parent / "log").read_text().splitlines()))


def names(payloads):
    return [payload["hook_event_name"] for payload in payloads]


def test_events_fire_in_order_with_the_payloads_of_the_real_cli(driver, captures):
    log = listen(driver)
    printed = driver.play(shell("echo hi"), edit("a", "x"), read("a"), delete("a"), read("a"))
    payloads = log()
    assert names(payloads) == [
        "sessionStart",
        *("preToolUse", "beforeShellExecution", "afterShellExecution", "postToolUse"),
        *("preToolUse", "afterFileEdit", "postToolUse"),
        *("preToolUse", "beforeReadFile", "postToolUse"),
        *("preToolUse", "postToolUse"),
        *("preToolUse", "postToolUseFailure"),
        "sessionEnd",
    ]
    for index, name in {
        0: "captured/sessionStart.cli-2026.08",
        2: "schema/beforeShellExecution.cli",
        6: "schema/afterFileEdit",
        8: "captured/preToolUse.cli-2026.08-read",
        9: "schema/beforeReadFile",
        11: "schema/preToolUse.delete",
    }.items():
        assert shape(payloads[index]) == shape(json.loads((captures / f"hooks/{name}.json").read_text()))
    assert {payload["conversation_id"] for payload in payloads} == {printed.chat}
    assert payloads[1]["tool_use_id"] == printed.events[2]["call_id"]
    assert json.loads(payloads[4]["tool_output"]) == {"output": "hi\n", "exitCode": 0}
    assert payloads[5]["tool_input"] == {"file_path": str(driver.work / "a"), "content": "x"}


@pytest.mark.parametrize(
    ("gate", "step"),
    [
        ("preToolUse", shell("touch made")),
        ("beforeShellExecution", shell("touch made")),
        ("preToolUse", edit("made", "")),
        ("preToolUse", delete("kept")),
        ("beforeReadFile", read("kept")),
    ],
)
def test_a_deny_beats_an_allow_stops_the_chain_and_rejects_the_call(driver, gate, step):
    (driver.work / "kept").write_text("private words")
    replies = {"permission": "allow"}, DENY | {"agent_message": "Lost."}
    log = listen(driver, **{gate: [{"command": answering(reply)} for reply in replies]})
    printed = driver.play(step)
    assert printed.results[0]["rejected"]["reason"].startswith("Not here.")
    assert "Lost." not in printed.stdout
    assert "private words" not in printed.stdout
    assert sorted(path.name for path in driver.work.iterdir()) == [".cursor", "kept"]
    assert names(log())[-3:] == [gate, "postToolUseFailure", "sessionEnd"]
    assert log()[-2]["failure_type"] == "permission_denied"


@pytest.mark.parametrize(
    ("entry", "runs", "runs_if_closed"),
    [
        ({"command": answering({})}, True, True),
        ({"command": answering({"permission": "ask"})}, True, True),
        ({"command": answering({"continue": False})}, True, True),
        ({"command": f"echo 'noise {{'; {answering({'permission': 'allow'})}"}, True, True),
        ({"command": answering(DENY), "matcher": "^git"}, True, True),
        ({"command": answering(DENY), "matcher": "(?<word>ru)"}, False, False),
        ({"command": "true"}, True, False),
        ({"command": "echo fine"}, False, False),
        ({"command": answering({"permission": "yes"})}, False, False),
        ({"command": answering({"permission": "allow", "user_message": None})}, False, False),
        ({"command": "exit 2"}, False, False),
        ({"command": f"{answering(DENY)}; exit 1"}, True, False),
        ({"command": "./absent"}, True, False),
        ({"command": "kill -9 $$"}, True, False),
        ({"command": "sleep 30", "timeout": 0.1}, True, False),
        ({"command": f"{answering(DENY)}; sleep 30 &", "timeout": 0.3}, True, False),
    ],
)
def test_what_each_ending_of_a_hook_means(driver, home, entry, runs, runs_if_closed):
    for closed, expected in ((False, runs), (True, runs_if_closed)):
        install(home, beforeShellExecution=[entry | {"failClosed": closed}])
        assert driver.play(shell("true")).outcomes == ["success" if expected else "rejected"]


def test_both_files_run_each_in_its_own_folder_with_the_session_s_variables(driver, home):
    entries = [{"command": 'echo "$PWD $CURSOR_PROJECT_DIR $GIVEN"; exit 2'}]
    install(driver.work, preToolUse=entries, sessionStart=[{"command": answering({"env": {"GIVEN": "yes"}})}])
    install(home, preToolUse=entries)
    reason = driver.play(read("a")).results[0]["rejected"]["reason"]
    assert reason.startswith(f"{driver.work} {driver.work} yes\n\n---\n\n{home}/.cursor {driver.work} yes")


def test_the_second_gate_sees_a_rewritten_command(driver):
    log = listen(driver, preToolUse=[{"command": answering({"updated_input": {"command": "echo new"}})}])
    assert driver.play(shell("echo old")).results[0]["success"]["stdout"] == "new\n"
    assert log()[2]["command"] == "echo new"


def test_an_allow_does_not_replace_approval(driver, home):
    install(home, beforeShellExecution=[{"command": answering({"permission": "allow"})}])
    assert driver.play(shell("true"), flags=()).results[0]["rejected"]["reason"] == ""


def test_hooks_can_be_ignored_and_a_linked_project_file_always_is(driver, tmp_path):
    install(driver.work, preToolUse=[{"command": answering(DENY)}])
    assert driver.play(shell("true")).outcomes == ["rejected"]
    driver.agent.configure(ignore_hooks=True)
    assert driver.play(shell("true")).outcomes == ["success"]
    driver.agent.configure(ignore_hooks=False)
    (driver.work / ".cursor").symlink_to((driver.work / ".cursor").rename(tmp_path / "linked"))
    assert driver.play(shell("true")).outcomes == ["success"]


def test_files_load_or_are_dropped_as_by_the_real_loader(captures, tmp_path):
    files = list((captures / "hooks").glob("configs*/hooks.*"))
    assert len(files) >= 13
    assert {path.name.split(".")[1] for path in files if load(path, tmp_path) is None} == {
        *("no-version", "schema-url", "trailing-comma", "bom-crlf", "url-in-command", "claude-event-name")
    }


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "x", "timeout": 0},
        {"command": "x", "timeout": "5"},
        {"command": "x", "matcher": "*.py"},
        {"command": "x", "matcher": "(?i)shell"},
        {"command": "x", "failClosed": 1},
        {"command": "x", "loop_limit": 0},
        {"type": "prompt", "prompt": ""},
        {"matcher": "*", "hooks": [{"command": "x"}]},
        "x",
    ],
)
def test_one_flawed_entry_drops_the_whole_file(tmp_path, entry):
    install(tmp_path, preToolUse=[{"command": "fine"}], stop=[entry])
    assert load(tmp_path / ".cursor/hooks.json", tmp_path) is None


def test_comment_marks_cut_a_command_in_silence(tmp_path):
    install(tmp_path, stop=[{"command": "a/*.py b/**/c"}])
    assert [hook.command for hook in load(tmp_path / ".cursor/hooks.json", tmp_path)] == ["ac"]
