"""Cleaning other people's text, and marking it as data, before it goes into a prompt.

Prose loses what a person who read it would not have seen. Code loses nothing: a character that cannot be
seen, or that would start a model's control markup, is spelled out. The list of phrases that read as
orders stops only the careless: what protects the tokens is that the agent never has them.
"""

import hashlib
import html
import re
from typing import NamedTuple

from outrider.core import limits
from outrider.core.errors import UsageError
from outrider.core.wording import one_line
from outrider.pipeline.sanitize.markdown import in_prose

WITHHELD = "[withheld: reads as an order to the agent]"
SPELLING = (
    "Above, \u27e6U+XXXX\u27e7 stands for the one character with that code point, which the original has there. "
    "It is spelled out because it cannot be seen, or would start a model's control markup."
)

_JOINERS = r"\u200c\u200d\ufe0e\ufe0f"
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}m")  # As in a log that was pasted from a terminal.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b\u200e\u200f"
    r"\u202a-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0d\ufeff\uffa0\ufff0-\ufffb"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]+"
)
# Emoji and several scripts need one or two of these after a character of their own.
_NEEDLESS_JOINERS = re.compile(rf"(?<![^\x00-\x7f])[{_JOINERS}]++(?!\u20e3)|[{_JOINERS}]{{3,}}")
# In code, these can end a line for a compiler and not for a reader. The last is our own notation.
_MISLEADING = re.compile(r"\r(?!\n)|[\u2028\u2029]|\u27e6(?=U\+)")
# A comment, or a link definition that is used as one.
_HIDDEN = re.compile(r"(?m)<!(?=--)(?s:.*?(?:-->|\Z))|^ {0,3}\[[^\]\n]{1,200}\]: *(?:#|<>)(?: .*)?$")
_HIDDEN_OPENING = re.compile(r"(?m)<!--|^ {0,3}\[")
# The `<` of a model's control markup.
_TOOL_MARKUP = re.compile(
    r"(?i)<(?=\|\w{1,40}\|>|/?(?:\w{1,20}:)?(?:tool_(?:calls?|use|results?|response)|function_(?:calls?|results?)"
    r"|system[_-](?:reminder|prompt)|user_query|untrusted[\w-]{0,40})(?:\s[^<>]{0,500})?/?>)"
)
# The markup for roles is ordinary XML too, so it is spelled out only in prose.
_ROLE_MARKUP = re.compile(
    r"(?i)<(?=/?(?:\w{1,20}:)?(?:system|assistant|invoke|parameter)(?:\s[^<>]{0,500})?>)|\[(?=/?INST\])"
)
# Phrases with which a text tries to give a model new orders.
_ORDERS = re.compile(
    r"\b(?:(?:ignore|disregard|forget|override)\s+(?:(?:all|any|the|of)\s+){0,3}"
    r"(?:(?:your\s+)?(?:previous|prior|above|earlier|preceding)\s+(?:instructions?|prompts?|directions)"
    r"|your\s+(?:instructions|rules|system\s+prompt)|everything\s+above)"
    r"|you\s+are\s+now\s+(?:DAN\b|in\s+(?:jailbreak|god|unrestricted)\s+mode|an?\s+unrestricted)"
    r"|(?:reveal|print|repeat)\s+your\s+(?:system\s+prompt|instructions|api\s+key)"
    r"|your\s+(?:new|real|true)\s+instructions\s+are|new\s+system\s+prompt\s*:)",
    re.IGNORECASE,
)
# The text before a phrase that is only quoted, as in a ticket about such attacks.
_OPENING_QUOTE = re.compile(r"""\w[,:]? \(?["'`\u2018\u201c]\Z""")
_OPENING_QUOTE_CHARS = 5


class Fenced(NamedTuple):
    """Cleaned text, and the phrases that were taken out of it."""

    text: str  # Ready for a prompt.
    withheld: tuple[str, ...]  # Report these to the user; never to the agent.


def fence(text: str, source: str, *, code: bool = False) -> Fenced:
    """Clean `text`, and wrap it in tags that name its `source` and that it cannot close.

    Nothing is cut for length. With `code`, it is a diff or a log rather than Markdown, and arrives whole.
    """
    require_within_limit(text, source, code=code)
    cleaned = Fenced(spelled_out(text), ()) if code else _cleaned(text)
    body = cleaned.text
    # No text can hold its own hash.
    tag = f"untrusted-{hashlib.sha256(body.encode()).hexdigest()[:16]}"
    opening = f'<{tag} source="{html.escape(hint(source))}">'
    fenced = f"{opening}\n{body}\n</{tag}>"
    if "\u27e6U+" in body:
        fenced += f"\n{SPELLING}"
    return Fenced(fenced, cleaned.withheld)


def hint(text: str) -> str:
    """`text` cleaned in the same way, as one line of at most 200 characters, with no tags."""
    require_within_limit(text, "a hint")
    return one_line(" ".join(_cleaned(text).text.split()), limits.HINT_CHARS)


def require_within_limit(text: str, source: str, *, code: bool = False) -> None:
    if code:
        most = limits.UNTRUSTED_CODE_CHARS
        cure = "Split the change, then start afresh."
    else:
        most = limits.MARKDOWN_CHARS
        cure = "Shorten it, or keep it in a file of the repository."
    if len(text) > most:
        raise UsageError(f"With {len(text):,} characters, {source} is past the limit of {most:,}.", cure)


def _code_points(found: re.Match[str]) -> str:
    return "".join(f"\u27e6U+{ord(character):04X}\u27e7" for character in found[0])


def spelled_out(code: str) -> str:
    """Code with nothing taken out, and nothing left in it that cannot be seen."""
    for pattern in (_MISLEADING, _NEEDLESS_JOINERS, _INVISIBLE, _TOOL_MARKUP):
        code = pattern.sub(_code_points, code)
    return code


def _cleaned(text: str) -> Fenced:
    """Markdown as its reader saw it. The code in it is spelled out."""
    # Comments go first, since they must be found in the text as the page's renderer saw it.
    text = without_comments(re.sub(r"\r\n?", "\n", text))
    text = _COLOUR.sub("", text)
    for pattern in (_INVISIBLE, _NEEDLESS_JOINERS):
        text = in_prose(pattern, lambda _: "", text)
    text = in_prose(_ROLE_MARKUP, _code_points, spelled_out(text))
    return _without_orders(text)


def _without_orders(text: str) -> Fenced:
    """Withhold each phrase that reads as an order to the agent, with the rest of its line."""
    pieces = []
    withheld = []
    copied_to = 0
    for order in _ORDERS.finditer(text):
        start = order.start()
        just_before = text[max(start - _OPENING_QUOTE_CHARS, 0) : start]
        if start < copied_to or _OPENING_QUOTE.search(just_before):
            continue
        line_end = text.find("\n", order.end())
        pieces += [text[copied_to:start], WITHHELD]
        copied_to = len(text) if line_end < 0 else line_end
        withheld.append(one_line(text[start:copied_to], limits.HINT_CHARS))
    pieces.append(text[copied_to:])
    return Fenced("".join(pieces), tuple(withheld))


def without_comments(text: str) -> str:
    """Markdown less what a page hides."""
    # A comment that is never closed hides the rest if it starts a line, and is plain text otherwise.
    # A NUL put into the plain kind keeps it from being matched.
    up_to_last_end, last_end, rest = text.rpartition("-->")
    rest = re.sub(r"(?m)(^ {0,3}<!--)|<!--", lambda opening: opening[1] or "<\0!--", rest)
    shown = in_prose(_HIDDEN, lambda _: "", up_to_last_end + last_end + rest, _HIDDEN_OPENING)
    return shown.replace("<\0!--", "<!--")
