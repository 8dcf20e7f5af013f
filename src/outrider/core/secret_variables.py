"""Telling which environment variables hold a secret, by name and by value. A hook comes this way, so it is light."""

from __future__ import annotations

import re

CURSOR_KEYS = ("CURSOR_API_KEY", "CURSOR_AUTH_TOKEN")

_SECRET_WORD = (
    r"(?i)(?:TOKEN|SECRET|PASS(?:W(?:OR)?D|PHRASE|CODE)|CREDENTIAL|AUTHORIZATION|MNEMONIC"
    r"|(?:SSH|DB|KEY|STORE)PASS|(?:API|APP|ACCESS|MASTER|PRIVATE|SECRET)KEY"
    r"|_(?:KEY|PASS|PWD|PW|PAT|AUTH|CRED|COOKIE|BEARER|SALT)|^(?:KEY|PASS|AUTH|CRED|COOKIE|BEARER)(?=S?$)"
    r"|(?:^|_)JWT|^(?:BW|OP)_SESSION)S?\d*(?=_|$)"
)
# It tells where a secret is kept or how it is used.
_SETTING = (
    r"(?i)_(?:FILE|PATH|DIR|HOME|SOCK|URL|URI|ENDPOINT|HOST|DOMAIN|PORT|NAME|USER|USERNAME|ID|TYPE|MODE|METHOD"
    r"|STORE|PROVIDER|HELPER|ENV|COMMAND|CMD|MODEL)$|PUBLIC_KEY$|PUBLISHABLE_KEY$|^GIT_CONFIG_KEY_\d+$"
)
# These are secret in whole, though they end as a setting does or have no secret word. Bundler's name a host.
_SECRET_NAME = r"(?i)(?:_SECRET_ID|WEBHOOK|WEBHOOK_URL)$|^BUNDLE_\w+__(?:COM|ORG|NET|IO|DEV)$"
_PASSWORD_IN_URL = r"://[^\s/:]*:([^\s/]+)@"
_OTHERS_WITHIN = (
    r"://([\w-]{20,256})@"  # a token in place of a user
    r"|(?i:(?:password|pwd|secret|token|api[_-]?key|accountkey|accesskey|\bsig)\"?[=:]\"?)([^\s;&\"'$]{4,512})"
    r"|\bsshpass +-p *['\"]?([^\s'\"]{1,512})"
    r"|(?:hooks\.slack\.com/services|/api/webhooks)/[\w/-]{1,128}/([\w-]{16,256})"
)


def has_secret_name(name: str) -> bool:
    if re.search(_SECRET_NAME, name):
        return True
    return bool(re.search(_SECRET_WORD, name)) and not re.search(_SETTING, name)


def is_proxy(name: str) -> bool:
    return name.lower().endswith("_proxy")


def secrets_within(name: str, value: str) -> list[str]:
    """The passwords and tokens inside an address, a connection string or a piece of JSON."""
    if not re.search("[@=: ]", value):
        return []
    # A proxy is often written without its scheme.
    found = re.findall(_PASSWORD_IN_URL, f"://{value}" if is_proxy(name) else value)
    # Search paths, colour tables and shell functions are long, and hold none.
    if not value.startswith(("/", "()")) and name != "LS_COLORS":
        found += ("".join(groups) for groups in re.findall(_OTHERS_WITHIN, value))
    return found
