"""Checks, for `outrider doctor`, each host that has been set up to delegate."""

import shutil
from collections.abc import Iterator

from outrider.core.errors import OutriderError
from outrider.frontends.hermes import ghost_cursor_import
from outrider.frontends.setup.hermes import Hermes
from outrider.frontends.setup.mcp_hosts import McpHost, mcp_hosts
from outrider.frontends.setup.plan import NAME
from outrider.host.diagnostics import OK, WARNING, Diagnosis, failed
from outrider.host.paths import Home


def hosts(home: Home) -> Iterator[Diagnosis]:
    known: dict[str, McpHost | Hermes] = {**mcp_hosts(), "hermes": Hermes.find()}
    absent = []
    for name, host in known.items():
        try:
            program = host.program()
            if program is None:
                absent.append(name)
            elif isinstance(host, McpHost) and host.is_switched_off():
                yield Diagnosis(
                    name, WARNING, f"Our entry in {host.settings} is switched off.", "Enable it there."
                )
            elif fault := _fault(host, program):
                yield Diagnosis(name, WARNING, fault, f"Run `outrider setup {name}`.")
            else:
                yield Diagnosis(name, OK, f"{host.title} can delegate, by {host.settings}.")
        except OutriderError as error:
            yield failed(name, error, WARNING)
    if absent:
        yield Diagnosis("hosts", OK, f"Not set up to delegate: {', '.join(absent)}. See `outrider setup`.")


def _fault(host: McpHost | Hermes, program: str) -> str | None:
    """Say what is wrong that running `outrider setup` again would put right."""
    if not shutil.which(program):
        return f"{host.title} would start {program}, which is gone."
    if isinstance(host, McpHost):
        return None
    if not host.is_enabled(NAME):
        return f"The plugin is not enabled in {host.settings}."
    if host.is_enabled(ghost_cursor_import.NAME):
        return "ghost_cursor is enabled too, and its tools have the same names."
    return "The plugin is from another version or installation." if host.plugin_changes() else None
