"""`outrider guard restore`."""

import os
import time
from argparse import ArgumentParser, Namespace
from typing import Any

from outrider.core.errors import UsageError
from outrider.core.wording import command as spelled
from outrider.core.wording import count, duration
from outrider.frontends.cli import output
from outrider.frontends.cli.arguments import command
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
    command(parser, _restore, "guard restore", "guard restore 3fa8c2d1")


def _restore(args: Namespace) -> int:
    if args.id is None:
        if args.force:
            raise UsageError("--force needs a copy's id.", "`outrider guard restore` lists them.")
        return _list(args)
    done = restore.restore(Home.find(), args.id, force=args.force)
    if args.json:
        output.emit(done)
    else:
        _report(done)
    return output.FAILED if done["aside"] else output.OK


def _list(args: Namespace) -> int:
    copies = restore.listed(Home.find())
    if args.json:
        output.emit(copies)
        return output.OK
    if not copies:
        output.tell(
            "Nothing has been rescued. A copy is made before a call destroys what git could not give back."
        )
        return output.OK
    shown = copies if args.all else _likeliest(copies)
    output.table([("ID", "AGE", "CALL", "FILES", "WORKSPACE"), *map(_row, shown)], elastic=(2, 3, 4))
    if len(shown) < len(copies):
        output.tell(f"--all lists {len(copies) - len(shown):,} more.")
    output.tell(f"To bring one back: {spelled('guard', 'restore', 'ID')}")
    return output.OK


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
        output.say(f"restored  {path}")
    output.say(f"Restored {count(len(done['restored']), 'file')}.")
    if done["unchanged"]:
        output.say(f"Already as in the copy: {count(len(done['unchanged']), 'file')}.")
    if done["replaced"]:
        output.say(f"What they replaced is now the copy {done['replaced']}.")
    for path, copy in list(done["aside"].items())[:_NAMED]:
        output.tell(f"Left alone, since it may hold newer work: {path}\n  The rescued version is at {copy}")
    if done["aside"]:
        forcing = spelled("guard", "restore", done["id"], "--force")
        output.tell(f"Not restored: {count(len(done['aside']), 'file')}. Merge by hand, or run: {forcing}")
    else:
        output.tell("Files that git has were not copied. `git restore` brings those back.")
