"""Tells Markdown's code, which a page shows as it is, from its prose, which can hide things and act."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate

_SPAN = re.compile(r"(?<!`)(`{1,4}+)(?!`)((?:[^`\n]|(?!\1(?!`))`++){1,1000}+)\1(?!`)")
_LEFT_OPEN = re.compile(r"`|\\\Z|<[A-Za-z/!?][^<>]*\Z|\]\([^()]*\Z")


def in_prose(
    pattern: re.Pattern[str],
    change: Callable[[re.Match[str]], str],
    text: str,
    opening: re.Pattern[str] | None = None,
) -> str:
    """`pattern.sub`, sparing the matches that start in code. Lines end in `\\n` alone.

    Give an `opening` if matches can be long, so that those in code are not read to their end.
    """
    opening = opening or pattern
    if not opening.search(text):
        return text
    edges = [edge for span in _code(text) for edge in span]
    pieces, copied, at = [], 0, 0
    while start := opening.search(text, at):
        if (index := bisect_right(edges, start.start())) % 2:
            at = edges[index]
        elif found := pattern.match(text, start.start()):
            pieces += [text[copied : found.start()], change(found)]
            copied = at = found.end()
        else:
            at = start.end()
    return "".join([*pieces, text[copied:]])


def without_code(text: str) -> str:
    """Only the prose of this Markdown."""
    edges = [0, *(edge for span in _code(text) for edge in span), len(text)] if text else []
    return "\n".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def code_block(code: str, language: str = "") -> str:
    """`code` in a fence that nothing in it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return "\n".join(filter(None, (fence + language, code, fence)))


def _code(text: str) -> Iterator[tuple[int, int]]:
    from markdown_it import MarkdownIt  # Slow to load, and most texts never come here.

    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    for token in MarkdownIt().disable("inline").parse(text):
        if token.map and token.type in ("fence", "code_block"):
            # What follows a fence's opening is not shown.
            yield starts[token.map[0] + (token.type == "fence")], starts[token.map[1]]
        elif token.map and token.type == "inline":
            yield from _spans(text, starts[token.map[0]], starts[token.map[1]])


def _spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """A paragraph's code spans, up to the first that a renderer might read otherwise."""
    table = re.search(r"\| *:?-|-:? *\|", text[start:end])
    for span in _SPAN.finditer(text, start, end):
        if _LEFT_OPEN.search(text[start : span.start()]) or (table and "|" in span[0]):
            return
        yield span.span()
        start = span.end()
