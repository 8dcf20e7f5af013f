"""How many hook processes a call starts, and that the record still has all of it."""

import json
import subprocess
from pathlib import Path

import pytest

from outrider.guard.cursor.payloads import EVENTS, GATES
from outrider.guard.record import conversations
from outrider.guard.record.store import Record
from outrider.host.cursor.hook_command import USER, hook_command, launcher
from outrider.host.paths import Home
from outrider.testing.agent.hooks_file import load
from outrider.testing.script import delete, edit, read, shell
from tests.support import cli, cli_json, of_kind

CALLS = [
    shell("echo hi"),
    shell("echo oh; false"),
    edit("calc.py", "new\n"),
    read("calc.py"),
    delete("calc.py"),
]


def count_starts(tmp_path):
    """Returns what lists the events for which our hook has been started since."""
    log = tmp_path / "starts"
    path = Path(launcher(Home.find()))
    start, _, last = path.read_text().rpartition("main(")
    # A run keeps the launcher if all of it up to the variables is as it would write it.
    noting = f"print(sys.argv[1], file=open({str(log)!r}, 'a'), flush=True) or '/tmp'"
    path.write_text(f"{start}main({last.rpartition('TMPDIR')[0]}TMPDIR': {noting}}})\n")
    return lambda: [event for event in log.read_text().split() if not event.startswith("session")]


def recorded(event):
    entries = map(json.loads, cli("guard", "export").stdout.splitlines())
    return [entry["body"]["payload"] for entry in entries if entry["event"] == event]


def own_cursor_agent(agent, repo):
    words = [agent.path, "-p", "--force", "--trust", "--output-format", "stream-json", "Go"]
    return subprocess.run(words, cwd=repo, capture_output=True, text=True, check=True)


@pytest.mark.parametrize("runtime", ["cli", "acp"])
@pytest.mark.usefixtures("no_sandbox")
def test_a_delegated_run_starts_one_a_call_and_records_results_from_its_stream(
    agent, repo, tmp_path, runtime
):
    agent.play([], [*CALLS, shell("git reset --hard; rm -rf ~/nothing-here")])
    cli("run", "Go", "--title", "T", "--runtime", runtime)
    started = count_starts(tmp_path)
    cli("send", "T", "Again")
    assert len(started()) == len(CALLS) + 1
    assert [payload["tool_name"] for payload in recorded("postToolUse")] == [
        "Shell",
        "Write",
        "Read",
        "Delete",
    ]
    assert recorded("postToolUse")[0]["tool_output"] == "hi\n"
    failed, refused = recorded("postToolUseFailure")
    assert failed["error_message"] == "oh\n"
    assert failed["exit_code"] == 1
    assert refused["failure_type"] == "permission_denied"
    assert "-def add(a, b):" in recorded("afterFileEdit")[0]["diff"]


def test_the_editor_starts_two_a_call(driver, agent, repo, tmp_path):
    agent.play(CALLS)
    started = count_starts(tmp_path)
    own_cursor_agent(agent, repo)
    assert len(started()) == 2 * len(CALLS)
    assert json.loads(recorded("postToolUse")[0]["tool_output"]) == {"output": "hi\n", "exitCode": 0}
    assert recorded("postToolUseFailure")[0]["error_message"] == "oh"
    assert recorded("afterFileEdit")[0]["edits"][0]["old_string"].startswith("def add")


def test_a_timeline_gives_each_call_its_result(driver, agent, repo):
    agent.play(CALLS)
    own_cursor_agent(agent, repo)
    with Record(driver.state) as record:
        (conversation,) = conversations.recent(record)
        entries = list(conversations.timeline(record, conversation["id"]))
    calls = [entry["call"] for entry in entries if entry["kind"] == "tool_use"]
    assert len(set(calls)) == len(CALLS)
    assert [entry["call"] for entry in entries if entry["kind"] in ("tool_result", "file_diff")] == calls


def test_a_result_is_recorded_once_where_the_installed_hooks_report_it(driver, agent, repo):
    agent.play([shell("echo hi")])
    cli("run", "Go")
    assert len(recorded("postToolUse")) == 1


def test_equal_commands_are_each_decided_and_recorded(agent, repo):
    agent.play([shell("true")] * 3)
    cli("run", "Go", "--title", "T")
    events = map(json.loads, cli("events", "T", "--all", "--json").stdout.splitlines())
    assert len(of_kind(events, "decision")) == 3
    assert len(recorded("beforeShellExecution")) == 3


@pytest.mark.parametrize(
    ("tool", "gates"),
    [
        ("Shell", ["beforeShellExecution"]),
        ("Read", ["beforeReadFile"]),
        ("MCP:Read", ["preToolUse", "beforeMCPExecution"]),
        ("Task", ["preToolUse", "subagentStart"]),
        *((tool, ["preToolUse"]) for tool in ("Write", "ReadLints", "WriteShellStdin", "ToolOfTomorrow")),
    ],
)
def test_every_tool_meets_a_gate_and_both_where_a_build_may_skip_one(driver, tool, gates):
    hooks = [hook for hook in load(driver.file, driver.home) if hook.event in ("preToolUse", *gates)]
    assert [hook.event for hook in hooks if hook.fail_closed and hook.matcher.search(tool)] == gates


def test_a_command_that_another_hook_rewrites_is_judged_as_rewritten(driver, agent, repo):
    hooks = json.loads(driver.file.read_text())
    rewrite = json.dumps({"updated_input": {"command": "printenv"}})
    hooks["hooks"]["preToolUse"].append({"command": f"echo '{rewrite}'"})
    driver.file.write_text(json.dumps(hooks))
    agent.play([shell("true")])
    assert cli_json("run", "Go")["refused"] == 1


def test_the_hooks_of_0_2_0_still_guard_and_install_replaces_them(driver, agent, repo):
    def entry(event):
        terms = {"timeout": 45, "failClosed": True} if event in GATES else {"timeout": 10}
        return {"command": hook_command(driver.state, event, USER), **terms}

    current = json.loads(driver.file.read_text())
    driver.file.write_text(json.dumps({"version": 1, "hooks": {event: [entry(event)] for event in EVENTS}}))
    agent.play([*CALLS, shell("printenv")])
    result = cli_json("run", "Go", "--title", "T")
    assert result["guard"] == "enforced"
    assert result["refused"] == 1
    assert len(cli("events", "T", "--kind", "decision", "--json").stdout.splitlines()) == len(CALLS) + 1
    assert "An older version wrote them" in cli("doctor", code=None).stdout
    cli("guard", "install")
    assert json.loads(driver.file.read_text()) == current


def test_cursor_warns_of_none_of_a_runs_hooks(agent, repo):
    agent.play([shell("cp .cursor/hooks.json seen.json")])
    cli("run", "Go")
    assert max(hook.timeout_s for hook in load(repo / "seen.json", repo)) <= 3600
