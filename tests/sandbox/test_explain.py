"""Whether the sandbox is blamed for a failure, and the line that cures it."""

import os
import re

import pytest

from outrider.host.paths import Home
from outrider.host.sandbox import explain
from outrider.host.sandbox.build import policy_for
from tests.sandbox.machine import inside, require_sandbox, write


@pytest.fixture
def build(repo, tmp_path):
    require_sandbox()
    return lambda **options: policy_for(
        Home.find(), "files", str(repo), os.environ, folder=str(tmp_path / "own"), **options
    )


@pytest.mark.parametrize(
    "code", ["cat '{home}/my data/table.csv'", "touch {home}/.cargo/bin/made", "cat ../other/notes.txt"]
)
def test_the_line_that_is_printed_cures_the_failure(code, home, repo, tmp_path, configure):
    write(home / "my data/table.csv", "rows")
    write(home / ".cargo/bin/tool", "")
    write(tmp_path / "other/notes.txt", "text")
    failed = inside(code.format(home=home), exit_code=1)
    configure(re.search(r"sandbox_allow\..*", failed.stderr)[0])
    inside(code.format(home=home))


@pytest.mark.parametrize(
    ("output", "setting"),
    [
        ("git@example.com: Permission denied (publickey).", 'sandbox_allow.sockets = ["$SSH_AUTH_SOCK"]'),
        ("Cannot connect to the Docker daemon. Is it running?", 'sandbox_allow.sockets = ["~/docker.sock"]'),
        (
            "To get started with GitHub CLI, please run:  gh auth login",
            'sandbox_allow.read = ["~/.config/gh"]',
        ),
        ("npm error code E401", 'sandbox_allow.read = ["~/.npmrc"]'),
        ("AssertionError: assert 1 == 2", None),
        ("FileNotFoundError: [Errno 2] No such file or directory: '{home}/never-there'", None),
        ("FileNotFoundError: [Errno 2] No such file or directory: '{repo}/calc.py'", None),
        ("/bin/sh: 1: no-such-program: not found", None),
        ("GET / 404 Not Found", None),
        ("No such file or directory: '{home}/.npmrc.bak' in {home}", None),
        ("cannot open {home}/outrider/sandbox/probe.json", None),
    ],
)
def test_it_is_blamed_only_for_what_the_user_has(output, setting, home, repo, build):
    for name in ("agent.sock", "docker.sock", ".config/gh/hosts.yml"):
        write(home / name, "")
    write(home / ".npmrc", "_authToken=planted")
    env = {"SSH_AUTH_SOCK": str(home / "agent.sock"), "DOCKER_HOST": f"unix://{home}/docker.sock"}
    blocked = explain.likely_cause(build(), output.format(home=home, repo=repo), env)
    assert (blocked and blocked.setting) == setting


def test_an_agent_in_plan_mode_is_told_that_it_cannot_write(build):
    assert "read-only" in explain.limits_for_agent(build(writable=False))
    assert "read-only" not in explain.limits_for_agent(build())
