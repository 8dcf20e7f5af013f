"""Cursor's two lists of models, the CLI's text and the REST API's JSON, read into one shape."""

import re
from typing import Any

from msgspec import Struct

from outrider.core.json_text import mappings, string
from outrider.core.options import split_model
from outrider.core.wording import nearest

_ROW = re.compile(r"([A-Za-z0-9._-]+) - (.+)")
_MARKS = ("default", "current", "no zdr")
_MARKED = re.compile(r" ?\(([^()]{1,40})\)$")
_SETTINGS = {"extra", "low", "medium", "high", "max", "none", "minimal", "fast", "thinking", "1m"}
_NAME_CHARS = 200


class Model(Struct):
    """`variants` are the whole ids with brackets that Cursor lists, its default first."""

    id: str
    name: str
    family: str
    default: bool = False
    current: bool = False
    no_zdr: bool = False
    aliases: list[str] = []
    parameters: dict[str, list[str]] = {}
    variants: list[str] = []


def from_cli(text: str) -> list[Model]:
    rows = (_ROW.fullmatch(_tidy(line)) for line in text.split("\n"))
    return list({row[1]: _model(row[1], row[2]) for row in rows if row}.values())


def from_api(reply: dict[str, Any]) -> list[Model]:
    return [_listed(item) for item in mappings(reply.get("items")) if string(item.get("id"))]


def by_family(models: list[Model]) -> list[Model]:
    """In Cursor's order, but with each family together."""
    families: dict[str, list[Model]] = {}
    for model in models:
        families.setdefault(model.family, []).append(model)
    return [model for family in families.values() for model in family]


def unlisted(pinned: str, models: list[Model]) -> str | None:
    """A warning, unless `pinned` is listed. With no list, nothing is known against it."""
    base, _ = split_model(pinned)
    ids = [name for model in models for name in (model.id, *model.aliases)]
    # The CLI lists `base-high` and the like, and takes `base[effort=high]` for it.
    if not ids or base in ids or (base != pinned and any(name.startswith(f"{base}-") for name in ids)):
        return None
    return (
        f"The model {pinned!r} is not in this account's list, so Cursor may refuse it."
        f" {nearest(base, ids)}See `outrider models`."
    )


def _tidy(text: str) -> str:
    return " ".join(text[: _NAME_CHARS * 2].replace("\u200b", "").split())


def _model(id: str, name: str) -> Model:
    marks: set[str] = set()
    while found := _MARKED.search(name):
        said = {mark.strip().lower() for mark in found[1].split(",")}
        if not said.issubset(_MARKS):
            break
        marks, name = marks | said, name[: found.start()]
    words = name.split() or [id]
    while len(words) > 1 and words[-1].lower() in _SETTINGS:
        words.pop()
    default, current, no_zdr = (mark in marks for mark in _MARKS)
    return Model(id, name or id, " ".join(words), default, current, no_zdr)


def _listed(item: dict[str, Any]) -> Model:
    model = _model(item["id"], _tidy(string(item.get("displayName"))))
    model.default |= model.id == "default"
    aliases = item.get("aliases")
    model.aliases = [alias for alias in aliases if string(alias)] if isinstance(aliases, list) else []
    model.parameters = {
        string(parameter.get("id")): [string(each.get("value")) for each in mappings(parameter.get("values"))]
        for parameter in mappings(item.get("parameters"))
    }
    for variant in sorted(mappings(item.get("variants")), key=lambda variant: not variant.get("isDefault")):
        pairs = (
            f"{string(each.get('id'))}={string(each.get('value'))}"
            for each in mappings(variant.get("params"))
        )
        if written := ",".join(pairs):
            model.variants.append(f"{model.id}[{written}]")
    return model
