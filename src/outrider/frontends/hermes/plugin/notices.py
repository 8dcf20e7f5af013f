"""Forwards notices from Outrider's outbox to Hermes's completion queue.

That queue dies with the process, so a notice is acknowledged only once Hermes has taken it from there.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from . import hermes_internals
from .bridge_pipe import BridgeError, BridgePipe

_IDLE_S = 1
_RETRY_S = 5
# Hermes lifts events off the queue for a moment, to see whose they are.
_GONE_FOR_S = 0.15

log = logging.getLogger(__name__)


class _QueuedNotice(NamedTuple):
    """A notice that was put on Hermes's queue, and is not yet acknowledged."""

    event: dict[str, Any]
    last_seen: float  # When it was last seen on the queue.


class _Audience(NamedTuple):
    """The chats that notices are fetched for. When any field changes, the fetching starts again."""

    keys: list[str]
    prefixes: list[str]
    waits_ended: int  # A wait that has ended may have read a notice that was fetched meanwhile.


class NoticeForwarder:
    """Runs the thread that fetches notices, and queues each one when its chat is free."""

    def __init__(self, bridge: BridgePipe) -> None:
        self._bridge = bridge
        self._keys: frozenset[str] = frozenset()
        self._waiting_keys: list[str] = []
        self._waits_ended = 0
        self._queued: dict[str, _QueuedNotice] = {}  # By the notice's id.
        self._lock = threading.Lock()

    def start(self) -> None:
        threading.Thread(target=self._forward_forever, name="outrider-notices", daemon=True).start()

    def add_chat(self, key: str) -> None:
        """Note that a chat has spoken in this process, which can therefore deliver to it."""
        if key:
            with self._lock:
                self._keys |= {key}

    @contextmanager
    def holding_back(self, key: str) -> Iterator[None]:
        """Queue nothing for a chat while it waits: the wait may return the very result that a notice holds."""
        with self._lock:
            self._waiting_keys.append(key)
        try:
            yield
        finally:
            with self._lock:
                self._waiting_keys.remove(key)
                if key:
                    self._waits_ended += 1

    def _forward_forever(self) -> None:
        while True:
            try:
                self._acknowledge_taken()
                self._forward_until_change()
            except BridgeError as error:
                log.warning("Cursor's results are delayed: %s", error)
                time.sleep(_RETRY_S)

    def _acknowledge_taken(self) -> None:
        if taken := self._taken_ids():
            self._bridge.call("acknowledge", {"ids": taken})
            for notice_id in taken:
                del self._queued[notice_id]

    def _forward_until_change(self) -> None:
        """Forward notices until the audience changes, a busy chat is free again, or Hermes has taken one."""
        audience = self._audience()
        has_audience = audience.keys or audience.prefixes
        completions = hermes_internals.completion_queue() if has_audience else None
        if completions is None:
            time.sleep(_IDLE_S)
            return

        deferred: dict[str, str] = {}  # By a notice's id, the key of the chat that cannot take it yet.

        def has_changed() -> bool:
            chat_is_free = not all(map(self._is_occupied, deferred.values()))
            return chat_is_free or self._audience() != audience or bool(self._taken_ids())

        while not has_changed():
            params = {"keys": audience.keys, "starts": audience.prefixes, "held": [*self._queued, *deferred]}
            for notice in self._bridge.call("notices", params, has_changed):
                key = notice["event"]["session_key"]
                with self._lock:
                    may_be_read = self._waits_ended != audience.waits_ended
                    if may_be_read or key in deferred.values() or self._is_occupied(key):
                        deferred[notice["id"]] = key
                    else:
                        self._queued[notice["id"]] = _QueuedNotice(notice["event"], time.monotonic())
                        completions.put(notice["event"])

    def _is_occupied(self, key: str) -> bool:
        """Say whether a chat's notices must stay in the outbox. A gateway keeps a busy chat's only in memory."""
        has_queued = any(notice.event["session_key"] == key for notice in self._queued.values())
        return has_queued or key in self._waiting_keys or hermes_internals.is_busy(key)

    def _audience(self) -> _Audience:
        keys, prefixes = hermes_internals.reachable_chats()
        other_keys = sorted(key for key in {*keys, *self._keys} if not key.startswith(tuple(prefixes)))
        return _Audience(other_keys, prefixes, self._waits_ended)

    def _taken_ids(self) -> list[str]:
        """Look at Hermes's queue, and return the ids of our notices that have left it for good."""
        if not self._queued:
            return []
        completions = hermes_internals.completion_queue()
        now = time.monotonic()
        with completions.mutex:
            on_queue = set(map(id, completions.queue))
        taken = []
        for notice_id, notice in self._queued.items():
            if id(notice.event) in on_queue:
                self._queued[notice_id] = notice._replace(last_seen=now)
            elif now - notice.last_seen > _GONE_FOR_S:
                taken.append(notice_id)
        return taken
