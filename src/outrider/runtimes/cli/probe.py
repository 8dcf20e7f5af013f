"""Asking Cursor's CLI cheaply whether a run could start."""

import asyncio
import os
import time
from typing import NamedTuple

from outrider.core.runtime import Env, RunSpec
from outrider.host.cursor.cli import VERSION, CursorCli, credential, home_of, user_config

_REMEMBER_S = 600


def private_config(task: RunSpec) -> str:
    """The session's own config folder, where Cursor also keeps its conversation."""
    return os.path.join(task.session_folder, "cursor")


class Probed(NamedTuple):
    build: str  # Such as 2026.10.01-e373342; empty if its version has another form.
    private_works: bool  # It is signed in under a private config folder too.


class Prober:
    """Each probe starts Node, so a good answer is remembered for a while."""

    def __init__(self) -> None:
        self._passed: dict[tuple[object, ...], tuple[float, Probed]] = {}

    def forget(self) -> None:
        self._passed.clear()

    async def check(self, program: str, env: Env, private: str) -> Probed:
        """Raise unless `program` is Cursor's CLI and signed in. `private` is the config folder to try first."""
        keyed = bool(credential(env))
        subject = (
            os.path.realpath(program),
            os.stat(program).st_mtime_ns,
            home_of(env),
            user_config(env),
            keyed,
        )
        asked, probed = self._passed.get(subject, (0.0, None))
        if probed is None or time.monotonic() - asked > _REMEMBER_S:
            probed = await _probe(CursorCli(program, env), private, keyed=keyed)
            self._passed[subject] = (time.monotonic(), probed)
        return probed


async def _probe(cli: CursorCli, private: str, *, keyed: bool) -> Probed:
    version, signed_in = await asyncio.gather(
        asyncio.to_thread(cli.version),
        # `status` says "unauthenticated" even while a key works, so it is not asked then.
        asyncio.to_thread(lambda: keyed or cli.status(private)[1]),
        return_exceptions=True,
    )
    if isinstance(version, BaseException):
        raise version
    if isinstance(signed_in, BaseException):
        raise signed_in
    return Probed(version if VERSION.fullmatch(version) else "", signed_in)
