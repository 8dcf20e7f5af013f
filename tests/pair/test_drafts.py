"""Drafts. A test named `test_wN_...` closes weakness N in docs/pair.md."""

import json
import re

import pytest

DRAFT = ".cursor-pair/1/draft/a.txt"


def changed_lines(patch):
    return re.findall(r"^[-+](?![-+]{2} ).*", patch, re.M)


def test_w1_a_hand_edit_made_since_is_merged_and_not_undone(pair):
    pair.edit("a.txt", ("line 2.", "agent"))
    pair.replace("a.txt", "line 4.", "user")
    patch = pair.send_diff()
    assert "merged" in pair.stderr
    assert changed_lines(patch) == ["-line 2.", "+agent"]
    pair.apply(patch)
    assert pair.sh("head -n 4 a.txt") == "line 1.\nagent\nline 3.\nuser\n"


@pytest.mark.parametrize("acked", [True, False])
def test_w1_a_decline_made_since_is_not_undone(pair, acked):
    pair.edit("a.txt", ("line 2.", "declined"), ("line 20.", "accepted"))
    pair.apply(pair.send_diff())
    if acked:
        pair.answer(1)
    pair.edit("a.txt", ("line 4.", "next"))
    pair.replace("a.txt", "declined", "line 2.")
    pair.refuses("send-diff")
    patch = pair.send_diff()
    assert "declined" not in patch
    pair.apply(patch)


def test_w1_a_conflict_is_refused_and_settled_in_the_users_favour(pair):
    pair.edit("a.txt", ("line 2.", "agent"), ("line 30.", "elsewhere"))
    pair.edit("src/b.txt", ("two", "2"))
    pair.replace("a.txt", "line 2.", "user")
    assert re.search(r"a\.txt: .*user.*line 2\..*agent.*--rebase", pair.refuses("send-diff"), re.S)
    assert not (pair.channel / "to-cursor.jsonl").read_text()
    assert pair("draft", "--rebase", "a.txt") == DRAFT + "\n"
    assert "agent" in pair.sh("cat .cursor-pair/1/outrider/discarded/*")
    assert changed_lines(pair.send_diff()) == ["-line 30.", "+elsewhere", "-two", "+2"]


@pytest.mark.parametrize(
    ("draft", "user", "cause"),
    [
        ("a.txt", "rm a.txt", "deleted on disk"),
        ("n.txt", "echo mine >n.txt", "created on disk"),
        ("--delete a.txt", "echo mine >>a.txt", "edited on disk"),
        ("--rename a.txt n.txt", "echo mine >n.txt", "now exists"),
        ("--rename a.txt n.txt", "rm a.txt", "is gone"),
    ],
)
def test_w1_whole_files_conflict_too(pair, draft, user, cause):
    for copy in pair("draft", *draft.split()).split():
        pair.replace(copy, "", "agent\n")
    pair.sh(user)
    assert cause in pair.refuses("send-diff")


def test_w1_a_draft_without_a_base_is_sent_only_if_its_file_is_older(pair, original):
    original.edit("a.txt", ("line 2.", "agent"))
    assert changed_lines(pair.send_diff()) == ["-line 2.", "+agent"]
    original.edit("src/b.txt", ("one", "1"))
    pair.sh("sleep 0.05; echo user >>src/b.txt; sleep 0.05; echo 4 >>.cursor-pair/1/draft/src/b.txt")
    assert "no recorded base" in pair.refuses("send-diff")
    pair("draft", "--discard", "src/b.txt")
    assert "no drafts" in pair.refuses("send-diff")


def test_our_record_is_dropped_once_the_original_has_sent_the_draft(pair, original):
    pair.edit("a.txt", ("line 2.", "first"))
    pair.apply(original.send_diff())
    original.edit("a.txt", ("first", "second"))
    assert changed_lines(pair.send_diff()) == ["-first", "+second"]


def test_w2_drafting_again_keeps_edits_and_refreshes_an_untouched_copy(pair):
    pair.edit("a.txt", ("line 2.", "agent"))
    pair.edit("src/b.txt")
    pair.replace("src/b.txt", "two", "user")
    pair("draft", "a.txt", "src/b.txt")
    assert pair.sh(f"sed -n 2p {DRAFT}; sed -n 2p .cursor-pair/1/draft/src/b.txt") == "agent\nuser\n"
    assert "not sent" in pair.refuses("draft", "--delete", "a.txt")


@pytest.mark.parametrize("answered", [True, False])
def test_w2_drafts_come_back_until_they_are_acknowledged(pair, answered):
    pair.edit("a.txt", ("line 2.", "agent"))
    pair("draft", "--delete", "src/b.txt")
    patch = pair.send_diff()
    if answered:
        pair.answer(1, "error")
        assert "outrider pair restore .cursor-pair/1 1" in pair.changes()
    assert pair("restore") == DRAFT + "\n"
    assert pair.send_diff() == patch


def test_w2_the_next_draft_builds_on_a_diff_that_is_on_its_way(pair):
    pair.edit("a.txt", ("line 2.", "first"))
    pair.edit("n.txt", ("", "new\n"))
    first = pair.send_diff()
    pair.edit("a.txt", ("first", "second"))
    pair.edit("n.txt", ("new", "newer"))
    pair.apply(first + pair.send_diff())
    assert pair.sh("sed -n 2p a.txt; cat n.txt") == "second\nnewer\n"


def test_a_send_that_was_killed_before_clearing_up_is_not_doubled(pair):
    pair.edit("a.txt", ("line 2.", "agent"))
    pair.sh("cp -R .cursor-pair/1 ../before")
    pair.send_diff()
    pair.sh("cp -R ../before/draft .cursor-pair/1; cp ../before/outrider/drafts .cursor-pair/1/outrider")
    assert "No draft differs" in pair.refuses("send-diff")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("../x", "outside"),
        ("out/x", "outside"),
        (".git/config", "inside .git"),
        ("src/.GIT/x", "inside .GIT"),
        ("git/config", "inside .git"),
        (".cursor-pair/1/channel.json", "inside .cursor-pair"),
        ("link", "symlink to a.txt"),
        ("src\\b.txt", "backslash"),
        ("src", "folder"),
    ],
)
def test_w10_paths_are_checked_in_drafts_and_patches(pair, path, cause):
    pair.sh("ln -s .. out; ln -s .git git; ln -s a.txt link")
    assert cause in pair.refuses("draft", "a.txt", path)
    assert not (pair.channel / "draft").exists()
    miscounted = "--- a/a.txt\n+++ b/a.txt\n@@ -1,9 +1,9 @@\n-a\n+b\n"
    patch = f"{miscounted}--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-a\n+b\n"
    words = ("send", "--as", "external", "--type", "diff", "--patch-file", "-")
    assert cause in pair.refuses(*words, stdin=patch.encode())


def test_w10_odd_names_work_and_odd_ids_do_not(pair, original, tmp_path):
    pair.sh("ln -s src alias")
    for name in ("..name", "my é.txt", "alias/n.txt"):
        pair.edit(name, ("", "x\n"))
    pair.apply(pair.send_diff())
    assert pair.sh("cat ..name 'my é.txt' src/n.txt") == "x\n" * 3
    assert "outside" in pair.refuses("draft", str(tmp_path / "x"))
    for name in ("a/b", "..", ""):
        pair.bare("new", name, code=1)
    patch = b"diff --git a/a.txt b/x\nrename from a.txt\nrename to ../x\n"
    original("send", "--as", "external", "--type", "diff", "--patch-file", "-", stdin=patch)
    assert "# do not apply diff 2: ../x is outside" in pair("listen", "--as", "cursor")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"\x89PNG\0", "binary"), (b"\ncaf\xe9\n", "not UTF-8 (line 2)"), (b"x" * 4_200_000, "over 4 MiB")],
    ids=["binary", "Latin-1", "big"],
)
def test_w11_what_a_diff_cannot_carry_is_refused_and_the_draft_kept(pair, content, cause):
    (pair.folder / "odd").write_bytes(content)
    assert cause in pair.refuses("draft", "odd")
    pair.edit("a.txt")
    (pair.folder / DRAFT).write_bytes(content)
    assert cause in pair.refuses("send-diff")
    assert (pair.folder / DRAFT).read_bytes() == content


@pytest.mark.parametrize("retyped", [b"one\n2\nthree\n", b"\xef\xbb\xbfone\r\n2\nthree\r\n"])
def test_w12_a_file_keeps_its_line_endings_and_bom(pair, retyped):
    file = pair.folder / "src/b.txt"
    file.write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n")
    pair.sh("git config core.autocrlf true")
    (pair.folder / pair("draft", "src/b.txt").strip()).write_bytes(retyped)
    message = json.loads(pair("send-diff", "--echo"))
    assert changed_lines(message["patch"]) == ["-two\r", "+2\r"]
    assert "CRLF" in message["text"]
    file.write_bytes(b"\xef\xbb\xbfone\r\n2\nthree\r\n")
    assert "line endings" in pair.answer(1)["text"]


def test_w12_line_endings_change_only_when_asked(pair):
    (pair.folder / pair("draft", "src/b.txt").strip()).write_bytes(b"one\r\ntwo\r\nthree\r\n")
    assert "--verbatim" in pair.refuses("send-diff")
    pair.apply(pair.send_diff("--verbatim"))
    assert (pair.folder / "src/b.txt").read_bytes() == b"one\r\ntwo\r\nthree\r\n"
    assert "text" not in pair.answer(1)


def test_w14_deletes_renames_and_mistyped_paths(pair):
    pair("draft", "--delete", "src/b.txt")
    pair.replace(pair("draft", "a.txt", "--rename", "docs/z.txt").strip(), "line 2.", "agent")
    pair("draft", "--new", "__init__.py")
    pair("draft", "mistyped.txt")
    pair.replace("a.txt", "line 30.", "user")
    patch = pair.send_diff()
    assert "mistyped" in pair.stderr
    pair.apply(patch)
    assert pair.sh(
        "git ls-files -o --exclude-standard; git ls-files -d; grep -v line docs/z.txt"
    ).split() == [*("__init__.py", "docs/z.txt", "a.txt", "src/b.txt", "agent", "user")]
    pair.answer(1)
    assert re.findall("^# diff 1: (.*) on disk", pair.changes(), re.M) == [
        "__init__.py (new file) landed",
        "a.txt rename to docs/z.txt landed",
        "docs/z.txt hunk 1 (@@ -1,5 +1,5 @@) landed",
        "src/b.txt (deletion) landed",
    ]


def test_w1_a_diff_that_was_seen_and_then_declined_is_not_awaited_though_no_ack_came(pair):
    pair.edit("a.txt", ("line 2.", "declined"))
    pair.apply(pair.send_diff())
    pair.changes()
    pair.replace("a.txt", "declined", "line 2.")
    assert ") declined\n" in pair.changes()
    pair.edit("a.txt", ("line 4.", "next"))
    patch = pair.send_diff()
    assert "declined" not in patch
    pair.apply(patch)


@pytest.mark.parametrize("answer", [None, "error"])
def test_w2_a_diff_without_an_ack_outlives_the_closing_of_its_channel(pair, answer):
    pair.edit("a.txt", ("line 2.", "agent"))
    pair.send_diff()
    if answer:
        pair.answer(1, answer)
    pair("close")
    assert "a diff that was" in pair.refuses("clean")
    assert pair("restore") == DRAFT + "\n"
    assert "agent" in (pair.folder / DRAFT).read_text()
    pair("draft", "--discard", "a.txt")
    assert "closed" in pair.refuses("draft", "a.txt")


def test_what_tools_leave_beside_the_copies_is_not_sent(pair):
    pair.edit("a.txt", ("line 2.", "agent"))
    pair("draft", "--new", "wanted.bak")
    pair.sh(
        "cd .cursor-pair/1/draft; echo old >a.txt.bak; mkdir __pycache__; head -c9 /dev/zero >__pycache__/a.pyc"
    )
    assert re.findall(r"^diff --git a/(\S+)", pair.send_diff(), re.M) == ["a.txt", "wanted.bak"]
    assert "a.txt.bak was never drafted" in pair.stderr
    assert pair.sh("cat .cursor-pair/1/outrider/discarded/*.bak") == "old\n"


def test_w15_an_ack_of_a_message_that_was_never_sent_says_so(pair):
    pair.edit("a.txt", ("line 2.", "agent"))
    pair.send_diff()
    assert "no message 2" in pair.answer(2)["text"]
