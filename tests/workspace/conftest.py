import os
import shutil

import pytest

from outrider.host.git import worktrees
from outrider.host.paths import Home
from outrider.host.workspace import Workspace
from tests.workspace.projects import SYSTEM_PATH


@pytest.fixture(autouse=True)
def _plain_shell(monkeypatch):
    """No environment is active, and the only Python on PATH is the system's."""
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "CONDA_", "PYTHON", "npm_", "NPM_")) or name == "VIRTUAL_ENV":
            monkeypatch.delenv(name)
    node = os.path.dirname(shutil.which("node") or "/usr/bin/node")
    monkeypatch.setenv("PATH", f"{SYSTEM_PATH}:{node}")


@pytest.fixture
def prepared(repo):
    """Makes a workspace of `repo` as it stands. Its folder has a space in its name, as on macOS."""

    def prepare(copied=(), commands=(), name="work space"):
        home = Home.find()
        path = worktrees.with_uncommitted_edits(str(repo), os.path.join(home.worktrees, name))
        workspace = Workspace(home, str(repo), path)
        assert workspace.prepare(os.environ, copied, commands=commands, as_it_stands=True) == []
        return workspace

    return prepare
