import pytest

from tests.frontends.tool_callers import Tools


@pytest.fixture
def tools(repo, agent):
    return Tools(repo)
