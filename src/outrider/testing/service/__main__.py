"""The service's process. It obeys JSON lines on stdin, which closes when its parent dies."""

import asyncio
import contextlib
import json
import resource
import sys
import tempfile
from pathlib import Path

from aiohttp import web

from outrider.testing.service.agents_and_runs import Json
from outrider.testing.service.api import Api
from outrider.testing.service.cloud import Cloud
from outrider.testing.service.listener import Listener
from outrider.testing.service.refusals import Refusal

_OPEN_FILES = 10_240


async def _serve(setup: Json, workspace: Path) -> None:
    cloud = Cloud(setup["script"], workspace, setup["options"])
    api = Api(cloud, setup["key"])
    runner = web.AppRunner(api.app, access_log=None, handler_cancellation=True)
    await runner.setup()
    assert runner.server
    listener = Listener(runner.server)
    await listener.open()
    await cloud.workers.open()
    commands = asyncio.StreamReader(limit=sys.maxsize)
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(commands), sys.stdin
    )
    try:
        _answer(None, [listener.url, str(workspace)])
        while line := (await commands.readline()).strip():
            command, arguments = json.loads(line)
            try:
                _answer(None, await _run_command(command, arguments, cloud, api, listener))
            except Refusal as refusal:
                _answer(str(refusal), None)
    finally:
        listener.close()
        await cloud.close()
        await cloud.workers.close()


async def _run_command(command: str, arguments: Json, cloud: Cloud, api: Api, listener: Listener) -> object:
    match command:
        case "requests":
            return [seen for seen in api.requests if arguments["endpoint"] in (None, seen["endpoint"])]
        case "agents":
            return [
                (agent.id, agent.body, [(run.id, run.prompt.text, run.status) for run in agent.runs])
                for agent in cloud.agents.values()
            ]
        case "history":
            return cloud.run(arguments["run_id"]).history.data.decode(errors="replace")
        case "start_run":
            agent = cloud.agent(arguments["agent_id"])
            return cloud.follow_up(agent, arguments["prompt"], goal=arguments["goal"]).id
        case "workers":
            return [(link.name, link.repo, link.root) for link in cloud.workers.links]
        case "route":
            cloud.workers.routing = arguments["how"]
        case "cut_workers":
            cloud.workers.cut(**arguments)
        case "play":
            cloud.play(**arguments)
        case "outage":
            await listener.outage(**arguments)
        case "fault":
            api.faults.add(**arguments)
        case "clear_faults":
            api.faults.clear()
    return None


def _answer(refusal: str | None, value: object) -> None:
    print(json.dumps([refusal, value]), flush=True)


def main() -> None:
    line = sys.stdin.buffer.readline().strip()
    if not line:
        return
    _, setup = json.loads(line)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(_OPEN_FILES, hard)), hard))
    with tempfile.TemporaryDirectory(prefix="outrider-vm-", ignore_cleanup_errors=True) as scratch:
        asyncio.run(_serve(setup, Path(setup["workspace"] or scratch)))


if __name__ == "__main__":
    main()
