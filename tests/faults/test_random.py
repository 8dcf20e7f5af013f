"""A seed makes the scripts, and picks the faults and their moments. The operating system does the rest."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from outrider.client import daemon_control
from outrider.core.capabilities import capabilities_of
from outrider.host.paths import Home
from tests.faults import harness
from tests.faults.scripts import LAST_WORDS, Play
from tests.support import cli, make_repo, said, until

SEEDS, SESSIONS = (range(7), 10) if harness.LONG else (range(1), 3)
MESSAGES = 2
ENDINGS = ("completed", "completed", "completed", "failed", "cancelled")
BAD_REPLIES = (
    {"status": 500},
    {"status": 429, "retry_after": 1},
    {"status": 502, "body": "<html>Bad gateway</html>"},
    {"body": "<html>Sign in to the Wi-Fi</html>"},
    {"lose_reply": True},
    {"lose_reply": True, "status": 504},
)
BAD_STREAMS = ({}, {"reset": True}, {"error": "stream_unavailable"})


class Havoc:
    def __init__(self, rng, service):
        self.tally = Counter()
        self.daemons_lost = 0
        self._rng = rng
        self._service = service

    def strike(self, within_s):
        time.sleep(self._rng.uniform(0, within_s))
        faults = [self.kill_daemon] * 4 + [self.stop_daemon, self.freeze_daemon]
        fault = self._rng.choice(faults + ([self.outage] * 2 if self._service else []))
        fault()
        self.tally[fault.__name__] += 1

    def kill_daemon(self):
        harness.kill_daemon()
        self.daemons_lost += 1

    def stop_daemon(self):
        until(harness.daemon_pid)
        daemon_control.stop(Home.find())
        self.daemons_lost += 1

    def freeze_daemon(self):
        with harness.asleep(until(harness.daemon_pid)):
            time.sleep(self._rng.uniform(0.1, 0.5))

    def outage(self):
        self._service.outage(self._rng.uniform(0.05, 0.5))

    def spoil_requests(self):
        rng, service = self._rng, self._service
        if service is None:
            return
        service.clear_faults()
        for endpoint in ("create", "follow_up", "runs", "run", "cancel", "usage", "stream"):
            for _ in range(rng.randint(0, 2)):
                service.fault(endpoint, **rng.choice(BAD_REPLIES))
        for _ in range(SESSIONS * 2):
            service.fault("stream", cut_after=rng.randint(1, 9000), **rng.choice(BAD_STREAMS))
            if rng.random() < 0.2:
                service.fault("stream", last_event_id=rng.choice(("ignore", "refuse")))


def converse(session, prompt, accepted, plays):
    """What a user does: send, watch to the end, and stop an agent that hangs. It knows of no fault."""
    run, watched, stopped = session.send(prompt), [], False
    accepted.release()
    for event in run.events():
        watched.append(event)
        text = said(watched)
        if not stopped and text.endswith(LAST_WORDS) and plays[text.split("!")[0]].status == "cancelled":
            stopped = run.stop()
    return run, watched


@pytest.mark.timeout(300)
@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_lost_or_doubled(any_rig, seed, client, tmp_path, request, record_property):
    rig, runtime = any_rig, any_rig.options["runtime"]
    rng = random.Random(f"{runtime} {seed}")
    service = request.getfixturevalue("service") if capabilities_of(runtime).is_cloud_agent else None
    havoc = Havoc(rng, service)
    sessions = [
        client.create_session(repo=make_repo(tmp_path / f"repo{n}"), **rig.options) for n in range(SESSIONS)
    ]
    pool, sent = ThreadPoolExecutor(SESSIONS), []
    request.addfinalizer(lambda: [session.stop(5) for session in sessions])
    for message in range(MESSAGES):
        gate, accepted = tmp_path / f"gate{message}", threading.Semaphore(0)
        prompts = [f"Message {message} of session {n}" for n in range(SESSIONS)]
        names = [f"turn{message}x{n}" for n in range(SESSIONS)]
        plays = {name: Play(name, gate, rng.choice(ENDINGS), rng=rng) for name in names}
        rig.play(*(play.steps for play in plays.values()))
        havoc.spoil_requests()
        lost = havoc.daemons_lost

        talks = [
            pool.submit(converse, *each, accepted, plays) for each in zip(sessions, prompts, strict=True)
        ]
        if rng.random() < 0.6:
            havoc.strike(0.08 * SESSIONS)
        for _ in talks:
            assert accepted.acquire(timeout=60), [talk.result() for talk in talks if talk.done()]
        # No run can end before the gate opens, so this one meets them all.
        havoc.strike(0.1 * SESSIONS)
        gate.touch()
        if rng.random() < 0.7:
            havoc.strike(0.3)

        # Prompts race to the stand-in, so each run's first word tells which turn it played.
        unplayed = dict(plays)
        for (run, watched), prompt in zip([talk.result(120) for talk in talks], prompts, strict=True):
            assert watched == list(run.events())
            name, opened, _ = said(watched).partition("!")
            if (
                capabilities_of(runtime).runs_other_agents
                and havoc.daemons_lost > lost
                and "daemon" in (run.status().error or "")
            ):
                assert run.status().status == "failed"
                assert rig.prompts().count(prompt) <= 1
                if opened:
                    unplayed.pop(name).check_prefix(run)
            else:
                assert opened, run.status().error
                unplayed.pop(name).check(run, prompt)
                assert rig.prompts().count(prompt) == 1
        sent += prompts

    assert set(rig.prompts()) <= set(sent)
    for session in sessions:
        assert [event.seq for event in session.events()] == list(range(session.status().events))
    if service:
        assert [len(agent.runs) for agent in service.agents()] == [MESSAGES] * SESSIONS
    if capabilities_of(runtime).uses_worker:
        cli("workers", "stop", "--all")  # They stay between runs, but none may be lost track of.
    harness.check_nothing_is_left()
    record_property("faults", {f"faulted runs on {runtime}": len(sent), **havoc.tally})
