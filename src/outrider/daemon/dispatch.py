"""The table of the daemon's RPC methods, and the call of one. A function's signature checks its parameters."""

import inspect
from collections.abc import Awaitable, Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import msgspec

from outrider.core.errors import UnknownSession
from outrider.core.options import convert
from outrider.daemon.app import RequestContext
from outrider.daemon.guard.unknown_session_hint import refuse_conversation
from outrider.host.jsonrpc import METHOD_NOT_FOUND, RpcError

# Each method's name on the wire, and its `MODULE.FUNCTION` in methods/. A module is loaded when first needed.
# The wire names stay as they are: a client or a hook may be of another version than the daemon.
METHODS = {
    "daemon.hello": "daemon.greet",
    "daemon.status": "daemon.get_status",
    "daemon.retire": "daemon.retire",
    "daemon.stop": "daemon.stop",
    "sessions.create": "sessions.create",
    "sessions.start": "sessions.start",
    "sessions.send": "sessions.send",
    "sessions.stop": "sessions.stop",
    "sessions.answer": "sessions.answer",
    "reading.status": "queries.get_status",
    "reading.wait": "queries.wait",
    "reading.events": "queries.read_events",
    "reading.diff": "queries.get_diff",
    "reading.sessions": "queries.list_sessions",
    "moves.undo": "changes.undo",
    "moves.apply": "changes.apply",
    "moves.unapply": "changes.unapply",
    "delivery.subscribe": "notices.subscribe",
    "delivery.notices": "notices.list_notices",
    "delivery.acknowledge": "notices.acknowledge",
    "delivery.seen": "notices.mark_seen",
    "delivery.reminders": "notices.list_reminders",
    "delivery.take_over": "sessions.take_over",
    "history.search": "history.search",
    "history.identify": "history.identify",
    "history.rename": "history.rename",
    "history.remove": "history.remove",
    "history.gc": "history.collect_garbage",
    "history.span": "history.get_time_span",
    "history.usage": "history.add_up_usage",
    "history.lines": "history.export_lines",
    "record.conversations": "editor_chats.list_chats",
    "models.listing": "models.list_models",
    "workers.listing": "workers.list_workers",
    "workers.stop": "workers.stop",
    "workers.logs": "workers.read_log",
    "console.news": "console.wait_for_change",
    "console.sessions": "console.list_sessions",
    "console.session": "console.get_session",
    "console.repos": "console.list_repos",
    "console.usage": "console.add_up_usage",
    "console.delegated": "console.find_delegated",
    "console.earlier": "console.read_earlier_events",
    "guard.hook": "hooks.answer_hook",
    "guard.held": "hooks.report_hold",
}
# The parameters that have another name on the wire.
_WIRE_NAMES = {"new_session": "draft", "send_request": "letter"}


class Method(NamedTuple):
    """A loaded method."""

    function: Callable[..., Awaitable[object]]
    parameters: type[msgspec.Struct]  # Those of the function, after its RequestContext.


async def dispatch(context: RequestContext, name: str, params: dict[str, Any]) -> object:
    """Check the parameters, call the method with that wire name, and return its reply."""
    method = load_method(name)
    arguments = convert(params, method.parameters, "argument")
    try:
        return await method.function(context, **msgspec.structs.asdict(arguments))
    except UnknownSession:
        if session := params.get("session"):
            await refuse_conversation(context.daemon, session)
        raise


@cache
def load_method(name: str) -> Method:
    if name not in METHODS:
        raise RpcError(METHOD_NOT_FOUND, f"There is no method {name!r}.")
    module_name, function_name = METHODS[name].split(".")
    function = getattr(import_module(f"outrider.daemon.methods.{module_name}"), function_name)
    _context, *parameters = inspect.signature(function).parameters.values()
    fields = []
    for parameter in parameters:
        default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
        fields.append((parameter.name, parameter.annotation, default))
    return Method(function, msgspec.defstruct("Parameters", fields, kw_only=True, rename=_WIRE_NAMES))
