"""All that the plugin takes from inside Hermes. None of it is a declared interface, so each may be missing."""

import json
import logging
import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

log = logging.getLogger(__name__)


def _ask(target: str, *arguments: object, if_missing: Any = None) -> Any:
    module, name = target.split(":")
    try:
        return getattr(import_module(module), name)(*arguments)
    except Exception as error:
        log.debug("Hermes did not answer %s", target, exc_info=True)
        return if_missing if isinstance(error, ImportError | AttributeError) else None


def session_key() -> str:
    return str(_ask("tools.approval:get_current_session_key", "") or "")


def address() -> str:
    """The caller's key, if a message can reach it later."""
    later = _ask("gateway.session_context:async_delivery_supported") and completion_queue() is not None
    return session_key() if later else ""


def completion_queue() -> Any:
    try:
        return import_module("tools.process_registry").process_registry.completion_queue
    except (ImportError, AttributeError):
        return None


def served() -> tuple[list[str], list[str]]:
    """The keys, and the starts of keys, that this process can deliver to before any of them has spoken."""
    manager = getattr(sys.modules.get("hermes_cli.plugins"), "_plugin_manager", None)
    terminal = getattr(getattr(manager, "_cli_ref", None), "session_id", None)
    # A gateway drops what is addressed to a platform that has not connected.
    return [terminal] if terminal else [], sorted(f"agent:main:{each.value}:" for each in _adapters())


def is_busy(key: str) -> bool:
    return any(key in getattr(adapter, "_active_sessions", ()) for adapter in _adapters().values())


def _adapters() -> dict[Any, Any]:
    gateway = getattr(sys.modules.get("gateway.run"), "_gateway_runner_ref", lambda: None)()
    return dict(getattr(gateway, "adapters", {})) if getattr(gateway, "_running", False) else {}


def folder() -> str:
    return os.environ.get("THRESHOLD_WORKSPACE_REPO") or os.environ.get("TERMINAL_CWD") or os.getcwd()


def settings() -> dict[str, Any]:
    config, found = _ask("hermes_cli.config:read_raw_config"), {}
    for name in ("ghost_cursor", "outrider"):
        if isinstance(section := _ask("hermes_cli.config:cfg_get", config, "plugins", name), dict):
            found.update(section)
    return found


def api_key() -> str:
    """Where Hermes refuses to say, the environment's key may be another profile's."""
    fallback = os.environ.get("CURSOR_API_KEY")
    return str(_ask("agent.secret_scope:get_secret", "CURSOR_API_KEY", if_missing=fallback) or "")


def is_interrupted() -> bool:
    return bool(_ask("tools.interrupt:is_interrupted"))


def touch(doing: str) -> None:
    """Keeps the gateway from taking a long wait for a hung turn."""
    if callback := _ask("tools.environments.base:_get_activity_callback"):
        callback(doing)


def progress_callback() -> Callable[[object], None] | None:
    agent = getattr(_ask("tools.environments.base:_get_activity_callback"), "__self__", None)
    if (callback := getattr(agent, "tool_progress_callback", None)) is None:
        return None

    def show(envelope: object) -> None:
        try:
            callback("reasoning.available", "cursor_edit", json.dumps(envelope), None)
        except Exception:
            log.debug("a watcher refused an envelope", exc_info=True)

    return show
