"""The base of every reply: a real dict, the same as `--json` prints, whose keys are also attributes."""

from __future__ import annotations

import sys
from functools import cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any, Self, dataclass_transform
else:

    def dataclass_transform(**_):
        """Stand in for `typing`'s, which matters only to type checkers and is slow to import."""
        return lambda cls: cls


class AttrDict(dict[str, "Any"]):
    """A dict whose keys can be read as attributes. Every JSON object from the daemon is decoded as one."""

    __slots__ = ()

    if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt field.

        def __getattr__(self, name):
            try:
                return self[name]
            except KeyError:
                raise AttributeError(
                    f"There is no field {name!r}. The fields are: {', '.join(self)}."
                ) from None

        def __setattr__(self, name, value):
            raise AttributeError(f"Fields cannot be set as attributes. Write [{name!r}] = ... instead.")


@dataclass_transform(kw_only_default=True, frozen_default=True, eq_default=False)
class Reply(AttrDict):
    """A dict whose fields are declared as annotations.

    The daemon makes one with keywords, which a type checker holds to the declaration. A client makes one with
    `of`. A field that is declared with `= None` may be missing from the dict; as an attribute it is then None.
    """

    def __init_subclass__(cls) -> None:
        for name in cls.__annotations__:
            if name in vars(cls):
                setattr(cls, name, _optional_field(name))

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        """Copy decoded JSON into this type, and each reply that is nested in it into its own."""
        reply = dict.__new__(cls)
        reply.update(fields)
        for name, convert in _nested_replies(cls):
            value = reply.get(name)
            if isinstance(value, list):
                reply[name] = list(map(convert, value))
            elif value is not None:
                reply[name] = convert(value)
        return reply

    @classmethod
    def list_of(cls, items: Iterable[Mapping[str, Any]]) -> list[Self]:
        """Do as `of` does for each item."""
        return [cls.of(item) for item in items]


def _optional_field(name: str) -> property:
    return property(lambda reply: reply.get(name))


@cache
def _nested_replies(reply_type: type[Reply]) -> list[tuple[str, Callable[[Any], Reply]]]:
    """List the fields that hold a reply or a list of replies, each with the function that converts one."""
    nested: list[tuple[str, Callable[[Any], Reply]]] = []
    for declaring_class in reply_type.__mro__:
        if not issubclass(declaring_class, Reply):
            break
        for name, annotation in declaring_class.__annotations__.items():
            field_type = _innermost_type(annotation, declaring_class.__module__)
            if isinstance(field_type, type) and issubclass(field_type, Reply):
                # With nothing nested in it, dict's own constructor does the same several times as fast.
                nested.append((name, field_type.of if _nested_replies(field_type) else field_type))
    return nested


def _innermost_type(annotation: Any, module_name: str) -> object:
    """Return the X of `X`, `list[X]` or either `| None`. An annotation that is text is looked up in that module."""
    if isinstance(annotation, str):
        name = annotation.removesuffix(" | None").removeprefix("list[").removesuffix("]")
        return getattr(sys.modules[module_name], name, None)
    while hasattr(annotation, "__args__"):
        annotation = annotation.__args__[0]
    return annotation
