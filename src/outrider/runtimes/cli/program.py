"""Asking Cursor's CLI cheaply whether a run could start."""

import asyncio
import os
import time

from outrider.core.runtime import Env, Task
from outrider.host.cursor_cli import CursorCli, credential, home_of, user_config

_REMEMBER_S = 600


def private_config(task: Task) -> str:
    """The session's own config folder, where Cursor also keeps its conversation."""
    return os.path.join(task.session_folder, "cursor")


class Prober:
    """Each probe starts Node, so a good answer is remembered for a while."""

    def __init__(self) -> None:
        self._passed: dict[tuple[object, ...], tuple[float, bool]] = {}

    def forget(self) -> None:
        self._passed.clear()

    async def check(self, program: str, env: Env, private: str) -> bool:
        """Raise unless `program` is Cursor's CLI and signed in. Say whether that holds under `private`."""
        keyed = bool(credential(env))
        subject = (
            os.path.realpath(program),
            os.stat(program).st_mtime_ns,
            home_of(env),
            user_config(env),
            keyed,
        )
        asked, private_works = self._passed.get(subject, (None, True))
        if asked is None or time.monotonic() - asked > _REMEMBER_S:
            cli = CursorCli(program, env)
            version, signed_in = await asyncio.gather(
                asyncio.to_thread(cli.version),
                # `status` says "unauthenticated" even while a key works, so it is not asked then.
                asyncio.to_thread(lambda: keyed or cli.status(private)[1]),
                return_exceptions=True,
            )
            for answer in (version, signed_in):
                if isinstance(answer, BaseException):
                    raise answer
            private_works = signed_in is True
            self._passed[subject] = (time.monotonic(), private_works)
        return private_works
