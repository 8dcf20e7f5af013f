import subprocess

import pytest

from outrider.core.errors import RepositoryError
from outrider.host.git.command import Git, top_level


@pytest.fixture
def repo(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "my repo "], check=True)
    return (tmp_path / "my repo ").resolve()


def test_the_top_is_canonical_whatever_the_caller_inherited(repo, tmp_path, monkeypatch):
    (repo / "sub").mkdir()
    (tmp_path / "link").symlink_to(repo / "sub")
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "elsewhere"))
    assert top_level(str(tmp_path / "link")) == str(repo)


def test_outside_git_there_is_no_top(tmp_path):
    assert top_level(str(tmp_path)) is None


@pytest.mark.parametrize(("path", "cause"), [("absent", "not a folder"), (".git", "part of .git")])
def test_a_path_that_is_no_checkout_is_an_error(repo, path, cause):
    with pytest.raises(RepositoryError, match=cause):
        top_level(str(repo / path))


def test_a_worktree_that_lost_its_repository_is_an_error(tmp_path):
    (tmp_path / ".git").write_text("gitdir: gone\n")
    with pytest.raises(RepositoryError, match="not a git repository"):
        top_level(str(tmp_path))


def test_dubious_ownership_is_an_error_with_its_cure(repo, monkeypatch):
    monkeypatch.setattr("outrider.host.git.command.GIT_SETTINGS", ("GIT_TEST_", "GIT_CONFIG_"))
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    with pytest.raises(RepositoryError, match=r"run: git config --global --add safe\.directory"):
        top_level(str(repo))


def test_missing_git_is_named(repo, monkeypatch):
    monkeypatch.setenv("PATH", str(repo))
    with pytest.raises(RepositoryError, match="Install git"):
        top_level(str(repo))


def test_git_never_prompts(repo, monkeypatch):
    monkeypatch.setenv("GIT_ASKPASS", "echo")
    monkeypatch.setenv("SSH_ASKPASS", "echo")
    git = Git(str(repo))
    with pytest.raises(RepositoryError, match="prompts disabled"):
        git.run("credential", "fill", stdin=b"url=http://127.0.0.1:1\n\n")


def test_a_command_that_hangs_is_ended(repo):
    assert Git(str(repo), settings=("alias.hang=!sleep 600",)).ask("hang", timeout_s=0.1) is None
