"""ACP's updates and requests as events and answers, on the recordings of three real agents."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outrider.core.errors import PolicyError
from outrider.core.events import Content, Edit, FileDiff, Lifecycle, ToolResult, ToolUse
from outrider.core.options import Options
from outrider.core.runtime import Stopped
from outrider.host.jsonrpc import RpcError
from outrider.runtimes.acp.agent_requests import Requests
from outrider.runtimes.acp.permissions import Restrictions
from outrider.runtimes.acp.tool_calls import ToolCall
from outrider.runtimes.acp.turn_events import TurnState
from tests.support import CALC

schema = pytest.importorskip("acp.schema", reason="the ACP SDK does not install on this Python")
ONCE, ALWAYS, NO, NEVER = (
    {"optionId": kind, "name": kind, "kind": kind}
    for kind in ("allow_once", "allow_always", "reject_once", "reject_always")
)


class Reader:
    """Takes an agent's messages, and stands where the guard and the person do."""

    def __init__(self, *, cursor=True, decide=lambda use: None, mode="agent", root="/workspace"):
        self.turn = TurnState(root, root, cursor=cursor, exists=lambda path: False)
        self.items = []
        self.judged = []
        self.questions = []
        self.answers = []
        self._decide = decide
        self._requests = Requests(self, self.turn, Restrictions(Options(mode=mode)), self._record)

    async def _record(self, items):
        self.items += items

    async def denial_reason(self, use):
        self.judged.append(use)
        return self._decide(use)

    async def ask(self, question):
        self.questions.append(question)
        return [question.choices[-1].id]

    def update(self, kind, /, **fields):
        self.items += self.turn.update({"sessionUpdate": kind, **fields})

    def request(self, method, **params):
        self.answers.append(asyncio.run(self._requests.answer(method, params)))
        return self.answers[-1]["outcome"]

    def permit(self, *options, **call):
        outcome = self.request("session/request_permission", toolCall=call, options=list(options))
        schema.RequestPermissionResponse.model_validate({"outcome": outcome})
        return outcome.get("optionId", outcome["outcome"])

    def read(self, path):
        self.recorded = []
        for row in map(json.loads, path.read_text().splitlines()):
            message = row.get("msg", row)
            method = message.get("method", "")
            if row.get("dir") == "c2a":
                self.recorded += [message["result"]] if "result" in message else []
            elif method == "session/update":
                self.items += self.turn.update(message["params"]["update"])
            elif method.startswith("fs/"):
                with pytest.raises(RpcError):
                    self.request(method, **message["params"])
            elif method:
                self.request(method, **message["params"])
        return self.finish()

    def finish(self):
        items, self.error = self.turn.finish(ended_well=True)
        self.items += items
        return self

    def of(self, kind):
        return [item for item in self.items if isinstance(item, kind)]

    def calls(self):
        statuses = {result.id: result.status for result in self.of(ToolResult)}
        assert len(statuses) == len(self.of(ToolResult))
        return [(use.tool, use.title, statuses[use.id]) for use in self.of(ToolUse)]


def test_cursor_is_refused_a_command_and_never_asks_about_its_edit(captures):
    reader = Reader(decide=lambda use: "No.").read(captures / "cli/acp-cursor/wire-permission-reject.jsonl")
    assert reader.answers == reader.recorded
    assert [(use.tool, use.input) for use in reader.judged] == [
        ("shell", {"command": "echo shell-ran > shell.txt"})
    ]
    assert reader.calls() == [
        ("read", "hello.txt", "ok"),
        ("shell", "echo shell-ran > shell.txt", "refused"),
        ("edit", "out.txt", "ok"),
    ]
    assert [result.output for result in reader.of(ToolResult)] == ["No.", "hello from spike\n", ""]
    assert reader.of(Edit) == [Edit("out.txt", None, "hi")]
    assert [use.title for use in reader.turn.unasked] == ["out.txt"]


def test_an_old_cursor_build_never_fills_its_arguments(captures):
    reader = Reader(root="/tmp/acp_probe/repo").read(captures / "cli/acp-cursor/updates-read-edit.jsonl")
    assert reader.calls() == [("read", "Read File", "ok"), ("edit", "calc.py", "ok")]
    assert [(edit.path, edit.before) for edit in reader.of(Edit)] == [("calc.py", CALC)]


def test_cursors_todos_get_the_answer_that_it_was_seen_to_take(captures):
    reader = Reader().read(captures / "cli/acp-cursor/excerpt-set-mode-todos.jsonl")
    assert reader.answers == reader.recorded
    assert [todo.status for todo in reader.items[0].todos] == ["in_progress", "pending", "pending"]


def test_no_recording_has_anything_unrecognised(captures):
    paths = sorted(captures.glob("cli/acp-*/*.jsonl"))
    assert len(paths) >= 13
    for path in paths:
        reader = Reader(cursor="cursor" in path.parent.name).read(path)
        assert [event for event in reader.of(Lifecycle) if event.event == "unrecognised"] == []
        assert reader.error is None


def test_opencodes_diffs_are_whole_and_its_paths_have_our_name(captures):
    reader = Reader(cursor=False).read(captures / "cli/acp-other/opencode-allow.jsonl")
    assert reader.answers == reader.recorded
    assert [use.input.get("path") for use in reader.judged] == [
        "/workspace/calc.py",
        "/workspace/NOTES.md",
        None,
    ]
    assert [(edit.path, edit.before) for edit in reader.of(Edit)] == [("calc.py", CALC), ("NOTES.md", None)]
    assert reader.of(ToolResult)[-1].output == "42\n"
    assert reader.of(ToolResult)[-1].exit_code == 0
    assert reader.turn.unasked == []


def test_hermes_asks_under_other_ids_and_leaves_calls_open(captures):
    reader = Reader(cursor=False, decide=lambda use: "No.").read(
        captures / "cli/acp-other/hermes-reject.jsonl"
    )
    assert reader.answers == reader.recorded
    assert reader.calls() == [
        ("read", "calc.py", "ok"),
        ("edit", "calc.py", "refused"),
        ("edit", "NOTES.md", "refused"),
        ("shell", "rm -r olddir", "refused"),
    ]
    assert [use.id for use in reader.judged] == [use.id for use in reader.of(ToolUse)[1:]]


def stop(use):
    raise Stopped


def broken(use):
    raise PolicyError("The policy is broken.")


@pytest.mark.parametrize(
    ("decide", "options", "chosen"),
    [
        (lambda use: None, (ALWAYS, ONCE, NO), "allow_once"),
        (lambda use: None, (ALWAYS, NO), "reject_once"),
        (lambda use: None, (), "cancelled"),
        (lambda use: "No.", (ONCE, NEVER, NO), "reject_once"),
        (lambda use: "No.", (ONCE, NEVER), "cancelled"),
        (lambda use: "", (ONCE, NO), "reject_once"),
        (broken, (ONCE, NO), "reject_once"),
        (stop, (ONCE, NO), "cancelled"),
    ],
)
def test_an_option_is_chosen_by_kind_and_never_for_always(decide, options, chosen):
    reader = Reader(decide=decide)
    assert reader.permit(*options, toolCallId="a", kind="execute", title="`make`") == chosen
    assert [use.input for use in reader.judged] == [{"command": "make"}]


@pytest.mark.parametrize(
    ("call", "tool", "given"),
    [
        ({"kind": "delete", "locations": [{"path": "/a"}]}, "delete", {"path": "/a"}),
        ({"kind": "read", "rawInput": {"file_path": "/a"}}, "read", {"path": "/a"}),
        (
            {"kind": "move", "locations": [{"path": "/a"}, {"path": "/b"}]},
            "edit",
            {"path": "/a", "paths": ["/a", "/b"]},
        ),
        ({"kind": "fetch", "rawInput": {"url": "u"}}, "web_fetch", {"url": "u"}),
        ({"title": "MCP: t", "rawInput": {"toolName": "t"}}, "mcp", {"toolName": "t", "name": "t"}),
    ],
)
def test_the_decision_sees_our_names_joined_from_earlier_updates(call, tool, given):
    reader = Reader()
    reader.update("tool_call", toolCallId="a", **call)
    reader.permit(ONCE, toolCallId="a")
    assert [(use.id, use.tool, use.input) for use in reader.judged] == [("a", tool, given)]


def test_a_request_with_no_subject_is_not_judged_as_one_of_several_calls():
    reader = Reader()
    for name in "ab":
        reader.update("tool_call", toolCallId=name, kind="execute", rawInput={"command": name})
    reader.permit(ONCE, toolCallId="c", kind="execute")
    assert reader.judged[0].input == {}


def test_a_choice_between_ways_to_allow_is_a_persons():
    reader = Reader()
    assert reader.permit(ONCE, ONCE | {"optionId": "other"}, NO, toolCallId="a") == "other"
    assert len(reader.judged) == 1
    assert reader.questions[0].approval is True


def test_plan_mode_refuses_without_troubling_anyone():
    reader = Reader(mode="plan")
    assert [
        reader.permit(ONCE, NO, toolCallId=kind, kind=kind) for kind in ("switch_mode", "edit", "read")
    ] == [
        "reject_once",
        "reject_once",
        "allow_once",
    ]
    assert [use.tool for use in reader.judged] == ["read"]


def test_cursors_other_requests_are_answered():
    reader = Reader()
    assert reader.request("cursor/task", description="Look") == {"outcome": "completed"}
    assert reader.request("cursor/generate_image", filePath="a.png")["filePath"] == "a.png"
    assert reader.request("cursor/create_plan", plan="# Plan") == {"outcome": "accepted"}
    assert [(event.event, event.text) for event in reader.items] == [
        ("subagent", "Look"),
        ("image", "a.png"),
        ("plan", "# Plan"),
    ]


@pytest.mark.parametrize(
    ("plan", "event"),
    [
        ({"type": "items", "entries": [{"content": "Do", "status": "pending", "priority": "low"}]}, "todos"),
        ({"type": "markdown", "content": "Do"}, "plan"),
        ({"type": "file", "uri": "Do"}, "plan"),
    ],
)
def test_each_form_of_the_schemas_plan_update_is_read(plan, event):
    update = {"sessionUpdate": "plan_update", "plan": plan | {"planId": "p"}}
    schema.AgentPlanContentUpdate.model_validate(update)
    (item,) = Reader(cursor=False).turn.update(update)
    assert item.event == event
    assert (item.text or item.todos[0].content) == "Do"


def test_a_fragment_is_not_passed_off_as_a_files_diff():
    reader = Reader(cursor=False)
    diff = {"type": "diff", "path": "/workspace/a", "oldText": "x", "newText": "y"}
    reader.update("tool_call", toolCallId="a", kind="edit", status="completed", content=[diff])
    assert reader.items[-1] == FileDiff("a", "M", None, None, "")


@pytest.mark.parametrize(
    ("chunks", "text", "error"),
    [
        (["Hi.", "\n\nError: RetriableError: [canceled] x"], "Hi.", "Error: RetriableError: [canceled] x"),
        (
            ["Error: I", ": AI Model Not Found"],
            "Error: I: AI Model Not Found",
            "Error: I: AI Model Not Found",
        ),
        (["Error: T: x", "\nwas in the log."], "Error: T: x\nwas in the log.", None),
        (["It prints:\n", "Error: TypeError: x"], "It prints:\nError: TypeError: x", None),
    ],
)
def test_an_error_that_ends_cursors_last_message_is_a_failure(chunks, text, error):
    reader = Reader()
    for chunk in chunks:
        reader.update("agent_message_chunk", content={"type": "text", "text": chunk})
    reader.finish()
    assert "".join(event.text for event in reader.of(Content)) == text
    assert reader.error == error


KEYS = ("path", "command", "text", "content", "type", "oldText", "newText", "exitCode", "metadata", "timeout")
JUNK = st.recursive(
    st.none() | st.integers(-1, 3) | st.sampled_from(["", "a", "diff", "`a`"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=6,
)
FIELDS = st.fixed_dictionaries(
    {"toolCallId": st.sampled_from("ab")},
    optional=dict.fromkeys(("title", "content", "rawInput", "rawOutput", "locations"), JUNK)
    | {
        "kind": st.sampled_from(["execute", "edit", "delete", "other", 1]),
        "status": st.sampled_from(["pending", "completed", "failed"]),
    },
)


@given(
    st.lists(st.tuples(st.sampled_from(["tool_call", "tool_call_update", "ask"]), FIELDS), max_size=8),
    st.booleans(),
)
def test_whatever_comes_each_result_follows_one_use(messages, cursor):
    reader = Reader(cursor=cursor, decide=lambda use: "No." if use.id == "a" else None)
    for kind, fields in messages:
        reader.permit(ONCE, NO, **fields) if kind == "ask" else reader.update(kind, **fields)
    open_calls = set()
    for item in reader.finish().of(ToolUse | ToolResult):
        assert (item.id in open_calls) == isinstance(item, ToolResult)
        open_calls ^= {item.id}


def test_a_request_is_judged_afresh_when_its_id_is_used_again():
    reader = Reader()
    for path in ("/a", "/b"):
        reader.permit(
            ONCE, toolCallId="ask", kind="edit", rawInput={"path" if path == "/a" else "filePath": path}
        )
    assert [use.input for use in reader.judged] == [{"path": "/a"}, {"path": "/b"}]


@pytest.mark.parametrize("kind", ["check", "set_up"])
def test_an_agents_call_cannot_pass_for_one_of_ours(kind):
    call = ToolCall("1")
    call.merge({"kind": kind, "rawInput": {"command": "make"}})
    assert call.tool == "other"
