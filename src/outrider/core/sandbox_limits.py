"""The paragraph after a message that tells a sandboxed agent its limits."""

import re

_PARAGRAPH = r"\n\n<outrider-sandbox>([^<]*)</outrider-sandbox>"


def with_limits(text: str, limits: str) -> str:
    return f"{text}\n\n<outrider-sandbox>{limits}</outrider-sandbox>"


def without_limits(text: str) -> str:
    return re.sub(_PARAGRAPH, "", text)


def limits_in(text: str) -> list[str]:
    return re.findall(_PARAGRAPH, text)
