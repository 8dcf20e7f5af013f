import itertools
import sqlite3

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from outrider.sessions.store.eventlog import EventLog
from outrider.sessions.store.schema import MIGRATIONS

KINDS = st.sampled_from(["content", "reasoning", "prompt"])
BATCHES = st.lists(st.lists(st.tuples(KINDS, st.text(max_size=3)), max_size=6), max_size=6)


def log_of(batches):
    db = sqlite3.connect(":memory:")
    db.executescript(";".join(MIGRATIONS))
    db.execute("INSERT INTO runs (id, session, status, created, progress) VALUES ('r', 2, '', 0, '')")
    log = EventLog(db)
    for batch, session in itertools.product(batches, (1, 2, 3)):
        log.append(
            session, 1, 0, [(kind, msgspec.json.encode({"kind": kind, "text": text})) for kind, text in batch]
        )
    return log, [(seq, *event) for seq, event in enumerate(itertools.chain(*batches))]


def read(page):
    return [(event["seq"], event["kind"], event["text"]) for event in map(msgspec.json.decode, page.events)]


@given(BATCHES, st.integers(-40, 40), st.integers(1, 8), st.none() | KINDS)
def test_a_page_is_a_slice_of_the_log(batches, offset, limit, kind):
    log, events = log_of(batches)
    matching = [event for event in events if kind in (None, event[1])]
    if offset >= 0:
        expected = [event for event in matching if event[0] >= offset][:limit]
    else:
        expected = matching[: max(len(matching) + offset + 1, 0)][-limit:]
    page = log.page(2, offset, limit, kind)
    assert read(page) == expected
    assert page.total == len(events)
    assert page.matching == len(matching)


@given(BATCHES, st.integers(1, 4), st.none() | KINDS)
def test_paging_either_way_gives_every_passage_whole(batches, limit, kind):
    log, events = log_of(batches)
    expected = []
    for _, group in itertools.groupby(events, lambda event: event[0] if event[1] == "prompt" else event[1]):
        group = list(group)
        seq, its_kind, _ = group[0]
        if kind in (None, its_kind):
            expected.append((seq, its_kind, "".join(text for *_, text in group)))
    forward = []
    offset = 0
    while offset < len(events):
        page = log.page(2, offset, limit, kind, whole=True)
        forward += read(page)
        offset = page.next
    backward = []
    offset = -1
    while offset:
        page = log.page(2, offset, limit, kind, whole=True)
        backward = read(page) + backward
        offset = page.previous
    assert forward == expected
    assert backward == expected


def test_a_short_passage_is_not_cut_where_a_page_of_fragments_fills_up():
    log, _ = log_of([[("reasoning", "a")] * 4990 + [("content", "b")] * 20])
    first = log.page(2, 0, 50, None, whole=True)
    assert read(first) == [(0, "reasoning", "a" * 4990)]
    assert read(log.page(2, first.next, 50, None, whole=True)) == [(4990, "content", "b" * 20)]
