import itertools
import json
import random
import subprocess
import sys

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outrider.core import limits
from outrider.core.events import (
    CallOpened,
    Content,
    Edit,
    FileDiff,
    Lifecycle,
    Reasoning,
    Todo,
    ToolResult,
    ToolUse,
)
from outrider.runtimes.cli.stream_parser import CliPosition, CliStreamParser
from outrider.testing import CursorAgent, script
from tests.runtimes.cli_recordings import CAPTURES

REPO = "/repo"
SCRATCH = "/tmp/rho-cursor-fixture-scratch"


@pytest.fixture(params=CAPTURES)
def capture(request, captures):
    return request.param, (captures / "cli/stream" / request.param).read_bytes()


def parse(*chunks, position=None, repo=REPO, cwd=None):
    parser = CliStreamParser(position or CliPosition(), repo, cwd or repo)
    return [*itertools.chain.from_iterable(map(parser.feed, chunks)), *parser.finish()], parser.position


def only(kind, items):
    return [item for item in items if isinstance(item, kind)]


def text_of(items, kind=Content):
    return "".join(item.text for item in only(kind, items))


def lines(*events):
    return b"".join(json.dumps(event).encode() + b"\n" for event in events)


def whole(text, **markers):
    return {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}, **markers}


def delta(text):
    return whole(text, timestamp_ms=1)


def call(subtype, tool="shell", **body):
    return {"type": "tool_call", "subtype": subtype, "call_id": "c", "tool_call": {f"{tool}ToolCall": body}}


def assert_restarts_lose_and_double_nothing(data, cuts):
    """Stop after each cut, keeping only what the store would, and read on with a new parser."""
    expected, end = parse(data)
    parser = CliStreamParser(CliPosition(), REPO, REPO)
    items = []
    for start, stop in itertools.pairwise([0, *cuts]):
        items += parser.feed(data[start:stop])
        stored = msgspec.json.decode(msgspec.json.encode(parser.position), type=CliPosition)
        rest, position = parse(data[stored.offset :], position=stored)
        assert items + rest == expected
        assert position == end


def line_ends(data):
    return list(itertools.accumulate(map(len, data.splitlines(keepends=True))))


def test_every_recording_has_its_expectation(captures):
    assert {path.name for path in (captures / "cli/stream").iterdir()} == set(CAPTURES)


def test_a_recording_gives_its_text_once_and_its_calls_and_edits(capture):
    name, data = capture
    expected = CAPTURES[name]
    events = [json.loads(line) for line in data.splitlines() if line.startswith(b"{")]
    ending = [event["result"] for event in events if event["type"] == "result"]
    items, position = parse(data, repo=SCRATCH if name.startswith("excerpt") else REPO)

    assert text_of(items) == "".join(ending)
    assert text_of(items, Reasoning) == "".join(e.get("text", "") for e in events if e["type"] == "thinking")
    uses = {use.id: use for use in only(ToolUse, items)}
    assert [use.id for use in only(ToolUse, items)] == [
        e["call_id"] for e in events if e.get("subtype") == "started"
    ]
    assert [opened.id for opened in only(CallOpened, items)] == list(uses)
    for result, (tool, title, status, output) in zip(only(ToolResult, items), expected.calls, strict=True):
        assert uses[result.id].tool == tool
        assert uses[result.id].title == title
        assert result.status == status
        assert output in result.output
    assert tuple(only(Edit | FileDiff, items)) == expected.edits
    assert [item.raw for item in only(Lifecycle, items) if item.raw] == [
        line for line in data.decode().splitlines() if not line.startswith("{")
    ]
    assert position.finished == bool(ending)
    assert position.failed is False
    assert position.usage == expected.usage
    assert position.offset == len(data)
    assert position.calls == {}
    assert position.chat == (events[0]["session_id"] if "cwd" in events[0] else None)


def test_a_recording_gives_the_same_wherever_it_is_cut(capture):
    _, data = capture
    expected = parse(data)
    assert parse(*(data[at : at + 1] for at in range(len(data)))) == expected
    for cut in random.Random(0).sample(range(len(data)), 40):
        assert parse(data[:cut], data[cut:]) == expected
    assert parse(data.replace(b"}\n", b"}\r\n\n"))[0] == expected[0]


def test_a_recording_can_be_taken_up_at_any_stored_position(capture):
    _, data = capture
    assert_restarts_lose_and_double_nothing(data, sorted({*line_ends(data), *range(0, len(data), 997)}))


def test_a_last_line_needs_no_newline():
    data = lines(delta("a"), {"type": "result", "subtype": "success"})[:-1]
    _, position = parse(data)
    assert position.finished is True
    assert position.offset == len(data)


ENDINGS = {
    "call": lambda text: [
        whole(text, timestamp_ms=1, model_call_id="m"),
        call("started", args={"command": "x"}),
    ],
    "last": lambda text: [whole(text)],
    "retry": lambda text: [delta(text), {"type": "retry", "subtype": "starting"}],
    "query": lambda text: [delta(text), {"type": "interaction_query", "subtype": "request"}],
}
BETWEEN = [{"type": "thinking", "text": "hm"}, call("completed", result={"success": {}}), {"type": "novel"}]
PIECES = st.lists(st.sampled_from(["ha", "haha", "é", *BETWEEN]), max_size=6)


@settings(max_examples=300)
@given(st.lists(st.tuples(PIECES, st.sampled_from(list(ENDINGS))), max_size=4))
def test_text_comes_once_however_much_its_deltas_look_like_repeats(segments):
    events = []
    said = ""
    for pieces, ending in segments:
        if text := "".join(only(str, pieces)):
            events += [delta(piece) if isinstance(piece, str) else piece for piece in pieces]
            events += ENDINGS[ending](text)
            said += text
    data = lines(*events)
    assert text_of(parse(data)[0]) == said
    assert_restarts_lose_and_double_nothing(data, line_ends(data))


def test_a_delta_that_was_held_back_comes_at_the_end_of_the_output():
    assert text_of(parse(lines(delta("ha"), delta("ha")))[0]) == "haha"


def test_the_stored_position_holds_none_of_the_agent_s_words():
    _, position = parse(lines(call("started", args={"command": "echo hush"}), delta("hush")))
    assert position.calls
    assert b"hush" not in msgspec.json.encode(position)


SUCCESS = {"type": "result", "subtype": "success", "result": "Fine"}


@pytest.mark.parametrize(
    ("events", "error"),
    [
        ([SUCCESS | {"is_error": True, "result": "Broke"}], "Broke"),
        ([{"type": "result", "subtype": "error_max_turns"}], "error_max_turns"),
        ([{"type": "error", "error": {"message": "Broke"}}], "Broke"),
        ([{"type": "error", "message": "Broke"}, SUCCESS], "Broke"),
    ],
)
def test_every_form_of_error_fails_the_run(events, error):
    items, position = parse(lines(*events))
    assert position.failed
    assert only(Lifecycle, items) == [Lifecycle("error", error=error)]


def test_a_result_speaks_when_nothing_else_did():
    assert parse(lines(SUCCESS))[0] == [Content("Fine")]


@pytest.mark.parametrize(
    "line",
    [
        b"Update available",
        b"[1]",
        b'{"type":"novel"}',
        b'{"type":"assistant"}',
        b'{"type":"tool_call"}',
        b"\xff{",
        b"[" * 100_000,
    ],
    ids=lambda line: repr(line[:24]),
)
def test_an_unknown_line_is_kept_and_reading_goes_on(line):
    items, _ = parse(line + b"\n" + lines(delta("on")))
    assert items == [Lifecycle("unrecognised", raw=line.decode(errors="replace")), Content("on")]


def test_arguments_nested_near_the_interpreter_s_limit_do_not_end_the_reading():
    limit = sys.getrecursionlimit()
    line = lines(call("started", args={"command": "x", "deep": None}), delta("on"))
    for depth in range(max(limit - 400, 1), limit):
        assert parse(line.replace(b"null", b"[" * depth + b"]" * depth))[0][-1] == Content("on")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("a/.\ud83d", max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "success", "path"]), inner)
    ),
    max_leaves=4,
)
SOUND = [
    delta("a"),
    SUCCESS | {"usage": {"inputTokens": 1}},
    {"type": "system", "subtype": "init", "cwd": "/w", "session_id": "s"},
    {"type": "retry", "attempt": 1},
    call("started", args={"command": "x", "timeout": 1}),
    call("completed", result={"failure": {"exitCode": 1, "stdout": ""}}),
    call(
        "completed", "edit", result={"success": {"path": "/w/a", "afterFullFileContent": "", "linesAdded": 1}}
    ),
    call("completed", "updateTodos", args={"todos": [{"status": "x"}]}, result={"success": {}}),
]


@settings(max_examples=400)
@given(st.sampled_from(SOUND), st.data())
def test_a_field_of_the_wrong_type_is_never_fatal(event, data):
    def spoil(value):
        if not isinstance(value, dict | list) or data.draw(st.integers(0, 5)) == 5:
            return data.draw(JSON)
        if isinstance(value, list):
            return [spoil(value[0])]
        key = data.draw(st.sampled_from(list(value) or ["path"]))
        return value | {key: spoil(value.get(key))}

    stream = lines(spoil(event), delta("still here"))
    assert parse(stream)[0][-1] == Content("still here")
    assert_restarts_lose_and_double_nothing(stream, line_ends(stream))


def test_a_20_mb_edit_works_and_a_line_past_the_limit_is_skipped():
    text = "x" * 20_000_000
    edit = lines(call("completed", "edit", result={"success": {"path": "a", "afterFullFileContent": text}}))
    chunks = [edit, *[b"y" * limits.MIB] * 65, b"\n" + lines(delta("on"))]
    items, position = parse(*chunks)
    assert only(Edit, items) == [Edit("a", None, text)]
    assert "left out" in items[-2].text
    assert items[-1] == Content("on")
    assert position.offset == sum(map(len, chunks))


@pytest.mark.parametrize(
    ("path", "title"),
    [
        ("/repo/pkg/a.py", "pkg/a.py"),
        ("a.py", "pkg/a.py"),
        ("../a.py", "a.py"),
        ("/linked/a.py", "pkg/a.py"),
        ("/repository/a.py", "/repository/a.py"),
    ],
)
def test_paths_are_given_from_the_repository_s_top(path, title):
    init = {"type": "system", "subtype": "init", "cwd": "/linked"}
    items, _ = parse(lines(init, call("started", "read", args={"path": path})), cwd="/repo/pkg")
    assert [use.title for use in only(ToolUse, items)] == [title]


@pytest.mark.parametrize(
    "wrapper",
    [
        {"toolCallId": "c", "shellToolCall": {"args": {"command": "ls"}}},
        [{"shellToolCall": {"args": {"command": "ls"}}}],
        {"function": {"name": "shell", "arguments": '{"command": "ls"}'}},
    ],
)
def test_each_documented_wrapper_of_a_call_is_read(wrapper):
    items, _ = parse(lines(call("started") | {"tool_call": wrapper}))
    assert only(ToolUse, items) == [ToolUse("c", "shell", "ls", {"command": "ls"})]


@pytest.mark.parametrize("early", [{}, {"command": "git st"}])
def test_a_call_that_starts_before_its_arguments_are_whole_ends_with_them(early):
    done = call("completed", args={"command": "git status"}, result={"success": {}})
    items, _ = parse(lines(call("started", args=early), done))
    [use] = only(ToolUse, items)
    [result] = only(ToolResult, items)
    assert (result.title or use.title) == "git status"


@pytest.mark.parametrize(
    ("result", "status", "output"),
    [
        ({"isBackground": False, "failure": {"exitCode": 2, "stdout": "a", "stderr": "b"}}, "failed", "ab"),
        ({"rejected": {"reason": "A hook said no"}}, "refused", "A hook said no"),
        ({"permissionDenied": {"error": "By rule"}}, "refused", "By rule"),
        ({"writePermissionDenied": {"error": "By rule", "path": ""}}, "refused", "By rule"),
        ({"error": {"errorMessage": "File not found"}}, "failed", "File not found"),
    ],
)
def test_each_outcome_has_its_status(result, status, output):
    items, _ = parse(lines(call("started", args={"command": "x"}), call("completed", result=result)))
    assert [(item.status, item.output) for item in only(ToolResult, items)] == [(status, output)]


@pytest.mark.parametrize("partial", [[], ["--stream-partial-output"]])
def test_what_the_stand_in_plays_is_what_is_read(tmp_path, partial):
    turn = [
        *(script.say("Héllo 🙂"), script.think("Let me see"), script.say(" again")),
        *(script.edit("a", "1\n"), script.edit("a", ""), script.edit("a", "2"), script.delete("a")),
        *(script.todos([("Test", "in_progress")]), script.say("ha"), script.plan("# Plan"), script.say("ha")),
    ]
    command = [
        CursorAgent(tmp_path / "bin", turn).path,
        "--trust",
        "--output-format",
        "stream-json",
        *partial,
        "Go",
    ]
    items, _ = parse(subprocess.check_output(command, cwd=tmp_path), repo=str(tmp_path))
    assert text_of(items) == "Héllo 🙂 againhaha"
    assert text_of(items, Reasoning) == "Let me see"
    assert only(Edit, items) == [
        Edit("a", *pair) for pair in itertools.pairwise([None, "1\n", "", "2", None])
    ]
    assert Lifecycle("todos", todos=[Todo("1", "Test", "in_progress")]) in items
    assert Lifecycle("plan", text="# Plan") in items
