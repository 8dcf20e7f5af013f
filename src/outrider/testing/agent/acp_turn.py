"""One turn of the script in Cursor's dialect of ACP."""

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
from outrider.testing.agent.toolbox import BACKGROUND, DENIED, READ_ONLY, REJECTED, Toolbox
from outrider.testing.agent.wire import Json
from outrider.testing.script import Step, Turn, deltas
from outrider.testing.workspace import Outcome

_COMMANDS = ("shell", "refused", "open_call")
_FILES = ("read", "edit", "delete")
_OPTIONS = [
    {"optionId": "allow-once", "name": "Allow once", "kind": "allow_once"},
    {"optionId": "allow-always", "name": "Allow always", "kind": "allow_always"},
    {"optionId": "reject-once", "name": "Reject", "kind": "reject_once"},
]
_SKIP = {"optionId": "__ask_question_skip__", "name": "Skip", "kind": "reject_once"}


class Over(Exception):
    """The turn goes no further."""


class AcpTurn(Player):
    def __init__(
        self, invocation: Invocation, wire: AcpWire, hooks: Hooks, session: str, mode: str, earlier: list[str]
    ) -> None:
        super().__init__(earlier)
        self.cancelled = False
        self._root = invocation.root
        self._wire = wire
        self._session = session
        self._toolbox = Toolbox(invocation, hooks, self._may_run, "" if mode == "agent" else mode)
        self._thread = threading.local()  # Parallel calls each have their own.

    def play(self, turn: Turn) -> None:
        try:
            for step in turn:
                self._step(step)
            self._toolbox.wait(None)
        except Over:
            return

    def _update(self, kind: str, /, **fields: Any) -> None:
        if self.cancelled:
            raise Over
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
                self._extension("update_todos", todos=todos, merge=False)
            case "plan":
                self._extension("create_plan", plan=step["markdown"], todos=[])
            case "question":
                self._say(", ".join(self._question(step)) or "(no answer)")
            case "replay":
                self._replay(step["path"])
            case "fail":
                self._delta(f"\n\nError: T: {step['message'] or '[internal] the stream was closed'}")
                raise Over
            case "usage":
                pass
            case _:
                super()._step(step)

    def _extension(self, name: str, **params: Any) -> Json:
        return self._wire.ask(f"cursor/{name}", {"toolCallId": f"tool_{new_id()}", **params})

    def _permission(self, call: Json, options: list[Json]) -> Any:
        params = {"sessionId": self._session, "toolCall": call | {"status": "pending"}, "options": options}
        return self._wire.ask("session/request_permission", params).get("optionId")

    def _may_run(self, command: str) -> bool:
        call = self._thread.call
        why = [{"type": "content", "content": text_block("Not on the allowlist")}]
        asked = {"toolCallId": call, "title": f"`{command}`", "kind": "execute", "content": why}
        return self._permission(asked, _OPTIONS) in ("allow-once", "allow-always")

    def _question(self, step: Step) -> list[str]:
        labels = {f"option-{number}": label for number, label in enumerate(step["choices"], 1)}
        if step["as_permission"]:
            options = [
                {"optionId": key, "name": label, "kind": "allow_once"} for key, label in labels.items()
            ]
            call = {"toolCallId": f"tool_{new_id()}", "title": step["text"], "kind": "other"}
            chosen = [self._permission(call, [*options, _SKIP])]
        else:
            options = [{"id": key, "label": label} for key, label in labels.items()]
            asked = {"id": "q", "prompt": step["text"], "options": options, "allowMultiple": step["multiple"]}
            answers = self._extension("ask_question", questions=[asked]).get("answers", [])
            chosen = [key for answer in answers for key in answer["selectedOptionIds"]]
        return [labels[key] for key in chosen if key in labels]

    def _start(self, step: Step) -> Callable[[], None] | None:
        kind, call = step["step"], f"tool_{new_id()}"

        def tell(**fields: Any) -> None:
            self._update("tool_call_update", toolCallId=call, **fields)

        if kind in _COMMANDS:
            begun = {
                "title": f"`{step['command']}`",
                "kind": "execute",
                "rawInput": {key: step[key] for key in ("command", "cwd") if key in step},
            }
            self._update("tool_call", toolCallId=call, status="pending", **begun)
        elif kind in _FILES:
            path = os.path.normpath(self._root / step["path"])
            step = step | {"path": path}
            begun = {"title": f"{kind.title()} File", "kind": kind, "rawInput": {}}
            self._update("tool_call", toolCallId=call, status="pending", **begun)
            tell(title=f"{kind.title()} `{path}`", rawInput={"path": path}, locations=[{"path": path}])
        else:
            return None
        tell(status="in_progress")

        def carry_out() -> None:
            self._thread.call = call
            if kind != "open_call":
                outcome = Outcome(REJECTED) if kind == "refused" else self._toolbox.use(call, step)
                tell(status="completed", **_result(step, outcome))

        return carry_out

    def _replay(self, path: str) -> None:
        """The updates and requests of a recording, moved to this folder. Nothing in it is carried out."""
        text = Path(path).read_text(encoding="utf-8").replace("/workspace", json.dumps(str(self._root))[1:-1])
        for row in map(json.loads, filter(None, text.split("\n"))):
            message = row.get("msg", row) if row.get("dir", "a2c") == "a2c" else {}
            if "method" in message and "id" in message:
                self._wire.ask(message["method"], message["params"])
            elif "method" in message:
                self._wire.send(
                    method=message["method"], params=message["params"] | {"sessionId": self._session}
                )


def _result(step: Step, outcome: Outcome) -> Json:
    """A refused call completes like any other, with no output. No recording shows a delete, or an error."""
    if outcome.error in (REJECTED, DENIED, READ_ONLY):
        return {}
    if step["step"] == "shell":
        code = {} if outcome.error == BACKGROUND else {"exitCode": outcome.exit_code}
        return {"rawOutput": code | {"stdout": outcome.stdout, "stderr": outcome.stderr or outcome.message}}
    if outcome.error:
        return {"rawOutput": {"error": outcome.message}}
    if step["step"] != "edit":
        return {"rawOutput": {"content": outcome.before}} if step["step"] == "read" else {}
    before, after = outcome.before, outcome.after
    if before is None:
        before, after = "-- /dev/null", f"++ b/{step['path']}\n{after}"
    return {"content": [{"type": "diff", "path": step["path"], "oldText": before, "newText": after}]}
