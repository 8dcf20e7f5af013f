"""Finds and runs the subcommand that was typed, for `outrider`, `outrider guard` and `outrider pair` alike.

Only that subcommand's module is imported, which keeps start-up short.
"""

from __future__ import annotations

from importlib import import_module

from outrider.core.errors import UsageError
from outrider.core.wording import nearest
from outrider.frontends.cli import exit_codes
from outrider.frontends.cli.parser import CommandParser

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType


class Subcommand:
    """Where a subcommand's code is, and its line in the help.

    `module` is below this package. It has `add_<name>(parser)`, or with `is_group`, a `COMMANDS` of its own.
    """

    def __init__(self, module: str, summary: str, *, is_group: bool = False) -> None:
        self.module = module
        self.summary = summary
        self.is_group = is_group

    def load(self) -> ModuleType:
        return import_module(f"{__package__}.{self.module}")


class CommandGroup:
    """A command whose first word chooses one of its subcommands."""

    def __init__(
        self,
        prog: str,
        description: str,
        subcommands: dict[str, Subcommand],
        *,
        example: str,
        bare_exit_code: int = exit_codes.OK,
        synonyms: dict[str, str] | None = None,
    ) -> None:
        self.prog = prog
        self.subcommands = subcommands
        self._description = description
        self._example = example
        self._bare_exit_code = bare_exit_code  # For a call with no subcommand, which prints the help.
        self._synonyms = synonyms or {}  # Words that people try, and what to suggest for each.

    def run(self, words: list[str]) -> int:
        """Run the subcommand that `words` begin with, and return its exit code."""
        if not words:
            self.overview().print_help()
            return self._bare_exit_code
        if words[0] == "help":
            words = [*words[1:], "--help"]
        name, *arguments = words
        if name not in self.subcommands:
            if name.startswith("-"):
                self.overview().parse_args([name])  # --help and --version end the program here.
            raise self._unknown(name)
        if group := self.group(name):
            return group.run(arguments)
        return self.parser(name).run(arguments)

    def overview(self) -> CommandParser:
        """Make the parser whose help lists the subcommands."""
        width = max(map(len, self.subcommands)) + 2
        listed = "\n".join(
            f"  {name:<{width}}{command.summary}" for name, command in self.subcommands.items()
        )
        return CommandParser(
            self.prog,
            f"{self._description}\n\ncommands:\n{listed}",
            usage=f"{self.prog} COMMAND ...",
            epilog=f"example:\n  {self.prog} {self._example}",
        )

    def group(self, name: str) -> CommandGroup | None:
        """Load the subcommands of that subcommand, if it has any."""
        subcommand = self.subcommands[name]
        return subcommand.load().COMMANDS if subcommand.is_group else None

    def parser(self, name: str) -> CommandParser:
        """Make the parser of a subcommand that is not a group."""
        parser = CommandParser(f"{self.prog} {name}", f"{self.subcommands[name].summary}.")
        self.add_arguments(parser, name)
        return parser

    def add_arguments(self, parser: CommandParser, name: str) -> None:
        add = getattr(self.subcommands[name].load(), f"add_{name.replace('-', '_')}")
        add(parser)

    def names_in(self, words: list[str]) -> list[str]:
        """Return the first of `words`, as far as they name a subcommand and its own subcommand."""
        if not words or words[0] not in self.subcommands:
            return []
        name, *arguments = words
        group = self.group(name)
        return [name, *group.names_in(arguments)] if group else [name]

    def _unknown(self, name: str) -> UsageError:
        synonym = self._synonyms.get(name)
        hint = f"Did you mean {synonym!r}? " if synonym else nearest(name, self.subcommands)
        return UsageError(f"There is no command {name!r}.", f"{hint}See `{self.prog} --help`.")
