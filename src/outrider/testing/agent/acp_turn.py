"""Plays one turn of the script in Cursor's dialect of ACP."""

import json
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from outrider.testing.agent.acp_wire import AcpWire, text_block
from outrider.testing.agent.config import new_id
from outrider.testing.agent.hooks import Hooks
from outrider.testing.agent.invocation import Invocation
from outrider.testing.agent.player import Player
from outrider.testing.agent.print_output import Json
from outrider.testing.agent.sandboxed import reachable
from outrider.testing.agent.toolbox import BACKGROUND, DENIED, READ_ONLY, REJECTED, Toolbox
from outrider.testing.script import Step, Turn, deltas
from outrider.testing.workspace import Outcome

_COMMAND_STEPS = ("shell", "refused", "open_call")
_FILE_STEPS = ("read", "edit", "delete")
_AGENT_TO_CLIENT = "a2c"  # The direction of a row in a recording.
_PERMISSION_OPTIONS = [
    {"optionId": "allow-once", "name": "Allow once", "kind": "allow_once"},
    {"optionId": "allow-always", "name": "Allow always", "kind": "allow_always"},
    {"optionId": "reject-once", "name": "Reject", "kind": "reject_once"},
]
_SKIP = {"optionId": "__ask_question_skip__", "name": "Skip", "kind": "reject_once"}


class _TurnEnded(Exception):
    """The turn was cancelled or has failed, so its other steps are not played."""


class AcpTurn(Player):
    """Turns each step into ACP updates and requests."""

    def __init__(
        self, invocation: Invocation, wire: AcpWire, hooks: Hooks, session: str, mode: str, earlier: list[str]
    ) -> None:
        super().__init__(earlier)
        self.cancelled = False
        self._root = invocation.root
        self._wire = wire
        self._session = session
        read_only_mode = "" if mode == "agent" else mode
        self._toolbox = Toolbox(invocation, hooks, self._may_run, read_only_mode)
        self._thread = threading.local()  # Holds the current call's id, since calls may run in parallel.

    def play(self, turn: Turn) -> None:
        try:
            for step in turn:
                self._step(step)
            self._toolbox.wait(None)
        except _TurnEnded:
            return

    def _update(self, kind: str, /, **fields: Any) -> None:
        if self.cancelled:
            raise _TurnEnded
        self._wire.update(self._session, kind, **fields)

    def _delta(self, text: str) -> None:
        self._update("agent_message_chunk", content=text_block(text))

    def _step(self, step: Step) -> None:
        if carry_out := self._start(step):
            carry_out()
            return
        match step["step"]:
            case "think":
                for text in deltas(step["text"]):
                    self._update("agent_thought_chunk", content=text_block(text))
            case "todos":
                todos = [
                    {"id": str(number), "content": content, "status": status}
                    for number, (content, status) in enumerate(step["items"], 1)
                ]
                self._ask_extension("update_todos", todos=todos, merge=False)
            case "plan":
                self._ask_extension("create_plan", plan=step["markdown"], todos=[])
            case "question":
                self._say(", ".join(self._ask_question(step)) or "(no answer)")
            case "replay":
                self._replay(reachable(step["path"]))
            case "fail":
                self._delta(f"\n\nError: T: {step['message'] or '[internal] the stream was closed'}")
                raise _TurnEnded
            case "usage":
                pass
            case _:
                super()._step(step)

    def _ask_extension(self, name: str, **params: Any) -> Json:
        return self._wire.ask(f"cursor/{name}", {"toolCallId": f"tool_{new_id()}", **params})

    def _ask_permission(self, call: Json, options: list[Json]) -> Any:
        params = {"sessionId": self._session, "toolCall": call | {"status": "pending"}, "options": options}
        return self._wire.ask("session/request_permission", params).get("optionId")

    def _may_run(self, command: str) -> bool:
        call = self._thread.call
        reason = [{"type": "content", "content": text_block("Not on the allowlist")}]
        asked = {"toolCallId": call, "title": f"`{command}`", "kind": "execute", "content": reason}
        return self._ask_permission(asked, _PERMISSION_OPTIONS) in ("allow-once", "allow-always")

    def _ask_question(self, step: Step) -> list[str]:
        """Ask the user, and return the labels of the choices made."""
        labels = {f"option-{number}": label for number, label in enumerate(step["choices"], 1)}
        if step["as_permission"]:
            options = [
                {"optionId": key, "name": label, "kind": "allow_once"} for key, label in labels.items()
            ]
            call = {"toolCallId": f"tool_{new_id()}", "title": step["text"], "kind": "other"}
            chosen = [self._ask_permission(call, [*options, _SKIP])]
        else:
            options = [{"id": key, "label": label} for key, label in labels.items()]
            asked = {"id": "q", "prompt": step["text"], "options": options, "allowMultiple": step["multiple"]}
            answers = self._ask_extension("ask_question", questions=[asked]).get("answers", [])
            chosen = [key for answer in answers for key in answer["selectedOptionIds"]]
        return [labels[key] for key in chosen if key in labels]

    def _start(self, step: Step) -> Callable[[], None] | None:
        kind = step["step"]
        call = f"tool_{new_id()}"

        def update_call(**fields: Any) -> None:
            self._update("tool_call_update", toolCallId=call, **fields)

        if kind in _COMMAND_STEPS:
            announcement = {
                "title": f"`{step['command']}`",
                "kind": "execute",
                "rawInput": {key: step[key] for key in ("command", "cwd") if key in step},
            }
            self._update("tool_call", toolCallId=call, status="pending", **announcement)
        elif kind in _FILE_STEPS:
            path = os.path.normpath(self._root / step["path"])
            step = step | {"path": path}
            announcement = {"title": f"{kind.title()} File", "kind": kind, "rawInput": {}}
            self._update("tool_call", toolCallId=call, status="pending", **announcement)
            update_call(title=f"{kind.title()} `{path}`", rawInput={"path": path}, locations=[{"path": path}])
        else:
            return None
        update_call(status="in_progress")

        def carry_out() -> None:
            self._thread.call = call
            if kind != "open_call":
                outcome = Outcome(REJECTED) if kind == "refused" else self._toolbox.use(call, step)
                update_call(status="completed", **_result(step, outcome))

        return carry_out

    def _replay(self, path: str) -> None:
        """Send the updates and requests of a recording, moved to this folder. Nothing in it is carried out."""
        escaped_root = json.dumps(str(self._root))[1:-1]
        text = Path(path).read_text(encoding="utf-8").replace("/workspace", escaped_root)
        for row in map(json.loads, filter(None, text.split("\n"))):
            if row.get("dir", _AGENT_TO_CLIENT) != _AGENT_TO_CLIENT:
                continue
            message = row.get("msg", row)
            if "method" in message and "id" in message:
                self._wire.ask(message["method"], message["params"])
            elif "method" in message:
                self._wire.send(
                    method=message["method"], params=message["params"] | {"sessionId": self._session}
                )


def _result(step: Step, outcome: Outcome) -> Json:
    """Describe how a call ended.

    A refused call completes like any other, with no output. No recording shows a delete, or an error.
    """
    if outcome.error in (REJECTED, DENIED, READ_ONLY):
        return {}
    if step["step"] == "shell":
        code = {} if outcome.error == BACKGROUND else {"exitCode": outcome.exit_code}
        return {"rawOutput": code | {"stdout": outcome.stdout, "stderr": outcome.stderr or outcome.message}}
    if outcome.error:
        return {"rawOutput": {"error": outcome.message}}
    if step["step"] == "read":
        return {"rawOutput": {"content": outcome.before}}
    if step["step"] == "delete":
        return {}
    before = outcome.before
    after = outcome.after
    if before is None:  # For a new file, Cursor sends the remains of a diff's header.
        before = "-- /dev/null"
        after = f"++ b/{step['path']}\n{after}"
    return {"content": [{"type": "diff", "path": step["path"], "oldText": before, "newText": after}]}
