"""Parses and answers as much GraphQL as the clients of GitHub and Linear use."""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from outrider.testing.forge.common import Json, Refusal

_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\.\.\.|[$-]?\w+|[^\s,]')
_JSON_LITERAL = re.compile(r'".*|-?\d+|true|false|null')


class Field(NamedTuple):
    """A field that a query selects, or an inline fragment."""

    name: str  # For a fragment, the type that it applies to.
    is_fragment: bool
    arguments: Json
    fields: list["Field"]


def parse(query: str, variables: Json) -> list[Field]:
    """Return the fields of one operation, which has no aliases, directives or named fragments."""
    return _Parser(query, variables).selection()


class _Parser:
    def __init__(self, query: str, variables: Json) -> None:
        self._tokens = _TOKEN.findall(query[query.index("{") :])[::-1]  # The next one is the last.
        self._variables = variables

    def selection(self) -> list[Field]:
        """Read the fields between braces, if a brace comes next."""
        fields: list[Field] = []
        if not self._skip("{"):
            return fields
        while not self._skip("}"):
            is_fragment = self._skip("...") and self._skip("on")
            name = self._tokens.pop()
            arguments = self._pairs(")") if self._skip("(") else {}
            fields.append(Field(name, is_fragment, arguments, self.selection()))
        return fields

    def _pairs(self, closer: str) -> Json:
        pairs = {}
        while not self._skip(closer):
            name = self._tokens.pop()
            self._skip(":")
            pairs[name] = self._value()
        return pairs

    def _value(self) -> object:
        token = self._tokens.pop()
        if token == "{":
            return self._pairs("}")
        if token.startswith("$"):
            return self._variables.get(token[1:])
        return json.loads(token) if _JSON_LITERAL.fullmatch(token) else token

    def _skip(self, token: str) -> bool:
        """Consume `token` if it comes next, and say whether it did."""
        if self._tokens[-1] != token:
            return False
        self._tokens.pop()
        return True


def select(source: Any, fields: Iterable[Field]) -> Any:
    """Answer from nested dicts, in which a field with arguments is a function."""
    if isinstance(source, list):
        return [select(item, fields) for item in source]
    if not isinstance(source, dict):
        return source
    answer: Json = {}
    for field in fields:
        if field.is_fragment:
            if source["__typename"] == field.name:
                answer |= select(source, field.fields)
            continue
        if field.name not in source:
            raise Refusal(400, f"The stand-in has no field {field.name!r} here.")
        value = source[field.name]
        if inspect.isroutine(value):
            value = value(**field.arguments)
        answer[field.name] = select(value, field.fields)
    return answer


def connection(items: Sequence[Any], view: Callable[[Any], Json] = dict) -> Callable[..., Json]:
    """Return a field that gives `items` a page at a time, each as `view` shows it."""

    def page(first: int = 0, after: str | None = None, orderBy: Json | None = None, last: int = 0) -> Json:
        if last:
            return {"nodes": list(map(view, items[-last:]))}
        if not 1 <= first <= 100:
            raise Refusal(400, "`first` must be from 1 to 100.")
        ordered = items[::-1] if orderBy and orderBy["direction"] == "DESC" else items
        start = int(after or 0)
        info = {"hasNextPage": start + first < len(items), "endCursor": str(start + first)}
        return {"nodes": list(map(view, ordered[start : start + first])), "pageInfo": info}

    return page
