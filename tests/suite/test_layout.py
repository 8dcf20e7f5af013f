"""Test files do not import each other, and the rule of `make quick` names only what exists."""

import ast
from pathlib import Path

from tests.quick import QUICK_FOLDERS, SLOW_FIXTURES

TESTS = Path(__file__).parents[1]


def imported_names(path):
    """The dotted name of all that a file imports, from the top of the project."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = "tests." if node.level else ""
            yield from (f"{start}{node.module}.{alias.name}" for alias in node.names)


def test_no_file_imports_a_test_file():
    found = []
    for path in TESTS.rglob("*.py"):
        for name in imported_names(path):
            if name.startswith("tests.") and ".test_" in name:
                found.append(f"{path.relative_to(TESTS)} imports {name}")
    assert found == []


def test_the_quick_folders_exist():
    assert QUICK_FOLDERS - {path.name for path in TESTS.iterdir()} == set()


def test_the_slow_fixtures_exist():
    conftests = "".join(path.read_text() for path in TESTS.rglob("conftest.py"))
    assert [name for name in SLOW_FIXTURES if f"def {name}(" not in conftests] == []
