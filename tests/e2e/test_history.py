import asyncio
import json
import os
import pty
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import outrider
from benchmarks.history import fill
from outrider import testing as t
from outrider.client import daemon_control
from outrider.host.paths import Home
from tests.guard.record.deliveries import chat, store
from tests.support import (
    OUTRIDER,
    cli,
    cli_json,
    found_under,
    git,
    modes_in,
    said,
    until,
    until_run_folders_are_gone,
)

HOSTILE = "```\n# Heading\n</pre><script>x</script>\r![a](http://127.0.0.1:1/a)\n\n[r]: /u\n\x1b]0;t\x07\x9b2J\u2028end"


def at_terminal(*args, typed=b""):
    ours, theirs = pty.openpty()
    with subprocess.Popen([OUTRIDER, *args], stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        os.write(ours, typed)
        shown = b""
        try:
            while chunk := os.read(ours, 65536):
                shown += chunk
        except OSError:  # How Linux says that the other side has closed.
            pass
    os.close(ours)
    return shown.decode()


def rows(table):
    with closing(sqlite3.connect(Home.find().store)) as db:
        return db.execute(f"SELECT * FROM {table}").fetchall()


def kinds(client, text, **filters):
    return [hit.kind for hit in client.search(text, **filters)]


def test_search_finds_prompts_replies_commands_and_paths(repo, agent, client):
    steps = [t.edit("pkg/web_hooks.py", "x\n"), t.shell("touch made$((6*7)).txt"), t.think("pondering")]
    agent.play([*steps, t.say("The exponentialBackoff is in. 重试逻辑")])
    result = client.run("Mend the flaky retries", title="Mend")
    (hit,) = cli_json("search", "ENTIALback")
    assert hit["session"] == "Mend"
    assert hit["run"] == result.run
    assert hit["kind"] == "content"
    assert hit["snippet"] == "The exponentialBackoff is in. 重试逻辑"
    assert client.session("Mend").page(hit["seq"], 1, whole=True).events[0].text == hit["snippet"]
    assert kinds(client, "retries flaky") == ["prompt"]
    assert kinds(client, "g/web_h") == ["file_diff", "tool_use"]
    assert kinds(client, "g/web_h", kind="tool_use", repo=".", session="mend") == ["tool_use"]
    assert kinds(client, "$((6*7") == ["tool_use"]
    assert kinds(client, "made42") == ["lifecycle"]
    assert kinds(client, "flaky OR absent") == kinds(client, "flaky", repo="/nowhere") == []
    assert "重试逻辑" in cli("search", "重试").stdout
    assert set(modes_in(Home.find().search).values()) == {0o600}
    for bad in ([" "], ["x" * 1001], ["\udcff"], ["a", "--kind", "nope"], ["a", "--offset", "-1"]):
        cli("search", *bad, code=2)


def test_a_live_run_can_be_searched_and_renamed_but_not_removed(repo, agent, client, tmp_path):
    agent.play([t.say("First. Then inter"), t.wait_for(tmp_path / "go"), t.say("national.")])
    client.create_session("Idle")
    run = client.start("Go", title="Live")
    until(lambda: client.search("then inter"))
    assert "outrider stop Live" in cli("rm", "Idle", "Live", code=1).stderr
    assert "taken" in cli("rename", "Live", "IDLE", code=1).stderr
    cli("rename", "Live", " ", code=2)
    assert cli_json("rename", "Live", "Alive")["session"] == "Alive"
    assert cli_json("gc", "--older-than", "0s", "--yes")["sessions"] == []
    (tmp_path / "go").touch()
    assert run.wait().session == "Alive"
    assert [(hit.session, hit.snippet) for hit in client.search("inter")] == [
        ("Alive", "First. Then international.")
    ]
    assert {each.session for each in client.list()} == {"Alive", "Idle"}


def test_search_finds_a_message_that_never_had_its_turn(repo, agent, client):
    agent.play([t.say("Working."), t.hang()])
    session = client.session(client.start("Go", title="Busy").status().id)
    queued = session.send("Then feed the axolotl", queue=True)
    session.stop()
    assert queued.wait().status == "cancelled"
    assert kinds(client, "axolotl") == ["prompt"]


def test_the_index_is_rebuilt_when_lost_damaged_or_ahead_of_the_store(client):
    fill(home := Home.find(), 3, 20)
    Path(home.state, "search.db").write_text("An earlier version's index, with mark_1_ in it.")
    hits = client.search("mark_1_")
    for harm in (Path.unlink, lambda path: path.write_bytes(b"x" * 5000)):
        harm(Path(home.search, "1"))
        assert client.search("mark_1_") == hits != []
    daemon_control.stop(home)
    for file in Path(home.state).glob("outrider.db*"):
        file.unlink()
    fill(home, 1, 1)
    assert client.search("mark_1_") == []
    assert client.search("mark_0_")
    assert found_under(home.state, "mark_1_") == []


def test_rm_leaves_no_row_file_or_text(repo, agent, service):
    work = [t.edit("quokka.py", "quokka\n" * 3000), t.say("quokka " * 900)]
    agent.play(work)
    service.play(work)
    with outrider.Client(caller="tester") as client:
        for runtime in ("cli", "cloud"):
            client.run("A quokka", title=f"quokka on {runtime}", runtime=runtime)
        assert client.search("quokka")
        cli("rm", "quokka on cli", "absent", code=1)
        assert len(cli_json("rm", "quokka on cli", "quokka on clo", "QUOKKA ON CLI")) == 2
        assert found_under(Home.find().state, "quokka") == []
        assert client.search("quokka") == client.list() == []
    for table in {row[1] for row in rows("sqlite_master") if row[0] == "table"} - {"sqlite_sequence"}:
        assert rows(table) == [], table
    assert os.listdir(Home.find().sessions) == []
    assert (repo / "quokka.py").exists()


def test_rm_leaves_no_text_among_its_neighbours(client):
    fill(home := Home.find(), 60, 3)
    kept = list(client.session("Task 1").events())
    client.search("mark")
    for step in (7, 3, 2):
        doomed = [each.session for each in client.list(limit=None) if int(each.session[5:]) % step == 0]
        client.rm(*doomed)
        assert [title for title in doomed if found_under(home.state, f"mark_{title[5:]}_")] == []
    assert list(client.session("Task 1").events()) == kept
    assert len(client.search("fixed mark_1_")) == 3


def leave_a_stale_copy(text):
    """As SQLite does when it moves a row, but every time."""
    with closing(sqlite3.connect(Home.find().store, isolation_level=None)) as db:
        db.execute("PRAGMA secure_delete = OFF")
        db.execute("INSERT INTO edits (run, path, exact, after) VALUES (0, 'a', 1, ?)", (text * 20,))
        db.execute("DELETE FROM edits WHERE run = 0")


@pytest.mark.parametrize(("turns", "at_once"), [(1, True), (400, False)])
def test_rm_beside_a_live_run_erases_a_large_store_once_that_ends(repo, agent, client, turns, at_once):
    fill(home := Home.find(), 4, turns)
    leave_a_stale_copy("mark_0_")
    agent.play([t.say("Working. "), t.hang()])
    run = client.start("Go")
    assert client.rm("Task 0")[0].erased == at_once
    assert client.search("mark_0_") == []
    assert run.stop().status == "cancelled"
    until(lambda: not os.path.exists(home.removing))
    assert found_under(home.state, "mark_0_") == []


def test_rm_in_a_large_store_answers_before_the_rewrite_which_follows_by_itself_or_with_gc(client):
    fill(home := Home.find(), 1500, 1)
    client.search("absent")
    assert not client.rm("Task 700")[0].erased
    assert found_under(home.state, "mark_700_") == []
    leave_a_stale_copy("mark_700_")
    client.gc(dry_run=False)
    assert found_under(home.state, "mark_700_") == []
    leave_a_stale_copy("mark_701_")
    client.rm("Task 701")
    until(lambda: not os.path.exists(home.removing))
    assert found_under(home.state, "mark_701_") == []


def test_rm_asks_a_person_who_gives_only_the_start_of_a_title(client):
    fill(Home.find(), 1, 1)
    assert "Remove 'Task 0'?" in at_terminal("rm", "task", typed=b"\n")
    assert client.list()
    assert "Removed" in at_terminal("rm", "task", "--yes")


def test_other_sessions_can_be_written_during_a_removal(client):
    fill(home := Home.find(), 4, 400)
    leave_a_stale_copy("mark_0_")
    session, renames = client.session("Task 1"), 0
    with subprocess.Popen([OUTRIDER, "rm", "Task 0"]) as remover:
        while remover.poll() is None:
            renames += 1
            session.rename(f"Busy {renames}")
            time.sleep(0.02)
    assert remover.returncode == 0
    until(lambda: not os.path.exists(home.removing))
    assert found_under(home.state, "mark_0_") == []
    assert client.session(f"Busy {renames}").status().events == 40_000


def test_a_removal_cut_short_by_a_kill_is_finished_by_the_next_daemon(client):
    fill(home := Home.find(), 2, 700)
    store(*chat("mark_0_ of a subagent", "Done."), run=client.session("Task 0").status().run)
    pid = client.pool.call("daemon.status", {}).pid
    with subprocess.Popen([OUTRIDER, "rm", "Task 0"]) as remover:
        until(lambda: rows("removals"))
        remover.kill()
        os.kill(pid, signal.SIGKILL)
    assert rows("removals")
    assert [(each.session, each.events) for each in client.list()] == [("Task 1", 70_000)]
    until(lambda: not os.path.exists(home.removing))
    assert len(rows("events")) == 70_000
    assert found_under(home.state, "mark_0_") == []


def test_gc_frees_only_what_no_session_needs_and_only_when_told(repo, agent, client, home, tmp_path):
    (repo / "untracked.txt").write_text("mine\n")
    agent.play([t.edit("a/b.py", "draft\n"), t.wait_for(tmp_path / "go"), t.edit("a/b.py", "final\n")])
    # The guard would keep a rescue copy of the draft.
    run = client.start("Go", title="Work", unguarded=True)
    until(lambda: run.status().files)
    assert client.gc().snapshots.count == 0
    (tmp_path / "go").touch()
    folder = Path(Home.find().sessions, run.wait().id)
    until_run_folders_are_gone(home)
    patch = run.diff()
    (orphan := folder.with_name("0" * 32)).mkdir()
    (orphan / "left").write_text("12345")
    (store,) = Path(Home.find().contents).iterdir()
    before = set(store.rglob("*"))
    shown = cli_json("gc")
    assert shown["freed"] is False
    assert shown["folders"] == {"count": 1, "bytes": 5}
    assert shown["sessions"] == []
    assert "--yes" in cli("gc", input="y\n").stderr
    assert "[y/N]" in at_terminal("gc", typed=b"\n")
    assert "[y/N]" not in at_terminal("gc", "--dry-run")
    assert orphan.exists()
    assert set(store.rglob("*")) == before
    assert "Freed" in at_terminal("gc", typed=b"y\n")
    assert not orphan.exists()
    gone = before - set(store.rglob("*"))
    (tmp_path / "draft").write_text("draft\n")
    draft = git(repo, "hash-object", tmp_path / "draft").strip()
    assert store / "objects" / draft[:2] / draft[2:] in gone
    assert client.gc().bytes == 0
    repo.rename(tmp_path / "moved")
    assert run.diff() == patch != ""


def test_gc_removes_old_ended_sessions_when_asked(repo, client):
    fill(Home.find(), 4, 1)
    client.create_session("Never sent")
    assert "30d" in cli("gc", "--older-than", "30", "--yes", code=2).stderr
    assert "Task 1" in cli("gc", "--older-than", "200d").stdout
    assert len(client.list()) == 5
    assert [each["session"] for each in cli_json("gc", "--older-than", "200d", "--yes")["sessions"]] == [
        "Task 0",
        "Task 1",
    ]
    assert len(client.gc(before=time.time(), dry_run=False).sessions) == 2
    assert [each.session for each in client.list()] == ["Never sent"]


def test_usage_adds_up_and_keeps_the_unknown_unknown(repo, agent, client):
    assert client.usage().total.input_tokens is None
    agent.play([t.say("a"), t.usage(100, 10)], [t.say("b"), t.usage(200, 20)], [t.say("c"), t.fail("No.")])
    for model in ("one", "one", "two"):
        client.run("Go", model=model)
    used = cli_json("usage", "--by", "Model, repo", "--since", "1h")
    figures = ("model", "repo", "runs", "output_tokens", "cost_cents", "runs_without_usage")
    assert [[group[name] for name in figures] for group in used["groups"]] == [
        ["one", str(repo), 2, 30, None, 0],
        ["two", str(repo), 1, None, None, 1],
    ]
    assert used["total"]["input_tokens"] == 300
    assert used["total"]["runs_without_cost"] == 3
    assert "no usage for 1 of 3 runs" in cli("usage").stderr
    assert client.usage(since=time.time()).groups == []
    cli("usage", "--by", "colour", code=2)


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "America/Santiago", "XXX+11:30"])
def test_days_are_the_callers(client, zone):
    fill(Home.find(), 500, 1)
    stamps = "".join(f"{each.created}\n" for each in client.list(limit=None))
    script = (
        "import sys, time\nfor line in sys.stdin: print(time.strftime('%F', time.localtime(float(line))))"
    )
    env = os.environ | {"TZ": zone}
    days = subprocess.check_output([sys.executable, "-c", script], input=stamps, text=True, env=env).split()
    groups = cli_json("usage", "--by", "day", env=env)["groups"]
    assert [group["day"] for group in groups for _ in range(group["runs"])] == sorted(days)


def test_export_is_whole_and_keeps_text_in_its_place(repo, agent, client, tmp_path):
    agent.play([t.refused(HOSTILE), t.edit("<b>*x*.md", HOSTILE), t.say(HOSTILE + "word " * 6000)])
    session = client.session(client.run(HOSTILE, title="<i>[a](b) `c`").id)
    events = list(session.events())
    assert [json.loads(line) for line in cli("export", session.id).stdout.splitlines()] == events
    cli("export", session.id, "-o", file := tmp_path / "out.MD")
    assert file.stat().st_mode & 0o777 == 0o600
    assert "File exists" in cli("export", session.id, "-o", file, code=1).stderr
    cli("export", "absent", "-o", tmp_path / "none", code=1)
    assert not (tmp_path / "none").exists()
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(file.read_text())
    assert {token.tag for token in tokens} == {"h1", "h2", "p", "code", ""}
    assert [token.type for token in tokens].count("heading_open") == 2
    assert {child.type for token in tokens for child in token.children or ()} == {
        "text",
        "strong_open",
        "strong_close",
    }
    assert said(events).replace("\r", "\n") + "\n" in [token.content for token in tokens]
    for words in (["export", session.id], ["export", session.id, "--format", "markdown"], ["search", "end"]):
        shown = at_terminal(*words)
        assert "end" in shown
        assert not set(shown) & set("\x1b\x07\x9b")


def test_the_async_client_has_it_all():
    fill(Home.find(), 2, 30)

    async def use():
        async with outrider.AsyncClient() as client:
            session = await client.session("Task 0")
            assert (await session.rename("Zero")).session == session.title == "Zero"
            assert (await client.search("mark_0_", limit=1))[0].session == "Zero"
            assert "".join([piece async for piece in session.export()]).count("\n") == 3000
            assert (await client.usage(by="model")).total.runs == 60
            await session.rm()
            assert [each.session for each in await client.rm("Task")] == ["Task 1"]
            assert (await client.gc()).bytes == 0

    asyncio.run(use())
