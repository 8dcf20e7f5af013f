"""Tells a test file that only gained tests from one whose tests were changed."""

import re
from itertools import groupby, takewhile

from outrider.core.diff.hunks import hunks

# The first line of a test, a group of tests, a fixture or a helper, in the common languages.
_DEFINITION = re.compile(
    r"\s*(?:(?:export|async|public|private|static|pub)\s+)*"
    r"(?:(?:def|class|func|fn|fun|function|void|mod)\s+\w|(?:it|test|describe|context|specify)\b[\w.]*\s*[('\"`]"
    r"|(?:t\.Run|TEST\w*)\(|@test\s|exports\[)"
)
_IMPORT = re.compile(r"\s*(?:import|from|use|using|require|#include)\b|.*=\s*require\(")
_TOP_LEVEL_NAME = r"^(?:async )?(?:def|class) (\w+)"
_TEST_METHOD_NAME = r"^\s+(?:async )?def (test\w*)"
_COMMENT = re.compile(r"\s*(?:#(?!\[)|//|/\*|\*)")
# An item of a list, such as one more imported name or one more case in a table.
_ITEM = re.compile(r".*,\s*$")
# These switch other tests off, or change what happens around them.
_WEAKENING = re.compile(
    r"[.@](?:skip|only|todo|xfail|Skip|Ignore|Disabled|expectedFailure)|\b(?:xit|xdescribe|fit|fdescribe)\("
    r"|#\[ignore|pytestmark|collect_ignore|autouse|\bdef (?:pytest_|set[uU]p|load_tests)|\bbefore(?:Each|All)\b"
    r"|\b(?:sys\.|os\._?|process\.)exit\(|__test__|\b(?:jest|vi)\.mock\("
)
# Added at the top of a test, these keep the rest of it from running or from failing.
_SKIPS_THE_REST = re.compile(r"\s*(?:return|try|pass)\b|\s*/\*(?!.*\*/)")


def only_adds_tests(before: str, after: str) -> bool:
    """Whether all that was there still runs as it did, and what is new is whole tests and what they import."""
    old_lines = before.splitlines()
    patch = hunks("\n".join([*old_lines, ""]), "\n".join([*after.splitlines(), ""]))[0]
    for is_edit, group in groupby(patch.split("\n"), key=lambda line: line.startswith(("+", "-"))):
        if not is_edit:
            continue
        lines = [line for line in group if line[1:].strip()]
        removed = [line[1:] for line in lines if line.startswith("-")]
        added = [line[1:] for line in lines if line.startswith("+")]
        if not (_only_extends_imports(removed, added) and _are_new_tests(added, old_lines)):
            return False
    return True


def _only_extends_imports(removed: list[str], added: list[str]) -> bool:
    """Whether the removed lines are imports, all of whose names are still imported."""
    added_names = set(re.findall(r"\w+", " ".join(added)))
    return all(_IMPORT.match(line) and set(re.findall(r"\w+", line)) <= added_names for line in removed)


def _are_new_tests(added: list[str], old_lines: list[str]) -> bool:
    """Whether the added lines are whole definitions, or else only imports, comments and items of a list."""
    if any(map(_WEAKENING.search, added)) or _redefines(added, old_lines):
        return False
    before_first_definition = list(takewhile(lambda line: not _DEFINITION.match(line), added))
    if any(map(_SKIPS_THE_REST.match, before_first_definition)):
        return False
    has_definition = len(before_first_definition) < len(added)
    if has_definition:
        return True
    return all(_IMPORT.match(line) or _COMMENT.match(line) or _is_item(line) for line in added)


def _is_item(line: str) -> bool:
    return bool(_ITEM.match(line)) or line.strip() == ")"


def _redefines(added: list[str], old_lines: list[str]) -> bool:
    """Whether a name is defined again. In Python, a second function or class of one name hides the first."""
    if _defined(_TOP_LEVEL_NAME, added) & _defined(_TOP_LEVEL_NAME, old_lines):
        return True
    if any(line.startswith("class ") for line in added):
        return False  # A new class has methods of its own.
    return bool(_defined(_TEST_METHOD_NAME, added) & _defined(_TEST_METHOD_NAME, old_lines))


def _defined(pattern: str, lines: list[str]) -> set[str]:
    return set(re.findall(pattern, "\n".join(lines), re.MULTILINE))
