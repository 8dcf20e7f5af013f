"""`outrider status`, `wait`, `stop`, `diff` and `list`: look at sessions, and stop their runs."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from outrider.client.blocking import Client
from outrider.client.editor_chats import EDITOR
from outrider.client.operations import STOP_WAIT_S
from outrider.client.race import passed
from outrider.core import states
from outrider.core.capabilities import RUNTIME_NAMES
from outrider.core.summaries import summarise_file
from outrider.core.wording import duration, one_line
from outrider.frontends.cli import exit_codes, output, tables
from outrider.frontends.cli.arguments import add_session, positive, seconds, session_of, time_ago
from outrider.frontends.cli.parser import set_handler
from outrider.frontends.cli.view import results

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.core.replies import Overview

_LIST_HEADINGS = ("SESSION", "STATUS", "RUNTIME", "ELAPSED", "FILES", "ACTIVE", "REPO")
_ELASTIC_COLUMNS = (0, 6)  # The title and the repository.


def add_status(parser: ArgumentParser) -> None:
    add_session(parser)
    set_handler(parser, _status, 'status "Add subtract"')


def _status(args: Namespace) -> int:
    results.show(session_of(args).status(), json=args.json)
    return exit_codes.OK


def add_wait(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument(
        "--timeout", type=seconds, metavar="S", help="give up after this long; the run goes on"
    )
    set_handler(parser, _wait, 'wait "Add subtract" --timeout 10m --json')


def _wait(args: Namespace) -> int:
    result = session_of(args).settle(args.timeout)
    results.show(result, json=args.json)
    if result.status in states.LIVE:
        output.print_note(f"Gave up waiting after {duration(args.timeout)}. The run goes on.")
    elif result.run is None:
        output.print_note("There is no run to wait for: the session has had no message.")
    return results.exit_code(result)


def add_stop(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=STOP_WAIT_S,
        metavar="S",
        help="how long to watch for its end (%(default)s)",
    )
    set_handler(parser, _stop, 'stop "Add subtract"')


def _stop(args: Namespace) -> int:
    result = session_of(args).stop(args.timeout)
    results.show(result, json=args.json)
    if result.status in states.LIVE:
        output.print_note(
            "The run has not been seen to stop yet. Outrider keeps trying; `outrider wait SESSION` shows it."
        )
        return exit_codes.FAILED
    if result.status != states.CANCELLED:
        output.print_note("There was nothing to stop.")
    return exit_codes.OK


def add_diff(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument("--stat", action="store_true", help="list the files only")
    parser.add_argument("--all", "--session", action="store_true", help="the whole session, not one run")
    set_handler(parser, _diff, 'diff "Add subtract" --stat', 'diff "Add subtract" > change.patch')


def _diff(args: Namespace) -> int:
    change = session_of(args).changes(all=args.all)
    if args.json:
        output.print_json(
            {"files": change.files, "diff": change.patch.decode(errors="replace"), "notes": change.notes}
        )
    elif args.stat:
        for file in change.files:
            output.print_line(summarise_file(file))
    elif sys.stdout.isatty():
        from outrider.frontends.cli.view.screens import open_screen
        from outrider.frontends.cli.view.transcript import diff_spans

        *lines, _ = change.patch.decode(errors="replace").split("\n")  # Each line ends with a newline.
        open_screen(live=False).write(diff_spans(lines))
    else:
        sys.stdout.buffer.write(change.patch)
    if not change.files:
        output.print_note(
            "The run changed no file that git sees." if change.notes else "The run changed no file."
        )
    for note in change.notes:
        output.print_note(f"Note: {note}")
    return exit_codes.OK


def add_list(parser: ArgumentParser) -> None:
    parser.add_argument("--status", help=", ".join(states.STATUSES))
    parser.add_argument("--runtime", metavar="R", help=", ".join((*RUNTIME_NAMES, EDITOR)))
    parser.add_argument("--repo", metavar="PATH", help="only this repository's")
    parser.add_argument(
        "--since", type=seconds, metavar="AGE", help="only those used within this time, such as 7d"
    )
    parser.add_argument("--offset", type=int, default=0, metavar="N", help="skip this many")
    parser.add_argument(
        "--limit", type=positive, default=50, metavar="N", help="show this many (%(default)s)"
    )
    parser.add_argument("--all", action="store_true", help="show every one")
    set_handler(parser, _list, "list --status running", "list --repo . --since 7d --json")


def _list(args: Namespace) -> int:
    found = Client().everything(
        status=args.status,
        runtime=args.runtime,
        repo=args.repo,
        since=time_ago(args.since),
        offset=args.offset,
        limit=None if args.all else args.limit + 1,
    )
    shown = found if args.all else found[: args.limit]
    if args.json:
        output.print_json(shown)
    elif shown:
        tables.print_table([_LIST_HEADINGS, *map(_row, shown)], elastic=_ELASTIC_COLUMNS)
        if any(result.runtime == EDITOR for result in shown):
            output.print_note(
                "Read a conversation from the editor with: outrider guard log --conversation ID"
            )
    else:
        output.print_note('No sessions to show. Start one with: outrider run "TASK"')
    if len(found) > len(shown):
        output.print_note(f"There are more: add --offset {args.offset + args.limit}, or --all.")
    return exit_codes.OK


def _row(result: Overview) -> tuple[str, ...]:
    title = f"[{result.id[:8]}] {result.session}" if result.runtime == EDITOR else result.session
    elapsed = "-" if result.elapsed_s is None else duration(result.elapsed_s)
    files = "-" if result.files is None or result.run is None else str(len(result.files))
    active = "-" if result.last_activity_s is None else f"{duration(result.last_activity_s)} ago"
    return title, _listed_status(result), result.runtime, elapsed, files, active, one_line(result.repo, 200)


def _listed_status(result: Overview) -> str:
    if result.status == states.RUNNING and result.waiting:
        return f"{result.status} (waiting)"
    if result.status == states.COMPLETED and not passed(result):
        return f"{result.status} (checks not passed)"
    return result.status
