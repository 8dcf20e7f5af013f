"""The patch parser, against what real git writes."""

import os
import random
import subprocess

import pytest

from outrider.core.diff import parse
from tests.support import git

NAMES = [
    "plain.py", "with space.txt", "deep/er/file", "é.txt", 'quo"te', "tab\there", "back\\101slash",
    "new\nline", "a/b", "x b/y", "diff --git a", "-- a",
]  # fmt: skip
LINES = [
    "one\n", "two\n", "three\n", "four\n", "\n", " \n", "crlf\r\n", "é\n", "+plus\n", "-minus\n", "-- a/x\n",
    "++ b/x\n", "diff --git a/x b/x\n", "@@ -1 +1 @@\n", "\\ No newline at end of file\n", "GIT binary patch\n",
]  # fmt: skip
SEEDS = range(8)


def random_text(rng):
    return "".join(rng.choices(LINES, k=rng.randint(0, 40))) + rng.choice(["", "", "unfinished"])


def edited(rng, text):
    lines = text.splitlines(keepends=True)
    for _ in range(rng.randint(1, 4)):
        start = rng.randint(0, len(lines))
        lines[start : start + rng.randint(0, 3)] = rng.choices(LINES, k=rng.randint(0, 3))
    return "".join(lines)


def write_tree(folder, files):
    git(folder, "rm", "-rfq", "--ignore-unmatch", ".")
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text.encode())
    git(folder, "add", "-A")
    return git(folder, "write-tree").strip()


def git_diff(folder, *args):
    """With the line endings that git wrote."""
    done = subprocess.run(["git", "diff", *args], cwd=folder, check=True, capture_output=True)
    return done.stdout.decode()


class Change:
    """Random files, before and after random edits, additions and deletions."""

    def __init__(self, folder, seed):
        rng = random.Random(seed)
        self.before = {name: random_text(rng) for name in NAMES if rng.random() < 0.8}
        self.after = {name: edited(rng, self.before.get(name, "")) for name in NAMES if rng.random() < 0.8}
        self.paths = sorted(name for name in NAMES if self.before.get(name) != self.after.get(name))
        git(folder, "init", "-q")
        git(folder, "config", "core.quotePath", rng.choice(["true", "false"]))
        self._folder = folder
        self._trees = [write_tree(folder, self.before), write_tree(folder, self.after)]

    def diff(self, *options):
        return git_diff(self._folder, "--no-renames", *options, *self._trees)


@pytest.fixture(scope="module", params=SEEDS)
def change(request, tmp_path_factory):
    return Change(tmp_path_factory.mktemp("change"), request.param)


def applied(hunks, text):
    lines = text.splitlines(keepends=True)
    for hunk in reversed(hunks):
        replaced = slice(hunk.old_index, hunk.old_index + len(hunk.old))
        assert lines[replaced] == hunk.old
        lines[replaced] = hunk.new
    return "".join(lines)


def test_the_parts_of_a_patch_add_up_to_it(change):
    patch = change.diff()
    parts = parse.split_by_file(patch)
    assert "".join(parts) == patch
    assert len(parts) == len(change.paths)
    assert parse.split_by_file(patch.encode()) == [part.encode() for part in parts]


def test_sections_have_gits_paths_and_statuses(change):
    fields = change.diff("--name-status", "-z").split("\0")
    statuses = dict(zip(fields[1::2], fields[::2], strict=False))
    assert {section.path: section.status for section in parse.sections(change.diff())} == statuses


@pytest.mark.parametrize("context", ["-U1", "-U3"])
def test_parsed_hunks_turn_the_old_files_into_the_new(change, context):
    files = dict(change.before)
    for file in parse.parse(change.diff(context)):
        text = applied(file.hunks, files.pop(file.old_path, ""))
        if file.new_path:
            files[file.new_path] = text
    assert files == change.after


def test_hunk_headers_give_the_lines_that_their_hunks_show(change):
    for section in parse.sections(change.diff()):
        (file,) = parse.parse(section.text)
        new_file = change.after.get(section.path, "").splitlines(keepends=True)
        headers = parse.hunk_headers(section.hunks)
        shown = [[new_file[number - 1] for number in header.new_lines] for header in headers]
        assert shown == [hunk.new for hunk in file.hunks]


@pytest.mark.parametrize("colour", ["--color=never", "--color=always"])
def test_printed_hunks_are_replaced_and_the_output_around_them_stays(change, colour):
    output = f"Before\n{change.diff(colour)}After\n"
    with_hunks = [section for section in parse.sections(change.diff()) if section.hunks]
    replaced = parse.replace_printed_hunks(output, lambda _: True, "[gone]")
    assert replaced.count("[gone]") == len(with_hunks)
    assert "@@" not in replaced
    assert replaced.endswith("After\n")
    assert parse.replace_printed_hunks(output, lambda _: False, "[gone]") == output


def test_renames_modes_symlinks_and_binary_files_are_recognised(tmp_path):
    git(tmp_path, "init", "-q")
    before = write_tree(tmp_path, {"old name": "kept\n" * 9, "script": "run\n", "logo": "\0old"})
    write_tree(tmp_path, {"new é": "kept\n" * 9, "script": "run\n", "logo": "\0new"})
    os.chmod(tmp_path / "script", 0o755)
    os.symlink("script", tmp_path / "link")
    git(tmp_path, "add", "-A")

    link, logo, renamed, script = parse.parse(git_diff(tmp_path, "--cached", "-M", before))
    assert link.symlink
    assert logo.binary
    assert renamed.old_path == "old name"
    assert renamed.new_path == "new é"
    assert script.executable

    logo, script = parse.sections(git_diff(tmp_path, "--cached", "--binary", before, "logo", "script"))
    assert logo.is_binary
    assert logo.with_binary_data_as("(binary)").split("\n")[2:] == ["(binary)", ""]
    assert script.mode_change == ("100644", "100755")


@pytest.mark.parametrize("text", ["", "\n", "No patch here.\n", "@@ -1 +1 @@\n-a\n+b\n"])
def test_text_that_is_no_patch_has_no_files(text):
    assert parse.parse(text) == []
    assert parse.sections(text) == []


@pytest.mark.parametrize("path", ["my keys/prod", "clés/prod"])
@pytest.mark.parametrize("option", ["--color=always", "--no-prefix"])
def test_a_printed_file_is_chosen_by_its_whole_path(tmp_path, path, option):
    git(tmp_path, "init", "-q")
    trees = [write_tree(tmp_path, {path: text}) for text in ("old secret\n", "new secret\n")]
    output = git_diff(tmp_path, option, *trees)
    assert "secret" not in parse.replace_printed_hunks(output, lambda name: name == path, "[gone]")
