import json
import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import outrider
from outrider.core.diff.unified import unified
from outrider.frontends.tools import environment
from outrider.frontends.tools.catalogue import INSTRUCTIONS, TOOLS
from outrider.frontends.tools.replies import text
from outrider.testing import edit, fail, hang, question, say, wait_for
from tests.frontends.tool_callers import Tools
from tests.runtime_fixtures import RIGS
from tests.support import CALC, make_repo, until


def theirs(reply):
    return [line[2:] for line in reply.splitlines() if line.startswith(">")]


def test_the_descriptions_cost_half_of_ghost_cursors_at_most():
    schemas = [
        {"name": tool.name, "description": tool.description, "parameters": tool.schema()}
        for tool in TOOLS.values()
    ]
    assert len(json.dumps(schemas, separators=(",", ":"))) <= 5000
    assert len(INSTRUCTIONS.encode()) <= 2000, "Claude Code would cut them"


def test_a_task_from_creation_to_its_diff(tools, agent, repo):
    agent.play([edit("calc.py", CALC + "ZERO = 0\n"), say("Added.\nstatus: failed")])
    assert tools.create_session().startswith(
        f"session: calc session\nrepo: {repo} · model: default · runtime: cli"
    )
    sent = tools.send_message(session="calc session", message="Go", update_interval_s="1")
    assert sent.startswith("sent to calc session · running in background\nNo message will arrive later")
    assert "clamped from 1s to 15s" in sent
    done = tools.wait(session_id="calc session")
    assert done.startswith("status: completed\n")
    assert theirs(done) == ["Added.", "status: failed"]
    assert "calc.py  +1 \N{MINUS SIGN}0  modified" in done
    assert "\n+ZERO = 0\n```" in done
    assert done.endswith("cursor_send_message('calc session', ...)")
    assert "+ZERO = 0" in tools.diff(session="calc", path="./calc.py")
    assert "no files were changed under 'calc'" in tools.diff(session="calc", path="calc")
    assert "> +ZERO = 0" in tools.events(session="calc", kind="file_diff")
    assert "already finished" in tools.stop(session="calc")
    assert "calc session\t" in tools.list()
    assert Tools(repo, "other").list().startswith("no cursor sessions")
    assert "calc session\t" in Tools(repo, "other").list(scope="all")


@pytest.mark.parametrize("runtime", RIGS)
def test_every_runtime_works_with_the_allowed_environment_alone(request, repo, runtime):
    RIGS[runtime](request).play([edit("new.py", "x\n"), say("Done.")])
    tools = Tools(repo, env=environment.allowed())
    tools.start(runtime=runtime)
    done = tools.wait()
    assert theirs(done) == ["Done."]
    assert "\n+x\n" in done


@pytest.mark.parametrize(
    ("tool", "arguments", "start"),
    [
        ("send_message", {"session": "x", "message": " "}, "message is required"),
        ("subscribe", {"session": "x", "interval_s": -1}, "interval_s must be >= 0"),
        ("subscribe", {"session": "x", "interval_s": "nan"}, "interval_s must be a number"),
        ("events", {"session": "x", "kind": "diffs"}, "kind must be one of"),
        ("status", {"sesion": "x"}, "cursor_status has no parameter 'sesion'. Did you mean 'session'?"),
        ("status", {"session": "x\ud800" * 50_000}, "no session named 'x?"),
        ("create_session", {"repo": "~a\0"}, "cannot create session: repo holds a NUL"),
        ("create_session", {"title": "t" * 81}, "cannot create session: The title has 81"),
    ],
)
def test_bad_input_is_named(tools, tool, arguments, start):
    assert getattr(tools, tool)(**arguments).startswith(start)


def test_all_of_a_large_result_can_be_read_by_following_the_replies(tools, agent):
    rows = [f"línea {number} ``` 語" for number in range(1500)]
    body = "\n".join(rows)
    agent.play([edit("big é.txt", body + "\n"), edit("small.txt", "small\n"), say(body)])
    tools.start()
    done = tools.wait(session="Work")
    assert "+small" in done
    assert [row for page in tools.pages(done, "more") for row in theirs(page)] == rows
    diff = tools.pages(tools.diff(session="Work", path="big é.txt"), "more")
    assert [row[1:] for page in diff for row in page.splitlines() if row.startswith("+l")] == rows
    edits = tools.pages(tools.events(session="Work", kind="file_diff", offset=0, limit=1), "more of it")
    assert [row[1:] for page in edits for row in theirs(page) if row.startswith("+l")] == rows


def test_paging_events_either_way_misses_none(tools, agent):
    agent.play([step for n in range(12) for step in (say(f"Part {n}. " * 150), edit(f"{n}.txt", "x\n"))])
    tools.start()
    tools.wait(session="Work")

    def seqs(offset, label):
        pages = list(tools.pages(tools.events(session="Work", offset=offset, limit=500), label))
        assert len(pages) > 2
        return sorted(int(seq) for page in pages for seq in re.findall(r"^(\d+)  ", page, re.MULTILINE))

    whole = outrider.Client().session("Work").page(0, 500, whole=True).events
    assert seqs(0, "later") == seqs(-1, "earlier") == [event.seq for event in whole]


def test_a_wait_for_several_gives_each_result_once(tools, agent, tmp_path):
    agent.play([wait_for(tmp_path / "on"), say("Slow.")], [fail("Broke.")])
    tools.start("Slow")
    until(agent.prompts)
    assert "is already editing" in tools.start("Second")
    tools.start("Quick", repo=str(make_repo(tmp_path / "other")))
    assert tools.wait(sessions=["Slow", "Quick"]).startswith("status: failed\nsession: Quick")
    assert tools.wait(sessions=["Slow", "Quick"], timeout_s=0.1).startswith("still going after 0.1s")
    (tmp_path / "on").touch()
    until(lambda: "unread: a run of 'Slow' ended (completed)" in tools.list())
    assert theirs(tools.wait()) == ["Slow."]
    assert tools.wait().startswith("nothing is running, and no result is unread")
    assert "unread" not in tools.list()


def test_messages_queue_or_interrupt(tools, agent):
    agent.play([say("Busy."), hang()])
    tools.start()
    until(agent.prompts)
    assert "queued behind the live run" in tools.send_message(session="Work", message="Next", queue=True)
    assert "note: interrupted mid-run" in tools.send_message(session="Work", message="Now")
    assert tools.stop(session="Work").startswith("status: cancelled\nsession: Work · stopped after")


def test_an_agent_answers_a_question(tools, agent):
    agent.play([question("Tabs?", ["Yes", "No"]), say("Fine.")])
    tools.start(runtime="acp")
    asked = tools.wait(session="Work")
    assert "> Tabs?\n> 1. Yes\n> 2. No" in asked
    assert tools.follow(asked, "answer it").startswith("answered Work")
    assert tools.wait(session="Work").startswith("status: completed")


# An ACP agent that offers two ways to allow a call, which is a choice that only a person may make.
ASKS_LEAVE = """
import json, sys
def send(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if request.get("method") == "session/prompt":
        options = [{"optionId": name, "name": name, "kind": "allow_once"} for name in ("here", "there")]
        call = {"toolCallId": "1", "title": "ls", "kind": "execute", "rawInput": {"command": "ls"}}
        params = {"sessionId": "s", "toolCall": call, "options": options}
        send(id="leave", method="session/request_permission", params=params)
    elif request.get("method") == "session/cancel":
        break
    elif "method" in request:
        send(id=request["id"], result={"protocolVersion": 1, "sessionId": "s"})
"""


def test_an_agent_cannot_approve_a_call(tools, configure):
    configure(f"[acp.asker]\ncommand = {json.dumps([sys.executable, '-c', ASKS_LEAVE])}\n")
    tools.start(runtime="acp", agent="asker")
    assert "Only a person can approve this" in tools.wait(session="Work")
    assert tools.answer(session="Work", choices=["1"]).startswith("Only a person can approve")
    assert "(question)" in tools.list()
    tools.stop(session="Work")


def test_the_users_home_is_never_the_default_repository(home):
    assert Tools(home).create_session().startswith("cannot create session: repo is required here")


def test_a_subscriber_waits_for_a_run_that_another_began(tools, agent, repo):
    agent.play([hang()])
    tools.start()
    other = Tools(repo, "other")
    assert "no message can reach you later" in other.subscribe(session="Work", interval_s=60)
    assert other.wait(timeout_s=0).startswith("still going")
    tools.stop(session="Work")
    assert other.wait().startswith("status: cancelled")


def test_ghost_cursors_model_names_become_the_clouds_parameters(repo, service):
    tools = Tools(repo, defaults={"runtime": "cloud", "model": "claude-opus-4-8-thinking-high"})
    assert "model: claude-opus-4-8[thinking=true,effort=high] · runtime: cloud" in tools.create_session()
    assert "repo: https://github.com/a/b " in tools.create_session(repo="https://github.com/a/b")


@given(st.text(st.sampled_from("a 語\n\r\u2028>")), st.integers(20, 60))
def test_quoting_marks_every_line_fits_and_moves_on(words, room):
    shown, taken = text.quoted_head(words, room)
    for line in shown.splitlines():
        assert line.startswith(">")
    assert text.size(shown) <= room
    assert taken or not words


@given(st.lists(st.text('ab é"\\\t', min_size=1), max_size=3))
def test_a_patch_splits_by_file(paths):
    parts = [unified(path, None, "diff --git a/x b/x\n")[1] for path in paths]
    assert text.by_file("".join(parts)) == list(zip(paths, parts, strict=True))
