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
from outrider.testing.agent.acp_wire import (
    AUTHENTICATION_REQUIRED,
    METHOD_NOT_FOUND,
    AcpWire,
    Refusal,
    invalid,
    text_block,
)
from outrider.testing.agent.call_log import masker, this_call
from outrider.testing.agent.config import Config, new_id
from outrider.testing.agent.failures import Failed, failed
from outrider.testing.agent.hooks import Hooks
from outrider.testing.agent.invocation import STDERR, Invocation, wait_forever, write
from outrider.testing.agent.print_mode import choose_model, leave_child
from outrider.testing.agent.print_output import Json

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
    invocation.options = invocation.state.options(for_run=True)
    options = invocation.options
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
    wait_forever()  # Cursor does not exit when its stdin closes.


def _crash(thread: threading.ExceptHookArgs) -> NoReturn:
    """End the whole process when a turn's thread fails."""
    error = thread.exc_value
    text = error.failure.text if isinstance(error, Failed) else repr(error)
    write(STDERR, text + "\n")
    os._exit(1)


class _Server:
    """Answers the requests of one ACP client."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._wire = AcpWire(invocation)
        self._mask = masker(())
        self._modes: dict[str, str] = {}  # The mode of each open session.
        self._live: dict[str, tuple[AcpTurn, object]] = {}  # Each playing turn, and its request's id.

    def receive(self, message: Json) -> None:
        method = message.get("method")
        params = message.get("params", {})
        if method == "session/prompt":
            for block in params.get("prompt", ()):
                if "text" in block:
                    block["text"] = self._invocation.set_limits_aside(block["text"])
        self._invocation.state.append("received", self._mask(json.dumps(message)))
        try:
            if method is None:
                self._wire.answered(message)
            elif method == "session/cancel":
                if not self._invocation.options.ignore_cancel:
                    self._end_turn(params["sessionId"], "cancelled")
            elif method == "session/prompt":
                self._prompt(message["id"], self._session_of(params), params["prompt"])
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
                self._enter_folder(params).chat(session, acp=True).add()
                return {"sessionId": session, **self._open_session(session)}
            case "session/load":
                return self._load(params["sessionId"], self._enter_folder(params))
            case "session/set_mode":
                return self._set(self._session_of(params), "mode", params["modeId"])
            case "session/set_model":
                return self._set(self._session_of(params), "model", params["modelId"])
            case "session/set_config_option":
                self._set(self._session_of(params), params["configId"], params["value"])
                return {"configOptions": self._open_session(params["sessionId"])["configOptions"]}
        raise Refusal(METHOD_NOT_FOUND, "Method not found", method)

    def _enter_folder(self, params: Json) -> Config:
        """Check the sign-in, and move to the folder that the request names."""
        invocation = self._invocation
        try:
            invocation.require_sign_in()
        except Failed as error:
            raise Refusal(AUTHENTICATION_REQUIRED, "Authentication required", error.failure.text) from None
        root = Path(params["cwd"])
        if root != invocation.root:
            invocation.root = root
            invocation.config = Config(root)
            invocation.config.load_project()
        return invocation.config

    def _session_of(self, params: Json) -> str:
        session = str(params["sessionId"])
        if session not in self._modes:
            raise invalid(f'Session "{session}" not found')
        return session

    def _load(self, session: str, config: Config) -> Json:
        chat = config.chat(session, acp=True)
        if not chat.exists():
            raise invalid(f'Session "{session}" not found')
        for prompt in chat.add():
            self._wire.update(session, "user_message_chunk", content=text_block(prompt))
            self._wire.update(session, "agent_message_chunk", content=text_block("(An earlier reply.)"))
        return self._open_session(session)

    def _open_session(self, session: str) -> Json:
        """Open the session if it is not open yet, and describe its modes and models."""
        mode = self._modes.setdefault(session, "agent")
        model = _advertised(self._invocation.model)
        models = {_advertised(key): name for key, name in self._invocation.models.items()}
        modes = {key: key.title() for key in _MODES}
        return {
            "modes": {
                "currentModeId": mode,
                "availableModes": [{"id": key, "name": name} for key, name in modes.items()],
            },
            "models": {
                "currentModelId": model,
                "availableModels": [{"modelId": key, "name": name} for key, name in models.items()],
            },
            "configOptions": [_config_option("mode", mode, modes), _config_option("model", model, models)],
        }

    def _set(self, session: str, option: str, value: str) -> Json:
        choices = _MODES if option == "mode" else map(_advertised, self._invocation.models)
        if value not in choices:
            raise invalid(f"Invalid {option}: {value}")
        if option == "mode":
            self._modes[session] = value
            self._wire.update(session, "current_mode_update", currentModeId=value)
        return {}

    def _prompt(self, request: object, session: str, blocks: list[Json]) -> None:
        invocation = self._invocation
        text = "".join(block.get("text", "") for block in blocks)
        invocation.log(this_call(invocation.call.argv, "", text))
        if invocation.options.failure:
            first_line = failed(invocation.options.failure).failure.text.partition("\n")[0]
            self._wire.update(session, "agent_message_chunk", content=text_block(f"\n\nError: {first_line}"))
            self._wire.send(id=request, result={"stopReason": "end_turn"})
            return
        earlier = invocation.config.chat(session, acp=True).add(text)
        hooks = Hooks(invocation, session)
        steps = invocation.state.next_turn()
        turn = AcpTurn(invocation, self._wire, hooks, session, self._modes[session], earlier)
        self._live[session] = turn, request

        def play() -> None:
            with hooks.session():
                turn.play(steps)
            if not turn.cancelled:
                self._end_turn(session, "end_turn")

        threading.Thread(target=play, daemon=True).start()

    def _end_turn(self, session: str, reason: str) -> None:
        with suppress(KeyError):
            turn, request = self._live.pop(session)
            turn.cancelled = True
            self._wire.send(id=request, result={"stopReason": reason})


def _advertised(model: str) -> str:
    """Return a model's id as ACP lists it, with its parameters in brackets."""
    if model == "auto":
        return "default[]"
    return model if "[" in model else f"{model}[]"


def _config_option(name: str, current: str, choices: dict[str, str]) -> Json:
    return {
        "id": name,
        "name": name.title(),
        "category": name,
        "type": "select",
        "currentValue": current,
        "options": [{"value": value, "name": label} for value, label in choices.items()],
    }
