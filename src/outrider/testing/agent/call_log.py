"""Describes what an invocation was given, with its secrets masked so that it is safe to keep on disk."""

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from outrider.core.redaction import secrets_in

# Wider than the product's rule, which spares short and plain values so that it does not mangle text.
_SECRET_NAME = re.compile(r"(?i)(KEY|TOKEN|SECRET|PASSW(OR)?D|CREDENTIAL)S?$")
_SECRET_FLAGS = ("--api-key", "--auth-token")


class Call(NamedTuple):
    """One invocation. Wherever a secret's value stood, there is `[secret <fingerprint>]`."""

    argv: list[str]  # Without the program's name.
    cwd: str
    env: dict[str, str]
    pid: int
    stdin: str  # Empty unless the prompt was read from it.
    prompt: str | None  # None for a probe, and for a command line that was refused.

    def had(self, name: str, value: str) -> bool:
        """Whether the variable had this value, even if that is a secret."""
        return self.env.get(name) in (value, _fingerprint(value))


def masker(argv: Sequence[str]) -> Callable[[str], str]:
    """Return a function that hides the secrets of this environment and of `argv` in a text."""
    secrets = secrets_in(os.environ)
    for before, word in zip(("", *argv), argv, strict=False):
        flag, _, value = word.partition("=")
        if before in _SECRET_FLAGS:
            secrets.append(word)
        elif flag in _SECRET_FLAGS:
            secrets.append(value)
    pattern = "|".join(re.escape(secret) for secret in sorted(secrets, key=len, reverse=True) if secret)

    def mask(text: str) -> str:
        return re.sub(pattern, lambda found: _fingerprint(found[0]), text) if pattern else text

    return mask


def this_call(argv: Sequence[str], stdin: str, prompt: str | None) -> Call:
    """Describe this process's own invocation."""
    mask = masker(argv)
    env = {
        name: _fingerprint(value) if value and _SECRET_NAME.search(name) else mask(value)
        for name, value in os.environ.items()
    }
    return Call(
        argv=list(map(mask, argv)),
        cwd=os.getcwd(),
        env=env,
        pid=os.getpid(),
        stdin=mask(stdin),
        prompt=None if prompt is None else mask(prompt),
    )


def _fingerprint(value: str) -> str:
    return f"[secret {hashlib.sha256(os.fsencode(value)).hexdigest()[:8]}]"
