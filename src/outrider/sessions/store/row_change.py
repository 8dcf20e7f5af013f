"""A change to a row that others share, which they must not see before it is stored."""

from copy import copy
from typing import Generic, TypeVar

from outrider.sessions.store.rows import RunRow, SessionRow

Row = TypeVar("Row", RunRow, SessionRow)


class RowChange(Generic[Row]):
    """Assign to the fields of `edited`, store `result()`, then call `apply()`.

    Only the fields that were assigned count, so what others change meanwhile, such as a stop, is kept.
    `edited` shares its lists and dicts with the row: replace them, and never change them in place.
    """

    def __init__(self, row: Row) -> None:
        self.edited: Row = copy(row)
        self._original: Row = copy(row)
        self._row: Row = row

    def result(self) -> Row:
        """Return a copy of the row as it is now, with the change."""
        changed = copy(self._row)
        self._assign_to(changed)
        return changed

    def apply(self) -> None:
        """Change the shared row itself."""
        self._assign_to(self._row)

    def _assign_to(self, row: Row) -> None:
        for name in row.__struct_fields__:
            value = getattr(self.edited, name)
            if value is not getattr(self._original, name):
                setattr(row, name, value)
