"""Reads TOML that a stranger's repository may have written, in bounded time and memory."""

import re
import tomllib
from typing import Any

from outrider.core.limits import TOML_KEY_PARTS

_DOTTED_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""


def loads(text: str) -> dict[str, Any]:
    """Return the document. Raises ValueError, which names the line where that is known."""
    # tomllib's time and memory grow with the square of a key's parts.
    if found := re.search(f"(?:{_DOTTED_PART}){{{TOML_KEY_PARTS}}}", text):
        line = text.count("\n", 0, found.start()) + 1
        raise ValueError(f"a key has more than {TOML_KEY_PARTS} dotted parts (at line {line})")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
