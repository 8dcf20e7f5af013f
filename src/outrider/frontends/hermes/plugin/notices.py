"""From Outrider's outbox to Hermes's completion queue.

That queue dies with the process, so a notice is acknowledged only once Hermes has taken it from there.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import hermes
from .link import BridgeError, BridgePipe

_IDLE_S = 1
_RETRY_S = 5
# Hermes lifts events off the queue for a moment, to see whose they are.
_GONE_FOR_S = 0.15

log = logging.getLogger(__name__)


class NoticeForwarder:
    def __init__(self, link: BridgePipe) -> None:
        self._link = link
        self._keys: frozenset[str] = frozenset()
        self._waiting: list[str] = []
        self._waits_ended = 0
        self._queued: dict[str, tuple[dict[str, Any], float]] = {}  # With when each was last seen there.
        self._lock = threading.Lock()

    def start(self) -> None:
        threading.Thread(target=self._go_round, name="outrider-courier", daemon=True).start()

    def serve(self, key: str) -> None:
        """That key has spoken here, so this process can deliver to it."""
        with self._lock:
            self._keys |= {key} - {""}

    @contextmanager
    def holding_back(self, key: str) -> Iterator[None]:
        """A wait may return the very result that a notice holds, and then it is not told twice."""
        with self._lock:
            self._waiting.append(key)
        try:
            yield
        finally:
            with self._lock:
                self._waiting.remove(key)
                self._waits_ended += bool(key)

    def _go_round(self) -> None:
        while True:
            try:
                self._round()
            except BridgeError as error:
                log.warning("Cursor's results are delayed: %s", error)
                time.sleep(_RETRY_S)

    def _round(self) -> None:
        """Fetch notices until what this process serves has changed, or Hermes has taken one."""
        if taken := self._taken():
            self._link.call("acknowledge", {"ids": taken})
            for name in taken:
                del self._queued[name]
        keys, starts, _ = outlook = self._outlook()
        if not (keys or starts) or (completions := hermes.completion_queue()) is None:
            time.sleep(_IDLE_S)
            return

        deferred: dict[str, str] = {}

        def stale() -> bool:
            freed = not all(map(self._is_occupied, deferred.values()))
            return freed or self._outlook() != outlook or bool(self._taken())

        while not stale():
            params = {"keys": keys, "starts": starts, "held": [*self._queued, *deferred]}
            for notice in self._link.call("notices", params, stale):
                key = notice["event"]["session_key"]
                with self._lock:
                    if key in deferred.values() or self._is_occupied(key) or self._waits_ended != outlook[2]:
                        deferred[notice["id"]] = key
                    else:
                        self._queued[notice["id"]] = notice["event"], time.monotonic()
                        completions.put(notice["event"])

    def _is_occupied(self, key: str) -> bool:
        """A gateway keeps a busy chat's messages in memory, so they are safer in the outbox until it is free."""
        queued = any(event["session_key"] == key for event, _ in self._queued.values())
        return queued or key in self._waiting or hermes.is_busy(key)

    def _outlook(self) -> tuple[list[str], list[str], int]:
        keys, starts = hermes.served()
        others = sorted(key for key in {*keys, *self._keys} if not key.startswith(tuple(starts)))
        return others, starts, self._waits_ended

    def _taken(self) -> list[str]:
        if not self._queued:
            return []
        completions, now = hermes.completion_queue(), time.monotonic()
        with completions.mutex:
            there = set(map(id, completions.queue))
        self._queued = {
            name: (event, now if id(event) in there else seen) for name, (event, seen) in self._queued.items()
        }
        return [name for name, (_, seen) in self._queued.items() if now - seen > _GONE_FOR_S]
