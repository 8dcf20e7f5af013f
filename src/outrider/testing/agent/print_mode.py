"""Runs print mode: the checks that can refuse a run, then one turn of the script."""

import re
import subprocess
import sys
from collections.abc import Callable

from outrider.testing.agent import hidden_environment
from outrider.testing.agent.config import new_id
from outrider.testing.agent.failures import UNEXPECTED, Failed, Failure, failed
from outrider.testing.agent.hooks import Hooks
from outrider.testing.agent.invocation import Invocation, wait_forever
from outrider.testing.agent.player import Player
from outrider.testing.agent.print_output import PrintOutput
from outrider.testing.agent.replay import copy, replay
from outrider.testing.agent.sandboxed import Process, reachable
from outrider.testing.agent.tool_calls import TOOL_OF_STEP, ToolCalls
from outrider.testing.agent.tool_names import allowed_tools
from outrider.testing.agent.toolbox import Toolbox
from outrider.testing.script import Step, Turn, deltas

_UUID = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"


def run(invocation: Invocation) -> None:
    options = invocation.options
    if options.leave_child:
        leave_child(invocation)
    allowed = allowed_tools(invocation)
    output = PrintOutput(invocation, _choose_chat(invocation))
    _check_start(invocation, output)
    earlier = invocation.config.chat(output.chat).add(invocation.call.prompt or "")
    turn = invocation.state.next_turn()
    hooks = Hooks(invocation, output.chat)
    mode = "plan" if "--plan" in invocation.args else invocation.args.get("--mode")
    with hooks.session():
        toolbox = Toolbox(invocation, hooks, read_only_mode=mode)
        _Player(invocation, output, toolbox, allowed, earlier).play(turn)
    if options.never_exit:
        wait_forever()


def leave_child(invocation: Invocation) -> None:
    """Start a helper that outlives the CLI, as Cursor's worker-server does."""
    child = subprocess.Popen(
        [sys.executable, "-IS", hidden_environment.__file__, "worker-server"],
        stdin=subprocess.DEVNULL,
        start_new_session=invocation.options.leave_child == "session",
    )
    invocation.state.append("children", Process.of(child.pid))


def _choose_chat(invocation: Invocation) -> str:
    args = invocation.args
    config = invocation.config
    if "--resume" in args and "--new-session-id" in args:
        raise Failed(Failure("Error: --new-session-id cannot be used with --resume."))
    if "--resume" in args and not args.get("--resume"):
        wait_forever()  # The picker waits for a terminal.
    newest = config.newest_chat() if "--continue" in args else None
    chat = args.get("--resume") or args.get("--new-session-id") or newest or new_id()
    if not re.fullmatch(_UUID, chat):
        raise failed("bad_chat_id")
    if "--new-session-id" in args and config.chat(chat).exists():
        raise failed("session_in_use", chat)
    return chat


def _check_start(invocation: Invocation, output: PrintOutput) -> None:
    """Raise the failure, if any, with which the CLI would refuse this run."""
    args = invocation.args
    config = invocation.config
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
        _fail_run(output, failed("invalid_argument", "unknown option '--system-prompt'"))
    if invocation.options.failure:
        _fail_run(output, failed(invocation.options.failure))


def choose_model(invocation: Invocation) -> None:
    if model := invocation.args.get("--model"):
        if invocation.options.models is not None and model not in invocation.models:
            raise failed("bad_model", model, ", ".join(invocation.models))
        invocation.config.save_model(model, invocation.model_name)


def _fail_run(output: PrintOutput, error: Failed) -> None:
    if error.failure.after_init:
        output.open()
    for attempt in range(error.failure.retries):
        output.retry(attempt + 1)
    raise error


class _Player(Player):
    """Turns each step into the events of print mode."""

    def __init__(
        self,
        invocation: Invocation,
        output: PrintOutput,
        toolbox: Toolbox,
        allowed: set[str],
        earlier: list[str],
    ) -> None:
        super().__init__(earlier)
        self._invocation = invocation
        self._output = output
        self._toolbox = toolbox
        self._calls = ToolCalls(output, toolbox, invocation.root)
        self._allowed = allowed

    def play(self, turn: Turn) -> None:
        output = self._output
        args = self._invocation.args
        for step in turn:
            if step["step"] != "replay":
                output.open()
            self._step(step)
        if output.finished:
            return
        output.open()
        limit = args.get("--background-shell-timeout")
        limit_s = float(limit) if limit else None
        if "--single-turn" not in args and not self._toolbox.wait(limit_s):
            output.event("system", "background_shell_timeout")
        output.result()

    def _delta(self, text: str) -> None:
        self._output.delta(text)

    def _start(self, step: Step) -> Callable[[], None] | None:
        return self._calls.start(step) if TOOL_OF_STEP.get(step["step"]) in self._allowed else None

    def _step(self, step: Step) -> None:
        output = self._output
        if carry_out := self._start(step):
            carry_out()
            output.model_calls += 1
            return
        match step["step"]:
            case "parallel":
                self._parallel(step["steps"])
                output.model_calls += 1
            case "plan":
                self._say(step["markdown"])
            case "think":
                for text in deltas(step["text"]):
                    output.event("thinking", "delta", text=text)
                output.event("thinking", "completed")
            case "usage":
                output.usage |= {
                    "inputTokens": step["input"],
                    "outputTokens": step["output"],
                    "cacheReadTokens": 0,
                }
            case "replay" if self._invocation.options.verbatim:
                copy(reachable(step["path"]), output)
            case "replay":
                replay(reachable(step["path"]), output, self._invocation.root)
            case "fail":
                raise Failed(Failure(step["message"] or UNEXPECTED))
            case kind if kind != "question" and kind not in TOOL_OF_STEP:
                super()._step(step)
