import ctypes
import json
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from outrider.core.diff.unified import FileChange
from outrider.core.errors import RepositoryError
from outrider.host.git import tree_scan
from outrider.host.git.command import Git
from outrider.host.snapshots.session_snapshots import Snapshots

MODULE = Snapshots.__module__
SEED = "mkdir d; echo a >a; echo b >d/b; echo c >d/c; printf '.env\\nbuild/\\n' >.gitignore"
COMMIT = "git add -A; git commit -qm work"
CONFLICT = (
    f"git switch -qc x; echo x >a; {COMMIT}; git switch -q main; echo y >a; {COMMIT}; git merge x || true"
)
SUBMODULE = f"git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib lib; {COMMIT}"
RACY = "git config core.trustctime false; touch -t 202001010000 a; git add a; touch -r a .git/index"
CRLF = f"printf 'a\\r\\n' >a; {COMMIT}; git config core.autocrlf true"
UNASSUME = "git update-index --no-assume-unchanged a"
SECRETS = "echo secret >.env; mkdir build; echo o >build/o"


def sh(folder, script):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def contents(folder, *, without=".git"):
    return {
        path.relative_to(folder): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), path.stat().st_mode & stat.S_IXUSR)
        for path in folder.rglob("*")
        if (path.is_symlink() or path.is_file()) and without not in path.parts
    }


def summary(snapshots, before, after):
    """The changes in short, once the patch is seen to hold the same files."""
    changes = snapshots.changes(before, after)
    patch = snapshots.patch(before, after)
    headings = {line for line in patch.split(b"\n") if line.startswith(b"diff --git ")}
    assert headings == {f"diff --git a/{change.path} b/{change.path}".encode() for change in changes}
    return ", ".join(f"{change.status} {change.path}" for change in changes)


@pytest.fixture
def repo(tmp_path):
    path = tmp_path / 'my: "repo"'
    path.mkdir()
    sh(path, f"git init -q; {SEED}; {COMMIT}")
    return path


@pytest.fixture
def snapshots(repo, tmp_path):
    return Snapshots(str(repo), str(tmp_path / "state" / "ours"))


CASES = {
    "nothing": ("echo mine >a; echo mine >u; git add u", "touch a d/b", ""),
    "shell": ("echo mine >a", "mkdir -p n/e; echo w >n/e/w; rm d/b; echo >>d/c", "D d/b, M d/c, A n/e/w"),
    "commit": ("echo mine >u", f"git mv a z; {COMMIT}", "D a, A z"),
    "user's work lost": ("echo mine >a; echo mine >u", "git stash -qu", "M a, D u"),
    "mode": ("", "chmod +x a", "M a"),
    "file to link": ("", "rm a; ln -s nowhere a", "M a"),
    "file to folder": ("", "rm a; mkdir a; echo x >a/x", "D a, A a/x"),
    "folder to file": ("", "rm -r d; echo x >d", "A d, D d/b, D d/c"),
    "folder to link": ("", "mv d e; ln -s e d", "A d, D d/b, D d/c, A e/b, A e/c"),
    "file to pipe": ("", "rm a; mkfifo a p", "D a"),
    "like an option": (f"echo >./--add; {COMMIT}", "rm ./--add; echo >':(x)*'", "D --add, A :(x)*"),
    "same size, same second": (RACY, "echo z >a; touch -t 202001010000 a", "M a"),
    "assume-unchanged": ("git update-index --assume-unchanged a d/b; echo mine >d/b", "echo z >a", "M a"),
    "ignoreStat": ("git config core.ignoreStat true; echo mine >a; git add a", "echo z >a", "M a"),
    "skip-worktree": ("git update-index --skip-worktree a d/b", "echo z >a; rm d/b", "M a, D d/b"),
    "both flags": ("for f in skip-worktree assume-unchanged; do git update-index --$f a; done", ">a", "M a"),
    "sparse": ("git sparse-checkout set --sparse-index e", "mkdir d; echo z >d/b; >d/n", "M d/b, A d/n"),
    "made sparse": ("", "git sparse-checkout set e", ""),
    "split index": ("git config core.splitIndex true; git update-index --split-index", ">a; >n", "M a, A n"),
    "untracked cache": ("git config feature.manyFiles true; git status -s", ">d/n", "A d/n"),
    "hidden untracked": ("git config status.showUntrackedFiles no", ">n", "A n"),
    "conflict": (CONFLICT, "echo settled >a", "M a"),
    "conflict left": (CONFLICT, ">n", "A n"),
    "intent to add": ("echo i >i; >j; git add -N i j", "echo more >>i; rm j", "M i, D j"),
    "no commit": ("rm -rf .git; git init -q", "echo z >a", "M a"),
    "empty": ("rm -rf .git .gitignore a d; git init -q", ">n", "A n"),
    "sha256": (f"rm -rf .git; git init -q --object-format=sha256; {COMMIT}", "rm a; >n", "D a, A n"),
    "safecrlf": ("git config core.autocrlf true; git config core.safecrlf true", "echo z >a", "M a"),
    "index lock": (">.git/index.lock", "echo z >a", "M a"),
    "tracked but ignored": (f"{SECRETS}; git add -f build/o", "echo z >build/o; >build/p", "M build/o"),
    "unignored": (SECRETS, ">.gitignore; >build/new; >n", "M .gitignore, A n"),
    "ignored but committed": (SECRETS, f">.gitignore; rm a; ln -s d a; {COMMIT}", "M .gitignore, M a"),
    "newly ignored": ("echo u >u; echo v >v", "printf 'u\\nv' >.gitignore; >v", "M .gitignore, M v"),
    "untracked": ("", "git rm -qr --cached d; echo d/ >.gitignore; rm d/c", "M .gitignore, D d/c"),
    "staged": ("echo s >s; git add s; git rm -q a", "echo t >s; echo a >a", "A a, M s"),
    "staged folder to file": ("", "git rm -qr d; echo x >d; git add d", "A d, D d/b, D d/c"),
    "all gone": ("", "rm -r a d .gitignore", "D .gitignore, D a, D d/b, D d/c"),
    "no file modes": ("git config core.fileMode false", "chmod +x a d/b; echo z >d/b", "M d/b"),
    "CRLF in the index": (f"{CRLF}; git update-index --assume-unchanged a", f"{UNASSUME}; touch a", ""),
    "submodule unstaged": (SUBMODULE, "git rm -q --cached lib; >z", "A z"),
    "nested": ("git init -q n; >n/x", ">n/y; git init -q m; >z", "A z"),
    "became nested": ("mkdir n; >n/x", "git init -q n", ""),
    "no longer nested": ("git init -q n; >n/x", "rm -rf n/.git", ""),
    "submodule": (SUBMODULE, f"(cd lib; >a; {COMMIT}); >z; {COMMIT}", "A z"),
}


@pytest.mark.parametrize(("earlier", "agent", "expected"), CASES.values(), ids=CASES)
def test_the_net_change_is_the_agents_and_outlives_the_repository(repo, snapshots, earlier, agent, expected):
    def take(since=None):
        theirs = contents(repo, without=None)
        token = snapshots.take(since)
        assert contents(repo, without=None) == theirs
        return token

    sh(repo, earlier)
    before = take()
    sh(repo, agent)
    after = take(before)
    assert summary(snapshots, before, after) == expected
    shutil.rmtree(repo)
    assert summary(snapshots, before, after) == expected


@pytest.mark.parametrize("max_edits", [0, 1000])
@pytest.mark.parametrize("under", ["", "d/"])
@pytest.mark.parametrize("start", ["", "rm -rf .git; git init -q"], ids=["committed", "no commit"])
def test_the_tree_is_the_one_that_git_add_makes(repo, tmp_path, monkeypatch, max_edits, under, start):
    monkeypatch.setattr(tree_scan, "_MAX_FAST_IMPORT_EDITS", max_edits)
    sh(repo, start)
    sh(repo, "echo z >a; rm d/b; mkdir d/b; >d/b/x; echo s >d/s; git add d/s; chmod +x d/c; ln -s c d/l")
    (repo / "d" / 'é "\\\n').write_text("odd\n")
    refs = Git(str(repo)).run("for-each-ref")
    tree = tree_scan.TreeScan(str(repo), str(tmp_path / "ours"), under=under).tree()
    plain = Git(str(repo / under), variables={"GIT_INDEX_FILE": str(tmp_path / "plain")})
    plain.run("add", "-A", ".")
    assert tree == plain.ask("write-tree")
    assert plain.run("for-each-ref") == refs


def test_a_staged_file_whose_object_is_absent_as_in_a_partial_clone(repo, snapshots):
    sh(repo, "git sparse-checkout set e")
    sh(
        repo,
        f"git update-index --add --cacheinfo 100644,{'1' * 40},d/far; git update-index --skip-worktree d/far",
    )
    theirs = contents(repo, without=None)
    before = snapshots.take()
    assert contents(repo, without=None) == theirs
    sh(repo, "echo z >a")
    assert summary(snapshots, before, snapshots.take(before)) == "M a"


def test_the_patch_applies_whatever_the_settings(repo, snapshots, tmp_path, monkeypatch):
    sh(repo, f"mkdir many; for n in $(seq 150); do echo $n >many/$n; done; {COMMIT}")
    shutil.copytree(repo, tmp_path / "copy")
    for setting in ("diff.noprefix true", "diff.external false", "color.ui always", "diff.x.textconv false"):
        sh(repo, f"git config --global {setting}")
    sh(repo, "echo '* diff=x -diff' >.git/info/attributes; git config --global diff.orderFile /absent")
    monkeypatch.setenv("GIT_DIFF_OPTS", "-u0")
    before = snapshots.take()
    sh(repo, r"printf '\0\1\0\0' >bin; printf 'a\r\nz' >a; chmod +x d/b; rm -r d/c many; ln -s ../a d/c")
    (repo / 'é "\t\n').write_text("odd\n")
    after = snapshots.take(before)
    changes = snapshots.changes(before, after)
    assert changes[:2] == [FileChange("a", "M", 2, 1), FileChange("bin", "A", None, None)]
    assert changes[-1] == FileChange('é "\t\n', "A", 1, 0)
    subprocess.run(["git", "apply"], cwd=tmp_path / "copy", input=snapshots.patch(before, after), check=True)
    assert contents(tmp_path / "copy") == contents(repo)


def test_a_name_that_is_not_utf8_is_safe_for_json(repo, snapshots):
    before = snapshots.take()
    try:
        (repo / os.fsdecode(b"caf\xe9")).touch()
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    assert [change.path for change in snapshots.changes(before, snapshots.take(before))] == ["caf\\xe9"]


def test_a_whole_session_is_not_fooled_by_an_earlier_runs_gitignore(repo, snapshots):
    sh(repo, f"{SECRETS}; echo u >u")
    first = snapshots.take()
    sh(repo, "echo u >.gitignore")
    snapshots.take(first)
    second = snapshots.take()
    sh(repo, r"printf '\0' >bin; echo z >a")
    last = snapshots.take(second)
    assert summary(snapshots, first, last) == "M .gitignore, M a, A bin"
    subprocess.run(["git", "apply", "-R"], cwd=repo, input=snapshots.patch(first, last), check=True)
    assert summary(snapshots, first, snapshots.take()) == ""


def test_nested_repositories_are_named(repo, snapshots):
    sh(repo, f"{SUBMODULE}; git init -q d/new; git init -q build/ignored")
    assert snapshots.load(snapshots.take()).nested == {b"d/new/", b"lib/"}


def test_a_linked_worktree_with_our_folder_inside(repo, tmp_path):
    sh(repo, "git worktree add -q ../linked; echo other >a; git add a")
    snapshots = Snapshots(str(tmp_path / "linked"), str(tmp_path / "linked" / "ours"))
    before = snapshots.take()
    sh(tmp_path / "linked", f"echo z >>a; {COMMIT}")
    assert snapshots.changes(before, snapshots.take(before)) == [FileChange("a", "M", 1, 0)]
    assert stat.S_IMODE((tmp_path / "linked" / "ours").stat().st_mode) == 0o700


def test_no_hook_runs(repo, snapshots, tmp_path):
    hook = tmp_path / "post-index-change"
    hook.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    hook.chmod(0o755)
    sh(repo, f"git config core.hooksPath {tmp_path}; git config core.fsmonitor {hook}; >a")
    snapshots.take()
    assert not (tmp_path / "ran").exists()


def test_a_file_that_vanishes_while_git_reads_is_left_out(repo, snapshots):
    before = snapshots.take()
    sh(repo, "echo '? filter=x' >.git/info/attributes; git config filter.x.clean 'rm -f n; cat'; echo >m; >n")
    assert summary(snapshots, before, snapshots.take(before)) == "A m"


def test_unreadable_files_are_left_out(repo, snapshots, tmp_path):
    def without_roots_powers():
        if os.geteuid() == 0 and sys.platform == "linux":
            for capability in (1, 2):  # CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH
                ctypes.CDLL(None).prctl(24, capability, 0, 0, 0)  # PR_CAPBSET_DROP

    sh(repo, "echo mine >a; echo u >u; mkdir p; >p/x")
    before = snapshots.take()
    sh(repo, ">n; echo z >a; echo z >u; chmod 0 a u p")
    code = f"import sys, {MODULE} as s; print(s.Snapshots(*sys.argv[1:3]).take(sys.argv[3]))"
    command = [sys.executable, "-c", code, repo, tmp_path / "state" / "ours", before]
    after = subprocess.check_output(command, preexec_fn=without_roots_powers, text=True).strip()
    sh(repo, "chmod 700 a u p")
    assert summary(snapshots, before, after) == "A n"
    assert summary(snapshots, after, snapshots.take(after)) == ""


def test_many_callers_at_once(repo, snapshots):
    sh(repo, "echo mine >u")
    with ThreadPoolExecutor(6) as pool:
        starts = list(pool.map(snapshots.take, [None] * 6))
        sh(repo, "echo z >a")
        ends = list(pool.map(snapshots.take, starts))
    assert {summary(snapshots, *pair) for pair in zip(starts, ends, strict=True)} == {"M a"}


def test_a_killed_snapshot_is_cleared_up(repo, snapshots, tmp_path):
    before = snapshots.take()
    sh(repo, "echo 'n filter=x' >.git/info/attributes; git config filter.x.clean 'kill -9 $TAKER $PPID'; >n")
    code = (
        f"import os, sys, {MODULE} as s\n"
        "os.environ['TAKER'] = str(os.getpid()); s.Snapshots(*sys.argv[1:]).take()"
    )
    assert subprocess.run([sys.executable, "-c", code, repo, tmp_path / "state" / "ours"]).returncode == -9
    assert os.listdir(tmp_path / "state" / "ours" / "scratch")
    sh(repo, "git config --unset filter.x.clean")
    assert summary(snapshots, before, snapshots.take(before)) == "A n"
    assert not os.listdir(tmp_path / "state" / "ours" / "scratch")


def test_failures_name_their_cause(repo, snapshots, tmp_path):
    before = snapshots.take()
    sh(repo, ">a")
    after = snapshots.take(before)
    with pytest.raises(RepositoryError, match="snapshot nothing is missing"):
        snapshots.changes(before, "nothing")
    with pytest.raises(RepositoryError, match="not the top"):
        Snapshots(str(repo / "d"), str(tmp_path / "other")).take()
    with pytest.raises(RepositoryError, match="cannot be saved"):
        Snapshots(str(repo), str(repo / "a")).take()
    shutil.rmtree(repo / ".git")
    shutil.rmtree(f"{snapshots.store.folder}/pinned")
    with pytest.raises(RepositoryError, match="cannot be compared"):
        snapshots.patch(before, after)
    with pytest.raises(RepositoryError, match="not a git repository"):
        snapshots.take()


def test_the_import_is_light():
    code = f"import sys; old = set(sys.modules); import {MODULE}; new = set(sys.modules) - old"
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import json; print(json.dumps([*new]))"]
    )
    assert not {"dataclasses", "pathlib", "asyncio", "msgspec"} & set(json.loads(loaded))
