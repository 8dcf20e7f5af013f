"""What a tool is, and the checking of a model's arguments."""

import json
import math
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from outrider.client.aio import AsyncClient, AsyncSession
from outrider.core.errors import UsageError
from outrider.core.replies import Event, Result
from outrider.core.wording import nearest, one_line

_ALIASES = {"session_id": "session"}
_NOUNS = {
    "string": "text",
    "number": "a number",
    "integer": "a number, and a whole one",
    "boolean": "true or false",
    "array": "a list of text",
}


@dataclass(frozen=True)
class Caller:
    """Who calls a tool, and what their host can do."""

    client: AsyncClient
    folder: str  # Where a relative `repo` starts.
    defaults: Mapping[str, Any] = field(default_factory=dict)  # The host's, for a new session.
    pushed: bool = False  # The host hands it notices unasked.
    progress: Callable[[Result, list[Event]], Awaitable[None]] | None = None  # Shows events during a wait.
    shown: dict[str, int] = field(default_factory=dict)  # By session, the seq that `progress` has reached.

    def session(self, name: str) -> AsyncSession:
        return AsyncSession(self.client.pool, name)


class Reply(NamedTuple):
    text: str
    told: Result | None = None  # Its ending or its question is in the text.
    started: Result | None = None  # A run that the call set going.
    refused: bool = False


@dataclass(frozen=True)
class Param:
    name: str
    about: str = ""
    kind: str = "string"
    required: bool = False
    choices: tuple[str, ...] = ()

    def schema(self) -> dict[str, object]:
        items = {"type": "string"} if self.kind == "array" else None
        parts = {"type": self.kind, "items": items, "enum": list(self.choices), "description": self.about}
        return {name: part for name, part in parts.items() if part}

    def checked(self, value: object) -> object:
        """Models write numbers and lists as text, and one item for a list."""
        taken = _CONVERSIONS[self.kind](value)
        if taken is None:
            raise UsageError(f"{self.name} must be {_NOUNS[self.kind]}.")
        if self.kind == "number" and taken < 0:
            raise UsageError(f"{self.name} must be >= 0.")
        if self.choices and (taken := taken.strip().lower()) not in self.choices:
            raise UsageError(f"{self.name} must be one of: {', '.join(self.choices)}.")
        return taken


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    act: Callable[..., Awaitable[Reply]]
    params: tuple[Param, ...]
    # Or: `records` in Outrider only, `stops` work, `moves` files, `fetches` and merges, `works` through an agent.
    effect: str = "reads"
    refusal: str = ""  # How its errors begin.

    def schema(self) -> dict[str, object]:
        required = [param.name for param in self.params if param.required]
        properties = {param.name: param.schema() for param in self.params}
        return {"type": "object", "properties": properties} | ({"required": required} if required else {})

    def checked(self, arguments: Mapping[str, object]) -> dict[str, Any]:
        known, taken = {param.name: param for param in self.params}, {}
        for given, value in arguments.items():
            name = _ALIASES.get(given, given)
            if name not in known:
                raise UsageError(
                    f"{self.name} has no parameter {one_line(name, 80)!r}.",
                    f"{nearest(name, known)}It takes: {', '.join(known)}.",
                )
            if value is None or (isinstance(value, str) and not value.strip()):
                continue
            # Models fill in every parameter, and `checks=[]` must not switch off the user's.
            if (checked := known[name].checked(value)) != [] or known[name].required:
                taken[name] = checked
        for param in self.params:
            if param.required and param.name not in taken:
                raise UsageError(f"{param.name} is required.")
        return taken


def find(tools: Mapping[str, Tool], name: str) -> Tool:
    if name not in tools:
        raise UsageError(f"There is no tool {one_line(name, 80)!r}.", nearest(name, tools))
    return tools[name]


def _text(value: object) -> str | None:
    if type(value) is int:
        return str(value)
    # Half of a surrogate pair, which JSON can carry, is no text.
    return value.encode(errors="replace").decode() if isinstance(value, str) else None


def _number(value: object) -> float | None:
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return number if math.isfinite(number := float(value)) else None
    return None


def _integer(value: object) -> int | None:
    number = _number(value)
    return int(number) if number is not None and number.is_integer() else None


def _boolean(value: object) -> bool | None:
    return {"true": True, "false": False}.get(str(value).lower())


def _texts(value: object) -> list[str | None] | None:
    if isinstance(value, str) and value.startswith(('["', "[]")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    items = [_text(item) for item in (value if isinstance(value, list) else [value])]
    return None if None in items else items


_CONVERSIONS: dict[str, Callable[[object], Any]] = {
    "string": _text,
    "number": _number,
    "integer": _integer,
    "boolean": _boolean,
    "array": _texts,
}
