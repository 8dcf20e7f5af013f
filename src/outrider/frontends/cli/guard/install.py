"""`outrider guard install` and `uninstall`."""

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from outrider.core.errors import OutriderError, SettingsError, UsageError
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.parser import set_handler
from outrider.guard.cursor.hooks_file import REGISTERED, HooksFile, Receipt, restore
from outrider.guard.launcher import trouble_starting, write_launcher
from outrider.guard.policy import Policy, repository_top
from outrider.host.config_edit.text_files import read_text
from outrider.host.cursor.hook_command import PROJECT, USER
from outrider.host.paths import Home


def _add_place(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--project", action="store_true", help="use this repository's .cursor/hooks.json, not yours"
    )
    parser.add_argument("--repo", metavar="PATH", help="with --project, another repository")


def add_install(parser: ArgumentParser) -> None:
    _add_place(parser)
    set_handler(parser, _install, "guard install", "guard install --project")


def add_uninstall(parser: ArgumentParser) -> None:
    _add_place(parser)
    set_handler(parser, _uninstall, "guard uninstall")


def _place(home: Home, args: Namespace) -> tuple[HooksFile, str]:
    if not args.project:
        if args.repo:
            raise UsageError(
                "A project's files are touched only with --project.", "Add it, or leave out --repo."
            )
        return HooksFile(home, os.path.expanduser("~")), USER
    folder = os.path.realpath(os.path.expanduser(args.repo or "."))
    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder.", "Give --repo the project's folder.")
    return HooksFile(home, folder if args.repo else repository_top(folder)), PROJECT


def _install(args: Namespace) -> int:
    home = Home.find()
    file, scope = _place(home, args)
    if scope == PROJECT:
        file.require_unlinked()
    file.load()
    write_launcher(home)
    if trouble := trouble_starting(home, sys.executable):
        raise OutriderError(
            f"The hook does not start: {trouble}", "Install Outrider again. Nothing was registered."
        )
    changed = file.add(scope)
    tools = _with_tools(home, file, install=True) if scope == USER else []
    if not file.guards(scope):
        raise SettingsError(f"{file.path} was changed by another program meanwhile.", "Run this again.")
    for problem in Policy(home, os.path.abspath(os.path.expanduser(args.repo or "."))).problems:
        output.print_note(f"outrider: {problem}")
    if args.json:
        output.print_json({"file": file.path, "events": len(REGISTERED), "changed": changed, "also": tools})
        return exit_codes.OK
    output.print_line(
        f"The guard is {'now' if changed else 'already'} on {len(REGISTERED)} events in {file.path}."
    )
    for path in tools:
        output.print_line(f"Also wrote {path}.")
    if changed:
        undo = "outrider guard uninstall" + " --project" * (scope == PROJECT)
        output.print_note(
            f"Restart Cursor to be sure that it loads them. Run `{undo}` before removing Outrider."
        )
    if changed and scope == PROJECT:
        output.print_note(
            "Do not commit these entries: where their paths do not exist, they block every call."
        )
    return exit_codes.OK


def _uninstall(args: Namespace) -> int:
    file, scope = _place(home := Home.find(), args)
    tools = _with_tools(home, file, install=False) if scope == USER else []
    changed = file.take_out(scope)
    if args.json:
        output.print_json({"file": file.path, "changed": changed, "also": tools})
    else:
        output.print_line(f"The guard is {'no longer' if changed else 'not'} in {file.path}.")
    return exit_codes.OK


def _with_tools(home: Home, file: HooksFile, *, install: bool) -> list[str]:
    """The MCP servers and skills. The guard works without them, so their trouble is only told."""
    from outrider.frontends.guard_mcp import install as tools

    folder = os.path.dirname(file.path)
    receipt = Receipt(home, servers := os.path.join(folder, "mcp.json"))
    try:
        known, before = receipt.read(), read_text(servers) if os.path.exists(servers) else None
        changed = (tools.install if install else tools.uninstall)(home, folder)
        untouched = bool(known) and known["written"] == before
        if not install:
            if untouched:
                restore(servers, known["original"])
            receipt.forget()
        elif untouched or "outrider-witness" not in (before or ""):
            receipt.write(original=known["original"] if untouched else before, written=read_text(servers))
    except OutriderError as error:
        output.print_note(f"outrider: The guard's MCP servers and skills were left as they are. {error}")
        return []
    if not install:
        with suppress(OSError):
            os.rmdir(os.path.join(folder, "skills"))
    return changed
