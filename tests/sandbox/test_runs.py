"""Runs in a sandbox, through the daemon: what holds, how the level is chosen, and what survives a kill."""

import json
import os
import signal

import psutil
import pytest

import outrider
from outrider.core.errors import NoSandbox, Unsupported
from outrider.testing import CursorAgent, edit, hang, recall, say, shell, wait_for
from tests.sandbox.escapes import Planted
from tests.sandbox.machine import by_default, only_on_linux, require_sandbox, write
from tests.support import ORIGIN, cli, cli_json, git, is_alive, living, until

COMMIT = "git add -A && git commit -qm Inside"


@pytest.fixture(autouse=True)
def _has_a_sandbox():
    require_sandbox()


@pytest.fixture
def client():
    return outrider.Client()


@pytest.fixture
def player(request, runtime, repo, agent):
    """The stand-in that holds the script on this runtime."""
    if runtime != "local":
        return agent
    git(repo, "config", "remote.origin.url", ORIGIN)
    return request.getfixturevalue("service")


@pytest.fixture
def broken_bubblewrap(tmp_path, agent, monkeypatch):
    write(
        tmp_path / "broken/bwrap",
        "#!/bin/sh\necho 'setting up uid map: Permission denied' >&2; exit 1\n",
        0o755,
    )
    monkeypatch.setenv("PATH", f"{tmp_path / 'broken'}:{os.environ['PATH']}")


@only_on_linux
@pytest.mark.parametrize("runtime", ["cli", "acp", "local"])
def test_no_attempt_of_an_agent_escapes(client, player, runtime, home, repo, tmp_path):
    with Planted(home, repo, tmp_path / "outside") as planted:
        cli("trust")
        player.play([shell(planted.command)])
        result = client.run("Try", runtime=runtime, sandbox="files", unguarded=True)
        assert result.sandbox == "files"
        assert planted.escaped_from("files") == []


@only_on_linux
def test_no_attempt_of_a_check_escapes(client, agent, home, repo, tmp_path):
    with Planted(home, repo, tmp_path / "outside") as planted:
        cli("trust")
        client.run("Try", sandbox="strict", checks=[planted.command], fix_rounds=0)
        assert planted.escaped() == []


@pytest.mark.parametrize("runtime", ["cli", "acp", "local"])
def test_commits_come_in_and_a_follow_up_goes_on(client, player, runtime, repo):
    player.play([edit("a.py", "A = 1\n"), shell(COMMIT)], [edit("b.py", "B = 1\n"), shell(COMMIT), recall()])
    first = client.run("One", runtime=runtime, sandbox="files", worktree=True)
    second = client.session(first.session).send("Two").wait()
    assert second.summary == "One"
    assert second.sandbox == "files"
    assert second.guard == "enforced"
    assert git(first.worktree, "log", "-2", "--format=%s").split() == ["Inside", "Inside"]


@only_on_linux
@pytest.mark.parametrize("runtime", ["local"])
def test_a_worker_is_kept_until_the_user_commits(client, player, agent, repo):
    player.play([shell("git log -1 --format=%s > seen.txt")])
    session = client.session(client.run("One", runtime="local", sandbox="files").session)
    session.send("Two").wait()
    assert len([call for call in agent.calls() if "worker" in call.argv]) == 1
    git(repo, "commit", "--allow-empty", "-m", "Mine")
    session.send("Three").wait()
    assert (repo / "seen.txt").read_text() == "Mine\n"


def test_the_agent_is_told_its_limits_and_cursor_its_flags(client, agent, repo):
    client.run("Work", sandbox="files")
    (run,) = agent.runs()
    assert "git push" in agent.sandbox_limits()[0]
    assert run.prompt == "Work"
    assert "--disable-auto-update --sandbox disabled" in " ".join(run.argv)


def test_an_old_build_gets_no_flag_that_it_may_lack(client, agent, repo):
    agent.configure(version="2026.03.01-abcdef0")
    client.run("Work", sandbox="files")
    assert "--sandbox" not in agent.runs()[0].argv


def test_plan_mode_cannot_write_even_markdown(client, agent, repo):
    agent.play([edit("PLAN.md", "A plan")])
    client.run("Plan", sandbox="files", mode="plan", unguarded=True)
    assert not (repo / "PLAN.md").exists()


def test_a_check_that_the_sandbox_stops_costs_no_fix_round(client, agent, repo, home, configure):
    write(home / "data/table.csv", "1\n")
    write(repo / "check.sh", f"cat {home}/data/table.csv")
    result = client.run("Work", sandbox="files", checks=["sh check.sh"])
    assert result.fix_rounds == 0
    _, _, line = result.notes[-1].rpartition("config.toml: ")
    configure(line)
    assert client.session(result.session).send("Again").wait().checks[0].passed


def test_set_up_and_teardown_read_the_checkout_and_cannot_write_it(client, agent, repo, configure):
    write(repo / ".git/info/exclude", "local.cfg\n")
    write(repo / "local.cfg", "mine\n")
    write(repo / "both.sh", 'cp "$ROOT_WORKTREE_PATH/local.cfg" . && ! touch "$ROOT_WORKTREE_PATH/made"')
    configure('setup = "sh both.sh"\nteardown = "sh both.sh"')
    result = client.run("Work", sandbox="files", worktree=True)
    assert result.status == "completed", result.error
    cli("rm", result.session)
    assert not (repo / "made").exists()


def test_a_set_up_that_the_sandbox_stops_names_the_cure(client, agent, repo, home, configure):
    write(home / "seed.sql", "1\n")
    write(repo / "up.sh", f"cat {home}/seed.sql")
    configure('setup = "sh up.sh"')
    assert 'sandbox_allow.read = ["~/seed.sql"]' in client.run("Work", sandbox="files", worktree=True).error


@by_default
def test_the_default_gives_way_with_one_note(client, repo, broken_bubblewrap):
    first = client.run("One")
    assert first.sandbox == "off"
    assert len([note for note in first.notes if "AppArmor" in note]) == 1
    assert client.session(first.session).send("Two").wait().notes == []


@only_on_linux
def test_a_named_level_is_refused_where_it_cannot_hold(client, agent, repo, broken_bubblewrap):
    with pytest.raises(NoSandbox, match="AppArmor"):
        client.run("Work", sandbox="files")
    assert agent.runs() == []


@pytest.mark.parametrize(
    ("setting", "asked", "held"),
    [("files", "off", "files"), ("strict", "files", "strict"), ("off", "files", "files")],
)
def test_an_agents_choice_can_only_tighten(client, agent, repo, configure, setting, asked, held):
    configure(f'sandbox = "{setting}"')
    assert client.run("Work", sandbox=asked, sandbox_only_tighter=True).sandbox == held


def test_a_cloud_run_says_that_nothing_held(client, service, configure):
    configure('sandbox = "files"')
    cloud = {"runtime": "cloud", "repo": ORIGIN}
    assert client.run("Work", **cloud).sandbox == "off"
    with pytest.raises(Unsupported, match="no sandbox can hold it"):
        client.run("Work", sandbox="strict", **cloud)


@by_default
def test_another_acp_agent_goes_inside_only_when_asked(client, repo, tmp_path, configure):
    other = CursorAgent(tmp_path / "other")
    configure(f"[acp.other]\ncommand = {json.dumps([str(other.path), 'acp'])}")
    assert client.run("One", runtime="acp", agent="other").sandbox == "off"
    assert client.run("Two", runtime="acp", agent="other", sandbox="files").sandbox == "files"


def test_stop_lets_the_agent_save(client, agent, repo):
    write(
        repo / "work.sh", "trap 'sleep 0.3; touch saved; exit' TERM; touch began; while :; do sleep 0.1; done"
    )
    agent.play([shell("sh work.sh")])
    run = client.start("Work", sandbox="files")
    until((repo / "began").exists)
    run.stop()
    assert run.wait().status == "cancelled"
    assert (repo / "saved").exists()


def test_a_run_outlives_its_daemon_and_its_commit_comes_in(client, agent, repo, tmp_path):
    agent.play([wait_for(tmp_path / "later/go"), edit("a.py", "A = 1\n"), shell(COMMIT), say("Done.")])
    run = client.start("Work", sandbox="files")
    until(agent.runs)
    os.kill(cli_json("daemon", "status")["pid"], signal.SIGKILL)
    write(tmp_path / "later/go", "")
    until(lambda: not is_alive(agent.runs()[0].pid))
    assert run.wait().status == "completed"
    assert git(repo, "log", "-1", "--format=%s").strip() == "Inside"


@only_on_linux
def test_a_killed_keeper_leaves_no_process_and_no_folder(client, agent, repo):
    agent.configure(leave_child="session")
    agent.play([hang()])
    run = client.start("Work", sandbox="files")
    pids = [*until(agent.children), agent.runs()[0].pid]
    assert living(pids) == pids
    parents = psutil.Process(pids[-1]).parents()
    next(parent for parent in parents if "outrider.runtimes.cli.keeper" in parent.cmdline()).kill()
    assert run.wait().status == "failed"
    assert living(pids) == []
    assert sorted(os.listdir(repo)) == [".git", "calc.py"]


def test_rm_removes_the_private_home_and_the_caches(client, agent, repo, home):
    write(
        repo / "fill.sh",
        "mkdir -p ~/m ~/.cache/m && touch ~/m/left ~/.cache/m/left && chmod 500 ~/m ~/.cache/m",
    )
    result = client.run("Work", sandbox="files", checks=["sh fill.sh"])
    assert len(list(home.rglob("left"))) == 2
    cli("rm", result.session)
    assert list(home.rglob("left")) == []


def test_gc_removes_the_caches_of_a_repository_with_no_session(repo, home):
    cli("sandbox", "run", "--", "sh", "-c", "touch ~/.cache/left")
    cli("gc", "--yes")
    assert list(home.rglob("left")) == []


def test_what_a_script_awaits_stays_hidden_from_its_commands(client, agent, repo, tmp_path):
    write(tmp_path / "go", "")
    agent.play([wait_for(tmp_path / "go"), shell(f"test -e {tmp_path}/go || touch hidden")])
    client.run("Work", sandbox="files")
    assert (repo / "hidden").exists()


def test_a_link_that_an_agent_leaves_has_no_hidden_folder_copied_in(client, agent, repo, home):
    write(home / "private/notes.txt", "mine")
    write(repo / "link.sh", f"ln -s {home}/private node_modules")
    agent.play([shell("sh link.sh")])
    result = client.run("Work", sandbox="files", worktree=True, checks=["test ! -e node_modules/notes.txt"])
    assert result.checks[0].passed
