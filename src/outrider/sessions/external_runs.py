"""Taking on the runs that a person starts at cursor.com or on a phone, so that a session's status stays true."""

import asyncio
import hashlib
import time
from contextlib import suppress

from outrider.core import states
from outrider.core.capabilities import capabilities_of
from outrider.core.errors import OutriderError
from outrider.core.runtime import Env, ExternalRun
from outrider.core.wording import one_line
from outrider.sessions.intake import Intake, keep_message
from outrider.sessions.run import credentials
from outrider.sessions.run.live import LiveRun
from outrider.sessions.store.rows import RunRow, SessionRow
from outrider.sessions.supervisor import Supervisor

_READER_WAITS_S = 2.5
_ACTOR_WAITS_S = 5
_FRESH_S = 2
_REPLAY_S = 30
_SETTLE_S = 1
_ELSEWHERE = "This run was started outside Outrider, at cursor.com or on a phone."
_NO_SNAPSHOT = (
    "It began with no snapshot, so the files listed are the agent's edits; shell changes are missed."
)


class Adoption:
    def __init__(self, supervisor: Supervisor, intake: Intake) -> None:
        self._supervisor = supervisor
        self._intake = intake
        self._looks: dict[str, asyncio.Task[None]] = {}

    async def look(self, session: SessionRow, env: Env, *, afresh: bool = False) -> None:
        """An answer is good for a moment, unless asked for `afresh`. A service that is away changes nothing."""
        if (afresh or session.uid not in self._looks) and (look := self.begin_look(session, env)):
            await asyncio.wait([look], timeout=_ACTOR_WAITS_S if afresh else _READER_WAITS_S)

    def begin_look(self, session: SessionRow, env: Env) -> asyncio.Task[None] | None:
        if not self._last_run(session, env):
            return None
        earlier = self._looks.get(session.uid)
        look = self._looks[session.uid] = asyncio.create_task(self._look(session.uid, env, earlier))
        return look

    def _last_run(self, session: SessionRow, env: Env) -> RunRow | None:
        """None unless somebody else could have gone on from there, and this caller may ask."""
        supervisor = self._supervisor
        if not capabilities_of(session.options.runtime).is_cloud_agent or not session.conversation.id:
            return None
        last = None if supervisor.queue(session) else supervisor.store.shown_run(session.number)
        return last if last and last.key == credentials.fingerprint(env) else None

    async def _look(self, uid: str, env: Env, earlier: asyncio.Task[None] | None) -> None:
        supervisor = self._supervisor
        try:
            if earlier:
                await asyncio.wait([earlier])
            session = supervisor.store.session_by_uid(uid)
            if not session or not (last := self._last_run(session, env)):
                return
            runtime = await supervisor.runtimes(str(session.options.runtime))
            strays = await runtime.strays(supervisor.spec_of(session, last), session.conversation, env)
            async with self._intake.locked(uid):
                # A run of ours that began meanwhile would look like a stranger's.
                now = supervisor.store.session_by_uid(uid)
                if now and now.conversation == session.conversation and not supervisor.queue(now):
                    await self._adopt_in_turn(now, last, strays, env)
        except OutriderError:
            return
        finally:
            asyncio.get_running_loop().call_later(_FRESH_S, self._forget, uid, asyncio.current_task())

    def _forget(self, uid: str, look: object) -> None:
        if self._looks.get(uid) is look:
            del self._looks[uid]

    async def _adopt_in_turn(
        self, session: SessionRow, last: RunRow, strays: list[ExternalRun], env: Env
    ) -> None:
        """None may wait in the queue, where a stop would call it cancelled with nothing seen.

        All but the newest have ended, and need only be read. The newest gets a moment to show the same.
        """
        with suppress(TimeoutError):
            for stray in strays:
                if live := self._adopt(session, last, stray, env):
                    await asyncio.wait_for(live.ended.wait(), _SETTLE_S if stray is strays[-1] else _REPLAY_S)

    def _adopt(self, session: SessionRow, last: RunRow, stray: ExternalRun, env: Env) -> LiveRun | None:
        supervisor, store = self._supervisor, self._supervisor.store
        name = hashlib.sha256(stray.id.encode()).hexdigest()[:16]
        if store.run(name):
            return None
        task = one_line(credentials.redactor_for(env).text(stray.message.text), 200)
        # The limits are ours, and this is not our run to cut short.
        options = last.options.unlimited()
        run = RunRow(
            name, session.number, time.time(), options, task, stray.details, last.variables, last.key
        )
        # A snapshot taken now would hide what the run has changed already.
        run.status, run.started, run.surveyed = states.RUNNING, run.created, True
        run.origin, run.withheld = last.origin, last.withheld
        run.notes = [_ELSEWHERE, _NO_SNAPSHOT] if options.writes_here else [_ELSEWHERE]
        keep_message(supervisor.spec_of(session, run).folder, stray.message)
        with store.transaction():
            store.add_run(run)
        return supervisor.admit(session, run, env, debug=False)
