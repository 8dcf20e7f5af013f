"""Commands about this machine: its daemon, and the repositories that its user trusts."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace

from outrider.client import daemon_control
from outrider.client.blocking import Client
from outrider.frontends.cli import output
from outrider.frontends.cli.arguments import command
from outrider.host import trust
from outrider.host.git import top_level
from outrider.host.paths import Home


def add_daemon(parser: ArgumentParser) -> None:
    parser.add_argument(
        "action", choices=("start", "stop", "status"), help="stopping it stops no run, except on acp"
    )
    command(parser, _daemon, "daemon status --json")


def _daemon(args: Namespace) -> int:
    home, stopped = Home.find(), False
    if args.action == "start":
        state = {"running": True, "pid": Client().line.call("daemon.status", {}).pid}
    elif args.action == "stop":
        stopped = daemon_control.stop(home)
        state = {"running": False, "pid": None}
    else:
        state = daemon_control.running(home)
    if args.json:
        output.emit(state)
    elif stopped:
        output.say(
            "The daemon has stopped. Any command starts another, and so does one that is still watching."
        )
        output.tell(
            "Live runs go on, except on acp: those have failed, and their sessions take a new message."
        )
    else:
        output.say(
            f"The daemon is running, as pid {state['pid']}."
            if state["running"]
            else "The daemon is not running."
        )
    return output.OK


def add_trust(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path", metavar="PATH", nargs="?", default=".", help="the repository (default: this one)"
    )
    parser.add_argument("--revoke", action="store_true", help="take the confirmation back")
    command(parser, _trust, "trust ~/src/calc")


def _trust(args: Namespace) -> int:
    repo, _ = _place(args.path)
    if args.revoke:
        trust.revoke(Home.find(), repo)
    names = [] if args.revoke else confirm(args.path)
    if args.json:
        output.emit({"repo": repo, "trusted": names})
    elif names:
        output.say(f"Trusted in {repo}, until they change: {', '.join(names)}")
    else:
        output.say(
            f"Nothing in {repo} is trusted now."
            if args.revoke
            else f"{repo} brings no code that runs by itself."
        )
    return output.OK


def confirm(path: str) -> list[str]:
    return trust.confirm(Home.find(), *_place(path))


def _place(path: str) -> tuple[str, str]:
    folder = os.path.realpath(os.path.expanduser(path))
    return top_level(folder) or folder, folder
