"""Keeps a queue of faults for each endpoint. A request takes the first that fits it."""

import asyncio
import socket
import struct
from collections import defaultdict
from dataclasses import dataclass

from aiohttp import web

from outrider.testing.service.options import Fault
from outrider.testing.service.refusals import Refusal, usual_code


@dataclass
class _Pending:
    fault: Fault
    times: int | None  # How many more requests it spoils. None means all of them.


class Faults:
    def __init__(self) -> None:
        self._queues: defaultdict[str, list[_Pending]] = defaultdict(list)

    def add(self, endpoint: str, fault: Fault, times: int | None) -> None:
        self._queues[endpoint].append(_Pending(fault, times))

    def clear(self) -> None:
        self._queues.clear()

    def take(self, endpoint: str, *, resuming: bool) -> Fault:
        """Use up the next fault, which is empty if there is none. `resuming`: the request has a Last-Event-ID."""
        for pending in self._queues[endpoint]:
            if pending.times == 0:
                continue
            if "last_event_id" in pending.fault and not resuming:
                continue
            if pending.times is not None:
                pending.times -= 1
            return pending.fault
        return {}


def false_reply(fault: Fault, endpoint: str) -> web.Response | None:
    """Return the reply that a fault puts in place of the true one, if it has one."""
    if "body" in fault:
        response = web.Response(status=fault.get("status", 200), text=fault["body"], content_type="text/html")
    elif "status" in fault:
        code = fault.get("code") or usual_code(fault["status"], endpoint)
        response = Refusal(fault["status"], code, f"The stand-in was told to answer {code}.").response()
    else:
        return None
    if response.status == 429 or "retry_after" in fault:
        wait = str(fault.get("retry_after", 1))
        limits = {"X-RateLimit-Limit": "60", "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": wait}
        response.headers.update({"Retry-After": wait} | limits)
    return response


async def reset(transport: asyncio.Transport | None) -> None:
    """Break a connection, once what was written has left."""
    while transport and not transport.is_closing():
        if transport.get_write_buffer_size():
            await asyncio.sleep(0.005)
            continue
        no_linger = struct.pack("ii", 1, 0)
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
        transport.abort()
