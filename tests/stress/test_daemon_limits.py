"""The limits of requests, pages and races, from both sides and through the real daemon."""

import json

import psutil
import pytest

import outrider
from outrider.client import connection
from outrider.client.caller_details import greeting
from outrider.core import limits
from outrider.testing import raw, say
from tests.stress.caps import MEMORY_BYTES

pytestmark = pytest.mark.usefixtures("repo")


def calls(count, output=""):
    def line(subtype, number, **more):
        call = {"grepToolCall": {"args": {"pattern": "x"}, **more}}
        return json.dumps(
            {"type": "tool_call", "subtype": subtype, "call_id": str(number), "tool_call": call}
        )

    result = {"error": {"error": output}}
    pairs = ((line("started", number), line("completed", number, result=result)) for number in range(count))
    return raw("".join(f"{line}\n" for pair in pairs for line in pair))


def test_the_largest_request_is_answered_and_a_larger_one_is_never_sent(client):
    def status(size):
        padding = size - len(connection.request("daemon.hello", {"env": greeting({"PAD": ""})}))
        return client.pool.call("daemon.hello", {"env": greeting({"PAD": "x" * padding})})

    daemon = psutil.Process(status(limits.REQUEST_BYTES).pid)
    assert daemon.memory_info().rss < limits.REQUEST_BYTES + MEMORY_BYTES
    with pytest.raises(outrider.UsageError, match="more than 256 MiB"):
        status(limits.REQUEST_BYTES + 1)
    assert status(100).pid == daemon.pid


def test_a_page_holds_so_many_events_and_the_next_has_the_rest(agent, client):
    agent.play([calls(limits.PAGE_EVENTS // 2)])
    session = client.session(client.run("Go", unguarded=True).id)
    for limit in (limits.PAGE_EVENTS, limits.PAGE_EVENTS + 1):
        page = session.page(0, limit)
        assert len(page.events) == page.next == limits.PAGE_EVENTS < page.total
    assert [event.seq for event in session.events()] == list(range(page.total))


def test_a_page_ends_with_the_event_that_fills_it(agent, client):
    agent.play([calls(6, "x " * (limits.PAGE_BYTES // 8))])
    session = client.session(client.run("Go", unguarded=True).id)
    assert len(session.page(0, kind="tool_result").events) == 4
    assert len(list(session.events(kind="tool_result"))) == 6


def test_a_list_goes_on_past_a_page(client):
    titles = [client.create_session(f"Task {number}").title for number in range(limits.PAGE_SESSIONS + 1)]
    for limit in (limits.PAGE_SESSIONS, limits.PAGE_SESSIONS + 1, None):
        assert [result.session for result in client.list(limit=limit)] == titles[::-1][:limit]


def test_a_race_takes_so_many_runs_and_one_more_starts_none(agent, client):
    agent.play([say("Done.")])
    with pytest.raises(outrider.UsageError, match="2 to 20 runs"):
        client.race("Go", n=limits.RACERS + 1)
    assert client.list() == []
    assert [run.status for run in client.race("Go", n=limits.RACERS).runs] == ["completed"] * limits.RACERS
