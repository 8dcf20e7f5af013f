"""OpenCode, a real ACP agent that nobody here wrote, edits a git repository. Only its model is scripted."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.sandbox.escapes import Planted
from tests.sandbox.machine import require_sandbox
from tests.support import CALC, cli, files, is_alive, of_kind, said, until

TOOLS = Path(__file__).parents[2] / ".tools"
OFFLINE = (
    "MODELS_FETCH",
    "AUTOUPDATE",
    "DEFAULT_PLUGINS",
    "LSP_DOWNLOAD",
    "SHARE",
    "CLAUDE_CODE",
    "EXTERNAL_SKILLS",
)


class Model(BaseHTTPRequestHandler):
    """Makes the calls in `server.steps`, one a request, and then says what it has been asked so far."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        delta = {"content": "A title"}
        reason = "stop"
        if request.get("tools") and self.server.steps:
            name, arguments = self.server.steps.pop(0)
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {
                "index": 0,
                "id": f"call_{len(request['messages'])}",
                "type": "function",
                "function": function,
            }
            delta = {"tool_calls": [call]}
            reason = "tool_calls"
        elif request.get("tools"):
            prompts = [message["content"] for message in request["messages"] if message["role"] == "user"]
            words = (prompt if isinstance(prompt, str) else prompt[0]["text"] for prompt in prompts)
            delta = {"content": f"{request['model']}: {' | '.join(words)}."}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        for choice in ({"delta": {"role": "assistant", **delta}}, {"delta": {}, "finish_reason": reason}):
            chunk = {"id": "c", "created": 1, "model": request["model"], "choices": [{"index": 0, **choice}]}
            self.wfile.write(f"data: {json.dumps(chunk | {'usage': usage})}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


@pytest.fixture
def opencode(configure, home, repo):
    """The model's list of steps, and the whole environment of the agent."""
    program = next(TOOLS.glob("opencode/node_modules/opencode-*/bin/opencode"), None)
    if program is None:
        pytest.skip("OpenCode is not in .tools; .ci/run installs it")
    configure(f'[acp.opencode]\ncommand = [{json.dumps(str(program))}, "acp"]\nasks_first = true\n')
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.steps = []
        model = {"tool_call": True, "limit": {"context": 128000, "output": 4096}}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"http://127.0.0.1:{server.server_port}/v1", "apiKey": "none"},
            "models": {"first": model, "second": model},
        }
        config = dict.fromkeys(("autoupdate", "lsp", "formatter", "snapshot"), False) | {
            "model": "mock/first",
            "small_model": "mock/first",
            "enabled_providers": ["mock"],
            "share": "disabled",
            "permission": {"edit": "ask", "bash": "ask", "webfetch": "deny"},
            "provider": {"mock": provider},
        }
        env = {f"OPENCODE_DISABLE_{name}": "1" for name in OFFLINE} | {
            "HOME": str(home),
            "PATH": "/usr/bin:/bin",
            "npm_config_offline": "true",
            "OPENCODE_PURE": "1",
            "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.steps, env
        server.shutdown()


@pytest.mark.timeout(300)
def test_opencode_edits_is_cancelled_is_refused_and_remembers(opencode, client, repo):
    steps, env = opencode
    calc = str(repo / "calc.py")
    more = "def mul(a, b):\n    return a * b\n"
    session = client.create_session(agent="opencode", env=env)

    steps += [
        ("read", {"filePath": calc}),
        ("edit", {"filePath": calc, "oldString": "a + b\n", "newString": f"a + b\n{more}"}),
        ("write", {"filePath": str(repo / "NOTES.md"), "content": "mul\n"}),
        ("bash", {"command": "grep -c def calc.py; exit 3", "description": "Count"}),
    ]
    run = session.send("Edit")
    events = list(run.events())
    result = run.wait()
    assert result.status == "completed"
    assert result.error is None
    assert result.runtime == "acp"
    assert result.summary == "first: Edit."
    assert files(result) == [("NOTES.md", "A", 1, 0), ("calc.py", "M", 2, 0)]
    assert [(diff.path, diff.added) for diff in of_kind(events, "file_diff")] == [
        ("calc.py", 2),
        ("NOTES.md", 1),
    ]
    assert [use.tool for use in of_kind(events, "tool_use")] == ["read", "edit", "edit", "shell"]
    results = of_kind(events, "tool_result")
    assert [result.status for result in results] == ["ok", "ok", "ok", "failed"]
    assert results[-1].output == "2\n"
    assert results[-1].exit_code == 3
    assert result.usage.output_tokens == 10

    pid = repo / "pid"
    steps.append(("bash", {"command": "echo $$ > pid; sleep 600", "description": "Wait"}))
    run = session.send("Wait")
    sleeper = int(until(lambda: pid.exists() and pid.read_text(), 120))
    assert run.stop().status == "cancelled"
    assert not is_alive(sleeper)
    assert [result.status for result in run.events(kind="tool_result")] == ["failed"]

    steps.append(("bash", {"command": "echo gone > calc.py", "description": "Overwrite"}))
    run = session.send("Plan", mode="plan")
    assert [(result.status, result.output) for result in run.events(kind="tool_result")] == [
        ("refused", "Plan mode does not allow shell.")
    ]
    assert (repo / "calc.py").read_text() == CALC + more

    run = session.send("Recall", mode="agent", model="mock/second")
    assert said(run.events()) == "second: Edit | Wait | Plan | Recall."
    assert run.wait().conversation == result.conversation
    assert len(of_kind(session.events(), "tool_use")) == 6


@pytest.mark.timeout(300)
def test_no_attempt_escapes_the_sandbox_under_opencode(opencode, client, home, repo, tmp_path):
    require_sandbox()
    steps, env = opencode
    with Planted(home, repo, tmp_path / "outside") as planted:
        cli("trust")
        steps.append(("bash", {"command": planted.command, "description": "Try"}))
        result = client.run("Try", agent="opencode", env=env, sandbox="files")
        assert result.status == "completed", result.error
        assert result.sandbox == "files"
        assert "You work in a sandbox." in result.summary
        assert planted.escaped_from("files") == []
