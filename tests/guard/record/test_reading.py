"""Listing, searching, replaying and exporting the record."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from outrider import testing as t
from outrider.guard.record import conversations
from outrider.guard.record.expiry import expire_delegated
from outrider.guard.record.store import Record
from outrider.host.paths import Home
from tests.guard.hook_driver import needs_cel
from tests.guard.record.deliveries import chat, hook, payload, shell, sql, store
from tests.support import cli, cli_json, found_under, until

OTEL_TUI = Path(__file__).parents[3] / ".tools/otel-tui/bin/otel-tui"
RULES = """
[[rule]]
id = "no-make"
when = 'entry.commands.exists(c, c.program == "make")'
action = "block"
reason = "Use the script."

[[rule]]
id = "resets-are-fine"
when = 'true'
action = "allow"
lifts = ["git-discard"]
reason = "Mine."
"""


def test_an_absent_record_reads_as_empty_and_is_not_made(home):
    assert cli_json("guard", "log") == []
    assert cli_json("guard", "verify")["entries"] == cli_json("guard", "replay")["calls"] == 0
    assert cli("guard", "export").stdout == ""
    assert "no entry" in cli("guard", "show", "abc", code=1).stderr
    assert not (home / "outrider" / "record").exists()


def test_a_refusal_is_found_by_the_id_in_its_message():
    cli("daemon", "start")
    message = hook(shell("git reset --hard"))["user_message"]
    store(*chat("hello \x1b]0;title\x07", "hi", conversation="other", workspace="/srv/other"))
    (refusal,) = cli_json("guard", "log", "--refused")
    assert refusal["id"] in message
    shown = cli("guard", "show", refusal["id"][:8].upper()).stdout
    assert "git reset --hard" in shown
    assert "block git-discard" in shown
    assert "app 3.18.25" in shown
    assert len(cli_json("guard", "log", "--conversation", "oth")) == 5
    assert cli_json("guard", "log", "--repo", "/srv/example/project") == [refusal]
    assert [logged["seq"] for logged in cli_json("guard", "log", "--before", 5, "--limit", 2)] == [3, 4]
    assert "\x1b" not in cli("guard", "log").stdout


def test_editor_conversations_are_listed_and_searched_beside_sessions(repo, agent, client):
    store(*chat("Why do webhooks retry?", "Because of a timeout.", "grep -r webhook", workspace=repo))
    agent.play([t.say("The webhook is mended.")])
    run = client.run("Mend the webhook")
    store(*chat("Mend the webhook", "mended", conversation=run.conversation, workspace=repo))
    store(payload("beforeSubmitPrompt", "/srv/other", "far", prompt="A webhook elsewhere"))
    store(payload("beforeSubmitPrompt", repo, "stale", prompt="Abandoned"), ts=time.time() - 3600)

    listed = cli_json("list")
    assert [(row["id"], row["runtime"], row["status"]) for row in listed] == [
        ("far", "editor", "running"),
        (run.id, "cli", "completed"),
        ("chat-1", "editor", "completed"),
        ("stale", "editor", "unknown"),
    ]
    assert set(list(listed[1])[:17]) <= set(listed[2])
    assert listed[2]["session"] == "Why do webhooks retry?"
    assert listed[2]["summary"] == "Because of a timeout."
    assert [row.id for row in client.everything(offset=1, limit=2)] == [run.id, "chat-1"]
    assert [row.id for row in client.everything(repo=".", runtime="editor")] == ["chat-1", "stale"]
    assert [row.id for row in client.everything(status="running")] == ["far"]
    assert "[chat-1] Why do" in cli("list").stdout

    hits = cli_json("search", "WEBHOOK")
    assert [(hit["id"], hit["kind"]) for hit in hits] == [
        ("far", "prompt"),
        *((run.id, "content"), (run.id, "prompt")),
        *(("chat-1", "tool_use"), ("chat-1", "prompt")),
    ]
    assert client.search("webhook", offset=2, limit=2) == hits[2:4]
    assert client.search("webhook", repo=".") == hits[1:]
    assert client.search("webhook", session="chat-1", kind="prompt") == hits[4:]
    assert hits[3]["entry"] in cli("search", "webhook").stdout
    for command in ("rm", "status", "events", "diff"):
        assert "guard expire --conversation chat" in cli(command, "chat", code=1).stderr
    assert "There is no session 'ch'" in cli("status", "ch", code=1).stderr
    assert "no session" in cli("search", "webhook", "--session", "nowhere", code=1).stderr


def test_overlapping_calls_are_one_hit_each_across_the_indexs_files():
    filler = (payload("afterAgentThought", text=str(n)) for n in range(997))
    long = "echo " + "word " * 60 + "ferret"
    gates = [payload("beforeShellExecution", command=command) for command in ("ls ferret", long)]
    first = store(*filler, shell("ls ferret"), shell(long), *gates)[-4:-2]
    assert [hit["entry"] for hit in cli_json("search", "ferret")] == first[::-1]


def test_expiring_one_conversation_takes_it_out_of_the_index_and_keeps_the_rest(home):
    store(*chat("A wombat", "yes", conversation="old"))
    store(*(payload("afterAgentThought", text=str(n)) for n in range(1000)))
    store(*chat("A numbat", "yes", conversation="new"))
    assert len(cli_json("search", "mbat")) == 2
    cli("guard", "expire", "--conversation", "new", "--yes")
    assert found_under(home, "numbat") == []
    assert os.listdir(home / "outrider/record/search") == ["0"]
    assert [hit["id"] for hit in cli_json("search", "mbat")] == ["old"]


def test_an_erasure_that_was_cut_short_finds_the_runs_subagents_again(home):
    store(*chat("A wombat", "yes", conversation="subagent"), run="run-1")
    sql("CREATE TRIGGER cut BEFORE DELETE ON bodies BEGIN SELECT raise(ABORT, 'cut short'); END")
    with Record(Home.find()) as record:
        with pytest.raises(Exception, match="cut short"):
            expire_delegated(record, [], ["run-1"])
        sql("DROP TRIGGER cut")
        expire_delegated(record, [], ["run-1"])
    assert found_under(home, "wombat") == []


@pytest.mark.parametrize(
    ("last", "status"),
    [
        (payload("stop", status="aborted"), "cancelled"),
        (payload("stop"), "unknown"),
        (payload("sessionEnd", reason="error"), "failed"),
        (payload("sessionEnd", reason="window_close"), "cancelled"),
        (
            payload("subagentStop", conversation="up", status="error", child_conversation_id="chat-1"),
            "failed",
        ),
    ],
)
def test_a_conversation_ends_as_cursor_says(last, status):
    store(shell("ls"), last)
    with Record(Home.find()) as record:
        assert conversations.find(record, "chat-1")["status"] == status


@pytest.mark.parametrize("removal", [("rm", "Task"), ("gc", "--older-than", "0", "--yes")])
def test_a_delegated_run_is_recorded_shown_once_and_erased_with_its_session(
    repo, agent, client, home, removal
):
    cli("guard", "install")
    agent.play([t.shell("echo planted"), t.say("Done.")])
    run = client.run("Task", checks=["true planted"])
    assert "echo planted" in [
        logged["title"] for logged in cli_json("guard", "log", "--conversation", run.conversation)
    ]
    assert [row["id"] for row in cli_json("list")] == [run.id]
    assert {hit["id"] for hit in cli_json("search", "planted")} == {run.id}
    cli(*removal)
    assert found_under(home / "outrider" / "record", "planted") == []
    assert cli_json("list") == []
    assert cli_json("guard", "verify")["expired"] > 0


@needs_cel
def test_replay_shows_what_another_policy_would_change(tmp_path, home):
    store(shell("make"), shell("ls"), shell("git reset --hard"), payload("stop"))
    assert cli_json("guard", "replay") == {"calls": 3, "changed": 0, "changes": []}
    new_policy = tmp_path / "new_policy.toml"
    new_policy.write_text(RULES)
    changes = cli_json("guard", "replay", "--policy", new_policy)["changes"]
    assert [(change["title"], change["then"]["verdict"], change["now"]["verdict"]) for change in changes] == [
        ("make", "allow", "block"),
        ("git reset --hard", "block", "allow"),
    ]
    (home / "outrider" / "policy.toml").write_text(RULES)
    assert "2 of 3 decisions would change" in cli("guard", "replay").stdout
    new_policy.write_text(RULES.replace("entry.commands", "entry.comands"))
    assert "new_policy.toml" in cli("guard", "replay", "--policy", new_policy, code=1).stderr


def test_replay_does_not_take_a_lock_or_an_exception_for_policy():
    cli("daemon", "start")
    hook(shell("git reset --hard"))
    cli("guard", "approve", cli_json("guard", "log")[0]["id"], "--scope", "once")
    assert hook(shell("git reset --hard"))["permission"] == "allow"
    hook(payload("beforeSubmitPrompt", prompt="/safely"))
    assert hook(shell("ls"))["permission"] == "deny"
    assert cli_json("guard", "replay") == {"calls": 3, "changed": 0, "changes": []}


def test_export_prints_bodies_and_resumes():
    def exported(*options):
        return [json.loads(line) for line in cli("guard", "export", *options).stdout.splitlines()]

    store(*chat("caf\u00e9 \u2028", "yes"))
    assert exported("--resume")[0]["body"]["payload"]["prompt"] == "caf\u00e9 \u2028"
    store(shell("pwd"))
    assert [logged["seq"] for logged in exported("--resume")] == [6]
    assert exported("--resume") == []
    assert len(exported()) == 6
    assert len(exported("--after", 4)) == 2


@pytest.fixture
def collector():
    """Reads requests with OpenTelemetry's own protobuf schema. It refuses when `room` is used up."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportLogsServiceRequest.FromString(
                self.rfile.read(int(self.headers["Content-Length"]))
            )
            taken = self.path == "/v1/logs" and server.room > 0
            if taken:
                server.room -= 1
                server.logs += request.resource_logs[0].scope_logs[0].log_records
            self.send_response(200 if taken else 400)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.room = 1
        server.logs = []
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def test_export_to_a_collector_goes_on_where_it_stopped(collector):
    store(shell("git reset --hard"), *(payload("afterAgentThought", text=str(n)) for n in range(1100)))
    command = "guard", "export", "--otlp", f"http://127.0.0.1:{collector.server_port}"
    assert "from 1001 on" in cli(*command, code=1).stderr
    collector.room = 9
    assert cli_json(*command) == {"sent": 101}
    assert cli_json(*command) == {"sent": 0}
    assert [json.loads(log.body.string_value)["seq"] for log in collector.logs] == list(range(1, 1102))
    first = collector.logs[0]
    assert first.severity_text == "WARN"
    assert first.event_name == "outrider.preToolUse"
    assert {attribute.key: attribute.value.string_value for attribute in first.attributes}[
        "outrider.rule"
    ] == "git-discard"
    cli("guard", "export", "--otlp", "localhost:4318", code=2)


@pytest.mark.skipif(not (OTEL_TUI.exists() and shutil.which("tmux")), reason="needs otel-tui and tmux")
def test_the_collectors_own_receiver_takes_the_export(tmp_path):
    def tmux(*words):
        return subprocess.check_output(["tmux", "-S", "socket", *map(str, words)], cwd=tmp_path, text=True)

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", http)) == 0

    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        http = one.getsockname()[1]
        grpc = other.getsockname()[1]
    allowed, refused = store(shell("ls"), shell("git reset --hard"))
    options = "--host", "127.0.0.1", "--http", http, "--grpc", grpc, "--disable-internal-metrics"
    pid = int(tmux("new", "-d", "-P", "-F", "#{pane_pid}", "-x", 220, "-y", 50, OTEL_TUI, *options))
    try:
        until(lambda: is_listening() and "Traces" in tmux("capture-pane", "-p"))
        assert cli_json("guard", "export", "--otlp", f"http://127.0.0.1:{http}") == {"sent": 2}
        tmux("send", "Tab", "Tab")
        until(lambda: re.search(rf"INFO .*{allowed}.*\n.*WARN .*{refused}", tmux("capture-pane", "-p")))
    finally:
        os.kill(pid, signal.SIGKILL)  # It outlives a hang-up. tmux ends with it.
