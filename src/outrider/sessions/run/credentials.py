"""A run's environment and key. They live in memory only, so after a restart a caller has to bring them again."""

import hashlib
from functools import lru_cache

from outrider.core.redaction import Redactor, secrets_in
from outrider.core.runtime import Env
from outrider.host.cursor.api_key import KEY


def key_in(env: Env) -> str:
    return env.get(KEY, "").strip()


def fingerprint(env: Env) -> str | None:
    key = key_in(env)
    return hashlib.sha256(key.encode()).hexdigest()[:16] if key else None


def redactor_for(*envs: Env) -> Redactor:
    return _redactor(frozenset(secret for env in envs for secret in secrets_in(env)))


# Its patterns are slow to compile, and most runs have the same secrets.
_redactor = lru_cache(maxsize=16)(Redactor)
