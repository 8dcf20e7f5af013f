"""Stand-ins for Cursor, as real processes, and the steps of the scripts that they play."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from outrider.testing.agent import CursorAgent
    from outrider.testing.forge.handle import Forge
    from outrider.testing.script import (
        background,
        delete,
        edit,
        expire,
        fail,
        hang,
        open_call,
        parallel,
        pause,
        plan,
        push,
        question,
        raw,
        read,
        recall,
        refused,
        replay,
        say,
        shell,
        think,
        timestamps,
        todos,
        usage,
        wait_for,
    )
    from outrider.testing.service.handle import CursorService

__all__ = [
    "CursorAgent",
    "CursorService",
    "Forge",
    "background",
    "delete",
    "edit",
    "expire",
    "fail",
    "hang",
    "open_call",
    "parallel",
    "pause",
    "plan",
    "push",
    "question",
    "raw",
    "read",
    "recall",
    "refused",
    "replay",
    "say",
    "shell",
    "think",
    "timestamps",
    "todos",
    "usage",
    "wait_for",
]

_MODULES = {"CursorAgent": "agent", "CursorService": "service.handle", "Forge": "forge.handle"}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _MODULES.get(name, "script")
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
