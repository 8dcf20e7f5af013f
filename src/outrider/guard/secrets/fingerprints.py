"""Finds a run's secrets in a hook's payload, for a process that does not have them.

A hook has the agent's environment, from which secrets are withheld, but the agent can still come upon one in a file.
So the run's context holds a print of each: its first two characters, its length and a short salted hash.
"""

from __future__ import annotations

import json

from outrider.guard.record import chain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    Print = tuple[str, int, str]

_START_CHARS = 2
_HASH_CHARS = 10


def prints_of(secrets: Iterable[str], salt: str) -> list[Print]:
    """Return the print of each secret as JSON spells it, and as JSON inside JSON does, as in a tool's output."""
    once = {_escaped(secret) for secret in secrets}
    spellings = once | {_escaped(text) for text in once}
    return [(text[:_START_CHARS], len(text), _hash(text, salt)) for text in sorted(spellings)]


def found_in(payload: object, prints: Sequence[Print], salt: str) -> Iterator[str]:
    """Yield the secrets, as the payload's strings spell them."""
    text = json.dumps(payload) if prints else ""
    for start, length, wanted in prints:
        at = text.find(start)
        while at >= 0 and _hash(text[at : at + length], salt) != wanted:
            at = text.find(start, at + 1)
        if at >= 0:
            yield json.loads(f'"{text[at : at + length]}"')


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1]


def _hash(text: str, salt: str) -> str:
    return chain.digest(f"{salt}{text}".encode())[:_HASH_CHARS]
