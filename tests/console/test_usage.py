import re
import time

from benchmarks.history import fill
from outrider.host.paths import Home


def test_a_year_of_usage_agrees_with_the_command(console, client):
    fill(Home.find(), 400, 1)
    today = time.localtime()
    since = time.mktime((today.tm_year, today.tm_mon, today.tm_mday - 364, 0, 0, 0, 0, 0, -1))
    page = console.get("/usage?days=365")
    assert f"<dt>Runs</dt><dd>{client.usage(since=since).total.runs}</dd>" in page
    days = [day.runs for day in client.usage(by="day", since=since).groups]
    weeks = list(map(int, re.findall(r"Week from [^<]*: (\d+) runs</title>", page)))
    daily = list(map(int, re.findall(r": (\d+) runs</title>", console.get("/usage?days=90"))))
    assert sum(weeks) == sum(days)
    assert len(weeks) in (52, 53)
    assert daily == days[-len(daily) :]
    assert len(daily) in (89, 90)  # Today may have had no run yet.
    rows = re.findall(r'<td class="fill" title="(.*?)">.*?<td class="right">(\d+)<', page)
    assert dict(rows) == {
        group[name]: str(group.runs)
        for name in ("repo", "model")
        for group in client.usage(by=name, since=since).groups
    }
