"""Parses the command line. It is not argparse, since the CLI's errors, exit code and optional values differ."""

from collections import deque
from collections.abc import Sequence

from outrider.testing.agent.failures import Failed, Failure, failed

_ALIASES = {"-p": "--print", "-f": "--force", "--yolo": "--force", "-v": "--version"}
_SWITCHES = (
    *("--print", "--force", "--trust", "--plan", "--continue", "--stream-partial-output", "--single-turn"),
    *("--version", "--list-models", "--approve-mcps", "--auto-review", "--disable-auto-update"),
)
_VALUED = (
    *("--output-format", "--format", "--mode", "--model", "--workspace", "--allowed-tools", "--resume"),
    *("--new-session-id", "--api-key", "--auth-token", "--background-shell-timeout", "--system-prompt"),
    *("--exclude-tools", "--sandbox", "--add-dir", "--plugin-dir", "--image", "-H", "-e"),
    *("--name", "--worker-dir", "--management-addr"),
)
_CHOICES = {
    "--output-format": ("text", "json", "stream-json"),
    "--format": ("text", "json"),
    "--mode": ("plan", "ask"),
    "--sandbox": ("enabled", "disabled"),
}


class Arguments:
    """The flags and the other words of one command line."""

    def __init__(self, argv: Sequence[str]) -> None:
        self.words: list[str] = []
        self.command = ""  # The first word, unless it follows `--`.
        self._flags: dict[str, list[str]] = {}
        rest = deque(argv)
        while rest:
            word = rest.popleft()
            if word == "--":
                self.words += rest
                break
            if word.startswith("-"):
                self._read_flag(word, rest)
            else:
                self.command = self.command or word
                self.words.append(word)

    def __contains__(self, flag: str) -> bool:
        return flag in self._flags

    def all(self, flag: str) -> list[str]:
        return self._flags.get(flag, [])

    def get(self, flag: str, default: str = "") -> str:
        """Return the flag's last value."""
        return self._flags.get(flag, [default])[-1]

    def _read_flag(self, word: str, rest: deque[str]) -> None:
        flag, equals, value = word.partition("=")
        flag = _ALIASES.get(flag, flag)
        if flag not in _VALUED and word not in (*_SWITCHES, *_ALIASES):
            raise failed("unknown_option", word)
        value_left_out = flag == "--resume" and (not rest or rest[0].startswith("-"))
        if flag in _VALUED and not equals and not value_left_out:
            if not rest:
                raise Failed(Failure(f"error: option '{flag}' argument missing"))
            value = rest.popleft()
        choices = _CHOICES.get(flag)
        if choices and value not in choices:
            text = f"error: option '{flag}' argument '{value}' is invalid. Choices: {', '.join(choices)}."
            raise Failed(Failure(text))
        self._flags.setdefault(flag, []).append(value)
