"""`outrider guard install` and `uninstall`: add the guard to Cursor's hooks, or take it out."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress

from outrider.core.errors import OutriderError, SettingsError, UsageError
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.parser import set_handler
from outrider.frontends.guard_mcp import install as guard_mcp
from outrider.guard.cursor.hooks_file import REGISTERED, HooksFile, Receipt, restore
from outrider.guard.launcher import trouble_starting, write_launcher
from outrider.guard.policy import Policy, repository_top
from outrider.host.config_edit.text_files import read_text
from outrider.host.cursor.hook_command import PROJECT, USER
from outrider.host.paths import Home


def _add_scope_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--project", action="store_true", help="use this repository's .cursor/hooks.json, not yours"
    )
    parser.add_argument("--repo", metavar="PATH", help="with --project, another repository")


def add_install(parser: ArgumentParser) -> None:
    _add_scope_options(parser)
    set_handler(parser, _install, "guard install", "guard install --project")


def add_uninstall(parser: ArgumentParser) -> None:
    _add_scope_options(parser)
    set_handler(parser, _uninstall, "guard uninstall")


def _hooks_file(home: Home, args: Namespace) -> tuple[HooksFile, str]:
    """Return the hooks file that the options choose, and its scope: the user's or the project's."""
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
    file, scope = _hooks_file(home, args)
    if scope == PROJECT:
        file.require_unlinked()
    file.load()  # Raises for a broken file, before anything is written.
    write_launcher(home)
    if trouble := trouble_starting(home, sys.executable):
        raise OutriderError(
            f"The hook does not start: {trouble}", "Install Outrider again. Nothing was registered."
        )
    changed = file.add(scope)
    tools = _change_mcp_servers(home, file, _add_mcp_servers) if scope == USER else []
    if not file.guards(scope):
        raise SettingsError(f"{file.path} was changed by another program meanwhile.", "Run this again.")
    for problem in Policy(home, os.path.abspath(os.path.expanduser(args.repo or "."))).problems:
        output.print_note(f"outrider: {problem}")
    if args.json:
        output.print_json({"file": file.path, "events": len(REGISTERED), "changed": changed, "also": tools})
        return exit_codes.OK
    when = "now" if changed else "already"
    output.print_line(f"The guard is {when} on {len(REGISTERED)} events in {file.path}.")
    for path in tools:
        output.print_line(f"Also wrote {path}.")
    if changed:
        undo = "outrider guard uninstall --project" if scope == PROJECT else "outrider guard uninstall"
        output.print_note(
            f"Restart Cursor to be sure that it loads them. Run `{undo}` before removing Outrider."
        )
    if changed and scope == PROJECT:
        output.print_note(
            "Do not commit these entries: where their paths do not exist, they block every call."
        )
    return exit_codes.OK


def _uninstall(args: Namespace) -> int:
    home = Home.find()
    file, scope = _hooks_file(home, args)
    tools = _change_mcp_servers(home, file, _remove_mcp_servers) if scope == USER else []
    changed = file.take_out(scope)
    text = f"The guard is no longer in {file.path}." if changed else f"The guard is not in {file.path}."
    output.print_result({"file": file.path, "changed": changed, "also": tools}, text, as_json=args.json)
    return exit_codes.OK


def _change_mcp_servers(home: Home, file: HooksFile, change: Callable[[Home, str], list[str]]) -> list[str]:
    """Add or remove the guard's MCP servers and skills, and return the files that changed.

    The guard works without them, so a failure is only reported.
    """
    try:
        return change(home, os.path.dirname(file.path))
    except OutriderError as error:
        output.print_note(f"outrider: The guard's MCP servers and skills were left as they are. {error}")
        return []


def _add_mcp_servers(home: Home, folder: str) -> list[str]:
    """Keep a receipt with the user's own mcp.json, so that `uninstall` can restore it byte for byte."""
    path = os.path.join(folder, "mcp.json")
    receipt = Receipt(home, path)
    earlier = receipt.read()
    before = _text_if_there(path)
    changed = guard_mcp.install(home, folder)
    if earlier and earlier["written"] == before:
        receipt.write(original=earlier["original"], written=read_text(path))
    elif "outrider-witness" not in (before or ""):
        receipt.write(original=before, written=read_text(path))
    return changed


def _remove_mcp_servers(home: Home, folder: str) -> list[str]:
    path = os.path.join(folder, "mcp.json")
    receipt = Receipt(home, path)
    earlier = receipt.read()
    before = _text_if_there(path)
    changed = guard_mcp.uninstall(home, folder)
    if earlier and earlier["written"] == before:  # Nobody has edited it since we wrote it.
        restore(path, earlier["original"])
    receipt.forget()
    with suppress(OSError):
        os.rmdir(os.path.join(folder, "skills"))
    return changed


def _text_if_there(path: str) -> str | None:
    return read_text(path) if os.path.exists(path) else None
