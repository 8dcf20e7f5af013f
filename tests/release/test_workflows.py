"""The project's own GitHub workflows."""

import os
import subprocess

import pytest
import yaml

from outrider.core.version import VERSION
from tests.release.building import ROOT
from tests.workflow_linters import LINTERS, assert_workflows_pass

FOLDER = ROOT / ".github" / "workflows"


def workflow(name):
    return yaml.load((FOLDER / f"{name}.yml").read_text(), yaml.BaseLoader)


@pytest.mark.parametrize("linter", LINTERS)
def test_they_pass(linter, source):
    assert_workflows_pass(linter, source)


@pytest.mark.parametrize(
    ("tag", "code"), [(f"v{VERSION}", 0), (f"v{VERSION}1", 1), (f"v{VERSION}-rc1", 1), ("v", 1)]
)
def test_a_tag_must_match_the_built_version(wheel, tmp_path, tag, code):
    (tmp_path / "dist").symlink_to(wheel.parent)
    (step,) = [step for step in workflow("release")["jobs"]["build"]["steps"] if step.get("id") == "tag"]
    env = os.environ | {"GITHUB_REF_NAME": tag}
    assert subprocess.run(["bash", "-ec", step["run"]], cwd=tmp_path, env=env).returncode == code


def test_only_jobs_that_follow_the_tests_and_have_no_checkout_can_write():
    writers = {
        name: job
        for path in FOLDER.iterdir()
        for name, job in workflow(path.stem)["jobs"].items()
        if "write" in job["permissions"].values()
    }
    assert {name: job["needs"] for name, job in writers.items()} == {"github": "test", "pypi": "test"}
    assert "checkout" not in str(writers)


def test_the_live_suite_starts_only_by_hand():
    assert workflow("live")["on"] == "workflow_dispatch"
