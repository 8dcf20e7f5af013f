"""What becomes of a call that a rule stops: grants are applied, it is stored, and a held one waits."""

from __future__ import annotations

import json
import time
from contextlib import suppress

from outrider.core.errors import StoreError, UsageError
from outrider.core.wording import command, duration, one_line
from outrider.guard import exceptions, hook_events
from outrider.guard.decide import SUPERVISED
from outrider.guard.entry import clean
from outrider.guard.record import stopped_calls
from outrider.guard.record.stopped_calls import APPROVED, DENIED, LAPSED, WAITING, StoppedCall, rule_key
from outrider.host import sqlite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.judged_call import JudgedCall
    from outrider.guard.policy import Verdict
    from outrider.guard.record.store import Record

WAIT_S = 35
SUPERVISED_WAIT_S = 3570  # Cursor warns of a hook that may take over an hour.

_DENIAL_STANDS_S = 600  # Else an agent could ask a reviewer until it says yes.
_REVIEWED_CHARS = 100_000
_STORE_ERRORS = (StoreError, sqlite.Error)


class Hold:
    """A stopped call on its way to its answer. Call `open`, and then `waits` until that is false.

    A held call runs only on a grant that it finds in the record.
    With `denied_since`, a denial of the same call since that time stands, and nobody is asked again.
    """

    def __init__(self, record: Record, call: JudgedCall, *, denied_since: float | None = None) -> None:
        assert call.verdict
        self._record = record
        self._call = call
        self._by_rules = call.verdict  # Before any grant is applied.
        is_supervised = call.context is not None and call.context.mode == SUPERVISED
        # An installed hook has 45 s. Only a run's own registration, and an ACP request, have longer.
        self.long_wait = is_supervised and call.scope in ("run", "acp") and self.decider == "person"
        self.until = call.began + (SUPERVISED_WAIT_S if self.long_wait else WAIT_S)
        self._denied_since = denied_since

    @property
    def decider(self) -> str:
        return self._verdict.decider

    @property
    def _verdict(self) -> Verdict:
        assert self._call.verdict
        return self._call.verdict

    def open(self) -> bool:
        """Apply exceptions and approvals, and store what still stops the call. Returns whether to wait."""
        call = self._call
        try:
            with self._record.transaction():
                call.verdict = exceptions.apply_grants(self._record, call, self._by_rules)
                if not call.stops:
                    return False
                call.deferred_answer = self._deferred_answer()
                earlier = self._join_earlier_hold()
                stopped = earlier or self._store()
        except _STORE_ERRORS as error:
            call.verdict = self._by_rules
            call.deferred_answer = ""
            if self._by_rules.action == "hold":
                call.remark = f"It was refused, since the hold could not be stored. {error}"
            return False
        if call.deferred_answer:
            return False
        if stopped.action == "block":
            if stopped.is_liftable:
                call.remark = f"The user can allow it: `outrider guard exception {call.id} --reason WHY`."
            return False
        if not earlier and self.decider != "reviewer" and not self.long_wait:
            _notify(stopped)
        return not self._end_if_over(stopped)

    def waits(self) -> bool:
        """Look at the hold again, and return whether to go on waiting."""
        from outrider.guard import holds  # A call that is refused never needs it.

        try:
            held = holds.find(self._record, self._call.id)
        except (*_STORE_ERRORS, UsageError) as error:
            self._call.remark = f"It was refused, since the hold cannot be read. {error}"
            return time.time() < self.until
        if held.state == APPROVED:
            self._call.remark = ""
            return self.open()  # This holds it anew if another call has used the approval.
        return not self._end_if_over(held)

    def lapse(self, why: str) -> None:
        """Refuse the call because its reviewer gives no verdict."""
        from outrider.guard import holds

        self._call.remark = f"It was refused, since the reviewer gave no verdict. {why}"
        with suppress(*_STORE_ERRORS, UsageError):
            holds.decide(self._record, holds.find(self._record, self._call.id), LAPSED, "reviewer", why)

    def _end_if_over(self, held: StoppedCall) -> bool:
        """Return whether the wait is over. If so, note on the call what the agent is told."""
        call = self._call
        approve_command = f"`{command('guard', 'approve', held.id)}`"
        if held.state == DENIED:
            who = "The reviewer" if held.decided_by == "reviewer" else "A person"
            call.remark = f"{who} refused it. {held.why} A retry will not help.".replace("  ", " ")
        elif held.state == LAPSED:
            call.remark = f"It was refused, since the reviewer gave no verdict. {held.why}"
        elif self.decider == "team":
            call.remark = (
                "It is refused for now, and queued for the team's decision."
                f" Once someone has run {approve_command} on this machine, the same call passes once."
            )
        elif held.is_in_long_wait and call.scope in ("user", "project"):
            # The run's own hook is waiting, and its refusal would win.
            call.deferred_answer = hook_events.ALLOW
        elif time.time() < self.until:
            return False
        elif self.decider == "reviewer":
            self.lapse(f"It was silent for {WAIT_S} s.")
        else:
            call.remark = (
                f"Nobody approved it in {duration(round(self.until - call.began))}, so it was refused."
                f" Once the user has run {approve_command}, the same call passes once."
            )
            if exceptions.is_liftable(self._verdict):
                call.remark += (
                    " With `--scope workspace`, the answer stands for this repository and its worktrees."
                )
        return True

    def _deferred_answer(self) -> str:
        """Return the answer that passes a held command on, where a person is known to be asked next."""
        call = self._call
        is_held_for_person = self._verdict.action == "hold" and self.decider == "person"
        if not is_held_for_person or call.source != "hook" or call.entry.tool != "Shell":
            return ""
        if call.context is None:
            return call.dialect.deferred_answer(call.home, call.entry, call.payload)
        asks_permission = call.context.capabilities.asks_permission
        has_request_to_come = asks_permission and call.context.mode == SUPERVISED
        return hook_events.ALLOW if has_request_to_come else ""

    @property
    def _is_held_here(self) -> bool:
        return self._verdict.action == "hold" and not self._call.deferred_answer

    def _join_earlier_hold(self) -> StoppedCall | None:
        """If this call is a retry of a held one, or another delivery of it, wait for that same hold."""
        if not self._is_held_here:
            return None
        call = self._call
        denied_since = self._denied_since
        if denied_since is None:
            denied_since = call.began - (0 if self.decider == "person" else _DENIAL_STANDS_S)
        earlier = stopped_calls.latest_hold(
            self._record,
            fingerprint=call.fingerprint,
            session=call.session,
            rule=self._verdict.rule,
            decider=self.decider,
            denied_since=denied_since,
        )
        if earlier:
            call.id = earlier.id
            stopped_calls.extend_wait(
                self._record, earlier.id, until=self.until, long_wait=self.long_wait, run=call.run
            )
        return earlier

    def _store(self) -> StoppedCall:
        call = self._call
        verdict = self._verdict
        stopping = [
            match for match in verdict.matches if match.action in ("hold", "block") and not match.lifted_by
        ]
        # The rule that decided comes first.
        stopping.sort(key=lambda match: (match.layer, match.rule) != (verdict.layer, verdict.rule))
        holding = [match for match in stopping if match.action == "hold"]
        liftable = filter(exceptions.is_liftable, stopping)

        stopped = StoppedCall()
        stopped.id = call.id
        stopped.at = time.time()
        stopped.state = WAITING if self._is_held_here else ""
        stopped.action = verdict.action
        stopped.decider = verdict.decider
        stopped.rule = verdict.rule
        stopped.layer = verdict.layer
        stopped.reason = verdict.reason
        stopped.held_rules = [rule_key(match.layer, match.rule) for match in holding]
        stopped.liftable_rules = [rule_key(match.layer, match.rule) for match in liftable]
        stopped.fingerprint = call.fingerprint
        stopped.session = call.session
        stopped.conversation = call.entry.conversation
        stopped.workspace = call.entry.workspace
        stopped.run = call.run
        stopped.title = self._title()
        stopped.permission_mode = call.entry.permission_mode
        stopped.until = 0 if self.decider == "team" else self.until
        stopped.long_wait = self.long_wait
        stopped.detail = self._detail_for_reviewer() if self.decider == "reviewer" else ""
        stopped_calls.insert(self._record, stopped)
        return stopped

    def _title(self) -> str:
        """Return the call's title. A held write also shows its text, since its path is too little to judge."""
        call = self._call
        is_held_write = self._verdict.action == "hold" and call.entry.tool == "Write"
        # In supervised mode that would be every file, whole.
        if not is_held_write or self._verdict.rule == SUPERVISED:
            return call.title
        arguments = call.storable_arguments
        if not isinstance(arguments, dict):
            return call.title
        text = clean(arguments.get("content") or arguments.get("patch")).strip()
        return f"{call.title}\n{call.for_display(text)}" if text else call.title

    def _detail_for_reviewer(self) -> str:
        """Return the call as JSON, or nothing if it is too large: a reviewer must not pass what it has not seen."""
        call = self._call
        entry = call.withholding.entry() if call.withholding else call.entry
        detail = json.dumps({**entry.fields(), "input": call.storable_arguments})
        return call.redacted(detail) if len(detail) <= _REVIEWED_CHARS else ""


def _notify(held: StoppedCall) -> None:
    """Show the hold on the desktop, if there is one."""
    import subprocess

    from outrider.host.desktop import notification_command

    title = f"Outrider holds a call: outrider guard approve {held.id}"
    # Any user can read a process's arguments, so the call itself is left out.
    body = one_line(f"Rule {held.rule}. `outrider guard holds` shows the call.", 200)
    quiet = subprocess.DEVNULL
    with suppress(OSError):
        words = notification_command(title, body)
        subprocess.Popen(words, stdin=quiet, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True)
