"""The workflows: held to two linters, and played job by job with their own commands."""

import json
import os
import re

import pytest
import yaml

from outrider.pipeline import workflow_files
from tests.pipeline.scripts import FROM_TEXT, FROM_TICKET, IMPLEMENT, PULL, SMALL, pipeline, writes
from tests.support import cli, cli_json, git
from tests.workflow_linters import LINTERS, assert_workflows_pass


@pytest.mark.parametrize("linter", LINTERS)
def test_the_workflows_pass(repo, linter):
    assert len(cli_json("pipeline", "init")["written"]) == 4
    assert_workflows_pass(linter, repo)


@pytest.mark.parametrize("flow", ["ticket", "review", "fix"])
def test_the_agents_job_has_no_token(flow):
    workflow = yaml.safe_load(workflow_files.workflows()[f".github/workflows/outrider-{flow}.yml"])
    agent = workflow["jobs"]["agent"]
    assert agent["permissions"] == workflow["permissions"] == {}
    assert re.findall(r"secrets\.\w+|github\.token", str([agent, workflow["env"]])) == [
        "secrets.CURSOR_API_KEY"
    ]
    assert set(workflow["jobs"]["prepare"]["permissions"].values()) == {"read"}


def test_init_keeps_the_users_edits(repo):
    cli("pipeline", "init")
    cli("pipeline", "init")
    path = repo / ".github/workflows/outrider-fix.yml"
    path.write_text("mine")
    assert "--force" in cli("pipeline", "init", code=1).stderr
    assert path.read_text() == "mine"
    cli("pipeline", "init", "--force")
    assert path.read_text() != "mine"


@pytest.mark.parametrize(
    ("paths", "platforms"),
    [
        ([], ["default"]),
        (["App.xcodeproj/project.pbxproj", "app/src/main/AndroidManifest.xml"], ["android", "ios"]),
        (["go.mod", "docs/package.json", "my-package.json"], ["backend"]),
        (["pubspec.yaml", "ios/Podfile"], ["flutter"]),
    ],
)
def test_the_matrix_comes_from_marker_files(repo, paths, platforms):
    for path in paths:
        (repo / path).parent.mkdir(parents=True, exist_ok=True)
        (repo / path).touch()
    git(repo, "add", ".")
    assert [leg["platform"] for leg in json.loads(cli("pipeline", "matrix").stdout)["include"]] == platforms


def test_three_jobs_make_one_pull_request_however_often_the_last_is_run(forge, agent, runner, tmp_path):
    agent.play(*FROM_TEXT)
    runner.values["inputs.subject"] = '--yes "$(false)"; add subtract'
    runner.play("prepare")
    asked = len(forge.requests())
    runner.play("agent")
    assert len(forge.requests()) == asked
    assert writes(forge) == []
    assert len(list((tmp_path / "artifacts/proposed-default/logs").iterdir())) == 5
    forge.approve_run(runner.run_id)

    path = tmp_path / "artifacts/proposed-default/state.json"
    honest = json.loads(path.read_text())
    path.write_text(json.dumps(honest | {"brief": honest["brief"] | {"base": "release"}}))
    assert "not what `prepare` sealed" in runner.play("publish", code=1)
    path.write_text(
        json.dumps(honest | {"published": {"branch": "main", "ticket": {"tracker": "github", "id": "77"}}})
    )
    runner.play("publish")
    branches = forge.branches()
    runner.play("publish")

    assert len(forge.issues()) == 1
    assert len(forge.pulls()) == 1
    assert forge.branches() == branches
    assert forge.pulls()[0]["body"].startswith("Closes example/calc#1\n")
    assert len(agent.runs()) == 6


def test_the_publish_job_runs_no_agent_and_checks_the_tree_again(forge, agent, checkout, tmp_path):
    agent.play(*FROM_TICKET)
    number = forge.add_issue("Subtract")
    seal = pipeline("run", number, "--only", "prepare", "--hand-over", tmp_path)["seal"]
    words = ("resume", "--from", tmp_path / "default", "--seal", seal, "--yes", "--only")
    assert "nothing to publish" in pipeline(*words, "publish", code=2)["error"]
    pipeline(*words, "agent", "--hand-over", tmp_path)
    (checkout / "CODEOWNERS").write_text("* @stranger\n")
    git(checkout, "add", ".")
    git(checkout, "commit", "-qm", "Not the checked tree")
    git(checkout, "update-ref", "refs/pipeline/work", "HEAD")
    git(checkout, "bundle", "create", "-q", str(tmp_path / "default/code.bundle"), "refs/pipeline/work")
    path = tmp_path / "default/state.json"
    state = json.loads(path.read_text())
    state["proposal"]["tree"] = git(checkout, "rev-parse", "HEAD^{tree}").strip()
    path.write_text(json.dumps(state))
    report = pipeline(*words, "publish", env=os.environ | {"OUTRIDER_HOME": str(tmp_path / "other")}, code=5)
    assert report["outcome"] == "refused"
    assert list(forge.branches()) == ["main"]


def test_only_a_writer_triggers_and_later_text_is_left_out(forge, runner, tmp_path):
    runner.values["github.event.issue.number"] = str(forge.add_issue("Subtract"))
    runner.env["GITHUB_ACTOR"] = "stranger"
    assert "no write access" in runner.play("prepare", code=1)
    event = tmp_path / "event.json"
    event.write_text('{"issue": {"updated_at": "2001-01-01T00:00:00Z"}}')
    runner.env |= {"GITHUB_ACTOR": "maintainer", "GITHUB_EVENT_PATH": str(event)}
    assert "edited after the trigger" in runner.play("prepare", code=1)


def test_with_no_required_reviewer_the_work_waits_for_the_publish_workflow(forge, agent, runner):
    agent.play(SMALL, IMPLEMENT, PULL)
    runner.values["github.event.issue.number"] = str(forge.add_issue("Subtract"))
    runner.play("prepare")
    runner.play("agent")
    assert (runner.workspace / "calc.py").exists()
    runner.play("preview")
    preview = runner.summary
    assert "+def subtract(a, b):" in preview
    assert "Adds it." in preview
    forge.approve_run(runner.run_id, "another-environment")
    assert "Nobody approved it" in runner.play("publish", code=4)
    assert writes(forge) == []

    runner.values |= {f"inputs.{name}": value for name, value in re.findall(r"-f (\w+)=(\w+)", preview)}
    path = runner.artifacts / "proposed-default/state.json"
    shown = path.read_text()
    path.write_text(shown.replace("Adds it.", "Something else."))
    assert "nor what `preview` showed" in runner.play("publish", code=1, flow="publish")
    path.write_text(shown)
    runner.play("publish", flow="publish")
    assert "Adds it." in forge.pulls()[0]["body"]


def test_a_proposal_outlasts_the_longest_wait_for_approval():
    jobs = yaml.safe_load(workflow_files.workflows()[".github/workflows/outrider-ticket.yml"])["jobs"]
    assert jobs["agent"]["steps"][-1]["with"]["retention-days"] > 30
