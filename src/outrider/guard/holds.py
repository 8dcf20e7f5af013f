"""Calls that a rule has stopped, each a row of `stops`. A held one runs only on a grant that it finds."""

from __future__ import annotations

import json
import os
import re
import sqlite3
import time
from contextlib import suppress

from outrider.core.capabilities import capabilities_of
from outrider.core.errors import StoreError, UsageError
from outrider.core.redaction import Redactor, secrets_in
from outrider.core.wording import command, duration, one_line
from outrider.guard import exceptions
from outrider.guard.cursor import permission_mode
from outrider.guard.decide import SUPERVISED, JudgedCall
from outrider.guard.entry import clean
from outrider.guard.exceptions import act, key_of, rows
from outrider.guard.policy import repository_top

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.exceptions import Row
    from outrider.guard.record.store import Record

WAIT_S = 35
SUPERVISED_WAIT_S = 3570  # Cursor warns of a hook that may take over an hour.
WAITING, APPROVED, DENIED, LAPSED = "waiting", "approved", "denied", "lapsed"

_LISTED_S = 7 * 86400
_KEPT_S = 90 * 86400
_DENIAL_STANDS_S = 600  # Else an agent could ask a reviewer until it says yes.
_REVIEWED_CHARS = 100_000
_ASKS_SINCE = (3, 21)  # The first app seen to honour `ask`. Some before it ran the command unasked.
_TROUBLE = (StoreError, sqlite3.Error)


class Hold:
    """A stopped call on its way to its answer: `open`, then `waits` until that is false."""

    def __init__(self, record: Record, case: JudgedCall) -> None:
        assert case.verdict
        self._record = record
        self._case = case
        self._ruled = case.verdict
        orders = case.orders
        supervised = orders is not None and orders.mode == SUPERVISED
        # An installed hook has 45 s. Only a run's own registration, and an ACP request, have longer.
        self.patient = supervised and case.scope in ("run", "acp") and self.decider == "person"
        self.until = case.began + (SUPERVISED_WAIT_S if self.patient else WAIT_S)

    @property
    def decider(self) -> str:
        return self._case.verdict.decider if self._case.verdict else ""

    def open(self) -> bool:
        """Apply exceptions and approvals, and file what still stops the call. Says whether to wait."""
        case = self._case
        try:
            with self._record.transaction():
                case.verdict = exceptions.lifted(self._record, case, self._ruled)
                stop = self._file() if case.stops else None
        except _TROUBLE as error:
            case.verdict, case.handed_on = self._ruled, ""
            if self._ruled.action == "hold":
                case.remark = f"It was refused, since the hold could not be stored. {error}"
            return False
        if stop is None or case.handed_on:
            return False
        if stop["action"] == "block":
            if stop["liftable"].startswith(f'["{stop["layer"]}/{stop["rule"]}"'):
                case.remark = f"The user can allow it: `outrider guard exception {case.id} --reason WHY`."
            return False
        if stop["fresh"] and self.decider != "reviewer" and not self.patient:
            _notify(stop)
        return not self._is_over(stop)

    def waits(self) -> bool:
        try:
            stop = find(self._record, self._case.id)
        except (*_TROUBLE, UsageError) as error:
            self._case.remark = f"It was refused, since the hold cannot be read. {error}"
            return time.time() < self.until
        if stop["state"] == APPROVED:
            self._case.remark = ""
            return self.open()  # Which holds it anew if another call has used the approval.
        return not self._is_over(stop)

    def lapse(self, why: str) -> None:
        self._case.remark = f"It was refused, since the reviewer gave no verdict. {why}"
        with suppress(*_TROUBLE, UsageError):
            decide(self._record, find(self._record, self._case.id), LAPSED, "reviewer", why)

    def _is_over(self, stop: Row) -> bool:
        case, approving = self._case, f"`{command('guard', 'approve', stop['id'])}`"
        if stop["state"] == DENIED:
            who = "The reviewer" if stop["decided_by"] == "reviewer" else "A person"
            case.remark = f"{who} refused it. {stop['why']} A retry will not help.".replace("  ", " ")
        elif stop["state"] == LAPSED:
            case.remark = f"It was refused, since the reviewer gave no verdict. {stop['why']}"
        elif self.decider == "team":
            case.remark = (
                f"It is refused for now, and queued for the team's decision. Once someone has run {approving}"
                " on this machine, the same call passes once."
            )
        elif stop["patient"] and case.scope in ("user", "project") and stop["until"] > time.time():
            case.handed_on = "allow"  # The run's own hook is waiting, and its refusal would win.
        elif time.time() < self.until:
            return False
        elif self.decider == "reviewer":
            self.lapse(f"It was silent for {WAIT_S} s.")
        else:
            case.remark = (
                f"Nobody approved it in {duration(round(self.until - case.began))}, so it was refused."
                f" Once the user has run {approving}, the same call passes once."
            )
            if case.verdict and exceptions.is_liftable(case.verdict):
                case.remark += (
                    " With `--scope workspace`, the answer stands for this repository and its worktrees."
                )
        return True

    def _file(self) -> Row:
        case, record, now = self._case, self._record, time.time()
        verdict, entry = case.verdict, case.entry
        assert verdict
        holding = verdict.action == "hold"
        case.handed_on = _handed_on(case) if holding else ""
        if holding and not case.handed_on and (stop := self._earlier()):
            case.id = stop["id"]
            record.db.execute(
                "UPDATE stops SET patient = (patient AND until > ?) OR ?, until = max(until, ?), run = ?"
                " WHERE id = ?",
                (now, self.patient, self.until, case.orders.run if case.orders else "", case.id),
            )
            return stop | {"fresh": False}
        standing = sorted(
            (match for match in verdict.matches if match.action in ("hold", "block") and not match.lifted_by),
            key=lambda match: (match.layer, match.rule) != (verdict.layer, verdict.rule),
        )
        stop = {
            "id": case.id,
            "at": now,
            "state": WAITING if holding and not case.handed_on else "",
            **{name: getattr(verdict, name) for name in ("action", "decider", "rule", "layer", "reason")},
            "held": json.dumps([key_of(match) for match in standing if match.action == "hold"]),
            "liftable": json.dumps([key_of(match) for match in standing if exceptions.is_liftable(match)]),
            "call": case.call,
            "session": case.session,
            "conversation": entry.conversation,
            "workspace": entry.workspace,
            "run": case.orders.run if case.orders else "",
            "title": case.title + self._new_text(),
            "permission_mode": entry.permission_mode,
            "until": 0 if self.decider == "team" else self.until,
            "patient": self.patient,
            "detail": self._detail() if self.decider == "reviewer" else "",
        }
        record.db.execute(
            f"INSERT OR REPLACE INTO stops ({', '.join(stop)}) VALUES (:{', :'.join(stop)})", stop
        )
        record.db.execute(
            "DELETE FROM stops WHERE at < ? AND id NOT IN (SELECT id FROM grants)", (now - _KEPT_S,)
        )
        return stop | {"fresh": True}

    def _earlier(self) -> Row | None:
        """The hold that this call is a retry of, or another delivery of."""
        case = self._case
        assert case.verdict
        found = rows(
            self._record,
            "SELECT * FROM stops WHERE call = ? AND session = ? AND rule = ? AND decider = ? AND at > ?"
            " AND (state = 'waiting' OR state = 'denied' AND decided > ?) ORDER BY at DESC LIMIT 1",
            *(case.call, case.session, case.verdict.rule, self.decider, time.time() - _LISTED_S),
            case.began - (0 if self.decider == "person" else _DENIAL_STANDS_S),
        )
        return next(iter(found), None)

    def _new_text(self) -> str:
        """A person cannot judge a held write by its path. In supervised mode that would be every file, whole."""
        case, given = self._case, self._case.storable_arguments
        assert case.verdict
        if case.verdict.action != "hold" or case.verdict.rule == SUPERVISED or case.entry.tool != "Write":
            return ""
        text = clean(given.get("content") or given.get("patch")).strip() if isinstance(given, dict) else ""
        return text and "\n" + case.shown(text)

    def _detail(self) -> str:
        """Empty for a call too large to be shown whole: a reviewer must not pass what it has not seen."""
        case = self._case
        entry = case.private.entry() if case.private else case.entry
        whole = json.dumps({**entry.fields(), "input": case.storable_arguments})
        return case.redacted(whole) if len(whole) <= _REVIEWED_CHARS else ""


def _handed_on(case: JudgedCall) -> str:
    """Only where a person is known to be asked next."""
    entry, orders = case.entry, case.orders
    assert case.verdict
    if case.source != "hook" or case.verdict.decider != "person" or entry.tool != "Shell":
        return ""
    if orders:
        return (
            "allow" if capabilities_of(orders.runtime).asks_permission and orders.mode == SUPERVISED else ""
        )
    version = re.match(r"(\d{1,3})\.(\d{1,3})", clean(case.fields.get("cursor_version")), re.ASCII)
    if (
        entry.permission_mode != permission_mode.ALLOWLIST
        or not version
        or (int(version[1]), int(version[2])) < _ASKS_SINCE
    ):
        return ""
    if entry.event == "beforeShellExecution":
        return "ask"
    from outrider.guard.cursor.hooks_file import HooksFile

    # Hooks that 0.2.0 installed see a command at preToolUse too, where Cursor cannot ask.
    folders = (entry.user_home, *map(repository_top, entry.roots[:1]))
    places = (HooksFile(case.home, folder) for folder in folders)
    return "allow" if any(place.guards() for place in places) else ""


def _notify(stop: Row) -> None:
    """Show the hold on the desktop, if there is one."""
    title = f"Outrider holds a call: outrider guard approve {stop['id']}"
    # Any user can read a process's arguments, so the call itself is left out.
    body = one_line(f"Rule {stop['rule']}. `outrider guard holds` shows the call.", 200)
    import subprocess

    from outrider.host.desktop import notification_command

    quiet = subprocess.DEVNULL
    with suppress(OSError):
        words = notification_command(title, body)
        subprocess.Popen(words, stdin=quiet, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True)


def find(record: Record, name: str) -> Row:
    """By its id, or by the start of that."""
    name, found = name.strip().lower(), []
    if len(name) >= 4 and name.isalnum() and name.isascii() and record.exists:
        found = rows(record, "SELECT * FROM stops WHERE id BETWEEN ? AND ? LIMIT 2", name, name + "~")
    if len(found) != 1:
        raise UsageError(
            f"{'Several' if found else 'No'} held or refused calls have the id {one_line(name, 40)!r}.",
            "Give the decision id from the message, or four or more of its first characters."
            " `outrider guard holds` lists what waits.",
        )
    return found[0]


def decide(
    record: Record, stop: Row, state: str, by: str, why: str = "", lasts_s: float | None = None
) -> None:
    """Close a hold that waits. An approval lets the same call through once."""
    why = Redactor(secrets_in(os.environ)).text(why)
    with record.transaction():
        closing = (
            "UPDATE stops SET state = ?, decided = ?, decided_by = ?, why = ?, detail = ''"
            " WHERE id = ? AND state = 'waiting'"
        )
        if not record.db.execute(closing, (state, time.time(), by, why, stop["id"])).rowcount:
            was = find(record, stop["id"])["state"]
            raise UsageError(
                f"Decision {stop['id']} does not wait: "
                + (f"it is {was} already." if was else "it is no hold."),
                f"For an exception, run: {command('guard', 'exception', stop['id'], '--reason', 'WHY')}",
            )
        if state == APPROVED:
            # Only the hook that is waiting can use a reviewer's or a supervisor's word.
            waited = by == "reviewer" or (stop["patient"] and stop["until"] > time.time())
            usual_s = 86400 if stop["decider"] == "team" else 120 if waited else 3600
            exceptions.approve_once(record, stop, lasts_s or usual_s)
        act(record, f"hold-{state}", stop, by=by, reason=why, permission_mode=stop["permission_mode"])


def approve(
    record: Record, name: str, by: str, scope: str | None = None, lasts_s: float | None = None
) -> Row:
    """A person's yes, to a hold or to a request for an exception."""
    stop = find(record, name)
    with record.transaction():
        asked = (exceptions.find(record, stop["id"]) or {}).get("state") == "requested"
        if not (asked or (scope and (scope, stop["state"]) != ("once", WAITING))):
            decide(record, stop, APPROVED, by, lasts_s=lasts_s)
            return {
                "id": stop["id"],
                "kind": "hold",
                "scope": "once",
                "title": stop["title"],
                "expires": None,
            }
        expires = exceptions.grant(record, stop, scope or "once", lasts_s, by)
        # Which wakes a hook that waits.
        record.db.execute(
            "UPDATE stops SET state = 'approved' WHERE id = ? AND state = 'waiting'", (stop["id"],)
        )
    about = {"id": stop["id"], "kind": "exception", "scope": scope or "once", "title": stop["title"]}
    return about | {"expires": expires}


def deny(record: Record, name: str, by: str, why: str = "") -> Row:
    stop = find(record, name)
    with record.transaction():
        if not exceptions.close(record, stop, "requested", DENIED, by) or stop["state"] == WAITING:
            decide(record, stop, DENIED, by, one_line(why, exceptions.REASON_CHARS))
    return {"id": stop["id"], "title": stop["title"]}


def withdraw(record: Record, run: str) -> None:
    """A supervised run has ended, and nobody need answer it any more."""
    with record.transaction():
        for stop in rows(record, "SELECT * FROM stops WHERE state = 'waiting' AND run = ? AND patient", run):
            decide(record, stop, DENIED, "the run's end", "The run ended.")


def waiting(record: Record) -> list[Row]:
    """The holds and the requests for exceptions that nobody has decided, oldest first."""
    if not record.exists:
        return []
    now = time.time()
    found = rows(
        record,
        "SELECT id, iif(grants.id IS NULL, 'hold', 'exception') AS kind, decider, rule, title, stops.reason,"
        " grants.reason AS request, stops.workspace, conversation, run, permission_mode, at, until"
        " FROM stops LEFT JOIN (SELECT * FROM grants WHERE state = 'requested') AS grants USING (id)"
        " WHERE id IN (SELECT id FROM stops WHERE state = 'waiting' AND at > ?"
        " AND (decider != 'reviewer' OR until > ?) UNION SELECT id FROM grants WHERE state = 'requested')"
        " ORDER BY at",
        now - _LISTED_S,
        now,
    )
    return [row | {"agent_waits": row["kind"] == "hold" and row["until"] > now} for row in found]
