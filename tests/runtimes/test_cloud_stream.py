import itertools
import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outrider.core.events import Content, Lifecycle, Prompt, ToolResult, ToolUse
from outrider.runtimes.cloud.stream_parser import CloudPosition, CloudStreamParser, checksum


def frame(ident, event, **data):
    return (
        f"id: {ident}\n" if ident else ""
    ).encode() + f"event: {event}\ndata: {json.dumps(data)}\n\n".encode()


def parse(*chunks, position=None):
    parser = CloudStreamParser(position or CloudPosition("run"))
    return [*itertools.chain.from_iterable(map(parser.feed, chunks))], parser.position


@st.composite
def runs(draw):
    """Frames with their ids: twins, frames with no twin, and frames that share an id with no twin."""
    opaque = draw(st.booleans())
    frames = []
    for number, (kind, text) in enumerate(
        draw(st.lists(st.tuples(st.integers(0, 3), st.text(min_size=1, max_size=5)), max_size=12))
    ):
        ident = f"x{number * 7 % 13}y" if opaque else f"{998 + number}-0"
        call = {"callId": f"c{number}", "name": "run_terminal_cmd", "args": {"command": text}}
        group = [
            [
                frame(ident, "assistant", text=text),
                frame(ident, "interaction_update", type="text-delta", text=text),
            ],
            [
                frame(ident, "tool_call", status="running", **call),
                frame(ident, "tool_call", status="completed", **call),
            ],
            [frame(ident, "novelty", text=text)],
            [frame(ident, "thinking", text=text)],
        ][kind]
        frames += ((ident, raw) for raw in group)
    return frames


@given(runs(), st.lists(st.tuples(st.integers(0, 1500), st.booleans()), max_size=6))
def test_connections_cut_at_any_byte_give_each_event_once(frames, cuts):
    expected, _ = parse(b"".join(raw for _, raw in frames))
    position = CloudPosition("run")
    items = []
    for size, cursor_ignored in [*cuts, (None, False)]:
        after = [number for number, (ident, _) in enumerate(frames) if ident == position.resume_id]
        rest = frames[after[-1] + 1 :] if after and not cursor_ignored else frames
        data = frame("", "status", status="FINISHED") + b"".join(raw for _, raw in rest)
        more, position = parse(data[:size], position=position)
        items += more
        position = msgspec.json.decode(msgspec.json.encode(position), type=CloudPosition)
    assert items == expected


@given(st.binary(max_size=200) | runs().map(lambda frames: b"".join(raw for _, raw in frames)), st.data())
def test_any_bytes_give_the_same_events_wherever_they_are_cut(data, choices):
    data += b"\n\n\n" + data
    cuts = sorted(choices.draw(st.lists(st.integers(0, len(data)), max_size=5)))
    assert parse(*(data[a:b] for a, b in itertools.pairwise([0, *cuts, len(data)]))) == parse(data)


def test_a_recording_is_the_same_byte_by_byte_and_with_crlf(captures):
    for path in (captures / "cloud").glob("*.sse"):
        data = path.read_bytes()
        assert (
            parse(*(data[at : at + 1] for at in range(len(data))))
            == parse(data)
            == parse(data.replace(b"\n", b"\r\n"))
        )


def test_the_recorded_resume_continues_the_recorded_run(captures):
    whole, rest = (
        (captures / "cloud" / name).read_bytes()
        for name in ("run_a_tool_heavy.sse", "run_a_resume_from_mid.sse")
    )
    first_resumed = rest[rest.index(b"id: ") :].partition(b"\n")[0]
    before, position = parse(whole[: whole.index(first_resumed)])
    assert before + parse(rest, position=position)[0] == parse(whole)[0]


@pytest.mark.parametrize(
    ("data", "kinds"),
    [
        (b": comment\n\nretry: 5\n\n", []),
        (b'event:assistant\nid:1\ndata:{"text":\ndata: "a"}\n\n', [Content]),
        (b'id: 1\nevent: assistant\ndata: {"text": "\\ud83d"}\n\n', [Content]),
        (b"id: 1\nevent: assistant\ndata: <html>\n\n<html>\n\n", [Lifecycle, Lifecycle]),
        (frame(1, "interaction_update", type="novelty"), [Lifecycle]),
        (
            frame(1, "tool_call", callId="c", name="x", status="completed", truncated={"result": True}),
            [ToolUse, ToolResult],
        ),
    ],
)
def test_odd_frames(data, kinds):
    assert list(map(type, parse(data)[0])) == kinds


def test_an_unknown_frame_with_no_id_is_not_doubled_by_a_replay():
    data = frame("", "novelty") * 2
    first, position = parse(data)
    assert len(first) == 2
    assert parse(data, position=position)[0] == []


def test_only_a_message_that_is_not_yet_an_event_becomes_one():
    texts = ["first", "ours", "theirs", "first", "ours"]
    echoes = (
        frame(number + 1, "interaction_update", type="user-message-appended", userMessage={"text": text})
        for number, text in enumerate(texts)
    )
    parser = CloudStreamParser(CloudPosition("run"), stored_steers=[checksum("ours\n")])
    assert parser.feed(b"".join(echoes)) == [Prompt("theirs"), Prompt("ours")]


@pytest.mark.parametrize(("value", "output"), [("text", "text"), ([1], '{"value":[1]}')])
def test_arguments_and_results_may_be_any_json(value, output):
    data = frame(1, "tool_call", callId="c", name="novelty", status="completed", args=value, result=value)
    use, result = parse(data)[0]
    assert use.input == {"value": value}
    assert result.status == "ok"
    assert result.output == output


ISSUE = {"title": "Crash"}
MCP_CALL = {"providerIdentifier": "linear", "toolName": "create_issue", "args": ISSUE}


def mcp_frame(status, **fields):
    return "tool_call", {"callId": "c", "name": "mcp", "status": status, **fields}


def mcp_twin(args):
    twin = {"type": "tool-call-started", "callId": "c", "toolCall": {"type": "mcp", "args": args}}
    return "interaction_update", twin


MCP_STREAMS = {
    "whole in each frame": [mcp_frame("running", args=MCP_CALL), mcp_frame("completed", args=MCP_CALL)],
    "left out at the end": [mcp_frame("running", args=MCP_CALL), mcp_frame("completed")],
    "only the tool at the end": [
        mcp_frame("running", args=MCP_CALL),
        mcp_frame("completed", args={"toolName": "create_issue"}),
    ],
    "only a name at first": [
        mcp_frame("running", args={"name": "linear-create_issue"}),
        mcp_frame("running", args=MCP_CALL),
        mcp_frame("completed", args=MCP_CALL),
    ],
    "named only in the twin": [
        mcp_frame("running", args=ISSUE),
        mcp_twin(MCP_CALL),
        mcp_frame("completed", args=ISSUE),
    ],
}


@pytest.mark.parametrize("stream", MCP_STREAMS)
def test_an_mcp_call_keeps_its_server_and_its_tool(stream):
    wire = [
        b"id: %d-0\nevent: %s\ndata: %s\n\n" % (number, event.encode(), msgspec.json.encode(data))
        for number, (event, data) in enumerate(MCP_STREAMS[stream], 1)
    ]
    items, _ = parse(*wire)
    use, result = (item for item in items if isinstance(item, ToolUse | ToolResult))
    assert use == ToolUse("c", "mcp", "linear: create_issue", MCP_CALL)
    assert result.input is None
