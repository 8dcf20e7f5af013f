"""CODEOWNERS and its patterns, as GitHub reads them."""

import json

import pytest

from outrider.pipeline.codeowners import CodeOwners, PathPattern

FILE = """# Who
* @all
*.py @Py a@example.com # why
/docs/* @org/docs
/vendor/
my\\ files/ @spaces
!x @no
*.py nobody
"""


@pytest.mark.parametrize("saved", [FILE, "\ufeff" + FILE.replace("\n", " \t\r\n\r\n")])
def test_the_last_valid_match_wins_in_the_first_file(saved):
    owners = CodeOwners.load({".github/CODEOWNERS": saved.encode(), "CODEOWNERS": b"* @second"}.get)
    paths = ["a/b.py", "docs/a", "docs/a/b", "vendor/x.py", "a/my files/b", "B.PY"]
    expected = [["@Py", "a@example.com"], ["@org/docs"], ["@all"], [], ["@spaces"], ["@all"]]
    assert [owners.of(path) for path in paths] == expected
    assert owners.of("a", "b") == ["@all"]
    assert len(owners.invalid_lines) == 2
    assert CodeOwners.load({}.get).of("calc.py") == []


def test_another_reading_of_the_rules_agrees(captures):
    cases = json.loads((captures / "forge/codeowners/patterns.json").read_text())
    expected = [(case["pattern"], path, matches) for case in cases for path, matches in case["paths"].items()]
    assert len(expected) == 153
    assert [(text, path, PathPattern(text).matches(path)) for text, path, _ in expected] == expected
    for pattern, path, owned in expected:
        if owned:
            assert PathPattern(pattern).literal in path


def test_real_files_have_no_line_that_we_skip(captures):
    files = list((captures / "forge/codeowners").glob("*.CODEOWNERS"))
    assert [CodeOwners(file.read_text()).invalid_lines for file in files] == [[]] * 4


def test_many_stars_do_not_backtrack():
    assert not PathPattern("**/" * 50 + "*a" * 50 + "b").matches("a/" * 100 + "a" * 200)
