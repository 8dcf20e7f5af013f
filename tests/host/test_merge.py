import pytest

from outrider.host.git.merge import EXECUTABLE, SYMLINK, Blob, merge

BASE = Blob(b"1\n2\n3\n4\n5\n")
TOP = Blob(b"x\n2\n3\n4\n5\n")
BOTTOM = Blob(b"1\n2\n3\n4\ny\n")
BOTH = Blob(b"x\n2\n3\n4\ny\n")


@pytest.mark.parametrize(
    ("base", "disk", "incoming", "expected"),
    [
        (BASE, BASE, TOP, TOP),
        (BASE, TOP, BASE, TOP),
        (BASE, TOP, TOP, TOP),
        (BASE, TOP, BOTTOM, BOTH),
        (BASE, BASE, None, None),
        (BASE, None, BASE, None),
        (None, None, TOP, TOP),
        (BASE, Blob(BASE.content, EXECUTABLE), TOP, Blob(TOP.content, EXECUTABLE)),
        (BASE, TOP, Blob(BOTTOM.content, EXECUTABLE), Blob(BOTH.content, EXECUTABLE)),
        (Blob(b"\0a"), Blob(b"\0b"), Blob(b"\0a", EXECUTABLE), Blob(b"\0b", EXECUTABLE)),
        (Blob(b"\xe9\r\n2\r\n3"), Blob(b"\xe8\r\n2\r\n3"), Blob(b"\xe9\r\n2\r\n4"), Blob(b"\xe8\r\n2\r\n4")),
    ],
)
def test_clean_merges(base, disk, incoming, expected):
    merged = merge(base, disk, incoming)
    assert merged.file == expected
    assert merged.conflict == ""


@pytest.mark.parametrize(
    ("base", "disk", "incoming", "cause"),
    [
        (None, TOP, BOTTOM, "created on disk"),
        (BASE, None, TOP, "deleted on disk"),
        (BASE, TOP, None, "edited on disk"),
        (Blob(b"\0a"), Blob(b"\0b"), Blob(b"\0c"), "binary"),
        (Blob(b"a", SYMLINK), Blob(b"b", SYMLINK), Blob(b"c", SYMLINK), "symlink"),
    ],
)
def test_a_clash_of_whole_files_leaves_the_disks(base, disk, incoming, cause):
    merged = merge(base, disk, incoming)
    assert merged.file == disk
    assert cause in merged.conflict


def test_clashing_lines_are_shown_and_the_rest_is_merged_whatever_the_settings(home):
    (home / ".gitconfig").write_text("[merge]\nconflictStyle = nonsense\n")
    merged = merge(BASE, TOP, Blob(b"z\n2\n3\n4\ny\n"))
    assert merged.file == BOTH
    assert merged.conflict.split("\n")[2:7:2] == ["x", "1", "z"]
