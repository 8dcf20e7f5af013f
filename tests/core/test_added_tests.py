"""A file that only gained tests, against one whose tests were changed."""

import pytest

from outrider.core.added_tests import only_adds_tests

PYTHON = """import pytest
from calc import add


@pytest.mark.parametrize("n", [
    1,
])
def test_add(n):
    assert add(n, 0) == n


class TestMore:
    def test_zero(self):
        assert add(0, 0) == 0
"""
NEW = "\n\ndef test_sub():\n    assert sub(2, 1) == 1\n"
SCRIPT = "describe('add', () => {\n  it('adds', () => {\n    expect(add(1, 2)).toBe(3)\n  })\n})\n"
NEW_SCRIPT = "  it('should skip blanks', () => {\n    expect(add()).toBe(0)\n  })\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (PYTHON, PYTHON + NEW),
        (PYTHON.rstrip(), PYTHON + NEW),
        (PYTHON.replace("\n", "\r\n"), (PYTHON + NEW).replace("\n", "\r\n")),
        (PYTHON, PYTHON.replace("import add", "import add, sub") + NEW),
        (PYTHON, PYTHON.replace("import add", "import (\n    add,\n    sub,\n)") + NEW),
        (PYTHON, PYTHON.replace("\n\n\nclass", f"\n{NEW}\n\nclass")),
        (PYTHON, PYTHON + "\n    def test_one(self):\n        assert add(1, 0) == 1\n"),
        (PYTHON, PYTHON + "\n\nclass TestOther:\n    def test_zero(self):\n        assert True\n"),
        (PYTHON, PYTHON.replace("    1,\n", "    1,\n    2,\n")),
        (SCRIPT, SCRIPT.replace("  })\n", f"  }})\n{NEW_SCRIPT}")),
        (SCRIPT, SCRIPT.replace("  it('adds'", f"{NEW_SCRIPT}  it('adds'")),
    ],
)
def test_adding(before, after):
    assert only_adds_tests(before, after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (PYTHON, PYTHON.replace("== n", "!= n") + NEW),
        (PYTHON, PYTHON.replace("    1,\n", "")),
        (PYTHON, PYTHON.replace("from calc", "from fake")),
        (PYTHON, PYTHON.replace("def test_add", "@pytest.mark.skip\ndef test_add")),
        (PYTHON, PYTHON.replace("(n):\n", "(n):\n    return\n")),
        (PYTHON, PYTHON.replace("(n):\n", "(n):\n    return\ndef unused(n):\n")),
        (PYTHON, PYTHON.replace("(n):\n", "(n):\n    add = max\n")),
        (PYTHON, PYTHON + "\n\npytestmark = pytest.mark.xfail\n" + NEW),
        (PYTHON, PYTHON + "\n\ndef test_add():\n    pass\n"),
        (PYTHON, PYTHON + "\n    def test_zero(self):\n        pass\n"),
        (SCRIPT, SCRIPT + "it.only('passes', () => {})\n"),
        (SCRIPT, f"/*\n{SCRIPT}*/\n"),
    ],
)
def test_editing(before, after):
    assert not only_adds_tests(before, after)
