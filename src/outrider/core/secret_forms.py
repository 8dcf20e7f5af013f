"""Describes the well-known forms of secrets, such as GitHub's tokens and private keys, for `redaction.py`.

Every form is described once and yields three patterns: the whole secret, a beginning of it that runs
into the end of the text (what a stream must hold back), and a cheap hint for encoded JSON. Every
repeat is bounded, which bounds the held tail and keeps the time linear. `all_forms` lists them.
"""

from __future__ import annotations

import re
from functools import cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


class Form:
    """One kind of secret.

    first_characters  The characters that it can start with.
    whole             Matches the whole secret. Its one group, if it has one, is a label to keep.
    begun             Matches whatever more text could still turn into, or add to, a whole match.
    anchor            One of its characters that is rare in prose and JSON, in each letter case that it can take.
    hint              Matches just after the anchor, in encoded JSON too.
    cue               Plain text that is there wherever the hint matches.
    """

    def __init__(
        self, *, first_characters: str, whole: str, begun: str, anchor: str, hint: str, cue: str
    ) -> None:
        self.first_characters = first_characters
        self.whole = whole
        self.begun = begun
        self.anchor = anchor
        self.hint = hint
        self.cue = cue.lower().encode()


class _Piece:
    """A part of a form. `whole` matches all of the part, and `begun` also lets the text end within it."""

    def __init__(self, whole: str, begun: str) -> None:
        self.whole = whole
        self.begun = begun


def _literal(text: str, *, any_case: bool = False) -> list[_Piece]:
    pieces = []
    for character in text:
        has_two_cases = any_case and character.isalpha()
        pattern = f"[{character}{character.upper()}]" if has_two_cases else re.escape(character)
        pieces.append(_Piece(pattern, rf"(?:{pattern}|\Z)"))
    return pieces


def _repeat(chars: str, least: int, most: int) -> _Piece:
    whole = f"{chars}{{{least},{most}}}+"
    return _Piece(whole, rf"(?:{whole}|{chars}{{0,{least}}}+\Z)")


def _assertion(assertion: str) -> _Piece:
    return _Piece(assertion, "")


def _whole_pattern(pieces: list[_Piece]) -> str:
    return "".join(piece.whole for piece in pieces)


def _begun_pattern(pieces: list[_Piece]) -> str:
    first, *rest = pieces
    return first.whole + "".join(piece.begun for piece in rest)


def beginning_of(secret: str) -> str:
    """Return a pattern for a known secret, or for a start of it that runs into the end of the text."""
    return _begun_pattern(_literal(secret))


_ALNUM = "[A-Za-z0-9]"
_WORD = r"[\w-]"
# A token does not start inside a word. But n, r and t may end an escape, and m a colour code.
_IN_WORD = "A-Za-lo-qsu-z0-9"
_AUTHORIZATION = "authorization"
_AWS_SECRET = "aws_secret_access_key"
# What follows one of these names is a secret.
LABELS = (_AUTHORIZATION, _AWS_SECRET)


def _tokens(
    prefixes: str, chars: str, least: int, most: int = 512, *, lookahead: str = "", not_after: str = _IN_WORD
) -> Iterator[Form]:
    """Yield a form for each prefix, followed by `least` to `most` of the `chars`."""
    body = [_assertion(lookahead), _repeat(chars, least, most)]
    for prefix in prefixes.split():
        yield _token(prefix, body, f"{chars}{{{least}}}", not_after)


def _token(prefix: str, body: list[_Piece], body_hint: str, not_after: str = _IN_WORD) -> Form:
    """Make the form of a token that begins with `prefix`, where none of the characters `not_after` comes before."""
    first, *rest = _literal(prefix)
    start = f"{first.whole}(?<![{not_after}].)"
    pieces = [_Piece(start, start), *rest, *body]
    # The anchor is the last of the prefix's rare characters. The hint looks back from there.
    head_length = max(map(prefix.rfind, "_-IJ")) + 1
    head = prefix[:head_length]
    # In JSON, a letter or digit before the token may be the end of `\b`, `\f` or `\uXXXX`.
    after_escape = rf"(?<=\\[bf].{{{head_length}}})|(?<=\\u.{{{head_length + 4}}})"
    return Form(
        first_characters=prefix[0],
        whole=_whole_pattern(pieces),
        begun=_begun_pattern(pieces),
        anchor=head[-1],
        hint=f"(?<={head})(?:(?<![{not_after}]{head})|{after_escape}){prefix[head_length:]}{body_hint}",
        cue=prefix,
    )


def _jwt() -> Form:
    # The header stops at another "eyJ", or a text made of those would be read over and over.
    header = _repeat(f"(?:(?!eyJ){_WORD})", 8, 2048)
    body = [header, *_literal(".eyJ"), _repeat(_WORD, 4, 16384), *_literal("."), _repeat(_WORD, 0, 2048)]
    return _token("eyJ", body, f"{_WORD}{{8}}")


def _labelled(
    label: list[_Piece], secret: _Piece, *, first_characters: str, anchor: str, hint: str, cue: str
) -> Form:
    """Make the form of a secret that is known by the label before it."""
    return Form(
        first_characters=first_characters,
        whole=f"({_whole_pattern(label)}){secret.whole}",
        begun=_begun_pattern([*label, secret]),
        anchor=anchor,
        hint=hint,
        cue=cue,
    )


def _authorization_header(scheme: str) -> Form:
    label = [
        *_literal(_AUTHORIZATION, any_case=True),
        _repeat(r"""[ "'\\:=,>\]]""", 1, 12),
        *_literal(scheme, any_case=True),
        _repeat(" ", 1, 4),
    ]
    secret = _repeat(r"[\w.~+/=-]", 8, 16384)
    hint = rf"(?i:(?<=authoriz)ation[^a-z]*+{scheme} ++[\w.~+/=\\-]{{8}})"
    return _labelled(label, secret, first_characters="aA", anchor="zZ", hint=hint, cue=_AUTHORIZATION)


def _aws_secret_key() -> Form:
    label = [*_literal(_AWS_SECRET, any_case=True), _repeat(r"""[ \t"'\\:=,>\]]""", 1, 24)]
    secret = _repeat("[A-Za-z0-9/+]", 40, 128)
    hint = "(?i:(?<=aws_)secret_access_key)"
    return _labelled(label, secret, first_characters="aA", anchor="_", hint=hint, cue=_AWS_SECRET)


def _password_in_url() -> Form:
    # Braces, brackets and a leading $ mark a placeholder. A password may itself contain @.
    excluded = r"""\s/?#"`\\<>{}\[\]"""
    label = [*_literal("://"), _repeat(f"[^{excluded}:']", 0, 256), *_literal(":")]
    password = _Piece(f"(?![$*])[^{excluded}]{{3,512}}(?=@)", f"[^{excluded}]{{0,512}}+")
    hint = r'(?:(?<=:/)|(?<=:\\/))\\?/[^\s/:"]*+:[^\s/"@]*+@'
    return _labelled(label, password, first_characters=":", anchor="/", hint=hint, cue=":/")


def _private_key() -> Form:
    """Make the form of a PEM or PGP private key, also where it is quoted in code, in a diff, or cut off."""
    kind = "[A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
    base64 = "[A-Za-z0-9+/=]"
    # Between lines: line ends, escaped or not, and the quotes, numbers and signs of code and diffs.
    gap = r"(?:\\[nr]|[^A-Za-z]){0,32}?"
    first = f"(?:{gap}{base64}{{16,128}}+|(?:(?!-----).){{0,160}}?{base64}{{48,128}}+)"
    lines = f"{first}(?:{gap}{base64}{{32,128}}+){{0,255}}+"
    end = f"(?:{gap}{base64}{{1,31}}+)??{gap}-----END {kind}"
    cut_off = rf"(?:\\[nr]|[\r\n]){{0,2}}{base64}{{1,31}}+(?! \w)"
    begun = (
        rf"{_begun_pattern(_literal('-----BEGIN '))}(?:[A-Z0-9 ]{{0,41}}+-{{0,4}}\Z"
        rf"|{kind}(?:{lines})?+(?:(?!PRIVATE KEY-----).){{0,256}}+)"
    )
    whole = f"-----BEGIN {kind}{lines}(?:{end}|{cut_off})?"
    return Form(
        first_characters="-", whole=whole, begun=begun, anchor="-", hint=f"BEGIN {kind}", cue="-BEGIN "
    )


@cache
def all_forms() -> list[Form]:
    return [
        *_tokens("crsr_", _WORD, 16),
        *_tokens("key_", "[0-9a-f]", 32, not_after=_IN_WORD + "_"),
        *_tokens("ghp_ gho_ ghu_ ghs_ ghr_", _ALNUM, 20),
        *_tokens("github_pat_", r"\w", 22),
        *_tokens("glpat- gldt- glrt- glptt-", _WORD, 20),
        *_tokens("sk-", _WORD, 20, 256, lookahead="(?=[a-z_-]{0,40}+[A-Z0-9])"),
        *_tokens("sk_live_ sk_test_ rk_live_ rk_test_ whsec_", _ALNUM, 16),
        *_tokens("AKIA ASIA", "[A-Z0-9]", 16, 17, lookahead=f"(?=[A-Z0-9]{{16}}(?!{_ALNUM}))"),
        *_tokens("AIza", _WORD, 35),
        *_tokens("xoxa- xoxb- xoxc- xoxe- xoxo- xoxp- xoxr- xoxs- xapp-", _WORD, 10, lookahead=r"(?=\d)"),
        *_tokens("lin_api_ lin_oauth_ npm_ hf_", _ALNUM, 30),
        *_tokens("pypi-Ag", _WORD, 30, 2048),
        _jwt(),
        *map(_authorization_header, ("bearer", "basic", "token")),
        _aws_secret_key(),
        _password_in_url(),
        _private_key(),
    ]


def has_cue(encoded: bytes) -> bool:
    """Whether the JSON has plain text with which `hint_pattern` could match. This compiles nothing."""
    lower = encoded.lower()
    cues = [rb"\u00", rb":\/", *(form.cue for form in all_forms())]
    return any(cue in lower for cue in cues)


@cache
def hint_pattern() -> re.Pattern[bytes]:
    """Return a quick pattern that matches any encoded JSON with a secret of these forms, and little else."""
    # No encoder needs to write plain ASCII as \u00XX, but one that does could spell anything.
    hints = {"\\": ["u00[2-7]"]}
    for form in all_forms():
        for anchor in form.anchor:
            hints.setdefault(anchor, []).append(form.hint)
    # Names and UUIDs are full of _ and -. One look turns most of them away before the many hints.
    quick_tests = {"_": rf"(?={_WORD}{{16}})", "-": rf"(?<![0-9a-f]{{2}}-)(?=BEGIN |{_WORD}{{10}})"}
    branches = []
    for anchor, anchor_hints in hints.items():
        quick_test = quick_tests.get(anchor, "")
        branches.append(f"{re.escape(anchor)}{quick_test}(?:{'|'.join(anchor_hints)})")
    return re.compile("|".join(branches).encode(), re.DOTALL)
