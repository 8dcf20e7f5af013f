"""Telling Markdown's code, which a page shows as it is, from its prose, which can hide things and act."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate

_CODE_SPAN = re.compile(r"(?<!`)(`{1,4}+)(?!`)((?:[^`\n]|(?!\1(?!`))`++){1,1000}+)\1(?!`)")
# Prose that ends inside something, so that renderers may differ on whether a backtick after it opens code.
_LEFT_OPEN = re.compile(r"`|\\\Z|<[A-Za-z/!?][^<>]*\Z|\]\([^()]*\Z")


def in_prose(
    pattern: re.Pattern[str],
    change: Callable[[re.Match[str]], str],
    text: str,
    opening: re.Pattern[str] | None = None,
) -> str:
    """Like `pattern.sub`, but a match that starts in code stays. Lines must end in `\\n` alone.

    Give an `opening` if matches can be long, so that those in code are not read to their end.
    """
    opening = opening or pattern
    if not opening.search(text):
        return text
    edges = _code_edges(text)
    pieces = []
    copied_to = 0
    position = 0
    while start := opening.search(text, position):
        edges_passed = bisect_right(edges, start.start())
        is_in_code = edges_passed % 2 == 1
        if is_in_code:
            position = edges[edges_passed]
        elif match := pattern.match(text, start.start()):
            pieces += [text[copied_to : match.start()], change(match)]
            copied_to = position = match.end()
        else:
            position = start.end()
    pieces.append(text[copied_to:])
    return "".join(pieces)


def without_code(text: str) -> str:
    """Only the prose of this Markdown."""
    if not text:
        return ""
    edges = [0, *_code_edges(text), len(text)]
    return "\n".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def code_block(code: str, language: str = "") -> str:
    """`code` in a fence that nothing in it can close."""
    longest_run = max(map(len, re.findall("`+", code)), default=0)
    fence = "`" * max(3, longest_run + 1)
    lines = [fence + language, code, fence]
    return "\n".join(line for line in lines if line)


def _code_edges(text: str) -> list[int]:
    """The offsets at which code starts and ends, in turn."""
    from markdown_it import MarkdownIt  # Slow to load, and most texts never come here.

    line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    edges = []
    for token in MarkdownIt().disable("inline").parse(text):
        if not token.map:
            continue
        first_line, end_line = token.map
        if token.type == "fence":
            # What follows a fence's opening on its line is not shown, so it is not taken for code.
            edges += [line_starts[first_line + 1], line_starts[end_line]]
        elif token.type == "code_block":
            edges += [line_starts[first_line], line_starts[end_line]]
        elif token.type == "inline":
            edges += _span_edges(text, line_starts[first_line], line_starts[end_line])
    return edges


def _span_edges(text: str, start: int, end: int) -> Iterator[int]:
    """The edges of a paragraph's code spans, up to the first that a renderer might read otherwise."""
    may_be_table = re.search(r"\| *:?-|-:? *\|", text[start:end])
    for span in _CODE_SPAN.finditer(text, start, end):
        if _LEFT_OPEN.search(text[start : span.start()]) or (may_be_table and "|" in span[0]):
            return
        yield from span.span()
        start = span.end()
