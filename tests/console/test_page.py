"""The console as a person uses it, in Chromium."""

import os
import signal

import pytest
from playwright.sync_api import expect

from outrider import testing
from outrider.frontends.cli.commands import demo_pipeline
from outrider.frontends.console.rendering import render
from outrider.testing import edit, hang, question, read, say, shell, think, todos, usage, wait_for
from tests.console.browsing import chord, group, visit
from tests.guard.hook_driver import HOLD, HookDriver, answer_of
from tests.support import CALC, cli, cli_json, git, until

expect.set_options(timeout=30_000)

HOSTILE = '<img src="/seen" onerror="document.title=1"><script>document.title=1</script>'


def test_a_task_from_its_start_to_its_review(page, console, agent, client, repo, tmp_path):
    agent.configure(models=["auto", "composer-2.5"])
    first = [
        think("First the style."),
        todos([("Add subtract", "in_progress")]),
        say(f"**Working** {HOSTILE} ![x](/seen)"),
        shell("echo from-the-shell; exit 3"),
        edit("calc.py", f"{CALC}# {HOSTILE}\n"),
        edit("<b>new<b>.py", "x = 1\n"),
        wait_for(tmp_path / "go"),
        usage(1200, 34),
    ]
    agent.play(first, [say("Noted.")], [hang()])
    # From a file, as a browser that the command opens comes: a strict cookie must survive that.
    (tmp_path / "redirect_to_console.html").write_text(
        render("redirect_to_console.html", address=console.address)
    )
    page.goto((tmp_path / "redirect_to_console.html").as_uri(), wait_until="commit")
    expect(page.get_by_role("textbox", name="Task")).to_be_focused()
    assert console.token not in page.url
    expect(page.locator("#sessions")).to_contain_text("No sessions yet")
    page.keyboard.type(f"Add {HOSTILE}")
    page.get_by_label("Model").select_option("composer-2.5")
    page.get_by_role("combobox", name="Agent", exact=True).select_option("coder")
    page.get_by_label("In a worktree").check()
    page.get_by_role("textbox", name="Check").fill("true")
    page.keyboard.press("Control+Enter")

    expect(group(page, "Working")).to_contain_text("Add <img")
    expect(page.locator(".content")).to_have_text(f"Working {HOSTILE} [image: x]")
    expect(page.locator("#facts")).to_contain_text("Add subtract")
    expect(page.locator(".thought .prose")).to_be_hidden()
    page.locator(".call", has_text="exit 3").locator("summary").click()
    expect(page.locator(".detail .output").first).to_have_text("from-the-shell")
    (tmp_path / "go").touch()
    expect(group(page, "Needs you")).to_contain_text("Review and apply")
    expect(page.locator("#facts")).to_contain_text("1,200")
    (made,) = client.list()
    assert made.model == "composer-2.5"
    assert made.agent == "coder"
    assert made.checks == [{"command": "true", "passed": True}]

    page.keyboard.press("r")
    page.locator("[data-path='calc.py'] [data-new='3']").click()
    page.keyboard.type("Drop this")
    page.keyboard.press("Escape")
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    page.keyboard.type("And test that")
    page.keyboard.press("Control+Enter")
    page.keyboard.press("v")
    expect(page.locator(".pair + .comment")).to_have_count(2)
    assert page.locator("main :is(img, script, b)").count() == 0
    chord(page, "R")
    expect(page.locator(".ended")).to_have_count(2)
    expected = (
        f"calc.py, line 2:\n> return a + b\n\nAnd test that\n\ncalc.py, line 3:\n> # {HOSTILE}\n\nDrop this"
    )
    assert agent.prompts()[1].endswith(expected)

    visit(page, console, f"/s/{made.id}/review")
    expect(page.get_by_text("No change to review")).to_be_visible()
    page.keyboard.press("w")
    expect(page.locator(".file")).to_have_count(2)
    assert (repo / "calc.py").read_text() == CALC
    page.get_by_role("button", name="Apply", exact=True).click()
    expect(page.locator("#toasts")).to_have_text("Applied: 2 files.")
    assert HOSTILE in (repo / "calc.py").read_text()

    visit(page, console, f"/s/{made.id}")
    for message, button in (("Wait", "Send"), ("Then this", "Queue")):
        page.get_by_label("Message").fill(message)
        page.get_by_role("button", name=button).click()
        expect(page.get_by_label("Message")).to_have_value("")
    expect(page.locator("#sending")).to_contain_text("1 message queued")
    chord(page, "S")
    expect(page.locator("#head .pill")).to_have_text("Cancelled")
    assert client.list()[0].queued == 0


def test_questions_undo_search_and_keys(page, console, agent, client, repo):
    agent.play([edit("calc.py", "x = 1\n"), shell("touch made"), say("A rare marmoset."), usage(5000, 70)])
    changed = client.run("Change it")
    agent.play([question("Which?", ["red", "blue"])])
    asking = client.start("Ask me", runtime="acp", worktree=True)
    visit(page, console, f"/s/{changed.id}")
    chord(page, "U")
    expect(page.get_by_role("dialog")).to_contain_text("made")
    page.get_by_role("button", name="Cancel").click()
    assert (repo / "made").exists()
    expect(page.locator("#undo[aria-busy]")).to_have_count(0)
    chord(page, "U")
    page.get_by_role("button", name="Go ahead").click()
    expect(page.get_by_role("button", name="Bring back")).to_be_visible()
    assert git(repo, "status", "--porcelain") == ""

    expect(group(page, "Needs you")).to_contain_text("Which?")
    page.keyboard.press("n")
    expect(page.get_by_role("button", name="blue")).to_be_visible()
    chord(page, "2")
    assert "blue" in asking.wait(30).summary

    page.get_by_label("Message").fill("Half a thought")
    page.reload()
    expect(page.get_by_label("Message")).to_have_value("Half a thought")
    page.keyboard.press("/")
    page.keyboard.type("CHANGE")
    expect(page.locator(".row b")).to_have_text(["Change it"])
    page.keyboard.press("Control+k")
    page.get_by_role("searchbox", name="Search").fill("marmoset")
    page.keyboard.press("Enter")
    expect(page.locator(".found")).to_have_text("A rare marmoset.")
    page.keyboard.press("u")
    expect(page.locator(".figures dd")).to_have_text(["2", "5k", "70", "\N{EN DASH}", "0"])
    chord(page, "T")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keys")).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", "rgb(23, 24, 27)")


def test_no_gap_or_repeat_when_the_daemon_is_killed(page, console, agent, client, tmp_path):
    words = [f"word{number}" for number in range(300)]
    agent.play([wait_for(tmp_path / "go"), say(" ".join(words), 0.005), read("calc.py"), say("End.")])
    run = client.start("Count")
    visit(page, console, f"/s/{run.id}")
    (tmp_path / "go").touch()
    for word in ("word20", "word120"):
        expect(page.locator(".content").first).to_contain_text(word)
        os.kill(until(lambda: cli_json("daemon", "status").get("pid")), signal.SIGKILL)
    expect(page.locator("#head .pill")).to_have_text("Completed")
    expect(page.locator(".content")).to_have_text([" ".join(words), "End."])
    expect(page.locator(".call[data-result]")).to_have_count(1)


def test_long_timelines_and_diffs_are_windows(page, console, agent, client):
    steps = [step for number in range(400) for step in (say(f"n{number}"), think("Hm."))]
    agent.play([*steps, edit("big.py", "".join(f"value_{line} = {line}\n" for line in range(1, 20_001)))])
    done = client.run("Go on")
    visit(page, console, f"/s/{done.id}")
    expect(page.locator(".ended")).to_be_in_viewport()
    assert page.locator(".timeline > li").count() < 200

    def scroll_until(target, top):
        seen = set()
        while not page.locator(target).count():
            page.locator(".scroller").evaluate("(scroller, top) => scroller.scrollTop = top", top)
            page.wait_for_timeout(30)
            numbers = [int(text.strip()[1:]) for text in page.locator(".content").all_text_contents()]
            assert numbers == list(range(numbers[0], numbers[-1] + 1))
            assert page.locator(".timeline > li").count() <= 600
            seen.update(numbers)
        return seen

    assert len(scroll_until(".prompt", 0)) > 300
    assert not page.locator(".ended").count()
    scroll_until(".ended", 10**7)

    visit(page, console, f"/s/{done.id}/review")
    page.locator(".scroller").evaluate("scroller => scroller.scrollTop = scroller.scrollHeight")
    expect(page.locator("[data-new='20000'] + code")).to_have_text("value_20000 = 20000")
    expect(page.locator("[data-new='20000']")).to_be_in_viewport()
    assert page.locator(".one").count() < 500


def test_holds_exceptions_and_the_record(page, console, home, repo):
    cursor = HookDriver(home, repo)
    cursor.let_daemon_wake()
    cursor.policy(HOLD.format("person"))
    cursor.fire("beforeSubmitPrompt", prompt="Ship the release")
    visit(page, console, "/guard")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    for key, permission in (("Y", "allow"), ("N", "deny")):
        hook = cursor.first_gate(f"make {key} && deploy 'to prod'")
        expect(page.locator(".waits .parsed dd")).to_have_text([f"make {key}", "deploy to prod"])
        expect(page.get_by_role("timer")).to_contain_text("s")
        expect(group(page, "Needs you")).to_contain_text("Ship the release")
        chord(page, key)
        assert answer_of(hook)["permission"] == permission

    assert cursor.shell("git reset --hard")["permission"] == "deny"
    visit(page, console, "/s/editor-chat")
    expect(page.locator(".prompt")).to_contain_text("Ship the release")
    page.locator(".decision").get_by_role("link", name="git-discard").click()
    page.get_by_label("Reason").fill("It is a scratch copy")
    page.keyboard.press("Enter")
    page.get_by_label("Scope").select_option("workspace")
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("row", name="Granted")).to_be_visible()
    assert cursor.shell("git reset --hard")["permission"] == "allow"
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("row", name="Revoked")).to_be_visible()
    assert cursor.shell("git reset --hard")["permission"] == "deny"

    visit(page, console, "/guard/log?show=refused&rule=git-discard")
    expect(page.locator("tbody tr")).to_have_count(2)
    chord(page, "V")
    expect(page.locator("#toasts")).to_contain_text("The record is intact")
    page.keyboard.press("3")
    expect(page.get_by_role("row", name="Not covered")).to_contain_text("not a sandbox")


def test_a_key_does_not_approve_a_call_that_has_only_just_appeared(page, console, home, repo):
    cursor = HookDriver(home, repo)
    cursor.let_daemon_wake()
    cursor.policy(HOLD.format("team"))
    visit(page, console, "/guard")
    page.evaluate("""document.addEventListener("changed", () => {
        if (document.querySelector(".waits") && !window.pressed) {
            window.pressed = true;
            const keys = {key: "Y", altKey: true, shiftKey: true, bubbles: true};
            document.body.dispatchEvent(new KeyboardEvent("keydown", keys));
        }
    })""")
    cursor.shell("deploy")
    expect(page.locator(".waits")).to_contain_text("refused for now")
    page.wait_for_timeout(300)
    assert page.evaluate("window.pressed")
    assert len(cli_json("guard", "holds")) == 1


@pytest.fixture
def forge():
    with testing.Forge() as forge:
        demo_pipeline.seed(forge)
        yield forge


def test_a_pipeline_leads_to_its_runs(page, console, agent, forge, home):
    visit(page, console, "/pipelines")
    expect(page.get_by_text("No pipeline has run here")).to_be_visible()
    agent.configure(models=demo_pipeline.MODELS)
    agent.play(*demo_pipeline.turns())
    words = "run", demo_pipeline.TASK, "--yes", "--trust-base", "--repo", home
    cli("pipeline", *words, env=os.environ | forge.env)
    expect(page.locator(".track .completed")).to_have_count(8)
    page.get_by_role("link", name=demo_pipeline.TASK).click()
    assert "/pull/2" in page.get_by_role("link", name="Pull request").get_attribute("href")
    page.get_by_role("link", name="Run 1 of Implement").click()
    expect(page.locator(".call", has_text="test_calc.py").first).to_be_visible()
    expect(page.locator(".row")).to_have_count(0)


def test_a_checks_result_is_explained(page, console, agent, client):
    agent.play([edit("answer", "1\n")])
    done = client.run("Go", checks=["test ! -e answer", "no-such-tool"], fix_rounds=0)
    visit(page, console, f"/s/{done.id}")
    expect(page.locator("#facts")).to_contain_text("it passed before the change")
    expect(page.locator("#facts")).to_contain_text("it needs set-up: the program no-such-tool is missing")
