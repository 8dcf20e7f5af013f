"""What the daemon answers and the Python API returns, declared once for both sides of the socket.

Write `replies.Result`. A module of this package is loaded when one of its names is first used, so that a command
pays at start-up only for the replies that it gets. None of them may import `typing` or msgspec when it runs.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.core.replies.changes import *  # noqa: F403
    from outrider.core.replies.events import *  # noqa: F403
    from outrider.core.replies.history import *  # noqa: F403
    from outrider.core.replies.holds import *  # noqa: F403
    from outrider.core.replies.internal import *  # noqa: F403
    from outrider.core.replies.models import *  # noqa: F403
    from outrider.core.replies.notices import *  # noqa: F403
    from outrider.core.replies.results import *  # noqa: F403
else:
    # The most used come first, since a name is looked for in this order.
    PUBLIC_MODULES = ("results", "events", "changes", "notices", "history", "models", "holds")

    def __getattr__(name):
        if name[0].isupper():
            for module_name in (*PUBLIC_MODULES, "internal"):
                # `importlib` is not loaded at start-up.
                module = __import__(f"{__name__}.{module_name}", fromlist=[name])
                if hasattr(module, name):
                    globals()[name] = getattr(module, name)
                    return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
