"""Cursor's hook dialect: it turns payloads into entries, and verdicts into the answers that Cursor reads."""

from __future__ import annotations

import json
import re

from outrider.guard import hook_events
from outrider.guard.cursor import payloads, permission_mode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from outrider.guard.entry import Entry
    from outrider.guard.hook_dialect import HookPayload
    from outrider.guard.hook_events import HookInput
    from outrider.guard.shell.working_folder import Route
    from outrider.host.paths import Home

_ASKS_SINCE = (3, 21)  # The first app seen to honour `ask`. Some before it ran the command unasked.


class CursorDialect:
    """Implements `HookDialect`, which describes each method."""

    event_kinds = payloads.EVENT_KINDS

    def decode(self, data: bytes) -> dict[str, object]:
        return payloads.decode(data)

    def read(self, fields: Mapping[str, Any]) -> HookPayload:
        return payloads.CursorPayload(fields)

    def entry(
        self,
        hook: HookInput,
        payload: bytes | dict[str, object],
        *,
        user_home: str,
        tree: str,
        start: str,
        route: Route | None,
    ) -> Entry:
        if tree and isinstance(payload, dict):
            payload = payload | {"workspace_roots": [tree]}
        workspace = hook.env.get("CURSOR_PROJECT_DIR", "")
        return payloads.from_hook(
            payload, hook.event, workspace=workspace, user_home=user_home, start=start, route=route
        )

    def without_read_content(self, entry: Entry, fields: dict[str, object]) -> dict[str, object]:
        if entry.tool == "Read" or "Read" in entry.event:
            return {key: value for key, value in fields.items() if key != "content"}
        return fields

    def permission_mode(self, hook: HookInput, payload: HookPayload) -> str:
        surface = payload.surface()
        if surface == "app":
            return permission_mode.of_app(hook.user_home, hook.env)
        if surface == "cli":
            return permission_mode.of_cli(hook.user_home, hook.env, hook.parent_pid)
        return ""

    def deferred_answer(self, home: Home, entry: Entry, payload: HookPayload) -> str:
        if entry.permission_mode != permission_mode.ALLOWLIST or not _honours_ask(payload.version()):
            return ""
        if entry.event == "beforeShellExecution":
            return hook_events.ASK
        from outrider.guard.cursor.hooks_file import HooksFile
        from outrider.guard.policy import repository_top

        # Hooks that 0.2.0 installed see a command at preToolUse too, where Cursor cannot ask.
        folders = (entry.user_home, *map(repository_top, entry.roots[:1]))
        has_shell_gate = any(HooksFile(home, folder).guards() for folder in folders)
        return hook_events.ALLOW if has_shell_gate else ""

    def gate_answer(self, permission: str, message: str) -> bytes:
        answer = {"permission": permission}
        if message:
            # Cursor gives the model only `user_message`.
            answer |= {"user_message": message, "agent_message": message}
        return json.dumps(answer).encode()

    def event_answer(self, event: str, refusal: str) -> bytes:
        if event != "beforeSubmitPrompt":
            return b"{}"
        answer = {"continue": False, "user_message": refusal} if refusal else {"continue": True}
        return json.dumps(answer).encode()


def _honours_ask(version: str) -> bool:
    numbers = re.match(r"(\d{1,3})\.(\d{1,3})", version, re.ASCII)
    return numbers is not None and tuple(map(int, numbers.groups())) >= _ASKS_SINCE
