"""Telling which environment variables hold a secret, by name and by value. A hook comes this way, so it is light."""

from __future__ import annotations

import re

CURSOR_KEYS = ("CURSOR_API_KEY", "CURSOR_AUTH_TOKEN")

_SECRET_WORD = (
    r"(?i)(?:TOKEN|SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIAL|SSHPASS|(?:API|ACCESS|PRIVATE|SECRET)KEY"
    r"|_KEY|_PASS|_PWD|_PW|_PAT|_AUTH|_CRED|_COOKIE|_BEARER|(?:^|_)JWT|^(?:BW|OP)_SESSION)S?\d*(?=_|$)"
)
# It tells where a secret is kept or how it is used.
_SETTING = (
    r"(?i)_(?:FILE|PATH|DIR|HOME|SOCK|URL|URI|ENDPOINT|HOST|DOMAIN|PORT|NAME|USER|USERNAME|ID|TYPE|MODE|METHOD"
    r"|STORE|PROVIDER|HELPER|ENV|COMMAND|CMD|MODEL)$|PUBLIC_KEY$|PUBLISHABLE_KEY$|^GIT_CONFIG_KEY_\d+$"
)
_PASSWORD_IN_URL = r"://[^\s/:]*:([^\s/]+)@"
_OTHERS_WITHIN = (
    r"://([\w-]{20,256})@"  # a token in place of a user
    r"|(?i:(?:password|pwd|secret|token|api_?key|accountkey|accesskey|\bsig)\"?[=:]\"?)([^\s;&\"'$]{4,512})"
    r"|(?:hooks\.slack\.com/services|/api/webhooks)/[\w/-]{1,128}/([\w-]{16,256})"
)


def has_secret_name(name: str) -> bool:
    return bool(re.search(_SECRET_WORD, name)) and not re.search(_SETTING, name)


def is_proxy(name: str) -> bool:
    return name.lower().endswith("_proxy")


def secrets_within(name: str, value: str) -> list[str]:
    """The passwords and tokens inside an address, a connection string or a piece of JSON."""
    if not re.search("[@=:]", value):
        return []
    # A proxy is often written without its scheme.
    found = re.findall(_PASSWORD_IN_URL, f"://{value}" if is_proxy(name) else value)
    # Search paths, colour tables and shell functions are long, and hold none.
    if not value.startswith(("/", "()")) and name != "LS_COLORS":
        found += ("".join(groups) for groups in re.findall(_OTHERS_WITHIN, value))
    return found
