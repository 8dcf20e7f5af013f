import os

import pytest

from outrider import testing
from outrider.frontends.cli.commands.demo_pipeline import MODELS
from outrider.pipeline.forge.github.client import GitHub
from outrider.pipeline.forge.http import RetryPolicy
from tests.pipeline.workflow_runner import Runner
from tests.support import CALC, git


@pytest.fixture
def forge():
    """The stand-ins, with calc.py on the default branch. No variable is set: pass `forge.env`."""
    with testing.Forge() as forge:
        forge.commit({"calc.py": CALC})
        forge.add_labels("bug", "enhancement")
        yield forge


@pytest.fixture
def pauses():
    return []


@pytest.fixture
def retry_policy(pauses):
    """Notes each pause in place of taking it."""
    return RetryPolicy(sleep=pauses.append)


@pytest.fixture
def github(forge, retry_policy):
    return GitHub(forge.env, forge.repo, retry_policy)


@pytest.fixture
def checkout(forge, agent, tmp_path, monkeypatch):
    """All that the installed command needs: the stand-ins' variables, and a checkout as the working folder."""
    for name in [name for name in os.environ if name.startswith(("GH_", "GITHUB_", "LINEAR_", "SHORTCUT_"))]:
        monkeypatch.delenv(name)
    for name, value in forge.env.items():
        monkeypatch.setenv(name, value)
    agent.configure(models=MODELS)
    git(tmp_path, "clone", "-q", str(forge.remote), "checkout")
    monkeypatch.chdir(tmp_path / "checkout")
    return tmp_path / "checkout"


@pytest.fixture
def runner(forge, checkout, tmp_path):
    return Runner(forge, tmp_path)
