"""What the three stand-ins share: a request, a refusal, and as much GraphQL as their clients use."""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

Json = dict[str, Any]

_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\.\.\.|[$-]?\w+|[^\s,]')


class Call(NamedTuple):
    user: str
    body: Any
    query: Mapping[str, str]
    id: int  # The number in its path, if any.
    name: str  # The name in its path, if any.


class No(Exception):
    """A refusal, which each service puts in its own shape."""

    def __init__(self, status: int, message: str, *errors: Json | str) -> None:
        super().__init__(message)
        self.status, self.errors = status, errors


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def found(item: Json | None, message: str = "Not Found") -> Json:
    if item is None:
        raise No(404, message)
    return item


def connection(items: Sequence[Any], view: Callable[[Any], Json] = dict) -> Callable[..., Json]:
    def page(first: int = 0, after: str | None = None, orderBy: Json | None = None, last: int = 0) -> Json:
        if last:
            return {"nodes": list(map(view, items[-last:]))}
        if not 1 <= first <= 100:
            raise No(400, "`first` must be from 1 to 100.")
        ordered = items[::-1] if orderBy and orderBy["direction"] == "DESC" else items
        start = int(after or 0)
        info = {"hasNextPage": start + first < len(items), "endCursor": str(start + first)}
        return {"nodes": list(map(view, ordered[start : start + first])), "pageInfo": info}

    return page


class Field(NamedTuple):
    name: str  # For a fragment, the type that it applies to.
    fragment: bool
    arguments: Json
    fields: list["Field"]


def parse(query: str, variables: Json) -> list[Field]:
    """The fields of one operation, with no aliases, directives or named fragments."""
    tokens = _TOKEN.findall(query[query.index("{") :])[::-1]

    def pairs(closer: str) -> Json:
        made = {}
        while (name := tokens.pop()) != closer:
            tokens.pop()
            made[name] = value(tokens.pop())
        return made

    def value(token: str) -> object:
        if token == "{":
            return pairs("}")
        if token[0] == "$":
            return variables.get(token[1:])
        return json.loads(token) if re.fullmatch(r'".*|-?\d+|true|false|null', token) else token

    def opens(bracket: str) -> bool:
        return tokens[-1] == bracket and bool(tokens.pop())

    def selection() -> list[Field]:
        fields = []
        while (name := tokens.pop()) != "}":
            if fragment := name == "..." and opens("on"):
                name = tokens.pop()
            fields.append(
                Field(name, fragment, pairs(")") if opens("(") else {}, selection() if opens("{") else [])
            )
        return fields

    tokens.pop()
    return selection()


def select(source: Any, fields: Iterable[Field]) -> Any:
    """Answer from nested dicts, in which a field with arguments is a function."""
    if isinstance(source, list):
        return [select(item, fields) for item in source]
    if not isinstance(source, dict):
        return source
    answer: Json = {}
    for name, fragment, arguments, inner in fields:
        if fragment:
            answer |= select(source, inner) if source["__typename"] == name else {}
        elif name not in source:
            raise No(400, f"The stand-in has no field {name!r} here.")
        else:
            value = source[name]
            answer[name] = select(value(**arguments) if inspect.isroutine(value) else value, inner)
    return answer
