"""Enforces a run's wall limit and its inactivity limit. It reads no clock: time is what `tick` says has passed."""

from outrider.core import states
from outrider.core.options import Options
from outrider.sessions.store.rows import OpenCall, Stop

_CALL_TIMEOUT_S = 600  # For a call that states none; it is what Cursor gives a shell command.


class Watchdog:
    """The clocks of one run."""

    def __init__(self, options: Options, spent_s: float) -> None:
        self.spent_s = spent_s  # What counts against the wall limit.
        self.quiet_s = 0.0  # The time since the agent last showed signs of work.
        self._idle_s = 0.0  # The part of that which counts against the inactivity limit.
        self._inactivity_limit_s = options.inactivity_timeout_s
        self._wall_limit_s = options.max_wall_s
        self._call_ages_s: dict[str, float] = {}

    def note_activity(self) -> None:
        self.quiet_s = 0
        self._idle_s = 0

    def tick(
        self, passed_s: float, calls: dict[str, OpenCall], *, is_unseen: bool, git_stalled: bool = False
    ) -> Stop | None:
        """Let time pass, and return a stop if a limit is reached. The silence of an unseen run means nothing."""
        self.spent_s += passed_s
        self.quiet_s += passed_s
        if calls or self._call_ages_s:
            self._call_ages_s = {call_id: self._call_ages_s.get(call_id, 0) + passed_s for call_id in calls}
        if git_stalled:
            self._idle_s += passed_s
        elif is_unseen:
            # Once it is seen again, a backlog needs time to arrive.
            self._idle_s = min(self._idle_s, (self._inactivity_limit_s or 0) / 2)
        elif not self._has_call_in_time(calls):
            self._idle_s += passed_s

        if self._wall_limit_s and self.spent_s >= self._wall_limit_s:
            return _timeout(f"The run reached its wall limit of {self._wall_limit_s:g} s", "--max-wall")
        if self._inactivity_limit_s and self._idle_s >= self._inactivity_limit_s:
            silent = "Git stood still" if git_stalled else "The agent was silent"
            cause = f"{silent} for the inactivity limit of {self._inactivity_limit_s:g} s"
            return _timeout(cause, "--inactivity-timeout")
        return None

    def _has_call_in_time(self, calls: dict[str, OpenCall]) -> bool:
        """Whether an open call is still within its own time limit, which explains the agent's silence."""
        return any(
            self._call_ages_s[call_id] <= (call.timeout_s or _CALL_TIMEOUT_S)
            for call_id, call in calls.items()
        )


def _timeout(cause: str, option: str) -> Stop:
    return Stop(states.TIMEOUT, f"{cause}. Send a message to carry on, with a higher {option} if need be.")
