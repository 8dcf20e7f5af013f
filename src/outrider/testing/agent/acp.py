"""`cursor-agent acp`: reads requests on stdin, and plays each turn in a thread so that it can be cancelled."""

import json
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from outrider.testing.agent.acp_turn import AcpTurn
from outrider.testing.agent.acp_wire import AcpWire, Refusal, invalid, text_block
from outrider.testing.agent.config import Config, new_id
from outrider.testing.agent.failures import Failed, failed
from outrider.testing.agent.headless import choose_model, leave_child
from outrider.testing.agent.hooks import Hooks
from outrider.testing.agent.invocation import Invocation, stay, write
from outrider.testing.agent.record import masker, this_call
from outrider.testing.agent.wire import Json

_MODES = ("agent", "plan", "ask")
_GREETING = {
    "protocolVersion": 1,
    "agentCapabilities": {
        "loadSession": True,
        "mcpCapabilities": {"http": True, "sse": True},
        "promptCapabilities": {"audio": False, "embeddedContext": False, "image": True},
        "sessionCapabilities": {"list": {}},
    },
    "authMethods": [
        {"id": "cursor_login", "name": "Cursor Login", "description": "Run 'agent login' first."}
    ],
}


def run(invocation: Invocation) -> NoReturn:
    options = invocation.options = invocation.state.options(for_run=True)
    if options.ignore_term:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if options.leave_child:
        leave_child(invocation)
    invocation.config.load_project()
    choose_model(invocation)
    if options.failure and not failed(options.failure).failure.after_init:
        raise failed(options.failure)
    threading.excepthook = _crash
    server = _Server(invocation)
    for line in sys.stdin.buffer:
        server.receive(json.loads(line))
    stay()  # As Cursor does.


def _crash(thread: threading.ExceptHookArgs) -> NoReturn:
    error = thread.exc_value
    write(2, (error.failure.text if isinstance(error, Failed) else repr(error)) + "\n")
    os._exit(1)


class _Server:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._wire = AcpWire(invocation)
        self._mask = masker(())
        self._modes: dict[str, str] = {}  # Of each open session.
        self._live: dict[str, tuple[AcpTurn, object]] = {}

    def receive(self, message: Json) -> None:
        self._invocation.state.append("received", self._mask(json.dumps(message)))
        method, params = message.get("method"), message.get("params", {})
        try:
            if method is None:
                self._wire.answered(message)
            elif method == "session/cancel":
                if not self._invocation.options.ignore_cancel:
                    self._end(params["sessionId"], "cancelled")
            elif method == "session/prompt":
                self._prompt(message["id"], self._known(params), params["prompt"])
            elif "id" in message:
                self._wire.send(id=message["id"], result=self._result(method, params))
        except Refusal as refusal:
            self._wire.send(id=message["id"], error=refusal.error)

    def _result(self, method: str, params: Json) -> Json:
        match method:
            case "initialize":
                return _GREETING
            case "authenticate":
                if not self._invocation.login_works:
                    raise invalid("Could not open a browser.")
                return {}
            case "session/new":
                session = new_id()
                self._enter(params).chat(session, acp=True).add()
                return {"sessionId": session, **self._open(session)}
            case "session/load":
                return self._load(params["sessionId"], self._enter(params))
            case "session/set_mode":
                return self._set(self._known(params), "mode", params["modeId"])
            case "session/set_model":
                return self._set(self._known(params), "model", params["modelId"])
            case "session/set_config_option":
                self._set(self._known(params), params["configId"], params["value"])
                return {"configOptions": self._open(params["sessionId"])["configOptions"]}
        raise Refusal(-32601, "Method not found", method)

    def _enter(self, params: Json) -> Config:
        invocation = self._invocation
        try:
            invocation.require_sign_in()
        except Failed as error:
            raise Refusal(-32000, "Authentication required", error.failure.text) from None
        if (root := Path(params["cwd"])) != invocation.root:
            invocation.root, invocation.config = root, Config(root)
            invocation.config.load_project()
        return invocation.config

    def _known(self, params: Json) -> str:
        if (session := str(params["sessionId"])) not in self._modes:
            raise invalid(f'Session "{session}" not found')
        return session

    def _load(self, session: str, config: Config) -> Json:
        chat = config.chat(session, acp=True)
        if not chat.exists():
            raise invalid(f'Session "{session}" not found')
        for prompt in chat.add():
            self._wire.update(session, "user_message_chunk", content=text_block(prompt))
            self._wire.update(session, "agent_message_chunk", content=text_block("(An earlier reply.)"))
        return self._open(session)

    def _open(self, session: str) -> Json:
        mode, model = self._modes.setdefault(session, "agent"), _advertised(self._invocation.model)
        models = {_advertised(key): name for key, name in self._invocation.models.items()}
        selects = ("mode", mode, {key: key.title() for key in _MODES}), ("model", model, models)
        return {
            "modes": {
                "currentModeId": mode,
                "availableModes": [{"id": key, "name": key.title()} for key in _MODES],
            },
            "models": {
                "currentModelId": model,
                "availableModels": [{"modelId": key, "name": name} for key, name in models.items()],
            },
            "configOptions": [
                {
                    "id": noun,
                    "name": noun.title(),
                    "category": noun,
                    "type": "select",
                    "currentValue": current,
                }
                | {"options": [{"value": key, "name": name} for key, name in names.items()]}
                for noun, current, names in selects
            ],
        }

    def _set(self, session: str, noun: str, value: str) -> Json:
        if value not in (_MODES if noun == "mode" else map(_advertised, self._invocation.models)):
            raise invalid(f"Invalid {noun}: {value}")
        if noun == "mode":
            self._modes[session] = value
            self._wire.update(session, "current_mode_update", currentModeId=value)
        return {}

    def _prompt(self, request: object, session: str, blocks: list[Json]) -> None:
        invocation = self._invocation
        text = "".join(block.get("text", "") for block in blocks)
        invocation.state.append("calls", this_call(invocation.call.argv, "", text))
        if invocation.options.failure:
            said = failed(invocation.options.failure).failure.text.partition("\n")[0]
            self._wire.update(session, "agent_message_chunk", content=text_block(f"\n\nError: {said}"))
            self._wire.send(id=request, result={"stopReason": "end_turn"})
            return
        earlier = invocation.config.chat(session, acp=True).add(text)
        hooks, steps = Hooks(invocation, session), invocation.state.next_turn()
        turn = AcpTurn(invocation, self._wire, hooks, session, self._modes[session], earlier)
        self._live[session] = turn, request

        def play() -> None:
            with hooks.session():
                turn.play(steps)
            if not turn.cancelled:
                self._end(session, "end_turn")

        threading.Thread(target=play, daemon=True).start()

    def _end(self, session: str, reason: str) -> None:
        with suppress(KeyError):
            turn, request = self._live.pop(session)
            turn.cancelled = True
            self._wire.send(id=request, result={"stopReason": reason})


def _advertised(model: str) -> str:
    return "default[]" if model == "auto" else model if "[" in model else f"{model}[]"
