"""Makes the row of a new run, with what its agent and its sender must be told first."""

import time

from outrider.core.capabilities import capabilities_of
from outrider.core.next_steps import Note
from outrider.core.options import Options
from outrider.core.runtime import Env
from outrider.core.wording import one_line
from outrider.host.process import caller
from outrider.host.process.agent_environment import withheld_note
from outrider.sessions.lifecycle import Phase
from outrider.sessions.path_lists import path_list
from outrider.sessions.run import credentials
from outrider.sessions.store.database import Store
from outrider.sessions.store.rows import RunRow, SessionRow
from outrider.sessions.stored_caller import StoredCaller
from outrider.sessions.supervisor import Supervisor

_PREVIEW_CHARS = 200


def prompt_preview(text: str, env: Env) -> str:
    """Return a message's first words on one line, without the secrets of `env`."""
    return one_line(credentials.redactor_for(env).text(text), _PREVIEW_CHARS)


def make_row(
    supervisor: Supervisor, session: SessionRow, run_id: str, text: str, options: Options, env: Env
) -> RunRow:
    """Make a queued run for the current caller. It is not stored yet."""
    store = supervisor.store
    last = store.shown_run(session.number)
    if last and not options.model:
        options.model = last.options.model  # Cursor's chat keeps its model too.
    return RunRow(
        id=run_id,
        session=session.number,
        options=options,
        phase=Phase.QUEUED,
        created=time.time(),
        stored_caller=StoredCaller.of(caller.current()),
        variable_names=sorted(env),
        key_fingerprint=credentials.fingerprint(env),
        prompt_preview=prompt_preview(text, env),
        sends_instructions=_lacks_instructions(store, last),
        undone=session.undone,
        undo_notice=_undo_notice(store, session),
    )


def note_withheld(supervisor: Supervisor, session: SessionRow, run: RunRow, names: list[str]) -> None:
    """Add to the run a note of the variables that its agent will not get. Each is named once in a session."""
    already_named = {name for earlier in _latest_runs(supervisor, session) for name in earlier.withheld}
    run.withheld = sorted(already_named.union(names))
    if new_names := [name for name in names if name not in already_named]:
        run.notes.append(withheld_note(supervisor.home, new_names))


def note_sandbox(supervisor: Supervisor, session: SessionRow, run: RunRow, notes: list[Note]) -> None:
    """Add to the run those notes on its sandbox that the run before it did not have too."""
    told = {text for earlier in _latest_runs(supervisor, session) for text in earlier.sandbox_notes}
    run.sandbox_notes = [str(note) for note in notes]
    run.notes += [note for note in notes if str(note) not in told]


def _latest_runs(supervisor: Supervisor, session: SessionRow) -> list[RunRow]:
    """Return the session's live runs, and the one that it shows."""
    runs = [live.run for live in supervisor.queue(session)]
    if last := supervisor.store.shown_run(session.number):
        runs.append(last)
    return runs


def note_lower_limits(run: RunRow) -> None:
    """Add a note to the run if the daemon cannot give it the caller's resource limits."""
    names = caller.current().limits_out_of_reach()
    if names and capabilities_of(run.options.runtime).works_here:
        run.notes.append(
            f"This run has lower resource limits than yours ({', '.join(names)}): the daemon was started with them,"
            " and has other runs. A run that you start once those have ended gets your own."
        )


def _lacks_instructions(store: Store, last: RunRow | None) -> bool:
    """Whether the agent has yet to get its instructions. A run in which it did nothing may never have reached it."""
    if last is None:
        return True
    return last.sends_instructions and not store.progress(last.number).worked


def _undo_notice(store: Store, session: SessionRow) -> str:
    """Write what the agent does not know: which of its changes were undone, or brought back."""
    if session.last_operation is None:
        return ""
    runs = store.runs_of(session.number)
    known_undone: list[str] = []
    for run in reversed(runs):
        if store.progress(run.number).worked:
            known_undone = run.undone
            break
    lines = []
    for run in runs:
        is_undone = run.id in session.undone
        if is_undone != (run.id in known_undone):
            action = "undid" if is_undone else "brought back"
            files = path_list((file.path for file in run.files or ()), 1000)
            lines.append(
                f"(The user {action} your change for {run.prompt_preview!r}, in: {files}. Read those files afresh.)"
            )
    return "\n".join(lines)
