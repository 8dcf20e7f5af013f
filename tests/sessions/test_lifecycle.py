import json
import random

import msgspec
import pytest

from outrider.core import states
from outrider.core.options import Options
from outrider.core.runtime import Outcome
from outrider.sessions.lifecycle import TRANSITIONS, IllegalTransition, Phase, Transition
from outrider.sessions.store.database import decode_run
from outrider.sessions.store.row_change import RowChange
from outrider.sessions.store.rows import Check, CheckedRound, FixRound, RunRow, Stop

TAKE = {
    Transition.ADOPT: lambda run: run.adopt(),
    Transition.TAKE_TURN: lambda run: run.take_turn(first_seq=0),
    Transition.START: lambda run: run.start(now=2.0),
    Transition.BEGIN_WORK: lambda run: run.begin_work("0123456789abcdef", None),
    Transition.RETRY: lambda run: run.retry(),
    Transition.BEGIN_CHECKS: lambda run: run.begin_checks(Outcome(states.COMPLETED)),
    Transition.BEGIN_FIX_ROUND: lambda run: run.begin_fix_round("Fix it.", calls_ended=3),
    Transition.END: lambda run: run.end(states.CANCELLED, when=3.0),
}
STATUS_ORDER = [states.QUEUED, states.RUNNING, states.CANCELLED]
BEFORE_TURN = (Phase.QUEUED, Phase.ADOPTED)

# The fields that every run of 0.2.0 has. It left out each field that had its default.
OLD_RUN = {
    "id": "abc",
    "session": 1,
    "created": 1.0,
    "options": {},
    "task": "Add subtract",
    "prepared": {},
    "variables": ["PATH"],
    "key": None,
}
OLD_STARTED = {"status": "running", "first_seq": 0, "started": 2.0}


def new_run():
    return RunRow(
        id="abc",
        session=1,
        options=Options(),
        phase=Phase.QUEUED,
        created=1.0,
        variable_names=[],
        key_fingerprint=None,
        prompt_preview="Add subtract",
    )


def old_run(fields):
    return decode_run(json.dumps(OLD_RUN | fields).encode())


def random_steps(seed):
    """Yield a run before and after each of 3,000 tries at a transition, legal or not, with whether it was refused."""
    chance = random.Random(seed)
    for _ in range(100):
        run = new_run()
        for _ in range(30):
            transition = chance.choices(list(Transition), weights=[2, 8, 8, 8, 4, 8, 8, 1])[0]
            before = msgspec.json.encode(run)
            try:
                TAKE[transition](run)
            except IllegalTransition:
                yield decode_run(before), transition, run, True
            else:
                yield decode_run(before), transition, run, False


@pytest.mark.parametrize("seed", range(3))
def test_a_run_takes_exactly_the_transitions_of_the_table(seed):
    taken = set()
    for before, transition, after, was_refused in random_steps(seed):
        if was_refused:
            assert transition not in TRANSITIONS[before.phase]
            assert after == before
        else:
            assert after.phase is TRANSITIONS[before.phase][transition]
            taken.add((before.phase, transition))
    possible = {(phase, transition) for phase in Phase for transition in TRANSITIONS[phase]}
    assert taken == possible


@pytest.mark.parametrize("seed", range(3))
def test_the_fields_of_a_run_agree_with_its_phase(seed):
    for before, _, run, _ in random_steps(seed):
        assert STATUS_ORDER.index(run.status) >= STATUS_ORDER.index(before.status)
        assert run.attempt >= before.attempt
        assert run.fix_round.number <= run.attempt
        assert run.is_live == (run.status in states.LIVE)
        assert run.is_live == (run.ended is None)
        assert (run.outcome is not None) == (run.phase is Phase.CHECKING)
        if run.is_live:
            assert run.has_had_turn == (run.phase not in BEFORE_TURN)
            assert run.has_started == (run.status == states.RUNNING)
        assert decode_run(msgspec.json.encode(run)) == run


@pytest.mark.parametrize("phase", [phase for phase in Phase if phase is not Phase.ENDED])
def test_a_run_can_end_in_every_live_phase(phase):
    assert TRANSITIONS[phase][Transition.END] is Phase.ENDED


def test_nothing_follows_the_end():
    assert TRANSITIONS[Phase.ENDED] == {}


@pytest.mark.parametrize(
    ("fields", "phase"),
    [
        ({}, Phase.QUEUED),
        ({"stop": {"status": "cancelled"}}, Phase.QUEUED),
        ({"status": "running", "started": 1.0, "surveyed": True}, Phase.ADOPTED),
        ({"first_seq": 0}, Phase.WAITING_FOR_SLOT),
        (OLD_STARTED, Phase.PREPARING),
        (OLD_STARTED | {"surveyed": True}, Phase.WORKING),
        (OLD_STARTED | {"surveyed": True, "round": 1, "complaint": "Fix it."}, Phase.WORKING),
        (OLD_STARTED | {"surveyed": True, "outcome": {"status": "completed"}}, Phase.CHECKING),
        (OLD_STARTED | {"surveyed": True, "status": "completed", "ended": 3.0}, Phase.ENDED),
        ({"status": "cancelled", "ended": 3.0}, Phase.ENDED),
    ],
)
def test_a_run_of_format_1_opens_in_the_phase_that_it_was_in(fields, phase):
    assert old_run(fields).phase is phase


def test_a_run_of_format_1_keeps_its_fix_round():
    run = old_run(
        {
            **OLD_STARTED,
            "surveyed": True,
            "opening": "start",
            "round": 2,
            "complaint": "Fix it.",
            "last_checks": [{"command": "make test", "passed": False}],
            "last_results": 7,
            "checked": "tip",
            "checked_round": 1,
            "stalled": True,
            "fetched": ["start", "end"],
        }
    )
    assert run.start_snapshot == "start"
    assert run.fix_round == FixRound(2, "Fix it.", [Check("make test", exited_well=False)], 7)
    assert run.checked == CheckedRound(1, "tip", changed_nothing=True, branch_ends=["start", "end"])
    assert not run.is_round_checked


def test_a_change_is_unseen_until_it_is_applied_and_keeps_a_stop_that_came_meanwhile():
    run = new_run()
    change = RowChange(run)
    change.edited.take_turn(first_seq=0)
    run.stop = Stop(states.CANCELLED)
    assert run.phase is Phase.QUEUED
    assert change.result().stop == Stop(states.CANCELLED)
    change.apply()
    assert run.phase is Phase.WAITING_FOR_SLOT
    assert run.stop == Stop(states.CANCELLED)


def test_a_misspelt_field_is_refused():
    with pytest.raises(AttributeError, match="sumary"):
        RowChange(new_run()).edited.sumary = "Done."
