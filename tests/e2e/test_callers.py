"""Two callers who differ share one daemon, and the work for each is done with that caller's settings."""

import base64
import json
import os
import resource
import signal
import subprocess
from contextvars import copy_context
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import outrider
from outrider.host.process import caller, spawn
from outrider.testing import edit, hang, push, say, shell, wait_for
from tests.proxy import Proxy, make_certificate
from tests.runtime_fixtures import RIGS
from tests.support import OUTRIDER, cli, cli_json, found_under, git, is_alive, modes_in, until

HERE = ["cli", "acp", "local"]
SHOW = "echo $FLAVOUR $(umask) $(ulimit -Sn)"


def from_shell(settings, *args, **variables):
    """Run the command from a shell that has first run `settings`."""
    command = ["sh", "-c", f'{settings}; exec "$@"', "sh", OUTRIDER, *args, "--json"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def paths(result):
    return [file["path"] for file in result["files"]]


def kill_daemon():
    pid = cli_json("daemon", "status")["pid"]
    os.kill(pid, signal.SIGKILL)
    until(lambda: not is_alive(pid))


@pytest.fixture
def ignoring(tmp_path):
    """The variables of a caller whose git ignores one pattern."""

    def variables(pattern):
        patterns = tmp_path / f"ignore {pattern[2:]}"
        patterns.write_text(pattern)
        return {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "core.excludesFile",
            "GIT_CONFIG_VALUE_0": str(patterns),
        }

    return variables


@pytest.fixture
def proxy(service):
    with Proxy(urlsplit(service.url).port) as proxy:
        yield proxy


@pytest.mark.parametrize("runtime", HERE)
def test_the_agent_and_a_check_get_each_caller_s_variables_umask_and_limits(request, runtime):
    rig = RIGS[runtime](request)
    rig.play([shell(f"{SHOW} > agent")])
    run = ("run", "Go", "--runtime", runtime, "--check", f"{SHOW} > check")
    for flavour, umask, files in (("first", "0000", 300), ("second", "0077", 400), ("second", "0027", 500)):
        from_shell(f"umask {umask}; ulimit -Sn {files}", *run, FLAVOUR=flavour)
        assert (rig.workspace / "agent").read_text() == f"{flavour} {umask} {files}\n"
        assert (rig.workspace / "check").read_text() == f"{flavour} {umask} {files}\n"


def test_a_first_caller_s_hard_limit_does_not_bind_the_next(agent, repo):
    agent.play([shell("ulimit -Hn > seen")])
    from_shell("ulimit -n 200", "run", "One")
    assert (repo / "seen").read_text() == "200\n"
    from_shell("ulimit -n 900", "run", "Two")
    assert (repo / "seen").read_text() == "900\n"


def test_a_hard_limit_that_cannot_be_given_is_told(agent, repo):
    agent.play([hang()], [say("Done.")])
    from_shell("ulimit -n 200", "run", "One", "--runtime", "acp", "--detach")
    until(agent.prompts)
    result = from_shell("ulimit -n 900", "run", "Two", "--mode", "plan")
    assert "lower resource limits than yours (nofile)" in "\n".join(result["notes"])
    assert cli_json("stop", "One", code=None)["status"] == "cancelled"


def test_a_program_that_changes_its_umask_is_followed(agent, repo, client):
    agent.play([shell("umask > seen")])
    client.run("One")
    before = os.umask(0o037)
    try:
        client.run("Two")
    finally:
        os.umask(before)
    assert (repo / "seen").read_text() == "0037\n"


def test_limits_are_set_where_there_is_no_prlimit(monkeypatch):
    monkeypatch.setattr(spawn, "_prlimit", lambda: None)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    context = copy_context()
    context.run(caller.act_for, caller.Caller({}, 0o027, {"nofile": (123, hard)}))
    child = context.run(spawn.spawn, ["/bin/sh", "-c", SHOW], {}, stdout=subprocess.PIPE)
    assert child.communicate()[0] == b"0027 123\n"


def test_what_apply_makes_has_the_umask_of_whoever_applies(agent, repo):
    agent.play([edit("new/file.txt", "new")])
    from_shell("umask 0", "run", "Go", "--worktree")
    from_shell("umask 027", "apply", "Go")
    assert (repo / "new").stat().st_mode & 0o777 == 0o750
    assert (repo / "new" / "file.txt").stat().st_mode & 0o777 == 0o640


def test_a_worktree_has_the_umask_of_its_caller(agent, repo):
    (repo / "untracked").mkdir()
    (repo / "untracked" / "notes.txt").write_text("mine")
    cli("daemon", "start")
    worktree = Path(from_shell("umask 027", "run", "Go", "--worktree")["worktree"])
    assert (worktree / "calc.py").stat().st_mode & 0o777 == 0o640
    assert (worktree / "untracked").stat().st_mode & 0o777 == 0o750


def test_our_own_files_are_private_whatever_the_umask(agent, repo, home):
    agent.play([edit("new.txt", "new")])
    from_shell("umask 0", "run", "Go")
    assert modes_in(home)["outrider"] == 0o700
    for name, mode in modes_in(home / "outrider").items():
        assert mode & 0o077 == 0, name


@pytest.mark.parametrize("runtime", HERE)
def test_a_snapshot_has_the_git_settings_of_the_run_s_caller(request, runtime, ignoring, tmp_path):
    rig = RIGS[runtime](request)
    rig.play([edit("a.mine", "a"), edit("b.theirs", "b")])
    cli("daemon", "start", env=os.environ | ignoring("*.theirs"))
    settings = tmp_path / "gitconfig"
    settings.write_text(f"[core]\nexcludesFile = {ignoring('*.mine')['GIT_CONFIG_VALUE_0']}\n")
    result = cli_json(
        "run", "Go", "--runtime", runtime, env=os.environ | {"GIT_CONFIG_GLOBAL": str(settings)}
    )
    assert paths(result) == ["b.theirs"]


@pytest.mark.parametrize("runtime", HERE)
def test_after_a_restart_a_stranger_s_git_settings_are_not_used(request, runtime, ignoring, tmp_path):
    rig, gate = RIGS[runtime](request), tmp_path / "gate"
    rig.play([edit("a.mine", "a"), edit("b.theirs", "b"), say("Written."), wait_for(gate)])
    cli("run", "Go", "--runtime", runtime, "--detach", env=os.environ | ignoring("*.mine"))
    until(lambda: "Written." in cli("events", "Go").stdout)
    kill_daemon()
    stranger = os.environ | ignoring("*.theirs")
    cli("status", "Go", env=stranger, code=None)
    gate.touch()
    assert paths(cli_json("wait", "Go", env=stranger, code=None)) == ["b.theirs"]


def test_git_reaches_a_remote_as_the_caller_does_though_the_run_has_its_own_env(
    service, repo, client, tmp_path, monkeypatch
):
    git(repo, "config", "protocol.ssh.allow", "always")
    git(repo, "config", "ssh.variant", "simple")
    service.play([push("cursor/x")])
    chosen = {name: os.environ[name] for name in service.env}
    monkeypatch.setenv("SSH_AUTH_SOCK", "/mine/agent.1")
    monkeypatch.setenv("GIT_SSH_COMMAND", f"echo $SSH_AUTH_SOCK > {tmp_path}/seen; false")
    client.run("Go", runtime="cloud", env=chosen)
    assert (tmp_path / "seen").read_text() == "/mine/agent.1\n"


def test_a_filter_is_found_on_the_path_of_a_later_caller(agent, repo, tmp_path):
    tools = tmp_path / "tools"
    tools.mkdir()
    (tools / "late-filter").write_text(f"#!/bin/sh\n{SHOW} >> {tmp_path}/filtered\ncat\n")
    (tools / "late-filter").chmod(0o755)
    (repo / ".gitattributes").write_text("*.py filter=late\n")
    for name, value in (("clean", "late-filter"), ("smudge", "late-filter"), ("required", "true")):
        git(repo, "config", f"filter.late.{name}", value)
    agent.play([edit("calc.py", "x = 1\n")])
    cli("daemon", "start")
    variables = {"PATH": f"{tools}:{os.environ['PATH']}", "FLAVOUR": "late"}
    assert paths(from_shell("umask 027; ulimit -Sn 400", "run", "Go", **variables)) == ["calc.py"]
    assert set((tmp_path / "filtered").read_text().splitlines()) == {"late 0027 400"}


def test_a_notify_command_runs_as_the_run_s_caller(agent, repo, configure, tmp_path):
    seen = tmp_path / "seen"
    configure(f'[notify]\nshow = ["sh", "-c", "{SHOW} > {seen}"]')
    agent.play([say("Done.")])
    cli("subscribe", "--all", "--command", "show")
    from_shell("umask 027; ulimit -Sn 400", "run", "Go", FLAVOUR="sender")
    assert until(lambda: seen.exists() and seen.read_text()) == "sender 0027 400\n"


def test_cursor_s_deny_rules_are_read_from_xdg_config_home(agent, repo, tmp_path, client, monkeypatch):
    rules = {"version": 1, "permissions": {"allow": [], "deny": ["Shell(curl)"]}}
    (tmp_path / "xdg" / "cursor").mkdir(parents=True)
    (tmp_path / "xdg" / "cursor" / "cli-config.json").write_text(json.dumps(rules))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))
    agent.play([shell('cp "$CURSOR_CONFIG_DIR/cli-config.json" seen')])
    client.run("Go", unguarded=True)
    assert json.loads((repo / "seen").read_text())["permissions"]["deny"] == ["Shell(curl)"]


def test_each_caller_s_requests_go_through_its_own_proxy(service, repo, proxy):
    service.play([say("Done.")])
    behind = os.environ | {"http_proxy": proxy.url}
    cli("run", "First behind", "--runtime", "cloud", env=behind)
    cli("run", "Direct", "--runtime", "cloud")
    cli("run", "Excepted", "--runtime", "cloud", env=behind | {"NO_PROXY": "example.com, 127.0.0.1"})
    with Proxy(urlsplit(service.url).port) as other:
        outrider.run("Behind another", runtime="cloud", env=os.environ | {"HTTP_PROXY": other.url})
    tasks = (b"First behind", b"Direct", b"Excepted", b"Behind another")
    assert [task for task in tasks if task in proxy.heard] == [b"First behind"]
    assert [task for task in tasks if task in other.heard] == [b"Behind another"]


def test_a_list_of_models_is_fetched_through_the_caller_s_proxy(service, proxy):
    cli("models", "--runtime", "cloud")
    cli("models", "--runtime", "cloud", env=os.environ | {"http_proxy": proxy.url})
    assert b"/v1/models" in proxy.heard


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"])
def test_only_the_caller_who_names_a_certificate_trusts_it(service, repo, tmp_path, client, variable):
    service.play([say("Done.")])
    certificate, port = make_certificate(tmp_path / "proxy.pem"), urlsplit(service.url).port
    with Proxy(port, certificate) as proxy:
        doubting = os.environ | {"HTTPS_PROXY": proxy.url, "CURSOR_BACKEND_URL": f"https://localhost:{port}"}
        trusting = doubting | {variable: str(certificate)}
        cli("run", "Trusting", "--runtime", "cloud", env=trusting)
        cli("models", "--runtime", "cloud", env=trusting)
        cli("models", "--runtime", "cloud", "--refresh", env=doubting, code=1)
        run = client.start("Doubting", runtime="cloud", env=doubting)
        assert "cannot be reached" in until(lambda: run.status().waiting)
        run.stop()
    assert b"Doubting" not in proxy.heard


def test_after_a_restart_a_run_keeps_its_proxy(service, repo, proxy, tmp_path):
    service.play([say("Begun."), wait_for(tmp_path / "gate")])
    cli("run", "Go", "--runtime", "cloud", "--detach", env=os.environ | {"http_proxy": proxy.url})
    until(lambda: "Begun." in cli("events", "Go").stdout)
    kill_daemon()
    proxy.heard.clear()
    (tmp_path / "gate").touch()
    cli("wait", "Go")
    assert b"/stream" in proxy.heard


def test_a_proxy_s_password_is_not_stored_and_is_waited_for(service, repo, proxy, tmp_path, home):
    service.play([say("Begun."), wait_for(tmp_path / "gate")])
    behind = os.environ | {"http_proxy": proxy.url.replace("//", "//me:letmein@")}
    cli("run", "Go", "--runtime", "cloud", "--detach", env=behind)
    until(lambda: "Begun." in cli("events", "Go").stdout)
    kill_daemon()
    assert found_under(home / "outrider", "letmein") == []
    proxy.heard.clear()
    (tmp_path / "gate").touch()
    assert "http_proxy" in until(lambda: cli_json("status", "Go")["waiting"])
    cli("wait", "Go", env=behind)
    assert base64.b64encode(b"me:letmein") in proxy.heard
