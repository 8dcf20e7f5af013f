"""Whether what a failed check lacks is for a set-up to supply, or for the agent to write. All of it blocks."""

import os
import re
from pathlib import PurePosixPath

from msgspec import structs

from outrider.core import missing_dependencies
from outrider.core.missing_dependencies import Missing
from outrider.core.wording import one_line
from outrider.host.git import Git
from outrider.sessions.store.rows import Before, Check


def explained(check: Check, lacking: list[Missing], before: Before, task: str, origin: str) -> Check:
    """A failed check, with `needs_set_up` and `failed_before`. `lacking` is what its output says is missing.

    `task` is what the agent was asked to do, and `origin` the user's checkout.
    """
    has_new_errors = not set(missing_dependencies.errors_in(check.excerpt)) <= set(before.errors)
    if before.failed is None:
        # With nothing to compare, only a program that no agent would write is surely not its fault.
        not_the_agents = [
            each for each in lacking if _is_installed_program(each) or each.kind == missing_dependencies.START
        ]
    elif has_new_errors:
        not_the_agents = []
    else:
        not_the_agents = [each for each in lacking if each in before.missing]
    causes = [each for each in not_the_agents if _is_for_set_up(each, task, origin)]
    needs_set_up = one_line(str(causes[0]), 200) if causes and not_the_agents == lacking else ""
    # Where only the earlier run lacked something of the user's, its failure says nothing about the change.
    lacked_only_before = [each for each in before.missing if each not in lacking]
    unfair = any(
        each.name not in check.excerpt and _is_for_set_up(each, task, origin) for each in lacked_only_before
    )
    failed_before = None if before.failed and unfair else before.failed
    return structs.replace(check, needs_set_up=needs_set_up, failed_before=failed_before)


def _is_installed_program(lacked: Missing) -> bool:
    return lacked.kind == missing_dependencies.PROGRAM and "/" not in lacked.name


def _is_for_set_up(lacked: Missing, task: str, origin: str) -> bool:
    """Whether a set-up would supply it. Otherwise it is a file that the agent could write."""
    name = lacked.name
    if lacked.kind in (
        missing_dependencies.SERVICE,
        missing_dependencies.VARIABLE,
        missing_dependencies.START,
    ) or _is_installed_program(lacked):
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
    package, _, inside = module.partition(".")
    if not package or module.endswith((".js", ".mjs", ".cjs", ".ts")):
        return False  # A path to a file of the project's.
    paths = (Git(origin).ask("ls-files", "--", f"*{package}/*", f"*{package}.py") or "").splitlines()
    own = [path for path in paths if package in PurePosixPath(path.removesuffix(".py")).parts]
    if own and not any(os.path.exists(os.path.join(origin, path)) for path in own):
        return False  # An earlier run deleted it.
    if inside:
        return not own or inside.endswith(("_version", "_pb2"))
    return bool(own) or _is_declared(origin, package) or not _is_named_in(task, package)


def _is_declared(origin: str, package: str) -> bool:
    files = ("*pyproject.toml", "*requirements*.txt", "*setup.py", "*setup.cfg", "*package.json")
    return Git(origin).ask("grep", "--quiet", "-iwF", "-e", package, "--", *files) is not None


def _is_named_in(task: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", task))


def _is_ignored(origin: str, name: str) -> bool:
    return os.path.isdir(origin) and Git(origin).ask("check-ignore", "--", name) is not None
