"""Outrider's six interfaces, each as a plain call, with no client library's time in it."""

import asyncio
import contextlib
import http.client
import inspect
import json
import re
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import outrider
from benchmarks.common import OUTRIDER, run
from outrider.frontends.console.auth import KEY_HEADER
from outrider.frontends.hermes import plugin
from outrider.frontends.hermes.plugin.bridge_pipe import BridgePipe
from outrider.frontends.hermes.plugin.notices import NoticeForwarder
from outrider.host.process.own_processes import module_command

_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


class Interfaces(NamedTuple):
    command: Callable[..., bytes]  # The words after `outrider`.
    python: Callable[[Callable[[Any], Any]], object]  # Each of these two hands a function its client.
    asyncio: Callable[[Callable[[Any], Any]], object]
    mcp: Callable[[str, dict[str, object]], str]  # Each of these two takes a tool and its arguments.
    hermes: Callable[[str, dict[str, object]], str]
    console: Callable[..., bytes]  # A path, and a form if it is to be posted.


@contextlib.contextmanager
def opened(project: Path) -> Iterator[Interfaces]:
    pipes: dict[str, Any] = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "text": True,
        "cwd": project,
    }
    bridge = BridgePipe(module_command("outrider.frontends.hermes.bridge", str(project)), {})
    async_client = outrider.AsyncClient()
    with (
        outrider.Client() as client,
        asyncio.Runner() as loop,
        subprocess.Popen([OUTRIDER, "mcp"], **pipes) as server,
        subprocess.Popen([OUTRIDER, "console", "--no-open"], stderr=subprocess.DEVNULL, **pipes) as console,
    ):
        try:
            yield Interfaces(
                partial(run, OUTRIDER, cwd=project),
                lambda call: _drained(call(client)),
                lambda call: loop.run(_awaited(call(async_client))),
                partial(_over_mcp, server),
                partial(plugin._call_tool, bridge, NoticeForwarder(bridge)),
                _signed_in(console.stdout.readline().split()[-1]),
            )
        finally:
            console.terminate()


def _drained(result: object) -> object:
    return list(result) if inspect.isgenerator(result) else result


async def _awaited(result: Any) -> object:
    return [piece async for piece in result] if inspect.isasyncgen(result) else await result


def _over_mcp(server: subprocess.Popen[str], name: str, arguments: dict[str, object]) -> str:
    params = {"name": name, "arguments": arguments, "_meta": _META}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    print(json.dumps(request), file=server.stdin, flush=True)
    result = json.loads(server.stdout.readline())["result"]
    assert not result.get("isError"), result
    return result["content"][0]["text"]


def _signed_in(address: str) -> Callable[..., bytes]:
    url = urlsplit(address)
    connection = http.client.HTTPConnection(url.netloc)
    connection.request("GET", f"/?{url.query}")
    sign_in_page = connection.getresponse()
    headers = {
        "Cookie": sign_in_page.headers["Set-Cookie"].partition(";")[0],
        KEY_HEADER: re.search('data-key="(.*?)"', sign_in_page.read().decode())[1],
        "Origin": f"http://{url.netloc}",
    }

    def ask(path: str, form: object = None) -> bytes:
        if form is None:
            connection.request("GET", path, headers=headers)
        else:
            connection.request("POST", path, json.dumps(form), headers)
        reply = connection.getresponse()
        body = reply.read()
        assert reply.status == 200, body
        return body

    return ask
