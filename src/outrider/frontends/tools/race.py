"""`cursor_race`, and the table that compares its runs."""

from collections.abc import Sequence
from typing import Any

from outrider.client.race import lines_changed
from outrider.core.replies import Result, Standings
from outrider.frontends.tools import session_tools
from outrider.frontends.tools.replies import sections
from outrider.frontends.tools.replies.text import call_of, lines, listing, paragraphs
from outrider.frontends.tools.tool import Caller, Reply


async def race(caller: Caller, task: str, repo: str = "", models: Sequence[str] = (), **given: Any) -> Reply:
    options = session_tools.for_new_session(caller, given) | session_tools.for_run(caller)
    started = await caller.client.start_race(
        task,
        models=[session_tools.model_for(options.get("runtime"), model) for model in models],
        repo=session_tools.place(caller, repo),
        **options,
    )
    return Reply(
        lines(
            f"racing {len(started)} runs in background:",
            listing([f"{result.run}  {result.session}" for result in started], 4000),
            sections.notes(*started),
            f"compare them: {call_of('wait', sessions=[result.run for result in started], compare=True)}",
        )
    )


def standings(table: Standings) -> str:
    runs = table.runs
    if asking := next((result for result in runs if result.question), None):
        advice = f"one waits for an answer: {call_of('status', asking.run)}"
    elif table.live:
        advice = "no winner yet: wait again with the same call."
    elif table.winner:
        why = "passes its checks" if runs[0].checks else "completed; no check was given"
        advice = lines(
            f"recommended: {table.winner} (the smallest change that {why}). Nothing has been applied.",
            f"read it: {call_of('diff', table.winner, all=True)}",
            sections.bringing_in(runs[0]),
        )
    else:
        why = call_of("status", runs[0].run or runs[0].session)
        advice = f"no winner: no run completed with a change that passes its checks.\nwhy: {why}"
    header = "session\tstatus\tchecks\tfiles\tlines\telapsed\ttokens\ttests_changed\tguard"
    return paragraphs(lines(header, listing([_standing(run) for run in runs], 5000)), advice)


def _standing(result: Result) -> str:
    usage, checks, known = result.usage, result.checks, result.files is not None
    cells = (
        result.session,
        sections.verdict(result),
        f"{sum(bool(check.passed) for check in checks)}/{len(checks)}" if checks else None,
        len(result.files or ()) if known else None,
        lines_changed(result) if known else None,
        sections.seconds(result.elapsed_s),
        None if usage.input_tokens is None else usage.input_tokens + (usage.output_tokens or 0),
        len(result.tests_changed) if known else None,
        result.guard,
    )
    return "\t".join("—" if cell is None else str(cell) for cell in cells)
