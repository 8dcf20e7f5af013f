"""The subcommands of `outrider guard` that read, verify, export and expire the record. None needs the daemon."""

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
from outrider.frontends.cli.arguments import age, confirmed, positive, seconds, time_ago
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
    from outrider.guard.record.signed_head import SignedHead

_CHANGES_SHOWN = 200


def _open_record() -> Record:
    record = Record(Home.find(), wait_s=10)
    with suppress(StoreError):  # A full disk must not keep the record from being read.
        record.catch_up()
    return record


def _add_filters(parser: ArgumentParser) -> None:
    parser.add_argument("--repo", metavar="PATH", help="only this repository's")
    parser.add_argument("--since", type=seconds, metavar="AGE", help="only within this time, such as 7d")


def _filters(record: Record, args: Namespace) -> dict[str, Any]:
    filters: dict[str, Any] = {"since": time_ago(args.since)}
    if args.repo:
        from outrider.guard.record.conversations import workspaces_of

        filters["workspaces"] = workspaces_of(record, os.path.abspath(os.path.expanduser(args.repo)))
    return filters


def _conversation_id(record: Record, name: str) -> str:
    from outrider.guard.record.conversations import id_of

    return id_of(record, name)


def _local_time(ts: float) -> str:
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
    record = _open_record()
    found = reading.log(
        record,
        conversation=_conversation_id(record, args.conversation) if args.conversation else None,
        verdicts=("block", "hold") if args.refused else (),
        limit=args.limit + 1,
        run=args.run,
        event=args.event,
        rule=args.rule,
        before=args.before,
        **_filters(record, args),
    )
    shown = found[: args.limit][::-1]
    if args.json:
        output.print_json(shown)
    elif shown:
        tables.print_table([("TIME", "ID", "EVENT", "VERDICT", "WHAT"), *map(_row, shown)])
    elif record.exists:
        output.print_note("No entries to show.")
    else:
        output.print_note("No entries to show. `outrider guard install` starts the record.")
    if len(found) > len(shown):
        output.print_note(f"There are earlier ones: add --before {shown[0]['seq']}.")
    return exit_codes.OK


def _row(entry: dict[str, Any]) -> tuple[str, ...]:
    what = "(expired)" if entry["title"] is None else one_line(f"{entry['tool']} {entry['title']}", 100)
    return _local_time(entry["ts"]), entry["id"], one_line(entry["event"], 30), _verdict_text(entry), what


def _verdict_text(entry: dict[str, Any]) -> str:
    return f"{entry['verdict'] or '-'} {entry['rule']}".rstrip()


def add_show(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a decision's or an entry's id, or its start")
    set_handler(parser, _show, "guard show 3f9c2a71")


def _show(args: Namespace) -> int:
    entry = reading.entry(_open_record(), args.id)
    if args.json:
        output.print_json(entry)
    else:
        output.print_line("\n".join(_describe(entry)))
    return exit_codes.OK


def _describe(entry: dict[str, Any]) -> Iterator[str]:
    verdict = entry["verdict_details"] or {}
    rows = {
        "time": _local_time(entry["ts"]),
        "call": f"{entry['tool']} {entry['title'] or ''}".strip(),
        "verdict": _verdict_text(entry) if entry["verdict"] else None,
        "reason": verdict.get("reason"),
        "found": verdict.get("subject"),
        "safe way": verdict.get("safe_way"),
        "run mode": (entry["entry"] or {}).get("permission_mode"),
        **(entry["notes"] or {}),
        **{name: entry[name] for name in ("about", "conversation", "run", "workspace", "model")},
        "Cursor": f"{entry['surface']} {entry['cursor_version']}".strip(),
    }
    yield f"{entry['id']}: {entry['event']} ({entry['source']}), entry {entry['seq']}"
    yield from (f"  {label:<13}{one_line(str(value), 2000)}" for label, value in rows.items() if value)
    yield from (f"  {'also':<13}{'  '.join(_row(related))}" for related in entry["related"])
    yield (
        "Its body has expired."
        if entry["expired"]
        else json.dumps(entry["payload"], indent=2, ensure_ascii=False)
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
    from outrider.guard.record.verifying import verify

    checkpoints = [_read_checkpoint(path) for path in args.checkpoint]
    report = verify(_open_record(), checkpoints)
    if args.json:
        output.print_json(report)
    elif report["ok"]:
        _print_intact(report)
    else:
        output.print_line("\n  ".join(("The record is broken:", *report["problems"])))
    return exit_codes.OK if report["ok"] else exit_codes.REFUSED


def _read_checkpoint(path: str) -> SignedHead:
    from outrider.guard.record.signed_head import read_head

    cure = "Make one with: outrider guard export --checkpoint > FILE"
    try:
        checkpoint = read_head(path)
    except BrokenRecord as error:
        raise UsageError(error.cause, cure) from None
    if checkpoint is None:
        raise UsageError(f"There is no checkpoint at {path}.", cure)
    return checkpoint


def _print_intact(report: dict[str, Any]) -> None:
    noun = "entry" if report["entries"] == 1 else "entries"
    output.print_line(f"The record is intact: {report['entries']:,} {noun}.")
    if report["signed"]:
        head = report["head"]
        signed_at = _local_time(head["ts_ms"] / 1000)
        output.print_line(f"Signed up to entry {head['seq']:,} at {signed_at} by {head['key']}.")
    if unsigned := report["entries"] - report["signed"]:
        output.print_line(f"Not signed yet: the last {unsigned:,}. The daemon signs them when it runs.")
    if report["expired"]:
        output.print_line(f"Expired bodies: {report['expired']:,}.")


def add_replay(parser: ArgumentParser) -> None:
    parser.add_argument("--policy", metavar="FILE", help="try this file in place of your policy.toml")
    _add_filters(parser)
    set_handler(parser, _replay, "guard replay --policy draft.toml --since 30d")


def _replay(args: Namespace) -> int:
    from outrider.guard.record.replay import replay

    path = os.path.abspath(os.path.expanduser(args.policy)) if args.policy else None
    if path and not os.path.isfile(path):
        raise UsageError(f"There is no file {path}.", "Give --policy a policy file.")
    record = _open_record()
    calls = 0
    changed = 0
    shown = []
    for call in replay(record, path, **_filters(record, args)):
        calls += 1
        if call["changed"]:
            changed += 1
            if args.json or changed <= _CHANGES_SHOWN:
                shown.append(call)
    if args.json:
        output.print_json({"calls": calls, "changed": changed, "changes": shown})
        return exit_codes.OK
    if shown:
        tables.print_table([("TIME", "ID", "THEN", "NOW", "CALL"), *map(_change_row, shown)])
    hint = " --json lists them all." if changed > len(shown) else ""
    output.print_line(f"{changed:,} of {count(calls, 'decision')} would change.{hint}")
    return exit_codes.OK


def _change_row(call: dict[str, Any]) -> tuple[str, ...]:
    then = _verdict_text(call["then"])
    now = _verdict_text(call["now"])
    return _local_time(call["ts"]), call["id"], then, now, one_line(call["title"], 80)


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

    record = _open_record()
    after = None if args.after is None else max(args.after, 0)
    if args.checkpoint:
        from outrider.guard.record.signing import sign

        output.print_json(sign(record)._asdict())
    elif args.otlp is not None:
        try:
            from outrider.guard.record.otel import OtelCollector
        except ImportError:
            raise NotInstalled(
                "OpenTelemetry is not installed.", "Install Outrider as 'outrider[otel]'."
            ) from None
        collector = OtelCollector(args.otlp)
        sent = export(record, collector.send, after=after, destination=collector.address)
        output.print_result({"sent": sent}, f"Entries sent: {sent:,}.", as_json=args.json)
    else:
        export(record, _print_entries, after=after, destination="stdout" if args.resume else None)
    return exit_codes.OK


def _print_entries(lines: Lines) -> None:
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

    record = _open_record()
    now = time.time()  # Taken first, so that nothing grows old enough while we ask.
    conversation = None if args.conversation is None else _conversation_id(record, args.conversation)
    if not (
        args.yes or confirmed("Erase those prompts, replies, commands and outputs? This cannot be undone.")
    ):
        raise UsageError("Nothing was erased.", "Add --yes to erase them.")
    if conversation:
        erased = expiry.expire_conversations(record, [conversation])
    else:
        erased = expiry.expire_before(record, now - args.older_than)
    text = f"Bodies erased: {erased:,}. Their entries stay in the chain."
    output.print_result({"erased": erased}, text, as_json=args.json)
    return exit_codes.OK
