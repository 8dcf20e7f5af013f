"""The argument parser of every command. Its usage errors name a cure, as all other errors do."""

from __future__ import annotations

import argparse
import os

from outrider.core.errors import UsageError
from outrider.core.wording import nearest, one_line
from outrider.frontends.cli.streams import STDOUT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

_WIDEST_HELP = 100


class _HelpFormatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # argparse makes a formatter for each argument, and would import shutil to ask for the width.
        width = _WIDEST_HELP
        if os.isatty(STDOUT):
            width = min(os.get_terminal_size().columns or width, width)
        super().__init__(prog, max_help_position=30, width=width - 2)


class CommandParser(argparse.ArgumentParser):
    """An ArgumentParser that raises UsageError, and suggests what may have been meant."""

    intermixed = False  # Whether options may stand between the positional arguments.

    def __init__(self, prog: str, description: str | None = None, **options: Any) -> None:
        settings: dict[str, Any] = {"formatter_class": _HelpFormatter, "allow_abbrev": False, **options}
        super().__init__(prog, description=description, **settings)

    def run(self, words: list[str]) -> int:
        """Parse the words, call the handler that `set_handler` chose, and return its exit code."""
        args = self.parse_intermixed_args(words) if self.intermixed else self.parse_args(words)
        return int(args.handler(args))

    def error(self, message: str, hint: str = "") -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}.", f"{hint}See `{self.prog} --help`.")

    def parse_known_args(self, *args: Any, **options: Any) -> Any:
        """Refuse words that are left over. Only a subcommand's own parser knows what they could have meant."""
        parsed, left_over = super().parse_known_args(*args, **options)
        # An intermixed parse has two passes, and the first leaves words for the second.
        if left_over and not self.intermixed:
            word = left_over[0].partition("=")[0]
            if word.startswith("-"):
                hint = nearest(word, self._option_string_actions)
            else:
                hint = "Put text of several words in quotes. "
            self.error(f"unrecognised arguments: {one_line(' '.join(left_over), 200)}", hint)
        return parsed, left_over

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            known = [str(choice) for choice in action.choices]
            self.error(f"{value!r} is not one of: {', '.join(known)}", nearest(str(value), known))


def set_handler(
    parser: argparse.ArgumentParser,
    handler: Callable[[argparse.Namespace], int],
    *examples: str,
    json: bool = True,
) -> None:
    """Choose the function that carries a command out, end its help with examples, and add `--json`."""
    parser.set_defaults(handler=handler)
    heading = "examples:" if len(examples) > 1 else "example:"
    parser.epilog = "\n  outrider ".join((heading, *examples))
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON")
