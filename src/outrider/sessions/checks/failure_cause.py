"""Decides whether what a failed check lacks is for a set-up to supply, or for the agent to write. It all blocks."""

import os
import re
from pathlib import PurePosixPath

from msgspec import structs

from outrider.core import missing_dependencies
from outrider.core.missing_dependencies import Missing
from outrider.core.wording import one_line
from outrider.host.git.command import Git
from outrider.sessions.store.rows import Baseline, Check

_NEVER_WRITTEN_BY_AGENTS = (
    missing_dependencies.SERVICE,
    missing_dependencies.VARIABLE,
    missing_dependencies.START,
)
_SCRIPT_SUFFIXES = (".js", ".mjs", ".cjs", ".ts")
_GENERATED_MODULE_SUFFIXES = ("_version", "_pb2")
_MANIFESTS = ("*pyproject.toml", "*requirements*.txt", "*setup.py", "*setup.cfg", "*package.json")


def explained(check: Check, missing: list[Missing], baseline: Baseline, task: str, origin: str) -> Check:
    """Return a failed check with `needs_set_up` and `failed_before` filled in.

    `missing` is what its output says that it lacks, `task` what the agent was asked to do, and `origin` the
    user's checkout.
    """
    needs_set_up = ""
    if _is_no_fault_of_the_change(check, missing, baseline):
        for_set_up = [lacked for lacked in missing if _is_for_set_up(lacked, task, origin)]
        if for_set_up:
            needs_set_up = one_line(str(for_set_up[0]), 200)

    failed_before = baseline.failed
    # Where only the baseline lacked something of the user's, its failure says nothing about the change.
    for lacked in baseline.missing:
        is_lacked_now = lacked in missing or lacked.name in check.excerpt
        if failed_before and not is_lacked_now and _is_for_set_up(lacked, task, origin):
            failed_before = None
    return structs.replace(check, needs_set_up=needs_set_up, failed_before=failed_before)


def _is_no_fault_of_the_change(check: Check, missing: list[Missing], baseline: Baseline) -> bool:
    if baseline.failed is None:
        # With nothing to compare, only a program that no agent would write is surely not its fault.
        return all(
            _is_installed_program(lacked) or lacked.kind == missing_dependencies.START for lacked in missing
        )
    new_errors = set(missing_dependencies.errors_in(check.excerpt)) - set(baseline.errors)
    return not new_errors and all(lacked in baseline.missing for lacked in missing)


def _is_installed_program(lacked: Missing) -> bool:
    return lacked.kind == missing_dependencies.PROGRAM and "/" not in lacked.name


def _is_for_set_up(lacked: Missing, task: str, origin: str) -> bool:
    """Whether a set-up would supply it. Otherwise it is a file that the agent could write."""
    name = lacked.name
    if lacked.kind in _NEVER_WRITTEN_BY_AGENTS or _is_installed_program(lacked):
        return True
    if _is_ignored(origin, name):
        return lacked.kind != missing_dependencies.FILE or os.path.lexists(os.path.join(origin, name))
    if lacked.kind == missing_dependencies.FILE:
        return os.path.basename(name).startswith(".env")
    if lacked.kind == missing_dependencies.MODULE:
        return _is_to_install(name, task, origin)
    return not _is_named_in(task, PurePosixPath(name).name)


def _is_to_install(module: str, task: str, origin: str) -> bool:
    """Whether a missing module is a dependency, or the project itself, and not one that is yet to be written."""
    package, _, submodule = module.partition(".")
    if not package or module.endswith(_SCRIPT_SUFFIXES):
        return False  # It is a path to a file of the project's.
    own_files = _tracked_files_of(package, origin)
    if own_files and not any(os.path.exists(os.path.join(origin, path)) for path in own_files):
        return False  # An earlier run deleted it.
    if submodule:
        return not own_files or submodule.endswith(_GENERATED_MODULE_SUFFIXES)
    return bool(own_files) or _is_declared(origin, package) or not _is_named_in(task, package)


def _tracked_files_of(package: str, origin: str) -> list[str]:
    listing = Git(origin).ask("ls-files", "--", f"*{package}/*", f"*{package}.py") or ""
    return [path for path in listing.splitlines() if package in PurePosixPath(path.removesuffix(".py")).parts]


def _is_declared(origin: str, package: str) -> bool:
    return Git(origin).ask("grep", "--quiet", "-iwF", "-e", package, "--", *_MANIFESTS) is not None


def _is_named_in(task: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", task))


def _is_ignored(origin: str, name: str) -> bool:
    return os.path.isdir(origin) and Git(origin).ask("check-ignore", "--", name) is not None
