"""Reads a worker's metrics from its management port.

Only these tell whether a worker is connected, since its process stays up when it is not.
"""

import re
from typing import NamedTuple

import aiohttp

_SAMPLE = re.compile(
    r"^cursor_self_hosted_worker_(\w+)(?:\{.*\})?[ \t]+(\d+(?:\.\d*)?(?:[eE][+-]?\d+)?)(?!\S)", re.MULTILINE
)
_TIMEOUT = aiohttp.ClientTimeout(total=2)


class WorkerMetrics(NamedTuple):
    connected: bool = False  # It has a connection to Cursor.
    active: bool = False  # It is serving a run.
    sessions_ended: float = 0


def parse(text: str) -> WorkerMetrics:
    """Read Prometheus's text format, adding up the samples of each metric."""
    totals: dict[str, float] = {}
    for name, value in _SAMPLE.findall(text):
        totals[name] = totals.get(name, 0) + float(value)
    return WorkerMetrics(
        bool(totals.get("connected")), bool(totals.get("session_active")), totals.get("session_ends_total", 0)
    )


async def read(port: int) -> WorkerMetrics | None:
    """Fetch the metrics, or return None if nothing answers."""
    try:
        async with aiohttp.request(
            "GET", f"http://127.0.0.1:{port}/metrics", timeout=_TIMEOUT, allow_redirects=False
        ) as reply:
            return parse((await reply.read()).decode(errors="replace")) if reply.status == 200 else None
    except (aiohttp.ClientError, TimeoutError, OSError):
        return None
