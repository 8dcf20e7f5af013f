"""A run's two limits. It knows no clock: time is what `tick` says has passed."""

from outrider.core import states
from outrider.core.options import Options
from outrider.sessions.store.rows import OpenCall, Stop

_CALL_TIMEOUT_S = 600  # For a call that states none; it is what Cursor gives a shell command.


class Watchdog:
    def __init__(self, options: Options, spent_s: float) -> None:
        self.spent_s = spent_s
        self.quiet_s = 0.0
        self._inactivity_s = options.inactivity_timeout_s
        self._wall_s = options.max_wall_s
        self._idle_s = 0.0
        self._open_s: dict[str, float] = {}

    def note_activity(self) -> None:
        self._idle_s = self.quiet_s = 0

    def tick(
        self, passed_s: float, calls: dict[str, OpenCall], *, blind: bool, git_stalled: bool = False
    ) -> Stop | None:
        """`blind`: the run cannot be seen just now, so its silence means nothing."""
        self.spent_s += passed_s
        self.quiet_s += passed_s
        if calls or self._open_s:
            self._open_s = {call: self._open_s.get(call, 0) + passed_s for call in calls}
        if git_stalled:
            self._idle_s += passed_s
        elif blind:
            # Once it is seen again, a backlog needs time to arrive.
            self._idle_s = min(self._idle_s, (self._inactivity_s or 0) / 2)
        elif not calls or all(
            self._open_s[name] > (call.timeout_s or _CALL_TIMEOUT_S) for name, call in calls.items()
        ):
            self._idle_s += passed_s
        if self._wall_s and self.spent_s >= self._wall_s:
            return _timeout(f"The run reached its wall limit of {self._wall_s:g} s", "--max-wall")
        if self._inactivity_s and self._idle_s >= self._inactivity_s:
            silent = "Git stood still" if git_stalled else "The agent was silent"
            cause = f"{silent} for the inactivity limit of {self._inactivity_s:g} s"
            return _timeout(cause, "--inactivity-timeout")
        return None


def _timeout(cause: str, option: str) -> Stop:
    return Stop(states.TIMEOUT, f"{cause}. Send a message to carry on, with a higher {option} if need be.")
