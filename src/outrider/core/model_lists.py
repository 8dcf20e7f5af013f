"""Reads Cursor's two lists of models, the CLI's text and the REST API's JSON, into one shape."""

import re
from typing import Any

from msgspec import Struct

from outrider.core.json_text import mappings, string
from outrider.core.options import split_model
from outrider.core.wording import nearest

_ROW = re.compile(r"([A-Za-z0-9._-]+) - (.+)")
# The CLI puts these after a model's name, in brackets.
_MARKS = ("default", "current", "no zdr")
_BRACKETS_AT_END = re.compile(r" ?\(([^()]{1,40})\)$")
# A name without these at its end is the name of the model's family.
_SETTING_WORDS = {"extra", "low", "medium", "high", "max", "none", "minimal", "fast", "thinking", "1m"}
_NAME_CHARS = 200


class Model(Struct):
    """A model that an account can use. `variants` are its whole ids with brackets, the default first."""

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
    models = {}
    for line in text.split("\n"):
        if row := _ROW.fullmatch(_tidy(line)):
            model_id, name = row.groups()
            models[model_id] = _make_model(model_id, name)
    return list(models.values())


def from_api(reply: dict[str, Any]) -> list[Model]:
    return [_read_api_item(item) for item in mappings(reply.get("items")) if string(item.get("id"))]


def by_family(models: list[Model]) -> list[Model]:
    """Return the models in Cursor's order, but with each family together."""
    families: dict[str, list[Model]] = {}
    for model in models:
        families.setdefault(model.family, []).append(model)
    return [model for family in families.values() for model in family]


def unlisted(pinned: str, models: list[Model]) -> str | None:
    """Return a warning if the model `pinned` is not listed. An empty list says nothing against it."""
    base, _ = split_model(pinned)
    ids = [name for model in models for name in (model.id, *model.aliases)]
    # The CLI lists `base-high` and the like, and takes `base[effort=high]` for it.
    is_listed_with_setting = base != pinned and any(name.startswith(f"{base}-") for name in ids)
    if not ids or base in ids or is_listed_with_setting:
        return None
    return (
        f"The model {pinned!r} is not in this account's list, so Cursor may refuse it."
        f" {nearest(base, ids)}See `outrider models`."
    )


def _tidy(text: str) -> str:
    return " ".join(text[: _NAME_CHARS * 2].replace("\u200b", "").split())


def _make_model(model_id: str, name: str) -> Model:
    """Make a model from its listed name, which may end in marks such as `(default, current)`."""
    marks: set[str] = set()
    while brackets := _BRACKETS_AT_END.search(name):
        in_brackets = {mark.strip().lower() for mark in brackets[1].split(",")}
        if not in_brackets.issubset(_MARKS):
            break
        marks |= in_brackets
        name = name[: brackets.start()]
    family_words = name.split() or [model_id]
    while len(family_words) > 1 and family_words[-1].lower() in _SETTING_WORDS:
        family_words.pop()
    return Model(
        id=model_id,
        name=name or model_id,
        family=" ".join(family_words),
        default="default" in marks,
        current="current" in marks,
        no_zdr="no zdr" in marks,
    )


def _read_api_item(item: dict[str, Any]) -> Model:
    model = _make_model(item["id"], _tidy(string(item.get("displayName"))))
    if model.id == "default":
        model.default = True
    aliases = item.get("aliases")
    if isinstance(aliases, list):
        model.aliases = [alias for alias in aliases if string(alias)]
    for parameter in mappings(item.get("parameters")):
        values = [string(choice.get("value")) for choice in mappings(parameter.get("values"))]
        model.parameters[string(parameter.get("id"))] = values
    default_first = sorted(mappings(item.get("variants")), key=lambda variant: not variant.get("isDefault"))
    for variant in default_first:
        settings = ",".join(map(_write_setting, mappings(variant.get("params"))))
        if settings:
            model.variants.append(f"{model.id}[{settings}]")
    return model


def _write_setting(parameter: dict[str, Any]) -> str:
    return f"{string(parameter.get('id'))}={string(parameter.get('value'))}"
