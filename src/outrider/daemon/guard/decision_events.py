"""Turns the guard's notes on one run's calls into events. A call meets several gates, and gets one. No I/O."""

from typing import TYPE_CHECKING

from outrider.core import events
from outrider.core.events import Decision, Item

if TYPE_CHECKING:
    from outrider.guard.run_context import RunNote


class DecisionDeduper:
    """Collects each decision and each remark once, until the run's monitor stores them."""

    def __init__(self) -> None:
        self.has_seen_hook = False
        self.pending: list[Item] = []
        self.announced: set[str] = set()  # The decisions' ids and the remarks' texts.
        self.passed_changes: set[str] = set()  # The ids of the commands and edits that a hook has passed.
        self._verdicts: dict[str, set[str]] = {}  # Each call's so far, by its id and by its fingerprint.

    def add_note(self, note: "RunNote", *, hooked: bool, unguarded: bool) -> None:
        """Adding the same note twice changes nothing. `hooked` says that the run's calls meet hooks."""
        is_from_hook = note["source"] == "hook"
        self.has_seen_hook |= is_from_hook
        if "id" not in note:
            return
        from outrider.guard import hosts  # A cloud run loads no guard before its first call.

        if note["source"] == hosts.SOURCE:
            # A host meets one gate. Its hold and the answer are both news, since no call shows how it went.
            self._add_once(f"{note['id']} {note['verdict']}", _decision_of(note))
            return
        if is_from_hook and note["changes"] and note["passes"]:
            self.passed_changes.add(note["call_id"])
        verdict = note["verdict"]
        key = note["call_id"] if _has_own_id(note, hooked=hooked) else note["call"]
        earlier = self._verdicts.get(key, set())
        # A later gate is news only if it is stricter, and an approval is no second decision.
        is_news = not earlier or (verdict != "allow" and verdict not in earlier)
        for key in (note["call_id"], note["call"]):
            self._verdicts.setdefault(key, set()).add(verdict)
        if is_news and not (verdict == "allow" and unguarded):
            self.add_decision(_decision_of(note))
        for problem in note["problems"]:
            self.add_remark(f"The guard's policy has a fault. {problem}")

    def add_decision(self, decision: Decision) -> None:
        self._add_once(decision.id, decision)

    def restore(self, decision: Decision) -> None:
        """Learn of a decision that an earlier daemon has stored."""
        self.announced |= {decision.id, f"{decision.id} {decision.verdict}"}

    def add_remark(self, text: str) -> None:
        self._add_once(text, events.note(text))

    def take_pending(self) -> list[Item]:
        pending = self.pending
        self.pending = []
        return pending

    def _add_once(self, key: str, item: Item) -> None:
        if key not in self.announced:
            self.announced.add(key)
            self.pending.append(item)


def _decision_of(note: "RunNote") -> Decision:
    return Decision(
        note["id"], note["verdict"], note["rule"] or None, note["text"], note.get("reason") or None
    )


def _has_own_id(note: "RunNote", *, hooked: bool) -> bool:
    """Whether the note's `call_id` is the same at all of its call's gates."""
    if note["source"] != "hook":
        return note["source"] == "check" or not hooked
    from outrider.guard import dialects, hook_events

    return note.get("is_named", False) or dialects.kind_of(note["event"]) == hook_events.TOOL_GATE
