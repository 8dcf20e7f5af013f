"""Finds the class that implements a runtime, and imports it only when it is first used."""

from collections.abc import Callable
from pkgutil import resolve_name

from outrider.core import capabilities
from outrider.core.runtime import Runtime
from outrider.host.paths import Home

WORKER_RUNTIME = capabilities.Local.name  # The runtime that owns the pool of workers.

_CLASSES = {
    capabilities.Cli.name: "outrider.runtimes.cli.runtime:CliRuntime",
    capabilities.Local.name: "outrider.runtimes.workers.runtime:LocalRuntime",
    capabilities.Cloud.name: "outrider.runtimes.cloud.runtime:CloudRuntime",
    capabilities.Acp.name: "outrider.runtimes.acp.runtime:AcpRuntime",
}


def load(name: str) -> Callable[[Home], Runtime]:
    """Import the class of the runtime with that name. Blocks."""
    runtime_class: Callable[[Home], Runtime] = resolve_name(_CLASSES[name])
    return runtime_class
