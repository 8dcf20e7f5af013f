"""The stand-in's `acp`, held to Cursor's recordings and to the official SDK's schema."""

import json
import subprocess

import pytest

from outrider.testing import edit, hang, read, say, shell, think

schema = pytest.importorskip("acp.schema", reason="the ACP SDK does not install on this Python")


@pytest.fixture
def talk(agent, repo):
    """Sends a request, refuses what the agent asks meanwhile, and gives all that came up to the reply."""
    process = subprocess.Popen([agent.path, "acp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def send(**message):
        process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def talk(method, *, cancel=False, **params):
        send(id=7, method=method, params=params)
        if cancel:
            send(method="session/cancel", params={"sessionId": params["sessionId"]})
        messages = []
        for message in map(json.loads, process.stdout):
            messages.append(message)
            if "method" not in message:
                break
            if "id" in message:
                send(id=message["id"], result={"outcome": {"outcome": "selected", "optionId": "reject-once"}})
        return messages

    with process:
        yield talk
        process.kill()


def shapes(messages):
    """Each kind of message, by its keys."""
    for message in messages:
        body = message.get("result") or message["params"].get("update") or message["params"]
        yield (
            message.get("method"),
            body.get("sessionUpdate"),
            *sorted(body),
            *sorted(body.get("toolCall", ())),
        )


def test_a_turn_has_only_shapes_that_cursor_was_recorded_sending(agent, talk, repo, captures):
    agent.play([think("Hm."), read("calc.py"), shell("echo x > x"), edit("out.txt", "hi"), say("Done.")])
    greeting, opened = (
        talk("initialize", protocolVersion=1),
        talk("session/new", cwd=str(repo), mcpServers=[]),
    )
    turn = talk(
        "session/prompt", sessionId=opened[0]["result"]["sessionId"], prompt=[{"type": "text", "text": "Go"}]
    )

    rows = map(
        json.loads, (captures / "cli/acp-cursor/wire-permission-reject.jsonl").read_text().splitlines()
    )
    recorded = [row["msg"] for row in rows if row["dir"] == "a2c"]
    assert set(shapes(greeting + opened + turn)) <= set(shapes(recorded))
    assert greeting[0]["result"]["agentCapabilities"] == recorded[0]["result"]["agentCapabilities"]
    ours, theirs = ([each for each in side if "id" in each and "method" in each] for side in (turn, recorded))
    assert [(each["id"], each["params"]["options"]) for each in ours] == [(0, theirs[0]["params"]["options"])]
    assert not (repo / "x").exists()

    schema.NewSessionResponse.model_validate(opened[0]["result"])
    for message in turn[:-1]:
        kind = schema.RequestPermissionRequest if "id" in message else schema.SessionNotification
        kind.model_validate(message["params"])


def test_cancel_load_and_the_model_behave_as_in_cursor(agent, talk, repo):
    agent.play([hang()])
    place = {"cwd": str(repo), "mcpServers": []}
    assert talk("session/load", sessionId="unknown", **place)[0]["error"]["code"] == -32602
    session = talk("session/new", **place)[0]["result"]["sessionId"]
    assert talk("session/set_model", sessionId=session, modelId="auto")[0]["error"]["code"] == -32602
    prompt = [{"type": "text", "text": "Go"}]
    assert talk("session/prompt", sessionId=session, prompt=prompt, cancel=True)[0]["result"] == {
        "stopReason": "cancelled"
    }
    assert talk("session/load", sessionId=session, **place)[0]["params"]["update"]["content"] == prompt[0]
