"""The Python API's races: several runs try one task, each in a worktree, and their results are ranked."""

from __future__ import annotations

from outrider.client import messages, operations
from outrider.client.operations import ClientBase, Handle
from outrider.core import limits, replies, states
from outrider.core.errors import OutriderError, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Unpack

    from outrider.client.keywords import RaceOptions, SessionOptions, StrPath
    from outrider.client.pool import ConnectionPool, Steps

_TITLE_SOURCE_CHARS = 20_000


def race(client: ClientBase, /, task: str, **options: Unpack[RaceOptions]) -> Steps[replies.Standings]:
    """Do `start_race`, and return the final `standings`."""
    started = yield from start_race(client, task, **options)
    return (yield from standings(client, [result["run"] for result in started]))


def start_race(
    client: ClientBase,
    /,
    task: str,
    *,
    models: Sequence[str] = (),
    agents: Sequence[str] = (),
    n: int | None = None,
    first: bool = False,
    repo: StrPath = ".",
    env: Mapping[str, str] | None = None,
    **options: Unpack[SessionOptions],
) -> Steps[list[replies.Result]]:
    """Start `task` for each model and agent, `n` times, each in a worktree. With `first`, a pass stops the rest."""
    pool = client.pool
    racers = _racers(models, agents, n or 1)
    requests = [messages.send_request(pool, task, env=env) for _ in racers]
    if first:
        for request in requests:
            request["rivals"] = [other["id"] for other in requests if other is not request]
    sessions: list[replies.Result] = []
    started = []
    try:
        # All are made before any starts, so that a wrong name costs nothing.
        for number, racer in enumerate(racers, 1):
            label = racer.get("model") or racer.get("agent") or f"Try {number}"
            new_session = messages.new_session(None, repo)
            new_session["suggested"] = f"{label}: {task.lstrip()[:_TITLE_SOURCE_CHARS]}"
            racer_options = {**options, **racer, "worktree": True}
            session = yield from operations.create(pool, new_session, env, racer_options)
            sessions.append(session)
        for session, request in zip(sessions, requests, strict=True):
            reply = yield "sessions.send", {"session": session.id, "letter": request, "options": {}}
            started.append(replies.Result.of(reply))
    except OutriderError:
        yield from _discard(pool, sessions)
        raise
    return started


def _racers(models: Sequence[str], agents: Sequence[str], times: int) -> list[dict[str, str]]:
    """List, for each run of a race, the option that sets it apart from the others."""
    variants = [{"model": model} for model in _names(models)]
    variants += [{"agent": agent} for agent in _names(agents)]
    if not variants:
        variants = [{}]
    if not 2 <= len(variants) * times <= limits.RACERS:
        from outrider.core.next_steps import MoreRacers, advice

        raise UsageError(f"A race has 2 to {limits.RACERS} runs.", advice("Give ", MoreRacers(), "."))
    return variants * times


def _names(given: Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


def _discard(pool: ConnectionPool, sessions: list[replies.Result]) -> Steps[None]:
    """Stop and remove the sessions of a race that could not be started whole."""
    for session in sessions:
        yield from operations.stop(Handle(pool, session.id))
    if sessions:
        yield "history.remove", {"ids": [session.id for session in sessions], "force": True}


def standings(
    client: ClientBase, runs: Sequence[str], wait_s: float | None = None
) -> Steps[replies.Standings]:
    """Compare these runs or sessions, best first, and name the `winner`. It waits for all, or for `wait_s`."""
    results = []
    for run in runs:
        result = yield from operations.settle(Handle(client.pool, run), wait_s)
        if result.status in states.LIVE:
            wait_s = 0  # The time is used up.
        results.append(result)
    results.sort(key=_rank)
    live = any(result.status in states.LIVE for result in results)
    winner = None
    if results and not live:
        best = results[0]
        if passed(best) and best.files:
            winner = best.session
    return replies.Standings(winner=winner, live=live, runs=results)


def passed(result: replies.Overview) -> bool:
    """Say whether the run completed and passed every check."""
    return result.status == states.COMPLETED and all(check.passed for check in result.checks)


def lines_changed(result: replies.Result) -> int:
    """Count the lines that the run added or removed."""
    return sum((file.added or 0) + (file.removed or 0) for file in result.files or ())


def _rank(result: replies.Result) -> tuple[float, ...]:
    """Make the key that sorts the best result first. docs/results.md gives the order."""
    checks_passed = sum(1 for check in result.checks if check.passed)
    tokens = (result.usage.input_tokens or 0) + (result.usage.output_tokens or 0)
    return (
        not passed(result),
        not result.files,
        -checks_passed,
        bool(result.tests_changed),
        lines_changed(result),
        result.elapsed_s or 0,
        tokens,
    )
