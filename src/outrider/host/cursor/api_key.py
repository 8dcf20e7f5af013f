"""Stores the API key that `outrider login` is given, for callers whose environment has none.

The file `home.key` exists while there is one. It holds the key, or says that the keyring does.
"""

import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from outrider.core.errors import StoreError
from outrider.core.runtime import Env
from outrider.host.files import read_if_there, remove, write_whole
from outrider.host.paths import Home, private_folder

KEY = "CURSOR_API_KEY"
KEY_CHARS = 4096
KEYRING = "the system keyring"

_IN_KEYRING = b"The key is in the system keyring.\n"
_SERVICE = "outrider"
_READ_WAIT_S = 10
_USER_WAIT_S = 120


def is_key(text: str) -> bool:
    return len(text) <= KEY_CHARS and re.fullmatch("[!-~]+", text) is not None


def key_location(home: Home) -> str | None:
    """Say where the key is stored, in words for the user. Returns None if there is no key."""
    content = _read_key_file(home)
    if content is None:
        return None
    return KEYRING if content == _IN_KEYRING else home.key


def stored_key(home: Home) -> str | None:
    """Return the stored key, or None if there is none or the keyring is locked or out of reach. Blocks."""
    content = _read_key_file(home) or b""
    if content != _IN_KEYRING:
        return content.decode(errors="replace").strip() or None
    with suppress(StoreError):
        return _use_keyring(lambda ring: ring.get_password(_SERVICE, home.state), _READ_WAIT_S) or None
    return None


def with_key(home: Home, env: Env) -> Env:
    """Return `env`, with the stored key if it has none of its own."""
    key = None if env.get(KEY, "").strip() else stored_key(home)
    return {**env, KEY: key} if key else env


def store_key(home: Home, key: str, *, use_keyring: bool = True) -> str:
    """Store `key` in place of any other, and say where."""

    def save(ring: Any) -> bool:
        ring.set_password(_SERVICE, home.state, key)
        return bool(ring.get_password(_SERVICE, home.state) == key)  # A disabled keyring drops it in silence.

    private_folder(home.state)
    with suppress(StoreError):
        if use_keyring and _use_keyring(save, _USER_WAIT_S):
            write_whole(home.key, _IN_KEYRING)
            return KEYRING
    with suppress(StoreError):
        forget_key(home)
    write_whole(home.key, key.encode())
    return home.key


def forget_key(home: Home) -> str | None:
    """Remove the key, and say where it was. It is out of use even if this raises."""

    def delete(ring: Any) -> None:
        if ring.get_password(_SERVICE, home.state) is not None:
            ring.delete_password(_SERVICE, home.state)

    location = key_location(home)
    if location:
        remove(home.key)
    if location == KEYRING:
        _use_keyring(delete, _USER_WAIT_S)
    return location


def _read_key_file(home: Home) -> bytes | None:
    try:
        return read_if_there(home.key, 2 * KEY_CHARS) if os.path.isfile(home.key) else None
    except OSError as error:
        raise StoreError(f"Cannot read {home.key}: {error.strerror}.", "Mend its permissions.") from None


def _use_keyring(use: Callable[[Any], Any], wait_s: float) -> Any:
    """Call `use` with the keyring. A locked one asks the user, who may be away, so the wait is limited."""
    answers: SimpleQueue[tuple[Any, str | None]] = SimpleQueue()

    def attempt() -> None:
        try:
            import keyring

            answers.put((use(keyring), None))
        except Exception as error:  # noqa: BLE001 - each backend raises errors of its own
            answers.put((None, type(error).__name__))

    threading.Thread(target=attempt, daemon=True).start()
    try:
        value, problem = answers.get(timeout=wait_s)
    except Empty:
        value = None
        problem = "no answer"
    if problem:
        raise StoreError(
            f"The system keyring cannot be used ({problem}).",
            f"Outrider no longer uses the key, but its entry {_SERVICE!r} is still there: delete it yourself.",
        )
    return value
