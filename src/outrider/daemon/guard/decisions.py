"""What the guard has said of one run's calls, as events. A call meets several gates, and is told once. No I/O."""

from typing import Any

from outrider.core.events import Decision, Item, note


class DecisionDeduper:
    def __init__(self) -> None:
        self.hooked = False  # A hook has arrived.
        self.untold: list[Item] = []
        self.told: set[str] = set()  # The decisions' ids and the notes' texts.
        self.let_through: set[str] = set()  # The commands and edits that a hook has passed.
        self._met: dict[str, set[str]] = {}  # Each call's verdicts, by its id and by its fingerprint.

    def take(self, said: dict[str, Any], *, strict: bool, unguarded: bool) -> None:
        """`said` is from `Case.tell_run`; taking it twice changes nothing. A `strict` run's calls meet hooks."""
        hook = said["source"] == "hook"
        self.hooked |= hook
        if "id" not in said:
            return
        if hook:
            has_own_id = said["event"] == "preToolUse" or said.get("is_named")
        else:
            has_own_id = said["source"] == "check" or not strict
        if hook and said["changes"] and said["passes"]:
            self.let_through.add(said["call_id"])
        # A later gate is news only if it is stricter, and an approval is no second decision.
        earlier = self._met.get(said["call_id"] if has_own_id else said["call"], set())
        is_news = not earlier or (said["verdict"] != "allow" and said["verdict"] not in earlier)
        for key in (said["call_id"], said["call"]):
            self._met.setdefault(key, set()).add(said["verdict"])
        if is_news and not (said["verdict"] == "allow" and unguarded):
            reason = said.get("reason") or None
            self.decide(Decision(said["id"], said["verdict"], said["rule"] or None, said["text"], reason))
        for problem in said["problems"]:
            self.remark(f"The guard's policy has a fault. {problem}")

    def decide(self, decision: Decision) -> None:
        self._tell(decision.id, decision)

    def remark(self, text: str) -> None:
        self._tell(text, note(text))

    def _tell(self, key: str, item: Item) -> None:
        if key not in self.told:
            self.told.add(key)
            self.untold.append(item)
