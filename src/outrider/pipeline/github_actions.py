"""Running in a job of GitHub Actions: a step's outputs and summary, and how a run is approved."""

import os

from outrider.core.errors import UsageError

ENVIRONMENT = "outrider"  # The one whose required reviewers approve what is published.

_SUMMARY_BYTES = 1_000_000  # Actions drops a step's summary of over 1 MiB.


def in_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def set_output(name: str, value: str) -> None:
    delimiter = os.urandom(16).hex()
    _append("GITHUB_OUTPUT", f"{name}<<{delimiter}\n{value}\n{delimiter}\n")


def add_summary(markdown: str) -> None:
    data = markdown.encode(errors="replace")
    if len(data) > _SUMMARY_BYTES:
        whole_lines = data[:_SUMMARY_BYTES].rpartition(b"\n")[0].decode()
        markdown = f"{whole_lines}\n\n(Cut short to fit. The job's log has all of it.)\n\n"
    _append("GITHUB_STEP_SUMMARY", markdown)


def run_id() -> int | None:
    """The number of the workflow's run, or None outside Actions."""
    run = os.environ.get("GITHUB_RUN_ID", "")
    return int(run) if in_actions() and run.isdecimal() else None


def how_to_approve() -> str:
    """The advice for work that nobody has approved."""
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
    """Append to the file that this environment variable names. Outside Actions it names none."""
    if path := os.environ.get(variable):
        try:
            with open(path, "a", encoding="utf-8", errors="replace") as file:
                file.write(text)
        except OSError as error:
            raise UsageError(
                f"Cannot write to {variable}: {error.strerror}.", "Correct or unset it."
            ) from None
