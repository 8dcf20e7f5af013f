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
from outrider.host.cursor.model_cache import CachedModels, ModelCache, source_of
from outrider.host.settings import user_settings

_CHECK_EVERY_S = 600

log = logging.getLogger(__name__)


class ModelRefresh:
    """Serves the cached lists of models, and fetches stale ones again in the background."""

    def __init__(self, daemon: ServiceHost) -> None:
        self._home = daemon.home
        self._stop = threading.Event()
        self._refreshing: set[asyncio.Future[None]] = set()
        self._checked_at: dict[str, float] = {}  # By cache file.

    def notes(self, options: Options, env: Env) -> list[str]:
        """Return what to tell a run about its model, going by the list on disk. This waits for nothing."""
        if options.model is None or options.agent in user_settings(self._home).acp:
            return []
        cache = ModelCache(self._home, source_of(options.runtime), env, self._stop)
        warning = unlisted(options.model, cache.models())
        self._refresh_soon(cache)
        return [warning] if warning else []

    async def listing(self, source: str, env: Env, *, refresh: bool) -> CachedModels:
        """Return a list of models. One that is merely old is returned at once, and replaced afterwards."""
        cache = ModelCache(self._home, source, env, self._stop)
        listing = None if refresh else await asyncio.to_thread(cache.verified)
        if listing is None:
            return await asyncio.to_thread(cache.fetch)
        if listing.stale:
            self._refresh_soon(cache)
        return listing

    @property
    def busy(self) -> bool:
        return bool(self._refreshing)

    async def close(self) -> None:
        self._stop.set()
        if self._refreshing:
            await asyncio.wait(self._refreshing, timeout=1)  # Long enough for a CLI to be ended.

    def _refresh_soon(self, cache: ModelCache) -> None:
        now = time.monotonic()
        self._checked_at = {
            path: then for path, then in self._checked_at.items() if now - then < _CHECK_EVERY_S
        }
        if cache.path in self._checked_at or self._stop.is_set():
            return
        self._checked_at[cache.path] = now
        refreshing = asyncio.create_task(asyncio.to_thread(self._refresh, cache))
        self._refreshing.add(refreshing)
        refreshing.add_done_callback(self._refreshing.discard)

    def _refresh(self, cache: ModelCache) -> None:
        try:
            listing = cache.verified()
            if listing is None or listing.stale:
                cache.fetch()
        except (OutriderError, OSError) as error:
            if not self._stop.is_set():
                log.warning("The list of models was not refreshed: %s", error)
