"""What a hook process is given, and the kinds of event that it can report, whichever agent started it."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# A gate is an event that comes before a call, and whose answer can stop it.
TOOL_GATE = "tool-gate"  # For any tool. Of a call's gates, this is the first, and it has the call's id.
SHELL_GATE = "shell-gate"
MCP_GATE = "mcp-gate"
READ_GATE = "read-gate"
COMPLETION_READ_GATE = "completion-read-gate"  # The editor's code completion reads a file.
SUBAGENT_GATE = "subagent-gate"
SECOND_GATES = (SHELL_GATE, MCP_GATE, READ_GATE)  # A call may meet one of these after its tool gate.
GATES = (TOOL_GATE, *SECOND_GATES, COMPLETION_READ_GATE, SUBAGENT_GATE)

# These come after a call.
TOOL_RESULT = "tool-result"
TOOL_FAILURE = "tool-failure"
REPEATED_RESULT = "repeated-result"  # It tells again what the gate and the result have told.
FILE_EDIT = "file-edit"
COMPLETION_EDIT = "completion-edit"

# These are about the conversation.
PROMPT = "prompt"
REPLY = "reply"
THOUGHT = "thought"
TURN_END = "turn-end"
SUBAGENT_END = "subagent-end"
SESSION_START = "session-start"
SESSION_END = "session-end"
OTHER = "other"

UNKNOWN = "unknown"  # No dialect has the event. A hook judges it as it would a gate.

# What a gate can answer.
ALLOW = "allow"
DENY = "deny"
ASK = "ask"  # The agent is to ask its user.


class HookInput:
    """What one hook process was given."""

    def __init__(
        self,
        event: str,
        scope: str,
        began: float,
        parent_pid: int,
        user_home: str,
        env: Mapping[str, str],
        data: bytes,
        sandbox: str = "",
    ) -> None:
        self.event = event  # The event that the hook was registered for.
        self.scope = scope  # Whose registration it is: the user's, the project's or a run's.
        self.began = began
        self.parent_pid = parent_pid
        self.user_home = user_home
        self.env = env
        self.data = data
        self.sandbox = sandbox  # The folder of the hook socket by which it left a sandbox, if it did.
        self.is_watched = False  # A daemon follows the stream of its run, and has read it up to this call.
