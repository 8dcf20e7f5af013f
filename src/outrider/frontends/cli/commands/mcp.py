"""`outrider mcp`."""

from __future__ import annotations

import gc
import os
from argparse import ArgumentParser, Namespace

from outrider.core.capabilities import RUNTIME_NAMES
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.parser import set_handler


def add_mcp(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--runtime",
        choices=RUNTIME_NAMES,
        help="for new sessions that name none (default: your settings', else cli)",
    )
    set_handler(parser, _mcp, "mcp    # a host starts it; see `outrider setup`", json=False)


def _mcp(args: Namespace) -> int:
    import asyncio

    if os.isatty(0):
        output.print_note(
            "This server waits for a host to speak MCP on stdin. To add it to one: outrider setup claude"
        )
    gc.disable()  # The SDK builds hundreds of models as it loads, and none of that is garbage.
    from outrider.frontends.mcp.server import Service

    gc.freeze()
    gc.enable()
    asyncio.run(Service({"runtime": args.runtime} if args.runtime else {}).serve())
    return exit_codes.OK
