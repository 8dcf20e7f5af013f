import os
import random
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from outrider.core.diff import hunks
from outrider.core.diff.unified import FileChange, unified

PIECES = ["a\n", "b\n", "c\n", "\n", "a\r\n", "\r", "\f", "\u2028", "\x85", "é", " ", "-- x\n", "\\ No", "\0"]
TEXTS = st.none() | st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


def check_with_git(path, before, after):
    change, diff = unified(path, before, after)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, path)
        if before is not None:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(before.encode())
        command = ["git", "apply", "--whitespace=nowarn", "--numstat", "--apply"]
        done = subprocess.run(command, cwd=folder, input=diff.encode(), capture_output=True)
        assert done.returncode == 0, done.stderr
        assert (file.read_bytes().decode() if file.exists() else None) == after
    assert [int(n) for n in done.stdout.split(b"\t")[:2]] == [change.added, change.removed]
    return change


@given(TEXTS, TEXTS)
@example(None, "")
@example("", None)
@example("", "a")
@example("a", "a\n")
@example("a\r\nb", "c\r\nb")
def test_git_applies_the_diff(before, after):
    if before == after:
        assert unified("f", before, after) == (FileChange("f", "M", 0, 0), "")
    else:
        status = check_with_git("f", before, after).status
        assert status == ("A" if before is None else "D" if after is None else "M")


@pytest.mark.parametrize(
    "path", ["x/a b", 'a"b', "a\\b", "a\tb", "a\nb", "é 日本", "a b/c ", "-x", "\x1b[0m"]
)
def test_names_are_written_as_git_writes_them(path, tmp_path):
    for before, after in [("a\n", "b\n"), (None, ""), ("a\n", None)]:
        check_with_git(path, before, after)
    for side in "ab":
        (tmp_path / side / path).parent.mkdir(parents=True)
        (tmp_path / side / path).write_text(f"{side}\n")
    command = ["git", "diff", "--no-index", "--no-prefix", "a", "b"]
    heading, _, *rest = subprocess.run(command, cwd=tmp_path, capture_output=True).stdout.split(b"\n")
    assert unified(path, "a\n", "b\n")[1].encode() == b"\n".join([heading, *rest])


@pytest.mark.parametrize(
    ("path", "heading"),
    [
        ("/srv/f", "a/srv/f b/srv/f"),
        (os.fsdecode(b"\xff"), r'"a/\377" "b/\377"'),
        ("\ud83d", r'"a/\355\240\275" "b/\355\240\275"'),
    ],
)
def test_headings(path, heading):
    change, diff = unified(path, "a\n", "b\n")
    assert change.path == path
    assert diff.startswith(f"diff --git {heading}\n")


@given(st.text("abcd", max_size=30), st.text("abce", max_size=30))
def test_a_small_diff_is_the_shortest(old, new):
    common = [0] * (len(new) + 1)
    for letter in old:
        above = common[:]
        for j, other in enumerate(new):
            common[j + 1] = above[j] + 1 if letter == other else max(common[j], above[j + 1])
    change, _ = unified("f", *("".join(f"{letter}\n" for letter in side) for side in (old, new)))
    assert change.added == len(new) - common[-1]
    assert change.removed == len(old) - common[-1]


@given(
    st.lists(st.integers(0, 25), max_size=60), st.lists(st.integers(0, 25), max_size=60), st.integers(0, 99)
)
def test_a_search_that_is_cut_short_still_gives_an_exact_diff(old, new, steps):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hunks, "_EDITS_PER_SEARCH", 2)
        patch.setattr(hunks, "_SEARCH_STEPS", steps)
        check_with_git("f", "".join(f"{n}\n" for n in old), "".join(f"{n}\n" for n in new) + "end")


@pytest.mark.parametrize("kinds", [2, 50, 10**9])
def test_scattered_edits_in_a_long_file_give_a_short_diff(kinds):
    rng = random.Random(kinds)
    old = [f"{rng.randrange(kinds)}\n" for _ in range(50_000)]
    new = old[:]
    for _ in range(500):
        new.insert(rng.randrange(len(new)), new.pop(rng.randrange(len(new))))
    change = check_with_git("f", "".join(old), "".join(new))
    assert change.added == change.removed <= 550
