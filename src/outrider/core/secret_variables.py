"""Tells which environment variables hold a secret, by name and by value.

A hook imports this module, so its patterns are compiled only when they are used.
"""

from __future__ import annotations

import re

CURSOR_KEYS = ("CURSOR_API_KEY", "CURSOR_AUTH_TOKEN")

_SECRET_WORD = (
    r"(?i)(?:TOKEN|SECRET|PASS(?:W(?:OR)?D|PHRASE|CODE)|CREDENTIAL|AUTHORIZATION|MNEMONIC"
    r"|(?:SSH|DB|KEY|STORE)PASS|(?:API|APP|ACCESS|MASTER|PRIVATE|SECRET)KEY"
    r"|_(?:KEY|PASS|PWD|PW|PAT|AUTH|CRED|COOKIE|BEARER|SALT)|^(?:KEY|PASS|AUTH|CRED|COOKIE|BEARER)(?=S?$)"
    r"|(?:^|_)JWT|^(?:BW|OP)_SESSION)S?\d*(?=_|$)"
)
# A name that ends like this says where a secret is kept or how it is used, and holds none itself.
_SETTING = (
    r"(?i)_(?:FILE|PATH|DIR|HOME|SOCK|URL|URI|ENDPOINT|HOST|DOMAIN|PORT|NAME|USER|USERNAME|ID|TYPE|MODE|METHOD"
    r"|STORE|PROVIDER|HELPER|ENV|COMMAND|CMD|MODEL)$|PUBLIC_KEY$|PUBLISHABLE_KEY$|^GIT_CONFIG_KEY_\d+$"
)
# These hold a secret, though they end as a setting does or have no secret word. Bundler's are named for a host.
_SECRET_NAME = r"(?i)(?:_SECRET_ID|WEBHOOK|WEBHOOK_URL)$|^BUNDLE_\w+__(?:COM|ORG|NET|IO|DEV)$"
_PASSWORD_IN_URL = r"://[^\s/:]*:([^\s/]+)@"
_SECRET_IN_VALUE = (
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
    """Return the passwords and tokens inside an address, a connection string or a piece of JSON."""
    if not re.search("[@=: ]", value):
        return []
    # A proxy is often written without its scheme.
    with_scheme = f"://{value}" if is_proxy(name) else value
    found = re.findall(_PASSWORD_IN_URL, with_scheme)
    # Search paths, colour tables and shell functions are long, and hold none.
    if not value.startswith(("/", "()")) and name != "LS_COLORS":
        found += ("".join(groups) for groups in re.findall(_SECRET_IN_VALUE, value))
    return found
