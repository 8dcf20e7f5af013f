"""The pipeline's checks under `strict`. The user's proxy is a server on the loopback, which answers for any host."""

import subprocess

import pytest

from outrider.testing import edit
from tests.pipeline.scripts import TIDY, answer, of, pipeline
from tests.sandbox.machine import require_sandbox
from tests.sandbox.servers import UsersProxy, serving
from tests.support import OUTRIDER, cli, cli_json, until

FETCH = "curl -fsS http://packages.test/hello"


@pytest.fixture(autouse=True)
def _strict(checkout, agent, tmp_path, monkeypatch):
    require_sandbox()
    agent.play([edit("new.py", "A = 1\n"), *answer(summary="Done.")], TIDY)
    (tmp_path / "hello").write_text("hello")
    with serving(tmp_path, UsersProxy) as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("OUTRIDER_SANDBOX", "strict")
        yield


def implement(code):
    return of(pipeline("stage", "implement", "Change it", "--check", FETCH, code=code), "implement")


def test_in_ci_a_check_is_refused_a_new_host_at_once_and_the_cure_is_named(monkeypatch):
    monkeypatch.setenv("CI", "true")
    assert 'sandbox_allow.hosts = ["packages.test:80"]' in implement(code=5)["detail"]
    assert cli_json("guard", "holds") == []


def test_a_host_that_is_remembered_for_the_checkout_serves_its_clones(monkeypatch):
    with subprocess.Popen([OUTRIDER, "sandbox", "run", "--", *FETCH.split()], stdin=subprocess.DEVNULL):
        (hold,) = until(lambda: cli_json("guard", "holds"))
        cli("guard", "approve", hold["id"], "--scope", "workspace")
    monkeypatch.setenv("CI", "true")
    assert "sandbox" not in implement(code=0)["detail"]


def test_a_check_that_waits_for_a_host_says_how_to_allow_it(monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    command = [OUTRIDER, "pipeline", "stage", "implement", "Change it", "--check", FETCH]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as running:
        told = next(line for line in running.stderr if "wants to reach packages.test:80" in line)
        cli(*told.partition("with: outrider ")[2].split())
        running.communicate()
    assert running.returncode == 0
