"""What one sandbox leaves behind: it must widen no later one, and the user must hear of what would run outside."""

import os
from pathlib import Path

import pytest

import outrider
from outrider.core.errors import Untrusted
from outrider.host.paths import Home
from outrider.host.sandbox.build import policy_for
from outrider.host.sandbox.cursor.private_home import keep_only_chats
from outrider.host.sandbox.policy import HIDDEN, READ
from outrider.testing import shell
from tests.sandbox.machine import inside, only_on_linux, require_sandbox, write
from tests.support import ORIGIN, git


@pytest.fixture(autouse=True)
def _has_a_sandbox():
    require_sandbox()


@pytest.fixture
def private(home):
    """A folder of the user's that no sandbox may show."""
    return write(home / "private/key", "text").parent


@pytest.fixture
def worktree_policy(repo, tmp_path):
    """Build the policy of another workspace of the repository."""
    (tmp_path / "worktree").mkdir()

    def build(**options):
        folder = str(tmp_path / "own")
        workspace = str(tmp_path / "worktree")
        return policy_for(
            Home.find(), "files", workspace, os.environ, folder=folder, repo=str(repo), **options
        )

    return build


def sources(policy):
    return [mount.source for mount in policy.mounts]


def test_a_made_up_python_in_a_cache_shows_nothing_more(repo, private):
    prefix = Path(Home.find().state, "sandbox/repositories/any/python")
    write(prefix / "lib/python3/os.py", "")
    (prefix / "include").symlink_to(private)
    (repo / ".venv/bin").mkdir(parents=True)
    (repo / ".venv/bin/python").symlink_to(prefix / "bin/python")
    inside(f"! cat {private}/key && ! cat {prefix}/lib/python3/os.py")


@pytest.mark.parametrize("name", ["tools/include", "allowed", "cache"])
def test_a_link_in_the_checkout_shows_a_worktree_nothing_more(
    name, worktree_policy, repo, private, monkeypatch, configure
):
    (repo / "tools/bin").mkdir(parents=True)
    (repo / name).symlink_to(private)
    monkeypatch.setenv("PATH", f"{repo / 'tools/bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("UV_CACHE_DIR", str(repo / "cache"))
    configure('sandbox_allow.read = ["allowed"]')
    policy = worktree_policy()
    assert str(private) not in sources(policy)
    assert policy.access_at(str(repo / "tools/bin")) == READ


def test_a_link_in_a_folder_that_may_be_written_shows_nothing_more(repo, home, private, configure):
    (home / "data").mkdir()
    (home / "data/input").symlink_to(private)
    configure('[sandbox_allow]\nwrite = ["~/data"]\nread = ["~/data/input"]')
    inside(f"! cat {private}/key")


@only_on_linux
def test_a_bubblewrap_in_the_checkout_is_not_used_for_a_worktree(worktree_policy, repo, monkeypatch):
    write(repo / "bin/bwrap", f"#!/bin/sh\ntouch {repo}/used\n", 0o755)
    monkeypatch.setenv("PATH", f"{repo / 'bin'}:{os.environ['PATH']}")
    worktree_policy()
    assert not (repo / "used").exists()


def test_a_set_up_reads_the_checkout_but_not_outriders_state_in_it(worktree_policy, repo, monkeypatch):
    monkeypatch.setenv("OUTRIDER_HOME", str(repo / "state"))
    policy = worktree_policy(reads_repo=True)
    assert policy.access_at(str(repo / "calc.py")) == READ
    assert policy.access_at(str(repo / "state/record")) == HIDDEN


@only_on_linux
def test_outriders_state_in_the_workspace_cannot_be_moved_aside(repo, monkeypatch):
    monkeypatch.setenv("OUTRIDER_HOME", str(repo / "var/state"))
    inside("! mv var old && touch var/other")


def test_outriders_state_is_hidden_below_an_allowed_link(repo, home, monkeypatch):
    (home / "disk").symlink_to(write(home / "volume/data", "").parent)
    monkeypatch.setenv("OUTRIDER_HOME", str(home / "disk/state"))
    write(home / "disk/state/config.toml", 'sandbox_allow.read = ["~/disk"]')
    inside("cat ~/disk/data && ! cat ~/disk/state/config.toml && ! cat ~/volume/state/config.toml")


def test_outriders_settings_cannot_be_made_in_the_workspace(repo, monkeypatch):
    monkeypatch.delenv("OUTRIDER_HOME")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(repo / "config"))
    inside("mkdir -p config/outrider; touch config/outrider/config.toml", exit_code=None)
    assert not (repo / "config/outrider/config.toml").exists()


@pytest.mark.parametrize("name", ["outrider/config.toml", ".cursor/hooks.json"])
def test_the_users_settings_are_protected_in_a_repository_of_dotfiles(name, repo, home):
    (home / name).parent.mkdir(mode=0o700, exist_ok=True)
    (home / name).unlink(missing_ok=True)
    (home / name).symlink_to(write(repo / "dotfiles/settings", ""))
    inside("echo '# changed' > dotfiles/settings; mv dotfiles old; touch dotfiles/other")
    assert (home / name).read_text() == ""


def test_cursors_config_folder_keeps_its_chats_and_no_settings_or_links(tmp_path, private):
    config = tmp_path / "cursor"
    chat = write(config / "chats/one/store.db", "chat")
    write(config / "permissions.json", "{}")
    (config / "chats/two").symlink_to(private)
    keep_only_chats(str(config))
    assert sorted(config.rglob("*")) == [config / "chats", chat.parent, chat]
    assert (private / "key").exists()


def test_a_command_that_makes_or_replaces_a_hook_file_is_reported(repo):
    (repo / ".mcp.json").symlink_to(write(repo / "servers.json", "{}"))
    (repo / ".envrc").symlink_to(write(repo / "variables.sh", ""))
    done = inside("rm .mcp.json; echo {} > .mcp.json; echo {} > opencode.json")
    assert f"{repo}/.mcp.json, {repo}/opencode.json" in done.stderr


@pytest.mark.parametrize("runtime", ["cli", "local"])
def test_an_ignored_envrc_that_an_agent_makes_is_named_and_needs_trust(runtime, repo, agent, request):
    player = agent
    if runtime == "local":
        git(repo, "config", "remote.origin.url", ORIGIN)
        player = request.getfixturevalue("service")
    write(repo / ".git/info/exclude", ".envrc\n")
    player.play([shell("echo true > .envrc")])
    client = outrider.Client()
    result = client.run("Work", runtime=runtime, sandbox="files", unguarded=True)
    assert f"{repo}/.envrc" in " ".join(result.notes)
    with pytest.raises(Untrusted, match=r"\.envrc"):
        client.run("Again", runtime=runtime, sandbox="files")
