"""What is particular to runs on Cursor's cloud."""

import pytest

import outrider
from outrider.testing import background, edit, expire, hang, parallel, push, say, shell, usage, wait_for
from tests.runtime_fixtures import cloud_prompts
from tests.support import ORIGIN, git, make_repo, of_kind, said, until

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


@pytest.fixture(autouse=True)
def _on_cloud(repo, configure):
    configure('runtime = "cloud"')


def test_the_agent_is_made_on_the_first_message_with_every_option(service, client, repo):
    (repo / "shot.png").write_bytes(PNG)
    service.play([usage(10, 2), push("cursor/fix", f"{ORIGIN}/pull/7"), say("Done.")])
    session = client.create_session("Fix it", model="composer-2.5[fast=false]", pool="gpu", open_pr=True)
    assert service.requests() == []
    result = session.send("Go", images=["shot.png"], mode="plan").wait()

    (agent,) = service.agents()
    assert agent.body["repos"] == [{"url": ORIGIN, "startingRef": "main"}]
    assert agent.body["model"] == {"id": "composer-2.5", "params": [{"id": "fast", "value": "false"}]}
    assert agent.body["name"] == "Fix it"
    assert agent.body["mode"] == "plan"
    assert agent.body["autoCreatePR"] is True
    assert agent.body["env"] == {"type": "pool", "name": "gpu"}
    assert agent.body["prompt"]["images"][0]["mimeType"] == "image/png"
    assert result.branch == "cursor/fix"
    assert result.pr_url == f"{ORIGIN}/pull/7"
    assert agent.id in result.url
    assert result.usage == {"input_tokens": 10, "output_tokens": 2}
    assert result.notes == ["The agent will not see 1 untracked path: shot.png."]
    session.send("More").wait()
    assert service.requests("follow_up")[0].body == {"prompt": {"text": "More"}, "mode": "agent"}


def test_an_address_needs_no_checkout_and_takes_no_lock(service, client, tmp_path, monkeypatch):
    service.play([hang()])
    runs = [client.start("Go"), client.start("Go")]
    monkeypatch.chdir(tmp_path)
    runs.append(client.start("Go", repo=f"{ORIGIN}/tree/dev"))
    until(lambda: len(service.agents()) == 3)
    assert sorted(agent.body["repos"][0]["startingRef"] for agent in service.agents()) == [
        "dev",
        "main",
        "main",
    ]
    assert [run.stop().status for run in runs] == ["cancelled"] * 3


def test_what_cannot_work_is_refused_before_anything_is_paid_for(
    service, client, repo, tmp_path, monkeypatch
):
    lonely = make_repo(tmp_path / "lonely")
    git(lonely, "remote", "remove", "origin")
    for options, error, words in [
        ({"repo": lonely}, outrider.RepositoryError, "no remote named origin"),
        ({"repo": tmp_path}, outrider.RepositoryError, "not a git repository"),
        ({"branch": "nowhere"}, outrider.RepositoryError, "never pushed"),
        ({"tools": ["read"]}, outrider.Unsupported, "tool list"),
        ({"mode": "supervised"}, outrider.Unsupported, "supervised"),
        ({"env": {}}, outrider.NotSignedIn, "CURSOR_API_KEY"),
        ({"images": ["calc.py"]}, outrider.UsageError, "not a PNG"),
        ({"repo": ORIGIN, "runtime": "cli"}, outrider.Unsupported, "address"),
    ]:
        with pytest.raises(error, match=words):
            client.start("Go", **options)
    git(repo, "switch", "-qc", "topic")
    with pytest.raises(outrider.RepositoryError, match="git push -u origin topic"):
        client.start("Go")
    assert service.requests("create") == []
    assert client.list() == []


def test_a_refusal_by_the_service_has_its_cure(service, client, monkeypatch):
    assert "outrider models" in client.run("Go", model="no-such-model").error
    monkeypatch.setenv("CURSOR_API_KEY", "wrong-key-123")
    assert "Set CURSOR_API_KEY" in client.run("Go").error
    assert len(service.requests("create")) == 2
    assert service.agents() == []


def test_steering_joins_the_live_run(service, client, tmp_path):
    service.play([say("One. "), wait_for(tmp_path / "go"), say("Never.")], [say("Steered.")])
    run = client.start("first")
    until(lambda: said(client.session("first").events()))
    steered = client.session("first").send("second", steer=True)
    (tmp_path / "go").touch()
    events = list(run.events())
    assert steered.id == run.id
    assert steered.known.delivery == "steered"
    assert said(events) == "One. Steered."
    assert [event.text for event in of_kind(events, "prompt")] == ["first", "second"]
    assert service.requests("cancel") == []


def test_a_steer_that_comes_too_late_is_still_followed(service, client, tmp_path):
    service.play([say("One. "), wait_for(tmp_path / "go")], [say("Steered.")])
    run = client.start("first")
    until(lambda: said(client.session("first").events()))
    client.session("first").send("second", steer=True)
    (tmp_path / "go").touch()
    assert said(run.events()) == "One. Steered."
    assert run.wait().status == "completed"
    assert client.session("first").status().run == run.id


def test_steering_says_when_it_had_to_fall_back(service, client):
    service.play([say("One."), hang()], [say("Two.")])
    service.fault("steer", status=403)
    first = client.start("first")
    until(lambda: said(client.session("first").events()))
    result = client.session("first").send("second", steer=True).wait()
    assert first.status().status == "cancelled"
    assert result.summary == "Two."
    assert cloud_prompts(service) == ["first", "second"]
    assert "fell back" in result.notes[0]


def test_parallel_calls_and_edits_on_the_vm(service, client):
    service.play([parallel(shell("sleep 0.2"), edit("a.py", "1\n"))])
    run = client.start("Go")
    assert [event.tool for event in run.events(kind="tool_use")] in (["shell", "edit"], ["edit", "shell"])
    assert run.wait().files_from == "edits"
    assert "shell changes there are missed" in run.wait().notes[0]


def test_heartbeats_are_not_activity(repo, client, monkeypatch):
    with outrider.testing.CursorService([say("Hi."), hang()], heartbeat_s=0.1) as service:
        assert client.run("Go", env=service.env, inactivity_timeout_s=1).status == "timeout"
        assert service.agents()[0].runs[0].status == "CANCELLED"


def test_background_work_is_waited_for_and_an_expired_run_fails(service, client):
    service.play([say("Hi."), background(5)], [say("Hi."), expire()])
    assert client.run("Go", inactivity_timeout_s=3).status == "completed"
    assert "EXPIRED" in client.session("Go").send("More").wait().error


def test_usage_that_cursor_does_not_give_is_unknown(service, client):
    service.fault("usage", status=403, times=None)
    assert client.run("Go").usage == {"input_tokens": None, "output_tokens": None}
