"""`outrider guard`: its table of subcommands, and the two for authors of rules."""

from __future__ import annotations

import argparse
import os
import sys
from importlib import import_module

from outrider.core.errors import PolicyError, UsageError
from outrider.core.wording import count, one_line
from outrider.frontends.cli.output import OK, REFUSED, emit, say, tell
from outrider.host.paths import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from outrider.guard.entry import Entry
    from outrider.guard.policy import Policy, Rule, Verdict

# Each subcommand's module, which has `add_<subcommand>(parser)`, and its line in the help.
SUBCOMMANDS = {
    "install": ("guard.install", "Register the guard on all of Cursor's hooks"),
    "uninstall": ("guard.install", "Take the guard out of Cursor's hooks"),
    "holds": ("guard.holds", "List the calls and requests that wait for a person"),
    "approve": ("guard.holds", "Let a held call through, or grant an exception"),
    "deny": ("guard.holds", "Refuse a held call, or a request for an exception"),
    "exception": ("guard.holds", "Ask for an exception to the rule that stopped a call"),
    "exceptions": ("guard.holds", "List exceptions, asked for and granted"),
    "revoke": ("guard.holds", "Take back an exception or an approval"),
    "mask": ("guard.mask", "Show a file such as .env with its secret values masked"),
    "restore": ("guard.restore", "List the rescue copies of what calls destroyed, or bring one back"),
    "check": ("guard.command", "Explain the verdict on a command, without running it"),
    "test": ("guard.command", "Check the policy files, and run the examples that their rules carry"),
    "log": ("guard.record", "List the record's last entries"),
    "show": ("guard.record", "Show one entry, and what was decided about it"),
    "verify": ("guard.record", "Check that the record has not been changed"),
    "replay": ("guard.record", "Show what a changed policy would have decided on past calls"),
    "export": ("guard.record", "Print the record as JSON Lines, or send it to OpenTelemetry"),
    "expire": ("guard.record", "Erase old bodies from the record, and keep its chain"),
    "serve": ("guard.record", "Serve outrider-witness or outrider-context to Cursor's agent, over MCP"),
}
_FILE_TOOLS = ("read", "write", "edit", "delete", "grep")


class _OnDemand(argparse._SubParsersAction):  # type: ignore[type-arg]
    """Loads only the subcommand that was asked for."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[Any] | None,
        option_string: str | None = None,
    ) -> None:
        if values and values[0] in SUBCOMMANDS:
            add_subcommand(self.choices[values[0]], values[0])
        super().__call__(parser, namespace, values, option_string)


def add_subcommand(parser: argparse.ArgumentParser, name: str) -> None:
    getattr(import_module(f"outrider.frontends.cli.{SUBCOMMANDS[name][0]}"), f"add_{name}")(parser)


def add_guard(parser: argparse.ArgumentParser) -> None:
    choices = parser.add_subparsers(action=_OnDemand, metavar="COMMAND", required=True)
    for name, (_, summary) in SUBCOMMANDS.items():
        choices.add_parser(name, help=summary, description=f"{summary}.")
    parser.epilog = "example:\n  outrider guard check 'git reset --hard'"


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
    parser.set_defaults(act=_check)


def add_test(parser: argparse.ArgumentParser) -> None:
    _add_common(parser)
    parser.epilog = "Exits with 5 if a file is broken or an example fails.\n\nexample:\n  outrider guard test"
    parser.set_defaults(act=_test)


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
    from outrider.guard.entry.tool_calls import from_call

    tool, colon, subject = (part.strip() for part in text.partition(":"))
    if colon and tool.lower() in _FILE_TOOLS:
        return from_call(tool, {"file_path": subject}, cwd, workspace)
    if colon and tool.lower() == "mcp":
        server, _, name = subject.rpartition("/")
        return from_call(tool, {"server": server, "name": name}, cwd, workspace)
    return from_call("Shell", {"command": text}, cwd, workspace, event="beforeShellExecution")


def _check(args: argparse.Namespace) -> int:
    from outrider.core.limits import HOOK_BYTES
    from outrider.guard.policy import Policy

    piped = args.command == "-"
    text = sys.stdin.buffer.read(HOOK_BYTES).decode("utf-8-sig", "replace") if piped else args.command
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
        tell(f"outrider: {problem}")
    if args.json:
        emit({**verdict.fields(), "entry": entry.fields()})
    else:
        for line in _explanation(entry, verdict):
            say(line)
    return REFUSED if verdict.stops else OK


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
        emit({"rules": len(policy.rules), "examples": examples, "failures": failures})
    else:
        for failure in failures:
            say(failure)
        say(
            f"{count(len(policy.rules), 'rule')}, {count(examples, 'example')}, {count(len(failures), 'failure')}."
        )
    return REFUSED if failures else OK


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
