"""Real recordings of Cursor, as the console draws them."""

import json
import re

from outrider.testing import replay
from tests.guard.record.deliveries import store
from tests.support import of_kind


def test_every_call_of_a_recorded_cloud_run_has_a_line_that_opens(captures, service, console, client):
    service.play([replay(captures / "cloud/run_a_tool_heavy.sse")])
    done = client.run("Go", runtime="cloud")
    events = list(client.session(done.id).events())
    html = ""
    page = {"more": True, "from": ""}
    while page["more"]:
        page = json.loads(console.get(f"/s/{done.id}/events?before={page['from']}"))
        html = page["html"] + html
    calls = [event.seq for event in of_kind(events, "tool_use") if event.tool != "update_todos"]
    assert calls
    assert list(map(int, re.findall(r'id="e(\d+)-tool_use"', html))) == calls
    results = {event.id: event.seq for event in of_kind(events, "tool_result")}
    for seq in calls:
        detail = console.get(f"/s/{done.id}/detail?seq={seq}&result={results[events[seq].id]}")
        assert "No result" not in detail
    assert "cursor.com" in console.get(f"/s/{done.id}")
    assert console.get(f"/s/{done.id}/review").count('class="file"') == len(done.files)


def test_recorded_hook_payloads_are_conversations_and_entries(captures, console):
    ids = store(*(path.read_bytes() for path in sorted((captures / "hooks" / "captured").iterdir())))
    conversations = set(re.findall(r'href="#(/s/editor-[^"]+)"', console.get("/sidebar")))
    assert len(conversations) > 5
    timelines = [json.loads(console.get(f"{path}/events"))["html"] for path in conversations]
    for path in conversations:
        assert 'class="view session"' in console.get(path)
    assert {"prompt", "content", "tool_use"} <= set(re.findall(r'id="e\d+-(\w+)"', "".join(timelines)))
    for name in ids:
        assert name in console.get(f"/guard/log/{name}")
