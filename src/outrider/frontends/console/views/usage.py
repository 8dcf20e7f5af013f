"""Tokens, runs and refusals over time."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from operator import itemgetter
from typing import Any, NamedTuple

from aiohttp import web

from outrider.core import replies
from outrider.frontends.console.context import ConsoleContext
from outrider.frontends.console.rendering import place, render
from outrider.frontends.console.responses import number, view

routes = web.RouteTableDef()

SPANS = (7, 30, 90, 365)
_DAILY_BARS = 90  # More would be too thin to read.
_FIGURES = ("runs", "input_tokens", "output_tokens", "cost_cents")
_REFUSALS = """
    SELECT date(ts_ms / 1000, 'unixepoch', 'localtime'), rule, count(DISTINCT id) FROM entries
    WHERE verdict NOT IN ('', 'allow') AND verdict = 'block' AND ts_ms >= ? GROUP BY 1, 2
"""


class Chart(NamedTuple):
    series: Sequence[str]
    bars: list[tuple[date, list[float]]]
    top: float
    weekly: bool


@routes.get("/api/usage")
@view
async def usage(desk: ConsoleContext, request: web.Request) -> str:
    span = asked if (asked := number(request, "days")) in SPANS else 30
    days = [date.today() - timedelta(back) for back in reversed(range(span))]
    starts = [(datetime.combine(day, time()).timestamp(), day.isoformat()) for day in days]
    reply, refusals = await asyncio.gather(
        desk.ask("console.usage", days=starts),
        desk.record(lambda record: record.rows(_REFUSALS, (starts[0][0] * 1000,))),
    )
    used = replies.UsageBreakdowns.of(reply)
    refused, rules = Counter[str](), Counter[str]()
    for day, rule, calls in refusals:
        refused[day] += calls
        rules[rule] += calls

    def chart(series: Sequence[str], *figures: dict[str, Any]) -> Chart:
        step = 7 if span > _DAILY_BARS else 1
        periods = [days[max(end - step, 0) : end] for end in range(span, 0, -step)][::-1]
        bars = [
            (period[0], [sum(each.get(day.isoformat()) or 0 for day in period) for each in figures])
            for period in periods
        ]
        return Chart(series, bars, _round_up(max(sum(values) for _, values in bars)), weekly=step > 1)

    daily = {name: {row["day"]: row[name] for row in used.day} for name in _FIGURES}
    return render(
        "usage.html",
        spans=SPANS,
        span=span,
        total=used.total,
        tokens=chart(("input", "output"), daily["input_tokens"], daily["output_tokens"]),
        runs=chart(("runs",), daily["runs"]),
        refusals=chart(("refused",), refused),
        rules=rules,
        repos=_added(used.repo, lambda group: place(group["repo"])),
        models=_added(used.model, itemgetter("model")),
    )


def _added(
    groups: list[replies.UsageGroup], key: Callable[[replies.UsageGroup], str]
) -> dict[str, dict[str, float | None]]:
    """The most tokens first. A figure that no run reported stays None."""
    alike = defaultdict(list)
    for group in groups:
        alike[key(group)].append(group)
    rows = {name: {figure: _total(some, figure) for figure in _FIGURES} for name, some in alike.items()}
    return dict(sorted(rows.items(), key=lambda item: -(item[1]["input_tokens"] or 0)))


def _total(groups: list[replies.UsageGroup], figure: str) -> float | None:
    known = [value for value in map(itemgetter(figure), groups) if value is not None]
    return sum(known) if known else None


def _round_up(most: float) -> float:
    """To a top for the axis whose half is a round number too."""
    size = 10 ** math.floor(math.log10(max(most, 1)))
    return float(next(step * size for step in (2, 4, 6, 8, 10) if step * size >= most))
