"""`outrider guard restore`: list the rescue copies of what calls destroyed, or bring one back."""

import os
import time
from argparse import ArgumentParser, Namespace
from typing import Any

from outrider.core.errors import UsageError
from outrider.core.wording import command, count, duration
from outrider.frontends.cli import exit_codes, output, tables
from outrider.frontends.cli.parser import set_handler
from outrider.guard.rescue import restore
from outrider.host.paths import Home

_COPIES_LISTED = 20
_FILES_NAMED = 20


def add_restore(parser: ArgumentParser) -> None:
    parser.add_argument(
        "id", nargs="?", metavar="ID", help="the copy's id, or its start (default: list them)"
    )
    parser.add_argument("--all", action="store_true", help="list every copy, with each version of a file")
    parser.add_argument(
        "--force", action="store_true", help="replace newer work too, after keeping a copy of it"
    )
    set_handler(parser, _restore, "guard restore", "guard restore 3fa8c2d1")


def _restore(args: Namespace) -> int:
    if args.id is None:
        if args.force:
            raise UsageError("--force needs a copy's id.", "`outrider guard restore` lists them.")
        return _list(args)
    report = restore.restore(Home.find(), args.id, force=args.force)
    if args.json:
        output.print_json(report)
    else:
        _print_report(report)
    return exit_codes.FAILED if report["aside"] else exit_codes.OK


def _list(args: Namespace) -> int:
    copies = restore.listed(Home.find())
    if args.json:
        output.print_json(copies)
        return exit_codes.OK
    if not copies:
        output.print_note(
            "Nothing has been rescued. A copy is made before a call destroys what git could not give back."
        )
        return exit_codes.OK
    shown = copies if args.all else _likeliest(copies)
    tables.print_table([("ID", "AGE", "CALL", "FILES", "WORKSPACE"), *map(_row, shown)], elastic=(2, 3, 4))
    if len(shown) < len(copies):
        output.print_note(f"--all lists {len(copies) - len(shown):,} more.")
    output.print_note(f"To bring one back: {command('guard', 'restore', 'ID')}")
    return exit_codes.OK


def _likeliest(copies: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Pick the newest deletions and the newest edits, so that a busy hour of edits hides no deletion."""
    current = [copy for copy in copies if not copy["superseded"]]
    deletions = [copy for copy in current if copy["deleted"]]
    edits = [copy for copy in current if not copy["deleted"]]
    return sorted(deletions[:_COPIES_LISTED] + edits[:_COPIES_LISTED], key=lambda copy: -copy["at"])


def _row(copy: dict[str, Any]) -> tuple[str, ...]:
    age = duration(max(round(time.time() - copy["at"]), 0))
    files = _describe_files(copy["files"], copy["workspace"]).replace("\n", "\\n")
    return copy["id"], age, copy["call"], files, copy["workspace"]


def _describe_files(paths: list[str], workspace: str) -> str:
    first = paths[0].removeprefix(f"{workspace}/")
    if len(paths) == 1:
        return first
    folder = f"{os.path.commonpath(paths)}/".removeprefix(f"{workspace}/")
    if folder:
        return f"{count(len(paths), 'file')} in {folder}"
    return f"{first} and {len(paths) - 1:,} more"


def _print_report(report: dict[str, Any]) -> None:
    for path in report["restored"][:_FILES_NAMED]:
        output.print_line(f"restored  {path}")
    output.print_line(f"Restored {count(len(report['restored']), 'file')}.")
    if report["unchanged"]:
        output.print_line(f"Already as in the copy: {count(len(report['unchanged']), 'file')}.")
    if report["replaced"]:
        output.print_line(f"What they replaced is now the copy {report['replaced']}.")
    for path, copy in list(report["aside"].items())[:_FILES_NAMED]:
        output.print_note(
            f"Left alone, since it may hold newer work: {path}\n  The rescued version is at {copy}"
        )
    if report["aside"]:
        forcing = command("guard", "restore", report["id"], "--force")
        output.print_note(
            f"Not restored: {count(len(report['aside']), 'file')}. Merge by hand, or run: {forcing}"
        )
    else:
        output.print_note("Files that git has were not copied. `git restore` brings those back.")
