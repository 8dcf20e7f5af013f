"""The linters of GitHub workflows."""

import subprocess

import pytest

from tests.release.building import PROGRAMS, ROOT

LINTERS = {
    "actionlint": [ROOT / ".tools/actionlint/bin/actionlint"],
    "zizmor": [PROGRAMS / "zizmor", "--offline", "--persona", "pedantic", "."],
}


def assert_workflows_pass(linter, repo):
    command = LINTERS[linter]
    if not command[0].exists():
        pytest.skip(f"{linter} is not installed; see .ci/run")
    done = subprocess.run(command, cwd=repo, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
