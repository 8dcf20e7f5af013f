"""Serves the charts and tables of tokens, runs and refusals over time."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from operator import itemgetter
from typing import NamedTuple

from aiohttp import web

from outrider.core import replies
from outrider.frontends.console.context import ConsoleContext
from outrider.frontends.console.rendering import render, shown_repo
from outrider.frontends.console.responses import number_param, view
from outrider.guard.record import reading

routes = web.RouteTableDef()

_SPANS_IN_DAYS = (7, 30, 90, 365)
_DEFAULT_SPAN = 30
_MAX_DAILY_BARS = 90  # More would be too thin to read.
_FIGURES = ("runs", "input_tokens", "output_tokens", "cost_cents")


class Bar(NamedTuple):
    """One day or one week of a chart, with a value for each series."""

    first_day: date
    values: list[float]


class Chart(NamedTuple):
    """A chart of stacked bars."""

    series: list[str]
    bars: list[Bar]
    top: float  # The highest value on its axis.
    weekly: bool


@routes.get("/api/usage")
@view
async def usage(context: ConsoleContext, request: web.Request) -> str:
    span = number_param(request, "days")
    if span not in _SPANS_IN_DAYS:
        span = _DEFAULT_SPAN
    days = [date.today() - timedelta(days_ago) for days_ago in reversed(range(span))]
    reply, refusals = await asyncio.gather(
        context.call_daemon("console.usage", days=[(_start_of(day), day.isoformat()) for day in days]),
        context.with_record(lambda record: reading.count_refusals(record, since=_start_of(days[0]))),
    )
    used = replies.UsageBreakdowns.of(reply)
    refusals_by_day = Counter[str]()
    refusals_by_rule = Counter[str]()
    for day, rule, calls in refusals:
        refusals_by_day[day] += calls
        refusals_by_rule[rule] += calls

    def by_day(figure: str) -> dict[str, float | None]:
        return {group["day"]: group[figure] for group in used.day}

    return render(
        "usage.html",
        spans=_SPANS_IN_DAYS,
        span=span,
        total=used.total,
        tokens=_chart(days, input=by_day("input_tokens"), output=by_day("output_tokens")),
        runs=_chart(days, runs=by_day("runs")),
        refusals=_chart(days, refused=refusals_by_day),
        rules=refusals_by_rule,
        repos=_add_up_by(used.repo, lambda group: shown_repo(group["repo"])),
        models=_add_up_by(used.model, itemgetter("model")),
    )


def _start_of(day: date) -> float:
    return datetime.combine(day, time()).timestamp()


def _chart(days: list[date], **series: Mapping[str, float | None]) -> Chart:
    """Chart series that map ISO dates to values. Weeks are counted back from the last day."""
    weekly = len(days) > _MAX_DAILY_BARS
    days_per_bar = 7 if weekly else 1
    bars = []
    for end in reversed(range(len(days), 0, -days_per_bar)):
        period = days[max(end - days_per_bar, 0) : end]
        values = [_sum_over(period, by_day) for by_day in series.values()]
        bars.append(Bar(period[0], values))
    tallest = max(sum(bar.values) for bar in bars)
    return Chart(list(series), bars, _round_up(tallest), weekly)


def _sum_over(days: list[date], by_day: Mapping[str, float | None]) -> float:
    return sum(by_day.get(day.isoformat()) or 0 for day in days)


def _add_up_by(
    groups: list[replies.UsageGroup], name_of: Callable[[replies.UsageGroup], str]
) -> dict[str, dict[str, float | None]]:
    """Add up the groups that have one name, the most tokens first. A figure that no run reported stays None."""
    groups_by_name = defaultdict(list)
    for group in groups:
        groups_by_name[name_of(group)].append(group)
    totals = {}
    for name, named_groups in groups_by_name.items():
        totals[name] = {figure: _total(named_groups, figure) for figure in _FIGURES}
    names = sorted(totals, key=lambda name: totals[name]["input_tokens"] or 0, reverse=True)
    return {name: totals[name] for name in names}


def _total(groups: list[replies.UsageGroup], figure: str) -> float | None:
    known = [value for value in map(itemgetter(figure), groups) if value is not None]
    return sum(known) if known else None


def _round_up(value: float) -> float:
    """Round up to a top for the axis whose half is a round number too."""
    size = 10 ** math.floor(math.log10(max(value, 1)))
    return float(next(step * size for step in (2, 4, 6, 8, 10) if step * size >= value))
