"""The `local` runtime, through the daemon, against the stand-in service and real worker processes."""

import asyncio
import hashlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import outrider
from outrider.core.errors import Untrusted
from outrider.host.paths import Home
from outrider.runtimes.workers import metrics
from outrider.runtimes.workers.pool import Pool
from outrider.runtimes.workers.systemd import environment_file, environment_of
from outrider.testing import edit, hang, say, shell, wait_for
from tests.faults.harness import kill_daemon
from tests.runtime_fixtures import cloud_prompts
from tests.runtimes.systemd import Systemd, properties
from tests.support import (
    ORIGIN,
    cli,
    cli_json,
    files,
    found_under,
    git,
    is_alive,
    make_repo,
    of_kind,
    said,
    until,
)

SLEEPER = "echo $$ > sleeper; exec sleep 600"


@pytest.fixture
def start(repo, agent, service, client):
    return lambda **options: client.start("Go", runtime="local", **options)


@pytest.fixture
def workers(client):
    return lambda: client.pool.call("workers.listing", {})


@pytest.fixture
def systemd(tmp_path, agent, monkeypatch):
    systemd = Systemd(tmp_path / "run")
    for name, value in systemd.env.items():
        monkeypatch.setenv(name, value)
    return systemd


def sleeper(repo):
    return int(until(lambda: (repo / "sleeper").exists() and (repo / "sleeper").read_text()))


def outputs(run):
    return [result.output.strip() for result in run.events(kind="tool_result")]


def test_tools_run_in_the_checkout_and_git_says_what_changed(start, repo, service, agent, home):
    service.play([edit("a/b.py", "1\n"), shell("echo 2 > made.txt; pwd"), say("Done.")])
    run = start()
    result = run.wait()
    (worker,) = cli_json("workers")
    assert files(result) == [("a/b.py", "A", 1, 0), ("made.txt", "A", 1, 0)]
    assert of_kind(run.events(), "tool_use")[0].title == "a/b.py"
    assert outputs(run)[1] == str(repo)
    assert result.worker == worker["name"]
    assert result.worker.endswith("-" + hashlib.sha256(bytes(repo)).hexdigest()[:8])
    body = service.agents()[0].body
    assert body["env"] == {"type": "machine", "name": result.worker}
    assert body["repos"] == [{"url": ORIGIN, "startingRef": "main"}]
    assert worker["status"] == "idle"
    assert worker["supervision"] == "detached"
    assert worker["repo"] == str(repo)
    assert "detached process group" in cli("status", "Go").stdout
    assert result.worker in cli("workers").stdout
    (call,) = agent.calls()
    assert call.had("CURSOR_API_KEY", service.key)
    assert "secret" not in " ".join(call.argv)
    assert found_under(home, service.key) == []


def test_a_work_tree_has_one_worker_and_a_sibling_its_own(start, repo, workers, agent, tmp_path, service):
    (repo / "sub").mkdir()
    (tmp_path / "link").symlink_to(repo)
    git(repo, "worktree", "add", "-qb", "unpushed", tmp_path / "sibling")
    results = [start(repo=path).wait() for path in (repo, tmp_path / "link/sub", tmp_path / "sibling")]
    assert [result.status for result in results] == ["completed"] * 3
    assert results[0].worker == results[1].worker != results[2].worker
    assert len({worker.port for worker in workers()}) == 2
    assert len({call.env["CURSOR_DATA_DIR"] for call in agent.calls()}) == len(agent.calls()) == 2
    assert service.agents()[2].body["repos"] == [{"url": ORIGIN}]


def test_runs_that_begin_together_share_one_worker(start, agent):
    runs = [start(mode="plan") for _ in range(3)]
    assert [run.wait().status for run in runs] == ["completed"] * 3
    assert len(agent.calls()) == 1


def test_a_run_has_its_callers_environment(start, service, monkeypatch):
    service.play([shell("echo $FLAVOUR$CURSOR_WORKER_POOL_NAME")])
    monkeypatch.setenv("CURSOR_WORKER_POOL_NAME", "team")
    for flavour in ("one", "two"):
        monkeypatch.setenv("FLAVOUR", flavour)
        assert outputs(start()) == [flavour]


def test_a_busy_worker_is_not_lent_to_another_key(start, service, monkeypatch, client):
    service.play([say("Hi."), hang()])
    first = start()
    next(first.events(kind="content"))
    monkeypatch.setenv("CURSOR_API_KEY", "crsr_" + "0" * 64)
    assert "another API key" in start(mode="plan").wait().error
    assert first.status().status == "running"


def test_nothing_is_paid_for_until_the_gauge_says_connected(start, service, workers):
    service.cut_workers(600)
    run = start()
    until(lambda: "Worker is now running" in cli("workers", "logs", code=None).stdout)
    assert "to connect" in run.status().waiting
    assert [worker.status for worker in workers()] == ["disconnected"]
    assert service.agents() == []
    service.cut_workers(0)
    assert run.wait().status == "completed"


def test_a_run_that_waits_for_its_worker_can_be_stopped(start, service):
    service.cut_workers(600)
    run = start()
    until(lambda: run.status().waiting)
    assert run.stop().status == "cancelled"
    assert service.agents() == []


@pytest.mark.parametrize(
    ("routing", "cause", "paid"),
    [
        ("never", "never routed the run to the worker", 1),
        ("refused", "cannot route the run to the worker", 0),
        ("forbidden", "may not run agents on self-hosted workers", 0),
    ],
)
def test_a_run_that_cannot_reach_its_worker_says_why_and_gets_no_vm(start, service, routing, cause, paid):
    service.route(routing)
    result = start().wait()
    assert result.status == "failed"
    assert len(cloud_prompts(service)) == paid
    assert cause in result.error
    assert [sent_request.body["env"]["type"] for sent_request in service.requests("create")] == ["machine"]


def test_a_worker_that_does_not_start_says_why(start, agent, service, workers):
    agent.configure(bad_key=True)
    error = start().wait().error
    assert "died (exit code 1) before it connected" in error
    assert "API key is invalid" in error
    assert workers() == []
    assert service.agents() == []


@pytest.mark.parametrize("fault", ["no key", "refused by the worker", "refused by the service"])
def test_advice_on_a_key_names_only_a_users(start, agent, service, monkeypatch, fault):
    if fault == "no key":
        monkeypatch.delenv("CURSOR_API_KEY")
    agent.configure(bad_key=fault == "refused by the worker")
    service.fault("create", status=401)
    advice = cli("run", "Go", "--runtime", "local", code=1).stderr
    assert "a user's own key" in advice
    assert "service-account" not in advice


def test_a_service_accounts_key_is_named_as_the_cause(repo, agent, client, configure):
    configure('runtime = "local"')
    with outrider.testing.CursorService(service_account=True) as service:
        env = os.environ | service.env
        assert "a service account's, which workers refuse" in client.run("Go", env=env).error
        assert "a service account's, which workers refuse" in cli("doctor", env=env, code=1).stdout


@pytest.mark.parametrize("step", [shell(SLEEPER), shell("sleep 600 & echo $! > sleeper")])
@pytest.mark.usefixtures("no_sandbox")
def test_a_worker_that_dies_fails_its_run_and_the_session_goes_on(
    start, service, repo, workers, client, step
):
    service.play([edit("b.py", "1\n"), step, hang()], [shell("echo back")])
    run = start()
    command = sleeper(repo)
    os.kill(workers()[0].pid, signal.SIGKILL)
    result = run.wait()
    assert result.status == "failed"
    assert files(result)[0] == ("b.py", "A", 1, 0)
    assert f"The worker {result.worker} died (signal 9) during the run" in result.error
    assert service.agents()[0].runs[0].status in ("CANCELLED", "ERROR")
    assert not is_alive(command)
    assert outputs(client.session("Go").send("Again")) == ["back"]


def test_a_run_and_its_worker_outlive_the_daemon(start, service, workers, tmp_path, agent, configure):
    service.play([say("One. "), wait_for(tmp_path / "go"), shell("echo 1 > b.py"), say("Two.")])
    run = start()
    next(run.events(kind="content"))
    (before,) = workers()
    kill_daemon()
    configure("worker_idle_s = 0.1")
    assert [(worker.pid, worker.sessions) for worker in workers()] == [(before.pid, ["Go"])]
    (tmp_path / "go").touch()
    result = run.wait()
    assert result.status == "completed"
    assert said(run.events()) == "One. Two."
    assert files(result) == [("b.py", "A", 1, 0)]
    assert cloud_prompts(service) == ["Go"]
    assert len(agent.calls()) == 1
    until(lambda: not is_alive(before.pid))


def test_a_reused_pid_is_neither_adopted_nor_signalled(start, service, workers, home):
    service.play([say("Hi."), hang()])
    run = start()
    next(run.events(kind="content"))
    pid = workers()[0].pid
    kill_daemon()
    os.kill(pid, signal.SIGKILL)
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as stranger:
        try:
            live = home / "outrider/workers/live.json"
            live.write_text(json.dumps([json.loads(live.read_text())[0] | {"pid": stranger.pid}]))
            assert "died during the run" in run.wait().error
            assert workers() == []
            assert stranger.poll() is None
        finally:
            stranger.kill()


def test_a_lease_holds_a_worker_that_cursor_is_not_using(start, service, configure, workers):
    configure("worker_idle_s = 0.1")
    service.fault("run", times=None, status=503)
    run = start()
    until(
        lambda: [cloud_agent for cloud_agent in service.agents() if cloud_agent.runs[0].status == "FINISHED"]
    )
    time.sleep(2.5)
    (worker,) = workers()
    service.clear_faults()
    assert run.wait().status == "completed"
    until(lambda: not is_alive(worker.pid))


def test_a_worker_with_an_active_session_is_never_reaped(start, service, configure, workers, tmp_path):
    service.play([say("One.")], [wait_for(tmp_path / "go")])
    result = start().wait()
    service.start_run(result.conversation, "A goal", goal=True)  # It cannot be adopted, so it has no lease.
    (worker,) = until(lambda: [worker for worker in workers() if worker.status == "busy"])
    configure("worker_idle_s = 0.1")
    assert "In use" in cli("workers", "stop", code=1).stderr
    time.sleep(2)
    assert is_alive(worker.pid)
    assert worker.sessions == []
    (tmp_path / "go").touch()
    until(lambda: not is_alive(worker.pid))


def test_the_cap_reclaims_only_idle_workers(start, service, configure, workers, tmp_path):
    configure("max_workers = 1")
    service.play([say("Hi."), hang()], [say("Done.")])
    first = start()
    other = make_repo(tmp_path / "other")
    next(first.events(kind="content"))
    assert "max_workers allows no more than 1" in start(repo=other).wait().error
    first.stop()
    assert start(repo=other).wait().status == "completed"
    assert [worker.repo for worker in workers()] == [str(other)]


def test_stop_spares_a_busy_worker_unless_forced(start, service, repo, workers):
    service.play([shell(SLEEPER)])
    run = start()
    command = sleeper(repo)
    (worker,) = workers()
    assert worker.name in cli("workers", "stop", "--all", code=1).stderr
    assert cli_json("workers", "stop", worker.name.upper(), "--force") == {"stopped": [worker.name]}
    assert not is_alive(worker.pid)
    assert not is_alive(command)
    assert "was stopped during the run" in run.wait().error
    assert cli_json("workers", "stop") == {"stopped": []}
    assert "Worker is now running" in cli("workers", "logs", worker.name).stdout
    for wrong in (["logs", "nobody"], ["logs", "../.."], ["list", "x"], ["logs", "--all"], ["start"]):
        cli("workers", *wrong, code=2)


def test_a_worker_that_ignores_term_is_killed(start, agent, workers):
    agent.configure(ignore_term=True)
    start().wait()
    (worker,) = workers()
    cli("workers", "stop")
    assert not is_alive(worker.pid)


def test_logs_are_redacted_and_inert(start, service, home, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "Zq8-very-private-77")
    start().wait()
    monkeypatch.delenv("DEPLOY_TOKEN")
    (log,) = home.glob("outrider/workers/*/log")
    with log.open("a") as file:
        file.write(f"\x1b[2Jkey {service.key} and Zq8-very-private-77\n")
    assert cli("workers", "logs", "--lines", 1).stdout == "\\x1b[2Jkey [redacted] and [redacted]\n"
    cli("workers", "stop")
    assert found_under(home, "Zq8-very-private-77") == []
    assert log.stat().st_mode & 0o777 == 0o600


def test_a_worker_needs_trust_and_runs_only_the_workspaces_hooks(start, repo, home, agent, service):
    for folder, event in ((repo, "beforeShellExecution"), (home, "preToolUse")):
        (folder / ".cursor").mkdir()
        hooks = {event: [{"command": "echo Not here; exit 2"}]}
        (folder / ".cursor/hooks.json").write_text(json.dumps({"version": 1, "hooks": hooks}))
    with pytest.raises(Untrusted):
        start(unguarded=True)
    assert agent.calls() == []
    cli("trust")
    cli("guard", "install", "--project")
    service.play([edit("b.py", "1\n"), shell("touch c.py")])
    run = start()
    assert [result.status for result in run.events(kind="tool_result")] == ["ok", "refused"]
    assert files(run.wait()) == [("b.py", "A", 1, 0)]


def test_what_a_worker_cannot_do_is_refused_at_once(start, repo, tmp_path, agent):
    (tmp_path / "plain").mkdir()
    git(repo, "remote", "remove", "origin")
    for options, cause in (
        ({"repo": tmp_path / "plain"}, "not a git repository"),
        ({"repo": ORIGIN}, "cannot start from a repository's address"),
        ({"pool": "team"}, "cannot use a team pool"),
        ({}, "no remote named origin"),
    ):
        with pytest.raises(outrider.OutriderError, match=cause):
            start(**options)
    assert agent.calls() == []


def test_under_systemd_the_key_is_in_a_private_file_that_goes_with_the_worker(
    systemd, start, service, workers, tmp_path, home
):
    service.play([shell("pwd")])
    odd = make_repo(tmp_path / "a $HOME 100%")
    run = start(repo=odd)
    assert outputs(run) == [str(odd)]
    assert "user systemd service" in run.wait().notes[0]
    (worker,) = workers()
    call = systemd.calls()[0]
    asked = properties(call)
    assert asked["KillMode"] == "control-group"
    assert asked["TimeoutStopSec"] == "5"
    variables = Path(asked["EnvironmentFile"])
    assert variables.parent == systemd.folder / asked["RuntimeDirectory"]
    assert found_under(tmp_path, service.key) == [variables]
    assert found_under(home, service.key) == []
    assert variables.stat().st_mode & 0o777 == 0o600

    assert environment_of(worker.unit)["PWD"] == str(odd)

    kill_daemon()
    assert [(listed.pid, listed.supervision) for listed in workers()] == [(worker.pid, "systemd")]
    cli("workers", "stop", odd)
    assert systemd.calls()[-1] == ["systemctl", "--user", "stop", f"{worker.unit}.service"]
    assert not is_alive(worker.pid)
    assert not variables.exists()


def test_a_systemd_that_does_not_answer_gives_a_detached_worker(systemd, start, workers, service, tmp_path):
    systemd.lose_bus()
    assert start().wait().status == "completed"
    assert [worker.supervision for worker in workers()] == ["detached"]
    assert found_under(tmp_path, service.key) == []


def test_the_callbacks_frame_a_workers_life_even_across_a_crash(repo, agent, service):
    seen = []
    tree = str(repo)

    def new_pool():
        pool = Pool(Home.find())
        pool.before_start = lambda tree: seen.append(("before", tree, len(agent.calls())))
        pool.after_gone = lambda tree: seen.append(("gone", tree, tree in pool.workers))
        return pool

    async def main():
        worker, _ = await new_pool().lease(tree, "run", str(agent.path), os.environ)
        until(service.workers)
        assert tree in new_pool().workers
        os.kill(worker.state.pid, signal.SIGKILL)
        until(lambda: not worker.alive)
        await new_pool().maintain(0)
        assert tree not in new_pool().workers

    asyncio.run(main())
    assert seen == [("before", tree, 0), ("gone", tree, False)]


def test_a_second_worker_on_one_data_folder_is_refused(start, agent):
    start().wait()
    env = os.environ | {"CURSOR_DATA_DIR": agent.calls()[0].env["CURSOR_DATA_DIR"]}
    second = subprocess.run(
        [agent.path, "worker", "start"], env=env, capture_output=True, text=True, timeout=30
    )
    assert second.returncode == 1
    assert "already running" in second.stderr


@given(st.text(st.sampled_from("a \\\"'$`\n#%é{}")))
def test_the_environment_file_keeps_any_value(value):
    text = environment_file({"V": value, "BASH_FUNC_f%%": "() { :; }", "RAW": "\udcff"})
    done = subprocess.run(["sh"], input=text + b'printf %s "$V$RAW"', capture_output=True, check=True)
    assert done.stdout.decode() == value
    assert done.stderr == b""


@given(
    st.booleans(), st.booleans(), st.sampled_from(["", '{id="a} 7"}']), st.sampled_from(["", ".0", " 1700"])
)
def test_gauges_are_read_in_any_prometheus_form(connected, active, labels, ending):
    samples = [
        ("connected", labels, int(connected)),
        ("session_active", labels, int(active)),
        ("connect_attempts_total", "", 9),
        ("session_ends_total", '{reason="stream_end"}', 2),
        ("session_ends_total", '{reason="session_error"}', 1),
    ]
    text = "# HELP cursor_self_hosted_worker_connected 1 if so\n" + "".join(
        f"cursor_self_hosted_worker_{name}{tags} {value}{ending}\n" for name, tags, value in samples
    )
    assert metrics.parse(text) == (connected, active, 3)


def test_status_says_how_the_worker_runs_and_a_new_clone_gets_a_new_worker(start, repo, service, tmp_path):
    service.play([edit("made", "1\n")])
    assert start().wait().supervision == "detached"
    assert "(detached)" in cli("status", "Go").stdout
    repo.rename(tmp_path / "moved")
    assert files(start(repo=make_repo(repo)).wait()) == [("made", "A", 1, 0)]


def test_a_message_that_waited_is_not_sent_to_a_dead_worker(start, service, workers):
    service.play([shell("echo here")])
    service.fault("create", status=429, retry_after=0, times=None)
    run = start()
    until(lambda: service.requests("create"))
    pid = workers()[0].pid
    os.kill(pid, signal.SIGKILL)
    until(lambda: [worker for worker in workers() if worker.pid != pid])
    service.clear_faults()
    assert outputs(run) == ["here"]
    assert cloud_prompts(service) == ["Go"]


def test_a_worker_goes_with_its_work_tree(start, workers):
    tree = start(worktree=True).wait().cwd
    (worker,) = workers()
    cli("rm", "Go")
    until(lambda: not workers())
    assert not is_alive(worker.pid)
    assert not os.path.exists(tree)
