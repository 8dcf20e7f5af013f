"""Hides known secrets, and anything in the form of a well-known secret, in whole texts and in streamed ones.

`secret_forms.py` describes the forms.
"""

from __future__ import annotations

import json
import re
from functools import cached_property

from outrider.core import secret_forms
from outrider.core.secret_variables import CURSOR_KEYS, has_secret_name, secrets_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

REDACTED = "[redacted]"

_MIN_SECRET_CHARS = 8
# Compiling the pattern of hints takes a tenth of a hook's time, and few calls have even the start of a secret.
# So a process looks for plain cues in its first short texts. Once compiled, the pattern is the quicker.
_CUE_SEARCH_BYTES = 16_384
_cue_searches_left = iter([True] * 50)
_NOT_A_SECRET = (
    r"(~|\.{1,2})?/[\w.@ /-]*|\w+://.*"  # a path or an address
    r"|[\d.,:_ -]{1,15}"  # a number or a date
    r"|(?=.{,19}$)([A-Z]?[a-z]+|[A-Z]+)([_. -]([A-Z]?[a-z]+|[A-Z]+))*"  # plain words
)


def secrets_in(env: Mapping[str, str]) -> list[str]:
    """Return the values in an environment that are worth hiding wherever they turn up."""
    found: list[str] = []
    for name, unstripped in env.items():
        value = unstripped.strip()
        if name in CURSOR_KEYS or (has_secret_name(name) and _could_be_secret(value)):
            found.append(value)
        for password in filter(_could_be_secret, secrets_within(name, value)):
            from urllib.parse import unquote  # Slow to import, and a hook comes this way.

            found += [password, unquote(password)]
    return [value for value in dict.fromkeys(found) if len(value) >= _MIN_SECRET_CHARS]


def _could_be_secret(value: str) -> bool:
    return not re.fullmatch(_NOT_A_SECRET, value, re.ASCII)


class Redactor:
    """Replaces the given values, and anything in a well-known secret's form, with REDACTED."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets = frozenset(filter(None, secrets))
        spellings = set(self.secrets)
        # Raw JSON lines pass through `text` too, and there a value appears escaped.
        for secret in self.secrets:
            spellings.add(json.dumps(secret)[1:-1])
            spellings.add(json.dumps(secret, ensure_ascii=False)[1:-1])
        # The longest come first, since one secret may begin with another.
        self._spellings = sorted(spellings, key=lambda spelling: (-len(spelling), spelling))
        self._plain_parts = tuple({_longest_unescaped_part(secret) for secret in self.secrets})

    def joined(self, other: Redactor) -> Redactor:
        """Return a redactor that hides what either of the two hides."""
        if self.secrets <= other.secrets:
            return other
        if other.secrets <= self.secrets:
            return self
        return Redactor(self.secrets | other.secrets)

    def text(self, text: str, before: str = "") -> str:
        """Redact a whole text, or the tail that `split` held back."""
        if not self.suspect(text.encode("utf-8", "surrogatepass")):
            return text
        start = len(before)
        in_context = before + text
        matches = self._whole_pattern.finditer(in_context, start)
        return self._replace(in_context, matches, start, len(in_context))

    def split(self, text: str, before: str = "") -> tuple[str, str]:
        """Return what is safe to release, redacted, and the raw tail to put before the next delta.

        `before` is the last character released so far. End the stream with `text(tail, before)`.
        """
        start = len(before)
        in_context = before + text
        matches = list(self._stream_pattern.finditer(in_context, start))
        cut = len(in_context)
        if matches and matches[-1].lastgroup == "begun":
            cut = matches.pop().start()
        # A secret that ends at the cut is held back too, so that what follows sees its true last character.
        if matches and matches[-1].end() == cut:
            cut = matches.pop().start()
        return self._replace(in_context, matches, start, cut), in_context[cut:]

    def value(self, value: Any) -> Any:
        """Redact every string and key in a JSON-like value."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return list(map(self.value, value))
        if isinstance(value, tuple):
            return tuple(map(self.value, value))
        if not isinstance(value, dict):
            return value
        redacted: dict[Any, Any] = {}
        for key, item in value.items():
            new_key = self.value(key)
            # Two keys may both become REDACTED. A number keeps them apart.
            if new_key != key and (new_key in redacted or new_key in value):
                new_key = f"{new_key} {len(redacted)}"
            redacted[new_key] = self._redact_field(key, item) if isinstance(item, str) else self.value(item)
        return redacted

    def suspect(self, encoded: bytes) -> bool:
        """Whether this JSON may hold a secret. If not, `value` would change nothing in it."""
        for part in self._plain_parts:
            if encoded.find(part) >= 0:
                return True
        tries_cues = next(_cue_searches_left, False) and len(encoded) < _CUE_SEARCH_BYTES
        if tries_cues and not secret_forms.has_cue(encoded):
            return False
        return secret_forms.hint_pattern().search(encoded) is not None

    def _redact_field(self, key: object, text: str) -> str:
        """Redact a field's text, which may be a secret only because of its key, as for `Authorization`."""
        if isinstance(key, str) and key.lower() in secret_forms.LABELS:
            label = f"{key}:"
            labelled = self.text(label + text)
            if labelled.startswith(label):
                return labelled.removeprefix(label)
        return self.text(text)

    def _replace(self, text: str, matches: Iterable[re.Match[str]], start: int, end: int) -> str:
        """Return `text[start:end]` with REDACTED in place of each match."""
        pieces = []
        for match in matches:
            pieces.append(text[start : match.start()])
            # A form's label stays, but can hold a secret of its own: a token as a URL's user.
            if match.lastindex:
                pieces.append(self.text(match[match.lastindex]))
            pieces.append(REDACTED)
            start = match.end()
        pieces.append(text[start:end])
        return "".join(pieces)

    @cached_property
    def _whole_pattern(self) -> re.Pattern[str]:
        return self._compile([])

    @cached_property
    def _stream_pattern(self) -> re.Pattern[str]:
        """Matches whole secrets too, but prefers the beginning of one that runs into the end of the text."""
        beginnings = [secret_forms.beginning_of(spelling) for spelling in self._spellings]
        beginnings += [form.begun for form in secret_forms.all_forms()]
        return self._compile([rf"(?P<begun>(?:{'|'.join(beginnings)})\Z)"])

    def _compile(self, preferred: list[str]) -> re.Pattern[str]:
        patterns = [*preferred, *map(re.escape, self._spellings)]
        first_characters = {spelling[0] for spelling in self._spellings}
        for form in secret_forms.all_forms():
            patterns.append(form.whole)
            first_characters.update(form.first_characters)
        # One look at the first character turns most positions away.
        first = re.escape("".join(sorted(first_characters)))
        return re.compile(f"(?=[{first}])(?:{'|'.join(patterns)})", re.ASCII | re.DOTALL)


def _longest_unescaped_part(secret: str) -> bytes:
    """Return the longest stretch of a secret that JSON encoders leave as it is."""
    return max(re.split(r'[^ -~]|["\\/]', secret), key=len).encode()
