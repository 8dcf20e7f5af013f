"""A session and one of its runs, as every interface shows them."""

import time
from itertools import zip_longest

from outrider.core import states
from outrider.core.events import Usage
from outrider.core.next_steps import (
    advice_in,
)
from outrider.sessions.checks import edited_tests
from outrider.sessions.store.rows import ChangedFile, Check, Progress, RunRow, SessionRow
from outrider.sessions.supervisor import Supervisor

Report = dict[str, object]


async def fresh_report(supervisor: Supervisor, session: SessionRow, run: RunRow | None) -> Report:
    """With the files that a live run has changed so far, which can mean asking git."""
    run = _shown(supervisor, session, run)
    if run and (driver := supervisor.drivers.get(run.id)):
        return report(supervisor, session, run, await driver.files_so_far())
    return report(supervisor, session, run)


def report(
    supervisor: Supervisor, session: SessionRow, run: RunRow | None, files: list[ChangedFile] | None = None
) -> Report:
    session, run = supervisor.current(session), _shown(supervisor, session, run)
    live = supervisor.live.get(run.id) if run else None
    if run is None:
        progress, files = Progress(), []
    elif live and run.is_live:
        progress = live.progress
        files = supervisor.drivers[run.id].files_last_seen if files is None else files
    else:
        progress, files = supervisor.store.progress(run.number), run.files
    now, options = time.time(), run.options if run else session.options
    usage = run.usage if run else Usage()
    waiting_notes = run.notes if run else []
    return {
        "session": session.title,
        "run": run and run.id,
        "status": run.status if run else states.CREATED,
        "runtime": session.options.runtime,
        "repo": session.repo,
        "summary": run and run.summary,
        "error": run and run.error,
        "elapsed_s": run and _since(run.started, run.ended or now),
        "last_activity_s": run and _since(progress.active_at or run.started, now),
        "events": supervisor.store.events.count(session.number),
        "files": files,
        "ignored_files": run.ignored_files if run else [],
        "refused": progress.refused,
        "usage": {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens},
        "checks": _checks(run) if run else [],
        "guard": run and run.guard,
        "branch": run and run.branch,
        "pr_url": run and run.pr_url,
        "transient": bool(run and run.transient),
        "id": session.uid,
        "created": session.created,
        "cwd": session.place.cwd,
        "worktree": session.worktree and session.place.repo,
        "undone": bool(run and run.id in session.undone),
        "fix_rounds": run.fix_round.number if run else 0,
        "tests_changed": edited_tests.shown(run, files or ()),
        "conversation": session.conversation.id,
        "url": session.conversation.url,
        "reopen": session.conversation.details.get("reopen"),
        "worker": session.conversation.details.get("worker"),
        "supervision": session.conversation.details.get("supervision"),
        "agent": session.options.agent,
        "task": run and run.prompt_preview,
        "mode": options.mode,
        "model": options.model,
        "first_seq": run and run.first_seq,
        "files_from": run and ("git" if run.start_snapshot else "edits"),
        "cost_cents": usage.cost_cents,
        "waiting": live and waiting(supervisor, session, run),
        "question": live and live.question,
        "stopping": bool(live and live.stopping.is_set()),
        "queued": max(len(supervisor.queue(session)) - 1, 0),
        "plan": progress.todos,
        "open_calls": [
            {"id": name, "tool": call.tool, "title": call.title, "elapsed_s": _since(call.since, now)}
            for name, call in progress.calls.items()
        ],
        "recent": progress.recent,
        "notes": progress.notes + [str(note) for note in waiting_notes],
        "advice": progress.advice + advice_in(waiting_notes),
        "unrecognised": progress.unrecognised,
    }


def waiting(supervisor: Supervisor, session: SessionRow, run: RunRow | None) -> str | None:
    """What the run, or else the session, waits for. It completes the words "waiting for"."""
    queue = supervisor.queue(session)
    live = supervisor.live.get(run.id) if run else next(iter(queue), None)
    if live is None:
        return None
    if not live.turn.is_set():
        return waiting(supervisor, session, None) or "the session's earlier run to end"
    if not live.slot.is_set():
        return f"a free place: at most {supervisor.max_parallel_runs} run on this machine at once (max_parallel_runs)"
    return live.waiting


def _shown(supervisor: Supervisor, session: SessionRow, run: RunRow | None) -> RunRow | None:
    if run is None:
        queue = supervisor.queue(session)
        return queue[0].run if queue else supervisor.store.shown_run(session.number)
    return supervisor.live[run.id].run if run.id in supervisor.live else supervisor.store.run(run.id)


def _checks(run: RunRow) -> list[dict[str, object]]:
    pairs = zip_longest(run.options.checks or (), run.checks)
    return [_check(check) if check else {"command": command, "passed": None} for command, check in pairs]


def _check(check: Check) -> dict[str, object]:
    """`passed` is None for a check with no result. A field that has nothing to tell is left out."""
    outdated = check.outdated if check.exited_well else []
    facts = {
        "refused": check.refused,
        "needs_setup": check.needs_set_up,
        "outdated": outdated,
        "scripts_changed": check.scripts,
    }
    shown: dict[str, object] = {"command": check.command, "passed": None if outdated else check.passed}
    if check.failed_before is not None:
        shown["failed_before"] = check.failed_before
    return shown | {name: value for name, value in facts.items() if value}


def _since(then: float | None, now: float) -> float | None:
    return None if then is None else round(max(now - then, 0), 3)
