"""Which existing tests a change edits or deletes: the cheap way to make a check pass."""

import re
from collections.abc import Iterable

from outrider.sessions.records import File

_TEST = re.compile(
    r"(?i:(^|/)(tests?|specs?|__tests__|__snapshots__|testdata|e2e)/|(^|/)(test_|conftest\.|tests?\.)[^/]*$"
    r"|[._-](tests?|spec)\.[^/]+$)|[a-z]Tests?\.\w+$"
)


def touched_tests(files: Iterable[File]) -> list[str]:
    """The test files that were there before, and were edited or deleted."""
    return [file.path for file in files if file.status != "A" and _TEST.search(file.path)]
