"""Backslash escapes such as `\\n` and `\\x41`, as `$'...'`, `printf` and `echo -e` read them."""

import re

_ESCAPE = r"(?s)\\(0?[0-7]{1,3}|x[\da-fA-F]{1,2}|u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8}|.)"
_SINGLE_CHARACTERS = dict(zip("abefnrtv\\'\"", "\a\b\x1b\f\n\r\t\v\\'\"", strict=True))
_FIRST_SURROGATE = 0xD800


def unescape(text: str) -> str:
    """Replace each escape with the character that it stands for."""
    return re.sub(_ESCAPE, _character, text) if "\\" in text else text


def _character(escape: re.Match[str]) -> str:
    code = escape[1]
    if code[0] in "01234567":
        number = int(code, 8) & 0xFF
    elif len(code) > 1:
        number = int(code[1:], 16)
    else:
        return _SINGLE_CHARACTERS.get(code, escape[0])
    # This keeps out NUL and surrogates, which no path can hold, and the marks of `taint.py`.
    return chr(number) if 0 < number < _FIRST_SURROGATE else "\n"
