"""The buttons that steer, answer, apply and undo, and what the page says afterwards."""

import re

from msgspec import to_builtins
from playwright.sync_api import expect

from outrider.core.questions import Choice, Question
from outrider.frontends.console.rendering import render
from outrider.testing import edit, hang, question, say, shell, wait_for
from tests.console.browsing import chord, group, press, visit
from tests.runtime_fixtures import cloud_prompts
from tests.support import CALC, git


def send(page, message, button):
    page.get_by_label("Message").fill(message)
    press(page, button)
    expect(page.get_by_label("Message")).to_have_value("")


def test_interrupt_and_queue(page, console, agent, client, tmp_path):
    agent.play([say("One."), hang()], [say("Two."), wait_for(tmp_path / "go")], [say("Three.")])
    first = client.start("first")
    visit(page, console, f"/s/{first.id}")
    expect(page.locator(".content")).to_contain_text("One")
    expect(page.get_by_role("button", name="Steer")).to_have_count(0)
    send(page, "second", "Interrupt")
    expect(page.locator(".content").last).to_contain_text("Two")
    expect(page.locator("#head .pill")).to_contain_text("Running")
    send(page, "third", "Queue")
    expect(page.locator("#sending")).to_contain_text("1 message queued")
    (tmp_path / "go").touch()
    expect(page.locator(".ended b")).to_have_text(["Cancelled", "Completed", "Completed"])
    expect(page.locator("#sending button")).to_have_count(1)
    assert [prompt.split()[-1] for prompt in agent.prompts()] == ["first", "second", "third"]


def test_steer_and_its_fallback(service, page, console, client, tmp_path):
    service.play(
        [say("One. "), wait_for(tmp_path / "go"), hang()], [say("Steered. "), hang()], [say("Anew.")]
    )
    run = client.start("first", runtime="cloud")
    visit(page, console, f"/s/{run.id}")
    expect(page.locator(".content")).to_contain_text("One")
    send(page, "second", "Steer")
    expect(page.locator("#toasts")).to_have_text("The live run has your message.")
    (tmp_path / "go").touch()
    expect(page.locator(".content").last).to_contain_text("Steered")
    assert service.requests("cancel") == []

    service.fault("steer", status=403)
    send(page, "third", "Steer")
    expect(page.locator(".note").first).to_contain_text("Steering was not possible")
    expect(page.locator(".ended b")).to_have_text(["Cancelled", "Completed"])
    assert cloud_prompts(service)[-1] == "third"


def test_a_conflict_asks_whether_to_keep_my_side(page, console, agent, client, repo):
    agent.play([edit("calc.py", "theirs\n"), edit("other", "1\n")])
    visit(page, console, f"/s/{client.run('Change it', worktree=True).id}")
    (repo / "calc.py").write_text("mine\n")
    chord(page, "A")
    expect(page.get_by_role("dialog")).to_contain_text("calc.py: both sides changed")
    assert not (repo / "other").exists()
    press(page, "Go ahead")
    expect(page.locator("#toasts")).to_contain_text("Your side of the conflict stays in: calc.py")
    assert (repo / "calc.py").read_text() == "mine\n"
    assert (repo / "other").exists()


def test_apply_and_commit_then_undo(page, console, agent, client, repo):
    agent.play([edit("calc.py", "x = 1\n"), shell("touch made")])
    done = client.run("Change it", worktree=True)
    visit(page, console, f"/s/{done.id}")
    toast = page.locator("#toasts")
    (repo / "calc.py").write_text(f"{CALC}# mine\n")
    press(page, "Apply and commit")
    expect(toast).to_contain_text("your own edits to calc.py")
    (repo / "calc.py").write_text(CALC)
    press(page, "Apply and commit")
    expect(toast).to_contain_text("Applied: 2 files, committed as")
    assert git(repo, "rev-parse", "HEAD")[:12] in toast.text_content()
    assert git(repo, "show", "--format=%s", "--name-only").split() == ["Change", "it", "calc.py", "made"]
    expect(group(page, "Done")).to_contain_text("Change it")
    press(page, "Apply and commit")
    expect(toast).to_contain_text("All of it was committed before")

    press(page, "Undo")
    expect(page.get_by_role("dialog")).to_contain_text("made")
    page.keyboard.press("Escape")
    expect(page.locator("#undo[aria-busy]")).to_have_count(0)
    assert not client.session(done.id).status().undone
    press(page, "Undo")
    press(page, "Go ahead")
    expect(toast).to_contain_text("Undone: 2 files. This is the worktree.")
    assert (repo / "made").exists()
    expect(group(page, "Needs you")).to_contain_text("Review and apply")
    press(page, "Bring back")
    expect(toast).to_contain_text("Brought back: 2 files.")
    expect(group(page, "Done")).to_contain_text("Change it")


def test_work_waits_to_be_applied_whatever_the_last_run_did(console, agent, client, repo):
    agent.play([edit("a.py", "1\n")], [say("Because.")], [edit("b.py", "2\n")])
    session = client.session(client.run("Change it", worktree=True).id)

    def waits():
        return "Review and apply" in console.get("/sidebar")

    session.send("Why?").wait()
    assert waits()
    session.apply()
    assert not waits()
    session.send("More").wait()
    assert waits()
    session.undo()
    assert not waits()


def test_answers_are_the_choices_that_were_picked(page, console, agent, client):
    agent.play([question("Which?", ["red", "green", "blue"], multiple=True)])
    run = client.start("Ask me", runtime="acp")
    visit(page, console, f"/s/{run.id}")
    page.get_by_role("checkbox", name="red").check()
    page.locator(".scroller").focus()
    page.keyboard.press("Alt+2")
    chord(page, "3")
    expect(page.locator(".choices :checked")).to_have_count(2)
    chord(page, "Enter")
    assert run.wait(30).summary == "red, blue"


def test_a_choice_whose_id_is_a_number_is_not_taken_for_its_neighbour(agent, client, repo):
    asked = Question("q", "Which?", [Choice("0", "Keep"), Choice("1", "Delete"), Choice("2", "Ask")])
    made = client.create_session("Ask me")
    report = client.pool.call("console.session", {"session": made.id}) | {"question": to_builtins(asked)}
    html = render("session_update.html", session=report, holds=[], live=True)
    sent = re.findall(r'name="choices\[\]" value="(.*?)"', html)
    assert [asked.picked([value]) for value in sent] == [["0"], ["1"], ["2"]]


def test_a_cloud_run_offers_no_undo(agent, client, repo):
    made = client.create_session("Go")
    report = client.pool.call("console.session", {"session": made.id})
    report |= {"files": [{"path": "a", "status": "A", "added": 1, "removed": 0}], "files_from": "git"}
    for runtime, offered in (("cli", True), ("cloud", False)):
        assert (
            'id="undo"' in render("session_update.html", session=report | {"runtime": runtime}, holds=[])
        ) == offered
