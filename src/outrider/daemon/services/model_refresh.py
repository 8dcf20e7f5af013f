"""Keeps the lists of models fresh, without ever making a run wait for one."""

import asyncio
import logging
import threading
import time

from outrider.core.errors import OutriderError
from outrider.core.model_lists import unlisted
from outrider.core.options import Options
from outrider.core.runtime import Env
from outrider.daemon.service_host import ServiceHost
from outrider.host.cursor.model_cache import Listing, ModelCache, source_of
from outrider.host.settings import user_settings

_LOOK_EVERY_S = 600

log = logging.getLogger(__name__)


class ModelRefresh:
    def __init__(self, daemon: ServiceHost) -> None:
        self._home = daemon.home
        self._stop = threading.Event()
        self._refreshing: set[asyncio.Future[None]] = set()
        self._looked: dict[str, float] = {}

    def notes(self, options: Options, env: Env) -> list[str]:
        """What to tell a run about its model, by the list on disk. It waits for nothing."""
        if options.model is None or options.agent in user_settings(self._home).acp:
            return []
        shelf = ModelCache(self._home, source_of(options.runtime), env, self._stop)
        warning = unlisted(options.model, shelf.models())
        self._refresh_soon(shelf)
        return [warning] if warning else []

    async def listing(self, source: str, env: Env, *, afresh: bool) -> Listing:
        """A list that is merely old is returned at once, and replaced afterwards."""
        shelf = ModelCache(self._home, source, env, self._stop)
        listing = None if afresh else await asyncio.to_thread(shelf.verified)
        if listing is None:
            return await asyncio.to_thread(shelf.fetch)
        if listing.stale:
            self._refresh_soon(shelf)
        return listing

    @property
    def busy(self) -> bool:
        return bool(self._refreshing)

    async def close(self) -> None:
        self._stop.set()
        if self._refreshing:
            await asyncio.wait(self._refreshing, timeout=1)  # Long enough for a CLI to be ended.

    def _refresh_soon(self, shelf: ModelCache) -> None:
        now = time.monotonic()
        self._looked = {path: then for path, then in self._looked.items() if now - then < _LOOK_EVERY_S}
        if shelf.path in self._looked or self._stop.is_set():
            return
        self._looked[shelf.path] = now
        refreshing = asyncio.create_task(asyncio.to_thread(self._refresh, shelf))
        self._refreshing.add(refreshing)
        refreshing.add_done_callback(self._refreshing.discard)

    def _refresh(self, shelf: ModelCache) -> None:
        try:
            listing = shelf.verified()
            if listing is None or listing.stale:
                shelf.fetch()
        except (OutriderError, OSError) as error:
            if not self._stop.is_set():
                log.warning("The list of models was not refreshed: %s", error)
