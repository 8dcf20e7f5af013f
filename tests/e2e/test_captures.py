"""Every real recording, played through the installed command."""

import json

import pytest

from outrider.core.events import Usage
from outrider.testing import hang, replay
from tests.runtimes.cli_recordings import CAPTURES
from tests.support import cli, cli_json, files, of_kind, said, until


def run(*options, code=0):
    result = cli_json("run", "Go", *options, code=code)
    return result, [json.loads(line) for line in cli("events", "Go", "--all", "--json").stdout.splitlines()]


def calls(events):
    uses = {use["id"]: use for use in of_kind(events, "tool_use")}
    assert len(uses) == len(of_kind(events, "tool_use"))
    return [
        (uses[each["id"]]["tool"], uses[each["id"]]["title"], each["status"])
        for each in of_kind(events, "tool_result")
    ]


@pytest.mark.parametrize("name", CAPTURES)
def test_a_recording_of_the_cli(captures, repo, agent, name):
    path, expected = captures / "cli/stream" / name, CAPTURES[name]
    (repo / "calc.py").write_text("def add(a,b):\n    return a+b\n")
    lines = [json.loads(line) for line in path.read_text().splitlines() if line.startswith("{")]
    endings = [line["result"] for line in lines if line["type"] == "result"]
    if name.startswith("excerpt"):
        # The stand-in gives an excerpt an end.
        endings, expected = [""], expected._replace(usage=Usage(17012, 185))
    agent.play([replay(path)])
    # A recording runs no hooks, so a guarded run would rightly be stopped at its first command.
    result, events = run("--unguarded", code=0 if endings else 1)

    assert result["status"] == ("completed" if endings else "failed")
    assert said(events) == "".join(endings)
    assert [(tool, status) for tool, _, status in calls(events)] == [
        (call[0], call[2]) for call in expected.calls
    ]
    assert files(result) == [
        (edit.path, "M" if edit.before else "A", edit.after.count("\n") - (edit.before or "").count("\n"), 0)
        for edit in expected.edits
    ]
    assert result["usage"] == {
        "input_tokens": expected.usage.input_tokens,
        "output_tokens": expected.usage.output_tokens,
    }
    assert result["refused"] == sum(call[2] == "refused" for call in expected.calls)
    assert len(agent.prompts()) == 1


def frames(path, event):
    blocks = (
        dict(line.split(": ", 1) for line in block.splitlines()) for block in path.read_text().split("\n\n")
    )
    return [json.loads(block["data"]) for block in blocks if block.get("event") == event]


@pytest.mark.parametrize("name", ["run_a_tool_heavy.sse", "run_a_resume_from_mid.sse"])
def test_a_recording_of_a_finished_cloud_run(captures, repo, service, name):
    path = captures / "cloud" / name
    service.play([replay(path)])
    result, events = run("--runtime", "cloud")

    assert result["status"] == "completed"
    assert result["files"] == []
    assert result["branch"] is None
    assert result["unrecognised"] == 0
    assert result["summary"] == frames(path, "result")[0]["text"]
    assert said(events) == "".join(frame["text"] for frame in frames(path, "assistant"))
    ended = [frame for frame in frames(path, "tool_call") if frame["status"] == "completed"]
    assert [each["id"] for each in of_kind(events, "tool_result")] == [frame["callId"] for frame in ended]
    assert {status for *_, status in calls(events)} == {"ok"}
    if name == "run_a_tool_heavy.sse":
        assert sorted(tool for tool, *_ in calls(events)) == ["grep", "read", "shell", "shell", "shell"]
        assert {"hostname", "ls -la", "git status", "smoke"} < {title for _, title, _ in calls(events)}


def test_a_cancelled_run_that_replays_as_finished_is_cancelled(captures, repo, service):
    service.play([replay(captures / "cloud/run_c_postcancel.sse")])
    result, events = run("--runtime", "cloud", code=4)
    assert result["status"] == "cancelled"
    assert result["summary"] is None
    assert said(events) == ""


def test_a_stream_that_says_done_does_not_end_its_run(captures, repo, service):
    service.play([replay(captures / "cloud/run_c_precancel.sse"), hang()])
    cli("run", "Go", "--runtime", "cloud", "--detach")
    until(lambda: len(service.requests("stream")) >= 2)
    assert cli_json("wait", "Go", "--timeout", 1, code=3)["status"] == "running"
    assert len(service.requests("stream")) == 2
    assert cli_json("stop", "Go")["status"] == "cancelled"


def test_the_recorded_tool_vocabulary(captures, repo, service, tmp_path):
    lines = (captures / "cloud/tool_vocabulary_live.jsonl").read_text().splitlines()
    recorded = [json.loads(line)["data"] for line in lines if not line.startswith("#")]
    stream = (
        f"id: {n}-0\nevent: tool_call\ndata: {json.dumps(data)}\n\n" for n, data in enumerate(recorded, 1)
    )
    (tmp_path / "calls.sse").write_text("".join(stream))
    service.play([replay(tmp_path / "calls.sse")])
    result, events = run("--runtime", "cloud")

    assert sorted(use["id"] for use in of_kind(events, "tool_use")) == sorted(
        {data["callId"] for data in recorded}
    )
    assert {"shell", "update_todos", "grep", "await", "task"} <= {tool for tool, *_ in calls(events)}
    assert result["plan"][0]["status"] == "in_progress"
    assert result["unrecognised"] == 0
    edits = [
        data["result"]["success"]
        for data in recorded
        if data["name"] in ("edit_file", "delete_file") and "result" in data
    ]
    assert len(of_kind(events, "file_diff")) == len(edits)
