import pytest

from tests.guard.hook_driver import HookDriver


@pytest.fixture
def desk(home, repo):
    """The guard installed, with no daemon."""
    desk = HookDriver(home, repo)
    yield desk
    desk.let_daemon_wake()
