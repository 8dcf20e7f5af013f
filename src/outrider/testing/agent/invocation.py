"""Holds what every subcommand needs to know about one start of the executable."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from outrider.core.sandbox_limits import limits_in, without_limits
from outrider.testing.agent.arguments import Arguments
from outrider.testing.agent.call_log import Call, this_call
from outrider.testing.agent.config import Config, default_folder
from outrider.testing.agent.failures import failed
from outrider.testing.agent.sandboxed import Process
from outrider.testing.agent.state import State

STDOUT = 1
STDERR = 2
EMAIL = "dev@example.com"
MODELS = {
    "auto": "Auto",
    "composer-2.5": "Composer 2.5",
    "composer-2.5-fast": "Composer 2.5 Fast",
    "gpt-5.2": "GPT-5.2",
    "gpt-5.5-extra-high": "GPT-5.5 1M  Extra High\u200b",
    "claude-fable-5-thinking-high": "Claude Fable 5 1M Thinking (NO ZDR)",
}


class Invocation:
    """One start of the executable. Making one adds it to the stand-in's log of calls."""

    def __init__(self, state: State, argv: list[str], args: Arguments, *, takes_prompt: bool) -> None:
        self.state = state
        self.args = args
        self.options = state.options(for_run=takes_prompt)
        # Before the call is logged, since a test may signal the process as soon as it is.
        if takes_prompt and self.options.ignore_term:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        stdin = ""
        if takes_prompt and not args.words:
            stdin = self.set_limits_aside(sys.stdin.buffer.read().decode(errors="replace"))
        self.prompt = " ".join(args.words) or stdin
        self.call = this_call(argv, stdin, self.prompt if takes_prompt else None)
        self.log(self.call)
        self.root = Path(os.path.abspath(args.get("--workspace", ".")))
        self.config = Config(self.root)

    def log(self, call: Call) -> None:
        self.state.append("calls", (call, Process.of(os.getpid())))

    def set_limits_aside(self, prompt: str) -> str:
        """Log what the prompt says of a sandbox, and return the rest, which is the same with or without one."""
        for limits in limits_in(prompt):
            self.state.append("limits", limits)
        return without_limits(prompt)

    @property
    def key_source(self) -> str:
        if "--api-key" in self.args or "--auth-token" in self.args:
            return "flag"
        return "env" if os.environ.get("CURSOR_API_KEY") or os.environ.get("CURSOR_AUTH_TOKEN") else "login"

    @property
    def login_works(self) -> bool:
        options = self.options
        if options.signed_out:
            return False
        if options.own_config_only is True:
            return self.config.folder == default_folder()
        if options.own_config_only:
            return self.config.folder == Path(options.own_config_only)
        return not options.expired

    def require_sign_in(self) -> None:
        if self.key_source == "login" and not self.login_works:
            raise failed("signed_out")
        if self.key_source != "login" and self.options.bad_key:
            raise failed("bad_key")

    @property
    def models(self) -> dict[str, str]:
        """The name of each listed model, by its id."""
        if self.options.models is None:
            return MODELS
        return {model: MODELS.get(model, model) for model in self.options.models}

    @property
    def model(self) -> str:
        return self.args.get("--model") or self.config.model or "auto"

    @property
    def model_name(self) -> str:
        return MODELS.get(self.model, self.model)


def write(descriptor: int, data: str | bytes) -> None:
    if isinstance(data, str):
        # Half of a surrogate pair comes out as its JSON escape, as it does from JavaScript.
        data = data.encode(errors="backslashreplace")
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def wait_forever() -> NoReturn:
    while True:
        signal.pause()
