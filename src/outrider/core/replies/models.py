"""The reply of `models`. docs/agents.md describes it."""

from __future__ import annotations

from outrider.core.replies.base import Reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Model(Reply):
    """A model that the account can use."""

    id: str
    name: str
    family: str
    default: bool
    current: bool
    no_zdr: bool  # Zero data retention does not cover it.
    aliases: list[str]
    parameters: dict[str, list[str]]
    variants: list[str]  # The whole ids with brackets that Cursor lists, its default first.
    runtimes: list[str]


class ModelList(Reply):
    """The account's models, each family together."""

    models: list[Model]
    notes: list[str]  # About any list that is old or missing.
    advice: list[Any]  # Those of the notes that name a next step, as data.
