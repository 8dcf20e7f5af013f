"""`outrider guard check` and `test`: explain a verdict, and run the examples that rules carry."""

from __future__ import annotations

import argparse
import os

from outrider.core.errors import PolicyError, UsageError
from outrider.core.wording import count, one_line
from outrider.frontends.cli import exit_codes, output, streams
from outrider.frontends.cli.parser import set_handler
from outrider.host.paths import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from outrider.guard.entry import Entry
    from outrider.guard.policy import Policy, Rule, Verdict

_FILE_TOOLS = ("read", "write", "edit", "delete", "grep")
_VALUES_SHOWN = 20
# The built-in examples must hold wherever they are run, in /tmp or the home folder too.
_EXAMPLE_FOLDER = "/srv/example/project"


def _add_repo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--repo", metavar="PATH", help="the workspace (default: this repository)")


def add_check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "command", metavar="COMMAND", help="shell text, `Read: PATH` and the like, or - for stdin"
    )
    _add_repo(parser)
    set_handler(parser, _check, "guard check 'cd .. && rm -rf other'")
    parser.epilog = f"Exits with 5 if the call would be refused or held.\n\n{parser.epilog}"


def add_test(parser: argparse.ArgumentParser) -> None:
    _add_repo(parser)
    set_handler(parser, _test, "guard test")
    parser.epilog = f"Exits with 5 if a file is broken or an example fails.\n\n{parser.epilog}"


def _folders(args: argparse.Namespace) -> tuple[str, str]:
    """Return the working folder and the workspace."""
    from outrider.guard.policy import repository_top

    if args.repo is None:
        return os.getcwd(), repository_top(os.getcwd())
    folder = os.path.abspath(os.path.expanduser(args.repo))
    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder.", "Give --repo the workspace's folder.")
    return folder, folder


def _parse_call(text: str, cwd: str, workspace: str) -> Entry:
    """Read `text` as a call: `Read: PATH` and the like, `MCP: SERVER/TOOL`, or else a shell command."""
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

    text = args.command
    if text == "-":
        text = streams.read_input(HOOK_BYTES).decode("utf-8-sig", "replace")
    if not text.strip():
        raise UsageError("The command is empty.", "Give one, in quotes.")
    cwd, workspace = _folders(args)
    entry = _parse_call(text, cwd, workspace)
    if entry.asks_for_files:
        from outrider.guard import sandbox_level

        sandbox_level.note_loosening(Home.find(), entry, os.environ)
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
    if verdict.rule:
        decider = f", decided by the {verdict.decider}" if verdict.decider else ""
        yield f"{verdict.rule_action}: {verdict.rule} ({verdict.layer}){decider}"
    else:
        yield f"{verdict.action}: no rule applies"
    yield from _labelled("reason", [verdict.reason])
    yield from _labelled("found", [verdict.subject])
    yield from _labelled("safe way", [verdict.safe_way, verdict.wrapped])
    yield from _labelled("also", list(_other_matches(verdict)))
    yield from _labelled("runs", [one_line(str(command), 100) for command in entry.commands])
    yield from _labelled("reads", entry.reads)
    yield from _labelled("writes", entry.writes)
    yield from _labelled("deletes", entry.deletes)
    yield from _labelled("effects", list(entry.effects))


def _other_matches(verdict: Verdict) -> Iterator[str]:
    for match in verdict.matches:
        if match.rule != verdict.rule or match.layer != verdict.layer:
            effect = f"lifted by {match.lifted_by}" if match.lifted_by else match.rule_action
            yield f"{match.rule} ({match.layer}): {effect}"


def _labelled(label: str, values: list[str]) -> Iterator[str]:
    """Put each value on a line, with the label before the first."""
    shown = [value for value in values[:_VALUES_SHOWN] if value]
    if len(values) > _VALUES_SHOWN:
        shown.append(f"and {len(values) - _VALUES_SHOWN:,} more")
    for value in shown:
        yield f"  {label:<9} {value}"
        label = ""


def _test(args: argparse.Namespace) -> int:
    from outrider.guard.policy import Policy

    _, workspace = _folders(args)
    policy = Policy(Home.find(), workspace)
    failures = list(policy.problems)
    for rule in policy.rules:
        failures += _failing_examples(policy, rule, workspace)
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


def _failing_examples(policy: Policy, rule: Rule, workspace: str) -> Iterator[str]:
    folder = _EXAMPLE_FOLDER if rule.layer == "built-in" else workspace
    for expected, examples in (("match", rule.matches), ("pass", rule.passes)):
        for example in examples:
            try:
                applies = policy.applies(rule, _parse_call(example, folder, folder))
            except PolicyError as error:
                yield f"{rule.location}: {rule.id}, on {example!r}: {error}"
                continue
            actual = "match" if applies else "pass"
            if actual != expected:
                yield f"{rule.location}: {rule.id} should {expected}: {example}"
