"""The method `a.b` is the coroutine `b` in methods/a.py. Its signature is what checks the parameters."""

import inspect
import re
from collections.abc import Awaitable, Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import msgspec

from outrider.core.errors import UnknownSession
from outrider.core.options import convert
from outrider.daemon.app import RequestContext
from outrider.daemon.guard.unknown_session_hint import refuse_conversation
from outrider.host.jsonrpc import METHOD_NOT_FOUND, RpcError

_MODULES = {"moves": "changes", "reading": "queries", "delivery": "notices"}


async def dispatch(call: RequestContext, method: str, params: dict[str, Any]) -> object:
    function, shape = _method(method)
    try:
        return await function(call, **msgspec.structs.asdict(convert(params, shape, "argument")))
    except UnknownSession:
        if name := params.get("session"):
            await refuse_conversation(call.daemon, name)
        raise


@cache
def _method(method: str) -> tuple[Callable[..., Awaitable[object]], type[msgspec.Struct]]:
    match = re.fullmatch(r"([a-z]+)\.([a-z]\w*)", method)
    module = f"outrider.daemon.methods.{match and _MODULES.get(match[1], match[1])}"
    function = getattr(import_module(module), match[2], None) if match and find_spec(module) else None
    if not inspect.iscoroutinefunction(function) or function.__module__ != module:
        raise RpcError(METHOD_NOT_FOUND, f"There is no method {method!r}.")
    _, *parameters = inspect.signature(function).parameters.values()
    fields = [
        (each.name, each.annotation, msgspec.NODEFAULT if each.default is each.empty else each.default)
        for each in parameters
    ]
    return function, msgspec.defstruct("Parameters", fields, kw_only=True)
