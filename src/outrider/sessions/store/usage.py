"""Adds up the tokens and the cost of runs. It all blocks, and has a connection of its own."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import msgspec

from outrider.core import replies
from outrider.core.events import Usage
from outrider.host import sqlite

GROUPINGS = ("day", "repo", "model")

Days = Sequence[tuple[float, str]]  # The caller's days, in order: when each begins, and its date.
_Spending = dict[tuple[str, ...], list[Usage]]  # The usage of each run, by the values of some groupings.


class _Options(msgspec.Struct, gc=False):
    model: str | None = None


class _Run(msgspec.Struct, gc=False):
    """The few fields of a stored run that count here. The decoder skips the rest."""

    options: _Options
    started: float | None = None
    usage: Usage = Usage()


_decode = msgspec.json.Decoder(_Run).decode


def totals(store: str, by: Sequence[str], since: float, days: Days) -> replies.UsageReport:
    """Return the total, and one group for each combination of `by`."""
    spending = _read(store, since, days)
    return replies.UsageReport(groups=_grouped(spending, by), total=_total(spending))


def breakdowns(store: str, since: float, days: Days) -> replies.UsageBreakdowns:
    """Return the groups of each grouping by itself, which are far fewer than their combinations."""
    spending = _read(store, since, days)
    return replies.UsageBreakdowns(
        day=_grouped(spending, ["day"]),
        repo=_grouped(spending, ["repo"]),
        model=_grouped(spending, ["model"]),
        total=_total(spending),
    )


def _read(store: str, since: float, days: Days) -> _Spending:
    """Read the usage of the runs that started, keyed by their values of all the GROUPINGS."""
    starts = [start for start, _ in days[1:]]
    spending: _Spending = defaultdict(list)
    query = (
        "SELECT created, repo, runs.record FROM runs JOIN sessions ON sessions.number = session"
        " WHERE created >= ?"
    )
    with sqlite.explained(store), closing(sqlite.reader(store)) as db:
        for created, repo, stored_run in db.execute(query, (since,)):
            run = _decode(stored_run)
            if run.started is not None:
                _, day = days[bisect_right(starts, created)]
                spending[day, repo, run.options.model or ""].append(run.usage)
    return spending


def _grouped(spending: _Spending, by: Sequence[str]) -> list[replies.UsageGroup]:
    positions = [GROUPINGS.index(name) for name in by]
    groups: _Spending = defaultdict(list)
    for key, runs in spending.items():
        groups[tuple([key[position] for position in positions])] += runs
    rows = []
    for key in sorted(groups):
        labels: dict[str, Any] = {name: value or None for name, value in zip(by, key, strict=True)}
        rows.append(replies.UsageGroup(**labels, **_sum(groups[key])))
    return rows


def _total(spending: _Spending) -> replies.UsageTotal:
    return _sum([usage for runs in spending.values() for usage in runs])


def _sum(runs: list[Usage]) -> replies.UsageTotal:
    """Add up each figure over the runs that have it. One that no run has stays None."""
    sums: dict[str, Any] = dict.fromkeys(Usage.__struct_fields__)
    without_usage = 0
    without_cost = 0
    for run in runs:
        for name in Usage.__struct_fields__:
            value = getattr(run, name)
            if value is not None:
                sums[name] = (sums[name] or 0) + value
        if run.input_tokens is None or run.output_tokens is None:
            without_usage += 1
        if run.cost_cents is None:
            without_cost += 1
    return replies.UsageTotal(
        runs=len(runs), **sums, runs_without_usage=without_usage, runs_without_cost=without_cost
    )
