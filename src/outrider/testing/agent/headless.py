"""Print mode: the checks that can refuse a run, then one turn of the script."""

import re
import subprocess
import sys
from collections.abc import Callable

from outrider.testing.agent import hiding
from outrider.testing.agent.config import new_id
from outrider.testing.agent.failures import UNEXPECTED, Failed, Failure, failed
from outrider.testing.agent.hooks import Hooks
from outrider.testing.agent.invocation import Invocation, stay
from outrider.testing.agent.player import Player
from outrider.testing.agent.replay import copy, replay
from outrider.testing.agent.tool_calls import TOOL_OF_STEP, ToolCalls
from outrider.testing.agent.tool_names import allowed_tools
from outrider.testing.agent.toolbox import Toolbox
from outrider.testing.agent.wire import Wire
from outrider.testing.script import Step, Turn, deltas

_UUID = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"


def run(invocation: Invocation) -> None:
    options = invocation.options
    if options.leave_child:
        leave_child(invocation)
    allowed = allowed_tools(invocation)
    wire = Wire(invocation, _chat(invocation))
    _admit(invocation, wire)
    earlier = invocation.config.chat(wire.chat).add(invocation.call.prompt or "")
    turn = invocation.state.next_turn()
    hooks = Hooks(invocation, wire.chat)
    mode = "plan" if "--plan" in invocation.args else invocation.args.get("--mode")
    with hooks.session():
        _Player(invocation, wire, Toolbox(invocation, hooks, mode=mode), allowed, earlier).play(turn)
    if options.never_exit:
        stay()


def leave_child(invocation: Invocation) -> None:
    child = subprocess.Popen(
        [sys.executable, "-IS", hiding.__file__, "worker-server"],
        stdin=subprocess.DEVNULL,
        start_new_session=invocation.options.leave_child == "session",
    )
    invocation.state.append("children", child.pid)


def _chat(invocation: Invocation) -> str:
    args, config = invocation.args, invocation.config
    if "--resume" in args and "--new-session-id" in args:
        raise Failed(Failure("Error: --new-session-id cannot be used with --resume."))
    if "--resume" in args and not args.get("--resume"):
        stay()  # The picker waits for a terminal.
    newest = config.newest_chat() if "--continue" in args else None
    chat = args.get("--resume") or args.get("--new-session-id") or newest or new_id()
    if not re.fullmatch(_UUID, chat):
        raise failed("bad_chat_id")
    if "--new-session-id" in args and config.chat(chat).exists():
        raise failed("session_in_use", chat)
    return chat


def _admit(invocation: Invocation, wire: Wire) -> None:
    args, config = invocation.args, invocation.config
    if "--stream-partial-output" in args and args.get("--output-format") != "stream-json":
        raise Failed(Failure("Error: --stream-partial-output needs --output-format stream-json."))
    config.load_project()
    invocation.require_sign_in()
    # --force should pass this gate too, but was seen not to.
    if "--trust" in args:
        config.trust()
    elif not config.trusted:
        raise failed("untrusted", str(invocation.root))
    choose_model(invocation)
    if not invocation.prompt.strip():
        raise Failed(Failure("Error: No prompt was given for print mode."))
    if "--system-prompt" in args:
        _give_up(wire, failed("invalid_argument", "unknown option '--system-prompt'"))
    if invocation.options.failure:
        _give_up(wire, failed(invocation.options.failure))


def choose_model(invocation: Invocation) -> None:
    if model := invocation.args.get("--model"):
        if invocation.options.models is not None and model not in invocation.models:
            raise failed("bad_model", model, ", ".join(invocation.models))
        invocation.config.save_model(model, invocation.model_name)


def _give_up(wire: Wire, error: Failed) -> None:
    if error.failure.after_init:
        wire.open()
    for attempt in range(error.failure.retries):
        wire.retry(attempt + 1)
    raise error


class _Player(Player):
    def __init__(
        self, invocation: Invocation, wire: Wire, toolbox: Toolbox, allowed: set[str], earlier: list[str]
    ) -> None:
        super().__init__(earlier)
        self._invocation = invocation
        self._wire = wire
        self._toolbox = toolbox
        self._calls = ToolCalls(wire, toolbox, invocation.root)
        self._allowed = allowed

    def play(self, turn: Turn) -> None:
        wire, args = self._wire, self._invocation.args
        for step in turn:
            if step["step"] != "replay":
                wire.open()
            self._step(step)
        if wire.finished:
            return
        wire.open()
        limit = args.get("--background-shell-timeout")
        if "--single-turn" not in args and not self._toolbox.wait(float(limit) if limit else None):
            wire.event("system", "background_shell_timeout")
        wire.result()

    def _delta(self, text: str) -> None:
        self._wire.delta(text)

    def _start(self, step: Step) -> Callable[[], None] | None:
        return self._calls.start(step) if TOOL_OF_STEP.get(step["step"]) in self._allowed else None

    def _step(self, step: Step) -> None:
        wire = self._wire
        match step["step"]:
            case _ if carry_out := self._start(step):
                carry_out()
                wire.model_calls += 1
            case "parallel":
                self._parallel(step["steps"])
                wire.model_calls += 1
            case "plan":
                self._say(step["markdown"])
            case "think":
                for text in deltas(step["text"]):
                    wire.event("thinking", "delta", text=text)
                wire.event("thinking", "completed")
            case "usage":
                wire.usage |= {
                    "inputTokens": step["input"],
                    "outputTokens": step["output"],
                    "cacheReadTokens": 0,
                }
            case "replay" if self._invocation.options.verbatim:
                copy(step["path"], wire)
            case "replay":
                replay(step["path"], wire, self._invocation.root)
            case "fail":
                raise Failed(Failure(step["message"] or UNEXPECTED))
            case kind if kind != "question" and kind not in TOOL_OF_STEP:
                super()._step(step)
