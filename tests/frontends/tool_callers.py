"""Calls the agent tools as a model would, and the MCP server as a host would."""

import ast
import asyncio
import json
import re
import subprocess
from contextlib import contextmanager

import outrider
from outrider.frontends.tools import dispatch
from outrider.frontends.tools.tool import ToolCaller
from tests.support import OUTRIDER

TASKS = "io.modelcontextprotocol/tasks"


class Tools:
    """`tools.wait(session=...)` calls cursor_wait, and holds the reply to its size."""

    def __init__(self, folder, name="model", env=None, **host):
        self.caller = ToolCaller(outrider.AsyncClient(caller=name, env=env), str(folder), **host)

    def __getattr__(self, tool):
        def call(**arguments):
            reply = asyncio.run(dispatch.call(self.caller, f"cursor_{tool}", arguments))
            assert len(reply.text.encode()) <= 8000
            return reply.text

        return call

    def start(self, title="Work", **options):
        assert "created." in self.create_session(title=title, **options)
        return self.send_message(session=title, message="Go")

    def follow(self, reply, label):
        """Make the call that the reply names after `label`, as a model would."""
        line = re.search(rf"^{label}: (cursor_.*)$", reply, re.MULTILINE)
        if not line:
            return None
        call = ast.parse(line[1], mode="eval").body
        named = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        return getattr(self, call.func.id.removeprefix("cursor_"))(session=call.args[0].value, **named)

    def pages(self, reply, label):
        while reply:
            yield reply
            reply = self.follow(reply, label)


@contextmanager
def host_with_tasks():
    """The SDK's client has no tasks, so this speaks the wire."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"extensions": {TASKS: {}}},
    }
    with subprocess.Popen(
        [OUTRIDER, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:

        def request(method, **params):
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"_meta": meta, **params}}
            print(json.dumps(message), file=server.stdin, flush=True)
            reply = json.loads(server.stdout.readline())
            return reply.get("result") or reply["error"]

        yield request
