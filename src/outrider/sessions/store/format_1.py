"""Reading a run that version 0.2.0 stored. Such a row has no phase, and its fix round is a few loose fields.

The row is upgraded each time that it is read, and stored in today's form if it is ever saved again.
"""

from typing import Any

import msgspec

from outrider.core import states
from outrider.sessions.lifecycle import Phase
from outrider.sessions.store.rows import RunRow


def upgraded_run(stored: bytes) -> RunRow:
    """Turn the JSON of a run of format 1 into today's row."""
    old: dict[str, Any] = msgspec.json.decode(stored)
    added = {
        "phase": _phase(old),
        "fix_round": {
            "number": old.get("round", 0),
            "prompt": old.get("complaint"),
            "previous_checks": old.get("last_checks", []),
            "calls_ended_before": old.get("last_results", 0),
        },
        "checked": {
            "number": old.get("checked_round"),
            "version": old.get("checked"),
            "changed_nothing": old.get("stalled", False),
            "branch_ends": old.get("fetched", []),
        },
    }
    return msgspec.convert(old | added, RunRow)


def _phase(old: dict[str, Any]) -> Phase:
    """Work out the phase from which fields are there. One that had its default was not stored."""
    if old.get("status", states.QUEUED) not in states.LIVE:
        return Phase.ENDED
    if "first_seq" not in old:
        return Phase.ADOPTED if "started" in old else Phase.QUEUED
    if "started" not in old:
        return Phase.WAITING_FOR_SLOT
    if "surveyed" not in old:
        return Phase.PREPARING
    return Phase.CHECKING if "outcome" in old else Phase.WORKING
