"""Makes the guard's `RunContext` from what a run was asked to be."""

from outrider.core.capabilities import capabilities_of
from outrider.core.runtime import RunSpec
from outrider.guard.run_context import RunContext

# Where a cloud agent works.
_VM_ROOT = "/workspace"
_VM_HOME = "/home/ubuntu"


def context_for(spec: RunSpec) -> RunContext:
    options = spec.options
    location = spec.location
    runtime = capabilities_of(options.runtime)
    context = RunContext(spec.run, session=spec.session, runtime=options.runtime, mode=options.mode)
    context.unguarded = bool(options.unguarded)
    context.mcp_allow = options.mcp_allow
    context.stage = options.stage or ""
    context.trace = options.trace or ""
    if runtime.works_here:
        context.tree = location.repo
        context.cwd = location.repo if runtime.uses_worker else str(location.cwd)
    else:
        context.tree = context.cwd = _VM_ROOT
        context.user_home = _VM_HOME
        context.policies = [location.repo] if location.cwd else []
    return context
