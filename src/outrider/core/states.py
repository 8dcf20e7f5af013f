"""The names of a session's statuses, of its modes, of the sandbox's levels, and of the kinds of event.

A run goes `queued`, `running`, then to one ending, and never back. A session with no run is `created`.
"""

CREATED = "created"
QUEUED = "queued"
RUNNING = "running"
COMPLETED = "completed"
FAILED = "failed"
CANCELLED = "cancelled"
TIMEOUT = "timeout"

LIVE = (QUEUED, RUNNING)
STATUSES = (CREATED, *LIVE, COMPLETED, FAILED, CANCELLED, TIMEOUT)

MODES = ("agent", "plan", "supervised")

SANDBOX_OFF = "off"
SANDBOX_LEVELS = ("strict", "files", SANDBOX_OFF)

KINDS = ("prompt", "content", "reasoning", "tool_use", "tool_result", "file_diff", "decision", "lifecycle")
# These arrive in fragments, which readers join into passages.
STREAMED_KINDS = ("content", "reasoning")
