import pytest

from tests.guard.hook_driver import HookDriver


@pytest.fixture
def driver(home, repo):
    """The guard installed, with no daemon."""
    driver = HookDriver(home, repo)
    yield driver
    driver.let_daemon_wake()
