"""What every runtime must do."""

import asyncio
import subprocess
import uuid

import pytest

import outrider
from outrider.testing import (
    delete,
    edit,
    fail,
    hang,
    open_call,
    read,
    recall,
    refused,
    say,
    shell,
    think,
    todos,
    wait_for,
)
from tests.runtime_fixtures import RIGS
from tests.support import (
    CALC,
    cli,
    files,
    found_under,
    make_repo,
    of_kind,
    said,
    until,
    until_run_folders_are_gone,
)


@pytest.fixture(params=RIGS)
def rig(request):
    return RIGS[request.param](request)


def test_a_task_gives_its_events_once_and_its_result(rig, client, tmp_path):
    subtract = CALC + "def subtract(a, b):\n    return a - b\n"
    steps = [
        think("Hmm."),
        say("Reading. "),
        read("calc.py"),
        edit("calc.py", subtract),
        edit("a/new.py", "x = 1\n"),
    ]
    rig.play([*steps, shell("echo hi"), shell("exit 3"), refused("rm calc.py"), say("Added subtract.")])
    run = client.start("Add subtract", **rig.options)
    events, result = list(run.events()), run.wait()

    assert [event.seq for event in events] == list(range(result.events))
    assert events == list(client.session("add sub").events())
    assert events[0].kind == "prompt"
    assert events[0].text == "Add subtract"
    assert said(events) == "Reading. Added subtract."
    assert "".join(event.text for event in of_kind(events, "reasoning")) == "Hmm."
    uses, results = of_kind(events, "tool_use"), of_kind(events, "tool_result")
    assert [use.id for use in uses] == [each.id for each in results]
    assert [use.tool for use in uses] == ["read", "edit", "edit", "shell", "shell", "shell"]
    assert [each.status for each in results] == ["ok", "ok", "ok", "ok", "failed", "refused"]
    assert result.status == "completed"
    assert result.error is None
    assert result.summary == "Added subtract."
    assert result.refused == 1
    assert files(result) == [("a/new.py", "A", 1, 0), ("calc.py", "M", 2, 0)]
    for number, patch in enumerate(
        (run.diff(), "".join(event["diff"] for event in of_kind(events, "file_diff")))
    ):
        copy = make_repo(tmp_path / f"copy{number}")
        subprocess.run(["git", "apply"], input=patch.encode(), cwd=copy, check=True)
        assert (copy / "calc.py").read_text() == subtract


def test_files_are_the_net_change(rig, client):
    rig.play(
        [edit("calc.py", "1\n"), edit("tmp.py", "1\n"), delete("tmp.py"), edit("calc.py", CALC)],
        [delete("calc.py")],
    )
    session = client.create_session(**rig.options)
    assert files(session.send("Dither").wait()) == []
    assert files(session.send("Delete").wait()) == [("calc.py", "D", 0, 2)]


def test_a_follow_up_keeps_the_conversation(rig, client):
    rig.play([say("One.")], [recall()])
    session = client.create_session("Talk", **rig.options)
    assert session.status().status == "created"
    assert rig.prompts() == []
    first = session.send("first").wait()
    second = session.send("second").wait()
    assert "first" in second.summary
    assert first.conversation == second.conversation
    assert client.session(first.conversation).title == client.session(first.run).title == "Talk"


def test_a_message_into_a_live_run_cancels_it_first(rig, client):
    rig.play([say("Working."), hang()], [recall()])
    session = client.create_session(**rig.options)
    first = session.send("first")
    until(lambda: said(session.events()))
    second = session.send("second")
    assert second.known.delivery == "interrupted"
    assert first.status().status == "cancelled"
    result = second.wait()
    assert result.status == "completed"
    assert rig.prompts() == ["first", "second"]
    assert "first" in result.summary
    assert "was cancelled before this message" in result.notes[-1]


def test_queued_messages_wait_their_turn(rig, client, tmp_path):
    rig.play([wait_for(tmp_path / "go"), say("One.")], [say("Two.")], [say("Three.")])
    session = client.create_session(**rig.options)
    runs = [session.send("first"), session.send("second", queue=True), session.send("third", queue=True)]
    assert [run.status().status for run in runs] == ["running", "queued", "queued"]
    assert session.status().run == runs[0].id
    assert session.status().queued == 2
    (tmp_path / "go").touch()
    assert said(runs[1].events()) == "Two."
    assert session.wait().summary == "Three."
    assert rig.prompts() == ["first", "second", "third"]


def test_status_shows_the_work_so_far_and_stop_ends_it_all(rig, client):
    rig.play(
        [
            todos([("Look", "completed"), ("Fix", "in_progress")]),
            edit("b.py", "1\n"),
            open_call("make"),
            hang(),
        ]
    )
    session = client.create_session(**rig.options)
    session.send("first")
    queued = session.send("second", queue=True)
    until(lambda: [call for call in session.status().open_calls if call.title == "make"])
    status = session.status()
    assert [(todo.content, todo.status) for todo in status.plan] == [
        ("Look", "completed"),
        ("Fix", "in_progress"),
    ]
    assert status.status == "running"
    assert files(status) == [("b.py", "A", 1, 0)]
    assert status.recent[-1].text == "shell make"
    with pytest.raises(outrider.WaitTimeout):
        session.wait(0.05)

    stopped = session.stop()
    assert stopped.status == "cancelled"
    assert stopped.open_calls == []
    assert files(stopped) == [("b.py", "A", 1, 0)]
    assert queued.status().status == "cancelled"
    assert rig.prompts() == ["first"]
    assert session.stop().status == "cancelled"


@pytest.mark.parametrize(
    ("steps", "limits", "named"),
    [
        ([say("Hi."), hang()], {"inactivity_timeout_s": 1.5}, "inactivity limit of 1.5 s"),
        ([say("word " * 2000, 0.05)], {"max_wall_s": 1}, "wall limit of 1 s"),
    ],
)
def test_a_limit_that_fires_is_named(rig, client, steps, limits, named):
    rig.play(steps)
    result = client.run("Go", **rig.options, **limits)
    assert result.status == "timeout"
    assert named in result.error


def test_a_failure_after_progress_is_not_retried(rig, client):
    rig.play([say("Starting."), fail("the model fell over")], [say("Better.")])
    result = client.run("Go", **rig.options)
    assert result.status == "failed"
    assert rig.prompts() == ["Go"]
    assert "the model fell over" in result.error
    assert client.session("Go").send("Again").wait().summary == "Better."


def test_a_message_with_a_known_id_is_not_sent_again(rig, client):
    rig.play([say("One.")], [say("Two.")])
    first, second = str(uuid.uuid4()), "b" * 12
    runs = [client.start("Go", id=first, **rig.options) for _ in range(2)]
    assert [(run.id, run.wait().summary) for run in runs] == [(first, "One.")] * 2
    session = client.session(first)
    assert [session.send("On", id=second).wait().summary for _ in range(2)] == ["Two."] * 2
    assert rig.prompts() == ["Go", "On"]
    assert len(client.list()) == 1
    with pytest.raises(outrider.UsageError, match="another session's run"):
        client.create_session("Other", **rig.options).send("On", id=second)
    with pytest.raises(outrider.UsageError, match="Give a UUID"):
        session.send("On", id="../../elsewhere")


def test_secrets_never_reach_the_store(rig, client, home, monkeypatch):
    token, own = "ghp_" + "A1b2C3d4" * 5, "Zq8-very-private-77"
    monkeypatch.setenv("DEPLOY_TOKEN", own)
    rig.play([say(f"Found {token} and {own} here.", 0.002), shell(f"echo {token} {own}"), say(f"Bye {own}")])
    run = client.start(f"Use {token}", **rig.options)
    assert said(run.events()) == "Found [redacted] and [redacted] here.Bye [redacted]"
    assert run.wait().session == "Use [redacted]"
    assert rig.prompts() == [f"Use {token}"]
    until_run_folders_are_gone(home)
    for secret in (token, own):
        # Cursor's own chat, in the session's private settings folder, has the message as it was sent.
        assert [path for path in found_under(home / "outrider", secret) if path.name != "store.db"] == []
    assert own not in cli("guard", "export", code=None).stdout


def test_half_a_word_is_not_held_back_for_long(rig, client):
    rig.play([say("Running the gh"), hang()])
    client.start("Go", **rig.options)
    until(lambda: said(client.session("Go").events()) == "Running the gh")


def test_a_20_mb_event_is_stored_whole(rig, client):
    text = "a line of twenty b.\n" * 1_000_000
    (rig.workspace / "big.txt").write_text(text)
    rig.play([shell("cat big.txt"), say("Read.")])
    run = client.start("Go", **rig.options)
    assert run.wait().status == "completed"
    assert [event.output for event in run.events(kind="tool_result")] == [text]


def test_the_async_client_has_the_same_methods(rig):
    rig.play([say("One."), hang()], [say("Two.")])

    async def main():
        async with outrider.AsyncClient() as client:
            session = await client.create_session("Async", **rig.options)
            run = await session.send("first")
            await anext(run.events(kind="content"))
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(run.wait(), 0.1)
            assert [each.status for each in await client.list()] == ["running"]
            assert (await run.stop()).status == "cancelled"
            return [event async for event in (await session.send("second")).events()]

    assert said(asyncio.run(main())) == "Two."
    for blocking, awaiting in (("Client", "AsyncClient"), ("Session", "AsyncSession"), ("Run", "AsyncRun")):
        names = [
            {name for name in dir(getattr(outrider, each)) if name[0] != "_"} for each in (blocking, awaiting)
        ]
        assert names[0] == names[1]
