"""How a repository wants a contribution written: its guides, its pull request template, its commits."""

import re
import textwrap
from collections.abc import Iterable

from outrider.pipeline.sanitize.inbound import without_comments

_OTHER_GUIDES = (
    r"(?:AI|LLM)(?:[_-](?:policy|usage|guidelines|contributions?))*|copilot-instructions"
    r"|(?:cod(?:e|ing)[_-])?(?:style(?:[_-]?guide)?|standards|conventions|guidelines)|develop(?:ment|ing)|hacking"
)
_GUIDE = re.compile(
    r"(?i)(?:(?:\.github|docs?)/)?CONTRIBUTING(?:\.\w+)?|(?:.*/)?AGENTS\.md|CLAUDE\.md"
    rf"|(?:(?:\.github|docs?)/)?(?:{_OTHER_GUIDES})\.(?:md|rst|txt|adoc)"
    r"|(?:\.github/)?(?!privacy|security)[\w-]*policy\.(?:md|rst|txt|adoc)"
    r"|\.gitmessage|\.?commitlint(?:rc|\.config)[.\w]*"
)
_TEMPLATE = re.compile(r"(?i)(\.github/|docs/|)pull_request_template(/[^/]+\.md|\.md|\.txt|)")
_TEMPLATE_FOLDERS = (".github/", "", "docs/")  # In the order in which GitHub looks.
_MOST_GUIDES = 30
_MOST_TEMPLATES = 5
_PART = re.compile(r"(?m)^ *(?:#{1,6} +|[-*] \[[ xX]\] +)(.+)")
_TRAILER = re.compile(r"(?:[\w-]+|BREAKING CHANGE): \S")
_COMMIT_WIDTH = 72


def guides(paths: Iterable[str]) -> list[str]:
    """The files that tell a contributor what to do, those nearest the top first."""
    return sorted(filter(_GUIDE.fullmatch, paths), key=lambda path: path.count("/"))[:_MOST_GUIDES]


def templates(paths: Iterable[str]) -> list[str]:
    """The pull request template that GitHub would use, else those among which a contributor chooses."""
    found = list(filter(None, map(_TEMPLATE.fullmatch, paths)))
    found.sort(key=lambda match: _TEMPLATE_FOLDERS.index(match[1].lower()))
    single = [match[0] for match in found if not match[2].startswith("/")]
    return single[:1] or [match[0] for match in found[:_MOST_TEMPLATES]]


def description(body: str, templates: list[str]) -> str:
    """A model's description, less the comments that it copied from a template.

    If it follows no template, the first one's headings and checklist are added for a person to fill in.
    """
    if not templates:
        return body
    body, *shown = (without_comments(text.replace("\r\n", "\n")).strip() for text in (body, *templates))
    parts = {part.strip().casefold() for text in shown for part in _PART.findall(text)}
    if parts and not any(part.strip().casefold() in parts for part in _PART.findall(body)):
        body = f"{body}\n\n{shown[0]}"
    return body


def first_paragraph(markdown: str) -> str:
    """The first prose of a description, which can stand for a commit's body."""
    prose = _PART.sub("", without_comments(markdown.replace("\r\n", "\n")))
    return re.split(r"\n\s*\n", prose.strip())[0]


def commit_message(subject: str, body: str, trailers: Iterable[str]) -> str:
    """The body is wrapped. Trailers at its end stay in one paragraph with ours, as git needs them."""
    paragraphs = [paragraph for paragraph in re.split(r"\n\s*\n", body.strip()) if paragraph]
    theirs: list[str] = []
    if paragraphs and all(map(_TRAILER.match, paragraphs[-1].split("\n"))):
        theirs = paragraphs.pop().split("\n")
    return "\n\n".join([subject, *map(_wrapped, paragraphs), "\n".join(dict.fromkeys([*theirs, *trailers]))])


def _wrapped(paragraph: str) -> str:
    lines = []
    for line in paragraph.split("\n"):
        if line.startswith((" ", "\t")):
            lines.append(line)
        else:
            indent = "  " if line.startswith(("- ", "* ")) else ""
            lines += textwrap.wrap(
                line, _COMMIT_WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
            )
    return "\n".join(lines)
