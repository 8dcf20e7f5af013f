import pytest

from outrider.pipeline.forge.github.client import GitHub
from outrider.pipeline.forge.http import RetryPolicy
from tests.pipeline.workflow_runner import Runner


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
def runner(forge, checkout, tmp_path):
    return Runner(forge, tmp_path)
