"""Serves the guard's views: what waits for a person, the exceptions, the record and the posture."""

import asyncio
import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any, Literal

from aiohttp import web
from msgspec import Struct

from outrider.core import replies
from outrider.core.errors import UnknownEntry, UsageError
from outrider.frontends.cli.doctor import guard
from outrider.frontends.console.context import ConsoleContext
from outrider.frontends.console.rendering import render
from outrider.frontends.console.responses import ActionOutcome, NoFields, action, number_param, view
from outrider.guard import exceptions, holds
from outrider.guard.record import reading, verifying
from outrider.guard.record.store import Record
from outrider.host.diagnostics import Diagnosis

routes = web.RouteTableDef()

_DECIDER = "console"
_PAGE_SIZE = 60
_VERDICTS = {"flagged": ("block", "hold", "warn"), "refused": ("block",), "all": ()}


class Approval(Struct):
    scope: Literal["once", "session", "call", "workspace"] | None = None


class Reason(Struct):
    reason: str = ""


def open_holds(record: Record, agent_ids: Collection[str | None] | None = None) -> list[replies.Hold]:
    """List what waits for a person, with those first that an agent is waiting for.

    With `agent_ids`, list only what the runs or conversations with those ids are waiting for.
    """
    found = holds.waiting(record)
    if agent_ids is not None:
        found = [hold for hold in found if _keeps_waiting(hold, agent_ids)]
    found.sort(key=lambda hold: not hold.agent_waits)
    for hold in found[:_PAGE_SIZE]:
        with suppress(UnknownEntry):  # A hold is filed a moment before its entry.
            hold["decision"] = reading.entry(record, hold.id)
    return found


def _keeps_waiting(hold: replies.Hold, agent_ids: Collection[str | None]) -> bool:
    own_ids = filter(None, (hold.run, hold.conversation))
    return hold.agent_waits and any(own_id in agent_ids for own_id in own_ids)


@routes.get("/api/guard")
@view
async def approvals(context: ConsoleContext, _: web.Request) -> str:
    def read(record: Record) -> dict[str, Any]:
        decided = [
            exception
            for exception in reversed(exceptions.listed(record))
            if exception["state"] != "requested"
        ]
        decided.sort(key=lambda exception: exception["state"] != "granted")
        return {"holds": open_holds(record), "exceptions": decided}

    return render(
        "guard_waiting.html", tab="waiting", page_size=_PAGE_SIZE, **await context.with_record(read)
    )


@routes.get("/api/guard/log")
@view
async def log(context: ConsoleContext, request: web.Request) -> str:
    show = request.query.get("show", "")
    if show not in _VERDICTS:
        show = "flagged"
    rule = request.query.get("rule") or None
    before = number_param(request, "before")

    def read(record: Record) -> dict[str, Any]:
        found = reading.log(record, verdicts=_VERDICTS[show], rule=rule, before=before, limit=_PAGE_SIZE + 1)
        older = found[_PAGE_SIZE - 1]["seq"] if len(found) > _PAGE_SIZE else None
        return {"entries": found[:_PAGE_SIZE], "older": older, "chain": verifying.state(record)}

    return render(
        "guard_record.html", tab="log", show=show, rule=rule, before=before, **await context.with_record(read)
    )


@routes.get("/api/guard/log/{id}")
@view
async def decision(context: ConsoleContext, request: web.Request) -> str:
    def read(record: Record) -> dict[str, Any]:
        found = reading.entry(record, request.match_info["id"])
        liftable = False  # Whether an exception can be requested for it.
        with suppress(UsageError):
            stopped = holds.find(record, found["id"])
            liftable = stopped.action == "block" and stopped.is_liftable
        payload = json.dumps(found["payload"], indent=2, ensure_ascii=False)
        return {"entry": found, "liftable": liftable, "payload": payload}

    return render("guard_entry.html", tab="log", **await context.with_record(read))


@routes.get("/api/guard/posture")
@view
async def posture(context: ConsoleContext, _: web.Request) -> str:
    def examine() -> list[Diagnosis]:
        return [*guard.hooks(context.home), *guard.posture(context.home)]

    return render("guard_posture.html", findings=await asyncio.to_thread(examine))


@routes.post("/api/guard/verify")
@action(NoFields)
async def verify(context: ConsoleContext, _: str, __: NoFields) -> ActionOutcome:
    found = await context.with_record(verifying.verify)
    if not found["ok"]:
        raise UsageError(" ".join(found["problems"]), "`outrider guard verify` says the same at a terminal.")
    return {"say": f"The record is intact. Entries read: {found['entries']:,}; signed: {found['signed']:,}."}


@routes.post("/api/guard/{id}/approve")
@action(Approval)
async def approve(context: ConsoleContext, hold_id: str, form: Approval) -> ActionOutcome:
    done = await context.with_record(lambda record: holds.approve(record, hold_id, _DECIDER, form.scope))
    return {"say": "Approved, once." if done["kind"] == "hold" else "The exception is granted."}


@routes.post("/api/guard/{id}/deny")
@action(Reason)
async def deny(context: ConsoleContext, hold_id: str, form: Reason) -> ActionOutcome:
    await context.with_record(lambda record: holds.deny(record, hold_id, _DECIDER, form.reason))
    return {"say": "Denied."}


@routes.post("/api/guard/{id}/request")
@action(Reason)
async def request_exception(context: ConsoleContext, hold_id: str, form: Reason) -> ActionOutcome:
    await context.with_record(
        lambda record: exceptions.request(record, holds.find(record, hold_id), form.reason)
    )
    return {"go": "/guard"}


@routes.post("/api/guard/{id}/revoke")
@action(NoFields)
async def revoke(context: ConsoleContext, hold_id: str, _: NoFields) -> ActionOutcome:
    closed = await context.with_record(
        lambda record: exceptions.revoke(record, holds.find(record, hold_id), _DECIDER)
    )
    return {"say": "Revoked." if closed else "It was no longer in force."}
