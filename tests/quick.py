"""The rule by which `make quick` chooses its tests. A test can also join by `@pytest.mark.quick`."""

from pathlib import Path

QUICK_FOLDERS = {"core", "guard", "host", "pipeline", "runtimes", "sessions", "suite"}
# Each of these brings a daemon, a stand-in's process or the installed hook.
SLOW_FIXTURES = {"agent", "client", "driver", "forge", "service"}


def is_quick(test):
    folder = test.path.relative_to(Path(__file__).parent).parts[0]
    return folder in QUICK_FOLDERS and SLOW_FIXTURES.isdisjoint(test.fixturenames)
