"""The subcommands of `outrider guard` with which a person sees held calls and exceptions, and decides them."""

import os
import pwd
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from outrider.core.errors import UsageError
from outrider.core.replies import Hold
from outrider.core.wording import command, duration, one_line
from outrider.frontends.cli import exit_codes, output, tables
from outrider.frontends.cli.arguments import seconds
from outrider.frontends.cli.parser import set_handler
from outrider.guard import exceptions, holds
from outrider.guard.record.store import Record
from outrider.host.paths import Home
from outrider.host.sqlite import explained

_SCOPES = {
    "once": "the same call passes once",
    "session": "the rule is lifted in that conversation",
    "call": "this exact call passes in that workspace",
    "workspace": "the rule is lifted in that repository and its worktrees",
}
_HOST_SCOPES = {
    "once": "one run may reach the host",
    "session": "that session may reach the host",
    "call": "sandboxes in that workspace may reach the host",
    "workspace": "sandboxes in that repository and its worktrees may reach the host",
}


@contextmanager
def open_record() -> Iterator[Record]:
    with Record(Home.find(), wait_s=10) as record, explained(record.files.database):
        yield record


def _add_id(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="the decision's id, or its start")


def user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def add_holds(parser: ArgumentParser) -> None:
    set_handler(parser, _holds, "guard holds", "guard holds --json")


def _holds(args: Namespace) -> int:
    with open_record() as record:
        waiting = holds.waiting(record)
    if args.json:
        output.print_json(waiting)
        return exit_codes.OK
    for hold in waiting:
        _print_hold(hold)
    output.print_note(
        "Decide with `outrider guard approve ID` or `guard deny ID`." if waiting else "Nothing waits."
    )
    return exit_codes.OK


def _print_hold(hold: Hold) -> None:
    what = "exception asked for" if hold.request else f"held for the {hold.decider}"
    age = duration(max(time.time() - hold.at, 0))
    waits = ", the agent waits" if hold.agent_waits else ""
    output.print_line(f"{hold.id}  {what} {age} ago{waits}")
    details = hold.title.split("\n")
    details.append(f"in {hold.workspace or 'no workspace'}")
    details.append(f"rule {hold.rule}: {hold.reason}")
    if hold.request:
        details.append(f"why: {one_line(hold.request, exceptions.REASON_CHARS)}")
    for line in details:
        output.print_line(f"    {line}")


def add_approve(parser: ArgumentParser) -> None:
    _add_id(parser)
    parser.add_argument("--scope", choices=_SCOPES, help="how far it reaches (default: once)")
    parser.add_argument("--for", dest="lasts_s", metavar="TIME", type=seconds, help="how long it lasts")
    set_handler(parser, _approve, "guard approve 7f3a", "guard approve 7f3a --scope workspace --for 2d")


def _approve(args: Namespace) -> int:
    from outrider.host.process.caller import is_agents_shell

    if is_agents_shell(os.environ):
        raise UsageError("This is an agent's shell, and only a person can approve.", "Use your own terminal.")
    if args.lasts_s == 0:
        raise UsageError(
            "An approval cannot last for no time, nor for ever.", "Give --for a time such as 2h."
        )
    with open_record() as record:
        approval = holds.approve(record, args.id, user_name(), args.scope, args.lasts_s)
        effects = _HOST_SCOPES if holds.find(record, approval["id"]).is_for_host else _SCOPES
    lasting = f", for {duration(round(approval['expires'] - time.time()))}" if approval["expires"] else ""
    effect = effects[approval["scope"]]
    sentence = f"Approved {approval['id']}: {effect}{lasting}.\n    {one_line(approval['title'], 200)}"
    output.print_result(approval, sentence, as_json=args.json)
    return exit_codes.OK


def add_deny(parser: ArgumentParser) -> None:
    _add_id(parser)
    parser.add_argument("--reason", default="", help="what the agent is told")
    set_handler(parser, _deny, 'guard deny 7f3a --reason "Not on a Friday."')


def _deny(args: Namespace) -> int:
    with open_record() as record:
        denied = holds.deny(record, args.id, user_name(), args.reason)
    output.print_result(denied, f"Denied {denied['id']}.", as_json=args.json)
    return exit_codes.OK


def add_exception(parser: ArgumentParser) -> None:
    _add_id(parser)
    parser.add_argument("--reason", required=True, help="why the call should be allowed")
    set_handler(parser, _exception, 'guard exception 7f3a --reason "The branch is mine alone."')


def _exception(args: Namespace) -> int:
    with open_record() as record:
        stopped = holds.find(record, args.id)
        exceptions.request(record, stopped, args.reason)
    approving = command("guard", "approve", stopped.id)
    sentence = f"An exception to {stopped.rule} is requested. A person grants it with: {approving}"
    output.print_result(
        {"id": stopped.id, "rule": stopped.rule, "state": "requested"}, sentence, as_json=args.json
    )
    return exit_codes.OK


def add_exceptions(parser: ArgumentParser) -> None:
    set_handler(parser, _exceptions, "guard exceptions")


def _exceptions(args: Namespace) -> int:
    with open_record() as record:
        found = exceptions.listed(record)
    if args.json:
        output.print_json(found)
    elif not found:
        output.print_note("There are no exceptions.")
    else:
        rows = [("ID", "STATE", "SCOPE", "ENDS IN", "RULE", "CALL")]
        for exception in found:
            left = (
                duration(max(exception["expires"] - time.time(), 0))
                if exception["state"] == "granted"
                else ""
            )
            rows.append(
                (
                    exception["id"],
                    exception["state"],
                    exception["scope"],
                    left,
                    exception["rule"],
                    one_line(exception["title"], 60),
                )
            )
        tables.print_table(rows)
    return exit_codes.OK


def add_revoke(parser: ArgumentParser) -> None:
    _add_id(parser)
    set_handler(parser, _revoke, "guard revoke 7f3a")


def _revoke(args: Namespace) -> int:
    with open_record() as record:
        stopped = holds.find(record, args.id)
        if not exceptions.revoke(record, stopped, user_name()):
            raise UsageError(
                f"Nothing is granted for {stopped.id}.", "`outrider guard exceptions` lists them."
            )
    output.print_result({"id": stopped.id, "state": "revoked"}, f"Revoked {stopped.id}.", as_json=args.json)
    return exit_codes.OK
