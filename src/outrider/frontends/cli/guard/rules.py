"""`outrider guard check` and `test`, for the authors of rules."""

from __future__ import annotations

import argparse
import os

from outrider.core.errors import PolicyError, UsageError
from outrider.core.wording import count, one_line
from outrider.frontends.cli import exit_codes, output, streams
from outrider.host.paths import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from outrider.guard.entry import Entry
    from outrider.guard.policy import Policy, Rule, Verdict

_FILE_TOOLS = ("read", "write", "edit", "delete", "grep")


def _add_common(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--repo", metavar="PATH", help="the workspace (default: this repository)")
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "command", metavar="COMMAND", help="shell text, `Read: PATH` and the like, or - for stdin"
    )
    _add_common(parser)
    parser.epilog = "Exits with 5 if the call would be refused or held.\n\nexample:\n"
    parser.epilog += "  outrider guard check 'cd .. && rm -rf other'"
    parser.set_defaults(handler=_check)


def add_test(parser: argparse.ArgumentParser) -> None:
    _add_common(parser)
    parser.epilog = "Exits with 5 if a file is broken or an example fails.\n\nexample:\n  outrider guard test"
    parser.set_defaults(handler=_test)


def _folders(args: argparse.Namespace) -> tuple[str, str]:
    """The working folder and the workspace."""
    from outrider.guard.policy import repository_top

    if args.repo is None:
        return os.getcwd(), repository_top(os.getcwd())
    folder = os.path.abspath(os.path.expanduser(args.repo))
    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder.", "Give --repo the workspace's folder.")
    return folder, folder


def _entry(text: str, cwd: str, workspace: str) -> Entry:
    from outrider.guard import dialects, hook_events
    from outrider.guard.entry.tool_calls import from_call

    tool, colon, subject = (part.strip() for part in text.partition(":"))
    if colon and tool.lower() in _FILE_TOOLS:
        return from_call(tool, {"file_path": subject}, cwd, workspace)
    if colon and tool.lower() == "mcp":
        server, _, name = subject.rpartition("/")
        return from_call(tool, {"server": server, "name": name}, cwd, workspace)
    return from_call(
        "Shell", {"command": text}, cwd, workspace, event=dialects.event_for(hook_events.SHELL_GATE)
    )


def _check(args: argparse.Namespace) -> int:
    from outrider.core.limits import HOOK_BYTES
    from outrider.guard.policy import Policy

    piped = args.command == "-"
    text = streams.read_input(HOOK_BYTES).decode("utf-8-sig", "replace") if piped else args.command
    if not text.strip():
        raise UsageError("The command is empty.", "Give one, in quotes.")
    cwd, workspace = _folders(args)
    entry = _entry(text, cwd, workspace)
    if entry.dangers:
        from outrider.guard.rescue.endangered_files import BEYOND_RESCUE, Survey

        if excess := Survey(entry).excess:
            entry.add_effect(BEYOND_RESCUE, excess)
    verdict = Policy(Home.find(), workspace).decide(entry)
    for problem in verdict.problems:
        output.print_note(f"outrider: {problem}")
    if args.json:
        output.print_json({**verdict.fields(), "entry": entry.fields()})
    else:
        for line in _explanation(entry, verdict):
            output.print_line(line)
    return exit_codes.REFUSED if verdict.stops else exit_codes.OK


def _explanation(entry: Entry, verdict: Verdict) -> Iterator[str]:
    decider = f", decided by the {verdict.decider}" if verdict.decider else ""
    yield f"{verdict.action}: " + (
        f"{verdict.rule} ({verdict.layer}){decider}" if verdict.rule else "no rule applies"
    )
    others = [
        match for match in verdict.matches if (match.rule, match.layer) != (verdict.rule, verdict.layer)
    ]
    rows = {
        "reason": [verdict.reason],
        "found": [verdict.subject],
        "safe way": [verdict.safe_way],
        "also": [
            f"{m.rule} ({m.layer}): {f'lifted by {m.lifted_by}' if m.lifted_by else m.action}" for m in others
        ],
        "runs": [one_line(str(command), 100) for command in entry.commands],
        "reads": entry.reads,
        "writes": entry.writes,
        "deletes": entry.deletes,
        "effects": list(entry.effects),
    }
    for label, values in rows.items():
        more = [f"and {len(values) - 20:,} more"] if len(values) > 20 else []
        for at, value in enumerate(filter(None, values[:20] + more)):
            yield f"  {'' if at else label:<9} {value}"


def _test(args: argparse.Namespace) -> int:
    from outrider.guard.policy import Policy

    _, workspace = _folders(args)
    policy = Policy(Home.find(), workspace)
    failures = policy.problems + [
        line for rule in policy.rules for line in _failures(policy, rule, workspace)
    ]
    examples = sum(len(rule.matches) + len(rule.passes) for rule in policy.rules)
    if args.json:
        output.print_json({"rules": len(policy.rules), "examples": examples, "failures": failures})
    else:
        for failure in failures:
            output.print_line(failure)
        output.print_line(
            f"{count(len(policy.rules), 'rule')}, {count(examples, 'example')}, {count(len(failures), 'failure')}."
        )
    return exit_codes.REFUSED if failures else exit_codes.OK


def _failures(policy: Policy, rule: Rule, workspace: str) -> Iterator[str]:
    # The built-in examples must hold wherever this is run, in /tmp or the home folder too.
    folder = "/srv/example/project" if rule.layer == "built-in" else workspace
    for wanted, examples in ((True, rule.matches), (False, rule.passes)):
        for example in examples:
            try:
                if policy.applies(rule, _entry(example, folder, folder)) != wanted:
                    yield f"{rule.place}: {rule.id} should {'match' if wanted else 'pass'}: {example}"
            except PolicyError as error:
                yield f"{rule.place}: {rule.id}, on {example!r}: {error}"
