"""A clone that starts from another's files must be as good as a fresh one."""

import os
import shutil

import pytest

from outrider.pipeline.settings import Settings
from outrider.pipeline.vault import Vault
from tests.support import CALC, git


@pytest.fixture
def vault(repo, tmp_path):
    (repo / "docs").mkdir()
    for name in ("docs/a.md", "kept.txt", ".gitignore"):
        (repo / name).write_text("*.log\n")
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "More")
    return Vault(str(tmp_path / "vault.git"))


@pytest.fixture
def clone(vault, repo, tmp_path):
    commit = vault.take(str(repo), "HEAD")

    def clone(name, **extra):
        vault.clone(str(tmp_path / name), commit, commit, extra, Settings())
        return tmp_path / name

    return clone


def test_no_edit_or_setting_in_one_clone_reaches_the_next(vault, clone, repo):
    first = clone("first", support=b"x")
    before = (first / "calc.py").stat()
    (first / "calc.py").write_text(CALC.replace("+", "-"))
    os.utime(first / "calc.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    (first / "ignored.log").touch()
    git(first, "init", "-q", "inner")
    git(first, "update-index", "--assume-unchanged", "calc.py")
    git(first, "config", "agent.was", "here")
    shutil.rmtree(first / "docs")
    (first / "docs").symlink_to(repo / "docs")

    vault.recycle(str(first))
    second = clone("second")

    assert sorted(os.listdir(second)) == [".git", ".gitignore", "calc.py", "docs", "kept.txt"]
    assert ((second / "calc.py").read_text(), (second / "docs").is_symlink()) == (CALC, False)
    assert "agent" not in (second / ".git/config").read_text()
    assert (git(second, "status", "--porcelain"), (repo / "docs/a.md").exists()) == ("", True)


def test_an_untouched_file_is_not_written_again(vault, clone):
    before = ((first := clone("first")) / "kept.txt").stat()
    vault.recycle(str(first))
    after = (clone("second") / "kept.txt").stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


@pytest.mark.parametrize("part", ["", ".git"])
def test_a_link_left_in_a_clones_place_is_not_followed(vault, clone, repo, part):
    (repo / "mine.txt").touch()
    first = clone("first")
    shutil.rmtree(first / part)
    (first / part).symlink_to(repo / part)
    before = git(repo, "for-each-ref")
    vault.recycle(str(first))
    assert (clone("second") / "calc.py").read_text() == CALC
    assert (git(repo, "for-each-ref"), git(repo, "status", "--porcelain")) == (before, "?? mine.txt\n")
