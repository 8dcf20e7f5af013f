"""`outrider search`, `export` and `usage`: search, write out and add up what is stored."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from itertools import chain

from outrider.client.blocking import Client
from outrider.core.errors import OutriderError
from outrider.core.wording import count, one_line
from outrider.frontends.cli import exit_codes, output, tables
from outrider.frontends.cli.arguments import add_session, positive, seconds, session_of, time_ago
from outrider.frontends.cli.parser import set_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from outrider.core.replies import SearchHit, UsageReport, UsageTotal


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
    found = Client().search(
        " ".join(args.text),
        session=args.session,
        repo=args.repo,
        kind=args.kind,
        offset=args.offset,
        limit=args.limit + 1,  # The extra one shows whether there are more.
    )
    shown = found[: args.limit]
    if args.json:
        output.print_json(shown)
    elif shown:
        _print_hits(shown)
    else:
        output.print_note("Nothing was found.")
    if len(found) > len(shown):
        output.print_note(f"There are more: add --offset {args.offset + args.limit}.")
    return exit_codes.OK


def _print_hits(hits: list[SearchHit]) -> None:
    has_record_entries = any("entry" in hit for hit in hits)
    rows = [("SESSION", "RUN OR ENTRY" if has_record_entries else "RUN", "SEQ", "KIND", "TEXT")]
    for hit in hits:
        source = hit.run or hit.get("entry", "-")
        rows.append((hit.session or "-", source, str(hit.seq), hit.kind, hit.snippet))
    tables.print_table(rows, elastic=(0,))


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
    extension = (args.output or "").lower().rpartition(".")[2]
    implied_format = "markdown" if extension in ("md", "markdown") else "jsonl"
    pieces = session_of(args).export(args.format or implied_format)
    if args.output not in (None, "-"):
        first = next(pieces)  # An unknown session fails here, before a file is made.
        _save(chain([first], pieces), args.output)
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
    by = ",".join(args.by or ["day", "repo", "model"])
    usage = Client().usage(by=by, since=time_ago(args.since))
    if args.json:
        output.print_json(usage)
    elif usage.groups:
        _print_usage(usage)
    else:
        output.print_note("There are no runs to add up.")
    return exit_codes.OK


def _print_usage(usage: UsageReport) -> None:
    total = usage.total
    grouped_by = [name for name in usage.groups[0] if name not in total]
    rows = [[*map(str.upper, grouped_by), "RUNS", "TOKENS IN", "CACHED", "TOKENS OUT", "COST"]]
    for group in usage.groups:
        labels = [one_line(group[name] or "(default)", 200) for name in grouped_by]
        rows.append([*labels, *_figures(group)])
    blanks = [""] * (len(grouped_by) - 1)
    rows.append(["Total", *blanks, *_figures(total)])
    tables.print_table(rows, elastic=range(len(grouped_by)))
    for what, runs in (("usage", total.runs_without_usage), ("cost", total.runs_without_cost)):
        if runs:
            output.print_note(f"Cursor reported no {what} for {runs:,} of {count(total.runs, 'run')}.")


def _figures(group: UsageTotal) -> list[str]:
    numbers = (group.runs, group.input_tokens, group.cached_tokens, group.output_tokens)
    counts = ["-" if number is None else f"{number:,}" for number in numbers]
    cost = "-" if group.cost_cents is None else f"${group.cost_cents / 100:,.2f}"
    return [*counts, cost]
