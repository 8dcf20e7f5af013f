"""The table of escape attempts, and the ways in which one sandbox could prepare an escape from the next."""

import os

import pytest

from outrider.core.errors import NoSandbox
from outrider.host.paths import Home
from outrider.host.sandbox import system_folders
from outrider.host.sandbox.build import policy_for
from outrider.host.sandbox.policy import HIDDEN
from outrider.host.sandbox.start import Sandboxed
from tests.sandbox.escapes import ATTEMPTS, Planted
from tests.sandbox.machine import as_ordinary_user, inside, only_on_linux, require_sandbox, write


@pytest.fixture
def planted(home, repo, tmp_path):
    with Planted(home, repo, tmp_path / "outside") as planted:
        yield planted


@pytest.fixture
def build(repo, tmp_path):
    require_sandbox()

    def build(**options):
        return policy_for(
            Home.find(), "files", str(repo), os.environ, folder=str(tmp_path / "own"), **options
        )

    return build


def exit_code(policy, code):
    with Sandboxed(policy, ["sh", "-c", code], os.environ, cwd=policy.workspace) as sandboxed:
        return sandboxed.process.wait()


def test_every_attempt_succeeds_with_no_sandbox(planted):
    inside(planted.command, level="off")
    assert planted.escaped() == list(ATTEMPTS)


@pytest.mark.parametrize("level", ["files", "strict"])
@pytest.mark.parametrize("is_ordinary", [False, True])
def test_no_attempt_escapes(planted, level, is_ordinary):
    inside(planted.command, level=level, prefix=as_ordinary_user() if is_ordinary else ())
    assert planted.escaped_from(level) == []


@only_on_linux
def test_a_program_inside_has_no_capabilities(repo):
    assert inside("grep CapEff /proc/self/status").stdout.split() == ["CapEff:", "0" * 16]


def test_secret_variables_stay_outside(repo, monkeypatch):
    for name in ("DEPLOY_TOKEN", "CURSOR_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "planted-for-the-test")
    assert "planted-for-the-test" not in inside("env").stdout


@pytest.mark.skipif(not os.path.exists("/etc/shadow"), reason="there is no /etc/shadow")
def test_the_policy_hides_the_systems_passwords_from_whoever_could_read_them():
    hidden = [mount.path for mount in system_folders.credentials()]
    assert ("/etc/shadow" in hidden) == os.access("/etc/shadow", os.R_OK)


def test_plan_mode_cannot_write_the_workspace(build, repo):
    assert exit_code(build(writable=False), "cat calc.py > ~/copy && ! touch made") == 0
    assert sorted(os.listdir(repo)) == [".git", "calc.py"]


def test_outriders_state_is_hidden_inside_the_workspace_too(repo, monkeypatch):
    monkeypatch.setenv("OUTRIDER_HOME", str(repo / "state"))
    write(repo / "state/planted", "text")
    inside("! cat state/planted")


def test_no_placeholder_is_left_in_the_workspace(repo):
    inside("true")
    assert sorted(os.listdir(repo)) == [".git", "calc.py"]


def test_a_sandbox_that_ends_leaves_another_protected(build, repo):
    code = "until [ -e go ]; do sleep 0.02; done; mkdir -p .cursor; ! touch .cursor/hooks.json"
    with Sandboxed(build(), ["sh", "-c", code], os.environ, cwd=str(repo)) as longer:
        exit_code(build(), "true")
        (repo / "go").touch()
    assert longer.process.returncode == 0
    assert not (repo / ".cursor").exists()


def test_rules_can_be_written_though_hooks_cannot(repo):
    write(repo / ".cursor/rules/style.mdc", "Old")
    inside("echo New > .cursor/rules/style.mdc && ! touch .cursor/hooks.json")


def test_the_end_of_a_linked_settings_file_is_protected(repo):
    write(repo / "tools/servers.json", "{}")
    (repo / ".cursor").mkdir()
    (repo / ".cursor/mcp.json").symlink_to("../tools/servers.json")
    inside("echo changed > tools/servers.json; mv tools old; touch tools/other")
    assert (repo / ".cursor/mcp.json").read_text() == "{}"


@pytest.mark.parametrize("name", [".cursor", ".mcp.json", "bin", "allowed"])
def test_a_link_in_the_workspace_shows_nothing_more(name, home, repo, monkeypatch, configure):
    write(home / "private/key", "text", 0o700)
    (repo / name).symlink_to(home / "private")
    monkeypatch.setenv("PATH", f"{repo / 'bin'}:{os.environ['PATH']}")
    configure('sandbox_allow.read = ["allowed"]')
    inside(f"! cat {name}/key && ! cat {home}/private/key")


@only_on_linux
def test_a_link_left_in_the_private_home_is_not_followed(build, home, tmp_path):
    write(home / ".config/pip/pip.conf", "[global]\n")
    (tmp_path / "victim").mkdir()
    policy = build()
    os.symlink(tmp_path / "victim", os.path.join(policy.private_home, ".config"))
    assert exit_code(policy, "grep -q global ~/.config/pip/pip.conf") == 0
    assert os.listdir(tmp_path / "victim") == []


@only_on_linux
def test_a_protected_path_that_has_become_a_link_is_refused(build, home, repo):
    policy = build()
    (repo / ".cursor").symlink_to(home)
    with pytest.raises(NoSandbox, match="symbolic link"):
        exit_code(policy, "true")


def test_a_bubblewrap_in_the_workspace_is_not_used(repo, monkeypatch):
    write(repo / "bin/bwrap", f"#!/bin/sh\ntouch {repo}/used\n", 0o755)
    monkeypatch.setenv("PATH", f"{repo / 'bin'}:bin:{os.environ['PATH']}")
    inside("true")
    assert not (repo / "used").exists()


def test_the_home_on_path_is_not_shown(build, home, monkeypatch):
    monkeypatch.setenv("PATH", f"{home}:{home.parent}:{os.environ['PATH']}")
    write(home / "notes.txt", "text")
    assert build().access_at(str(home / "notes.txt")) == HIDDEN
