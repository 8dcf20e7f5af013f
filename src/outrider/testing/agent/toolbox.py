"""Takes a read, edit, delete or command through hooks and permissions, then does it. No wire format."""

import json
import os
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

from outrider.testing.agent.hooks import Hooks
from outrider.testing.agent.invocation import Invocation
from outrider.testing.agent.state import PROCESS_NAME
from outrider.testing.script import Step
from outrider.testing.workspace import Outcome, perform

HARD_TIMEOUT_MS = 86_400_000
_TOOL_NAMES = {"shell": "Shell", "read": "Read", "edit": "Write", "delete": "Delete"}
_STEP_FIELDS = {"command": "command", "file_path": "path", "content": "content"}
_PLAN_MODE_STOPS_DELETES = "2026.11.04"
_BY_RULE = "Blocked by the permissions configuration"

# Values of Outcome.error, beside those of `perform`.
REJECTED = "rejected"  # By a hook, whose reason is the message, or for want of approval.
DENIED = "denied"  # By a rule.
READ_ONLY = "read_only"
BACKGROUND = "background"


class Toolbox:
    """The agent's tools, for one conversation."""

    def __init__(
        self,
        invocation: Invocation,
        hooks: Hooks,
        ask: Callable[[str], bool] | None = None,
        read_only_mode: str = "",
    ) -> None:
        """`ask` approves a command that nothing else allows. `read_only_mode` is "plan", "ask" or empty."""
        self._invocation = invocation
        self._hooks = hooks
        self._read_only_mode = read_only_mode
        self._ask = ask
        # Each conversation has a shell of its own, for as long as the agent's process lives.
        self._shell_file = invocation.state.folder / f"shell-{PROCESS_NAME}-{hooks.chat}"
        self._commands: list[threading.Thread] = []
        os.environ["CURSOR_AGENT"] = "1"

    def use(self, call: str, step: Step) -> Outcome:
        """Carry out one step, whose path must be absolute, with all of its hooks."""
        fields = _hook_fields(call, step)
        answer = self._hooks.fire("preToolUse", fields["tool_name"], **fields)
        if answer.denial is not None:
            outcome = Outcome(REJECTED, answer.denial)
        else:
            updated = answer.updated_input
            step = step | {field: updated[name] for name, field in _STEP_FIELDS.items() if name in updated}
            fields = _hook_fields(call, step)
            outcome = self._shell(step) if step["step"] == "shell" else self._file(call, step)
        self._report(fields, step, outcome)
        return outcome

    def wait(self, limit_s: float | None) -> bool:
        """Wait for the commands in the background, and say whether they all ended."""
        started = time.monotonic()
        for thread in self._commands:
            thread.join(None if limit_s is None else max(0, started + limit_s - time.monotonic()))
        return not any(thread.is_alive() for thread in self._commands)

    def _shell(self, step: Step) -> Outcome:
        command = step["command"]
        config = self._invocation.config
        answer = self._hooks.fire(
            "beforeShellExecution", command, command=command, cwd=step.get("cwd", ""), sandbox=False
        )
        if answer.denial is not None:
            return Outcome(REJECTED, answer.denial)
        if config.has_rule("deny", "Shell", command):
            return Outcome(DENIED, _BY_RULE)
        allowed = (
            "--force" in self._invocation.args
            or config.unrestricted
            or config.has_rule("allow", "Shell", command)
        )
        if not allowed and self._ask:
            allowed = self._ask(command)
        return self._run_command(step) if allowed else Outcome(REJECTED)

    def _run_command(self, step: Step) -> Outcome:
        """Run a command. One that passes its timeout goes on in the background."""
        command = step["command"]
        ended: queue.SimpleQueue[Outcome] = queue.SimpleQueue()
        without_timeout = step | {"timeout_ms": HARD_TIMEOUT_MS}
        root = self._invocation.root
        shell_file = self._shell_file
        thread = threading.Thread(
            target=lambda: ended.put(perform(without_timeout, root, shell_file=shell_file))
        )
        thread.start()
        self._commands.append(thread)
        try:
            outcome = ended.get(timeout=step["timeout_ms"] / 1000)
        except queue.Empty:
            return Outcome(BACKGROUND, elapsed_ms=step["timeout_ms"])
        self._hooks.fire(
            "afterShellExecution",
            command,
            command=command,
            output=outcome.stdout + outcome.stderr,
            duration=outcome.elapsed_ms,
            sandbox=False,
        )
        return outcome

    def _file(self, call: str, step: Step) -> Outcome:
        kind = step["step"]
        path = step["path"]
        rule_kind = "Read" if kind == "read" else "Write"
        if self._invocation.config.has_rule("deny", rule_kind, path):
            return Outcome(DENIED, _BY_RULE)
        if self._mode_forbids(kind, path):
            return Outcome(READ_ONLY, f"Cannot {kind} non markdown files in {self._read_only_mode} mode")
        outcome = perform(step, self._invocation.root)
        if kind == "read" and not outcome.error:
            answer = self._hooks.fire(
                "beforeReadFile",
                "Read",
                file_path=path,
                content=outcome.before,
                attachments=[],
                tool_use_id=call,
            )
            if answer.denial is not None:
                return Outcome(REJECTED, answer.denial)
        if kind == "edit" and not outcome.error:
            edits = [{"old_string": outcome.before or "", "new_string": outcome.after}]
            self._hooks.fire("afterFileEdit", "Write", file_path=path, edits=edits)
        return outcome

    def _mode_forbids(self, kind: str, path: str) -> bool:
        if kind == "read" or not self._read_only_mode:
            return False
        if self._read_only_mode != "plan":
            return True
        if path.endswith(".md"):
            return False
        return kind != "delete" or self._invocation.options.version >= _PLAN_MODE_STOPS_DELETES

    def _report(self, fields: dict[str, Any], step: Step, outcome: Outcome) -> None:
        """Fire the hook that follows a call."""
        fields = fields | {"duration": outcome.elapsed_ms}
        if outcome.error not in (None, BACKGROUND):
            self._hooks.fire(
                "postToolUseFailure",
                fields["tool_name"],
                **fields,
                error_message=outcome.message or (outcome.stdout + outcome.stderr).strip(),
                failure_type="permission_denied" if outcome.error in (REJECTED, DENIED) else "error",
                is_interrupt=False,
            )
            return
        if step["step"] == "shell":
            output = {"output": outcome.stdout + outcome.stderr, "exitCode": outcome.exit_code}
        elif step["step"] == "read":
            output = {"file_path": step["path"], "content_length": len(outcome.before or "")}
        else:
            output = {"file_path": step["path"], "success": True}
        self._hooks.fire("postToolUse", fields["tool_name"], **fields, tool_output=json.dumps(output))


def _hook_fields(call: str, step: Step) -> dict[str, Any]:
    """Return the fields that all the hook events of one call share."""
    given = {name: step[field] for name, field in _STEP_FIELDS.items() if field in step}
    fields = {"tool_name": _TOOL_NAMES[step["step"]], "tool_input": given, "tool_use_id": call}
    if step["step"] == "shell":
        given |= {"cwd": step.get("cwd", ""), "timeout": step["timeout_ms"]}
        fields["cwd"] = given["cwd"]
    return fields
