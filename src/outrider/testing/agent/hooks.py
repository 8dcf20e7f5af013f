"""Runs hooks as Cursor's CLI does in print mode.

Only a deny stops a call. What the CLI makes of `ask` with nobody to ask is unknown, so it is taken in the
way that is worst for a guard: the call runs. Prompt, reply and stop hooks never fire.
"""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from outrider.testing.agent.hooks_file import GATES, Hook, discover, strict_json
from outrider.testing.agent.invocation import EMAIL, STDERR, Invocation, write
from outrider.testing.workspace import kill_group

Reply = dict[str, Any]
_CONTEXT_CHARS = 10_000
_LONG_TIMEOUT_S = 3600
_DENYING_EXIT_CODE = 2
_CLAUDE_FIELDS = {"permissionDecision": "permission", "permissionDecisionReason": "user_message"}
_FIELD_TYPES = {"user_message": str, "agent_message": str, "additional_context": str, "updated_input": dict}


class Answer(NamedTuple):
    """The replies of all the hooks of one event, merged."""

    denial: str | None
    updated_input: dict[str, Any]


class Hooks:
    """The hooks of one chat."""

    def __init__(self, invocation: Invocation, chat: str) -> None:
        root = str(invocation.root)
        version = invocation.options.version
        self._hooks = [] if invocation.options.ignore_hooks else discover(invocation.root, Path.home())
        for hook in self._hooks:
            if hook.timeout_s > _LONG_TIMEOUT_S:
                write(STDERR, f"Warning: a {hook.event} hook has a very long timeout ({hook.timeout_s} s).\n")
        self.chat = chat
        self._common = {
            "conversation_id": chat,
            "generation_id": chat,
            "model": "default" if invocation.model == "auto" else invocation.model,
            "session_id": chat,
            "cursor_version": version,
            "workspace_roots": [root],
            "user_email": EMAIL,
            "transcript_path": None,
        }
        self._env = os.environ | {
            "CURSOR_PROJECT_DIR": root,
            "CLAUDE_PROJECT_DIR": root,
            "CURSOR_VERSION": version,
            "CURSOR_USER_EMAIL": EMAIL,
        }

    @contextmanager
    def session(self) -> Iterator[None]:
        """Fire sessionStart and sessionEnd around a block. The first may set variables for later hooks."""
        started = time.monotonic()
        status = "error"
        for reply in self._replies("sessionStart", None, {"is_background_agent": False}):
            env = reply.get("env")
            if isinstance(env, dict):
                self._env |= {name: value for name, value in env.items() if isinstance(value, str)}
        try:
            yield
            status = "completed"
        finally:
            elapsed_ms = round((time.monotonic() - started) * 1000)
            self.fire(
                "sessionEnd",
                None,
                reason=status,
                final_status=status,
                duration_ms=elapsed_ms,
                is_background_agent=False,
            )

    def fire(self, event: str, subject: str | None, /, **fields: Any) -> Answer:
        """Run the event's hooks whose matcher finds `subject`, all at once, and wait for them."""
        replies = self._replies(event, subject, fields)
        if event not in GATES:
            return Answer(None, {})
        if any(reply.get("permission") == "deny" for reply in replies):
            messages = [reply["user_message"] for reply in replies if reply.get("user_message")]
            reason = "\n\n---\n\n".join(messages) or "A hook blocked this call."
            return Answer(f"{reason}\n\nDo not suggest ways around this block.", {})
        for reply in replies:
            if "updated_input" in reply:
                return Answer(None, reply["updated_input"])
        return Answer(None, {})

    def _replies(self, event: str, subject: str | None, fields: dict[str, Any]) -> list[Reply]:
        hooks = [hook for hook in self._hooks if hook.event == event]
        if subject is not None:
            hooks = [hook for hook in hooks if hook.matcher.search(subject)]
        if not hooks:
            return []
        from concurrent.futures import ThreadPoolExecutor  # Slow to import, and most runs have no hooks.

        payload = json.dumps(self._common | fields | {"hook_event_name": event}, ensure_ascii=False)
        line = payload.encode(errors="backslashreplace") + b"\n"
        with ThreadPoolExecutor(len(hooks)) as pool:
            return list(pool.map(lambda hook: _run(hook, line, self._env), hooks))


def _run(hook: Hook, line: bytes, env: dict[str, str]) -> Reply:
    try:
        process = subprocess.Popen(
            [env.get("SHELL") or "/bin/sh", "-lc", hook.command],
            cwd=hook.cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            process_group=0,
        )
    except (OSError, ValueError):
        return _reply_of_broken_hook(hook, "could not be started")
    with process:
        try:
            # This waits for the pipes to close, so a child that holds them costs the hook its answer.
            output = process.communicate(line, hook.timeout_s)
        except subprocess.TimeoutExpired:
            kill_group(process.pid)
            return _reply_of_broken_hook(hook, "timed out")
    stdout, stderr = (data.decode(errors="replace").strip() for data in output)
    if process.returncode == _DENYING_EXIT_CODE:
        return _deny(stdout or stderr)
    if process.returncode:
        return _reply_of_broken_hook(hook, f"exited with code {process.returncode}")
    return _parse_reply(hook, stdout) if stdout else _reply_of_broken_hook(hook, "gave no answer")


def _parse_reply(hook: Hook, stdout: str) -> Reply:
    reply = _last_object(stdout)
    if reply is None:
        return _deny("A hook's answer is not JSON.")
    if hook.event == "preToolUse":
        reply = _from_claudes_format(reply.get("hookSpecificOutput")) | reply
    permissions = ("allow", "deny") if hook.event == "beforeReadFile" else ("allow", "deny", "ask")
    is_well_typed = all(isinstance(reply[name], kind) for name, kind in _FIELD_TYPES.items() if name in reply)
    if not is_well_typed or reply.get("permission", "allow") not in permissions:
        return _deny("A hook's answer is not valid.")
    if (
        hook.event == "preToolUse"
        and hook.fail_closed
        and len(reply.get("additional_context", "")) > _CONTEXT_CHARS
    ):
        return _deny("A hook's additional_context is too long.")
    return reply


def _from_claudes_format(output: object) -> Reply:
    """Cursor also takes the answer of a hook that was written for Claude Code."""
    if not isinstance(output, dict):
        return {}
    return {field: output[name] for name, field in _CLAUDE_FIELDS.items() if name in output}


def _last_object(text: str) -> Reply | None:
    """Return the JSON object that ends `text`, whatever comes before it."""
    start = text.find("{") if text.endswith("}") else -1
    while start >= 0:
        try:
            reply: Reply = strict_json(text[start:])
        except ValueError:
            start = text.find("{", start + 1)
        else:
            return reply
    return None


def _reply_of_broken_hook(hook: Hook, how: str) -> Reply:
    return _deny(f"A fail-closed hook {how}.") if hook.fail_closed else {}


def _deny(message: str) -> Reply:
    return {"permission": "deny", "user_message": message}
