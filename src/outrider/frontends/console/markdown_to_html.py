"""Turns other people's Markdown and code into HTML. Their own HTML stays text, and an image becomes a link."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape
from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.util import ClassNotFound

from outrider.frontends.cli.output import inert

TEXT_CHARS = 100_000
LINE_CHARS = 2000
# Some of Pygments's patterns take time that grows with the square of a line.
_COLOURED_LINE_CHARS = 500
_COLOURED_CHARS = 60_000


class Span(NamedTuple):
    """A piece of a line that has one colour."""

    text: str
    css_class: str = ""


# The CSS classes are c for comments, s for strings, k for keywords, n for constants and f for names.
_CLASSES = {
    token.Comment: "c",
    token.String.Doc: "c",
    token.String: "s",
    token.Keyword: "k",
    token.Operator.Word: "k",
    token.Keyword.Constant: "n",
    token.Number: "n",
    token.Name.Builtin: "n",
    token.Name.Function: "f",
    token.Name.Class: "f",
    token.Name.Decorator: "f",
    token.Name.Tag: "f",
    token.Generic.Heading: "f",
    token.Generic.Subheading: "f",
    token.Generic.Inserted: "s",
    token.Generic.Deleted: "k",
}


def is_web(address: object) -> bool:
    return isinstance(address, str) and address.lower().startswith(("https://", "http://"))


def clipped(text: str, max_chars: int = TEXT_CHARS) -> str:
    """Shorten a long text to its two ends."""
    if len(text) <= max_chars:
        return text
    return f"{text[: max_chars // 2]}\n\n[{len(text) - max_chars:,} characters left out]\n\n{text[-max_chars // 2 :]}"


def markdown(text: str) -> Markup:
    # Hidden characters are spelled out afterwards too, since Markdown decodes the likes of `&#x202e;`.
    return Markup(inert(_parser.render(inert(clipped(text)))))


def ticked(text: str) -> Markup:
    """Escape one of our own sentences, and set what it has in backticks as code."""
    return Markup(re.sub("`([^`\n]+)`", r"<code>\1</code>", str(escape(inert(text)))))


def code(text: str, language: str) -> Markup:
    lines = coloured(inert(text).split("\n"), _lexer_named(language.lower()[:40]))
    return Markup("\n").join(map(spans_as_html, lines))


@lru_cache(maxsize=1024)
def lexer_for(name: str) -> Lexer | None:
    """Find the lexer for a file's name."""
    try:
        return get_lexer_for_filename(name, stripnl=False)
    except ClassNotFound:
        return None


@lru_cache(maxsize=256)
def _lexer_named(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


def coloured(lines: Sequence[str], lexer: Lexer | None) -> list[list[Span]]:
    """Split each line into coloured spans. Joined, a line's spans are always that line."""
    spans_by_line = [[Span(line)] for line in lines]
    short_lines = (line if len(line) <= _COLOURED_LINE_CHARS else "" for line in lines)
    text = "\n".join(short_lines) + "\n"
    if lexer is None or len(text) > _COLOURED_CHARS:
        return spans_by_line
    for index, (line, spans) in enumerate(zip(lines, _lex(text, lexer), strict=False)):
        if "".join(span.text for span in spans) == line:
            spans_by_line[index] = spans
    return spans_by_line


def _lex(text: str, lexer: Lexer) -> list[list[Span]]:
    spans_by_line: list[list[Span]] = [[]]
    for kind, value in lexer.get_tokens(text):
        css_class = _class_of(kind)
        end_of_line, *later_lines = value.split("\n")
        spans_by_line[-1].append(Span(end_of_line, css_class))
        for piece in later_lines:
            spans_by_line.append([Span(piece, css_class)])
    return spans_by_line


@lru_cache(maxsize=512)
def _class_of(kind: Any) -> str:
    """Return the class of a kind of token, or else that of its nearest ancestor."""
    if kind is None:
        return ""
    return _CLASSES.get(kind) or _class_of(kind.parent)


def spans_as_html(spans: Sequence[Span]) -> Markup:
    pieces = (
        f'<span class="{css_class}">{escape(text)}</span>' if css_class else escape(text)
        for text, css_class in spans
        if text
    )
    return Markup("".join(pieces))


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return True  # So that a link to a file reads as its words; `_Renderer` gives it no address.


class _Renderer(RendererHTML):
    def link_open(self, tokens: Sequence[Token], idx: int, *_: object) -> str:
        return _anchor(str(tokens[idx].attrs["href"]))

    def image(self, tokens: Sequence[Token], idx: int, *_: object) -> str:
        return f"{_anchor(str(tokens[idx].attrs['src']))}[image: {escape(tokens[idx].content)}]</a>"

    def fence(self, tokens: Sequence[Token], idx: int, *_: object) -> str:
        language = tokens[idx].info.strip().partition(" ")[0]
        source = tokens[idx].content.removesuffix("\n")
        return f"<pre><code>{code(source, language)}</code></pre>"

    def td_open(self, tokens: Sequence[Token], idx: int, *_: object) -> str:
        """Align a cell with a class, since the content security policy forbids the usual `style`."""
        side = str(tokens[idx].attrs.get("style", "left")).removeprefix("text-align:")
        return f'<{tokens[idx].tag} class="{side}">'

    th_open = td_open


def _anchor(address: str) -> str:
    """Open an anchor, which leads somewhere only if the address is on the web."""
    escaped = escape(address)
    if is_web(address):
        return f'<a href="{escaped}" title="{escaped}" target="_blank" rel="noopener noreferrer">'
    return f'<a title="{escaped}">'


_parser = _Parser("commonmark", {"html": False, "breaks": True}, renderer_cls=_Renderer)
_parser.enable(["table", "strikethrough"])
