"""GitHub Actions: the workflows that `pipeline init` writes, and a step's outputs and summary."""

import os
import re
from importlib.resources import files
from string import Template

from outrider.core.errors import NeedsConfirmation, UsageError
from outrider.host.files import read_if_there
from outrider.host.paths import cannot_write

ENVIRONMENT = "outrider"

_TEXTS = files("outrider.pipeline") / "texts" / "workflows"
_PINS = {
    "checkout": "actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2",
    "upload": "actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1",
    "download": "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1",
}
_SUMMARY_BYTES = 1_000_000  # Actions drops a step's summary of over 1 MiB.
_ONE_LEG = """\
      matrix:
        include:
          - platform: default
            runner: ubuntu-latest"""
# Not `issue_comment`, which would give a fork's pull request a run with the repository's secrets.
_ON_A_PULL = {
    "input": "The pull request's number",
    "number": "github.event.pull_request.number",
    "matrix": _ONE_LEG,
    "needs": "prepare, agent",
}
_NO_FORK = "github.event.pull_request.head.repo.full_name == github.repository"
_FLOWS = {
    "ticket": {
        "command": "run",
        "input": "Free text, or the address of a GitHub, Linear or Shortcut ticket",
        "trigger": "issues:\n    types: [labeled]",
        "condition": "github.event.label.name == 'outrider'",
        "number": "github.event.issue.number",
        "matrix": "      matrix: ${{ fromJSON(needs.prepare.outputs.matrix) }}",
        "needs": "prepare, agent, preview",
        "writes": "contents: write # To push the branch.\n      issues: write # To create and link the issue.",
    },
    "review": {
        **_ON_A_PULL,
        "command": "review",
        "trigger": "pull_request:\n    types: [opened, ready_for_review, labeled]",
        "condition": f"{_NO_FORK} &&\n      (!github.event.label || github.event.label.name == 'outrider-review')",
        "writes": "contents: read # To compare the findings with the diff.",
    },
    "fix": {
        **_ON_A_PULL,
        "command": "fix",
        "trigger": "pull_request:\n    types: [labeled]",
        "condition": f"{_NO_FORK} &&\n      github.event.label.name == 'outrider-fix'",
        "writes": "contents: write # To push, and to resolve threads.",
    },
}


class _Workflow(Template):
    delimiter = "%"


def workflows() -> dict[str, str]:
    """Each file's text, by its path in the repository."""
    shared = _PINS | {"tokens": _text("tokens")}
    made = {}
    for flow, fields in _FLOWS.items():
        made[flow] = _Workflow(_text("flow", flow)).substitute(shared | fields, flow=flow)
    made["publish"] = _Workflow(_text("publish")).substitute(shared)
    return {f".github/workflows/outrider-{name}.yml": f"{text}\n" for name, text in made.items()}


def _text(name: str, flow: str = "ticket") -> str:
    """A template. Its lines from `#ticket` to `#end` are for that flow alone."""
    text = (_TEXTS / f"{name}.yml.in").read_text()
    kept = r"\1" if flow == "ticket" else ""
    return re.sub(r"(?ms)^#ticket\n(.*?)^#end\n", kept, text).strip()


def init(top: str, *, force: bool = False) -> list[str]:
    """Write all the workflows, or none if one would replace the user's own edits."""
    made = {os.path.join(top, path): text.encode() for path, text in workflows().items()}
    try:
        for path, data in made.items():
            if os.path.realpath(path) != path:
                raise UsageError(f"{path} leads through a symbolic link.", "Remove the link.")
            if not force and (read_if_there(path) or data).replace(b"\r\n", b"\n") != data:
                raise NeedsConfirmation(f"{path} exists, and differs.", "Pass --force to replace it.")
        for path, data in made.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(data)
    except OSError as error:
        raise cannot_write(top, error) from None
    return list(made)


def set_output(name: str, value: str) -> None:
    delimiter = os.urandom(16).hex()
    _append("GITHUB_OUTPUT", f"{name}<<{delimiter}\n{value}\n{delimiter}\n")


def add_summary(markdown: str) -> None:
    if len(data := markdown.encode(errors="replace")) > _SUMMARY_BYTES:
        kept = data[:_SUMMARY_BYTES].rpartition(b"\n")[0].decode()
        markdown = f"{kept}\n\n(Cut short to fit. The job's log has all of it.)\n\n"
    _append("GITHUB_STEP_SUMMARY", markdown)


def run_id() -> int | None:
    """The number of the workflow's run, or None outside Actions."""
    run = os.environ.get("GITHUB_RUN_ID", "")
    return int(run) if os.environ.get("GITHUB_ACTIONS") == "true" and run.isdecimal() else None


def how_to_approve() -> str:
    if run_id() is None:
        return "Resume at a terminal, or with --yes."
    return "Read the preview in this run's summary, which says how to publish it."


def approval_advice(repo: str, platform: str, whole_seal: str) -> str:
    """Markdown for the top of a preview in Actions."""
    fields = f"-f run={run_id()} -f platform={platform} -f seal={whole_seal}"
    return (
        f"If the environment `{ENVIRONMENT}` has required reviewers, one of them approves this run. "
        "Otherwise, start the workflow **Outrider publish** with these inputs:\n\n"
        f"```sh\ngh workflow run outrider-publish.yml --repo {repo} {fields}\n```"
    )


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        try:
            with open(path, "a", encoding="utf-8", errors="replace") as file:
                file.write(text)
        except OSError as error:
            raise UsageError(
                f"Cannot write to {variable}: {error.strerror}.", "Correct or unset it."
            ) from None
