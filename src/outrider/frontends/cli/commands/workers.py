"""`outrider workers`: list or stop the workers that run the tools of `local` runs, or show their logs."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace

from outrider.client.blocking import Client
from outrider.core.errors import UsageError
from outrider.core.replies import StoppedWorkers, Worker, WorkerLog
from outrider.core.wording import duration
from outrider.frontends.cli import exit_codes, output, tables
from outrider.frontends.cli.arguments import positive
from outrider.frontends.cli.parser import set_handler

_HEADINGS = ("NAME", "STATUS", "RUNS AS", "PID", "WORK TREE", "SESSIONS")
_ELASTIC_COLUMNS = (4, 5)  # The work tree and the sessions.


def add_workers(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=_ACTIONS, default="list", help="default: list")
    parser.add_argument(
        "worker", metavar="WORKER", nargs="?", help="a name, or a path in its work tree (default: this one)"
    )
    parser.add_argument("--all", action="store_true", help="stop every worker")
    parser.add_argument("--force", action="store_true", help="stop even a busy worker, which fails its run")
    parser.add_argument("--lines", metavar="N", type=positive, default=200, help="of the log (default: 200)")
    set_handler(parser, _workers, "workers", "workers logs ~/src/calc", "workers stop --all")


def _workers(args: Namespace) -> int:
    if args.action != "stop" and (args.all or args.force):
        raise UsageError("--all and --force are for `outrider workers stop`.", "Leave them out.")
    if args.worker is not None and (args.all or args.action == "list"):
        raise UsageError("That is about every worker, and takes no WORKER.", "Leave it out.")
    _ACTIONS[args.action](args)
    return exit_codes.OK


def _list(args: Namespace) -> None:
    workers = Worker.list_of(Client().pool.call("workers.listing", {}))
    if args.json:
        output.print_json(workers)
    elif not workers:
        output.print_note("No worker is running. `outrider run --runtime local` starts one.")
    else:
        tables.print_table([_HEADINGS, *map(_row, workers)], elastic=_ELASTIC_COLUMNS)


def _row(worker: Worker) -> tuple[str, ...]:
    status = worker.status
    if status == "idle":
        status += f" {duration(worker['idle_s'])}"
    return worker.name, status, worker.supervision, str(worker.pid), worker.repo, ", ".join(worker.sessions)


def _stop(args: Namespace) -> None:
    worker = None if args.all else args.worker or "."
    params = {"worker": worker, "cwd": os.getcwd(), "force": args.force}
    reply = StoppedWorkers.of(Client().pool.call("workers.stop", params))
    stopped = ", ".join(reply.stopped)
    text = f"Stopped {stopped}." if stopped else "There was none to stop."
    output.print_result(reply, text, as_json=args.json)


def _logs(args: Namespace) -> None:
    params = {"worker": args.worker or ".", "cwd": os.getcwd(), "lines": args.lines}
    reply = WorkerLog.of(Client().pool.call("workers.logs", params))
    if args.json:
        output.print_json(reply)
    elif reply.lines:
        output.print_line("\n".join(reply.lines))


_ACTIONS = {"list": _list, "stop": _stop, "logs": _logs}
