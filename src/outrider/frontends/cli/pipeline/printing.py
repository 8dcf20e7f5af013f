"""Prints the pipeline's reports and previews so that the log of an Actions job obeys none of their text."""

from __future__ import annotations

from outrider.frontends.cli import output, tables
from outrider.pipeline import github_actions
from outrider.pipeline.trace import report


def print_reports(reports: list[report.Report], *, as_json: bool) -> None:
    """Print each trace's report, and in Actions add it to the job's summary."""
    for trace_report in reports:
        github_actions.add_summary(report.markdown(trace_report))
        if as_json:
            output.print_json(trace_report)
        else:
            _print_report(trace_report)


def _print_report(trace_report: report.Report) -> None:
    for stage in trace_report["stages"]:
        if stage["preview"]:
            print_preview(stage["stage"], stage["preview"])
    output.print_line(f"Trace {trace_report['trace']}: {defused(trace_report['subject'])}")
    tables.print_table(report.rows(trace_report))
    if rows := report.thread_rows(trace_report):
        output.print_line(quoted(tables.format_table(rows), "  "))
    for url in (trace_report["ticket_url"], trace_report["pr_url"]):
        if url:
            output.print_line(url)


def print_preview(stage: str, text: str) -> None:
    output.print_line(f"{stage} would publish:\n{quoted(text)}\n")


def print_progress(text: str) -> None:
    output.print_note(defused(text))


def quoted(text: str, margin: str = "  | ") -> str:
    return "\n".join(margin + defused(line) for line in text.rstrip().split("\n"))


def defused(line: str) -> str:
    """Break up what the log of an Actions job takes for a command: `::` at a line's start, `##[` anywhere."""
    line = line.replace("##[", "## [")
    return line.replace("::", ": :", 1) if line.lstrip().startswith("::") else line
