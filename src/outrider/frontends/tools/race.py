"""Implements `cursor_race`, and formats the table that compares its runs."""

from collections.abc import Sequence
from typing import Any

from outrider.client.race import lines_changed
from outrider.core.replies import Result, Standings
from outrider.frontends.tools import session_tools
from outrider.frontends.tools.replies import sections
from outrider.frontends.tools.replies.text import call_of, lines, listing, paragraphs, table_row
from outrider.frontends.tools.tool import ToolCaller, ToolReply


async def race(
    caller: ToolCaller, task: str, repo: str = "", models: Sequence[str] = (), **arguments: Any
) -> ToolReply:
    options = session_tools.session_options(caller, arguments) | session_tools.run_options(caller)
    started = await caller.client.start_race(
        task,
        models=[session_tools.model_for(options.get("runtime"), model) for model in models],
        repo=session_tools.resolve_repo(caller, repo),
        **options,
    )
    return ToolReply(
        lines(
            f"racing {len(started)} runs in background:",
            listing([f"{result.run}  {result.session}" for result in started], max_bytes=4000),
            sections.notes(*started),
            f"compare them: {call_of('wait', sessions=[result.run for result in started], compare=True)}",
        )
    )


def standings(table: Standings) -> str:
    """Format a race as a table with a row for each run, and say what to do next."""
    header = "session\tstatus\tchecks\tfiles\tlines\telapsed\ttokens\ttests_changed\tguard"
    rows = listing([_standings_row(result) for result in table.runs], max_bytes=5000)
    return paragraphs(lines(header, rows), _advice(table))


def _advice(table: Standings) -> str:
    for result in table.runs:
        if result.question:
            return f"one waits for an answer: {call_of('status', result.run)}"
    if table.live:
        return "no winner yet: wait again with the same call."
    best = table.runs[0]
    if not table.winner:
        why = call_of("status", best.run or best.session)
        return f"no winner: no run completed with a change that passes its checks.\nwhy: {why}"
    why = "passes its checks" if best.checks else "completed; no check was given"
    return lines(
        f"recommended: {table.winner} (the smallest change that {why}). Nothing has been applied.",
        f"read it: {call_of('diff', table.winner, all=True)}",
        sections.apply_hint(best),
    )


def _standings_row(result: Result) -> str:
    files_known = result.files is not None
    tokens = result.usage.input_tokens
    if tokens is not None:
        tokens += result.usage.output_tokens or 0
    return table_row(
        result.session,
        sections.qualified_status(result),
        f"{sections.count_passed(result.checks)}/{len(result.checks)}" if result.checks else None,
        len(result.files or ()) if files_known else None,
        lines_changed(result) if files_known else None,
        sections.seconds(result.elapsed_s),
        tokens,
        len(result.tests_changed) if files_known else None,
        result.guard,
    )
