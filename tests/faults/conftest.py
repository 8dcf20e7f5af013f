import os
from collections import Counter
from pathlib import Path

import pytest

import outrider
from tests.runtime_fixtures import RIGS

pytest.register_assert_rewrite("tests.faults.harness", "tests.faults.scripts")


@pytest.fixture(params=RIGS)
def any_rig(request):
    return RIGS[request.param](request)


@pytest.fixture(params=["cli", "cloud"])
def rig(request):
    """One runtime for each way of being re-attached."""
    return RIGS[request.param](request)


@pytest.fixture
def cli_rig(request):
    return RIGS["cli"](request)


@pytest.fixture
def cloud_rig(request):
    return RIGS["cloud"](request)


@pytest.fixture
def gate(tmp_path):
    """A file that a script waits for."""
    return tmp_path / "gate"


@pytest.fixture
def shim(tmp_path, monkeypatch):
    """Give the daemon code to load at its start. Returns the folder of that code."""

    def install(code):
        folder = tmp_path / "shim"
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(code)
        # The daemon keeps PYTHONPATH only where that leads to the package itself.
        monkeypatch.setenv("PYTHONPATH", f"{folder}{os.pathsep}{Path(outrider.__file__).parents[1]}")
        return folder

    return install


def pytest_terminal_summary(terminalreporter):
    """Add up what the random driver says that it did."""
    tally = Counter()
    for report in terminalreporter.stats.get("passed", ()):
        tally.update(dict(report.user_properties).get("faults", {}))
    for name, count in sorted(tally.items()):
        terminalreporter.write_line(f"{count:6} {name}")
