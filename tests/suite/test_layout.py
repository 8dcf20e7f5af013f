"""Test files share code only through helper modules and fixtures."""

import ast
from pathlib import Path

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
