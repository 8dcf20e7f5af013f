"""What a check of `outrider doctor` yields."""

from typing import NamedTuple

from outrider.core.errors import OutriderError

OK = "ok"
WARNING = "warning"  # Something will not work, but a plain `outrider run` will.
FAULT = "fault"


class Finding(NamedTuple):
    name: str
    status: str
    detail: str
    cure: str | None = None


def failed(name: str, error: OutriderError, status: str = FAULT) -> Finding:
    return Finding(name, status, error.cause, error.cure or None)
