"""The limits of the cloud and local runtimes from both sides, with their pauses taken out."""

import asyncio
import os
import uuid
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from outrider.core import limits
from outrider.core.errors import ServiceError, WorkerError
from outrider.core.events import Content
from outrider.core.options import Options
from outrider.core.runtime import Conversation, Message, RunLocation, RunSpec
from outrider.host.network import NetworkRoute
from outrider.host.paths import Home
from outrider.runtimes.cloud import backoff, create_run, stream_reader
from outrider.runtimes.cloud.api import Api, FailedRequest, new_http
from outrider.runtimes.cloud.runtime import CloudRuntime
from outrider.runtimes.cloud.stream_parser import CloudPosition, CloudStreamParser
from outrider.runtimes.workers import runtime as local
from outrider.runtimes.workers.worker import WorkerFolder
from outrider.testing import CursorService, fail, pause, say
from tests.stress.caps import capped
from tests.support import ORIGIN


class Journal(SimpleNamespace):
    """One that remembers nothing but the events."""

    def __init__(self, prepared, message):
        super().__init__(prepared=prepared, conversation=Conversation(), attempt=0, stopping=asyncio.Event())
        self.items = []
        self.sent = message
        self.state = self.cursor = lambda _: None
        self.unless_stopped = lambda waiting: waiting

    def wait_for(self, reason):
        pass

    async def save(self, state, conversation=None):
        self.conversation = conversation or self.conversation

    async def store_events(self, items, *_, **__):
        self.items += items

    async def announce(self, *items):
        self.items += items

    async def message(self):
        return self.sent

    async def key(self):
        return os.environ["CURSOR_API_KEY"]

    async def environment(self):
        return os.environ


def execute(kind=CloudRuntime, place=None):
    """The outcome of one run, and its events."""

    async def main():
        runtime = kind(Home.find())
        where = place or RunLocation(ORIGIN, None, in_git=True)
        spec = RunSpec("run", str(uuid.uuid4()), "Go", where, Options(mode="agent"), "", "")
        journal = Journal((await runtime.prepare(spec, Conversation(), os.environ)).details, Message("Go"))
        try:
            return await runtime.execution(spec, journal).run(), journal.items
        finally:
            await runtime.close()

    return asyncio.run(main())


def answered(handler, ask):
    """What `ask` makes of an Api whose every request `handler` answers."""

    async def main():
        app = web.Application()
        app.router.add_get("/{path:.*}", handler)
        async with TestServer(app, host="127.0.0.1") as server, new_http(NetworkRoute(None, None)) as http:
            return await ask(Api(http, f"http://127.0.0.1:{server.port}", "key"))

    return asyncio.run(main())


@pytest.fixture(scope="module")
def shared():
    with CursorService(creating_s=0, result_delay_s=0, heartbeat_s=600) as service:
        yield service


@pytest.fixture
def service(shared, monkeypatch):
    for name, value in shared.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(backoff, "pause_s", lambda failures: 0)
    shared.clear_faults()
    shared.play([say("Done.")])
    return shared


@pytest.mark.parametrize(("extra", "kind"), [(0, "Reasoning"), (1, "Lifecycle")])
def test_a_frame_is_whole_up_to_the_limit_and_a_note_beyond(extra, kind):
    def check():
        frame = b'id: 1\nevent: thinking\ndata: {"text":"'.ljust(limits.EVENT_BYTES + extra - 2, b"x") + b'"}'
        stream = frame + b'\n\nid: 2\nevent: assistant\ndata: {"text":"a"}\n\n'
        parser = CloudStreamParser(CloudPosition(""))
        pieces = (stream[at : at + 65536] for at in range(0, len(stream), 65536))
        assert [type(item).__name__ for piece in pieces for item in parser.feed(piece)] == [kind, "Content"]

    capped(check)


def test_a_reply_is_read_up_to_the_limit():
    async def reply(request):
        return web.Response(body=b'{"a":1}'.ljust(int(request.query["size"])))

    def check():
        assert answered(reply, lambda api: api.get("/", "a", size=str(limits.EVENT_BYTES))) == {"a": 1}
        with pytest.raises(FailedRequest, match="at most 64 MiB"):
            answered(reply, lambda api: api.get("/", "a", size=str(limits.EVENT_BYTES + 1)))

    capped(check)


@pytest.mark.parametrize(("newer", "page", "found"), [(999, 100, 999), (1000, 100, 0), (5, 2, 5)])
def test_runs_from_elsewhere_are_found_ten_pages_back(newer, page, found):
    async def listing(request):
        start = int(request.query.get("cursor", 0))
        items = [{"id": f"run-{newer - at}"} for at in range(start, start + page)]
        return web.json_response({"items": items, "nextCursor": str(start + page)})

    def check():
        runs = answered(listing, lambda api: api.runs_after("agent", "run-0"))
        assert runs == [f"run-{number + 1}" for number in range(found)]

    capped(check)


@pytest.mark.parametrize(("asked", "waited"), [(3600, 3600), (3601, 3600)])
def test_retry_after_is_honoured_up_to_an_hour(asked, waited):
    async def refuse(_):
        return web.Response(status=429, headers={"Retry-After": str(asked)})

    with pytest.raises(FailedRequest) as refusal:
        answered(refuse, lambda api: api.get("/", "a"))
    assert refusal.value.retry_after_s == waited


@pytest.mark.parametrize(("tries", "fault"), [(6, {"status": 500}), (70, {"status": 429, "retry_after": 0})])
def test_a_message_is_tried_so_often(service, tries, fault):
    service.fault("create", times=tries, **fault)
    with pytest.raises(FailedRequest, match="Try again later"):
        execute()
    service.fault("create", times=tries - 1, **fault)
    assert execute()[0].status == "completed"


def test_the_patient_tries_take_about_ten_minutes():
    assert 8 * 60 < sum(map(backoff.pause_s, range(1, create_run._OUTAGE_TRIES))) < 11 * 60


@pytest.mark.parametrize("past", [False, True])
@pytest.mark.parametrize(
    ("replays", "steps", "fault"),
    [(20, [], {"status": 409}), (6, [fail()], {"status": 409}), (3, [], {"status": 410})],
)
def test_an_ended_run_is_replayed_so_often(service, replays, steps, fault, past):
    service.play([say("Begun."), *steps])
    service.fault("create", delay_s=0.1)
    service.fault("stream", times=replays + past, **fault)  # The first connection is no replay.
    _, items = execute()
    assert ("may be missing" in "\n".join(item.text for item in items)) == past


@pytest.mark.parametrize(("limit_s", "lasts"), [(60, True), (0, False)])
def test_a_status_that_cannot_be_read_is_given_up_in_time(service, monkeypatch, limit_s, lasts):
    monkeypatch.setattr(backoff, "_OUTAGE_LIMIT_S", limit_s)
    service.fault("run", status=503, times=50)
    if lasts:
        assert execute()[0].status == "completed"
    else:
        with pytest.raises(ServiceError, match=r"may go on at https://cursor\.com/agents/bc-"):
            execute()


@pytest.mark.parametrize(("silent_s", "connections"), [(0.1, 1), (60, 2)])
def test_a_silent_connection_is_replaced(service, monkeypatch, silent_s, connections):
    monkeypatch.setattr(stream_reader, "SILENCE_S", 2)
    service.fault("stream", delay_s=silent_s)
    before = len(service.requests("stream"))
    assert "".join(item.text for item in execute()[1] if isinstance(item, Content)) == "Done."
    assert len(service.requests("stream")) - before == connections


def test_a_worker_that_does_not_connect_in_time_is_ended(service, agent, repo, monkeypatch):
    monkeypatch.setattr(local, "_CONNECT_S", 1)
    service.cut_workers(600)
    paid = service.agents()
    with pytest.raises(WorkerError, match="did not connect to Cursor in 1 s"):
        execute(local.LocalRuntime, RunLocation(str(repo), str(repo), in_git=True))
    assert service.agents() == paid
    assert local.LocalRuntime(Home.find()).pool.workers == {}


@pytest.mark.parametrize(("extra", "kept"), [(0, 8 * limits.MIB), (1, limits.MIB - 15)])
def test_a_worker_s_log_is_cut_past_8_mib(extra, kept):
    def check():
        folder = WorkerFolder.of(Home.find(), "/repo")
        folder.clear("name")
        with open(folder.log, "wb") as log:
            log.write(b"fifteen letters\n" * (limits.MIB // 2) + b"!" * extra)
        folder.trim({})
        assert os.path.getsize(folder.log) == kept

    capped(check)


def test_the_largest_message_reaches_cursor(service, client, repo):
    (repo / "shot.png").write_bytes(b"\x89PNG".ljust(limits.IMAGE_BYTES))
    text = "Go " * (limits.MESSAGE_BYTES // 3)
    result = client.run(text, runtime="cloud", title="Large", images=["shot.png"] * limits.IMAGES)
    assert result.status == "completed"


@pytest.mark.parametrize(("lasting_s", "unseen"), [(0.1, False), (60, True)])
def test_a_connection_that_lasts_shows_the_run_s_silence(service, monkeypatch, lasting_s, unseen):
    waits = []
    monkeypatch.setattr(stream_reader, "SILENCE_S", 1)
    monkeypatch.setattr(stream_reader, "_LASTING_S", lasting_s)
    monkeypatch.setattr(Journal, "wait_for", waits.append)
    service.play([pause(2.5)])
    assert execute()[0].status == "completed"
    assert any(waits) == unseen
