"""Declares what the three stand-ins share: a request and a refusal."""

import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

Json = dict[str, Any]
WORKSPACE = "example"  # Of both trackers.


class RestCall(NamedTuple):
    """One REST request, as its handler sees it."""

    user: str
    body: Any
    query: Mapping[str, str]
    id: int  # The number in its path, if any.
    name: str  # The name in its path, if any.


class Refusal(Exception):
    """A refusal, which each service puts in its own shape."""

    def __init__(self, status: int, message: str, *errors: Json | str) -> None:
        super().__init__(message)
        self.status = status
        self.errors = errors


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def require_found(item: Json | None, message: str = "Not Found") -> Json:
    """Return `item`, or refuse with a 404 if it is None."""
    if item is None:
        raise Refusal(404, message)
    return item


def id_of(name: str) -> str:
    """Return the UUID that a tracker gives to the user, team or label of this name."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))
