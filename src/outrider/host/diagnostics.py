"""The findings that the checks of `outrider doctor` report."""

from typing import NamedTuple

from outrider.core.errors import OutriderError

OK = "ok"
WARNING = "warning"  # Something will not work, but a plain `outrider run` will.
FAULT = "fault"


class Diagnosis(NamedTuple):
    """The outcome of one check. `status` is OK, WARNING or FAULT."""

    name: str
    status: str
    detail: str
    cure: str | None = None


def failed(name: str, error: OutriderError, status: str = FAULT) -> Diagnosis:
    """Turn an error into the finding of the check `name`."""
    return Diagnosis(name, status, error.cause, error.cure or None)
