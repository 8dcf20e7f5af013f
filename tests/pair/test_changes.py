"""Baselines and outcomes. A test named `test_wN_...` closes weakness N in docs/pair.md."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outrider.core.diff.parse import parse
from outrider.core.diff.unified import unified
from outrider.pair.hunk_outcomes import find_outcomes

SECRET = "git cat-file -e $(git hash-object {}) 2>/dev/null || echo absent"


def files(output):
    return re.findall(r"^diff --git a/(\S+)", output, re.M)


def notes(output):
    return [re.sub(r" \(@@.*@@\)| on disk; .*", "", line) for line in re.findall("^# (.*)", output, re.M)]


def test_w6_tracked_but_ignored_files_show_and_nested_repositories_do_no_harm(tools, original):
    pair = tools["ours"]
    pair.sh("echo a.txt >.gitignore")
    original.bare("new")
    assert pair.changes() == "# no changes\n"
    pair.sh("echo more >>a.txt; git init -q nested; >nested/x")
    assert files(pair.changes()) == ["a.txt"]


def test_w6_untracked_secrets_and_big_files_stay_out_of_the_repository(pair, original):
    pair.sh("echo KEY=1 >src/.env.local; head -c 5000000 /dev/zero >big; echo KEY= >.env.example")
    output = pair.changes()
    assert files(output) == [".env.example"]
    assert [note.split()[2] for note in notes(output)] == ["big", "src/.env.local"]
    assert pair.sh(f"{SECRET.format('big')}; {SECRET.format('src/.env.local')}") == "absent\n" * 2
    original.changes()
    assert pair.changes() == "# no changes\n"


def test_w6_unchanged_files_are_not_hashed_again(pair):
    pair.sh("echo u >u; touch -t 202001010000 u a.txt src/b.txt; git status -s")
    pair.changes()
    pair.sh("echo '* filter=spy' >.git/info/attributes; git config filter.spy.clean 'echo %f >>../read; cat'")
    pair.sh("echo new >n")
    assert files(pair.changes()) == ["n"]
    assert set(pair.sh("cat ../read").split()) == {"n"}


def test_a_file_that_git_is_told_to_overlook_still_shows(pair):
    pair.sh("git update-index --assume-unchanged a.txt")
    for _ in range(2):
        pair.sh("echo more >>a.txt")
        assert files(pair.changes()) == ["a.txt"]


def test_a_file_that_becomes_ignored_is_not_called_deleted(pair):
    pair.sh("echo u >u; echo v >v")
    pair.changes()
    pair.sh("printf 'u\\nv\\n' >.gitignore; rm v")
    assert files(pair.changes()) == [".gitignore", "v"]


def test_w7_a_baseline_outlives_gc_and_leaves_the_users_git_alone(pair):
    pair.sh("echo draft >u")
    state = "cksum .git/index; git log --all --oneline; git stash list; git fsck --no-dangling"
    before = pair.sh(state)
    pair.changes()
    assert pair.sh(state) == before
    pair.sh("git gc -q --prune=now; echo final >u")
    assert "-draft\n+final" in pair.changes()


def test_w7_a_pruned_baseline_of_the_originals_is_replaced(pair, original):
    pair.sh("echo draft >u")
    original.changes()
    pair.sh("git gc -q --prune=now; echo final >u")
    assert "baseline is lost" in pair.changes()
    pair.sh("echo again >u")
    assert "-final\n+again" in pair.changes()


def test_a_file_that_was_pruned_after_a_look_is_hashed_again(pair):
    pair.sh("echo u >u; touch -t 202001010000 u")
    pair.changes("--keep")
    pair.sh("git gc -q --prune=now")
    assert "+u\n" in pair.changes()
    assert not list((pair.folder / ".git").glob("fast_import*"))


@pytest.mark.parametrize(
    ("setup", "folder"),
    [
        ("git worktree add -q ../linked", "../linked"),
        ("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib lib", "lib"),
        ("", "src"),
    ],
    ids=["worktree", "submodule", "subfolder"],
)
@pytest.mark.parametrize("maker", ["ours", "original"])
def test_w8_the_channel_shows_nowhere(tools, setup, folder, maker):
    pair = tools["ours"]
    pair.sh(setup)
    for tool in tools.values():
        tool.folder = (tool.folder / folder).resolve()
    tools[maker].bare("new")
    pair.say("hello")
    assert pair.changes() == "# no changes\n"
    assert pair.sh("git status --short") == ""


def test_w9_in_a_subfolder_all_paths_start_at_the_project(tools):
    pair, original = tools.values()
    pair.folder = original.folder = pair.folder / "src"
    pair.bare("new")
    pair.sh("echo outside >../u; echo more >>../a.txt")
    assert original.changes() == "# no changes\n"
    pair.sh("echo four >>b.txt")
    pair.edit("b.txt", ("one", "1"))
    assert files(pair.changes()) == files(pair.send_diff()) == ["b.txt"]
    assert pair.sh(SECRET.format("../u")) == "absent\n"


def test_w13_the_users_git_settings_change_nothing(pair, monkeypatch):
    def outputs():
        pair.edit("a.txt", ("line 2.", "agent"))
        patch = pair.send_diff()
        return pair("changes", "--as", "cursor", "--keep"), patch

    pair.sh("printf 'one\\n\\n' >src/b.txt; echo x >é; git mv a.txt z; git mv z a.txt")
    plain = outputs()
    pair.answer(1, "error")
    for setting in (
        *("color.ui always", "diff.noprefix true", "diff.external false", "diff.context 0", "core.abbrev 20"),
        *(
            "diff.mnemonicPrefix true",
            "diff.x.textconv false",
            "diff.orderFile /absent",
            "diff.relative true",
        ),
        *("status.showUntrackedFiles no", "status.showStash true", "core.quotePath true", "user.name ''"),
    ):
        pair.sh(f"git config --global {setting}")
    pair.sh("echo '* diff=x' >.git/info/attributes")
    monkeypatch.setenv("GIT_DIFF_OPTS", "-u0")
    monkeypatch.setenv("GIT_DIR", "/absent")
    assert outputs() == plain


@pytest.mark.parametrize("sender", ["ours", "original"])
def test_w15_changes_tells_the_fate_of_each_hunk_as_it_changes(pair, tools, sender):
    tools[sender].edit("a.txt", ("line 2.", "A"), ("line 15.", "B"), ("line 30.", "C"))
    patch = tools[sender].send_diff()
    assert notes(pair.changes()) == ["diff 1: not answered yet, and not on disk", "no changes"]
    pair.apply(patch)
    assert "text" not in pair.answer(1)
    assert notes(pair.changes()) == [f"diff 1: a.txt hunk {number} landed" for number in (1, 2, 3)]
    pair.replace("a.txt", "B", "line 15.")
    pair.replace("a.txt", "C", "C, reworded")
    pair.replace("a.txt", "line 1.", "a new\ntop")
    assert notes(pair.changes()) == ["diff 1: a.txt hunk 2 declined", "diff 1: a.txt hunk 3 altered"]
    assert pair.changes() == "# no changes\n"


def test_w15_a_false_ack_is_exposed_whichever_side_is_ours(pair, original):
    pair.edit("a.txt", ("line 2.", "agent"))
    pair.send_diff()
    original("send", "--as", "cursor", "--type", "ack")
    doubt = "Diff 1 is not on disk as sent: a.txt hunk 1 (@@ -1,5 +1,5 @@) declined."
    assert pair("listen", "--as", "external").endswith(f"# {doubt}\n")
    assert pair.answer(1)["text"] == doubt


def test_w15_a_later_diff_is_not_taken_for_the_users_work(pair):
    for seq, replacement in enumerate((("line 2.", "first"), ("first", "second")), 1):
        pair.edit("a.txt", replacement)
        pair.apply(pair.send_diff())
        pair.answer(seq)
    assert notes(pair.changes()) == ["diff 1: a.txt hunk 1 landed", "diff 2: a.txt hunk 1 landed"]


TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "\n", "-- x\n", "d\r\n", "e"]), max_size=25).map(
    "".join
)


@given(TEXTS, TEXTS)
def test_hunks_are_told_apart_even_among_repeated_lines(before, after):
    for file in parse(unified("f", before, after)[1]):
        assert find_outcomes(file.hunks, after) == (["landed"] * len(file.hunks), before)
        assert find_outcomes(file.hunks, before)[0] == ["declined"] * len(file.hunks)


@given(st.lists(st.tuples(st.sampled_from(["add", "drop", "change"]), st.booleans()), min_size=1, max_size=6))
def test_any_choice_of_hunks_is_recognised(choices):
    def text(applied):
        middles = {"add": "old\nnew\n", "drop": "", "change": "new\n"}
        return "".join(
            "".join(f"{n}.{i}\n" for i in range(8)) + (middles[kind] if applied(taken) else "old\n")
            for n, (kind, taken) in enumerate(choices)
        )

    (file,) = parse(unified("f", text(lambda _: False), text(lambda _: True))[1])
    outcomes, _ = find_outcomes(file.hunks, "the user's\nlines\n" + text(bool))
    assert outcomes == ["landed" if taken else "declined" for _, taken in choices]


LINES = [
    "diff --git a/x b/y",
    "--- a/x",
    "+++ b/x",
    "@@ -1,2 +0,0 @@",
    "@@ -9 +9,3 @@",
    "+a",
    "-a",
    " a",
    "\\",
    "",
]


@given(st.lists(st.sampled_from(LINES) | st.text(max_size=5)), TEXTS)
def test_any_text_can_be_read_as_a_patch(lines, text):
    for file in parse("\n".join(lines)):
        assert len(find_outcomes(file.hunks, text)[0]) == len(file.hunks)
