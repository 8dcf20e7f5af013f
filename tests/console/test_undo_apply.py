"""Unapplying, undoing a whole session, ignored files and failed checks, in Chromium."""

import pytest
from playwright.sync_api import expect

from outrider.testing import edit, say, shell
from tests.console.browsing import group, press, visit
from tests.support import CALC, git

expect.set_options(timeout=30_000)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


@pytest.fixture
def toast(page):
    return page.locator("#toasts")


@pytest.fixture
def settings(repo):
    """The path of a file that git ignores."""
    (repo / ".gitignore").write_text("local_settings.py\n")
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Ignore the settings")
    return repo / "local_settings.py"


def test_unapply_takes_the_last_apply_back_out(page, toast, console, agent, client, repo):
    agent.play([edit("calc.py", "x = 1\n")])
    visit(page, console, f"/s/{client.run('Change it', worktree=True).id}")
    expect(button(page, "Unapply")).to_have_count(0)
    press(page, "Apply")
    expect(group(page, "Done")).to_contain_text("Change it")
    press(page, "Unapply")
    expect(toast).to_have_text("Unapplied: 1 file.")
    assert (repo / "calc.py").read_text() == CALC
    expect(button(page, "Unapply")).to_have_count(0)
    expect(group(page, "Needs you")).to_contain_text("Review and apply")


def test_unapply_asks_about_a_conflict(page, toast, console, agent, client, repo):
    agent.play([edit("calc.py", "x = 1\n"), edit("other", "1\n")])
    session = client.session(client.run("Change it", worktree=True).id)
    session.apply()
    (repo / "calc.py").write_text("x = 2\n")
    visit(page, console, f"/s/{session.id}")
    press(page, "Unapply")
    expect(page.get_by_role("dialog")).to_contain_text("Keep your side")
    expect(button(page, "Replace mine")).to_have_count(0)
    press(page, "Go ahead")
    expect(toast).to_contain_text("Your side of the conflict stays in: calc.py")
    assert (repo / "calc.py").read_text() == "x = 2\n"
    assert not (repo / "other").exists()


def test_replace_mine_settles_an_undo_s_conflict_and_loses_nothing(page, toast, console, agent, client, repo):
    agent.play([edit("calc.py", "x = 1\n")])
    visit(page, console, f"/s/{client.run('Change it').id}")
    (repo / "calc.py").write_text("x = 2\n")
    press(page, "Undo")
    press(page, "Replace mine")
    expect(toast).to_contain_text("Undone: 1 file.")
    assert (repo / "calc.py").read_text() == CALC
    page.keyboard.press("Escape")
    press(page, "Bring back")
    expect(toast).to_contain_text("Brought back: 1 file.")
    assert (repo / "calc.py").read_text() == "x = 2\n"


def test_the_review_says_what_apply_would_take_besides(page, console, agent, client, repo):
    agent.play([edit("earlier.py", "1\n")], [edit("later.py", "2\n")])
    session = client.session(client.run("Change it", worktree=True).id)
    session.send("More").wait()
    visit(page, console, f"/s/{session.id}/review")
    expect(page.get_by_role("region", name="Diff")).to_contain_text("earlier.py")


def test_undo_all_runs_and_bring_them_back(page, toast, console, agent, client, repo):
    agent.play([edit("a.py", "1\n")], [edit("b.py", "2\n")], [say("Because.")])
    session = client.session(client.run("Change it").id)
    visit(page, console, f"/s/{session.id}")
    expect(button(page, "Undo all runs")).to_have_count(0)
    for message in ("More", "Why?"):
        session.send(message).wait()
    press(page, "Undo all runs")
    expect(toast).to_have_text("Undone: 2 files.")
    assert git(repo, "status", "--porcelain") == ""
    press(page, "Bring back all runs")
    expect(toast).to_have_text("Brought back: 2 files.")
    assert (repo / "a.py").read_text() == "1\n"


def test_edits_only_leaves_what_a_command_made(page, toast, console, agent, client, repo):
    agent.play([edit("calc.py", "x = 1\n"), shell("touch made")])
    visit(page, console, f"/s/{client.run('Change it').id}")
    press(page, "Undo")
    press(page, "Edits only")
    expect(toast).to_have_text("Undone: 1 file. Left as they are: made")
    assert git(repo, "status", "--porcelain") == "?? made\n"


def test_an_ignored_file_is_named_and_comes_back_with_undo(page, toast, console, agent, client, settings):
    settings.write_text("PORT = 'mine'\n")
    agent.play([edit(settings.name, "PORT = 'theirs'\n")])
    done = client.run("Change it")
    visit(page, console, f"/s/{done.id}")
    expect(page.locator("#ignored-files")).to_contain_text(settings.name)
    visit(page, console, f"/s/{done.id}/review")
    expect(page.get_by_role("region", name="Diff")).to_contain_text(f"no diff shows: {settings.name}")
    expect(page.locator("main")).not_to_contain_text("PORT")
    press(page, "Undo")
    expect(toast).to_have_text("Undone: 1 file.")
    assert settings.read_text() == "PORT = 'mine'\n"


def test_an_ignored_file_is_applied_only_when_asked(page, toast, console, agent, client, settings):
    agent.play([edit("calc.py", "x = 1\n"), edit(settings.name, "PORT = 1\n")])
    visit(page, console, f"/s/{client.run('Change it', worktree=True).id}")
    press(page, "Apply")
    expect(toast).to_contain_text(f"they were not applied: {settings.name}")
    assert not settings.exists()
    page.keyboard.press("Escape")
    press(page, "Apply with ignored files")
    expect(toast).to_have_text("Applied: 1 file.")
    assert settings.read_text() == "PORT = 1\n"


def test_a_commit_after_failed_checks_is_confirmed_first(page, toast, console, agent, client, repo):
    agent.play([edit("calc.py", "x = 1\n")])
    done = client.run("Change it", worktree=True, checks=["grep -q return calc.py"], fix_rounds=0)
    visit(page, console, f"/s/{done.id}")
    press(page, "Apply and commit")
    expect(page.get_by_role("dialog")).to_contain_text("its checks failed (grep -q return calc.py)")
    expect(button(page, "Edits only")).to_be_hidden()
    press(page, "Cancel")
    assert (repo / "calc.py").read_text() == CALC
    press(page, "Apply and commit")
    press(page, "Go ahead")
    expect(toast).to_contain_text("Applied: 1 file, committed as")
    assert git(repo, "log", "-1", "--format=%s") == "Change it\n"
