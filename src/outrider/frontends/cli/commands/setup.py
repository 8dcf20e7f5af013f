"""`outrider setup`: let another agent delegate to Cursor."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.arguments import confirmed
from outrider.frontends.cli.parser import set_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.frontends.setup.plan import PlannedFile

_HOSTS = ("claude", "codex", "cursor", "vscode", "hermes")
_PAST_TENSE = {"write": "Wrote", "remove": "Removed"}
_CLASH_NOTE = (
    "ghost_cursor is enabled, and its tools have the same names, so only one of the two can work."
    " To disable it and take over its sessions: outrider setup hermes --replace-ghost-cursor"
)


def add_setup(parser: ArgumentParser) -> None:
    parser.add_argument("host", type=str.lower, choices=_HOSTS, help="the program that will delegate")
    parser.add_argument("--dry-run", action="store_true", help="name the files that would change")
    parser.add_argument("--remove", action="store_true", help="take out what set-up added")
    parser.add_argument(
        "--replace-ghost-cursor",
        action=BooleanOptionalAction,
        help="hermes: disable ghost_cursor and take over its sessions (default: ask, at a terminal)",
    )
    set_handler(parser, _setup, "setup claude", "setup hermes --dry-run")


def _setup(args: Namespace) -> int:
    set_up = _set_up_hermes if args.host == "hermes" else _set_up_mcp_host
    changes, notes = set_up(args)
    if args.json:
        listed = [{"path": change.path, "action": _action(change)} for change in changes]
        output.print_json({"host": args.host, "dry_run": args.dry_run, "changes": listed, "notes": notes})
        return exit_codes.OK
    for change in changes:
        action = _action(change)
        verb = f"Would {action}" if args.dry_run else _PAST_TENSE[action]
        output.print_line(f"{verb} {change.path}")
    if not changes:
        output.print_line("Nothing to change.")
    for note in notes:
        output.print_note(note)
    return exit_codes.OK


def _action(change: PlannedFile) -> str:
    return "remove" if change.text is None else "write"


def _set_up_mcp_host(args: Namespace) -> tuple[list[PlannedFile], list[str]]:
    """Register our MCP server with the host. Return the changes to its files, and notes for the user."""
    from outrider.frontends.setup import plan
    from outrider.frontends.setup.mcp_hosts import mcp_hosts

    host = mcp_hosts()[args.host]
    changes = host.plan(remove=args.remove)
    if not args.dry_run:
        plan.apply(changes)
    if args.remove or args.dry_run:
        return changes, []
    return changes, [f"Restart {host.title}. {host.advice}"]


def _set_up_hermes(args: Namespace) -> tuple[list[PlannedFile], list[str]]:
    """Install our plugin in Hermes. Return the changes to its files, and notes for the user."""
    from outrider.frontends.hermes import ghost_cursor_import
    from outrider.frontends.setup import plan
    from outrider.frontends.setup.hermes import Hermes

    host = Hermes.find()
    clashes = not args.remove and host.is_enabled(ghost_cursor_import.NAME)
    replace = False if args.remove else args.replace_ghost_cursor  # None if the user did not say.
    if clashes and replace is None and not args.dry_run:
        replace = confirmed(
            "ghost_cursor's tools have the same names. Disable it and take over its sessions?"
        )
    handles = ghost_cursor_import.handles(host.home) if replace else []
    changes = host.plan(remove=args.remove, replace_ghost=bool(replace))
    if args.dry_run:
        notes = [f"Would take over {handle.title!r}." for handle in handles]
    else:
        if changes:
            host.forget_bytecode()
        plan.apply(changes)
        notes = list(ghost_cursor_import.take_over(host.home, handles))
    if clashes and not replace:
        notes.append(_CLASH_NOTE)
    if changes and not args.dry_run:
        notes.append(host.advice)
    return changes, notes
