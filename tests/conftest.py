import os
import shutil
import signal
from pathlib import Path

import psutil
import pytest
from hypothesis import settings

import outrider
from outrider import testing
from outrider.client import daemon_control
from outrider.host.paths import Home
from tests.support import is_alive, make_repo, until

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")

# A suite that is started in the background ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

CAPTURES = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def captures():
    """The folder of real recordings, which is kept beside the project."""
    if not CAPTURES.is_dir():
        pytest.skip("the recordings of Cursor are not in ../shared/data")
    return CAPTURES


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A scratch home, with nothing of the user's own Cursor, git or proxy settings."""
    path = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("CURSOR_", "OUTRIDER_", "XDG_", "GIT_", "DBUS_")) or name.lower().endswith(
            "_proxy"
        ):
            monkeypatch.delenv(name)
    # Each workspace would get a copy of an environment that is active.
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("CI", raising=False)  # With it, the pipeline takes its log for a public one.
    monkeypatch.setenv("HOME", str(path))
    monkeypatch.setenv("OUTRIDER_HOME", str(path / "outrider"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    # A test that forgets its stand-in must not reach the real service.
    monkeypatch.setenv("CURSOR_BACKEND_URL", "http://127.0.0.1:1")
    (path / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n"
        # The end of a cloud run fetches its branch, which must never reach a real forge.
        '[protocol "https"]\nallow = never\n[protocol "ssh"]\nallow = never\n'
    )
    return path


SKIPS_FAIL = bool(os.environ.get("OUTRIDER_TEST_NO_SKIPS"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and SKIPS_FAIL:
        report.outcome = "failed"
        report.longrepr = f"A skip is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _leave_no_process(home):
    """Removing the state folder ends the daemon and every keeper, each of which names it as an argument."""
    yield
    state = home / "outrider"
    if not (state / "daemon").exists():
        return
    ours = [
        each
        for each in psutil.process_iter(["cmdline"])
        if str(state) in " ".join(each.info["cmdline"] or ())
    ]
    daemon_control.stop(Home.find(state))
    log = (state / "daemon.log").read_text() if (state / "daemon.log").exists() else ""
    shutil.rmtree(state, ignore_errors=True)
    until(lambda: not any(is_alive(each.pid) for each in ours))
    assert "Traceback" not in log, log


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """A small repository, which is also the working folder."""
    monkeypatch.chdir(path := make_repo(tmp_path / "calc"))
    return path


@pytest.fixture
def agent(tmp_path, monkeypatch):
    """The stand-in for cursor-agent, on PATH."""
    agent = testing.CursorAgent(tmp_path / "bin")
    monkeypatch.setenv("PATH", agent.env["PATH"])
    return agent


@pytest.fixture
def service(monkeypatch):
    """The stand-in for Cursor's cloud, with its key and address in the environment."""
    with testing.CursorService() as service:
        for name, value in service.env.items():
            monkeypatch.setenv(name, value)
        yield service


@pytest.fixture
def client():
    with outrider.Client() as client:
        yield client


@pytest.fixture
def configure(home):
    """Write the user's config.toml."""

    def write(text):
        (home / "outrider").mkdir(exist_ok=True)
        (home / "outrider" / "config.toml").write_text(text)

    return write
