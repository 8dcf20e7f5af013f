"""`outrider daemon`: start, stop or look at the daemon."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from outrider.client import daemon_control
from outrider.client.blocking import Client
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.parser import set_handler
from outrider.host.paths import Home


def add_daemon(parser: ArgumentParser) -> None:
    parser.add_argument(
        "action", choices=("start", "stop", "status"), help="stopping it stops no run, except on acp"
    )
    set_handler(parser, _daemon, "daemon status --json")


def _daemon(args: Namespace) -> int:
    home = Home.find()
    was_stopped = False
    if args.action == "start":
        state = {"running": True, "pid": Client().pool.call("daemon.status", {}).pid}
    elif args.action == "stop":
        was_stopped = daemon_control.stop(home)
        state = {"running": False, "pid": None}
    else:
        state = daemon_control.running(home)
    if args.json:
        output.print_json(state)
    elif was_stopped:
        output.print_line(
            "The daemon has stopped. Any command starts another, and so does one that is still watching."
        )
        output.print_note(
            "Live runs go on, except on acp: those have failed, and their sessions take a new message."
        )
    elif state["running"]:
        output.print_line(f"The daemon is running, as pid {state['pid']}.")
    else:
        output.print_line("The daemon is not running.")
    return exit_codes.OK
