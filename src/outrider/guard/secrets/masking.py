"""Masks the secret values in a file. A value is shown only if it is plainly a setting. No I/O."""

from __future__ import annotations

import re

MASK = "<masked>"

_SECRET_PARTS = (
    r"secret|token|passw|passphrase|passcode|credential|private|mnemonic|webhook|signature|bearer|apikey"
    r"|(?:key|pass|pwd|salt)s?\b|\b(?:pw|pin|pat|otp|jwt|dsn|auth|seed|cookie|licen[sc]e|cert|hmac|pepper)\b"
)
# After a secret's word, these endings name something about the secret: TOKEN_TTL, KEY_FILE.
_ABOUT_A_SECRET = (
    r"\b(?:file|path|dir|url|uri|endpoint|domain|host|port|ttl|expiry|expires in|timeout|seconds|ms|algorithm"
    r"|type|mode|provider|enabled|disabled|length|size|limit)$"
)
_SETTING_ENDINGS = (
    r"(?:path|home|dir|root|port|version)s?|\b(?:env|environment|mode|host|hostname|domain|origins?|url|uri"
    r"|endpoint|file|folder|level|region|zone|tz|timezone|locale|lang|language|model|provider|driver|backend"
    r"|engine|adapter|type|format|name|user|username|database|db|schema|bucket|queue|prefix|stage|target"
    r"|profile|network|branch|debug|verbose|enabled?|disabled?|timeout|ttl|expiry|expires in|interval|size"
    r"|limit|count|workers|ms|seconds|algorithm|opts|options|flags|shell|term|editor|display|proxy"
    r"|title|theme|storage|from|email|currency|country|strategy|transport|connection|channel|project)"
)
# Variables of the shell and of toolchains, and those that a bundler puts into a public page.
_PLAIN_FAMILIES = (
    r"(?:node|nvm|npm config|pnpm|python|pyenv|virtual|venv|conda|java|jdk|android|rust|rustup|cuda|ld|dyld"
    r"|lc|xdg|tmp|temp|pwd|ci|color|wayland|wsl|tmux|ssh auth sock|vite|next public|expo public|react app)"
)
_ADDRESS_WITH_PASSWORD = (
    r"(?:database|db|postgres|pg|mysql|mongo|redis|amqp|broker|smtp|direct|rpc|hook).* ur[il]$"
)
_NAME = r"[A-Z_][A-Z\d_.-]*+|(?:[A-Z]?[a-z]++\d*+|[A-Z]{2,4}(?![a-z])|[_.-])++"
_SETTING = re.compile(
    rf"""(\s*(?:(?:#|//|;|-|export|set)\s*)*+["']?({_NAME})["']?\s*(?:=(?!=)|:(?=\s|$))\s*)(.*?)(,?\s*)"""
)
# The last line of an encoded key ends in `=`, and so looks like a name.
_RANDOM_NAME = r"(?:[A-Za-z]++\d++){2}[A-Za-z\d]{3}|[A-Za-z\d]{32}"
_SECTION = r"\s*(?:\[[\w .-]{1,40}\]|[][{}(),\s-]*)\s*"
_SWITCH = r"(?i)true|false|yes|no|on|off|null|none|\d{1,5}(?:\.\d{1,3})?(?:ms|[smhdkg]b?)?"
_WORD = r"[A-Z]?[a-z]{1,16}\d?|[A-Z]{1,12}|\d{1,5}|20\d{6}|[a-z\d]{1,4}|(?:[A-Z][a-z]{2,12}){2,3}"
_LONGEST_LINE = 400  # Of those that may be shown.


def _words(name: str) -> str:
    """Split a name into lower-case words: `apiKey` and `API_KEY` are both `api key`."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)).lower()


def _names_setting(name: str) -> bool:
    return bool(re.search(rf"(?:{_SETTING_ENDINGS})$", _words(name)))


def _mentions_secret(name: str) -> bool:
    return bool(re.search(_SECRET_PARTS, _words(name)))


def is_plain_name(name: str, *, is_whole: bool) -> bool:
    """Whether a variable is harmless whatever its value. Unless `is_whole`, `name` may be part of a longer name."""
    words = _words(name)
    if re.fullmatch(_PLAIN_FAMILIES, words):
        return True
    if not words or _mentions_secret(name) or re.search(_ADDRESS_WITH_PASSWORD, words):
        return False
    if words in ("db", "database", "url", "uri"):
        return False
    return is_whole or _names_setting(name) or bool(re.match(rf"{_PLAIN_FAMILIES}\b", words))


def is_in_plain_words(text: str) -> bool:
    """Whether no part of it looks random."""
    return all(re.fullmatch(_WORD, word) for word in re.findall(r"[^\W_]+", text))


def _is_plain_value(name: str, value: str) -> bool:
    if value in ("", "{", "[", "{}", "[]") or re.fullmatch(r"\$\{[A-Z_]+\}", value):
        return True
    if _mentions_secret(name) and not re.search(_ABOUT_A_SECRET, _words(name)):
        return False
    if re.fullmatch(_SWITCH, value):
        return True
    # An address can carry a password before its host, or a key in its query.
    is_plain_form = re.fullmatch(r"[\w ,./:~*+-]{1,200}|[\w.+-]{1,40}@[\w.-]{1,60}", value)
    if not is_plain_form or not is_in_plain_words(value):
        return False
    if "://" in value:
        return not re.search(r"hook|secret|token", f"{name} {value}".lower())
    if not _names_setting(name):
        return bool(re.fullmatch(r"[a-z]{1,5}", value))
    return not (":" in value and _mentions_secret(value))


def _is_plain_comment(text: str) -> bool:
    gives_one = re.search(
        r"(?i)(?:pass\w{0,6}|secret|token|key|pin)\s*(?:[:=]|\b(?:is|was)\b)\s*\S+\s*$", text
    )
    has_random_word = any(not is_in_plain_words(word) for word in re.findall(r"[^\W_]{7,}", text))
    return not (gives_one or has_random_word or re.search(r":\S+@", text))


def _split_value(text: str) -> tuple[str, str, str]:
    """Return a value without its quotes, the comment after it, and the quote that it leaves open."""
    if text[:1] not in ("'", '"', "`"):
        value, _, comment = text.partition(" #")
        return value.strip(), comment, ""
    quote = text[:3] if text[:3] in ('"""', "'''") else text[0]
    unescaped = re.sub(r"\\.", "?", text[len(quote) :])
    value, closed, rest = unescaped.partition(quote)
    open_quote = "" if closed else quote
    return value, rest, open_quote


def masked_lines(lines: list[str]) -> list[str]:
    """Return each line as it may be shown. One that holds no secret comes back unchanged."""
    shown = []
    closer = ""  # What ends the value that an earlier line began.
    for line in lines:
        if closer:
            shown.append(MASK if line.strip() else line)
            if closer in line:
                closer = ""
            continue
        text, closer = _masked(line)
        if not closer and "-----BEGIN" in line and "-----END" not in line:
            closer = "-----END"
        shown.append(text)
    return shown


def _masked(line: str) -> tuple[str, str]:
    """Return the line as it may be shown, and the quote that it leaves open."""
    is_comment = line.lstrip().startswith(("#", "//", ";"))
    start = line[:_LONGEST_LINE]
    setting = _SETTING.fullmatch(start)
    # In a comment, a colon is only punctuation.
    if setting is None or (is_comment and "=" not in setting[1]) or re.search(_RANDOM_NAME, setting[2]):
        is_plain = _is_plain_comment(start) if is_comment else re.fullmatch(_SECTION, start)
        shown = line if is_plain and line == start else MASK
        return shown, ""
    label, name, text, _ = setting.groups()
    value, rest, quote = _split_value(text + line[len(start) :])
    is_plain_rest = not rest.strip() or (_is_plain_comment(rest) and " " in rest)
    if not quote and _is_plain_value(name, value) and is_plain_rest:
        return line, ""
    open_quote = "" if is_comment else quote
    return label + MASK, open_quote
