"""The subcommands of `outrider guard` that read the record. None needs the daemon."""

from __future__ import annotations

import json
import os
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from outrider.core.errors import BrokenRecord, NotInstalled, StoreError, UsageError
from outrider.core.wording import count, one_line
from outrider.frontends.cli import exit_codes, output, tables
from outrider.frontends.cli.arguments import age, confirmed, positive, seconds
from outrider.frontends.cli.parser import set_handler
from outrider.guard import dialects, hook_events
from outrider.guard.record import reading
from outrider.guard.record.store import Record
from outrider.host.paths import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from outrider.guard.record.export import Lines

_CHANGES_SHOWN = 200


def _record() -> Record:
    record = Record(Home.find(), wait_s=10)
    with suppress(StoreError):  # A full disk must not keep the record from being read.
        record.catch_up()
    return record


def _add_filters(parser: ArgumentParser) -> None:
    parser.add_argument("--repo", metavar="PATH", help="only this repository's")
    parser.add_argument("--since", type=seconds, metavar="AGE", help="only within this time, such as 7d")


def _filters(record: Record, args: Namespace) -> dict[str, Any]:
    filters: dict[str, Any] = {"since": None if args.since is None else time.time() - args.since}
    if args.repo:
        from outrider.guard.record.conversations import workspaces_of

        filters["workspaces"] = workspaces_of(record, os.path.abspath(os.path.expanduser(args.repo)))
    return filters


def _conversation(record: Record, name: str) -> str:
    from outrider.guard.record.conversations import id_of

    return id_of(record, name)


def _clock(ts: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(ts))


def add_log(parser: ArgumentParser) -> None:
    _add_filters(parser)
    parser.add_argument("--conversation", metavar="ID", help="only this one's; the id's start is enough")
    parser.add_argument("--run", metavar="ID", help="only this delegated run's")
    example_event = dialects.event_for(hook_events.SHELL_GATE)
    parser.add_argument("--event", metavar="NAME", help=f"only this event, such as {example_event}")
    parser.add_argument("--rule", metavar="RULE", help="only this rule's decisions")
    parser.add_argument("--refused", action="store_true", help="only refused and held calls")
    parser.add_argument("--before", type=positive, metavar="SEQ", help="only entries before this one")
    parser.add_argument("--limit", type=positive, default=50, metavar="N", help="the last N (%(default)s)")
    set_handler(parser, _log, "guard log --refused --since 1d")


def _log(args: Namespace) -> int:
    record = _record()
    found = reading.log(
        record,
        conversation=args.conversation and _conversation(record, args.conversation),
        verdicts=("block", "hold") if args.refused else (),
        limit=args.limit + 1,
        **{name: getattr(args, name) for name in ("run", "event", "rule", "before")},
        **_filters(record, args),
    )
    shown = found[: args.limit][::-1]
    if args.json:
        output.print_json(shown)
    elif shown:
        tables.print_table([("TIME", "ID", "EVENT", "VERDICT", "WHAT"), *map(_row, shown)])
    else:
        output.print_note(
            "No entries to show." + " `outrider guard install` starts the record." * (not record.exists)
        )
    if len(found) > len(shown):
        output.print_note(f"There are earlier ones: add --before {shown[0]['seq']}.")
    return exit_codes.OK


def _row(found: dict[str, Any]) -> tuple[str, ...]:
    what = "(expired)" if found["title"] is None else one_line(f"{found['tool']} {found['title']}", 100)
    return _clock(found["ts"]), found["id"], one_line(found["event"], 30), _verdict(found), what


def _verdict(found: dict[str, Any]) -> str:
    return f"{found['verdict'] or '-'} {found['rule']}".rstrip()


def add_show(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a decision's or an entry's id, or its start")
    set_handler(parser, _show, "guard show 3f9c2a71")


def _show(args: Namespace) -> int:
    found = reading.entry(_record(), args.id)
    if args.json:
        output.print_json(found)
    else:
        output.print_line("\n".join(_described(found)))
    return exit_codes.OK


def _described(found: dict[str, Any]) -> Iterator[str]:
    verdict = found["verdict_details"] or {}
    rows = {
        "time": _clock(found["ts"]),
        "call": f"{found['tool']} {found['title'] or ''}".strip(),
        "verdict": found["verdict"] and _verdict(found),
        "reason": verdict.get("reason"),
        "found": verdict.get("subject"),
        "safe way": verdict.get("safe_way"),
        "run mode": (found["entry"] or {}).get("permission_mode"),
        **(found["notes"] or {}),
        **{name: found[name] for name in ("about", "conversation", "run", "workspace", "model")},
        "Cursor": f"{found['surface']} {found['cursor_version']}".strip(),
    }
    yield f"{found['id']}: {found['event']} ({found['source']}), entry {found['seq']}"
    yield from (f"  {label:<13}{one_line(str(value), 2000)}" for label, value in rows.items() if value)
    yield from (f"  {'also':<13}{'  '.join(_row(each))}" for each in found["related"])
    yield (
        "Its body has expired."
        if found["expired"]
        else json.dumps(found["payload"], indent=2, ensure_ascii=False)
    )


def add_verify(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--checkpoint",
        action="append",
        default=[],
        metavar="FILE",
        help="also against what `guard export --checkpoint` printed; may be repeated",
    )
    set_handler(
        parser, _verify, "guard verify --checkpoint monday.json    # exits with 5 if the record is broken"
    )


def _verify(args: Namespace) -> int:
    from outrider.guard.record.signed_head import read_head
    from outrider.guard.record.verifying import verify

    checkpoints, cure = [], "Make one with: outrider guard export --checkpoint > FILE"
    for path in args.checkpoint:
        try:
            checkpoint = read_head(path)
        except BrokenRecord as error:
            raise UsageError(error.cause, cure) from None
        if checkpoint is None:
            raise UsageError(f"There is no checkpoint at {path}.", cure)
        checkpoints.append(checkpoint)
    report = verify(_record(), checkpoints)
    if args.json:
        output.print_json(report)
    elif report["ok"]:
        entries, unsigned = report["entries"], report["entries"] - report["signed"]
        output.print_line(f"The record is intact: {entries:,} {'entry' if entries == 1 else 'entries'}.")
        if report["signed"]:
            head = report["head"]
            output.print_line(
                f"Signed up to entry {head['seq']:,} at {_clock(head['ts_ms'] / 1000)} by {head['key']}."
            )
        if unsigned:
            output.print_line(f"Not signed yet: the last {unsigned:,}. The daemon signs them when it runs.")
        if report["expired"]:
            output.print_line(f"Expired bodies: {report['expired']:,}.")
    else:
        output.print_line("\n  ".join(("The record is broken:", *report["problems"])))
    return exit_codes.OK if report["ok"] else exit_codes.REFUSED


def add_replay(parser: ArgumentParser) -> None:
    parser.add_argument("--policy", metavar="FILE", help="try this file in place of your policy.toml")
    _add_filters(parser)
    set_handler(parser, _replay, "guard replay --policy draft.toml --since 30d")


def _replay(args: Namespace) -> int:
    from outrider.guard.record.replay import replay

    path = args.policy and os.path.abspath(os.path.expanduser(args.policy))
    if path and not os.path.isfile(path):
        raise UsageError(f"There is no file {path}.", "Give --policy a policy file.")
    record, calls, changed, changes = _record(), 0, 0, []
    for call in replay(record, path, **_filters(record, args)):
        calls, changed = calls + 1, changed + call["changed"]
        if call["changed"] and (args.json or changed <= _CHANGES_SHOWN):
            changes.append(call)
    if args.json:
        output.print_json({"calls": calls, "changed": changed, "changes": changes})
        return exit_codes.OK
    if changes:
        rows = [
            (_clock(c["ts"]), c["id"], _verdict(c["then"]), _verdict(c["now"]), one_line(c["title"], 80))
            for c in changes
        ]
        tables.print_table([("TIME", "ID", "THEN", "NOW", "CALL"), *rows])
    rest = " --json lists them all." * (changed > len(changes))
    output.print_line(f"{changed:,} of {count(calls, 'decision')} would change.{rest}")
    return exit_codes.OK


def add_export(parser: ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "--otlp", metavar="URL", help="send new entries to an OpenTelemetry collector, over HTTP"
    )
    what.add_argument("--resume", action="store_true", help="print only what is new since the last --resume")
    what.add_argument("--checkpoint", action="store_true", help="print the signed head, to keep elsewhere")
    parser.add_argument("--after", type=int, metavar="SEQ", help="start after this entry")
    examples = "guard export > record.jsonl", "guard export --otlp http://localhost:4318"
    set_handler(parser, _export, *examples, "guard export --checkpoint > monday.json")


def _export(args: Namespace) -> int:
    from outrider.guard.record.export import export

    record, after = _record(), args.after and max(args.after, 0)
    if args.checkpoint:
        from outrider.guard.record.signing import sign

        output.print_json(sign(record)._asdict())
    elif args.otlp is not None:
        try:
            from outrider.guard.record.otel import Collector
        except ImportError:
            raise NotInstalled(
                "OpenTelemetry is not installed.", "Install Outrider as 'outrider[otel]'."
            ) from None
        collector = Collector(args.otlp)
        sent = export(record, collector.send, after=after, destination=collector.address)
        if args.json:
            output.print_json({"sent": sent})
        else:
            output.print_line(f"Entries sent: {sent:,}.")
    else:
        export(record, _print, after=after, destination="stdout" if args.resume else None)
    return exit_codes.OK


def _print(lines: Lines) -> None:
    sys.stdout.writelines(f"{line}\n" for _, line in lines)
    sys.stdout.flush()


def add_expire(parser: ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument(
        "--older-than", type=age, metavar="AGE", help="the bodies older than this, such as 90d"
    )
    which.add_argument("--conversation", metavar="ID", help="the bodies of this conversation")
    parser.add_argument("-y", "--yes", action="store_true", help="erase them without asking")
    set_handler(parser, _expire, "guard expire --older-than 90d --yes")


def _expire(args: Namespace) -> int:
    from outrider.guard.record import expiry

    record, now = _record(), time.time()
    conversation = None if args.conversation is None else _conversation(record, args.conversation)
    if not (
        args.yes or confirmed("Erase those prompts, replies, commands and outputs? This cannot be undone.")
    ):
        raise UsageError("Nothing was erased.", "Add --yes to erase them.")
    if conversation:
        erased = expiry.expire_conversations(record, [conversation])
    else:
        erased = expiry.expire_before(record, now - args.older_than)
    if args.json:
        output.print_json({"erased": erased})
    else:
        output.print_line(f"Bodies erased: {erased:,}. Their entries stay in the chain.")
    return exit_codes.OK


def add_serve(parser: ArgumentParser) -> None:
    parser.add_argument("server", choices=("witness", "context"), help="which of the two")
    parser.add_argument("--workspace", default="", metavar="PATH", help="default: the working folder")
    set_handler(parser, _serve, "guard serve witness    # Cursor starts it; see `guard install`", json=False)


def _serve(args: Namespace) -> int:
    import asyncio
    import gc

    gc.disable()  # As in `outrider mcp`.
    from outrider.frontends.guard_mcp.server import serve

    gc.freeze()
    gc.enable()
    # Cursor may leave ${workspaceFolder} as it is, or put ~ in it.
    folder = os.path.expanduser(args.workspace)
    asyncio.run(serve(args.server, os.path.abspath(folder) if os.path.isdir(folder) else os.getcwd()))
    return exit_codes.OK
