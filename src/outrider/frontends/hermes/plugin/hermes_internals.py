"""Wraps all that the plugin takes from inside Hermes. None of it is a declared interface, so any may be missing."""

import json
import logging
import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

log = logging.getLogger(__name__)


def _call_hermes(target: str, *arguments: object, if_missing: Any = None) -> Any:
    """Call `module:function`. Return `if_missing` if Hermes has no such function, and None if it fails."""
    module, name = target.split(":")
    try:
        return getattr(import_module(module), name)(*arguments)
    except Exception as error:
        log.debug("Hermes did not answer %s", target, exc_info=True)
        return if_missing if isinstance(error, ImportError | AttributeError) else None


def session_key() -> str:
    """Return the key of the chat that this thread works for."""
    return str(_call_hermes("tools.approval:get_current_session_key", "") or "")


def notice_key() -> str:
    """Return the current chat's key if a message can reach it later, and otherwise the empty string."""
    supported = _call_hermes("gateway.session_context:async_delivery_supported")
    if supported and completion_queue() is not None:
        return session_key()
    return ""


def completion_queue() -> Any:
    try:
        return import_module("tools.process_registry").process_registry.completion_queue
    except (ImportError, AttributeError):
        return None


def reachable_chats() -> tuple[list[str], list[str]]:
    """Return the keys, and the prefixes of keys, that this process can deliver to before any chat has spoken."""
    manager = getattr(sys.modules.get("hermes_cli.plugins"), "_plugin_manager", None)
    terminal = getattr(manager, "_cli_ref", None)
    terminal_key = getattr(terminal, "session_id", None)
    keys = [terminal_key] if terminal_key else []
    # A gateway drops what is addressed to a platform that has not connected.
    prefixes = sorted(f"agent:main:{platform.value}:" for platform in _adapters())
    return keys, prefixes


def is_busy(key: str) -> bool:
    return any(key in getattr(adapter, "_active_sessions", ()) for adapter in _adapters().values())


def _adapters() -> dict[Any, Any]:
    """Return the running gateway's adapters, by platform."""
    gateway = getattr(sys.modules.get("gateway.run"), "_gateway_runner_ref", lambda: None)()
    return dict(getattr(gateway, "adapters", {})) if getattr(gateway, "_running", False) else {}


def folder() -> str:
    return os.environ.get("THRESHOLD_WORKSPACE_REPO") or os.environ.get("TERMINAL_CWD") or os.getcwd()


def settings() -> dict[str, Any]:
    """Return the plugin's settings in config.yaml, over those that ghost_cursor had there."""
    config = _call_hermes("hermes_cli.config:read_raw_config")
    found = {}
    for name in ("ghost_cursor", "outrider"):
        section = _call_hermes("hermes_cli.config:cfg_get", config, "plugins", name)
        if isinstance(section, dict):
            found.update(section)
    return found


def api_key() -> str:
    """Return this profile's key. If Hermes refuses to say, there is none: the environment's may be another's."""
    fallback = os.environ.get("CURSOR_API_KEY")
    return str(_call_hermes("agent.secret_scope:get_secret", "CURSOR_API_KEY", if_missing=fallback) or "")


def is_interrupted() -> bool:
    return bool(_call_hermes("tools.interrupt:is_interrupted"))


def report_activity(doing: str) -> None:
    """Keep the gateway from taking a long wait for a hung turn."""
    if callback := _call_hermes("tools.environments.base:_get_activity_callback"):
        callback(doing)


def progress_callback() -> Callable[[object], None] | None:
    agent = getattr(_call_hermes("tools.environments.base:_get_activity_callback"), "__self__", None)
    callback = getattr(agent, "tool_progress_callback", None)
    if callback is None:
        return None

    def show(envelope: object) -> None:
        try:
            callback("reasoning.available", "cursor_edit", json.dumps(envelope), None)
        except Exception:
            log.debug("a watcher refused an envelope", exc_info=True)

    return show
