"""A run's environment and key. They live in memory only, so after a restart a caller has to bring them again."""

import hashlib
from functools import lru_cache

from outrider.core.redaction import Redactor, secrets_in
from outrider.core.runtime import Env
from outrider.host.cursor.api_key import KEY

_FINGERPRINT_CHARS = 16

# A redactor's patterns are slow to compile, and most runs have the same secrets.
_cached_redactor = lru_cache(maxsize=16)(Redactor)


def key_in(env: Env) -> str:
    """Return Cursor's API key, or "" if the environment has none."""
    return env.get(KEY, "").strip()


def fingerprint(env: Env) -> str | None:
    """Return enough of a hash of the API key to know it again. That may be stored."""
    key = key_in(env)
    if not key:
        return None
    return hashlib.sha256(key.encode()).hexdigest()[:_FINGERPRINT_CHARS]


def redactor_for(*envs: Env) -> Redactor:
    """Return a redactor of the secrets in these environments."""
    return _cached_redactor(frozenset(secret for env in envs for secret in secrets_in(env)))
