"""The entry point of `outrider`. It turns every way in which a command can end into an exit code."""

from __future__ import annotations

import sys

from outrider.core.errors import OutriderError, UsageError, WaitTimeout
from outrider.frontends.cli import exit_codes, output, streams
from outrider.frontends.cli.command_table import COMMANDS

_ERROR_CODES = {UsageError: exit_codes.USAGE, WaitTimeout: exit_codes.TIMED_OUT}


def main() -> int:
    streams.install()
    try:
        code = _run(sys.argv[1:])
    except streams.StdoutFailed:
        code = exit_codes.FAILED
    except KeyboardInterrupt:
        code = exit_codes.INTERRUPTED
    streams.finish()
    _report_lost_output()
    if streams.failures and code == exit_codes.OK:
        return exit_codes.FAILED
    return code


def _run(words: list[str]) -> int:
    try:
        return COMMANDS.run(words)
    except SystemExit as ending:  # argparse has printed the help or the version.
        return int(ending.code or exit_codes.OK)
    except OutriderError as error:
        _report(words, str(error), type=type(error).__name__)
        return _ERROR_CODES.get(type(error), exit_codes.FAILED)
    except Exception as error:  # noqa: BLE001 - this is the one handler for bugs
        # A library may have wrapped StdoutFailed in an error of its own.
        if streams.STDOUT in streams.failures:
            return exit_codes.FAILED
        _report_bug(words, error)
        return exit_codes.BUG


def _report_bug(words: list[str], error: Exception) -> None:
    from outrider.frontends.cli import bug_report

    command = COMMANDS.names_in(words)
    log = bug_report.write_log(error, command, words[len(command) :])
    cause = f"Outrider met a bug of its own ({type(error).__name__})."
    cure = f"Please report it, with {log}." if log else "Please report it; no log could be written."
    _report(words, f"{cause} {cure}", type="Bug", log=log)


def _report(words: list[str], message: str, **fields: object) -> None:
    """Print why the command failed on stderr, and with `--json` on stdout too."""
    streams.finish()
    output.print_note(f"outrider: {message}")
    if "--json" in words:
        output.print_json({"error": message, **fields})


def _report_lost_output() -> None:
    failure = streams.failures.get(streams.STDOUT)
    # A reader that leaves early, such as `head`, has what it wanted.
    if failure and not isinstance(failure, BrokenPipeError):
        output.print_note(
            f"outrider: Cannot write to stdout: {failure.strerror}. What the command did stands;"
            " send its output to an open file with room."
        )
