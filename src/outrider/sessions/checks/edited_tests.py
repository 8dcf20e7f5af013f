"""Finds the existing tests that a change edits or deletes, which is the cheap way to make a check pass."""

import re
from collections.abc import Iterable

from outrider.core.added_tests import only_adds_tests
from outrider.core.edited_check_scripts import Versions
from outrider.sessions.store.rows import ChangedFile, RunRow

_TEST_PATH = re.compile(
    r"""
    (?i:
        (^|/)(tests?|specs?|__tests__|__snapshots__|testdata|e2e)/  # in a folder of tests
      | (^|/)(test_|conftest\.|tests?\.)[^/]*$                      # test_calc.py
      | [._-](tests?|spec)\.[^/]+$                                  # calc.spec.ts, calc_test.go
    )
    | [a-z]Tests?\.\w+$                                             # CalcTest.java
    """,
    re.VERBOSE,
)
# Each file is read in both its versions. A change to more of them is no mere addition of tests.
_MOST_FILES_READ = 200


def touched_tests(files: Iterable[ChangedFile]) -> list[ChangedFile]:
    """Return the test files that were there before, and were edited or deleted."""
    return [file for file in files if file.status != "A" and _TEST_PATH.search(file.path)]


def edited_tests(files: Iterable[ChangedFile], versions: Versions) -> list[str]:
    """Return the paths of the touched tests that did more than gain new tests. It blocks."""
    edited = []
    for number, file in enumerate(touched_tests(files)):
        if file.status == "M" and number < _MOST_FILES_READ:
            before, after = versions(file.path)
            if before != after and only_adds_tests(before, after):
                continue
        edited.append(file.path)
    return edited


def shown(run: RunRow | None, files: Iterable[ChangedFile]) -> list[str]:
    """Return the edited tests for a result. Of a live run only line counts are known, and 0.2.0 stored no more."""
    if run and run.tests_changed is not None:
        return run.tests_changed
    touched = touched_tests(files)
    if run and run.is_live:
        return [file.path for file in touched if file.removed != 0]
    return [file.path for file in touched]
