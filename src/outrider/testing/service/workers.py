"""Self-hosted workers, as the service sees them.

Cursor's own protocol is private. This one is JSON lines on a port of its own, which an outage of the API spares.
"""

import asyncio
import json
import sys
import time
import uuid
from contextlib import suppress

from outrider.core import repository_urls
from outrider.testing.script import Step
from outrider.testing.service.agents_and_runs import Json
from outrider.testing.service.options import Routing
from outrider.testing.service.refusals import Refusal, invalid
from outrider.testing.workspace import Outcome


class WorkerConnection:
    """The connection to one worker."""

    def __init__(self, writer: asyncio.StreamWriter, name: str, repo: str, root: str) -> None:
        self.name = name
        self.repo = repo
        self.root = root
        self._writer = writer
        self._runs: set[str] = set()
        self._calls: dict[str, asyncio.Future[Outcome | None]] = {}

    def claim(self, run: str) -> None:
        self._runs.add(run)
        self.send()

    def release(self, run: str) -> None:
        self._runs.discard(run)
        self.send()

    async def perform(self, agent: str, step: Step) -> Outcome | None:
        """Have the worker carry out a step. Return None if the link is lost first."""
        if self._writer.is_closing():
            return None
        call = str(uuid.uuid4())
        self._calls[call] = asyncio.get_running_loop().create_future()
        self.send(call=call, agent=agent, step=step)
        try:
            return await self._calls[call]
        except asyncio.CancelledError:
            self.send(cancel=call)
            raise
        finally:
            del self._calls[call]

    def settle(self, call: str, outcome: Outcome | None) -> None:
        if call in self._calls and not self._calls[call].done():
            self._calls[call].set_result(outcome)

    def send(self, **message: object) -> None:
        """Send a message, which always says how many runs the worker has."""
        if not self._writer.is_closing():
            self._writer.write(json.dumps({"sessions": len(self._runs)} | message).encode() + b"\n")

    def close(self) -> None:
        self._writer.close()
        for call in self._calls:
            self.settle(call, None)


class Workers:
    """The connected workers, and the port that they connect to."""

    def __init__(self) -> None:
        self.links: list[WorkerConnection] = []
        self.routing: Routing = "normal"
        self._closed_until = 0.0

    async def open(self) -> None:
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, limit=sys.maxsize)
        self.port = self._server.sockets[0].getsockname()[1]

    def find(self, name: str, url: str) -> WorkerConnection | None:
        """Return the worker whose name and repository both match."""
        if self.routing != "normal":
            return None
        repo = _owner_and_name(url if "://" in url else f"https://{url}")
        for link in self.links:
            if link.name == name and _owner_and_name(link.repo) == repo:
                return link
        return None

    def folder_for(self, name: str, url: str) -> str:
        """The folder of a new agent's worker. With no match the agent is made all the same, and its runs fail."""
        if self.routing == "forbidden":
            raise Refusal(403, "feature_unavailable", "This feature is not available for the account.")
        if self.routing == "refused":
            raise invalid(f"No connected machine is named {name} and serves {url}.")
        return next((link.root for link in self.links if link.name == name), "/nowhere")

    def cut(self, seconds: float) -> None:
        self._closed_until = time.monotonic() + seconds
        for link in self.links:
            link.close()

    async def close(self) -> None:
        self._server.close()
        self.cut(60)
        while self.links:
            await asyncio.sleep(0.01)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """A connection is a worker's link, or brings the outcome of one call."""
        with suppress(ConnectionError, ValueError):
            first: Json = json.loads(await reader.readline())
            if "call" in first:
                for link in self.links:
                    link.settle(first["call"], Outcome(*first["outcome"]))
            elif time.monotonic() >= self._closed_until:
                await self._keep_link(WorkerConnection(writer, **first), reader)
        writer.close()

    async def _keep_link(self, link: WorkerConnection, reader: asyncio.StreamReader) -> None:
        self.links.append(link)
        link.send()
        try:
            await reader.read()
        finally:
            self.links.remove(link)
            link.close()


def _owner_and_name(url: str) -> str | None:
    """Cursor lists a worker's repository by these, without its host."""
    address = repository_urls.parse(url)
    return address.path if address else None
