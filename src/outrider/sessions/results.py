"""Builds the result: a session and one of its runs, as every interface shows them."""

import time
from collections.abc import Sequence
from typing import Any, TypeVar, cast

from msgspec import Struct

from outrider.core import replies, states
from outrider.core.events import Usage
from outrider.core.next_steps import advice_in
from outrider.core.replies.base import Reply
from outrider.sessions.checks import edited_tests
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store.rows import ChangedFile, Check, Progress, RunRow, SessionRow
from outrider.sessions.supervisor import Supervisor

R = TypeVar("R", bound=Reply)


async def fresh_result_of(supervisor: Supervisor, session: SessionRow, run: RunRow | None) -> replies.Result:
    """Build the result with the files that a live run has changed so far, which can mean asking git."""
    run = _run_to_show(supervisor, session, run)
    driver = supervisor.drivers.get(run.id) if run else None
    files = await driver.files_so_far() if driver else None
    return result_of(supervisor, session, run, files)


def result_of(
    supervisor: Supervisor, session: SessionRow, run: RunRow | None, files: list[ChangedFile] | None = None
) -> replies.Result:
    """Build the result of that run, or else of the session's current one. `files` are a live run's, if just read."""
    run = _run_to_show(supervisor, session, run)
    session = supervisor.current(session)
    live = supervisor.live.get(run.id) if run else None
    if run is None:
        progress = Progress()
        files = []
    elif live and run.is_live:
        progress = live.progress
        if files is None:
            files = supervisor.drivers[run.id].files_last_seen
    else:
        progress = supervisor.store.progress(run.number)
        files = run.files
    now = time.time()
    options = run.options if run else session.options
    usage = run.usage if run else Usage()
    waiting_notes = run.notes if run else []
    status: Any = run.status if run else states.CREATED  # The store has it as plain text.
    return replies.Result(
        session=session.title,
        run=run.id if run else None,
        status=status,
        runtime=str(session.options.runtime),
        repo=session.repo,
        summary=run.summary if run else None,
        error=run.error if run else None,
        elapsed_s=_seconds_between(run.started, run.ended or now) if run else None,
        last_activity_s=_seconds_between(progress.active_at or run.started, now) if run else None,
        events=supervisor.store.events.count(session.number),
        files=None if files is None else sent_as(replies.ChangedFile, files),
        ignored_files=run.ignored_files if run else [],
        refused=progress.refused,
        usage=replies.Usage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens),
        checks=_checks_of(run) if run else [],
        guard=run.guard if run else None,
        sandbox=run.sandbox.agent if run else states.SANDBOX_OFF,
        branch=run.branch if run else None,
        pr_url=run.pr_url if run else None,
        transient=bool(run and run.transient),
        id=session.uid,
        created=session.created,
        cwd=session.location.cwd,
        worktree=session.location.repo if session.worktree else None,
        undone=bool(run and run.id in session.undone),
        fix_rounds=run.fix_round.number if run else 0,
        tests_changed=edited_tests.shown(run, files or ()),
        conversation=session.conversation.id,
        url=session.conversation.url,
        reopen=session.conversation.details.get("reopen"),
        worker=session.conversation.details.get("worker"),
        supervision=session.conversation.details.get("supervision"),
        agent=session.options.agent,
        task=run.prompt_preview if run else None,
        mode=options.mode,
        model=options.model,
        first_seq=run.first_seq if run else None,
        files_from=_source_of_files(run) if run else None,
        cost_cents=usage.cost_cents,
        waiting=waiting_for(supervisor, session, run) if live else None,
        question=question_of(live) if live else None,
        stopping=bool(live and live.stopping.is_set()),
        queued=max(len(supervisor.queue(session)) - 1, 0),
        plan=sent_as(replies.Todo, progress.todos),
        open_calls=_open_calls(progress, now),
        recent=sent_as(replies.EventSummary, progress.recent),
        notes=progress.notes + [str(note) for note in waiting_notes],
        advice=progress.advice + advice_in(waiting_notes),
        unrecognised=progress.unrecognised,
    )


def sent_as(reply_type: type[R], structs: Sequence[Struct]) -> list[R]:
    """Put structs into a reply with no copy: they encode as `reply_type` does, which a test checks."""
    return cast("list[R]", structs)


def question_of(live: LiveRun) -> replies.Question | None:
    """Return the question that the run asks, to be put into a reply as `sent_as` does."""
    return cast("replies.Question | None", live.question)


def waiting_for(supervisor: Supervisor, session: SessionRow, run: RunRow | None) -> str | None:
    """Say what the run, or else the session, waits for. The text completes the words "waiting for"."""
    live = supervisor.live.get(run.id) if run else next(iter(supervisor.queue(session)), None)
    if live is None:
        return None
    if not live.turn.is_set():
        return waiting_for(supervisor, session, None) or "the session's earlier run to end"
    if not live.slot.is_set():
        return f"a free place: at most {supervisor.max_parallel_runs} run on this machine at once (max_parallel_runs)"
    return live.waiting


def _run_to_show(supervisor: Supervisor, session: SessionRow, run: RunRow | None) -> RunRow | None:
    """Return the latest state of that run, or with None, of the session's current run."""
    if run is None:
        queue = supervisor.queue(session)
        return queue[0].run if queue else supervisor.store.shown_run(session.number)
    live = supervisor.live.get(run.id)
    return live.run if live else supervisor.store.run(run.id)


def _source_of_files(run: RunRow) -> str:
    return "git" if run.start_snapshot else "edits"


def _open_calls(progress: Progress, now: float) -> list[replies.OpenCall]:
    return [
        replies.OpenCall(id=call_id, tool=call.tool, title=call.title, elapsed_s=_rounded(now - call.since))
        for call_id, call in progress.calls.items()
    ]


def _checks_of(run: RunRow) -> list[replies.Check]:
    """List the checks that have run in this round, and then those that have not."""
    commands = run.options.checks or []
    not_run = [replies.Check(command=command, passed=None) for command in commands[len(run.checks) :]]
    return [_check_reply(check) for check in run.checks] + not_run


def _check_reply(check: Check) -> replies.Check:
    """Describe a check that has run. A field that has nothing to tell is left out."""
    has_no_result = check.exited_well and check.outdated
    reply = replies.Check(command=check.command, passed=None if has_no_result else check.passed)
    if check.failed_before is not None:
        reply["failed_before"] = check.failed_before
    if check.refused:
        reply["refused"] = True
    if check.needs_set_up:
        reply["needs_setup"] = check.needs_set_up
    if has_no_result:
        reply["outdated"] = check.outdated
    if check.scripts:
        reply["scripts_changed"] = check.scripts
    return reply


def _seconds_between(start: float | None, end: float) -> float | None:
    return None if start is None else _rounded(end - start)


def _rounded(seconds: float) -> float:
    """Round to milliseconds. A clock that was set back gives 0."""
    return round(max(seconds, 0), 3)
