"""A decline reaches the terminal agent before it sends the step that builds on it."""

import os

import pytest

STEP_ONE = "diff 1: a.txt hunk 1 (@@ -1,5 +1,5 @@)"


def send_step_one(pair):
    pair.edit("a.txt", ("line 2.", "def helper"))
    return pair.send_diff()


@pytest.fixture
def applied(pair):
    """A channel whose first step is on disk and acknowledged."""
    pair.apply(send_step_one(pair))
    pair.answer(1)
    return pair


def test_neither_an_ack_nor_changes_says_that_a_step_was_accepted(applied):
    assert "# an ack means applied, not accepted" in applied("listen", "--as", "external")
    assert f"# {STEP_ONE} landed on disk; the user may still decline it\n" in applied.changes()


@pytest.mark.parametrize("editor", ["ours", "original", None], ids=["ack", "the original's ack", "no ack"])
@pytest.mark.parametrize(("file", "line"), [("a.txt", "line 30."), ("src/b.txt", "two")])
def test_a_step_drafted_before_the_decline_is_refused_once(pair, tools, editor, file, line):
    pair.apply(send_step_one(pair))
    if editor:
        tools[editor].answer(1)
    pair.edit(file, (line, "call helper"))
    pair.replace("a.txt", "def helper", "line 2.")
    assert f"{STEP_ONE} declined" in pair.refuses("send-diff")
    assert pair.last_sent()["seq"] == 1
    pair.apply(pair.send_diff())
    assert f"{STEP_ONE} declined" in pair.changes()


def test_a_step_drafted_after_the_decline_is_warned_and_refused(applied):
    applied.replace("a.txt", "def helper", "line 2.")
    applied.edit("src/b.txt", ("two", "call helper"))
    assert f"{STEP_ONE} declined" in applied.stderr
    assert f"{STEP_ONE} declined" in applied.refuses("send-diff")


def test_a_step_that_the_user_reworded_counts_too(applied):
    applied.edit("src/b.txt", ("two", "call helper"))
    applied.replace("a.txt", "def helper", "def assistant")
    assert f"{STEP_ONE} altered" in applied.refuses("send-diff")


def test_a_declined_new_file_counts_too(pair):
    pair.edit("helper.py", ("", "def helper\n"))
    pair.apply(pair.send_diff())
    pair.answer(1)
    pair.edit("a.txt", ("line 2.", "import helper"))
    pair.sh("rm helper.py")
    assert "diff 1: helper.py (new file) declined" in pair.refuses("send-diff")


def test_a_step_drafted_before_an_error_is_refused(pair):
    send_step_one(pair)
    pair.edit("src/b.txt", ("two", "call helper"))
    pair.answer(1, "error")
    assert "diff 1: not applied" in pair.refuses("send-diff")


def test_a_patch_written_by_hand_is_refused_too(applied):
    applied.replace("a.txt", "def helper", "line 2.")
    patch = b"--- a/src/b.txt\n+++ b/src/b.txt\n@@ -1 +1 @@\n-one\n+call helper\n"
    words = ("send", "--as", "external", "--type", "diff", "--patch-file", "-")
    assert f"{STEP_ONE} declined" in applied.refuses(*words, stdin=patch)


def test_a_decline_that_changes_has_told_stops_nothing(applied):
    applied.edit("src/b.txt", ("two", "2"))
    applied.replace("a.txt", "def helper", "line 2.")
    applied.changes()
    assert "+2" in applied.send_diff()


def test_a_second_decline_of_the_same_hunk_is_news_again(applied):
    applied.edit("src/b.txt", ("two", "call helper"))
    applied.replace("a.txt", "def helper", "line 2.")
    applied.refuses("send-diff")
    applied.replace("a.txt", "line 2.", "def helper")
    applied.changes()
    applied.replace("a.txt", "def helper", "line 2.")
    assert f"{STEP_ONE} declined" in applied.refuses("send-diff")


def test_a_decline_is_found_though_the_file_keeps_its_size_and_its_time(pair):
    pair.edit("a.txt", ("line 2.", "LINE 2."))
    pair.apply(pair.send_diff())
    pair.answer(1)
    pair.changes()
    pair.edit("src/b.txt", ("two", "call helper"))
    before = os.stat(pair.folder / "a.txt")
    pair.replace("a.txt", "LINE 2.", "line 2.")
    os.utime(pair.folder / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert f"{STEP_ONE} declined" in pair.refuses("send-diff")


def test_the_refusal_says_how_to_take_a_declined_step_out_of_a_copy(applied):
    applied.edit("a.txt", ("line 30.", "call helper"))
    applied.replace("a.txt", "def helper", "line 2.")
    assert "--rebase FILE" in applied.refuses("send-diff")
    copy = applied.folder / applied("draft", "--rebase", "a.txt").strip()
    assert "def helper" not in copy.read_text()
    assert "call helper" in copy.read_text()
