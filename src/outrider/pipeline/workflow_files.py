"""The GitHub Actions workflows that `pipeline init` writes, made from the templates in `texts/workflows`."""

import os
import re
from importlib.resources import files
from string import Template

from outrider.core.errors import NeedsConfirmation, UsageError
from outrider.host.files import read_if_there
from outrider.host.paths import cannot_write

_TEMPLATES = files("outrider.pipeline") / "texts" / "workflows"
_PINNED_ACTIONS = {
    "checkout": "actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2",
    "upload": "actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1",
    "download": "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1",
}
_SINGLE_JOB_MATRIX = """\
      matrix:
        include:
          - platform: default
            runner: ubuntu-latest"""
# Not `issue_comment`, which would give a fork's pull request a run with the repository's secrets.
_ON_A_PULL = {
    "input": "The pull request's number",
    "number": "github.event.pull_request.number",
    "matrix": _SINGLE_JOB_MATRIX,
    "needs": "prepare, agent",
}
_NO_FORK = "github.event.pull_request.head.repo.full_name == github.repository"
# What the template of a flow is filled in with.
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
    """A template whose fields start with `%`, since `$` has a meaning in a workflow."""

    delimiter = "%"


def workflows() -> dict[str, str]:
    """Each workflow's text, by its path in the repository."""
    shared = _PINNED_ACTIONS | {"tokens": _template("tokens")}
    texts = {}
    for flow, fields in _FLOWS.items():
        texts[flow] = _Workflow(_template("flow", flow)).substitute(shared | fields, flow=flow)
    texts["publish"] = _Workflow(_template("publish")).substitute(shared)
    return {f".github/workflows/outrider-{name}.yml": f"{text}\n" for name, text in texts.items()}


def _template(name: str, flow: str = "ticket") -> str:
    """A template's text. Its lines from `#ticket` to `#end` are for that flow alone."""
    text = (_TEMPLATES / f"{name}.yml.in").read_text()
    replacement = r"\1" if flow == "ticket" else ""
    return re.sub(r"(?ms)^#ticket\n(.*?)^#end\n", replacement, text).strip()


def init(top: str, *, force: bool = False) -> list[str]:
    """Write all the workflows, or none if one would replace the user's own edits. Gives their paths."""
    contents = {os.path.join(top, path): text.encode() for path, text in workflows().items()}
    try:
        for path, data in contents.items():
            if os.path.realpath(path) != path:
                raise UsageError(f"{path} leads through a symbolic link.", "Remove the link.")
            if not force and _differs(path, data):
                raise NeedsConfirmation(f"{path} exists, and differs.", "Pass --force to replace it.")
        for path, data in contents.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(data)
    except OSError as error:
        raise cannot_write(top, error) from None
    return list(contents)


def _differs(path: str, data: bytes) -> bool:
    """Whether there is a file at `path` with other text. Its line endings do not count."""
    existing = read_if_there(path) or data
    return existing.replace(b"\r\n", b"\n") != data
