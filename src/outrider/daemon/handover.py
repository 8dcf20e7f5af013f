"""Decides when a daemon whose code was replaced leaves, so that its callers start one from the new code.

Until then it goes on with the code that it started with; see pinned_imports.py. So it need never leave at a
moment when a run would be lost.
"""

import asyncio
import time

from outrider.core.runtime import Env
from outrider.daemon.app import Daemon
from outrider.host import package_files

_FULL_CHECK_EVERY_S = 5
_INSTALLER_DONE_S = 0.5  # An installer that has written nothing for this long has finished.
_LONGEST_PAUSE_S = 2
_POLL_S = 0.1


class Handover:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._replaced = False
        self._checked_at = time.monotonic()

    def is_replaced(self) -> bool:
        """Whether the code was replaced or deleted. An installer rewrites every file, so one file tells."""
        if not self._replaced:
            is_intact = package_files.is_installed() and not package_files.has_changed(
                package_files.TOP_MODULE
            )
            self._replaced = not is_intact
        return self._replaced

    def check_all_files(self) -> None:
        """Now and then, look for a change to only some files, as `git pull` makes in an editable install."""
        if not self._replaced and time.monotonic() - self._checked_at > _FULL_CHECK_EVERY_S:
            self._replaced = package_files.any_has_changed()
            self._checked_at = time.monotonic()

    async def is_due(self, env: Env, *, is_new_caller: bool) -> bool:
        """Whether to leave a caller's request to the daemon that this caller would start.

        `is_new_caller` means that the caller connected after the code was replaced.
        """
        if not self.is_replaced():
            return False
        deadline = time.monotonic() + _LONGEST_PAUSE_S
        while self._daemon.can_hand_over(env) and time.monotonic() < deadline:
            if not package_files.is_installed():
                return is_new_caller  # Only a caller from another installation can start a daemon.
            if not package_files.changed_within(_INSTALLER_DONE_S):
                return True
            await asyncio.sleep(_POLL_S)
        return False
