"""The life of a run: its phases, and the table of the transitions between them. No I/O.

Theory
------

A run is always in exactly one phase, which is stored in its row. The daemon can be killed at any moment, and
the next one reads the phase to learn which step is due. So a phase names the step that has *not* been finished,
each step can be repeated, and a transition is stored in the same transaction as the events that tell of it.

    QUEUED --take_turn--> WAITING_FOR_SLOT --start--> PREPARING --begin_work--> WORKING <--retry--+
       |                                                                        ^ ^ | |           |
     adopt                                                                      | | | +-----------+
       v                                                                        | | begin_checks
    ADOPTED --take_turn---------------------------------------------------------+ | v
                                                              begin_fix_round --- CHECKING

    Every phase but ENDED --end--> ENDED

Two things limit when a run may start. A session runs one message at a time, so a run first waits for its *turn*.
The machine runs only so many agents at once, so the run then waits for a *slot*.

A run that somebody started at cursor.com is under way before we learn of it. It needs no slot, and a snapshot
taken now would hide what it has changed already, so it goes from its turn straight to WORKING.

A stop is not a phase. It is a wish, kept in `RunRow.stop`, that can come in any phase. The run stays where it is
until its processes have been seen to end, and only then takes `end`. That is what keeps the status true.

Users see a *status*, which is coarser: `queued`, `running`, or how the run ended. It never goes back.

Each transition is a method of `RunRow`, which asks `phase_after` and sets the fields that go with the change.
Only those methods change the phase or the status.
"""

from enum import Enum, auto

from outrider.core import states


class Phase(Enum):
    """Where a run is in its life. The values are stored."""

    QUEUED = "queued"  # An earlier run of its session may still be live.
    ADOPTED = "adopted"  # It was started elsewhere, and is not among the session's events yet.
    WAITING_FOR_SLOT = "waiting_for_slot"  # Its session shows it, and its prompt is among the events.
    PREPARING = "preparing"  # Its workspace is being set up, and its start snapshot taken.
    WORKING = "working"  # The agent has the message, or is about to get it.
    CHECKING = "checking"  # The agent has finished, and the user's checks are running.
    ENDED = "ended"


class Transition(Enum):
    """A step from one phase to the next."""

    ADOPT = auto()
    TAKE_TURN = auto()
    START = auto()
    BEGIN_WORK = auto()
    RETRY = auto()
    BEGIN_CHECKS = auto()
    BEGIN_FIX_ROUND = auto()
    END = auto()


TRANSITIONS: dict[Phase, dict[Transition, Phase]] = {
    Phase.QUEUED: {
        Transition.TAKE_TURN: Phase.WAITING_FOR_SLOT,
        Transition.ADOPT: Phase.ADOPTED,
        Transition.END: Phase.ENDED,
    },
    Phase.ADOPTED: {
        Transition.TAKE_TURN: Phase.WORKING,
        Transition.END: Phase.ENDED,
    },
    Phase.WAITING_FOR_SLOT: {
        Transition.START: Phase.PREPARING,
        Transition.END: Phase.ENDED,
    },
    Phase.PREPARING: {
        Transition.BEGIN_WORK: Phase.WORKING,
        Transition.END: Phase.ENDED,
    },
    Phase.WORKING: {
        Transition.RETRY: Phase.WORKING,
        Transition.BEGIN_CHECKS: Phase.CHECKING,
        Transition.END: Phase.ENDED,
    },
    Phase.CHECKING: {
        Transition.BEGIN_FIX_ROUND: Phase.WORKING,
        Transition.END: Phase.ENDED,
    },
    Phase.ENDED: {},
}

# The status that users see in each phase. In ENDED it is the way in which the run ended.
LIVE_STATUSES: dict[Phase, str] = {
    Phase.QUEUED: states.QUEUED,
    Phase.WAITING_FOR_SLOT: states.QUEUED,
    Phase.ADOPTED: states.RUNNING,
    Phase.PREPARING: states.RUNNING,
    Phase.WORKING: states.RUNNING,
    Phase.CHECKING: states.RUNNING,
}


class IllegalTransition(Exception):
    """The table has no such transition. This is always a bug in Outrider."""


def phase_after(phase: Phase, transition: Transition) -> Phase:
    """Look up where `transition` leads from `phase`, or raise IllegalTransition."""
    allowed = TRANSITIONS[phase]
    if transition not in allowed:
        raise IllegalTransition(f"A run in the phase {phase.name} cannot take {transition.name}.")
    return allowed[transition]
