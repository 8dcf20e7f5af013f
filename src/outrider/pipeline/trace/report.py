"""Traces as plain data, tables and Markdown, for `pipeline report`, the console and the step summary."""

import os
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from outrider.core.wording import duration, one_line
from outrider.host.files import is_locked
from outrider.host.paths import Home
from outrider.pipeline.sanitize import private_tickets
from outrider.pipeline.trace import state as trace_state
from outrider.pipeline.trace.state import Stage, State, ThreadOutcome

Report = dict[str, Any]

_USAGE = ("input_tokens", "output_tokens", "cost_cents")
# With these outcomes, an agent's stage is described in our own words alone.
_IN_OUR_WORDS = ("skipped", "checks_failed", "over_budget", "timeout", "cancelled")
_NOTES_IN_MARKDOWN = 20  # For each stage.


def describe(home: Home, state: State) -> Report:
    """The trace's report. An unknown figure is None. What was running when its command died is `interrupted`."""
    says_running = any(stage.outcome == "running" for stage in state.stages.values())
    has_died = says_running and not is_locked(os.path.join(trace_state.folder_of(home, state.trace), "lock"))

    def true_outcome(outcome: str) -> str:
        return "interrupted" if has_died and outcome == "running" else outcome

    stages = [
        {"stage": name, "outcome": true_outcome(stage.outcome), **stage_texts(state, name), **_figures(stage)}
        for name, stage in state.stages.items()
    ]
    totals = {name: _total(stage[name] for stage in stages) for name in ("duration_s", "runs", *_USAGE)}
    request = state.request
    published = state.published
    review = state.proposal.review
    ticket = published.ticket
    if ticket is None and state.inputs:
        ticket = state.inputs.ticket
    return {
        "trace": state.trace,
        "flow": request.flow,
        "subject": one_line(request.subject, 200),
        "repo": request.repo or request.checkout,
        "platform": request.platform or None,
        "dry_run": request.dry_run,
        "created": request.since.timestamp(),
        "outcome": true_outcome(state.outcome),
        "base_commit": state.inputs.base_commit if state.inputs else None,
        "ticket_url": ticket.url if ticket else None,
        "branch": published.branch,
        "commit": published.commit,
        "pr": published.pull,
        "pr_url": published.url,
        "verdict": review.verdict if review else None,
        "threads": msgspec.to_builtins(_thread_outcomes(state)),
        **totals,
        "stages": stages,
    }


def _thread_outcomes(state: State) -> list[ThreadOutcome]:
    """What became of each thread. A fix that has stopped short leaves the rest of its threads open."""
    answered = state.published.threads
    has_stopped_short = state.outcome not in (*trace_state.SETTLED, "pending", "running")
    if not (state.request.flow == "fix" and state.inputs and has_stopped_short):
        return answered
    left_open = f"left open: the work ended as {state.outcome}"
    rest = state.inputs.open_threads[len(answered) :]
    return answered + [ThreadOutcome.of(thread, thread.set_aside or left_open) for thread in rest]


def stage_texts(state: State, name: str) -> Report:
    """A stage's detail, notes and preview. In a public log, nothing that may tell of a private ticket."""
    stage = state.stages[name]
    detail = stage.detail
    notes = stage.notes
    # Until `prepare` has ended, it is not known whether the ticket is private.
    if private_tickets.in_ci() and (state.inputs is None or state.inputs.confidential):
        notes = [private_tickets.WITHHELD] if notes else []
        by_an_agent = trace_state.side_of(name) == "agent" and stage.outcome not in _IN_OUR_WORDS
        # A tracker that refuses a comment may quote it.
        by_the_tracker = name == trace_state.POST_QUESTIONS and stage.outcome == "failed"
        if detail and (by_an_agent or by_the_tracker):
            detail = private_tickets.WITHHELD
    return {"detail": detail, "notes": notes, "preview": stage.preview or None}


def _figures(stage: Stage) -> Report:
    turns_s = sum(turn.elapsed_s for turn in stage.turns)
    usage = {name: _total(getattr(turn, name) for turn in stage.turns) for name in _USAGE}
    return {
        "model": stage.model or None,
        "duration_s": round(max(stage.elapsed_s, turns_s), 3),
        "runs": stage.runs,
        "run_ids": [turn.id for turn in stage.turns],
        **usage,
    }


def _total(figures: Iterable[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return round(sum(known), 4) if known else None


def rows(report: Report) -> list[list[str]]:
    """A table of the stages and their total, with its heading."""
    heading = ["Stage", "Outcome", "Time", "Runs", "Tokens in", "Tokens out", "Known cost"]
    stages = [_row(stage["stage"], stage) for stage in report["stages"]]
    return [heading, *stages, _row("total", report)]


def _row(name: str, figures: Report) -> list[str]:
    cost_cents = figures["cost_cents"]
    return [
        name,
        figures["outcome"],
        duration(figures["duration_s"]),
        str(figures["runs"]),
        _tokens(figures["input_tokens"]),
        _tokens(figures["output_tokens"]),
        "-" if cost_cents is None else f"${cost_cents / 100:.2f}",
    ]


def _tokens(number: int | None) -> str:
    return "-" if number is None else f"{number:,}"


def thread_rows(report: Report) -> list[list[str]]:
    """A table of what became of each thread, with its heading. Empty if there are no threads."""
    if not report["threads"]:
        return []
    table = [["Thread", "Fate"]]
    for thread in report["threads"]:
        location = f"{thread['path']}:{thread['line']}" if thread["line"] else thread["path"]
        table.append([location, thread["fate"]])
    return table


def markdown(report: Report) -> str:
    """The report for the summary of a step in Actions."""
    items = []
    for stage in report["stages"]:
        texts = [stage["detail"], *stage["notes"][:_NOTES_IN_MARKDOWN]]
        items += [f"- {_escaped(stage['stage'])}: {_escaped(text)}" for text in texts if text]
    heading = f"### Outrider {report['flow']} {report['trace']}: {report['outcome']}"
    parts = (heading, _markdown_table(rows(report)), "\n".join(items), _markdown_table(thread_rows(report)))
    return "\n\n".join(part for part in parts if part) + "\n\n"


def _markdown_table(table: list[list[str]]) -> str:
    if not table:
        return ""
    heading, *body = (f"| {' | '.join(map(_escaped, row))} |" for row in table)
    columns = len(table[0])
    return "\n".join([heading, "|---" * columns + "|", *body])


def _escaped(text: str) -> str:
    """One line that Markdown shows as it is."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)_", r"\\\g<0>", one_line(text, 500))
