"""`outrider mcp`: serve the delegation tools to another agent."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from outrider.core.capabilities import RUNTIME_NAMES
from outrider.frontends.cli import exit_codes, output, stdio_server
from outrider.frontends.cli.parser import set_handler


def add_mcp(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--runtime",
        choices=RUNTIME_NAMES,
        help="for new sessions that name none (default: your settings', else cli)",
    )
    set_handler(parser, _mcp, "mcp    # a host starts it; see `outrider setup`", json=False)


def _mcp(args: Namespace) -> int:
    if sys.stdin.isatty():
        output.print_note(
            "This server waits for a host to speak MCP on stdin. To add it to one: outrider setup claude"
        )
    with stdio_server.loading_the_sdk():
        from outrider.frontends.mcp.server import HostConnection

    defaults = {"runtime": args.runtime} if args.runtime else {}
    stdio_server.serve(HostConnection(defaults).serve())
    return exit_codes.OK
