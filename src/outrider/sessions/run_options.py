"""Gathers a run's options from all their sources, and refuses those that cannot be honoured."""

from outrider.core.capabilities import Feature, capabilities_of
from outrider.core.errors import Unsupported, UsageError
from outrider.core.next_steps import (
    Option,
    advice,
)
from outrider.core.options import Options
from outrider.core.runtime import Env
from outrider.host import trust
from outrider.host.paths import Home
from outrider.host.settings import Settings, default_options
from outrider.sessions.run.credentials import redactor_for
from outrider.sessions.store.rows import SessionRow

_FIXED_FOR_A_SESSION = ("runtime", "agent", "branch", "pool", "open_pr", "worktree")


def resolve(home: Home, settings: Settings, session: SessionRow, given: Options, env: Env) -> Options:
    """Lay the options `given` with a message over the session's, and those over the settings."""
    for name in _FIXED_FOR_A_SESSION:
        if getattr(given, name) not in (None, getattr(session.options, name)):
            raise UsageError(f"A session's {name} is chosen when it is made.", "Start a new session.")
    chosen = given.over(session.options)
    checkout = session.repo if session.location.cwd else None
    options = chosen.over(default_options(settings, checkout))
    if options.mode == "plan" or not options.checks:
        options.checks = None
        return options
    if not checkout:
        raise Unsupported(
            "Checks run on this machine, so they need a checkout.",
            advice("Pass one as ", Option("repo"), "."),
        )
    if chosen.checks is None:  # They come from the settings, which may be the repository's.
        trust.require_checks(home, checkout)
    if (
        not options.writes_here
    ):  # Its branch will be checked in a new workspace. This raises if that is untrusted.
        trust.set_up_commands(home, checkout)
    if any(redactor_for(env).text(check) != check for check in options.checks):
        raise UsageError(
            "A check holds a secret, which would be stored.", "Name its variable: '$NAME', in single quotes."
        )
    return options


def require_able(session: SessionRow, given: Options, options: Options) -> None:
    """Raise if the runtime cannot honour the options.

    A restriction counts wherever it was set. A cloud option in the settings is for cloud runs only.
    """
    chosen = given.over(session.options)
    needs = {
        Feature.URL: session.location.cwd is None,
        Feature.PLAN: options.mode == "plan",
        Feature.SUPERVISED: options.mode == "supervised",
        Feature.TOOL_LIST: options.tools is not None,
        Feature.BRANCH: chosen.branch is not None,
        Feature.POOL: chosen.pool is not None,
        Feature.PULL_REQUEST: bool(chosen.open_pr),
    }
    require(options, needs)


def require(options: Options, needs: dict[Feature, bool]) -> None:
    """Raise if the runtime lacks a feature that is needed."""
    for feature, needed in needs.items():
        if needed and feature not in capabilities_of(options.runtime).features:
            raise Unsupported(
                f"The {options.runtime} runtime cannot {feature.value}.",
                advice("Leave that out, or choose another ", Option("runtime"), "."),
            )
