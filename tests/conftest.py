"""The fixtures that every test may use, and the checks that follow every test."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

import outrider
from outrider import testing
from outrider.client import daemon_control
from outrider.frontends.cli.commands.demo_pipeline import MODELS
from outrider.host.paths import Home
from tests.leftover_processes import no_leftovers
from tests.quick import is_quick
from tests.support import CALC, git, make_repo

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")

# A suite that is started in the background ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

CAPTURES = Path(__file__).resolve().parents[2] / "shared" / "data"
RELEASE = "2e9960f"  # Version 0.2.0.
SKIPS_FAIL = bool(os.environ.get("OUTRIDER_TEST_NO_SKIPS"))
USER_SETTINGS = ("CURSOR_", "OUTRIDER_", "XDG_", "GIT_", "DBUS_")  # The prefixes of their variables.


@pytest.fixture(scope="session")
def captures():
    """The folder of real recordings, which is kept beside the project."""
    if not CAPTURES.is_dir():
        pytest.skip("the recordings of Cursor are not in ../shared/data")
    return CAPTURES


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The folder with the source of version 0.2.0."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(
        ["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[1], capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"this clone lacks the commit {RELEASE}")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder / "src"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A scratch home, with nothing of the user's own Cursor, git or proxy settings."""
    path = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(USER_SETTINGS) or name.lower().endswith("_proxy"):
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


@pytest.hookimpl(tryfirst=True)  # Before `-m` reads the marks.
def pytest_collection_modifyitems(items):
    for test in filter(is_quick, items):
        test.add_marker("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and SKIPS_FAIL:
        report.outcome = "failed"
        report.longrepr = f"A skip is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _shared_fixtures_leave_no_process():
    with no_leftovers():
        yield


@pytest.fixture(autouse=True)
def _test_leaves_no_process(home):
    """End the test's daemon and runs, then fail the test if any other process of its own is left."""
    state = home / "outrider"

    def remove_state():
        # This ends the daemon and every run. A hook that was under way may make the folder and a daemon again.
        if (state / "daemon").exists():
            shutil.rmtree(state, ignore_errors=True)

    with no_leftovers(clean_up=remove_state):
        yield
        log = _stop_daemon(state)
    assert "Traceback" not in log, log


def _stop_daemon(state):
    """Stop the daemon, if the test had one, and return its log."""
    if not (state / "daemon").exists():
        return ""
    daemon_control.stop(Home.find(state))
    log = state / "daemon.log"
    return log.read_text() if log.exists() else ""


@pytest.fixture
def no_sandbox(home, monkeypatch):
    """For a test whose commands use its files outside the repository, or tell it their process ids."""
    monkeypatch.setenv("OUTRIDER_SANDBOX", "off")


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """A small repository, which is also the working folder."""
    path = make_repo(tmp_path / "calc")
    monkeypatch.chdir(path)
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
def forge():
    """The stand-in forge, with calc.py on the default branch. It sets no variable: pass `forge.env`."""
    with testing.Forge() as forge:
        forge.commit({"calc.py": CALC})
        forge.add_labels("bug", "enhancement")
        yield forge


@pytest.fixture
def checkout(forge, agent, tmp_path, monkeypatch):
    """All that `outrider pipeline` needs: the stand-ins' variables, and a checkout as the working folder."""
    for name in [name for name in os.environ if name.startswith(("GH_", "GITHUB_", "LINEAR_", "SHORTCUT_"))]:
        monkeypatch.delenv(name)
    for name, value in forge.env.items():
        monkeypatch.setenv(name, value)
    agent.configure(models=MODELS)
    git(tmp_path, "clone", "-q", str(forge.remote), "checkout")
    monkeypatch.chdir(tmp_path / "checkout")
    return tmp_path / "checkout"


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
