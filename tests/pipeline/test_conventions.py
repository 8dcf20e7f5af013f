"""A pull request as the repository's maintainers want it."""

import re
from importlib.resources import files

import pytest

from outrider.pipeline import conventions, labels
from tests.pipeline.scripts import IMPLEMENT, PULL, SMALL, answer, pipeline
from tests.support import cli, git

TEMPLATE = "\ufeff## Why\r\n<!-- Say why. -->\r\n\r\n- [ ] Tests added\r\n"


def test_the_template_the_guides_and_the_commits_style_are_followed(forge, agent, checkout):
    guides = {".github/PULL_REQUEST_TEMPLATE.md": TEMPLATE, "docs/CONTRIBUTING.rst": "", "lib/AGENTS.md": ""}
    forge.commit(guides, message="docs(meta): add the guides")
    forge.add_labels("semver: patch", "automerge", "outrider-fix")
    draft = answer(
        title="Add subtract",
        body="## Why\n<!-- Say why. -->\nIt was missing.\n\n- [x] Tests added",
        commit_subject="feat(calc): add subtract",
        commit_body="Callers had to negate and add.",
        labels=["Semver:patch", "automerge", "invented"],
    )
    agent.play(SMALL, IMPLEMENT, draft)

    report = pipeline("run", forge.add_issue("Subtract"), "--yes")

    assert "docs/CONTRIBUTING.rst, lib/AGENTS.md" in agent.prompts()[1]
    assert "## Why\n<!-- Say why. -->\n\n- [ ] Tests added" in agent.prompts()[2]
    assert "docs(meta): add the guides" in agent.prompts()[2]
    first, second, third = agent.prompts()
    assert "A guard refuses" not in first
    assert "A guard refuses" in second
    assert "A guard refuses" not in third
    assert report["stages"][-1]["detail"] == report["pr_url"]
    (pull,) = forge.pulls()
    assert "## Why\n\nIt was missing.\n\n- [x] Tests added\n\n---" in pull["body"]
    assert pull["labels"] == ["semver: patch", "bug"]
    assert git(forge.remote, "log", "-1", "--format=%B", report["branch"]).strip() == (
        "feat(calc): add subtract\n\nCallers had to negate and add.\n\n"
        f"Refs: example/calc#1\nOutrider-Trace: {report['trace']}"
    )


def test_a_small_change_takes_three_runs_even_from_free_text(forge, agent, checkout):
    agent.play(SMALL, IMPLEMENT, PULL)
    report = pipeline("run", "We need subtract in calc.py", "--yes", "--check", "grep -q subtract calc.py")
    assert report["outcome"] == "done"
    assert len(agent.runs()) == 3
    assert forge.issues()[0]["body"].startswith("We need subtract in calc.py")
    assert [label["name"] for label in forge.rest("GET", "/labels")] == ["bug", "enhancement"]


@pytest.mark.parametrize(
    ("path", "is_guide"),
    [
        (".github/AI_POLICY.md", True),
        ("docs/ai-policy.rst", True),
        ("REVIEW_POLICY.md", True),
        ("STYLE_GUIDE.md", True),
        (".github/copilot-instructions.md", True),
        ("PRIVACY_POLICY.md", False),
        ("docs/retry-policy.md", False),
        ("policy.py", False),
    ],
)
def test_policies_are_guides_too(path, is_guide):
    assert conventions.guides([path]) == ([path] if is_guide else [])


def test_no_prompt_names_a_command_that_the_guard_stops(repo):
    texts = "\n".join(path.read_text() for path in (files("outrider.pipeline") / "texts").rglob("*.md"))
    commands = re.findall(r"`((?:git|rm) [^`]+)`", texts)
    assert commands
    for command in commands:
        assert cli("guard", "check", command).stdout.startswith("allow"), command


@pytest.mark.parametrize(
    ("offered", "wanted", "chosen"),
    [
        ([], ["bug"], []),
        (["Type: Bug", "Type: Feature"], [], ["Type: Bug"]),
        (["C-bug", "A-parser"], ["a-parser"], ["A-parser", "C-bug"]),
        (["kind/bug", "kind/cleanup"], ["kind/cleanup"], ["kind/cleanup"]),
        (["bug", "enhancement"], ["enhancement"], ["enhancement"]),
        (list("abcdefg"), list("abcdefg"), list("abcde")),
    ],
)
def test_labels_come_from_the_repository(offered, wanted, chosen):
    assert labels.choose(offered, wanted, "bug") == chosen


def test_a_label_that_a_person_chose_is_not_contradicted():
    wanted = ["bug", "semver:minor", "skip news"]
    assert labels.missing(wanted, ["enhancement", "semver:major"]) == ["skip news"]


@pytest.mark.parametrize(
    ("paths", "found"),
    [
        (["docs/pull_request_template.md", "PULL_REQUEST_TEMPLATE"], ["PULL_REQUEST_TEMPLATE"]),
        (
            [".github/PULL_REQUEST_TEMPLATE/a.md", ".github/PULL_REQUEST_TEMPLATE/b.md"],
            [".github/PULL_REQUEST_TEMPLATE/a.md", ".github/PULL_REQUEST_TEMPLATE/b.md"],
        ),
        (["vendor/lib/.github/pull_request_template.md"], []),
    ],
)
def test_the_template_is_the_one_that_github_would_use(paths, found):
    assert conventions.templates(paths) == found


def test_a_description_that_ignores_the_template_gets_its_checklist():
    described = conventions.description("Adds it.", [TEMPLATE.lstrip("\ufeff")])
    assert described == "Adds it.\n\n## Why\n\n\n- [ ] Tests added"


def test_a_commits_body_is_wrapped_and_its_trailers_stay_together():
    message = conventions.commit_message("Add", f"{'word ' * 20}\n\nSigned-off-by: Bot <b@c>", ["Refs: #1"])
    assert message.split("\n") == [
        "Add",
        "",
        " ".join(["word"] * 14),
        " ".join(["word"] * 6),
        "",
        "Signed-off-by: Bot <b@c>",
        "Refs: #1",
    ]
