"""Commands that search, export and add up what is stored."""

from __future__ import annotations

import sys
import time
from argparse import ArgumentParser, Namespace
from itertools import chain

from outrider.client.blocking import Client
from outrider.core.errors import OutriderError
from outrider.core.wording import count, one_line
from outrider.frontends.cli import exit_codes, output, tables
from outrider.frontends.cli.arguments import add_session, positive, seconds, session_of
from outrider.frontends.cli.parser import set_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from outrider.core.replies import UsageTotal


def add_search(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", nargs="+", help="words, or parts of words; all must be there")
    parser.add_argument("--session", metavar="SESSION", help="only in this session")
    parser.add_argument("--repo", metavar="PATH", help="only in this repository's sessions")
    parser.add_argument("--kind", metavar="K", help="only in events of this kind, such as prompt or tool_use")
    parser.add_argument("--offset", type=int, default=0, metavar="N", help="skip this many")
    parser.add_argument(
        "--limit", type=positive, default=20, metavar="N", help="show this many (%(default)s)"
    )
    set_handler(parser, _search, "search webhook retr", "search --kind tool_use -- push --force")


def _search(args: Namespace) -> int:
    filters = {name: getattr(args, name) for name in ("session", "repo", "kind", "offset")}
    found = Client().search(" ".join(args.text), limit=args.limit + 1, **filters)
    shown = found[: args.limit]
    if args.json:
        output.print_json(shown)
    elif shown:
        rows = [
            (hit.session or "-", hit.run or hit.get("entry", "-"), str(hit.seq), hit.kind, hit.snippet)
            for hit in shown
        ]
        recorded = any("entry" in hit for hit in shown)
        tables.print_table(
            [("SESSION", "RUN OR ENTRY" if recorded else "RUN", "SEQ", "KIND", "TEXT"), *rows], elastic=(0,)
        )
    else:
        output.print_note("Nothing was found.")
    if len(found) > len(shown):
        output.print_note(f"There are more: add --offset {args.offset + args.limit}.")
    return exit_codes.OK


def add_export(parser: ArgumentParser) -> None:
    add_session(parser)
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument(
        "--format",
        type=str.lower,
        choices=("jsonl", "markdown"),
        help="jsonl, unless FILE ends in .md",
    )
    formats.add_argument("--json", dest="format", action="store_const", const="jsonl", help="--format jsonl")
    parser.add_argument("-o", "--output", metavar="FILE", help="write a new file that only you can read")
    examples = 'export "Add subtract" > events.jsonl', 'export "Add subtract" -o transcript.md'
    set_handler(parser, _export, *examples, json=False)


def _export(args: Namespace) -> int:
    named = args.format or (args.output or "").lower().rpartition(".")[2]
    pieces = session_of(args).export("markdown" if named in ("md", "markdown") else "jsonl")
    if args.output not in (None, "-"):
        _save(chain([next(pieces)], pieces), args.output)
    elif sys.stdout.isatty():
        for piece in pieces:
            sys.stdout.write(output.inert(piece))
    else:
        sys.stdout.buffer.writelines(piece.encode() for piece in pieces)
    return exit_codes.OK


def _save(pieces: Iterable[str], path: str) -> None:
    from outrider.host import files

    try:
        with open(path, "xb", opener=files.private) as file:
            try:
                file.writelines(piece.encode() for piece in pieces)
                file.flush()
            except BaseException:
                files.remove(path)  # Part of an export could be taken for all of it.
                raise
    except OSError as error:
        raise OutriderError(f"Cannot write {path}: {error.strerror}.", "Name another file.") from None


def add_usage(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--by", action="append", metavar="WHAT", help="day, repo or model, or several with commas (all three)"
    )
    parser.add_argument("--since", type=seconds, metavar="AGE", help="only runs within this time, such as 7d")
    set_handler(parser, _usage, "usage --since 7d", "usage --by repo,model --json")


def _usage(args: Namespace) -> int:
    since = None if args.since is None else time.time() - args.since
    used = Client().usage(by=",".join(args.by or ["day,repo,model"]), since=since)
    if args.json:
        output.print_json(used)
    elif used.groups:
        by = [name for name in used.groups[0] if name not in used.total]
        rows = [[*map(str.upper, by), "RUNS", "TOKENS IN", "CACHED", "TOKENS OUT", "COST"]]
        for group in used.groups:
            rows.append([*(one_line(group[name] or "(default)", 200) for name in by), *_figures(group)])
        tables.print_table(
            [*rows, ["Total", *[""] * (len(by) - 1), *_figures(used.total)]], elastic=range(len(by))
        )
        for what in ("usage", "cost"):
            if unknown := used.total[f"runs_without_{what}"]:
                output.print_note(
                    f"Cursor reported no {what} for {unknown:,} of {count(used.total.runs, 'run')}."
                )
    else:
        output.print_note("There are no runs to add up.")
    return exit_codes.OK


def _figures(group: UsageTotal) -> list[str]:
    figures = (group.runs, group.input_tokens, group.cached_tokens, group.output_tokens)
    cost = "-" if group.cost_cents is None else f"${group.cost_cents / 100:,.2f}"
    return [*("-" if figure is None else f"{figure:,}" for figure in figures), cost]
