import asyncio
import json
import os
import socket
import subprocess

import mcp
import pytest

from outrider.testing import edit, hang, say, think, wait_for
from tests.frontends.tool_callers import TASKS, host_with_tasks
from tests.support import OUTRIDER, until


def connected(mode="auto", command=(OUTRIDER, "mcp"), **env):
    server = mcp.StdioServerParameters(
        command=command[0], args=command[1:], env=os.environ | env, cwd=os.getcwd()
    )
    return mcp.Client(server, mode=mode)


async def ask(host, tool, **arguments):
    result = await host.call_tool(f"cursor_{tool}", arguments)
    assert result.structured_content is None
    return result.content[0].text


@pytest.mark.parametrize(("mode", "era"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_a_run_outlives_a_cancelled_wait_and_its_server(repo, agent, client, tmp_path, mode, era):
    agent.play([think("Thinking it over."), wait_for(tmp_path / "on"), edit("new.py", "x\n"), say("Done.")])

    async def main():
        async with connected(mode, HOST_API_KEY="the-hosts-own") as host:
            assert host.protocol_version == era
            hints = {tool.name: tool.annotations for tool in (await host.list_tools()).tools}
            reading = {name.removeprefix("cursor_") for name, hint in hints.items() if hint.read_only_hint}
            assert reading == {"wait", "status", "events", "diff", "list"}
            harmless = {
                name for name, hint in hints.items() if not (hint.read_only_hint or hint.destructive_hint)
            }
            assert harmless == {"cursor_create_session", "cursor_subscribe"}
            assert not hints["cursor_undo"].idempotent_hint
            assert "runtime: cli" in await ask(host, "create_session", title="Work")
            assert (await host.call_tool("cursor_status", {"session": "Nope"})).is_error
            await ask(host, "send_message", session="Work", message="Go")
            shown = asyncio.Queue()

            async def progress(step, total, message):
                shown.put_nowait(message)

            waiting = asyncio.create_task(host.call_tool("cursor_wait", {}, progress_callback=progress))
            while not (await asyncio.wait_for(shown.get(), 30)).endswith("."):
                pass
            waiting.cancel()
            assert (await ask(host, "status", session="Work")).startswith("status: running")
        (tmp_path / "on").touch()
        assert client.session("Work").wait().status == "completed"
        async with connected(mode) as host:
            assert "unread: a run of 'Work' ended (completed)" in await ask(host, "list")
            assert "+x" in await ask(host, "wait")

    asyncio.run(main())
    (run,) = agent.runs()
    assert "HOST_API_KEY" not in run.env
    assert run.env["OUTRIDER_DEPTH"] == "1"


def test_the_depth_limit_holds_where_a_host_filters_the_environment(repo, agent):
    filtering = ("sh", "-c", 'env -u OUTRIDER_DEPTH "$0" mcp; true', OUTRIDER)

    async def main():
        async with connected(command=filtering, OUTRIDER_DEPTH="2") as host:
            await ask(host, "create_session", title="Work")
            return await ask(host, "send_message", session="Work", message="Go")

    assert "max_delegation_depth" in asyncio.run(main())
    assert agent.prompts() == []


def test_a_task_ends_with_its_run_and_cancelling_it_stops_nothing(repo, agent, client, tmp_path):
    agent.play([wait_for(tmp_path / "on"), say("Done.")], [hang()])
    client.create_session("Work")
    send = {"name": "cursor_send_message", "arguments": {"session": "Work", "message": "Go"}}
    with host_with_tasks() as request:
        assert TASKS in request("server/discover")["capabilities"]["extensions"]
        task = request("tools/call", **send)
        assert task["resultType"] == "task"
        assert task["status"] == "working"
        assert request("tasks/get", taskId=task["taskId"])["status"] == "working"
    (tmp_path / "on").touch()
    with host_with_tasks() as request:
        done = until(lambda: request("tasks/get", taskId=task["taskId"]).get("result"))
        assert "> Done." in done["content"][0]["text"]
        second = request("tools/call", **send)["taskId"]
        request("tasks/cancel", taskId=second)
        assert request("tasks/get", taskId=second)["status"] == "cancelled"
        assert request("tasks/get", taskId="Work-1")["code"] == -32602
    assert not client.session("Work").status().stopping
    assert client.session("Work").stop().status == "cancelled"


def test_trouble_of_ours_does_not_tell_the_host_that_a_task_is_gone(configure):
    configure("pass_env = 3\n")
    with host_with_tasks() as request:
        error = request("tasks/get", taskId="0123456789abcdef-1")
    assert error["code"] == -32603
    assert "pass_env" in error["message"]


@pytest.mark.parametrize("output", ["socket", "file"])
def test_it_serves_on_nodes_sockets_and_into_a_file_and_survives_a_bad_line(tmp_path, output):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "x", "version": "1"}}
    request = json.dumps({"jsonrpc": "2.0", "id": 7, "method": "initialize", "params": hello}).encode()
    ours, stdin = socket.socketpair()
    replies, stdout = socket.socketpair()
    with ours, stdin, replies, stdout, open(tmp_path / "out", "wb") as file:
        server = subprocess.Popen([OUTRIDER, "mcp"], stdin=stdin, stdout=file if output == "file" else stdout)
        ours.sendall(b"\xff not json\n" + request + b"\r\n")
        read = (tmp_path / "out").read_bytes if output == "file" else lambda: replies.recv(65536)
        until(lambda: b'"id":7,"result"' in read())
        ours.shutdown(socket.SHUT_WR)
        assert server.wait(30) == 0
