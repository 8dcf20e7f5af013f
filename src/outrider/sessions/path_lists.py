"""Naming several files in a note or an error."""

from collections.abc import Iterable

from outrider.core.wording import one_line


def path_list(paths: Iterable[str], max_chars: int = 500) -> str:
    """Join the paths with commas on one line, which is cut at `max_chars`."""
    return one_line(", ".join(paths), max_chars)
