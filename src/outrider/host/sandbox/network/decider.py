"""The proxy's side of the guard's decisions on hosts.

The guard decides in a process of its own, `guard/hosts/__main__.py`, which describes the lines that go each way.
It starts at the first host. So it needs no daemon, and a keeper loads nothing of the guard.
"""

from __future__ import annotations

import json
import subprocess
import threading
import time
from contextlib import suppress

from outrider.core import limits
from outrider.host.process.own_processes import module_command, own_environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from outrider.host.sandbox.policy import Policy

    OnHold = Callable[[str, str], None]  # Takes the id of a hold that has begun to wait, and its host.

_ALLOWED_S = 1  # For this long, an allowed host is not put to the guard again.
_EXIT_S = 5
_NO_VERDICT = "{} is refused, since the guard gave no verdict. The user should run `outrider doctor`."


class _Ask:
    """One question to the guard, which all the connections to a host share."""

    def __init__(self, host: str) -> None:
        self.answered = threading.Event()
        self.refusal = _NO_VERDICT.format(host)


class Decider:
    """Any thread may use it. A host is `name:port`, and `mark` is the sandbox's OUTRIDER_RUN."""

    def __init__(self, policy: Policy, mark: str, on_hold: OnHold | None) -> None:
        self._sandbox = policy.asker | {"workspace": policy.workspace, "mark": mark}
        self._refused_hosts = policy.refused_hosts
        self._on_hold = on_hold
        self._lock = threading.Lock()
        self._send_lock = threading.Lock()  # Apart, so that a full pipe never keeps answers from being read.
        self._guard: subprocess.Popen[bytes] | None = None
        self._asks: dict[str, _Ask] = {}
        self._allowed_until: dict[str, float] = {}
        self._recorded: set[tuple[str, str]] = set()
        self._is_closed = False

    def refusal_of(self, host: str) -> str:
        """Wait for the decision on a host that is not listed. Returns why it is refused, or nothing."""
        with self._lock:
            if self._allowed_until.get(host, 0) > time.monotonic():
                return ""
            is_first = host not in self._asks
            ask = self._asks.setdefault(host, _Ask(host))
        if is_first and not self._send({"host": host}):
            self._answer(host, ask.refusal)
        ask.answered.wait()
        return ask.refusal

    def record(self, host: str, reason: str = "") -> None:
        """Have the proxy's own decision recorded, once and without waiting. With a `reason`, it is a refusal."""
        with self._lock:
            if reason:
                self._note_refusal(host)
            if (host, reason) in self._recorded:
                return
            if len(self._recorded) < limits.PROXY_HOSTS:
                self._recorded.add((host, reason))
        self._send({"host": host, "refusal": reason})

    def close(self) -> None:
        """Return once every decision is in the record."""
        with self._send_lock:
            self._is_closed = True
        with self._lock:
            for host in self._asks:  # Its client gave up before anyone had answered.
                self._note_refusal(host)
        if self._guard is None:
            return
        assert self._guard.stdin
        with suppress(OSError):
            self._guard.stdin.close()
        try:
            self._guard.wait(_EXIT_S)
        except subprocess.TimeoutExpired:
            self._guard.kill()

    def _send(self, message: dict[str, str]) -> bool:
        with self._send_lock:
            if self._is_closed:
                return False
            try:
                if self._guard is None or self._guard.poll() is not None:
                    self._guard = self._start_guard()
                assert self._guard.stdin
                self._guard.stdin.write(json.dumps(message).encode() + b"\n")
            except (OSError, ValueError):  # It has died, and its pipe may be closed.
                return False
            return True

    def _start_guard(self) -> subprocess.Popen[bytes]:
        guard = subprocess.Popen(
            module_command("outrider.guard.hosts", json.dumps(self._sandbox)),
            env=own_environment(),
            cwd="/",
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C must not lose a decision.
        )
        threading.Thread(target=self._read_answers, args=(guard,), daemon=True).start()
        return guard

    def _read_answers(self, guard: subprocess.Popen[bytes]) -> None:
        with guard:
            for line in guard.stdout or ():
                answer = json.loads(line)
                if "refusal" in answer:
                    self._answer(answer["host"], answer["refusal"])
                elif self._on_hold:
                    self._on_hold(answer["hold"], answer["host"])
        for host in list(self._asks):
            self._answer(host, _NO_VERDICT.format(host))

    def _answer(self, host: str, refusal: str) -> None:
        with self._lock:
            if refusal:
                self._note_refusal(host)
            else:
                self._allowed_until[host] = time.monotonic() + _ALLOWED_S
                with suppress(ValueError):
                    self._refused_hosts.remove(host)
            ask = self._asks.pop(host, None)
        if ask:
            ask.refusal = refusal
            ask.answered.set()

    def _note_refusal(self, host: str) -> None:
        if host not in self._refused_hosts and len(self._refused_hosts) < limits.PROXY_HOSTS:
            self._refused_hosts.append(host)
