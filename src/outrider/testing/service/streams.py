"""Produces the bytes that one connection to a stream receives."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator

from aiohttp import web

from outrider.testing.service import faults
from outrider.testing.service.agents_and_runs import Agent, Run
from outrider.testing.service.frames import encode
from outrider.testing.service.options import Fault
from outrider.testing.service.refusals import Refusal
from outrider.testing.service.stream_history import History

Chunks = AsyncGenerator[bytes, None]

_CHUNK_BYTES = 256 * 1024
_DONE = encode("done", {})
_HEARTBEAT = encode("heartbeat", {})
_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache",
    "X-Cursor-Stream-Retention-Seconds": "86400",
}


def resume_point(runs: list[Run], cursor: str | None, fault: Fault) -> tuple[Run, int]:
    """The run, and the offset in its history, at which a connection starts."""
    if not cursor or fault.get("last_event_id") == "ignore":
        return runs[-1], 0
    if fault.get("last_event_id") != "refuse":
        for run in runs:
            offset = run.history.after(cursor)
            if offset is not None:
                return run, offset
    raise Refusal(400, "invalid_last_event_id", "Last-Event-ID is not an event of this stream.")


async def run_stream(run: Run, offset: int, heartbeat_s: float) -> Chunks:
    """Yield a run's stream from `offset` on, until the run ends or a recorded break is reached."""
    history = run.history
    notices_sent = len(history.notices)
    had_result = run.ended and offset >= len(history.data)
    if offset or not run.recorded:
        yield encode("status", {"runId": run.id, "status": "FINISHED" if run.ended else run.status})
    while True:
        notice = history.notices[notices_sent] if notices_sent < len(history.notices) else None
        stops = [at for at in history.breaks if at >= offset]
        if notice:
            stops.append(notice.offset)
        end = min([*stops, len(history.data)])
        if offset < end:
            chunk = _chunk(history, offset, end)
            offset += len(chunk)
            yield chunk
        elif offset in history.breaks:
            yield history.breaks.pop(offset)
            return
        elif notice:
            notices_sent += 1
            yield notice.frame
        elif run.ended:
            break
        elif await _stays_quiet(history, heartbeat_s):
            yield _HEARTBEAT
    if had_result:
        yield _DONE


async def agent_stream(agent: Agent, run: Run, offset: int, heartbeat_s: float) -> Chunks:
    """Every run from this one on, without their results."""
    status = None
    while not agent.archived:
        history = run.history
        end = len(history.data) if history.result_offset is None else history.result_offset
        if status is None or (offset >= end and status != run.status):
            status = run.status
            yield encode("status", {"agentId": agent.id, "status": status})
        elif offset < end:
            chunk = _chunk(history, offset, end)
            offset += len(chunk)
            yield chunk
        elif run is not agent.runs[-1]:
            run = agent.runs[agent.runs.index(run) + 1]
            offset = 0
            status = None
        elif await _stays_quiet(history, heartbeat_s):
            yield _HEARTBEAT
    yield encode("status", {"agentId": agent.id, "status": "CANCELLED"}) + _DONE


def _chunk(history: History, start: int, end: int) -> bytes:
    """About _CHUNK_BYTES of whole frames, or all up to `end`."""
    cut = history.data.find(b"\n\n", start + _CHUNK_BYTES, end)
    if cut >= 0:
        end = cut + 2
    return bytes(history.data[start:end])


async def _stays_quiet(history: History, seconds: float) -> bool:
    try:
        async with asyncio.timeout(seconds):
            await history.changed.wait()
    except TimeoutError:
        # No heartbeat inside a frame that a script has left half written.
        return not history.data or history.data.endswith(b"\n\n")
    return False


async def send(request: web.Request, chunks: Chunks, fault: Fault) -> web.StreamResponse:
    response = web.StreamResponse(headers=_HEADERS)
    with contextlib.suppress(ConnectionError):
        await response.prepare(request)
        await asyncio.sleep(fault.get("delay_s", 0))
        async with contextlib.aclosing(chunks):
            async for chunk in _spoiled(chunks, fault):
                await response.write(chunk)
        if fault.get("reset"):
            await faults.reset(request.transport)
    return response


async def _spoiled(chunks: Chunks, fault: Fault) -> AsyncIterator[bytes]:
    """Pass the chunks on, up to where a fault cuts the stream."""
    room = fault.get("cut_after")
    if room is None and ("error" in fault or fault.get("reset")):
        room = 0
    async for chunk in chunks:
        if room is not None and len(chunk) >= room:
            if "error" not in fault:
                yield chunk[:room]
                return
            frame_end = chunk.find(b"\n\n", max(room - 2, 0))
            yield chunk if frame_end < 0 else chunk[: frame_end + 2]
            yield encode("error", {"code": fault["error"], "message": "The stream broke off."}) + _DONE
            return
        if room is not None:
            room -= len(chunk)
        yield chunk
