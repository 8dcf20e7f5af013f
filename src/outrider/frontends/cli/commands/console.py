"""`outrider console`: serve the live page, and open it in a browser."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from outrider.core.errors import UsageError
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.parser import set_handler

_HIGHEST_PORT = 65535


def add_console(parser: ArgumentParser) -> None:
    parser.add_argument("--port", metavar="N", type=_port, default=0, help="default: any free port")
    parser.add_argument("--no-open", action="store_true", help="only print the address")
    set_handler(parser, _console, "console", "console --port 7341 --no-open", json=False)


def _console(args: Namespace) -> int:
    from outrider.host.process.caller import is_agents_shell

    if is_agents_shell(os.environ):
        raise UsageError(
            "This is an agent's shell, and the console can approve calls.", "Use your own terminal."
        )
    import asyncio

    from outrider.frontends.console.server import serve

    def announce(address: str) -> None:
        output.print_line(address)
        output.print_note(
            "Whoever has this address can run code as you. Ctrl-C closes the console; runs go on."
        )

    asyncio.run(serve(args.port, announce, browse=not args.no_open))
    return exit_codes.OK


def _port(text: str) -> int:
    if not text.isdecimal() or int(text[:20]) > _HIGHEST_PORT:
        raise ArgumentTypeError(f"{text!r} is not a port from 0 to {_HIGHEST_PORT}")
    return int(text)
