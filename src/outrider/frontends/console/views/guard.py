"""The guard: what waits for a person, exceptions, the record and the posture."""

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
from outrider.frontends.console.responses import Message, Nothing, action, number, view
from outrider.guard import exceptions, holds
from outrider.guard.record import reading, verifying
from outrider.guard.record.store import Record
from outrider.host.diagnostics import Finding

routes = web.RouteTableDef()

_BY = "console"
_PAGE = 60
_VERDICTS = {"flagged": ("block", "hold", "warn"), "refused": ("block",), "all": ()}


class Approval(Struct):
    scope: Literal["once", "session", "call", "workspace"] | None = None


class Reason(Struct):
    reason: str = ""


def waiting(record: Record, within: Collection[str | None] | None = None) -> list[replies.Hold]:
    """Those that an agent waits for come first. `within` names a run and a conversation."""
    found = [
        hold
        for hold in holds.waiting(record)
        if within is None
        or (hold.agent_waits and any(hold[key] in within for key in ("run", "conversation") if hold[key]))
    ]
    found.sort(key=lambda hold: not hold.agent_waits)
    for hold in found[:_PAGE]:
        with suppress(UnknownEntry):  # A hold is filed a moment before its entry.
            hold["decision"] = reading.entry(record, hold.id)
    return found


@routes.get("/api/guard")
@view
async def approvals(desk: ConsoleContext, _: web.Request) -> str:
    def read(record: Record) -> dict[str, Any]:
        decided = [row for row in reversed(exceptions.listed(record)) if row["state"] != "requested"]
        decided.sort(key=lambda row: row["state"] != "granted")
        return {"holds": waiting(record), "exceptions": decided}

    return render("guard.html", tab="waiting", most=_PAGE, **await desk.record(read))


@routes.get("/api/guard/log")
@view
async def log(desk: ConsoleContext, request: web.Request) -> str:
    show = asked if (asked := request.query.get("show")) in _VERDICTS else "flagged"
    rule, before = request.query.get("rule") or None, number(request, "before")

    def read(record: Record) -> dict[str, Any]:
        found = reading.log(record, verdicts=_VERDICTS[show], rule=rule, before=before, limit=_PAGE + 1)
        older = found[_PAGE - 1]["seq"] if len(found) > _PAGE else None
        return {"entries": found[:_PAGE], "older": older, "chain": verifying.state(record)}

    return render("record.html", tab="log", show=show, rule=rule, before=before, **await desk.record(read))


@routes.get("/api/guard/log/{id}")
@view
async def decision(desk: ConsoleContext, request: web.Request) -> str:
    def read(record: Record) -> dict[str, Any]:
        found, liftable = reading.entry(record, request.match_info["id"]), False
        with suppress(UsageError):
            stopped = holds.find(record, found["id"])
            liftable = stopped.action == "block" and stopped.is_liftable
        payload = json.dumps(found["payload"], indent=2, ensure_ascii=False)
        return {"d": found, "liftable": liftable, "payload": payload}

    return render("decision.html", tab="log", **await desk.record(read))


@routes.get("/api/guard/posture")
@view
async def posture(desk: ConsoleContext, _: web.Request) -> str:
    def examine() -> list[Finding]:
        return [*guard.hooks(desk.home), *guard.posture(desk.home)]

    return render("posture.html", findings=await asyncio.to_thread(examine))


@routes.post("/api/guard/verify")
@action(Nothing)
async def verify(desk: ConsoleContext, _: str, __: Nothing) -> Message:
    found = await desk.record(verifying.verify)
    if not found["ok"]:
        raise UsageError(" ".join(found["problems"]), "`outrider guard verify` says the same at a terminal.")
    return {"say": f"The record is intact. Entries read: {found['entries']:,}; signed: {found['signed']:,}."}


@routes.post("/api/guard/{id}/approve")
@action(Approval)
async def approve(desk: ConsoleContext, name: str, form: Approval) -> Message:
    done = await desk.record(lambda record: holds.approve(record, name, _BY, form.scope))
    return {"say": "Approved, once." if done["kind"] == "hold" else "The exception is granted."}


@routes.post("/api/guard/{id}/deny")
@action(Reason)
async def deny(desk: ConsoleContext, name: str, form: Reason) -> Message:
    await desk.record(lambda record: holds.deny(record, name, _BY, form.reason))
    return {"say": "Denied."}


@routes.post("/api/guard/{id}/request")
@action(Reason)
async def ask(desk: ConsoleContext, name: str, form: Reason) -> Message:
    await desk.record(lambda record: exceptions.request(record, holds.find(record, name), form.reason))
    return {"go": "/guard"}


@routes.post("/api/guard/{id}/revoke")
@action(Nothing)
async def revoke(desk: ConsoleContext, name: str, _: Nothing) -> Message:
    closed = await desk.record(lambda record: exceptions.revoke(record, holds.find(record, name), _BY))
    return {"say": "Revoked." if closed else "It was no longer in force."}
