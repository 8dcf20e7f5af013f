"""`outrider guard restore`."""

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

_LISTED = 20
_NAMED = 20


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
    done = restore.restore(Home.find(), args.id, force=args.force)
    if args.json:
        output.print_json(done)
    else:
        _report(done)
    return exit_codes.FAILED if done["aside"] else exit_codes.OK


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
    """The newest deletions and the newest edits, so that a busy hour of edits hides no deletion."""
    current = [copy for copy in copies if not copy["superseded"]]
    deletions = [copy for copy in current if copy["deleted"]]
    edits = [copy for copy in current if not copy["deleted"]]
    return sorted(deletions[:_LISTED] + edits[:_LISTED], key=lambda copy: -copy["at"])


def _row(copy: dict[str, Any]) -> tuple[str, ...]:
    workspace, paths = copy["workspace"], copy["files"]
    files = paths[0].removeprefix(f"{workspace}/")
    if len(paths) > 1:
        folder = f"{os.path.commonpath(paths)}/".removeprefix(f"{workspace}/")
        files = (
            f"{count(len(paths), 'file')} in {folder}" if folder else f"{files} and {len(paths) - 1:,} more"
        )
    age = duration(max(round(time.time() - copy["at"]), 0))
    return copy["id"], age, copy["call"], files.replace("\n", "\\n"), workspace


def _report(done: dict[str, Any]) -> None:
    for path in done["restored"][:_NAMED]:
        output.print_line(f"restored  {path}")
    output.print_line(f"Restored {count(len(done['restored']), 'file')}.")
    if done["unchanged"]:
        output.print_line(f"Already as in the copy: {count(len(done['unchanged']), 'file')}.")
    if done["replaced"]:
        output.print_line(f"What they replaced is now the copy {done['replaced']}.")
    for path, copy in list(done["aside"].items())[:_NAMED]:
        output.print_note(
            f"Left alone, since it may hold newer work: {path}\n  The rescued version is at {copy}"
        )
    if done["aside"]:
        forcing = command("guard", "restore", done["id"], "--force")
        output.print_note(
            f"Not restored: {count(len(done['aside']), 'file')}. Merge by hand, or run: {forcing}"
        )
    else:
        output.print_note("Files that git has were not copied. `git restore` brings those back.")
