"""Hides known secrets and well-known token forms, in whole texts and in streamed ones.

Every form is described once and yields three patterns: the whole secret, a beginning of it that runs
into the end of the text (what a stream must hold back), and a cheap hint for encoded JSON. Every
repeat is bounded, which bounds the held tail and keeps the time linear.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property

from outrider.core.secret_variables import CURSOR_KEYS, has_secret_name, secrets_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

REDACTED = "[redacted]"

_MIN_SECRET_CHARS = 8
_GLANCED_BYTES = 16_384
_glances = iter([True] * 50)
_NOT_A_SECRET = (
    r"(~|\.{1,2})?/[\w.@ /-]*|\w+://.*"  # a path or an address
    r"|[\d.,:_ -]{1,15}"  # a number or a date
    r"|(?=.{,19}$)([A-Z]?[a-z]+|[A-Z]+)([_. -]([A-Z]?[a-z]+|[A-Z]+))*"  # plain words
)


def secrets_in(env: Mapping[str, str]) -> list[str]:
    """The values in an environment that are worth hiding wherever they turn up."""
    found: list[str] = []
    for name, raw in env.items():
        value = raw.strip()
        if name in CURSOR_KEYS or (
            has_secret_name(name) and not re.fullmatch(_NOT_A_SECRET, value, re.ASCII)
        ):
            found.append(value)
        for password in secrets_within(name, value):
            if not re.fullmatch(_NOT_A_SECRET, password, re.ASCII):
                from urllib.parse import unquote  # Slow to import, and a hook comes this way.

                found += [password, unquote(password)]
    return [value for value in dict.fromkeys(found) if len(value) >= _MIN_SECRET_CHARS]


class Redactor:
    """Replaces the given values, and anything in a well-known secret's form, with MARK."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        values = self.secrets = frozenset(filter(None, secrets))
        # Raw JSON lines pass through `text` too, and there a value appears escaped.
        spellings = values | {
            json.dumps(value, ensure_ascii=ascii_only)[1:-1]
            for value in values
            for ascii_only in (True, False)
        }
        self._known = sorted(spellings, key=lambda value: (-len(value), value))
        self._needles = tuple({_never_escaped(value) for value in values})

    def joined(self, other: Redactor) -> Redactor:
        """One that hides what either does."""
        if self.secrets <= other.secrets:
            return other
        return self if other.secrets <= self.secrets else Redactor(self.secrets | other.secrets)

    def text(self, s: str, before: str = "") -> str:
        """Redact a whole text, or the tail that `split` held back."""
        if not self.suspect(s.encode("utf-8", "surrogatepass")):
            return s
        start = len(before)
        s = before + s
        return self._replace(s, self._whole.finditer(s, start), start, len(s))

    def split(self, text: str, before: str = "") -> tuple[str, str]:
        """Return what is safe to release, redacted, and the raw tail to put before the next delta.

        `before` is the last character released so far. End the stream with `text(tail, before)`.
        """
        s = before + text
        matches = list(self._streamed.finditer(s, len(before)))
        cut = matches.pop().start() if matches and matches[-1].lastgroup == "begun" else len(s)
        # What follows a secret must see its true last character, and not the mark's.
        if matches and matches[-1].end() == cut:
            cut = matches.pop().start()
        return self._replace(s, matches, len(before), cut), s[cut:]

    def value(self, obj: Any) -> Any:
        """Redact every string and key in a JSON-like value."""
        if isinstance(obj, str):
            return self.text(obj)
        if isinstance(obj, list):
            return list(map(self.value, obj))
        if isinstance(obj, tuple):
            return tuple(map(self.value, obj))
        if not isinstance(obj, dict):
            return obj
        clean: dict[Any, Any] = {}
        for key, item in obj.items():
            name = self.value(key)
            if name != key and (name in clean or name in obj):
                name = f"{name} {len(clean)}"
            clean[name] = self._field(key, item) if isinstance(item, str) else self.value(item)
        return clean

    def suspect(self, encoded: bytes) -> bool:
        """False only if `value` would change nothing in this JSON."""
        for needle in self._needles:
            if encoded.find(needle) >= 0:
                return True
        # Compiling the hint takes a tenth of a hook's time, and few calls have even the start of a secret.
        # Once compiled it is the quicker, so a process that goes on asking stops glancing.
        if next(_glances, None) and len(encoded) < _GLANCED_BYTES and not _has_cue(encoded):
            return False
        return _hint().search(encoded) is not None

    def _field(self, key: object, item: str) -> str:
        if isinstance(key, str) and key.lower() in (_AUTHORIZATION, _AWS_SECRET):
            label = f"{key}:"
            labelled = self.text(label + item)
            if labelled.startswith(label):
                return labelled.removeprefix(label)
        return self.text(item)

    def _replace(self, s: str, matches: Iterable[re.Match[str]], start: int, end: int) -> str:
        pieces = []
        for match in matches:
            # A form's label stays, but can hold a secret of its own: a token as a URL's user.
            label = match[match.lastindex] if match.lastindex else ""
            pieces += [s[start : match.start()], label and self.text(label), REDACTED]
            start = match.end()
        return "".join([*pieces, s[start:end]])

    @cached_property
    def _whole(self) -> re.Pattern[str]:
        return self._compile([])

    @cached_property
    def _streamed(self) -> re.Pattern[str]:
        begun = [*(_begun(_literal(value)) for value in self._known), *(form.begun for form in _forms())]
        return self._compile([rf"(?P<begun>(?:{'|'.join(begun)})\Z)"])

    def _compile(self, preferred: list[str]) -> re.Pattern[str]:
        patterns = [*preferred, *map(re.escape, self._known), *(form.whole for form in _forms())]
        firsts = sorted({*(value[0] for value in self._known), *"".join(form.firsts for form in _forms())})
        return re.compile(f"(?=[{re.escape(''.join(firsts))}])(?:{'|'.join(patterns)})", re.ASCII | re.DOTALL)


def _never_escaped(value: str) -> bytes:
    """The longest stretch of a value that JSON encoders leave as it is."""
    return max(re.split(r'[^ -~]|["\\/]', value), key=len).encode()


class _Form:
    def __init__(self, firsts: str, whole: str, begun: str, anchor: str, hint: str, cue: str) -> None:
        self.firsts = firsts  # the characters that it can start with
        self.whole = whole  # its one group, if any, is a label to keep
        self.begun = begun  # matches whatever more text could still turn into, or add to, a whole match
        self.anchor = anchor  # one of its characters that is rare in prose and JSON, in each case it can take
        self.hint = hint  # what holds just after the anchor, in encoded JSON too
        self.cue = cue.lower().encode()  # plain text that is there wherever the hint holds


class _Piece:
    def __init__(self, whole: str, begun: str) -> None:
        self.whole = whole
        self.begun = begun


def _literal(text: str, *, any_case: bool = False) -> list[_Piece]:
    patterns = (f"[{c}{c.upper()}]" if any_case and c.isalpha() else re.escape(c) for c in text)
    return [_Piece(pattern, rf"(?:{pattern}|\Z)") for pattern in patterns]


def _run(chars: str, least: int, most: int) -> _Piece:
    whole = f"{chars}{{{least},{most}}}+"
    return _Piece(whole, rf"(?:{whole}|{chars}{{0,{least}}}+\Z)")


def _guard(assertion: str) -> _Piece:
    return _Piece(assertion, "")


def _joined(pieces: list[_Piece]) -> str:
    return "".join(piece.whole for piece in pieces)


def _begun(pieces: list[_Piece]) -> str:
    return pieces[0].whole + "".join(piece.begun for piece in pieces[1:])


_ALNUM = "[A-Za-z0-9]"
_WORD = r"[\w-]"
# A token does not start inside a word. But n, r and t may end an escape, and m a colour code.
_IN_WORD = "A-Za-lo-qsu-z0-9"
_AUTHORIZATION = "authorization"
_AWS_SECRET = "aws_secret_access_key"


def _tokens(
    prefixes: str, chars: str, least: int, most: int = 512, *, guard: str = "", not_after: str = _IN_WORD
) -> Iterator[_Form]:
    for prefix in prefixes.split():
        yield _token(prefix, [_guard(guard), _run(chars, least, most)], f"{chars}{{{least}}}", not_after)


def _token(prefix: str, body: list[_Piece], hint: str, not_after: str = _IN_WORD) -> _Form:
    first, *rest = _literal(prefix)
    start = f"{first.whole}(?<![{not_after}].)"
    pieces = [_Piece(start, start), *rest, *body]
    end = max(map(prefix.rfind, "_-IJ")) + 1
    head, escaped = prefix[:end], rf"(?<=\\[bf].{{{end}}})|(?<=\\u.{{{end + 4}}})"
    hint = f"(?<={head})(?:(?<![{not_after}]{head})|{escaped}){prefix[end:]}{hint}"
    return _Form(prefix[0], _joined(pieces), _begun(pieces), head[-1], hint, prefix)


def _jwt() -> _Form:
    # The header stops at another "eyJ", or a text made of those would be read over and over.
    header = _run(f"(?:(?!eyJ){_WORD})", 8, 2048)
    body = [header, *_literal(".eyJ"), _run(_WORD, 4, 16384), *_literal("."), _run(_WORD, 0, 2048)]
    return _token("eyJ", body, f"{_WORD}{{8}}")


def _labelled(
    firsts: str, label: list[_Piece], secret: list[_Piece], anchor: str, hint: str, cue: str
) -> _Form:
    return _Form(firsts, f"({_joined(label)}){_joined(secret)}", _begun(label + secret), anchor, hint, cue)


def _credentials() -> Iterator[_Form]:
    between = _run(r"""[ "'\\:=,>\]]""", 1, 12)
    for scheme in ("bearer", "basic", "token"):
        label = [*_literal(_AUTHORIZATION, any_case=True), between, *_literal(scheme, any_case=True)]
        secret = [_run(r"[\w.~+/=-]", 8, 16384)]
        hint = rf"(?i:(?<=authoriz)ation[^a-z]*+{scheme} ++[\w.~+/=\\-]{{8}})"
        yield _labelled("aA", [*label, _run(" ", 1, 4)], secret, "zZ", hint, _AUTHORIZATION)

    label = [*_literal(_AWS_SECRET, any_case=True), _run(r"""[ \t"'\\:=,>\]]""", 1, 24)]
    hint = "(?i:(?<=aws_)secret_access_key)"
    yield _labelled("aA", label, [_run("[A-Za-z0-9/+]", 40, 128)], "_", hint, _AWS_SECRET)

    # Braces, brackets and a leading $ mark a placeholder. A password may itself contain @.
    outside = r"""\s/?#"`\\<>{}\[\]"""
    label = [*_literal("://"), _run(f"[^{outside}:']", 0, 256), *_literal(":")]
    password = _Piece(f"(?![$*])[^{outside}]{{3,512}}(?=@)", f"[^{outside}]{{0,512}}+")
    hint = r'(?:(?<=:/)|(?<=:\\/))\\?/[^\s/:"]*+:[^\s/"@]*+@'
    yield _labelled(":", label, [password], "/", hint, ":/")


def _private_key() -> _Form:
    kind = "[A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
    base64 = "[A-Za-z0-9+/=]"
    # Between lines: line ends, escaped or not, and the quotes, numbers and signs of code and diffs.
    gap = r"(?:\\[nr]|[^A-Za-z]){0,32}?"
    first = f"(?:{gap}{base64}{{16,128}}+|(?:(?!-----).){{0,160}}?{base64}{{48,128}}+)"
    lines = f"{first}(?:{gap}{base64}{{32,128}}+){{0,255}}+"
    end = f"(?:{gap}{base64}{{1,31}}+)??{gap}-----END {kind}"
    cut_off = rf"(?:\\[nr]|[\r\n]){{0,2}}{base64}{{1,31}}+(?! \w)"
    begun = (
        rf"{_begun(_literal('-----BEGIN '))}(?:[A-Z0-9 ]{{0,41}}+-{{0,4}}\Z"
        rf"|{kind}(?:{lines})?+(?:(?!PRIVATE KEY-----).){{0,256}}+)"
    )
    whole = f"-----BEGIN {kind}{lines}(?:{end}|{cut_off})?"
    return _Form("-", whole, begun, "-", f"BEGIN {kind}", "-BEGIN ")


@cache
def _forms() -> list[_Form]:
    return [
        *_tokens("crsr_", _WORD, 16),
        *_tokens("key_", "[0-9a-f]", 32, not_after=_IN_WORD + "_"),
        *_tokens("ghp_ gho_ ghu_ ghs_ ghr_", _ALNUM, 20),
        *_tokens("github_pat_", r"\w", 22),
        *_tokens("glpat- gldt- glrt- glptt-", _WORD, 20),
        *_tokens("sk-", _WORD, 20, 256, guard="(?=[a-z_-]{0,40}+[A-Z0-9])"),
        *_tokens("sk_live_ sk_test_ rk_live_ rk_test_ whsec_", _ALNUM, 16),
        *_tokens("AKIA ASIA", "[A-Z0-9]", 16, 17, guard=f"(?=[A-Z0-9]{{16}}(?!{_ALNUM}))"),
        *_tokens("AIza", _WORD, 35),
        *_tokens("xoxa- xoxb- xoxc- xoxe- xoxo- xoxp- xoxr- xoxs- xapp-", _WORD, 10, guard=r"(?=\d)"),
        *_tokens("lin_api_ lin_oauth_ npm_ hf_", _ALNUM, 30),
        *_tokens("pypi-Ag", _WORD, 30, 2048),
        _jwt(),
        *_credentials(),
        _private_key(),
    ]


def _has_cue(encoded: bytes) -> bool:
    lower = encoded.lower()
    return any(cue in lower for cue in (rb"\u00", rb":\/", *(form.cue for form in _forms())))


@cache
def _hint() -> re.Pattern[bytes]:
    # No encoder needs to write plain ASCII as \u00XX, but one that does could spell anything.
    hints = {"\\": ["u00[2-7]"]}
    for form in _forms():
        for anchor in form.anchor:
            hints.setdefault(anchor, []).append(form.hint)
    # Names and UUIDs are full of _ and -. One look turns most of them away before the many hints.
    gates = {"_": rf"(?={_WORD}{{16}})", "-": rf"(?<![0-9a-f]{{2}}-)(?=BEGIN |{_WORD}{{10}})"}
    branches = (
        f"{re.escape(anchor)}{gates.get(anchor, '')}(?:{'|'.join(found)})" for anchor, found in hints.items()
    )
    return re.compile("|".join(branches).encode(), re.DOTALL)
