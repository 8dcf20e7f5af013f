"""Outrider: a supervisor for Cursor's coding agent. See docs/python.md.

Nothing is loaded until it is used.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.client.aio import AsyncClient as AsyncClient
    from outrider.client.aio import AsyncRun as AsyncRun
    from outrider.client.aio import AsyncSession as AsyncSession
    from outrider.client.blocking import Client as Client
    from outrider.client.blocking import Run as Run
    from outrider.client.blocking import Session as Session
    from outrider.client.blocking import run as run
    from outrider.client.results import Event as Event
    from outrider.client.results import Result as Result
    from outrider.core.errors import *  # noqa: F403
else:
    _HOMES = {
        **dict.fromkeys(("run", "Client", "Session", "Run"), "client.blocking"),
        **dict.fromkeys(("AsyncClient", "AsyncSession", "AsyncRun"), "client.aio"),
        **dict.fromkeys(("Event", "Result"), "client.results"),
        "OutriderError": "core.errors",
        "__version__": "core.version",
    }

    def __getattr__(name):
        from importlib import import_module

        module = import_module(f"outrider.{_HOMES.get(name, 'core.errors')}")
        if name not in _HOMES and not (name[0].isupper() and hasattr(module, name)):
            raise AttributeError(f"module 'outrider' has no attribute {name!r}")
        return getattr(module, "VERSION" if name == "__version__" else name)

    def __dir__():
        return sorted(_HOMES)
