"""Decides on the hosts of one sandbox: it applies grants, holds the rest, and records each decision once."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress

from outrider.core import limits
from outrider.core.errors import OutriderError
from outrider.guard import holds
from outrider.guard.hook_fallback import announce_hold
from outrider.guard.hosts import calls
from outrider.guard.hosts.calls import HostCall
from outrider.guard.record import stopped_calls
from outrider.guard.record.store import Record
from outrider.guard.run_context import RunContext, find_context
from outrider.guard.stopping import Hold
from outrider.host.paths import Home
from outrider.host.process.own_processes import COMMAND_SUFFIX
from outrider.host.sandbox.network.hosts import how_to_list

_RECORD_WAIT_S = 3
_UNLISTED = "The sandbox does not list this host."
_NOBODY_TO_ASK = "The sandbox does not list this host, and in CI nobody can approve it."
_TOO_MANY_ASKS = f"{limits.PROXY_ASKS} other hosts are waiting for approval."
_TOO_MANY_HOSTS = f"One sandbox may ask about {limits.PROXY_HOSTS} hosts, and no more are recorded."


class HostJudge:
    """`mark` is the sandbox's OUTRIDER_RUN. Unless `can_wait`, a host that would be held is refused.

    `repo` is the user's checkout, for which `workspace` may stand in as a worktree or a pipeline's clone.
    `reply` takes the fields of each line for the proxy.
    """

    def __init__(
        self,
        config: str,
        state: str,
        repo: str,
        workspace: str,
        mark: str,
        can_wait: bool,
        reply: Callable[..., None],
    ) -> None:
        self._reply = reply
        self._home = Home(config, state)
        self._record = Record(self._home, _RECORD_WAIT_S)
        self._repo = repo
        self._workspace = workspace
        self._mark = mark.removesuffix(COMMAND_SUFFIX)
        self._can_wait = can_wait
        self._began = time.time()
        self._name = os.urandom(8).hex()
        self._context: RunContext | None = None
        self._recorded: dict[str, set[str]] = {}  # By host, each action that the record has.
        self.waiting: dict[str, tuple[HostCall, Hold]] = {}

    @property
    def _owner(self) -> str:
        return self._context.run if self._context else self._name

    def find_run(self) -> None:
        """A worker's sandbox serves one run after another, and each has its own decisions."""
        earlier_owner = self._owner
        self._context = find_context(RunContext.all(self._home), self._mark, "", self._workspace)
        if self._owner != earlier_owner:
            self._recorded.clear()

    def record(self, host: str, refusal: str) -> None:
        if self._is_one_too_many(host):
            return
        call = self._call_to(host)
        if refusal:
            call.refuse_for_good(refusal)
        self._write_if_new(call)

    def ask(self, host: str) -> None:
        if self._is_one_too_many(host):
            self._reply(host=host, refusal=f"{host} is refused. {_TOO_MANY_HOSTS} {how_to_list(host)}")
            return
        call = self._call_to(host)
        is_new = self._recorded.get(host, set()) <= {"block"}
        if not self._can_wait:
            call.stop("block", _NOBODY_TO_ASK)
        elif is_new and len(self.waiting) >= limits.PROXY_ASKS:
            call.stop("block", _TOO_MANY_ASKS)
        else:
            call.stop("hold", _UNLISTED)
        # A denial stands for the session. Without one, it stands for this sandbox.
        hold = Hold(self._record, call, denied_since=0 if call.session else self._began)
        if not hold.open():
            self._conclude(call)
            return
        self._recorded.setdefault(host, set()).discard("hold")  # The run's watchers are asked each time.
        self._write_if_new(call)
        self.waiting[host] = (call, hold)
        self._reply(host=host, hold=call.id)
        _wake_daemon(call)

    def look_at_holds(self) -> None:
        for host, (call, hold) in list(self.waiting.items()):
            if not hold.waits():
                del self.waiting[host]
                self._conclude(call)
                _wake_daemon(call)

    def leave(self) -> None:
        """The sandbox has ended. Its holds stay open for the next one, but nothing waits for them."""
        with suppress(OutriderError, sqlite3.Error):
            for call, _ in self.waiting.values():
                stopped_calls.end_wait(self._record, call.id)

    def _call_to(self, host: str) -> HostCall:
        return HostCall(self._home, self._repo, self._context, self._owner, host)

    def _is_one_too_many(self, host: str) -> bool:
        if host in self._recorded or len(self._recorded) < limits.PROXY_HOSTS:
            return False
        call = self._call_to("further hosts")
        call.refuse_for_good(_TOO_MANY_HOSTS)
        self._write_if_new(call)
        return True

    def _conclude(self, call: HostCall) -> None:
        """Record the final verdict, and give it to the proxy."""
        assert call.verdict
        refusal = ""
        if call.verdict.action == "block":
            refusal = f"{call.host} is refused. {call.verdict.reason} {how_to_list(call.host)}"
        elif call.stops:
            refusal = self._refusal_after_hold(call)
        self._write_if_new(call)
        self._reply(host=call.host, refusal=refusal)

    def _refusal_after_hold(self, call: HostCall) -> str:
        """A call that a person has denied becomes a blocked one."""
        try:
            held = holds.find(self._record, call.id)
        except (OutriderError, sqlite3.Error):
            return f"{call.host} needs a person's approval. {call.remark}"
        if held.state != stopped_calls.DENIED:
            return calls.unanswered_note(held)
        call.stop("block", f"A person refused it. {held.why}".rstrip())
        return f"A person refused {call.host} (decision {held.id}). {held.why} A retry will not help."

    def _write_if_new(self, call: HostCall) -> None:
        assert call.verdict
        recorded = self._recorded.setdefault(call.host, set())
        if call.verdict.action not in recorded:
            recorded.add(call.verdict.action)
            call.write_to_record(self._record)


def _wake_daemon(call: HostCall) -> None:
    """Have it read the run's notes now. If there is none, the next one reads them."""
    if call.run:
        announce_hold(call)
