"""Traces as plain data, for `pipeline report`, the console and the step summary."""

import os
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from outrider.core.wording import duration, one_line
from outrider.host.files import is_locked
from outrider.host.paths import Home
from outrider.pipeline.sanitize import private_tickets
from outrider.pipeline.trace import state as states
from outrider.pipeline.trace.state import Stage, State, ThreadOutcome

Report = dict[str, Any]

_FIGURES = ("input_tokens", "output_tokens", "cost_cents")
# With these outcomes, an agent's stage is described in our own words alone.
_IN_OUR_WORDS = ("skipped", "checks_failed", "over_budget", "timeout", "cancelled")


def describe(home: Home, state: State) -> Report:
    """An unknown figure is None. What was running when its command died is `interrupted`."""
    running = any(stage.outcome == "running" for stage in state.stages.values())
    dead = running and not is_locked(os.path.join(states.folder_of(home, state.trace), "lock"))

    def true(outcome: str) -> str:
        return "interrupted" if dead and outcome == "running" else outcome

    request, inputs, published = state.request, state.inputs, state.published
    stages = [
        {"stage": name, "outcome": true(stage.outcome), **stage_texts(state, name), **_figures(stage)}
        for name, stage in state.stages.items()
    ]
    ticket = published.ticket or (inputs and inputs.ticket)
    return {
        "trace": state.trace,
        "flow": request.flow,
        "subject": one_line(request.subject, 200),
        "repo": request.repo or request.checkout,
        "platform": request.platform or None,
        "dry_run": request.dry_run,
        "created": request.since.timestamp(),
        "outcome": true(state.outcome),
        "base_commit": inputs and inputs.base_commit,
        "ticket_url": ticket.url if ticket else None,
        "branch": published.branch,
        "commit": published.commit,
        "pr": published.pull,
        "pr_url": published.url,
        "verdict": state.proposal.review and state.proposal.review.verdict,
        "threads": msgspec.to_builtins(_fates(state)),
        **{name: _total(stage[name] for stage in stages) for name in ("duration_s", "runs", *_FIGURES)},
        "stages": stages,
    }


def _fates(state: State) -> list[ThreadOutcome]:
    """A fix that has stopped short leaves the rest of its threads open."""
    fates = state.published.threads
    if (
        state.request.flow != "fix"
        or not state.inputs
        or state.outcome in (*states.SETTLED, "pending", "running")
    ):
        return fates
    why = f"left open: the work ended as {state.outcome}"
    return fates + [
        ThreadOutcome(t.id, t.path, t.line, t.set_aside or why)
        for t in state.inputs.open_threads[len(fates) :]
    ]


def stage_texts(state: State, name: str) -> Report:
    """A stage's detail, notes and preview. In a public log, nothing that may tell of a private ticket."""
    stage = state.stages[name]
    detail, notes = stage.detail, stage.notes
    # Until `prepare` has ended, it is not known whether the ticket is private.
    if private_tickets.in_ci() and (state.inputs is None or state.inputs.confidential):
        notes = [private_tickets.WITHHELD] if notes else []
        by_an_agent = states.side_of(name) == "agent" and stage.outcome not in _IN_OUR_WORDS
        # A tracker that refuses a comment may quote it.
        by_the_tracker = name == states.POST_QUESTIONS and stage.outcome == "failed"
        if detail and (by_an_agent or by_the_tracker):
            detail = private_tickets.WITHHELD
    return {"detail": detail, "notes": notes, "preview": stage.preview or None}


def _figures(stage: Stage) -> Report:
    return {
        "model": stage.model or None,
        "duration_s": round(max(stage.elapsed_s, sum(turn.elapsed_s for turn in stage.turns)), 3),
        "runs": stage.runs,
        "run_ids": [turn.id for turn in stage.turns],
        **{name: _total(getattr(turn, name) for turn in stage.turns) for name in _FIGURES},
    }


def _total(figures: Iterable[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return round(sum(known), 4) if known else None


def rows(report: Report) -> list[list[str]]:
    """A table of the stages and their total, with its heading."""

    def row(name: str, of: Report) -> list[str]:
        tokens = ("-" if of[key] is None else f"{of[key]:,}" for key in _FIGURES[:2])
        cost = "-" if of["cost_cents"] is None else f"${of['cost_cents'] / 100:.2f}"
        return [name, of["outcome"], duration(of["duration_s"]), str(of["runs"]), *tokens, cost]

    heading = ["Stage", "Outcome", "Time", "Runs", "Tokens in", "Tokens out", "Known cost"]
    return [heading, *(row(stage["stage"], stage) for stage in report["stages"]), row("total", report)]


def thread_rows(report: Report) -> list[list[str]]:
    places = (
        [f"{each['path']}:{each['line'] or ''}".rstrip(":"), each["fate"]] for each in report["threads"]
    )
    return [["Thread", "Fate"], *places] if report["threads"] else []


def markdown(report: Report) -> str:
    remarks = (
        f"- {_plain(stage['stage'])}: {_plain(text)}"
        for stage in report["stages"]
        for text in filter(None, (stage["detail"], *stage["notes"][:20]))
    )
    heading = f"### Outrider {report['flow']} {report['trace']}: {report['outcome']}"
    parts = (heading, _table(rows(report)), "\n".join(remarks), _table(thread_rows(report)))
    return "\n\n".join(filter(None, parts)) + "\n\n"


def _table(cells: list[list[str]]) -> str:
    lines = [f"| {' | '.join(map(_plain, row))} |" for row in cells]
    return "\n".join([lines[0], "|---" * len(cells[0]) + "|", *lines[1:]]) if lines else ""


def _plain(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)_", r"\\\g<0>", one_line(text, 500))
