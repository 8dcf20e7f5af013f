"""`outrider setup`: let another agent delegate."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.arguments import confirmed
from outrider.frontends.cli.parser import set_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.frontends.setup.plan import Change

_HOSTS = ("claude", "codex", "cursor", "vscode", "hermes")
_CLASH = (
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
    changes, notes = _hermes(args) if args.host == "hermes" else _server(args)
    if args.json:
        listed = [
            {"path": each.path, "action": "remove" if each.text is None else "write"} for each in changes
        ]
        output.print_json({"host": args.host, "dry_run": args.dry_run, "changes": listed, "notes": notes})
        return exit_codes.OK
    verbs = ("Would write", "Would remove") if args.dry_run else ("Wrote", "Removed")
    output.print_line(
        "\n".join(f"{verbs[each.text is None]} {each.path}" for each in changes) or "Nothing to change."
    )
    for note in notes:
        output.print_note(note)
    return exit_codes.OK


def _server(args: Namespace) -> tuple[list[Change], list[str]]:
    from outrider.frontends.setup import plan
    from outrider.frontends.setup.mcp_hosts import servers

    host = servers()[args.host]
    changes = host.plan(remove=args.remove)
    if not args.dry_run:
        plan.apply(changes)
    return changes, [] if args.remove or args.dry_run else [f"Restart {host.title}. {host.advice}"]


def _hermes(args: Namespace) -> tuple[list[Change], list[str]]:
    from outrider.frontends.hermes import ghost_cursor_import
    from outrider.frontends.setup import plan
    from outrider.frontends.setup.hermes import Hermes

    host = Hermes.find()
    clashes = not args.remove and host.loads(ghost_cursor_import.NAME)
    replace = args.replace_ghost_cursor and not args.remove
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
        notes.append(_CLASH)
    if changes and not args.dry_run:
        notes.append(host.advice)
    return changes, notes
