"""Which existing tests a change edits or deletes: the cheap way to make a check pass."""

import re
from collections.abc import Iterable

from outrider.core.added_tests import only_adds_tests
from outrider.core.check_scripts import Versions
from outrider.sessions.store.rows import ChangedFile, RunRow

_TEST = re.compile(
    r"(?i:(^|/)(tests?|specs?|__tests__|__snapshots__|testdata|e2e)/|(^|/)(test_|conftest\.|tests?\.)[^/]*$"
    r"|[._-](tests?|spec)\.[^/]+$)|[a-z]Tests?\.\w+$"
)
# Each is read in both its versions. A change to more of them is no mere addition of tests.
_MOST_READ = 200


def touched_tests(files: Iterable[ChangedFile]) -> list[ChangedFile]:
    """The test files that were there before, and were edited or deleted."""
    return [file for file in files if file.status != "A" and _TEST.search(file.path)]


def edited_tests(files: Iterable[ChangedFile], versions: Versions) -> list[str]:
    """Blocks. Of the touched tests, the paths of those that did more than gain new tests."""
    edited = []
    for number, file in enumerate(touched_tests(files)):
        before, after = versions(file.path) if file.status == "M" and number < _MOST_READ else ("", "")
        if before == after or not only_adds_tests(before, after):
            edited.append(file.path)
    return edited


def shown(run: RunRow | None, files: Iterable[ChangedFile]) -> list[str]:
    """For a result. Until the run has ended only the line counts are known, and 0.2.0 stored no more."""
    if run and run.tests_changed is not None:
        return run.tests_changed
    is_live = bool(run and run.ended is None)
    return [file.path for file in touched_tests(files) if not (is_live and file.removed == 0)]
