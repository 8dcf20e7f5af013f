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
    from outrider.client.keywords import *  # noqa: F403
    from outrider.core.errors import *  # noqa: F403
    from outrider.core.replies.changes import *  # noqa: F403
    from outrider.core.replies.events import *  # noqa: F403
    from outrider.core.replies.history import *  # noqa: F403
    from outrider.core.replies.holds import *  # noqa: F403
    from outrider.core.replies.models import *  # noqa: F403
    from outrider.core.replies.notices import *  # noqa: F403
    from outrider.core.replies.results import *  # noqa: F403

    __version__: str
else:
    # The functions, clients and type aliases. The errors and the other types are found by `_public_classes`.
    _MODULE_OF = {
        **dict.fromkeys(("run", "Client", "Session", "Run"), "client.blocking"),
        **dict.fromkeys(("AsyncClient", "AsyncSession", "AsyncRun"), "client.aio"),
        **dict.fromkeys(("Runtime", "Mode", "EventKind", "StrPath", "Strings"), "client.keywords"),
        "Event": "core.replies.events",
    }

    def _load(module_name):
        from importlib import import_module

        return import_module(f"outrider.{module_name}")

    def _public_classes():
        """Yield the name and the class of each error and type, loading their modules one at a time."""
        reply_modules = [f"core.replies.{name}" for name in _load("core.replies").PUBLIC_MODULES]
        for module_name in ("core.errors", *reply_modules, "client.keywords"):
            module = _load(module_name)
            for name, value in vars(module).items():
                is_defined_there = isinstance(value, type) and value.__module__ == module.__name__
                if is_defined_there and not name.startswith("_"):
                    yield name, value

    def __getattr__(name):
        if name == "__version__":
            return _load("core.version").VERSION
        if name in _MODULE_OF:
            return getattr(_load(_MODULE_OF[name]), name)
        if name[:1].isupper():
            for class_name, public_class in _public_classes():
                if class_name == name:
                    globals()[name] = public_class
                    return public_class
        raise AttributeError(f"module 'outrider' has no attribute {name!r}")

    def __dir__():
        return sorted(["__version__", *_MODULE_OF, *dict(_public_classes())])
