"""Adopts the runs that a person starts at cursor.com or on a phone, so that a session's status stays true."""

import asyncio
import hashlib
import time
from contextlib import suppress

from outrider.core.capabilities import capabilities_of
from outrider.core.errors import OutriderError
from outrider.core.runtime import Env, ExternalRun
from outrider.sessions import new_run
from outrider.sessions.intake import Intake
from outrider.sessions.lifecycle import Phase
from outrider.sessions.run import credentials, message_file
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store.rows import RunRow, SessionRow
from outrider.sessions.supervisor import Supervisor

_READER_TIMEOUT_S = 2.5
_REFRESH_TIMEOUT_S = 5
_FRESH_S = 2  # How long Cursor's answer is good for.
_ENDED_RUN_TIMEOUT_S = 30
_NEWEST_RUN_TIMEOUT_S = 1
_RUN_ID_CHARS = 16
_ELSEWHERE = "This run was started outside Outrider, at cursor.com or on a phone."
_NO_SNAPSHOT = (
    "It began with no snapshot, so the files listed are the agent's edits; shell changes are missed."
)


class Adoption:
    """Asks Cursor for the runs of our sessions that we did not start."""

    def __init__(self, supervisor: Supervisor, intake: Intake) -> None:
        self._supervisor = supervisor
        self._intake = intake
        self._queries: dict[str, asyncio.Task[None]] = {}  # By session: one under way, or still fresh.

    async def adopt_new_runs(self, session: SessionRow, env: Env, *, refresh: bool = False) -> None:
        """Adopt what is new, unless Cursor was asked a moment ago. A service that is away changes nothing."""
        if session.uid in self._queries and not refresh:
            return
        if query := self.begin_query(session, env):
            await asyncio.wait([query], timeout=_REFRESH_TIMEOUT_S if refresh else _READER_TIMEOUT_S)

    def begin_query(self, session: SessionRow, env: Env) -> asyncio.Task[None] | None:
        """Begin to ask Cursor, if the session could have such runs."""
        if not self._last_run(session, env):
            return None
        earlier = self._queries.get(session.uid)
        query = asyncio.create_task(self._ask_after(earlier, session.uid, env))
        self._queries[session.uid] = query
        return query

    def _last_run(self, session: SessionRow, env: Env) -> RunRow | None:
        """Return the session's last run if somebody else could have gone on from it, and this caller may ask."""
        if not capabilities_of(session.options.runtime).is_cloud_agent or not session.conversation.id:
            return None
        if self._supervisor.queue(session):
            return None
        last = self._supervisor.store.shown_run(session.number)
        if last and last.key_fingerprint == credentials.fingerprint(env):
            return last
        return None

    async def _ask_after(self, earlier: asyncio.Task[None] | None, uid: str, env: Env) -> None:
        try:
            if earlier:
                await asyncio.wait([earlier])
            with suppress(OutriderError):
                await self._ask_and_adopt(uid, env)
        finally:
            asyncio.get_running_loop().call_later(_FRESH_S, self._forget, uid, asyncio.current_task())

    def _forget(self, uid: str, query: object) -> None:
        if self._queries.get(uid) is query:
            del self._queries[uid]

    async def _ask_and_adopt(self, uid: str, env: Env) -> None:
        supervisor = self._supervisor
        session = supervisor.store.session_by_uid(uid)
        last = self._last_run(session, env) if session else None
        if session is None or last is None:
            return
        runtime = await supervisor.runtimes(str(session.options.runtime))
        external_runs = await runtime.external_runs(
            supervisor.spec_of(session, last), session.conversation, env
        )
        async with self._intake.locked(uid):
            # A run of ours that began meanwhile would look like somebody else's.
            current = supervisor.store.session_by_uid(uid)
            if current and current.conversation == session.conversation and not supervisor.queue(current):
                await self._adopt_in_turn(current, last, external_runs, env)

    async def _adopt_in_turn(
        self, session: SessionRow, last: RunRow, external_runs: list[ExternalRun], env: Env
    ) -> None:
        """Adopt one run at a time: in the queue, a stop would call a run cancelled with nothing seen.

        All but the newest have ended, and need only be read. The newest gets a moment to show the same.
        """
        with suppress(TimeoutError):
            for external in external_runs:
                if live := self._adopt(session, last, external, env):
                    is_newest = external is external_runs[-1]
                    timeout_s = _NEWEST_RUN_TIMEOUT_S if is_newest else _ENDED_RUN_TIMEOUT_S
                    await asyncio.wait_for(live.ended.wait(), timeout_s)

    def _adopt(self, session: SessionRow, last: RunRow, external: ExternalRun, env: Env) -> LiveRun | None:
        """Store and admit the run, unless that was done before."""
        store = self._supervisor.store
        run_id = hashlib.sha256(external.id.encode()).hexdigest()[:_RUN_ID_CHARS]
        if store.run(run_id):
            return None
        options = last.options.unlimited()  # The limits are ours, and this is not our run to cut short.
        run = RunRow(
            id=run_id,
            session=session.number,
            options=options,
            phase=Phase.QUEUED,
            created=time.time(),
            stored_caller=last.stored_caller,
            variable_names=last.variable_names,
            key_fingerprint=last.key_fingerprint,
            withheld=last.withheld,
            sandbox=last.sandbox,
            sandbox_notes=last.sandbox_notes,
            prompt_preview=new_run.prompt_preview(external.message.text, env),
            prepared=external.details,
            notes=[_ELSEWHERE, _NO_SNAPSHOT] if options.writes_here else [_ELSEWHERE],
        )
        run.adopt()
        message_file.write(self._supervisor.spec_of(session, run).folder, external.message)
        with store.transaction():
            store.add_run(run)
        return self._supervisor.admit(session, run, env, debug=False)
