import itertools
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import jsonschema
import psutil
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from outrider.core.errors import ServiceError, UsageError
from outrider.testing import CursorService
from outrider.testing import script as s
from outrider.testing.service.frames import encode, parse
from tests.support import is_alive, until

REPO = {"url": "https://github.com/example/calc", "startingRef": "main"}
AGENT_ID = "bc-00000000-0000-4000-8000-000000000001"
PROMPT = {"prompt": {"text": "Go"}}
STEER = {"prompt": {"text": "Turn left"}, "delivery": "steer"}


class Client(httpx.Client):
    def __init__(self, service):
        super().__init__(base_url=service.url, headers={"Authorization": f"Bearer {service.key}"}, timeout=30)

    def create(self, **fields):
        """The paths of a new agent and of its run."""
        reply = self.post("/v1/agents", json=PROMPT | {"repos": [REPO]} | fields)
        assert reply.status_code == 201, reply.text
        agent = f"/v1/agents/{reply.json()['agent']['id']}"
        return agent, f"{agent}/runs/{reply.json()['run']['id']}"

    def frames(self, run, after=None):
        return list(parse(self.get(f"{run}/stream", headers={"Last-Event-ID": after} if after else {}).text))

    def status(self, run):
        return self.get(run).json()["status"]

    def reach(self, run, status):
        until(lambda: self.status(run) == status)


def refusal(reply):
    return reply.status_code, reply.json()["error"]["code"]


def id_of(path):
    return path.rsplit("/", 1)[1]


def calls(frames, status="completed"):
    return [f.data for f in frames if f.event == "tool_call" and f.data["status"] == status]


@pytest.fixture(scope="module")
def shared():
    with CursorService(heartbeat_s=0.2) as service:
        yield service


@pytest.fixture
def service(shared):
    shared.play()
    shared.clear_faults()
    return shared


@pytest.fixture
def client(service):
    with Client(service) as client:
        yield client


@pytest.fixture
def finished(client):
    _, run = client.create()
    client.reach(run, "FINISHED")
    return run


def test_a_run_has_the_shape_of_a_real_one(service, client):
    service.play([s.think("Hmm, so"), s.say("First. "), s.shell("true"), s.say("Héllo, world")])
    service.fault("create", creating_s=2)
    _, run = client.create()
    frames = client.frames(run)
    assert [f.data["status"] for f in frames if f.event == "status"] == ["CREATING", "RUNNING", "FINISHED"]
    assert {f.id for f in frames if f.event in ("status", "heartbeat")} == {None}
    for frame, twin in itertools.pairwise(frames):
        if frame.event in ("assistant", "thinking"):
            assert twin.id == frame.id
            assert twin.event == "interaction_update"
            assert twin.data["text"] == frame.data["text"]
    result, done = frames[-2:]
    assert result.event == "result"
    assert done.event == "done"
    assert done.id == result.id
    ended = next(f for f in frames if f.data.get("type") == "turn-ended")
    assert int(result.id.split("-")[0]) > int(ended.id.split("-")[0])
    assert result.data["text"] == client.get(run).json()["result"] == "Héllo, world"
    assert result.data["git"] == {"branches": [{"repoUrl": "github.com/example/calc"}]}
    assert service.said(id_of(run)) == "First. Héllo, world"
    assert [f for f in service.frames(id_of(run)) if f.id] == [f for f in frames if f.id]


def test_resuming_from_any_id_gives_what_came_after_it(service, client):
    service.play([s.say("Hello there"), s.read("missing")])
    _, run = client.create()
    client.reach(run, "FINISHED")
    opening, *history = client.frames(run)
    assert opening.data["status"] == "FINISHED"
    ends = {frame.id: index + 1 for index, frame in enumerate(history) if frame.id}
    for id, end in ends.items():
        assert client.frames(run, id) == [opening, *(history[end:] or [(None, "done", {})])]
    unknown = client.get(f"{run}/stream", headers={"Last-Event-ID": "1-0"})
    assert refusal(unknown) == (400, "invalid_last_event_id")


def test_tools_really_act_and_are_reported_under_workspace(tmp_path):
    (tmp_path / "old.txt").write_text("old\n")
    turn = [
        s.edit("src/new.py", "a\nb\n"),
        s.delete("old.txt"),
        s.shell("cat src/new.py"),
        s.shell("exit 3"),
        s.shell("sleep 30", timeout_ms=50),
        s.refused("touch never"),
        s.read("old.txt"),
        s.shell("seq 1000"),
    ]
    with CursorService(turn, workspace=tmp_path, truncate_bytes=2000) as service, Client(service) as client:
        frames = client.frames(client.create()[1])
    *results, large = calls(frames)
    edited, deleted, shown, failed, late, refused, missing = (call["result"] for call in results)
    assert [p.name for p in tmp_path.rglob("*")] == ["src", "new.py"]
    assert [list(call.get("args", ())) for call in calls(frames, "running")[:3]] == [
        [],
        ["path"],
        ["path", "streamContent"],
    ]
    assert edited["success"]["diffString"].startswith("--- /dev/null\n+++ b//workspace/src/new.py\n")
    assert edited["success"]["linesRemoved"] == 1
    assert "beforeFullFileContent" not in edited["success"]
    assert deleted["success"]["fileSize"] == "4"
    assert shown["success"]["stdout"] == "a\nb\n"
    assert "exitCode" not in shown["success"]
    assert failed["failure"]["exitCode"] == 3
    assert [next(iter(r)) for r in (late, refused, missing)] == ["timeout", "rejected", "fileNotFound"]
    assert large["truncated"] == {"result": True}
    assert "result" not in large


def test_parallel_calls_finish_in_any_order(service, client):
    slow = "until [ -e second ]; do sleep 0.01; done; sleep 1"
    service.play([s.open_call("never"), s.parallel(s.shell(slow), s.shell("touch second"))])
    frames = client.frames(client.create()[1])
    assert [c["args"]["command"] for c in calls(frames, "running")] == ["never", slow, "touch second"]
    assert [c["args"]["command"] for c in calls(frames)] == ["touch second", slow]


@pytest.mark.parametrize(
    ("step", "status", "error"),
    [
        (s.fail(), "ERROR", None),
        (s.fail("No disk"), "ERROR", "No disk"),
        (s.expire(), "EXPIRED", None),
        (s.replay("/no/such.sse"), "ERROR", "could not play"),
        ({"step": "dance"}, "ERROR", "dance"),
    ],
)
def test_ways_to_end(service, client, step, status, error):
    service.play([s.say("So"), step, s.say("never")])
    _, run = client.create()
    assert client.frames(run)[-2].data["status"] == status
    detail = client.get(run).json()
    assert detail["status"] == status
    assert error in detail["error"]["message"] if error else "error" not in detail
    assert service.said(id_of(run)) == "So"


def test_cancel_ends_the_command_and_replays_as_finished(service, client, tmp_path):
    pid = tmp_path / "pid"
    service.play([s.shell(f"echo $$ > {pid}; exec sleep 60")], [s.recall()])
    agent, run = client.create()
    until(lambda: pid.exists() and pid.read_text())
    assert refusal(client.post(f"{agent}/runs", json=PROMPT)) == (409, "agent_busy")
    assert client.post(f"{run}/cancel").json() == {"id": id_of(run)}
    client.reach(run, "CANCELLED")
    until(lambda: not psutil.pid_exists(int(pid.read_text())))
    frames = client.frames(run)
    assert [f.data["status"] for f in frames if f.event in ("status", "result")] == [
        "FINISHED",
        "FINISHED",
        "CANCELLED",
    ]
    assert refusal(client.post(f"{run}/cancel")) == (409, "run_not_cancellable")
    second = service.start_run(id_of(agent), "And now?")
    assert client.frames(f"{agent}/runs/{second}")[-2].data["text"] == "Go"
    assert service.agents()[-1].runs == [(id_of(run), "Go", "CANCELLED"), (second, "And now?", "FINISHED")]


@pytest.mark.parametrize(("rest", "runs"), [([s.say("straight on")], 1), ([], 2)])
def test_a_steer_is_taken_at_the_next_step_or_starts_the_next_run(service, client, tmp_path, rest, runs):
    service.play([s.wait_for(tmp_path / "go"), *rest], [s.say("left")])
    agent, run = client.create()
    client.reach(run, "RUNNING")
    assert refusal(client.post(f"{agent}/runs", json=STEER | {"runId": "x"})) == (400, "validation_error")
    reply = client.post(f"{agent}/runs", json=STEER)
    assert reply.status_code == 202
    assert reply.json() == {"delivery": "steered", "runId": id_of(run)}
    (tmp_path / "go").touch()
    until(lambda: [r.status for r in service.agents()[-1].runs] == ["FINISHED"] * runs)
    assert service.said(service.agents()[-1].runs[-1].id) == "left"


def test_background_work_keeps_the_run_alive_and_queues_a_steer(service, client):
    service.play([s.say("Started"), s.background(60)], [s.say("left")])
    agent, run = client.create()
    client.reach(run, "WAITING_FOR_BACKGROUND_WORK")
    assert client.post(f"{agent}/runs", json=STEER).json() == {"delivery": "queued"}
    client.post(f"{run}/cancel")
    until(lambda: [r.status for r in service.agents()[-1].runs] == ["CANCELLED", "FINISHED"])


def test_a_goal_run_cannot_be_read(service, client, finished):
    agent = finished.split("/runs/")[0]
    goal = service.start_run(id_of(agent), "Keep going", goal=True)
    assert client.get(agent).json()["latestRunId"] == goal
    assert client.get(f"{agent}/runs/{goal}").status_code == 400


def test_the_agent_stream_spans_runs_until_archiving(service, client, finished):
    agent = finished.split("/runs/")[0]
    service.play(s.say("Two"))
    seen = ""
    with client.stream("GET", f"{agent}/stream") as stream:
        service.start_run(id_of(agent), "Again")
        for text in stream.iter_text():
            seen += text
            if seen.count("turn-ended") == 2:
                client.post(f"{agent}/archive")
    frames = list(parse(seen))
    assert "".join(f.data["text"] for f in frames if f.event == "assistant") == "Done.Two"
    assert "result" not in {f.event for f in frames}
    assert [f.data for f in frames[-2:]] == [{"agentId": id_of(agent), "status": "CANCELLED"}, {}]
    assert refusal(client.post(f"{agent}/runs", json=PROMPT)) == (409, "agent_archived")


@pytest.mark.parametrize(("delay_s", "total"), [(0, 12), (600, 0)])
def test_usage_is_zero_until_recorded(tmp_path, delay_s, total):
    turn = [s.usage(10, 2), s.wait_for(tmp_path / "go")]
    with CursorService(turn, usage_delay_s=delay_s) as service, Client(service) as client:
        agent, run = client.create()
        client.reach(run, "RUNNING")
        assert client.get(f"{agent}/usage").json()["totalUsage"]["totalTokens"] == 0
        (tmp_path / "go").touch()
        client.reach(run, "FINISHED")
        assert client.get(f"{agent}/usage").json()["totalUsage"]["totalTokens"] == total


def test_paging_lists_each_agent_once_newest_first(service, client):
    for _ in range(5):
        client.create()
    ids, query = [], {"limit": 2}
    while True:
        page = client.get("/v1/agents", params=query).json()
        ids += [item["id"] for item in page["items"]]
        if "nextCursor" not in page:
            break
        query["cursor"] = page["nextCursor"]
    assert ids == [agent.id for agent in reversed(service.agents())]
    assert client.get("/v1/agents?limit=101").status_code == 400


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"prompt": {"text": ""}}, "validation_error"),
        ({"prompt": {"text": "x", "images": [{"data": "aGk="}]}}, "validation_error"),
        ({"prompt": {"text": "x", "images": [{"data": "?", "mimeType": "image/png"}]}}, "validation_error"),
        ({"title": "x"}, "validation_error"),
        ({"name": None}, "validation_error"),
        ({"name": "x" * 101}, "validation_error"),
        ({"agentId": "mine"}, "validation_error"),
        ({"agentId": AGENT_ID, "envVars": {"A": "b"}}, "validation_error"),
        ({"envVars": {"CURSOR_X": "b"}}, "validation_error"),
        ({"env": {"type": "machine"}}, "validation_error"),
        ({"mcpServers": [{"name": "a"}]}, "validation_error"),
        ({"model": {"id": "composer-2"}}, "invalid_model"),
        ({"model": {"id": "composer-2.5", "params": [{"id": "fast", "value": True}]}}, "validation_error"),
        ({"model": {"id": "composer-2.5", "params": [{"id": "effort", "value": "low"}]}}, "invalid_model"),
    ],
)
def test_a_bad_request_creates_nothing(service, client, fields, code):
    before = len(service.agents())
    assert refusal(client.post("/v1/agents", json=PROMPT | fields)) == (400, code)
    assert len(service.agents()) == before


def test_the_key_is_checked_and_requests_are_recorded(service, client):
    refused = client.get("/v1/me", headers={"Authorization": "Bearer wrong"})
    assert refused.status_code == 401
    assert refused.json()["code"] == "error"
    assert client.get("/v1/me", auth=(service.key, "")).headers["x-request-id"]
    assert refusal(client.post("/v1/agents")) == (400, "missing_body")
    assert refusal(client.post("/v1/agents?a=1", content="{")) == (400, "validation_error")
    last = service.requests("create")[-1]
    assert last.method == "POST"
    assert last.path == "/v1/agents?a=1"
    assert last.body == "{"
    assert last.headers["authorization"] == f"Bearer {service.key}"


def test_faults_queue_up_and_run_out(service, client):
    service.fault("me", status=429, retry_after=7, times=2)
    service.fault("me", status=502, body="<h1>Bad gateway</h1>")
    service.fault("me", delay_s=0.2)
    replies = [client.get("/v1/me") for _ in range(5)]
    assert [reply.status_code for reply in replies] == [429, 429, 502, 200, 200]
    assert refusal(replies[0])[1] == "rate_limit_exceeded"
    assert replies[0].headers["Retry-After"] == "7"
    assert replies[2].text == "<h1>Bad gateway</h1>"
    assert replies[3].elapsed.total_seconds() >= 0.19


def test_a_lost_reply_hides_an_action_that_was_done(service, client):
    service.fault("create", status=500)
    service.fault("create", lose_reply=True)
    body = PROMPT | {"agentId": AGENT_ID}
    assert client.post("/v1/agents", json=body).status_code == 500
    assert refusal(client.get(f"/v1/agents/{AGENT_ID}")) == (404, "agent_not_found")
    with pytest.raises(httpx.TransportError):
        client.post("/v1/agents", json=body)
    assert refusal(client.post("/v1/agents", json=body)) == (409, "agent_id_conflict")


def test_a_stream_is_cut_at_the_byte(service, client, finished):
    whole = client.get(f"{finished}/stream").content
    for size in (0, 1, 100, 333, len(whole) - 1):
        service.fault("stream", cut_after=size)
        assert client.get(f"{finished}/stream").content == whole[:size]
    service.fault("stream", cut_after=333, reset=True)
    with pytest.raises(httpx.TransportError):
        client.get(f"{finished}/stream")


def test_a_stream_ends_in_an_error_frame(service, client, finished):
    whole = client.frames(finished)
    service.fault("stream", error="stream_unavailable", cut_after=333)
    *start, error, done = client.frames(finished)
    assert 1 < len(start) < len(whole)
    assert start == whole[: len(start)]
    assert error.id is None
    assert error.data["code"] == "stream_unavailable"
    assert done == (None, "done", {})


def test_a_cursor_fault_waits_for_a_request_with_a_cursor(service, client, finished):
    service.fault("stream", last_event_id="ignore")
    service.fault("stream", last_event_id="refuse")
    whole = client.frames(finished)
    assert client.frames(finished, whole[3].id) == whole
    refused = client.get(f"{finished}/stream", headers={"Last-Event-ID": whole[3].id})
    assert refusal(refused) == (400, "invalid_last_event_id")


def test_a_run_stuck_in_creating_sends_heartbeats_and_refuses_cancel(service, client):
    service.fault("create", creating_s=float("inf"))
    _, run = client.create()
    with client.stream("GET", f"{run}/stream") as stream:
        assert "event: heartbeat" in stream.iter_lines()
    assert refusal(client.post(f"{run}/cancel")) == (409, "run_not_cancellable")


def test_a_cancel_can_have_no_effect(service, client, tmp_path):
    service.play(s.wait_for(tmp_path / "go"))
    service.fault("cancel", no_effect=True)
    _, run = client.create()
    assert client.post(f"{run}/cancel").status_code == 200
    (tmp_path / "go").touch()
    assert client.frames(run)[-2].data["status"] == "FINISHED"


def test_runs_go_on_through_an_outage(service, client, tmp_path):
    service.play([s.wait_for(tmp_path / "go"), s.say("Still here")])
    _, run = client.create()
    with client.stream("GET", f"{run}/stream") as stream:
        service.outage(600)
        with pytest.raises(httpx.TransportError):
            stream.read()
    with pytest.raises(httpx.ConnectError):
        client.get(run)
    (tmp_path / "go").touch()
    until(lambda: service.agents()[-1].runs[0].status == "FINISHED")
    service.outage(0)
    assert client.get(run).json()["result"] == "Still here"


def test_raw_text_and_timestamps(service, client):
    service.play([s.raw("event: novel\ndata: not json\n\n"), s.timestamps(5, 100)])
    began = time.time_ns()
    _, run = client.create()
    assert (None, "novel", "not json") in client.frames(run)
    stamps = [int(word) for word in service.said(id_of(run)).split()]
    assert len(stamps) == 5
    assert began < stamps[0] < stamps[-1] < time.time_ns()


def test_hundreds_of_streams_stay_open(service, client):
    service.play(s.hang())
    _, run = client.create()
    request = f"GET {run}/stream HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {service.key}\r\n\r\n".encode()
    connections = [socket.create_connection(("127.0.0.1", client.base_url.port), 20) for _ in range(200)]
    for connection in connections:
        connection.sendall(request)
    for connection in connections:
        with connection, connection.makefile("rb") as lines:
            assert b"event: heartbeat\n" in lines


def test_misuse_is_named(service):
    with pytest.raises(UsageError, match="follow_up"):
        service.fault("followup", status=500)
    with pytest.raises(UsageError, match="cut_after"):
        service.fault("stream", cut=5)
    with pytest.raises(UsageError, match="no run"):
        service.frames("run-x")
    with pytest.raises(ServiceError, match="with CursorService"):
        CursorService().agents()


def test_the_service_leaves_with_its_parent():
    program = (
        "from outrider.testing import CursorService\n"
        "with CursorService() as service: print(service.pid, service.workspace, flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1, text=True) as parent:
        pid, workspace = parent.stdout.readline().split()
        parent.kill()
    until(lambda: not is_alive(int(pid)))
    assert not Path(workspace).exists()


@given(st.lists(st.text()))
def test_any_text_survives_a_frame(texts):
    stream = b"".join(encode("assistant", {"text": text}, "1-0") for text in texts)
    assert [frame.data["text"] for frame in parse(stream.decode())] == texts


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("run_a_tool_heavy", "FINISHED"),
        ("run_a_resume_from_mid", "FINISHED"),
        ("run_c_postcancel", "CANCELLED"),
    ],
)
def test_a_capture_is_played_byte_for_byte(service, client, captures, name, status):
    capture = captures / "cloud" / f"{name}.sse"
    service.play(s.replay(capture))
    _, run = client.create()
    assert client.get(f"{run}/stream").content == capture.read_bytes()
    assert client.status(run) == status


def test_resuming_a_capture_gives_what_cursor_gave(service, client, captures):
    service.play(s.replay(captures / "cloud/run_a_tool_heavy.sse"))
    _, run = client.create()
    client.reach(run, "FINISHED")
    recorded = list(parse((captures / "cloud/run_a_resume_from_mid.sse").read_text()))
    assert client.frames(run, "1783535963446-0")[1:] == recorded[1:]


def test_a_recorded_break_befalls_one_connection(service, client, captures, tmp_path):
    capture = captures / "cloud/run_c_precancel.sse"
    service.play([s.replay(capture), s.wait_for(tmp_path / "go")])
    _, run = client.create()
    assert client.get(f"{run}/stream").content == capture.read_bytes()
    assert client.status(run) == "RUNNING"
    (tmp_path / "go").touch()
    assert client.frames(run)[-2].event == "result"


def test_requests_and_replies_fit_the_openapi_file(service, client, captures):
    spec = yaml.safe_load((captures / "cloud/cloud-agents-openapi-2026-07.yaml").read_text())

    def fits(value, holder):
        if "$ref" in holder:
            holder = spec["components"]["responses"][id_of(holder["$ref"])]
        schema = holder["content"]["application/json"]["schema"]
        jsonschema.Draft4Validator(schema | {"components": spec["components"]}).validate(value)

    def call(method, template, status, body=None):
        operation = spec["paths"][template][method]
        reply = client.request(method, template.format(**ids), json=body)
        assert reply.status_code == status, reply.text
        if body:
            fits(body, operation["requestBody"])
        fits(reply.json(), operation["responses"][str(status)])
        return reply.json()

    pull = "https://github.com/example/calc/pull/1"
    tools = [s.edit("a", "b"), s.read("a"), s.delete("a"), s.todos([("a", "pending")]), s.plan("# Plan")]
    service.play([*tools, s.shell("true"), s.push("cursor/a", pull), s.say("Done")], [s.hang()])
    images = [{"data": "aGk=", "mimeType": "image/png"}, {"url": "https://example.com/a.png"}]
    body = {
        "prompt": {"text": "Go", "images": images},
        "model": {"id": "grok-4.5", "params": [{"id": "effort", "value": "low"}]},
        "name": "Calc",
        "env": {"type": "pool", "name": "big"},
        "repos": [REPO],
        "autoCreatePR": True,
        "mode": "plan",
        "envVars": {"A": "b"},
        "mcpServers": [
            {"name": "a", "command": "a"},
            {"name": "b", "url": "https://example.com", "auth": {"CLIENT_ID": "c"}},
        ],
        "customSubagents": [{"name": "a", "description": "b", "prompt": "c", "model": {"id": "default"}}],
    }
    agent, run, ids = "/v1/agents/{id}", "/v1/agents/{id}/runs/{runId}", {}
    created = call("post", "/v1/agents", 201, body)
    ids = {"id": created["agent"]["id"], "runId": created["run"]["id"]}
    tool_frames = [f._asdict() for f in client.frames(run.format(**ids)) if f.event == "tool_call"]
    assert len(tool_frames) == 17
    event = {"$ref": "#/components/schemas/RunStreamToolCallEvent"}
    for frame in tool_frames:
        fits(frame, {"content": {"application/json": {"schema": event}}})
    assert call("get", run, 200)["git"]["branches"][0]["prUrl"] == pull
    for path in ("/v1/me", "/v1/models", "/v1/agents", agent, f"{agent}/runs", f"{agent}/usage"):
        call("get", path, 200)
    ids["runId"] = call("post", f"{agent}/runs", 201, PROMPT)["run"]["id"]
    call("post", f"{agent}/runs", 409, PROMPT)
    client.reach(run.format(**ids), "RUNNING")
    call("post", f"{run}/cancel", 200)
    for endpoint, path, status in (("stream", f"{run}/stream", 410), ("usage", f"{agent}/usage", 403)):
        service.fault(endpoint, status=status)
        call("get", path, status)
    call("post", f"{agent}/archive", 200)
    call("post", f"{agent}/unarchive", 200)
    call("delete", agent, 200)
    call("get", agent, 404)
