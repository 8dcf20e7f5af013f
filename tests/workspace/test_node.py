"""Node in a workspace loads the workspace's packages, and shares no file with the user's checkout."""

import json
import os
from pathlib import Path

import pytest

from tests.workspace.projects import PNPM, commit, contents, inodes, node_project, require, run_in, sh, write

SAYS_WORKSPACE = "console.log('workspace')\n"


@pytest.mark.parametrize("installer", ["npm", PNPM], ids=["npm", "pnpm"])
def test_the_tests_of_a_monorepo_run_and_an_install_changes_nothing_of_the_users(repo, prepared, installer):
    node_project(repo, installer)
    before = contents(repo)
    workspace = prepared()
    write(Path(workspace.path), {"packages/lib/index.js": SAYS_WORKSPACE})
    assert run_in(workspace, f"cd packages/app && {installer} --silent test") == "workspace"
    naming_the_user = [
        path
        for path, data in contents(workspace.path).items()
        if str(repo) in str(data) and path.name != ".git"
    ]
    assert naming_the_user == []
    run_in(workspace, f"rm -r node_modules && {installer} install --silent")
    assert contents(repo) == before
    assert inodes(repo) & inodes(workspace.path) == set()


def test_links_in_node_modules_lead_to_the_workspace_or_to_where_they_led(repo, prepared, tmp_path):
    commit(repo, {".gitignore": "node_modules\n", "lib/index.js": "user"})
    write(tmp_path, {"sibling/index.js": "sibling"})
    (repo / "node_modules/deep/node_modules").mkdir(parents=True)
    (repo / "node_modules/deep/node_modules/lib").symlink_to(repo / "lib")
    (repo / "node_modules/around").symlink_to("../../calc/lib")
    (repo / "node_modules/sibling").symlink_to("../../sibling")
    top = Path(prepared().path)
    assert (top / "node_modules/deep/node_modules/lib").resolve() == top / "lib"
    assert (top / "node_modules/around").resolve() == top / "lib"
    assert (top / "node_modules/sibling").resolve() == tmp_path / "sibling"


def test_node_modules_that_git_does_not_ignore_is_no_part_of_the_change(repo, prepared):
    write(repo, {"node_modules/one/index.js": "1", "node_modules/.cache/stale": "1"})
    workspace = prepared()
    assert run_in(workspace, "cat node_modules/one/index.js; git status --porcelain") == "1"
    assert not Path(workspace.path, "node_modules/.cache").exists()


def test_a_committed_node_modules_keeps_its_new_files(repo, prepared):
    commit(repo, {"fixtures/node_modules/old.js": "1"})
    write(repo, {"fixtures/node_modules/new.js": "1"})
    assert run_in(prepared(), "git status --porcelain") == "?? fixtures/node_modules/new.js"


def test_a_program_that_npm_link_put_on_path_is_the_workspaces(repo, prepared, tmp_path, monkeypatch):
    write(repo, {"cli": "#!/bin/sh\necho user\n"})
    (repo / "cli").chmod(0o755)
    (tmp_path / "global").mkdir()
    (tmp_path / "global/mine").symlink_to(repo / "cli")
    monkeypatch.setenv("PATH", f"{tmp_path}/global:{os.environ['PATH']}")
    workspace = prepared()
    write(Path(workspace.path), {"cli": "#!/bin/sh\necho workspace\n"})
    assert run_in(workspace, "mine") == "workspace"
    assert "not found" in run_in(workspace, "rm cli; ! mine 2>&1")


def test_a_package_that_pnpm_copied_from_the_project_follows_the_workspace(repo, prepared):
    require(PNPM)
    manifests = {
        "package.json": {"dependencies": {"@my/lib": "file:./lib"}},
        "lib/package.json": {"name": "@my/lib"},
    }
    write(repo, {name: json.dumps(manifest) for name, manifest in manifests.items()})
    commit(repo, {".gitignore": "node_modules\n", "lib/index.js": "console.log('user')"})
    sh(f"{PNPM} install --silent --offline --config.update-notifier=false", repo)
    workspace = prepared()
    write(Path(workspace.path), {"lib/index.js": SAYS_WORKSPACE})
    workspace.refresh(os.environ)
    assert run_in(workspace, "node -r @my/lib -e ''") == "workspace"


def test_a_package_that_npm_link_put_on_node_path_is_the_workspaces(repo, prepared, tmp_path, monkeypatch):
    require("node")
    write(repo, {"index.js": "console.log('user')"})
    (tmp_path / "global").mkdir()
    (tmp_path / "global/mine").symlink_to(repo)
    monkeypatch.setenv("NODE_PATH", str(tmp_path / "global"))
    workspace = prepared()
    write(Path(workspace.path), {"index.js": SAYS_WORKSPACE})
    assert run_in(workspace, "node -r mine -e ''") == "workspace"
