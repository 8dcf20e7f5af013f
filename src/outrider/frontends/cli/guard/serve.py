"""`outrider guard serve`: serve one of the guard's MCP servers to Cursor's agent."""

import os
from argparse import ArgumentParser, Namespace

from outrider.frontends.cli import exit_codes, stdio_server
from outrider.frontends.cli.parser import set_handler


def add_serve(parser: ArgumentParser) -> None:
    parser.add_argument("server", choices=("witness", "context"), help="which of the two")
    parser.add_argument("--workspace", default="", metavar="PATH", help="default: the working folder")
    set_handler(parser, _serve, "guard serve witness    # Cursor starts it; see `guard install`", json=False)


def _serve(args: Namespace) -> int:
    with stdio_server.loading_the_sdk():
        from outrider.frontends.guard_mcp.server import serve

    # Cursor may leave ${workspaceFolder} as it is, or put ~ in it.
    folder = os.path.expanduser(args.workspace)
    workspace = os.path.abspath(folder) if os.path.isdir(folder) else os.getcwd()
    stdio_server.serve(serve(args.server, workspace))
    return exit_codes.OK
