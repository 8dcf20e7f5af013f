"""A workspace's files: the user's edits, links, submodules and filters; its ports; and a clone as one."""

import json
import os
import shutil
from pathlib import Path

import pytest

from outrider.host.git import worktrees
from outrider.host.paths import Home
from outrider.host.workspace import Workspace, folder_copy, submodules
from tests.support import OUTRIDER, git, make_repo
from tests.workspace.projects import commit, inodes, require, run_in, sh, write


def clone_of(repo, home):
    """A workspace that is a plain clone, checked out with no filter."""
    path = home / "outrider/clones/1"
    sh(f"GIT_CONFIG_GLOBAL=/dev/null git clone -q {repo} {path}", repo)
    workspace = Workspace(Home.find(), str(repo), str(path))
    assert workspace.prepare(os.environ) == []
    return workspace


def test_uncommitted_edits_come_byte_for_byte(repo, prepared):
    commit(repo, {"gone": "1", "folder/file": "1", "hidden": "1", ".gitignore": "forced\n"})
    git(repo, "config", "core.autocrlf", "input")
    git(repo, "update-index", "--assume-unchanged", "hidden")
    (repo / "gone").unlink()
    shutil.rmtree(repo / "folder")
    edits = {"calc.py": "a\r\n", "new/file": "b\r\n", "folder": "now a file", "hidden": "2", "forced": "3"}
    write(repo, edits)
    git(repo, "add", "--force", "forced")
    top = Path(prepared().path)
    assert {name: (top / name).read_bytes().decode() for name in edits} == edits
    assert not (top / "gone").exists()
    assert git(top, "ls-files", "forced") == "forced\n"


def test_a_tracked_link_into_the_checkout_leads_to_the_workspace_and_is_no_change(repo, prepared):
    (repo / "absolute").symlink_to(repo / "calc.py")
    (repo / "elsewhere").symlink_to("/etc/hosts")
    commit(repo, {})
    top = Path(prepared().path)
    assert (top / "absolute").resolve() == top / "calc.py"
    assert os.readlink(top / "elsewhere") == "/etc/hosts"
    assert git(top, "status", "--porcelain") == ""


def test_a_chosen_link_to_an_ignored_file_becomes_a_copy(repo, prepared):
    write(repo, {".gitignore": ".env*\n", ".env.local": "KEY=1\n"})
    (repo / ".env").symlink_to(repo / ".env.local")
    copy = Path(prepared(copied=[".env"]).path, ".env")
    assert not copy.is_symlink()
    assert copy.read_text() == "KEY=1\n"


@pytest.fixture
def nested(repo, tmp_path):
    """`repo` has the submodule `outer`, which has `inner`. The repositories that they came from are gone."""
    inner, outer = make_repo(tmp_path / "inner"), make_repo(tmp_path / "outer")
    allowed = ("-c", "protocol.file.allow=always", "submodule")
    for parent, child in ((outer, inner), (repo, outer)):
        git(parent, *allowed, "add", "-q", str(child), child.name)
        commit(parent, {})
    git(repo, *allowed, "update", "-q", "--init", "--recursive")
    shutil.rmtree(inner)
    shutil.rmtree(outer)


@pytest.mark.usefixtures("nested")
def test_submodules_come_as_they_stand_with_no_network(repo, prepared):
    write(repo, {"outer/inner/calc.py": "edited"})
    workspace = prepared()
    assert Path(workspace.path, "outer/inner/calc.py").read_text() == "edited"
    assert inodes(repo) & inodes(workspace.path) == set()


@pytest.mark.usefixtures("nested")
def test_chosen_files_come_from_submodules_too(repo, prepared):
    for folder in (repo, repo / "outer"):
        write(folder, {".gitignore": "z.env\n", "z.env": "1"})
    assert run_in(prepared(copied=["**/z.env"]), "cat z.env outer/z.env") == "11"


@pytest.mark.usefixtures("nested")
def test_a_clone_gets_the_commits_that_it_records(repo, home):
    commit(repo / "outer", {"calc.py": "later"})
    workspace = clone_of(repo, home)
    assert run_in(workspace, "git status --porcelain; ls outer/inner") == "calc.py"
    assert workspace.install_commands() == []


@pytest.mark.usefixtures("nested")
def test_a_commit_that_the_user_lacks_is_left_to_be_fetched(repo, home):
    git(repo, "update-index", "--cacheinfo", f"160000,{'1' * 40},outer")
    git(repo, "commit", "-qm", "Move on")
    assert clone_of(repo, home).install_commands() == [submodules.FETCH]


@pytest.fixture(params=["git-crypt", "lfs"])
def filtered(request, repo):
    name = request.param
    require("git-lfs" if name == "lfs" else name)
    sh("git lfs install --local" if name == "lfs" else "git-crypt init", repo)
    commit(repo, {".gitattributes": f"data filter={name} diff={name}\n", "data": "plain\n"})


@pytest.mark.usefixtures("filtered")
def test_filtered_files_are_ready_in_a_worktree(prepared):
    assert run_in(prepared(), "touch data; git status --porcelain; cat data") == "plain"


@pytest.mark.usefixtures("filtered")
def test_filtered_files_are_ready_in_a_clone(repo, home):
    assert run_in(clone_of(repo, home), "touch data; git status --porcelain; cat data") == "plain"


@pytest.mark.parametrize(
    ("lockfile", "installed", "command"),
    [
        ("web/package-lock.json", "web/node_modules/one", "cd ./web && npm ci"),
        ("pnpm-lock.yaml", "node_modules/one", "pnpm install --frozen-lockfile"),
        ("uv.lock", ".venv/pyvenv.cfg", "uv sync --frozen"),
        ("requirements.txt", ".venv/pyvenv.cfg", "uv pip install"),
    ],
)
def test_a_lockfile_that_differs_from_the_users_is_installed(
    repo, home, prepared, lockfile, installed, command
):
    commit(repo, {lockfile: "theirs\n", ".gitignore": "node_modules\n.venv\n"})
    write(repo, {lockfile: "mine\n", installed: ""})
    [install] = clone_of(repo, home).install_commands()
    assert install.startswith(command)
    assert prepared().install_commands() == []


def test_an_interrupted_preparation_is_completed(repo, monkeypatch):
    write(repo, {".gitignore": "node_modules\n", "node_modules/a/1": "", "node_modules/b/2": ""})
    path = worktrees.with_uncommitted_edits(str(repo), os.path.join(Home.find().worktrees, "1"))
    workspace = Workspace(Home.find(), str(repo), path)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(folder_copy.shutil, "move", interrupt)
        with pytest.raises(KeyboardInterrupt):
            workspace.prepare(os.environ)
    assert not Path(path, "node_modules").exists()
    workspace.refresh(os.environ)
    assert sorted(os.listdir(f"{path}/node_modules")) == ["a", "b"]


def test_each_workspace_has_its_own_ports_until_it_is_discarded(prepared):
    first, second = prepared(name="1"), prepared(name="2")
    ports = [int(run_in(each, "echo $OUTRIDER_PORT")) for each in (first, second)]
    assert abs(ports[0] - ports[1]) >= 10
    first.discard()
    prepared(name="3")
    claims = [path for path in Path(Home.find().state, "ports").iterdir() if path.is_symlink()]
    assert len(claims) == 2


def test_a_workspace_is_found_by_its_path_only_in_the_state_folder(repo, prepared, tmp_path):
    workspace = prepared()
    assert Workspace.at(Home.find(), workspace.path).origin == str(repo)
    assert Workspace.at(Home.find(), str(repo)) is None
    assert Workspace.at(Home.find(tmp_path / "other"), workspace.path) is None


def test_for_an_ordinary_user_what_cannot_be_read_is_left_out_with_a_note(repo, agent):
    commit(repo, {".gitignore": "node_modules\n", "web/index.js": ""})
    write(repo, {"node_modules/locked/file": "", "web/node_modules/frozen/file": ""})
    (repo / "node_modules/locked/file").chmod(0)
    (repo / "web/node_modules/frozen").chmod(0o555)
    # Without its capabilities, root is bound by permissions as anyone is.
    outrider = OUTRIDER
    if os.geteuid() == 0:
        require("setpriv")
        outrider = f"setpriv --bounding-set=-all --inh-caps=-all {OUTRIDER}"
    result = json.loads(sh(f"{outrider} run Go --worktree --json", repo))
    assert "node_modules was left out" in "\n".join(result["notes"])
    assert Path(result["worktree"], "web/node_modules/frozen/file").exists()
    sh(f"{outrider} rm Go", repo)
    assert not Path(result["worktree"]).parent.exists()
