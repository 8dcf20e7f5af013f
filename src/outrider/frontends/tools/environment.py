"""Decides what a delegated agent gets of its host's environment, which holds the host's own keys."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache

import psutil

from outrider.client.aio import AsyncClient
from outrider.core.errors import Unsupported
from outrider.host.paths import Home
from outrider.host.process.agent_environment import allow_listed
from outrider.host.process.run_marks import DEPTH, depth_in, stamped_depth
from outrider.host.settings import Settings


@lru_cache(maxsize=32)
def client_for(caller: str, api_key: str | None = None) -> AsyncClient:
    """Return the client for that caller, whose runs get only the allowed variables.

    `api_key`, even an empty one, replaces this process's: one Hermes profile must not get another's.
    """
    env = dict(_allowed_once())
    if api_key is not None:
        env.pop("CURSOR_API_KEY", None)
    if api_key:
        env["CURSOR_API_KEY"] = api_key
    return AsyncClient(env=env, caller=caller)


def allowed() -> dict[str, str]:
    """Return the variables that a delegated run may have, with the depth of delegation raised by one."""
    return allow_listed(Home.find()) | {DEPTH: str(_delegation_depth() + 1)}


_allowed_once = cache(allowed)


def require_depth(settings: Settings, env: Mapping[str, str]) -> None:
    """Refuse a run that would have `env`, if it is too many delegations away from a person."""
    limit = settings.max_delegation_depth
    if int(env.get(DEPTH, 1)) > limit:
        raise Unsupported(
            f"Delegation may go {limit} deep (max_delegation_depth), and this would go deeper.",
            "Do the task yourself.",
        )


def _delegation_depth() -> int:
    """Count the delegations between a person and this process.

    A host may filter the environment of its servers, so the processes above this one are asked too.
    """
    depths = [depth_in(os.environ)]
    for parent in psutil.Process().parents():
        with suppress(psutil.NoSuchProcess, OSError):
            try:
                depths.append(depth_in(parent.environ()))
            except psutil.AccessDenied:
                depths.append(stamped_depth(parent.pid))
    return max(depths)
