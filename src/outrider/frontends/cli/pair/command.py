"""The subcommands of `outrider pair`, with cursor-pair's exit codes: 2 is a timeout, and a failure is 1."""

from outrider.core.errors import OutriderError
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.subcommands import CommandGroup, Subcommand

_SUBCOMMANDS = {
    "new": Subcommand("pair.channels", "Make a channel for the project in this folder"),
    "send": Subcommand("pair.messages", "Send a message to the other side"),
    "listen": Subcommand("pair.messages", "Wait for messages, and print them; exit 2 on a timeout"),
    "changes": Subcommand(
        "pair.edits", "Show what changed since you last asked, and what became of your diffs"
    ),
    "draft": Subcommand("pair.edits", "Make working copies of files"),
    "send-diff": Subcommand("pair.edits", "Send all drafts as one diff"),
    "restore": Subcommand("pair.edits", "Bring back the drafts of a diff that was sent"),
    "status": Subcommand("pair.channels", "Show the message counts, and who is listening"),
    "close": Subcommand("pair.channels", "End the pairing, and tell the other side"),
    "clean": Subcommand("pair.channels", "Remove closed channels"),
    "init": Subcommand("pair.channels", "Write the prompt file for an agent"),
}


class _Pair(CommandGroup):
    """Reports failures with cursor-pair's wording and exit codes."""

    def run(self, words: list[str]) -> int:
        try:
            return super().run(_text_as_typed(words))
        except OutriderError as error:
            output.print_note(f"error: {error}")
        except OSError as error:
            subject = error.filename or "A read or write failed"
            cure = "Check the path, its permissions and the free space."
            output.print_note(f"error: {subject}: {error.strerror}. {cure}")
        return exit_codes.FAILED


def _text_as_typed(words: list[str]) -> list[str]:
    """Join `--text` to its value, which argparse would take for a flag if it starts with a dash."""
    joined = []
    remaining = iter(words)
    for word in remaining:
        value = next(remaining, None) if word == "--text" else None
        if value is None:
            joined.append(word)
        elif value == "-":
            joined.append("--text-file=-")
        else:
            joined.append(f"--text={value}")
    return joined


COMMANDS = _Pair(
    "outrider pair",
    "Pair a terminal agent with the Cursor editor.",
    _SUBCOMMANDS,
    example="init claude cursor",
    bare_exit_code=exit_codes.FAILED,
)
