"""What the store keeps of a run's caller, so that a later daemon does not act with another caller's settings.

It is only what git and HTTP go by, and never a secret. The rest has to be brought again; see credentials.py.
"""

import os
import re

from msgspec import Struct

from outrider.core.runtime import Env
from outrider.core.secret_variables import is_proxy
from outrider.host.process import agent_environment
from outrider.host.process.caller import USUAL_UMASK, Caller, own_limits
from outrider.host.process.own_processes import basics_of


class Origin(Struct, frozen=True, omit_defaults=True):
    umask: int
    limits: dict[str, tuple[int, int]]
    settings: dict[str, str]
    proxies: dict[str, str] = {}  # Those that need a password, without it.
    chose_env: bool = False

    @classmethod
    def of(cls, caller: Caller) -> "Origin":
        basics = basics_of(caller.env)
        proxies = {
            name: _without_password(value)
            for name, value in basics.items()
            if is_proxy(name) and "@" in value
        }
        settings = agent_environment.without(basics, [*proxies, *agent_environment.secret_names(basics)])
        return cls(caller.umask, dict(caller.limits), settings, proxies, caller.chose_env)

    def passwords_from(self, env: Env) -> dict[str, str] | None:
        """The proxy variables in whole, if `env` names the same proxies."""
        found = {name: env.get(name, "") for name in self.proxies}
        same = all(
            "@" in value and _without_password(value) == self.proxies[name] for name, value in found.items()
        )
        return found if same else None

    def restored(self, env: Env) -> dict[str, str]:
        """A later caller's environment, with our settings in place of theirs."""
        theirs = basics_of(env)
        return {name: value for name, value in env.items() if name not in theirs} | self.settings


def remembered_caller(origin: Origin | None) -> Caller:
    if origin is None:
        return Caller(os.environ, USUAL_UMASK, own_limits())
    return Caller(origin.settings, origin.umask, origin.limits, chose_env=origin.chose_env)


def _without_password(proxy: str) -> str:
    return re.sub(r"^(\w+://)?.*@", r"\1", proxy, flags=re.DOTALL)
