"""A run's options from all their sources, and the refusal of those that cannot be honoured."""

from msgspec import structs

from outrider.core.errors import Unsupported, UsageError
from outrider.core.options import Options
from outrider.core.runtime import Capability, Env, Runtime
from outrider.host import trust
from outrider.host.paths import Home
from outrider.host.settings import Settings, default_options
from outrider.sessions.run.credentials import redactor_for
from outrider.sessions.store.rows import SessionRow

_FIXED = ("runtime", "agent", "branch", "pool", "open_pr", "worktree")


def resolve(home: Home, settings: Settings, session: SessionRow, given: Options, env: Env) -> Options:
    for name in _FIXED:
        if getattr(given, name) not in (None, getattr(session.options, name)):
            raise UsageError(f"A session's {name} is chosen when it is made.", "Start a new session.")
    chosen, checkout = given.over(session.options), session.place.cwd and session.repo
    options = chosen.over(default_options(settings, checkout))
    if options.mode == "plan" or not options.checks:
        return structs.replace(options, checks=None)
    if not checkout:
        raise Unsupported("Checks run on this machine, so they need a checkout.", "Pass one as --repo.")
    if chosen.checks is None:
        trust.require_checks(home, checkout)
    if not options.writes_here:
        trust.set_up_commands(home, checkout)
    if any(redactor_for(env).text(check) != check for check in options.checks):
        raise UsageError(
            "A check holds a secret, which would be stored.", "Name its variable: '$NAME', in single quotes."
        )
    return options


def require_able(runtime: Runtime, session: SessionRow, given: Options, options: Options) -> None:
    """A restriction counts wherever it was set. A cloud option in the settings is for cloud runs only."""
    chosen = given.over(session.options)
    needs = {
        Capability.URL: session.place.cwd is None,
        Capability.PLAN: options.mode == "plan",
        Capability.SUPERVISED: options.mode == "supervised",
        Capability.TOOL_LIST: options.tools is not None,
        Capability.BRANCH: chosen.branch is not None,
        Capability.POOL: chosen.pool is not None,
        Capability.PULL_REQUEST: bool(chosen.open_pr),
    }
    require(runtime, options, needs)


def require(runtime: Runtime, options: Options, needs: dict[Capability, bool]) -> None:
    for capability, needed in needs.items():
        if needed and capability not in runtime.capabilities:
            raise Unsupported(
                f"The {options.runtime} runtime cannot {capability.value}.",
                "Leave that out, or choose another --runtime.",
            )
