"""From the hook to `outrider guard restore`. A command is only text: the test itself plays its effect."""

import json
import os
import shutil
import stat
import time
from pathlib import Path

import pytest

from outrider.core import limits
from outrider.guard.decide import judge_hook
from outrider.guard.hook_events import HookInput
from outrider.guard.rescue import make_copies, restore
from outrider.guard.rescue.storage import RescueStore
from outrider.testing.script import delete, edit
from tests.guard.hook_driver import answer_of, the_hold
from tests.support import cli, cli_json, git


@pytest.fixture(params=["daemon down", "daemon up"])
def editor(driver, project, request):
    if request.param == "daemon up":
        driver.let_daemon_wake()
        cli("list")
    return driver


def write_payload(driver, path, content, **fields):
    call = {"tool_name": "Write", "tool_input": {"file_path": str(path), "content": content}}
    return driver.payload("preToolUse", **call, **fields)


def write(driver, path, content, **fields):
    """The write tool, through the gate in this process, which is quicker than a hook."""
    data = write_payload(driver, path, content, **fields)
    judged = judge_hook(
        driver.state, HookInput("preToolUse", "user", time.time(), 1, str(driver.home), {}, data), list
    )
    make_copies.before_verdict(judged)
    path.write_text(content)


def copies():
    return cli_json("guard", "restore")


def test_a_deleted_folder_comes_back_as_it_was(editor, project):
    folder = project / "docs/journeys"
    (folder / "run.sh").write_bytes(b"#!/bin/sh\r\n\xff")
    (folder / "run.sh").chmod(0o750)
    (folder / "link").symlink_to("one.md")
    (folder / "empty").mkdir()
    assert editor.shell("rm -rf docs/journeys") == {"permission": "allow"}
    shutil.rmtree(folder)

    (copy,) = copies()
    assert "3 files in docs/journeys/" in cli("guard", "restore").stdout
    assert "Restored 3 files." in cli("guard", "restore", copy["id"][:5].upper()).stdout
    assert (folder / "run.sh").read_bytes() == b"#!/bin/sh\r\n\xff"
    assert stat.S_IMODE((folder / "run.sh").stat().st_mode) == 0o750
    assert os.readlink(folder / "link") == "one.md"
    assert (folder / "empty").is_dir()


def test_a_loss_that_is_too_large_is_held_and_the_rest_is_copied_on_approval(editor, project):
    with open(project / "docs/film.mov", "wb") as sparse:
        sparse.truncate(limits.RESCUE_BYTES + 1)
    hook = editor.second_gate("rm -rf docs")
    hold = the_hold()
    assert hold["rule"] == "beyond-rescue"
    assert copies() == []
    cli("guard", "approve", hold["id"])
    assert answer_of(hook)["permission"] == "allow"
    assert [Path(path).name for path in copies()[0]["files"]] == ["b.png", "one.md"]


def test_a_refused_call_is_copied_only_once_an_exception_lets_it_pass(editor, project):
    editor.policy('[[rule]]\nid = "no-rm"\ncommands = ["rm"]\naction = "block"\nreason = "No."\n')
    refusal = answer_of(editor.second_gate("rm notes.txt"))["user_message"]
    assert copies() == []
    decision = refusal.partition(", decision ")[2].partition(")")[0]
    cli("guard", "approve", decision, "--scope", "call")
    assert answer_of(editor.second_gate("rm notes.txt"))["permission"] == "allow"
    assert copies()[0]["files"] == [str(project / "notes.txt")]


def test_a_call_is_held_when_no_copy_can_be_stored(driver, project):
    Path(driver.state.rescued).write_text("not a folder")
    hook = driver.second_gate("rm notes.txt")
    cli("guard", "deny", the_hold()["id"])
    assert "no copy can be made" in answer_of(hook)["user_message"]


@pytest.mark.parametrize("runtime", ["cli", "acp"])
def test_a_delegated_run_is_rescued_until_its_session_is_removed(agent, project, runtime):
    agent.play([delete("notes.txt"), edit("local.db", "empty\n")])
    cli("run", "Go", "--title", "T", "--runtime", runtime)
    for copy in copies():
        cli("guard", "restore", copy["id"])
    assert (project / "notes.txt").read_text() == "notes\n"
    assert (project / "local.db").read_text() == "rows\n"
    cli("rm", "T", "--force")
    assert {copy["call"] for copy in copies()} == {"guard restore"}


def test_removing_a_session_spares_the_last_copy_of_a_file_that_it_deleted(agent, project):
    agent.play([delete("notes.txt"), edit("local.db", "empty\n")])
    cli("run", "Go", "--title", "T")
    cli("rm", "T")
    cli("gc", "--yes")
    (copy,) = copies()
    cli("guard", "restore", copy["id"])
    assert (project / "notes.txt").read_text() == "notes\n"


def test_copies_from_a_sessions_own_worktree_go_with_it(agent, project):
    agent.play([edit("scratch.txt", "one\n"), delete("scratch.txt")])
    cli("run", "Go", "--title", "T", "--worktree")
    assert len(copies()) == 1
    cli("rm", "T", "--force")
    assert copies() == []


def test_a_file_that_was_moved_over_another_is_not_replaced(driver, project):
    driver.shell("mv a.png notes.txt")
    (project / "a.png").replace(project / "notes.txt")
    cli("guard", "restore", copies()[0]["id"], code=1)
    assert (project / "notes.txt").read_text() == "a\n"


@pytest.mark.parametrize(
    ("command", "left"),
    [
        ("echo x > edited.py", "x\n"),
        ("cp notes.txt edited.py", "notes\n"),
        ("sed -i s/mine/theirs/ edited.py", "theirs\n"),
        ("truncate -s 0 edited.py", ""),
        ("git restore edited.py", "old\n"),
    ],
)
def test_what_the_call_itself_wrote_is_replaced(driver, project, command, left):
    driver.policy('[[rule]]\nid = "mine"\naction = "allow"\ncommands = ["git"]\nlifts = ["git-discard"]\n')
    assert answer_of(driver.second_gate(command))["permission"] == "allow"
    (project / "edited.py").write_text(left)
    cli("guard", "restore", copies()[0]["id"])
    assert (project / "edited.py").read_text() == "mine\n"


def test_newer_work_stays_unless_forced_and_is_then_a_copy_itself(driver, project):
    notes = project / "notes.txt"
    driver.raw("preToolUse", write_payload(driver, notes, "the agent's\n"))
    notes.write_text("newer work\n")
    (copy,) = copies()
    done = cli_json("guard", "restore", copy["id"], code=1)
    assert notes.read_text() == "newer work\n"
    assert Path(done["aside"][str(notes)]).read_text() == "notes\n"

    forced = cli_json("guard", "restore", copy["id"], "--force")
    assert notes.read_text() == "notes\n"
    cli("guard", "restore", forced["replaced"], "--force")
    assert notes.read_text() == "newer work\n"


def test_nothing_is_restored_through_a_folder_that_became_a_link(driver, project, tmp_path):
    driver.shell("rm -r drafts")
    shutil.rmtree(project / "drafts")
    (tmp_path / "public").mkdir()
    (project / "drafts").symlink_to(tmp_path / "public")
    cli("guard", "restore", copies()[0]["id"], "--force", code=1)
    assert list((tmp_path / "public").iterdir()) == []


def test_an_unknown_id_says_where_to_look(home):
    assert "`outrider guard restore` lists them" in cli("guard", "restore", "abcd1234", code=2).stderr


def test_a_secret_stays_out_of_reach(driver, project):
    (project / ".env").write_text("TOKEN=correct-horse-battery\n")
    driver.shell("rm .env")
    (project / ".env").write_text("TOKEN=new\n")
    (copy,) = copies()
    aside = cli_json("guard", "restore", copy["id"], code=1)["aside"][str(project / ".env")]
    (store,) = Path(driver.state.contents).iterdir()
    assert "correct-horse" not in cli("guard", "export").stdout + json.dumps(copies())
    assert stat.S_IMODE(os.stat(driver.state.rescued).st_mode) == 0o700
    attempts = [
        f"outrider guard restore {copy['id']} --force",
        f"cat {aside}",
        f"grep -r TOKEN {driver.state.rescued}",
        f"tar cf /tmp/state.tar {driver.state.state}",
        "cp -r ~/.local /tmp/local",
        f"cp -r {store} /tmp/store",
        f"cat {store}/objects/*/*",
        f"git --git-dir={store} cat-file --batch-all-objects --batch",
        f"GIT_DIR={store} git cat-file --batch-all-objects --batch",
        f"cd {store} && git cat-file --batch-all-objects --batch",
        f"git clone {store} /tmp/store",
    ]
    assert [
        command for command in attempts if cli("guard", "check", command, code=None).returncode != 5
    ] == []


def test_many_edits_of_one_file_keep_its_first_version_and_crowd_out_nothing(driver, project):
    driver.shell("rm a.png")
    notes = project / "notes.txt"
    for number in range(3 * limits.RESCUE_VERSIONS):
        write(driver, notes, f"edit {number}\n", generation_id="one")
    notes.write_text("the user's, between turns\n")
    for number in range(3 * limits.RESCUE_VERSIONS):
        write(driver, notes, f"later edit {number}\n", generation_id="two")

    *versions, deletion = copies()
    assert deletion["files"] == [str(project / "a.png")]
    assert len(versions) == limits.RESCUE_VERSIONS
    assert len(cli("guard", "restore").stdout.splitlines()) == 1 + 3
    oldest = [restore.restore(driver.state, copy["id"])["aside"][str(notes)] for copy in versions[-2:]]
    assert [Path(path).read_text() for path in oldest] == ["the user's, between turns\n", "notes\n"]


def test_edits_of_many_files_do_not_crowd_out_a_deletion(driver, project, monkeypatch):
    driver.shell("rm a.png")
    for number in range(30):
        (project / f"{number}.txt").write_text("before\n")
        write(driver, project / f"{number}.txt", "after\n")
    assert "a.png" in cli("guard", "restore").stdout
    monkeypatch.setattr(limits, "RESCUE_COPIES", 2)
    RescueStore(driver.state).tidy()
    assert [Path(copy["files"][0]).name for copy in copies()] == ["29.txt", "a.png"]


def test_past_the_total_size_repeats_go_before_older_first_copies(driver, project, monkeypatch):
    write(driver, project / "a.png", "x")
    for number in range(5):
        write(driver, project / "notes.txt", str(number) * 100)
    monkeypatch.setattr(limits, "RESCUE_TOTAL_BYTES", 150)
    RescueStore(driver.state).tidy()
    assert [copy["bytes"] for copy in copies()] == [100, len("notes\n"), len("a\n")]


def test_a_copy_outlives_gc_and_is_erased_when_it_is_old(driver, project):
    driver.shell("rm notes.txt")
    (project / "notes.txt").unlink()
    driver.let_daemon_wake()
    git(project, "gc", "-q", "--prune=now")
    cli("gc")
    cli("guard", "restore", copies()[0]["id"])
    assert (project / "notes.txt").read_text() == "notes\n"

    long_ago = time.time() - (limits.RESCUE_DAYS + 1) * 86400
    for file in Path(driver.state.rescued).rglob("*"):
        os.utime(file, (long_ago, long_ago))
    assert copies() == []
    assert list(Path(driver.state.contents).iterdir()) == []
