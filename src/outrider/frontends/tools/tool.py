"""Defines a tool, its caller and its reply, and checks the arguments that a model gives."""

import json
import math
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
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
class ToolCaller:
    """Who calls a tool, and what their host can do."""

    client: AsyncClient
    folder: str  # Where a relative `repo` starts.
    defaults: Mapping[str, Any] = field(default_factory=dict)  # The host's options for a new session.
    gets_notices: bool = False  # The host hands it notices unasked.
    progress: Callable[[Result, list[Event]], Awaitable[None]] | None = None  # Shows events during a wait.
    progress_seq: dict[str, int] = field(default_factory=dict)  # By session, how far `progress` has got.

    def session(self, name: str) -> AsyncSession:
        return AsyncSession(self.client.pool, name)


class ToolReply(NamedTuple):
    """A tool's answer: the text for the model, and what the server must know about it."""

    text: str
    reported: Result | None = None  # The run whose ending or question is in the text.
    started: Result | None = None  # A run that the call set going.
    refused: bool = False


class Effect(Enum):
    """What a call of a tool can do."""

    READS = auto()
    STORES = auto()  # It changes only Outrider's own data.
    STOPS_RUNS = auto()
    CHANGES_FILES = auto()
    FETCHES_AND_MERGES = auto()
    RUNS_AGENT = auto()


@dataclass(frozen=True)
class Param:
    """One parameter of a tool. `kind` is its type in JSON Schema."""

    name: str
    description: str = ""
    kind: str = "string"
    required: bool = False
    choices: tuple[str, ...] = ()

    def schema(self) -> dict[str, object]:
        schema: dict[str, object] = {"type": self.kind}
        if self.kind == "array":
            schema["items"] = {"type": "string"}
        if self.choices:
            schema["enum"] = list(self.choices)
        if self.description:
            schema["description"] = self.description
        return schema

    def convert(self, value: object) -> object:
        """Convert a value, or refuse it. Models write numbers and lists as text, and one item for a list."""
        converted = _CONVERSIONS[self.kind](value)
        if converted is None:
            raise UsageError(f"{self.name} must be {_NOUNS[self.kind]}.")
        if self.kind == "number" and converted < 0:
            raise UsageError(f"{self.name} must be >= 0.")
        if self.choices:
            converted = converted.strip().lower()
            if converted not in self.choices:
                raise UsageError(f"{self.name} must be one of: {', '.join(self.choices)}.")
        return converted


@dataclass(frozen=True)
class Tool:
    """A tool that a model can call. Its handler gets the Caller, and the checked arguments as keywords."""

    name: str
    description: str
    handler: Callable[..., Awaitable[ToolReply]]
    params: tuple[Param, ...]
    effect: Effect = Effect.READS
    error_prefix: str = ""

    def schema(self) -> dict[str, object]:
        properties = {param.name: param.schema() for param in self.params}
        schema: dict[str, object] = {"type": "object", "properties": properties}
        if required := [param.name for param in self.params if param.required]:
            schema["required"] = required
        return schema

    def check_arguments(self, arguments: Mapping[str, object]) -> dict[str, Any]:
        """Return the arguments in their declared types, without the empty ones."""
        params = {param.name: param for param in self.params}
        checked = {}
        for given_name, value in arguments.items():
            name = _ALIASES.get(given_name, given_name)
            if name not in params:
                raise UsageError(
                    f"{self.name} has no parameter {one_line(name, 80)!r}.",
                    f"{nearest(name, params)}It takes: {', '.join(params)}.",
                )
            if value is None or (isinstance(value, str) and not value.strip()):
                continue
            converted = params[name].convert(value)
            # Models fill in every parameter, and `checks=[]` must not switch off the user's.
            if converted != [] or params[name].required:
                checked[name] = converted
        for param in self.params:
            if param.required and param.name not in checked:
                raise UsageError(f"{param.name} is required.")
        return checked


def find(tools: Mapping[str, Tool], name: str) -> Tool:
    if name not in tools:
        raise UsageError(f"There is no tool {one_line(name, 80)!r}.", nearest(name, tools))
    return tools[name]


def _to_text(value: object) -> str | None:
    if type(value) is int:
        return str(value)
    # Half of a surrogate pair, which JSON can carry, is no text.
    return value.encode(errors="replace").decode() if isinstance(value, str) else None


def _to_number(value: object) -> float | None:
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            number = float(value)
            return number if math.isfinite(number) else None
    return None


def _to_integer(value: object) -> int | None:
    number = _to_number(value)
    return int(number) if number is not None and number.is_integer() else None


def _to_boolean(value: object) -> bool | None:
    return {"true": True, "false": False}.get(str(value).lower())


def _to_texts(value: object) -> list[str | None] | None:
    if isinstance(value, str) and value.startswith(('["', "[]")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    items = value if isinstance(value, list) else [value]
    texts = [_to_text(item) for item in items]
    return None if None in texts else texts


_CONVERSIONS: dict[str, Callable[[object], Any]] = {
    "string": _to_text,
    "number": _to_number,
    "integer": _to_integer,
    "boolean": _to_boolean,
    "array": _to_texts,
}
