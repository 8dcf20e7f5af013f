import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outrider.core.events import Content, Edit, Lifecycle, Reasoning, ToolUse, unrecognised
from outrider.core.redaction import Redactor
from outrider.sessions.run.event_redactor import EventRedactor
from outrider.sessions.store.rows import Tail

SECRET = "hunter2-Zq81x"
TOKEN = "ghp_" + "a1B2" * 9
REDACTOR = Redactor([SECRET])
TEXTS = st.lists(st.sampled_from([SECRET, TOKEN, " ", "hunt", "gh", "s", "\n", "é"]), max_size=8).map("".join)


def text_of(redacted, kind=Content):
    return "".join(item.text for item, _ in redacted if isinstance(item, kind))


@given(TEXTS, st.data())
def test_streamed_text_is_redacted_as_if_it_had_come_whole(text, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=10)))
    redactor = EventRedactor(REDACTOR, Tail())
    out = []
    for start, end in itertools.pairwise([0, *cuts, len(text)]):
        batch = [Content(text[start:end])]
        if data.draw(st.booleans()):
            batch.append(unrecognised(b"?"))
        out += redactor.stream(batch)
    assert text_of(out + redactor.finish()) == REDACTOR.text(text)


def test_a_tail_that_was_let_out_is_not_repeated_and_the_rest_of_a_secret_stays_hidden():
    for rest, expected in ((SECRET[3:] + " b", "a hun[redacted] b"), ("dred b", "a hundred b")):
        redactor = EventRedactor(REDACTOR, Tail())
        out = redactor.stream([Content("a hun")]) + redactor.show_tail()
        assert text_of(out) == "a hun"
        for letter in rest:
            out += redactor.stream([Content(letter)])
        assert text_of(out + redactor.finish()) == expected


@pytest.mark.parametrize("event", ["plan", "todos", "subagent", "image", "query", "error"])
@pytest.mark.parametrize("in_one_batch", [True, False])
def test_held_text_comes_before_what_the_agent_does_next(event, in_one_batch):
    redactor = EventRedactor(REDACTOR, Tail())
    items = [Content("one more thing"), Lifecycle(event)]
    batches = [items] if in_one_batch else [[item] for item in items]
    *texts, (last, _) = (pair for batch in batches for pair in redactor.stream(batch))
    assert text_of(texts) == "one more thing"
    assert last == Lifecycle(event)


@pytest.mark.parametrize("event", ["connection", "retry", "compacted"])
def test_news_of_the_stream_does_not_split_a_secret(event):
    redactor = EventRedactor(REDACTOR, Tail())
    out = redactor.stream([Content(SECRET[:6]), Lifecycle(event), Content(SECRET[6:])])
    assert text_of(out + redactor.finish()) == "[redacted]"


def test_order_is_kept_and_every_field_is_redacted():
    items = [
        Reasoning("gh"),
        Content("gh"),
        ToolUse("1", "shell", TOKEN, {"a": [SECRET]}),
        Edit("f", None, SECRET),
    ]
    stored = [json.loads(body) for _, body in EventRedactor(REDACTOR, Tail()).stream(items) if body]
    assert [event["kind"] for event in stored] == ["reasoning", "content", "tool_use", "file_diff"]
    assert stored[2]["title"] == "[redacted]"
    assert stored[2]["input"] == {"a": ["[redacted]"]}
    assert "+[redacted]" in stored[3]["diff"]


def test_input_nested_too_deeply_for_a_reader_is_cut():
    ((_, body),) = EventRedactor(REDACTOR, Tail()).stream(
        [ToolUse("1", "x", "x", {"a": json.loads("[" * 500 + "]" * 500)})]
    )
    assert body.count(b"[") == 63
    assert b"nested too deeply" in body
