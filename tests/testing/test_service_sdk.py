"""Cursor's own SDK, as a client that we did not write."""

from collections import Counter

import pytest

from outrider.testing import CursorService, edit, hang, recall, replay, say, shell, think, usage
from tests.support import until

sdk = pytest.importorskip("cursor_sdk")


@pytest.fixture
def service(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with CursorService() as service:
        for name, value in service.env.items():
            monkeypatch.setenv(name, value)
        yield service


@pytest.fixture
def agent(service):
    cloud = sdk.CloudAgentOptions(repos=[sdk.CloudRepository(url="https://github.com/example/calc")])
    try:
        with sdk.Agent.create(model="composer-2.5", cloud=cloud) as agent:
            yield agent
    finally:
        sdk.close_default_client()


def text_of(messages):
    return "".join(block.text for m in messages if m.type == "assistant" for block in m.message.content)


def test_create_stream_follow_up_cancel_and_usage(service, agent):
    first = [think("Easy"), edit("a.txt", "hi\n"), shell("cat a.txt"), usage(100, 7), say("Wrote a.txt.")]
    service.play(first, [usage(0, 0), hang()], [usage(10, 1), recall()])

    run = agent.send("Write a.txt")
    messages = list(run.stream())
    assert text_of(messages) == run.wait().result == "Wrote a.txt."
    done = [m for m in messages if m.type == "tool_call" and m.status == "completed"]
    assert [m.name for m in done] == ["edit_file", "run_terminal_cmd"]
    assert done[1].result["success"]["stdout"] == "hi\n"
    assert run.wait().status == "finished"

    def reach(status):
        until(lambda: service.agents()[0].runs[-1].status == status)

    run = agent.send("Wait")
    reach("RUNNING")
    run.cancel()
    reach("CANCELLED")

    assert agent.send("What did I say?").wait().result == "Write a.txt | Wait"
    assert agent.get_usage().usage.total_tokens == 118
    assert [each.id for each in service.agents()] == [agent.agent_id]


def test_the_sdk_resumes_a_cut_stream(service, agent):
    text = "One two three four five six seven eight nine ten."
    service.play([say(text), hang()])
    service.fault("stream", cut_after=1500)
    messages = []
    for message in agent.send("Count").stream():
        messages.append(message)
        if len(text_of(messages)) >= len(text):
            break
    assert text_of(messages) == text
    assert "Last-Event-ID" in service.requests("stream")[1].headers


def test_a_capture_gives_the_known_messages(captures, service, agent):
    service.play(replay(captures / "cloud/run_a_tool_heavy.sse"))
    counts = Counter(message.type for message in agent.send("Go").stream())
    assert counts == {"status": 3, "thinking": 2, "assistant": 39, "tool_call": 12}
