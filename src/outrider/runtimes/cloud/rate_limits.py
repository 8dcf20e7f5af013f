"""The pauses that Cursor has asked of one key. It limits each endpoint by itself, so each has its own."""

import re
import time
from collections import Counter, defaultdict

_LONGEST_GUESS_S = 60
_IDS = re.compile(r"/(agents|runs)/[^/]+")


def endpoint_of(method: str, path: str) -> str:
    """Name a request's endpoint, alike for all agents and runs: `POST /v1/agents/*/runs/*/cancel`."""
    pattern = _IDS.sub(r"/\1/*", path)
    return f"{method} {pattern}"


class Pauses:
    """When each endpoint may be used again."""

    def __init__(self) -> None:
        self._ends: defaultdict[str, float] = defaultdict(float)
        self._in_a_row: Counter[str] = Counter()

    def left_s(self, endpoint: str) -> float:
        return max(self._ends[endpoint] - time.monotonic(), 0)

    def refused(self, endpoint: str, asked_s: int | None) -> None:
        """Pause for as long as Cursor asked. If it did not say, pause for twice as long as last time."""
        if not self.left_s(endpoint):  # Requests that were refused together count once.
            self._in_a_row[endpoint] += 1
        guess_s = min(2 ** (self._in_a_row[endpoint] - 1), _LONGEST_GUESS_S)
        pause_s = guess_s if asked_s is None else asked_s
        self._ends[endpoint] = max(self._ends[endpoint], time.monotonic() + pause_s)

    def served(self, endpoint: str) -> None:
        self._in_a_row[endpoint] = 0
