"""Making a model's text fit to publish: no secrets, and nothing that acts on the forge."""

import base64
import re
from collections.abc import Iterable

from outrider.core import limits
from outrider.core.errors import Unpublishable
from outrider.core.redaction import Redactor
from outrider.pipeline.sanitize.markdown import in_prose

_SHORTEST_DISGUISE = 12  # A shorter spelling of a secret would match by chance.
_JOINER = "\u2060"  # Unseen on the page, but ends a word for whatever looks for one.
_MENTION = r"(?:(?<![A-Za-z0-9])@|&#0*64;|&#x0*40;|&commat;)(?=[A-Za-z0-9&])"
# The first letter of a word such as "Fixes", where a ticket follows.
_CLOSING = (
    r"(?<![A-Za-z0-9])[cfri](?=(?:los(?:e[sd]?|ing)|ix(?:e[sd]|ing)?|esolv(?:e[sd]?|ing)|omplet(?:e[sd]?|ing)"
    r"|mplement(?:s|ed|ing)?)[\s:*_\[]{1,20}"
    r"(?:[\w./-]{0,140}#\d|https?://\S{1,200}?/(?:issues?|pull|story)/|[a-z][a-z0-9]{0,9}-\d))"
)
_DEFUSED_CLOSING = re.compile(rf"(?i)[cfri]{_JOINER}[a-z]+[\s:*_\[]{{1,20}}[\w./:#-]{{1,200}}\d")
_ACTIVE = re.compile(f"{_MENTION}|{_CLOSING}", re.IGNORECASE)
_ACTIVE_ON_A_PAGE = re.compile(
    rf"{_MENTION}|{_CLOSING}|!(?=\[)|<(?=!--|(?:img|image|picture|source|video|audio|svg)\b)", re.IGNORECASE
)


def prose(text: str, secrets: Iterable[str] = (), *, markdown: bool = True) -> str:
    """A model's text with secrets hidden, and mentions, closing words, images and hidden comments defused.

    Markdown's code is not defused, so that a suggestion stays exact. Titles and commit messages are not
    Markdown. `secrets` are the values to look for beside the well-known forms: see `redaction.secrets_in`.
    """
    if len(text) > limits.MARKDOWN_CHARS:
        raise Unpublishable(
            f"A text of {len(text):,} characters is past the limit of {limits.MARKDOWN_CHARS:,}.",
            "Ask for less, in a hint or in the stage's prompt.",
        )
    text = re.sub(r"\r\n?", "\n", Redactor(spellings(secrets)).text(text))
    return in_prose(_ACTIVE_ON_A_PAGE, _defused, text) if markdown else _ACTIVE.sub(_defused, text)


def with_closing_words_of(original: str, defused: str) -> str:
    """Let words such as "Fixes #12" work again where `original` had exactly those."""

    def restored(found: re.Match[str]) -> str:
        words = found[0].replace(_JOINER, "")
        return words if re.search(rf"{re.escape(words)}(?!\w)", original) else found[0]

    return _DEFUSED_CLOSING.sub(restored, defused)


def spellings(secrets: Iterable[str]) -> list[str]:
    """Each secret as it is, reversed, in hex, and in base64 at each of its three alignments."""
    all_spellings = []
    for secret in filter(None, secrets):
        raw = secret.encode(errors="replace")
        disguises = [secret[::-1], raw.hex(), *(_base64_of_whole_groups(raw[skip:]) for skip in range(3))]
        all_spellings.append(secret)
        all_spellings += [disguise for disguise in disguises if len(disguise) >= _SHORTEST_DISGUISE]
    return all_spellings


def _base64_of_whole_groups(data: bytes) -> str:
    """Base64 encodes three bytes at a time, so the encoding of a last one or two depends on what follows."""
    return base64.b64encode(data[: len(data) - len(data) % 3]).decode()


def _defused(found: re.Match[str]) -> str:
    return "&lt;" if found[0] == "<" else found[0] + _JOINER
