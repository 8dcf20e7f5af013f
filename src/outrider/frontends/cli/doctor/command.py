"""`outrider doctor`: say what would stop a run here, and the cure. It starts no daemon and changes nothing."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pkgutil import resolve_name

from outrider.core.errors import OutriderError
from outrider.core.wording import count
from outrider.frontends.cli import exit_codes, output
from outrider.frontends.cli.parser import set_handler
from outrider.host.diagnostics import FAULT, OK, WARNING, Diagnosis, failed
from outrider.host.paths import Home

# Each function takes the Home and yields Findings (host/diagnostics.py). An OutriderError from it is a fault.
CHECKS = (
    "outrider.frontends.cli.doctor.machine:settings",
    "outrider.frontends.cli.doctor.machine:cursor",
    "outrider.frontends.cli.doctor.machine:key",
    "outrider.frontends.cli.doctor.machine:git",
    "outrider.frontends.cli.doctor.sandbox:sandbox",
    "outrider.frontends.cli.doctor.machine:systemd",
    "outrider.frontends.cli.doctor.machine:daemon",
    "outrider.frontends.cli.doctor.machine:store",
    "outrider.frontends.cli.doctor.machine:definitions",
    "outrider.frontends.setup.doctor:hosts",
    "outrider.frontends.cli.doctor.guard:hooks",
    "outrider.frontends.cli.doctor.guard:posture",
)
_STATUS_WIDTH = 9
_NAME_WIDTH = 13


def add_doctor(parser: ArgumentParser) -> None:
    set_handler(parser, _doctor, "doctor", "doctor --json")


def _doctor(args: Namespace) -> int:
    findings = []
    for finding in examine(Home.find()):
        findings.append(finding)
        if not args.json:
            _print_finding(finding)
    statuses = [finding.status for finding in findings]
    if args.json:
        output.print_json(
            {"ok": FAULT not in statuses, "checks": [finding._asdict() for finding in findings]}
        )
    else:
        output.print_note(
            f"{count(statuses.count(FAULT), 'fault')}, {count(statuses.count(WARNING), 'warning')}."
        )
    return exit_codes.FAILED if FAULT in statuses else exit_codes.OK


def _print_finding(finding: Diagnosis) -> None:
    output.print_line(f"{finding.status:<{_STATUS_WIDTH}}{finding.name:<{_NAME_WIDTH}}{finding.detail}")
    if finding.cure and finding.status != OK:
        indent = " " * (_STATUS_WIDTH + _NAME_WIDTH)
        output.print_line(f"{indent}{finding.cure}")


def examine(home: Home) -> Iterator[Diagnosis]:
    """Run the checks, all at once since several wait for Cursor, and yield their findings in order."""
    checks = list(map(resolve_name, CHECKS))
    with ThreadPoolExecutor(len(checks)) as threads:
        for findings in threads.map(lambda check: list(_run_check(check, home)), checks):
            yield from findings


def _run_check(check: Callable[[Home], Iterator[Diagnosis]], home: Home) -> Iterator[Diagnosis]:
    try:
        yield from (Diagnosis(*finding) for finding in check(home))
    except OutriderError as error:
        yield failed(check.__name__, error)
    except OSError as error:
        yield Diagnosis(check.__name__, FAULT, f"{error}.", "Mend that, and run this again.")
