"""What the store keeps of a run's caller, so that a later daemon does not act with another caller's settings.

It is only what git and HTTP go by, and never a secret. The rest has to be brought again; see run/credentials.py.
"""

import os
import re

from msgspec import Struct

from outrider.core.runtime import Env
from outrider.core.secret_variables import is_proxy
from outrider.host.process import agent_environment
from outrider.host.process.caller import USUAL_UMASK, Caller, own_limits
from outrider.host.process.own_processes import basics_of


class StoredCaller(Struct, frozen=True, omit_defaults=True):
    """A `Caller` less its secrets."""

    umask: int
    limits: dict[str, tuple[int, int]]  # Each resource's soft and hard limit.
    settings: dict[str, str]  # The variables that git and HTTP go by.
    proxies: dict[str, str] = {}  # The proxy variables that need a password, without it.
    chose_env: bool = False

    @classmethod
    def of(cls, caller: Caller) -> "StoredCaller":
        basics = basics_of(caller.env)
        proxies = {
            name: _without_password(value)
            for name, value in basics.items()
            if is_proxy(name) and "@" in value
        }
        secret_names = [*proxies, *agent_environment.secret_names(basics)]
        settings = agent_environment.without(basics, secret_names)
        return cls(caller.umask, dict(caller.limits), settings, proxies, caller.chose_env)

    def passwords_from(self, env: Env) -> dict[str, str] | None:
        """Return the proxy variables with their passwords, or None unless `env` names the same proxies."""
        found = {}
        for name, stored in self.proxies.items():
            offered = env.get(name, "")
            if "@" not in offered or _without_password(offered) != stored:
                return None
            found[name] = offered
        return found

    def restored(self, env: Env) -> dict[str, str]:
        """Return a later caller's environment, with the stored settings in place of that caller's."""
        their_settings = basics_of(env)
        rest = {name: value for name, value in env.items() if name not in their_settings}
        return rest | self.settings


def remembered_caller(stored: StoredCaller | None) -> Caller:
    """Rebuild a caller from the store. Where nothing was stored, the daemon's own settings stand in."""
    if stored is None:
        return Caller(os.environ, USUAL_UMASK, own_limits())
    return Caller(stored.settings, stored.umask, stored.limits, chose_env=stored.chose_env)


def _without_password(proxy: str) -> str:
    return re.sub(r"^(\w+://)?.*@", r"\1", proxy, flags=re.DOTALL)
