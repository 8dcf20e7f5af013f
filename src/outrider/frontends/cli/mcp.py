"""`outrider mcp`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from outrider.core import states
from outrider.frontends.cli import output
from outrider.frontends.cli.arguments import command


def add_mcp(parser: ArgumentParser) -> None:
    parser.add_argument("--runtime", choices=states.RUNTIMES, help="for new sessions that name none (cli)")
    command(parser, _mcp, "mcp    # a host starts it; see `outrider setup`", json=False)


def _mcp(args: Namespace) -> int:
    import asyncio

    from outrider.frontends.mcp.server import Service

    asyncio.run(Service({"runtime": args.runtime} if args.runtime else {}).serve())
    return output.OK
