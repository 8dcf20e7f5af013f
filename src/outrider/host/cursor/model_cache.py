"""Asks Cursor for an account's models, and caches the list on disk for a day."""

import hashlib
import os
import threading
import time

import msgspec
from msgspec import Struct

from outrider.core import model_lists
from outrider.core.capabilities import capabilities_of
from outrider.core.errors import NotSignedIn, ServiceError
from outrider.core.model_lists import Model
from outrider.core.runtime import Env
from outrider.core.secret_variables import is_proxy
from outrider.host.cursor import api
from outrider.host.cursor import cli as cursor_cli
from outrider.host.cursor.api_key import KEY
from outrider.host.files import read_if_there, remove, write_whole
from outrider.host.paths import Home, private_folder
from outrider.host.settings import user_settings

# The sources of a list.
CLI = "cli"
API = "api"
MAX_AGE_S = 24 * 3600


class CachedModels(Struct):
    """A list of models, with the account that it is for and the time at which it was fetched."""

    account: str | None
    fetched: float
    models: list[Model]

    @property
    def stale(self) -> bool:
        return not 0 <= time.time() - self.fetched < MAX_AGE_S


def source_of(runtime: str | None) -> str:
    """Return the source of a runtime's models. The CLI and the API name their models differently."""
    return API if capabilities_of(runtime).is_cloud_agent else CLI


class ModelCache:
    """The list from one source, for one key or sign-in. Only `cached` and `models` are quick."""

    def __init__(self, home: Home, source: str, env: Env, stop: threading.Event | None = None) -> None:
        self.source = source
        self._home = home
        self._env = env
        self._stop = stop
        self._key = (env.get(KEY, "") if source == API else cursor_cli.credential(env)).strip()
        # Learning who is signed in takes a process, so a sign-in's list is filed under the sign-in's folder.
        account_key = self._key or f"{cursor_cli.home_of(env)}\0{cursor_cli.user_config(env)}"
        # Behind another proxy, the same address can be another service.
        proxies = sorted({value.rpartition("@")[2] for name, value in env.items() if is_proxy(name)})
        identity = "\0".join((account_key, env.get("CURSOR_BACKEND_URL", ""), *proxies))
        digest = hashlib.sha256(os.fsencode(identity)).hexdigest()
        self.path = os.path.join(home.state, "models", f"{source}-{digest[:16]}.json")

    def cached(self) -> CachedModels | None:
        """Return the last list, however old."""
        try:
            return msgspec.json.decode(read_if_there(self.path) or b"", type=CachedModels)
        except (OSError, ValueError, msgspec.DecodeError):
            return None

    def verified(self) -> CachedModels | None:
        """Return the last list, unless the user has signed out or someone else has signed in since."""
        listing = self.cached()
        try:
            if listing is None or self._account() in (listing.account, None):
                return listing
        except NotSignedIn:
            pass
        remove(self.path)
        return None

    def fetch(self) -> CachedModels:
        """Ask Cursor for the list, and cache it."""
        account = self._account()
        if self.source == API:
            found = model_lists.from_api(api.get(self._env, "/v1/models"))
        else:
            found = model_lists.from_cli(self._cli().models())
        if not found:
            raise ServiceError("Cursor lists no models for this account.", "See cursor.com/dashboard.")
        listing = CachedModels(account, time.time(), model_lists.by_family(found))
        private_folder(os.path.dirname(self.path))
        write_whole(self.path, msgspec.json.encode(listing))
        return listing

    def models(self) -> list[Model]:
        """Return the models of the last list. There are none if there is no list yet."""
        listing = self.cached()
        return listing.models if listing else []

    def _account(self) -> str | None:
        return self._cli().email() if self.source == CLI and not self._key else None

    def _cli(self) -> cursor_cli.CursorCli:
        program = cursor_cli.find(self._env, user_settings(self._home).cursor_agent)
        cli = cursor_cli.CursorCli(program, self._env, self._stop)
        if os.path.basename(program) == "agent":
            cli.version()  # Another product of that name might take our words for a prompt.
        return cli
