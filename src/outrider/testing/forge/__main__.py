"""The forge's process. It prints its address, and ends with its stdin, which closes when its parent dies."""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

from aiohttp import web

from outrider.core.errors import RepositoryError
from outrider.testing.forge.api import Api
from outrider.testing.forge.common import Json
from outrider.testing.forge.github import GitHub
from outrider.testing.forge.linear import Linear
from outrider.testing.forge.rate_limit import RateLimit
from outrider.testing.forge.remote import Remote
from outrider.testing.forge.uploads import Uploads
from outrider.testing.service.listener import Listener

_MAX_REQUEST_BYTES = 128 * 1024 * 1024


async def _serve(options: Json, remote: Remote) -> None:
    async def control(request: web.Request) -> web.Response:
        try:
            return web.json_response(_run_command(request.match_info["command"], await request.json(), api))
        except RepositoryError as error:
            return web.json_response({"message": str(error)}, status=400)

    app = web.Application(client_max_size=_MAX_REQUEST_BYTES)
    app.router.add_post("/stand-in/{command}", control)
    api = Api(app)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    assert runner.server
    listener = Listener(runner.server)
    api.github = GitHub(listener.url, remote, options, Uploads(listener.url, options))
    api.linear = Linear(options["linear_teams"])
    await listener.open()
    print(json.dumps([listener.url, str(remote.path)]), flush=True)
    await asyncio.to_thread(sys.stdin.readline)
    listener.close()


def _run_command(command: str, arguments: Json, api: Api) -> object:
    match command:
        case "requests":
            return [seen for seen in api.requests if arguments["endpoint"] in (None, seen["endpoint"])]
        case "issues":
            return list(api.github.issues.values())
        case "linear_issues":
            return api.linear.issues
        case "stories":
            return list(api.shortcut.stories.values())
        case "branches":
            return api.github.remote.branches()
        case "commit":
            return api.github.remote.commit(**arguments)
        case "upload":
            return api.github.uploads.add(arguments["service"], bytes.fromhex(arguments["data"]))
        case "sub_issue":
            api.github.issues[arguments["parent"]]["sub_issues"].append(arguments["child"])
        case "approve":
            review = {"state": "approved", "environments": [{"name": arguments["environment"]}]}
            api.github.approvals[arguments["run"]].append(review)
        case "permit":
            api.github.permissions[arguments["name"].lower()] = arguments["permission"]
        case "label":
            api.github.labels |= {name.lower(): name for name in arguments["names"]}
        case "limit":
            api.limit = RateLimit(**arguments)
        case "fault":
            api.faults.add(**arguments)
        case "clear_faults":
            api.faults.clear()
            api.limit = None
    return None


if __name__ == "__main__":
    setup = json.loads(sys.argv[1])
    with tempfile.TemporaryDirectory(prefix="outrider-forge-", ignore_cleanup_errors=True) as scratch:
        asyncio.run(_serve(setup, Remote(Path(scratch, "remote.git"), setup["default_branch"])))
