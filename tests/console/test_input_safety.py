"""Stray typing, clicks on controls that have moved, and restored drafts: with real keys and a real mouse."""

import string
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from outrider.host.paths import Home
from outrider.testing import edit, hang, question, say, shell
from tests.console.browsing import chord, press, visit
from tests.guard.hook_driver import HOLD, HookDriver
from tests.support import cli_json, git

expect.set_options(timeout=30_000)

KEYSTROKE_MS = 40
BETWEEN_CLICKS_MS = 150
SENTENCES = ["Use a loop\n", "Also, Stop\n", "a\n", "1\n", " yes\n", "check it\n", "make\t it\t\t \n"]


@pytest.fixture
def posts(page):
    """The path of each request that could change something."""
    sent = []
    page.on("request", lambda asked: asked.method == "POST" and sent.append(asked.url.partition("/api")[2]))
    return sent


@pytest.fixture
def cursor(home, repo):
    """An editor whose `deploy` commands are held."""
    cursor = HookDriver(home, repo)
    cursor.let_daemon_wake()
    cursor.policy(HOLD.format("team"))
    return cursor


def wait_until(page, condition):
    page.wait_for_function(f"() => {condition}")


def settled(page):
    wait_until(page, "!document.querySelector('[aria-disabled]')")


class Mouse:
    """Rests on a control that is ready for a click. Its clicks enter Chromium as a real mouse's do."""

    def __init__(self, page, control):
        expect(control).to_be_enabled()
        box = control.bounding_box()
        self._place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        self._page = page
        self._input = page.context.new_cdp_session(page)
        page.mouse.move(**self._place, steps=4)

    def down(self, soon_after=None, count=1):
        """A press `soon_after` a moment is stamped within half a second of it, however busy the machine is."""
        at = time.time() if soon_after is None else min(time.time(), soon_after + 0.5)
        self._send("mousePressed", count, at)

    def up(self, count=1):
        self._send("mouseReleased", count, time.time())

    def click(self, soon_after=None, count=1):
        """Returns the moment at which it began."""
        began = time.time()
        self.down(soon_after, count)
        self._page.wait_for_timeout(50)
        self.up(count)
        return began

    def _send(self, kind, count, at):
        event = {"type": kind, "button": "left", "clickCount": count, "timestamp": at}
        self._input.send("Input.dispatchMouseEvent", event | self._place)


def type_astray(page, console, path):
    """Type each sentence, and send it, as if the message box had the focus. Then try each character alone."""
    visit(page, console, path)
    for sentence in SENTENCES:
        if not page.url.endswith(path):
            visit(page, console, path)
        settled(page)
        page.keyboard.type(sentence, delay=KEYSTROKE_MS)
        page.keyboard.press("Control+Enter")
        page.keyboard.press("Escape")
    settled(page)
    for character in string.digits + string.ascii_uppercase + "acdmy":
        if not page.evaluate("key => !!document.querySelector(`[data-key='${key}']`)", character):
            page.keyboard.press(character)
            page.keyboard.press("Escape")


def test_typing_neither_applies_nor_undoes(page, console, agent, client, posts):
    agent.play([edit("calc.py", "x = 1\n")])
    type_astray(page, console, f"/s/{client.run('Change it', worktree=True).id}")
    assert posts == []


def test_typing_neither_answers_nor_stops(page, console, agent, client, posts):
    agent.play([question("Which?", ["red", "blue"])])
    run = client.start("Ask me", runtime="acp")
    visit(page, console, f"/s/{run.id}")
    expect(page.get_by_role("button", name="blue")).to_be_visible()
    type_astray(page, console, f"/s/{run.id}")
    assert posts == []


def test_typing_neither_approves_nor_denies(page, console, cursor, posts):
    cursor.shell("deploy")
    type_astray(page, console, "/guard")
    assert posts == []


def test_typing_does_not_press_the_button_that_was_last_clicked(page, console, agent, client, posts):
    agent.play([edit("calc.py", "x = 1\n")])
    visit(page, console, f"/s/{client.run('Change it').id}")
    press(page, "Undo")
    expect(page.get_by_role("button", name="Bring back")).to_be_enabled()
    for sentence in (" and then", "\n"):
        page.keyboard.type(sentence, delay=KEYSTROKE_MS)
        page.keyboard.press("Escape")
    assert len(posts) == 1


def test_typing_does_not_answer_a_confirmation_but_tab_and_enter_do(page, console, agent, client, repo):
    agent.play([shell("touch made")])
    visit(page, console, f"/s/{client.run('Change it').id}")
    chord(page, "U")
    expect(page.get_by_role("button", name="Go ahead")).to_be_enabled()
    page.keyboard.type("yes\t go on\n", delay=KEYSTROKE_MS)
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    assert (repo / "made").exists()

    chord(page, "U")
    expect(page.get_by_role("button", name="Go ahead")).to_be_enabled()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Bring back")).to_be_visible()


def test_typing_changes_no_setting_of_a_new_task(page, console, posts):
    visit(page, console, "/new")
    page.keyboard.type("Look around")
    page.get_by_label("In a worktree").click()
    page.keyboard.type(" and\n", delay=KEYSTROKE_MS)
    expect(page.get_by_label("In a worktree")).to_be_checked()
    mode = page.get_by_role("combobox", name="Mode", exact=True)
    mode.select_option("plan")
    page.keyboard.press("Escape")
    mode.focus()
    page.keyboard.type("add tests\n", delay=KEYSTROKE_MS)
    expect(mode).to_have_value("plan")
    field(page, "title").click()
    page.keyboard.type("A title\n")
    assert posts == []


@pytest.mark.parametrize("button", ["Approve", "Deny"])
def test_a_second_click_does_not_decide_the_hold_that_slid_under_it(page, console, cursor, posts, button):
    for place in ("staging", "prod", "eu"):
        cursor.shell(f"deploy {place}")
    visit(page, console, "/guard")
    for left, count in ((2, 2), (1, 1)):  # A double click, and then two clicks that the system counts apart.
        mouse = Mouse(page, page.get_by_role("button", name=button).first)
        first = mouse.click()
        wait_until(page, f"document.querySelectorAll('.waits').length == {left}")
        page.wait_for_timeout(BETWEEN_CLICKS_MS)
        mouse.click(soon_after=first, count=count)
        settled(page)
        assert len(cli_json("guard", "holds")) == left
    assert len(posts) == 2


def test_a_click_does_not_land_on_a_hold_that_took_the_place_of_another(page, console, cursor, posts):
    for place in ("staging", "prod"):
        cursor.shell(f"deploy {place}")
    visit(page, console, "/guard")
    first = page.locator(".waits").first.get_attribute("id").removeprefix("hold-")
    mouse = Mouse(page, page.get_by_role("button", name="Approve").first)
    denied = time.time()
    console.post(f"/guard/{first}/deny")
    wait_until(page, "document.querySelectorAll('.waits').length == 1")
    mouse.down(soon_after=denied)
    settled(page)  # However long the button stays down.
    mouse.up()
    expect(page.locator("#toasts")).to_contain_text("nothing was done")
    assert posts == []

    Mouse(page, page.get_by_role("button", name="Approve")).click()
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()


def test_a_double_click_does_not_answer_the_next_question(page, console, agent, client, posts):
    agent.play([question("Colour?", ["yes", "no"]), question("Delete?", ["yes", "no"])])
    visit(page, console, f"/s/{client.start('Ask me', runtime='acp').id}")
    mouse = Mouse(page, page.get_by_role("button", name="yes"))
    first = mouse.click()
    wait_until(page, "document.querySelector('#asks').textContent.includes('Delete?')")
    mouse.click(soon_after=first)
    settled(page)
    assert len(posts) == 1


def test_a_second_click_does_not_bring_back_what_the_first_undid(page, console, agent, client, repo):
    agent.play([edit("calc.py", "x = 1\n")])
    visit(page, console, f"/s/{client.run('Change it').id}")
    mouse = Mouse(page, page.get_by_role("button", name="Undo", exact=True))
    first = mouse.click()
    wait_until(page, "document.querySelector('#undo').textContent == 'Bring back'")
    mouse.click(soon_after=first)
    expect(page.locator("#toasts")).to_contain_text("nothing was done")
    assert git(repo, "status", "--porcelain") == ""


def test_a_click_does_not_answer_a_confirmation_that_has_just_opened(page, console, agent, client, posts):
    agent.play([shell("touch made")])
    visit(page, console, f"/s/{client.run('Change it').id}")
    chord(page, "U")
    mouse = Mouse(page, page.get_by_role("button", name="Go ahead"))
    page.keyboard.press("Escape")
    expect(page.locator("#undo")).to_be_enabled()
    asked = time.time()
    chord(page, "U")
    wait_until(page, "document.querySelector('#confirm').open")
    mouse.click(soon_after=asked)
    settled(page)
    expect(page.get_by_role("dialog")).to_be_visible()
    assert len(posts) == 2


def test_a_click_does_not_open_the_row_that_slid_under_it(page, console, agent, client):
    agent.play([say("One.")], [say("Two.")], [hang()])
    client.run("The older")
    client.run("The newer")
    visit(page, console, "/usage")
    mouse = Mouse(page, page.get_by_role("link", name="The newer"))
    started = time.time()
    client.start("The latest")
    wait_until(page, "document.querySelectorAll('.row').length == 3")
    mouse.click(soon_after=started)
    expect(page.locator("#toasts")).to_contain_text("nothing was done")
    assert page.url.endswith("/usage")


def test_scrolling_to_a_control_does_not_count_as_its_moving(page, console, cursor):
    for number in range(6):
        cursor.shell(f"deploy {number}")
    visit(page, console, "/guard")
    settled(page)
    page.mouse.move(700, 400)
    page.mouse.wheel(0, 200)
    wait_until(page, "document.querySelector('main .scroller').scrollTop == 200")
    assert page.locator("main [aria-disabled]").count() == 0


def field(page, name):
    return page.locator(f".start [name={name}]")


def test_a_draft_comes_back_with_every_field(page, console, agent, client, repo, tmp_path):
    other = tmp_path / "other"
    git(tmp_path, "clone", "-q", repo, other)
    agent.configure(models=["auto", "composer-2.5"])
    chosen = {"runtime": "cli", "mode": "plan", "agent": "coder", "model": "composer-2.5"}
    typed = {"task": "Look around", "repo": str(other), "check": "true", "title": "A look"}
    visit(page, console, "/new")
    for name, value in typed.items():
        field(page, name).fill(value)
    for name, value in chosen.items():
        field(page, name).select_option(value)
    field(page, "worktree").check()

    for leave in (page.reload, lambda: visit(page, console, "/usage")):
        leave()
        visit(page, console, "/new")
        expect(page.locator("#model-auto")).to_be_attached()
        assert {name: field(page, name).input_value() for name in typed | chosen} == typed | chosen
        expect(field(page, "worktree")).to_be_checked()

    field(page, "mode").select_option("agent")
    press(page, "Start")
    expect(page.locator("#head")).to_contain_text("A look")
    assert client.list()[0].repo == str(other)
    visit(page, console, "/new")
    expect(field(page, "task")).to_have_value("")


def test_a_draft_says_that_its_agent_has_gone(page, console):
    definition = Path(Home.find().config) / "agents" / "tidier.md"
    definition.parent.mkdir(parents=True)
    definition.write_text("---\ndescription: Tidies\ntools: [read]\n---\nTidy.\n")
    visit(page, console, "/new")
    page.keyboard.type("Tidy up")
    field(page, "agent").select_option("tidier")
    definition.unlink()
    page.reload()
    expect(page.locator("#agent-missing")).to_contain_text("The agent tidier is not on offer")
    expect(field(page, "agent")).to_have_value("tidier")


def test_a_draft_too_long_to_keep_says_so_and_leaves_no_older_one(page, console):
    visit(page, console, "/new")
    page.keyboard.type("Short")
    page.evaluate("""() => {
        try { for (let n = 0; ; n++) sessionStorage.setItem(n, "x".repeat(10_000)); } catch {}
    }""")
    page.keyboard.insert_text("long " * 4000)
    expect(page.locator("#toasts")).to_contain_text("too long to keep")
    page.reload()
    expect(field(page, "task")).to_have_value("")
