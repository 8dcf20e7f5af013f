"""`outrider guard mask`: show a file such as .env with its secret values masked."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from outrider.core import limits
from outrider.core.errors import UsageError
from outrider.frontends.cli import exit_codes, output, streams
from outrider.frontends.cli.parser import set_handler
from outrider.guard.secrets.masking import masked_lines


def add_mask(parser: ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="*", help="a secret file (default: stdin)")
    set_handler(parser, _mask, "guard mask .env", "guard mask .env .env.local --json")


def _mask(args: Namespace) -> int:
    views = [{"file": name, "lines": masked_lines(_read_lines(name))} for name in args.files or ["-"]]
    if args.json:
        output.print_json(views)
        return exit_codes.OK
    for view in views:
        if len(views) > 1:
            output.print_line(f"==> {view['file']} <==")
        for line in view["lines"]:
            output.print_line(line)
    return exit_codes.OK


def _read_lines(name: str) -> list[str]:
    data = _read(name)
    if len(data) > limits.SETTINGS_BYTES:
        raise UsageError(f"{name} is larger than 1 MiB.", "Pipe the lines that you need into this command.")
    text = data.decode("utf-8-sig", "replace")
    if not text:
        return []
    if text.lstrip().startswith("{"):
        # JSON is often saved as one line, which would be masked as a whole.
        with suppress(ValueError, RecursionError):
            text = json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


def _read(name: str) -> bytes:
    if name == "-":
        if sys.stdin.isatty():
            raise UsageError("No file is named, and nothing is piped in.", "Try: outrider guard mask .env")
        return streams.read_input(limits.SETTINGS_BYTES + 1)
    try:
        with open(os.path.expanduser(name), "rb") as file:
            return file.read(limits.SETTINGS_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.", "Give the path of a file.") from None
