"""The API key that `outrider login` keeps, for callers whose environment has none.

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

_MARKER = b"The key is in the system keyring.\n"
_SERVICE = "outrider"
_READ_WAIT_S = 10
_PERSON_WAIT_S = 120


def is_key(text: str) -> bool:
    return len(text) <= KEY_CHARS and re.fullmatch("[!-~]+", text) is not None


def kept_in(home: Home) -> str | None:
    """Where the key is, in words."""
    held = _held(home)
    return None if held is None else KEYRING if held == _MARKER else home.key


def stored_key(home: Home) -> str | None:
    """Blocks. None also if the keyring is locked or out of reach."""
    held = _held(home) or b""
    if held != _MARKER:
        return held.decode(errors="replace").strip() or None
    with suppress(StoreError):
        return _keyring(lambda ring: ring.get_password(_SERVICE, home.state), _READ_WAIT_S) or None
    return None


def with_key(home: Home, env: Env) -> Env:
    """`env`, with the stored key if it has none of its own."""
    key = None if env.get(KEY, "").strip() else stored_key(home)
    return {**env, KEY: key} if key else env


def keep_key(home: Home, key: str, *, use_keyring: bool = True) -> str:
    """Keep `key` in place of any other, and say where."""

    def put(ring: Any) -> bool:
        ring.set_password(_SERVICE, home.state, key)
        return bool(ring.get_password(_SERVICE, home.state) == key)  # A disabled keyring drops it in silence.

    private_folder(home.state)
    with suppress(StoreError):
        if use_keyring and _keyring(put, _PERSON_WAIT_S):
            write_whole(home.key, _MARKER)
            return KEYRING
    with suppress(StoreError):
        forget_key(home)
    write_whole(home.key, key.encode())
    return home.key


def forget_key(home: Home) -> str | None:
    """Remove the key, and say where it was. It is out of use even if this raises."""

    def drop(ring: Any) -> None:
        if ring.get_password(_SERVICE, home.state) is not None:
            ring.delete_password(_SERVICE, home.state)

    place = kept_in(home)
    if place:
        remove(home.key)
    if place == KEYRING:
        _keyring(drop, _PERSON_WAIT_S)
    return place


def _held(home: Home) -> bytes | None:
    try:
        return read_if_there(home.key, 2 * KEY_CHARS) if os.path.isfile(home.key) else None
    except OSError as error:
        raise StoreError(f"Cannot read {home.key}: {error.strerror}.", "Mend its permissions.") from None


def _keyring(use: Callable[[Any], Any], wait_s: float) -> Any:
    """A locked keyring asks a person, who may not be there, so the wait has an end."""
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
        value, problem = None, "no answer"
    if problem:
        raise StoreError(
            f"The system keyring cannot be used ({problem}).",
            f"Outrider no longer uses the key, but its entry {_SERVICE!r} is still there: delete it yourself.",
        )
    return value
