"""Plays the steps that are the same in print mode and under ACP."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

from outrider.testing.agent.failures import Failed, Failure
from outrider.testing.agent.invocation import STDOUT, wait_forever, write
from outrider.testing.agent.sandboxed import reachable
from outrider.testing.script import Step, Turn, deltas

_POLL_S = 0.01
_CLOUD_ONLY = ("push", "background", "expire")


class Player(ABC):
    """Plays steps. A subclass says how text and calls are sent."""

    def __init__(self, earlier: list[str]) -> None:
        self._earlier = earlier  # The prompts of this conversation before the current one.

    @abstractmethod
    def _delta(self, text: str) -> None: ...

    @abstractmethod
    def _start(self, step: Step) -> Callable[[], None] | None:
        """If the step is a call: announce it, and return what carries it out."""

    def _step(self, step: Step) -> None:
        match step["step"]:
            case "say":
                self._say(step["text"], step["delay_s"])
            case "recall":
                self._say(" | ".join(self._earlier))
            case "timestamps":
                self._timestamps(step["count"], step["per_s"])
            case "parallel":
                self._parallel(step["steps"])
            case "pause":
                time.sleep(step["seconds"])
            case "wait_for":
                while not os.path.exists(reachable(step["path"])):
                    time.sleep(_POLL_S)
            case "hang":
                wait_forever()
            case "raw":
                write(STDOUT, step["text"])
            case kind if kind not in _CLOUD_ONLY:
                raise Failed(Failure(f"The stand-in has no step {kind!r}."))

    def _parallel(self, steps: Turn) -> None:
        from concurrent.futures import ThreadPoolExecutor  # Slow to import, and seldom needed.

        jobs = [self._start(step) or partial(self._step, step) for step in steps]
        with ThreadPoolExecutor(len(jobs) or 1) as pool:
            list(pool.map(lambda job: job(), jobs))

    def _say(self, text: str, delay_s: float = 0) -> None:
        for index, piece in enumerate(deltas(text)):
            if index and delay_s:
                time.sleep(delay_s)
            self._delta(piece)

    def _timestamps(self, count: int, per_s: float) -> None:
        started = time.monotonic()
        for index in range(count):
            time.sleep(max(0, started + index / per_s - time.monotonic()))
            self._delta(f"{time.time_ns()} ")
