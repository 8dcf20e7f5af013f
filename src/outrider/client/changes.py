"""Operations on results: undo them, apply them, and race for the best."""

from __future__ import annotations

import os

from outrider.client import messages, operations
from outrider.client.operations import ClientBase, Handle
from outrider.client.results import AttrDict, Result
from outrider.core import limits, states
from outrider.core.errors import OutriderError, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from outrider.client.messages import StrPath
    from outrider.client.pool import Steps


def undo(
    handle: Handle,
    *,
    all: bool = False,
    edits_only: bool = False,
    all_runs: bool = False,
    keep_mine: bool = False,
    replace_mine: bool = False,
) -> Steps[AttrDict]:
    """Take back the run's change, or with `all_runs` the session's. If that was done, bring it back.

    Changes that no edit event explains are taken back too with `all`, and left alone with `edits_only`.
    A conflict is settled for the user's side with `keep_mine`, and against it with `replace_mine`.
    """
    choices = {"everything": all, "edits_only": edits_only, "all_runs": all_runs}
    sides = {"keep_mine": keep_mine, "replace_mine": replace_mine}
    return AttrDict((yield "moves.undo", _move(handle) | choices | sides))


def apply(
    handle: Handle,
    *,
    commit: str | bool = False,
    force: bool = False,
    all: bool = False,
    ignored: bool = False,
    keep_mine: bool = False,
) -> Steps[AttrDict]:
    """Merge the session's worktree or branch into the user's tree.

    `all` also brings what was applied before, and `ignored` the files that git ignores. `force` commits though the
    checks did not pass.
    """
    message = None if commit is False else "" if commit is True else commit
    choices = {
        "commit": message,
        "force": force,
        "everything": all,
        "ignored": ignored,
        "keep_mine": keep_mine,
    }
    return AttrDict((yield "moves.apply", _move(handle) | choices | {"cwd": messages.working_folder()}))


def unapply(handle: Handle, *, keep_mine: bool = False) -> Steps[AttrDict]:
    """Take the last apply back out of the user's tree."""
    return AttrDict((yield "moves.unapply", _move(handle) | {"keep_mine": keep_mine}))


def _move(handle: Handle) -> dict[str, object]:
    return {"session": handle.id, "id": os.urandom(8).hex(), "cwd": messages.working_folder_if_any()}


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
    **options: object,
) -> Steps[list[Result]]:
    """Start `task` for each model and agent, `n` times, each in a worktree. With `first`, a pass stops the rest."""
    models, agents = ([given] if isinstance(given, str) else given for given in (models, agents))
    kinds = [*({"model": model} for model in models), *({"agent": agent} for agent in agents)] or [{}]
    if not 2 <= len(kinds) * (n or 1) <= limits.RACERS:
        from outrider.core.next_steps import MoreRacers, advice

        raise UsageError(f"A race has 2 to {limits.RACERS} runs.", advice("Give ", MoreRacers(), "."))
    line, entries = client.line, kinds * (n or 1)
    env = line.chosen_env if env is None else env
    sent: list[dict[str, Any]] = [messages.letter(task, (), env, line.caller, False) for _ in entries]
    made: list[Result] = []
    try:
        # All are made before any starts, so that a wrong name costs nothing.
        for number, entry in enumerate(entries, 1):
            label = next(iter(entry.values()), f"Try {number}")
            draft = messages.draft(None, repo) | {"suggested": f"{label}: {task.lstrip()[:20_000]}"}
            params = {
                "draft": draft,
                "options": {**options, **entry, "worktree": True},
                "env": line.env if env is None else env,
                "caller": line.caller,
            }
            made.append(Result((yield "sessions.create", params)))
        started = []
        for session, letter in zip(made, sent, strict=True):
            letter["rivals"] = [other["id"] for other in sent if first and other is not letter]
            started.append(
                Result((yield "sessions.send", {"session": session.id, "letter": letter, "options": {}}))
            )
    except OutriderError:
        for session in made:
            yield from operations.stop(Handle(line, session.id))
        if made:
            yield "history.remove", {"ids": [session.id for session in made], "force": True}
        raise
    return started


def standings(client: ClientBase, runs: Sequence[str], wait_s: float | None = None) -> Steps[AttrDict]:
    """These runs or sessions compared, best first, and the `winner`'s title. It waits for all, or for `wait_s`."""
    results = []
    for run in runs:
        result = yield from operations.settle(Handle(client.line, run), wait_s)
        wait_s = 0 if result.status in states.LIVE else wait_s
        results.append(result)
    results.sort(key=_merit)
    live = any(result.status in states.LIVE for result in results)
    winner = results[0].session if results and not live and passed(results[0]) and results[0].files else None
    return AttrDict(winner=winner, live=live, runs=results)


def race(client: ClientBase, /, task: str, **options: Any) -> Steps[AttrDict]:
    """`start_race`, then the final `standings`."""
    started = yield from start_race(client, task, **options)
    return (yield from standings(client, [result["run"] for result in started]))


def passed(result: Result) -> bool:
    return result.status == states.COMPLETED and all(check.passed for check in result.checks)


def lines_changed(result: Result) -> int:
    return sum((file.added or 0) + (file.removed or 0) for file in result.files or ())


def _merit(result: Result) -> tuple[object, ...]:
    return (
        not passed(result),
        not result.files,
        -sum(bool(check.passed) for check in result.checks),
        bool(result.tests_changed),
        lines_changed(result),
        result.elapsed_s or 0,
        (result.usage.input_tokens or 0) + (result.usage.output_tokens or 0),
    )
