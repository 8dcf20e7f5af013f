"""Which runs can share a worker that is busy."""

import pytest

from outrider.host.sandbox.planning import SandboxSite
from outrider.runtimes.workers.worker_sandbox import WorkerSandbox, can_serve


def sandbox(described):
    if described == "off":
        return None
    level, _, mode = described.partition(" ")
    folders = dict.fromkeys(("top", "cwd", "repo", "lasting", "passing"), "/project")
    return WorkerSandbox(SandboxSite(level=level, writable=mode != "plan", **folders), git_state="")


@pytest.mark.parametrize(
    ("running", "wanted", "is_named", "is_shared"),
    [
        ("off", "off", True, True),
        ("files", "files", True, True),
        ("off", "files", False, False),
        ("files", "off", True, False),
        ("files", "strict", True, False),
        ("strict", "files", False, False),
        ("files", "files plan", False, True),
        ("files", "files plan", True, False),
        ("files plan", "files", False, False),
    ],
)
def test_a_run_shares_a_worker_only_at_its_own_level(running, wanted, is_named, is_shared):
    assert can_serve(sandbox(running), sandbox(wanted), is_named=is_named) is is_shared
