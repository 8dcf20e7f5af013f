"""What the Python API returns: plain dicts, the same as `--json` prints, whose keys are also attributes."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class AttrDict(dict[str, "Any"]):
    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"There is no field {name!r}. The fields are: {', '.join(self)}.") from None


class Result(AttrDict):
    """A session and one of its runs. docs/delegation.md describes each field."""

    __slots__ = ()
    session: str
    run: str | None
    status: str
    runtime: str
    repo: str
    summary: str | None
    error: str | None
    transient: bool
    elapsed_s: float | None
    last_activity_s: float | None
    events: int
    files: list[AttrDict] | None
    refused: int
    usage: AttrDict
    checks: list[AttrDict]
    guard: str | None
    branch: str | None
    pr_url: str | None


class Event(AttrDict):
    """Its other fields depend on its `kind`."""

    __slots__ = ()
    seq: int
    run: str
    ts: float
    kind: str


class Page(AttrDict):
    __slots__ = ()
    events: list[Event]
    total: int
    matching: int
    next: int
    previous: int | None
    live: bool
    waiting: str | None
