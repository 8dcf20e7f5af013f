"""Asks Cursor's CLI, before a run, for its version and whether it is signed in."""

import asyncio
import os
import time
from typing import NamedTuple

from outrider.core.runtime import Env, RunSpec
from outrider.host.cursor.cli import VERSION, CursorCli, credential, home_of, user_config

_REMEMBER_S = 600


def private_config(spec: RunSpec) -> str:
    """Return the session's own config folder, where Cursor also keeps its conversation."""
    return os.path.join(spec.session_folder, "cursor")


class Probed(NamedTuple):
    """What a successful probe found out."""

    build: str  # Such as 2026.10.01-e373342; empty if its version has another form.
    private_works: bool  # It is signed in under a private config folder too.


class Prober:
    """Probes the CLI. Each probe starts Node, so a good answer is remembered for a while."""

    def __init__(self) -> None:
        self._passed: dict[tuple[object, ...], tuple[float, Probed]] = {}

    def forget(self) -> None:
        self._passed.clear()

    async def check(self, program: str, env: Env, private: str) -> Probed:
        """Raise unless `program` is Cursor's CLI and signed in. `private` is the config folder to try first."""
        has_key = bool(credential(env))
        cache_key = (
            os.path.realpath(program),
            os.stat(program).st_mtime_ns,
            home_of(env),
            user_config(env),
            has_key,
        )
        probed_at, probed = self._passed.get(cache_key, (0.0, None))
        if probed is None or time.monotonic() - probed_at > _REMEMBER_S:
            probed = await _probe(CursorCli(program, env), private, has_key=has_key)
            self._passed[cache_key] = (time.monotonic(), probed)
        return probed


async def _probe(cli: CursorCli, private: str, *, has_key: bool) -> Probed:
    version, signed_in = await asyncio.gather(
        asyncio.to_thread(cli.version),
        # `status` says "unauthenticated" even while a key works, so it is not asked then.
        asyncio.to_thread(lambda: has_key or cli.status(private)[1]),
        return_exceptions=True,
    )
    if isinstance(version, BaseException):
        raise version
    if isinstance(signed_in, BaseException):
        raise signed_in
    return Probed(version if VERSION.fullmatch(version) else "", signed_in)
