"""A clone that starts from another's files must be as good as a fresh one."""

import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from outrider.host.paths import Home
from outrider.pipeline.settings import PipelineSettings
from outrider.pipeline.trace.bare_repo import BareRepo
from outrider.pipeline.workspace import cache, spare_files
from outrider.pipeline.workspace.clones import Clones
from tests.support import CALC, found_under, git, until


@pytest.fixture
def bare_repo(repo, tmp_path):
    (repo / "docs").mkdir()
    for name in ("docs/a.md", "kept.txt", ".gitignore"):
        (repo / name).write_text("*.log\n")
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "More")
    return BareRepo(str(tmp_path / "vault.git"))


@pytest.fixture
def clones(bare_repo):
    return Clones(Home.find(), bare_repo, cache.Cache(Home.find(), "calc"), PipelineSettings())


@pytest.fixture
def clone(bare_repo, clones, repo, tmp_path):
    def clone(name, **support):
        commit = bare_repo.take(str(repo), "HEAD")
        clones.for_an_agent(str(tmp_path / name), commit, commit, support)
        return tmp_path / name

    return clone


def test_no_edit_or_setting_in_one_clone_reaches_the_next(clones, clone, repo, home):
    first = clone("first", support=b"x")
    before = (first / "calc.py").stat()
    (first / "calc.py").write_text(CALC.replace("+", "-"))
    os.utime(first / "calc.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    (first / "ignored.log").write_text("a secret")
    os.mkfifo(first / "pipe")
    git(first, "init", "-q", "inner")
    git(first, "update-index", "--assume-unchanged", "calc.py")
    git(first, "config", "agent.was", "here")
    shutil.rmtree(first / "docs")
    (first / "docs").symlink_to(repo / "docs")

    clones.recycle(str(first))
    until(lambda: not list(home.glob("outrider/pipeline-cache/rubbish-*")))
    assert found_under(home, "a secret") == []
    second = clone("second")

    assert sorted(os.listdir(second)) == [".git", ".gitignore", "calc.py", "docs", "kept.txt"]
    assert (second / "calc.py").read_text() == CALC
    assert not (second / "docs").is_symlink()
    assert "agent" not in (second / ".git/config").read_text()
    assert git(second, "status", "--porcelain") == ""
    assert (repo / "docs/a.md").exists()


def test_an_untouched_file_is_not_written_again(clones, clone):
    before = ((first := clone("first")) / "kept.txt").stat()
    git(first, "init", "-q", "docs")
    clones.recycle(str(first))
    after = ((second := clone("second")) / "kept.txt").stat()
    assert after.st_ino == before.st_ino
    assert after.st_mtime_ns == before.st_mtime_ns
    assert os.listdir(second / "docs") == ["a.md"]


def test_new_line_endings_reach_files_that_did_not_change(clones, clone, repo):
    clones.recycle(str(clone("first")))
    (repo / ".gitattributes").write_text("*.txt text eol=crlf\n")
    git(repo, "add", ".gitattributes")
    git(repo, "commit", "-qm", "Line endings")
    assert (clone("second") / "kept.txt").read_bytes() == b"*.log\r\n"


@pytest.mark.parametrize("part", ["", ".git"])
def test_a_link_left_in_a_clones_place_is_not_followed(clones, clone, repo, part):
    (repo / "mine.txt").touch()
    first = clone("first")
    shutil.rmtree(first / part)
    (first / part).symlink_to(repo / part)
    before = git(repo, "for-each-ref")
    clones.recycle(str(first))
    assert (clone("second") / "calc.py").read_text() == CALC
    assert git(repo, "for-each-ref") == before
    assert git(repo, "status", "--porcelain") == "?? mine.txt\n"


def test_a_cache_goes_after_a_week(clones, clone, home):
    clones.recycle(str(clone("first")))
    (made,) = home.glob("outrider/pipeline-cache/*/made")
    cache.expire(Home.find())
    assert made.exists()
    os.utime(made, (0, 0))
    cache.expire(Home.find())
    assert not made.parent.exists()


def test_folders_that_were_made_read_only_do_not_stop_the_next_clone(clones, clone, home):
    first = clone("first")
    (first / "modules/inner").mkdir(parents=True)
    (first / "docs/a.md").write_text("edited")
    for name in ("modules", "docs"):
        (first / name).chmod(0o500)
    clones.recycle(str(first))
    assert (clone("second") / "docs/a.md").read_text() == "*.log\n"
    until(lambda: not list(home.glob("outrider/pipeline-cache/rubbish-*")))


@pytest.mark.parametrize("mode", [0o555, 0o777])
@pytest.mark.parametrize("folder", ["", "docs"])
def test_a_folders_changed_permissions_do_not_reach_the_next_clone(clones, clone, folder, mode):
    first = clone("first")
    fresh_mode = (first / folder).stat().st_mode
    (first / folder).chmod(mode)
    clones.recycle(str(first))
    assert (clone("second") / folder).stat().st_mode == fresh_mode


@pytest.fixture
def old_clone(clone, repo):
    """A clone with two packages, whose folders all count as long settled."""
    for name in ("one/tests/first.py", "two/tests/second.py"):
        (repo / name).parent.mkdir(parents=True)
        (repo / name).write_text(name)
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Packages")
    made = clone("first")
    later = time.time() + 10
    os.utime(spare_files.signatures_of(str(made)), (later, later))
    return made


def test_a_new_file_deep_in_a_settled_clone_does_not_reach_the_next(clones, clone, old_clone):
    (old_clone / "two/tests/conftest.py").write_text("left behind")
    clones.recycle(str(old_clone))
    assert os.listdir(clone("second") / "two/tests") == ["second.py"]


def test_a_folder_moved_into_anothers_place_brings_no_file_to_the_next(clones, clone, old_clone):
    shutil.rmtree(old_clone / "two")
    (old_clone / "one").rename(old_clone / "two")
    clones.recycle(str(old_clone))
    second = clone("second")
    assert os.listdir(second / "one/tests") == ["first.py"]
    assert os.listdir(second / "two/tests") == ["second.py"]


def test_a_spare_that_was_ordered_serves_the_next_clone(clones, clone, bare_repo, repo, tmp_path):
    commit = bare_repo.take(str(repo), "HEAD")
    with ThreadPoolExecutor() as background:
        clones.order_spare(background, str(tmp_path / "spare"), commit)
    (spare,) = Path(Home.find().state).glob("pipeline-cache/*/spare-*/files/kept.txt")
    written = spare.stat()
    assert (clone("next") / "kept.txt").stat().st_mtime_ns == written.st_mtime_ns


def test_an_edit_in_the_second_of_an_earlier_checkout_does_not_reach_the_next_clone(clones, clone):
    for _ in range(2):  # At least once, all of this happens within a second.
        clones.recycle(str(clone("first")))
        edited = clone("second") / "docs/a.md"
        before = edited.stat()
        edited.write_text("*.txt\n")
        os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
        clones.recycle(str(edited.parents[1]))
        assert (clone("third") / "docs/a.md").read_text() == "*.log\n"


def test_a_clone_does_not_wait_for_an_ordered_spare_when_there_is_another(clones, clone, repo, tmp_path):
    first = clone("first")
    may_start = threading.Event()
    with ThreadPoolExecutor(max_workers=1) as background:
        busy = background.submit(may_start.wait, 60)
        clones.order_spare(background, str(tmp_path / "spare"), git(repo, "rev-parse", "HEAD").strip())
        clones.recycle(str(first))
        assert (clone("second") / "calc.py").read_text() == CALC
        may_start.set()
    assert busy.result(), "The clone waited."
    assert sorted(os.listdir(clone("third"))) == [".git", ".gitignore", "calc.py", "docs", "kept.txt"]
