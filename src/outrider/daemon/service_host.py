"""What the daemon and its services need of each other. Services import this module, never `app`."""

import asyncio
from collections.abc import Callable
from typing import Protocol, TypeVar

from outrider.core.runtime import Env, Runtime
from outrider.host.paths import Home
from outrider.sessions.external_runs import Adoption
from outrider.sessions.intake import Intake
from outrider.sessions.supervisor import Supervisor


class Service(Protocol):
    """A long-lived part of the daemon, which `ServiceHost.service` makes on first use.

    One whose work the next daemon could not take up also has the property `prevents_handover`.
    """

    @property
    def busy(self) -> bool:
        """Whether the daemon must stay for it."""

    async def close(self) -> None: ...


S = TypeVar("S", bound=Service)


class ServiceHost(Protocol):
    """The daemon, as a service sees it."""

    home: Home
    opened: asyncio.Event  # Set once a caller has opened the session store.

    @property
    def supervising(self) -> Supervisor | None:
        """The supervisor, or None while nobody has opened the session store."""

    def supervisor(self, env: Env) -> Supervisor:
        """Return the supervisor, opening the session store if need be."""

    def intake(self, env: Env) -> Intake: ...

    def adoption(self, env: Env) -> Adoption: ...

    async def with_api_key(self, env: dict[str, str]) -> dict[str, str]:
        """Return `env`, with the key from `outrider login` if it has none of its own."""

    async def runtime(self, name: str) -> Runtime: ...

    def service(self, kind: Callable[["ServiceHost"], S]) -> S:
        """Return the daemon's one service of this kind."""
