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
_TEMPLATE = re.compile(
    r"(?i)(?P<folder>\.github/|docs/|)pull_request_template(?P<end>/[^/]+\.md|\.md|\.txt|)"
)
_TEMPLATE_FOLDERS = (".github/", "", "docs/")  # In the order in which GitHub looks.
_MOST_GUIDES = 30
_MOST_TEMPLATES = 5
_HEADING_OR_CHECKBOX = re.compile(r"(?m)^ *(?:#{1,6} +|[-*] \[[ xX]\] +)(.+)")
_TRAILER = re.compile(r"(?:[\w-]+|BREAKING CHANGE): \S")
_COMMIT_WIDTH = 72


def guides(paths: Iterable[str]) -> list[str]:
    """The files that tell a contributor what to do, those nearest the top first."""
    # The pattern is slow on a large repository, and only one of its names may be deep in the tree.
    candidates = (path for path in paths if path.count("/") <= 1 or path.lower().endswith("/agents.md"))
    return sorted(filter(_GUIDE.fullmatch, candidates), key=lambda path: path.count("/"))[:_MOST_GUIDES]


def templates(paths: Iterable[str]) -> list[str]:
    """The pull request template that GitHub would use, else those among which a contributor chooses."""
    matches = list(filter(None, map(_TEMPLATE.fullmatch, paths)))
    matches.sort(key=lambda match: _TEMPLATE_FOLDERS.index(match["folder"].lower()))
    for match in matches:
        is_in_folder_of_templates = match["end"].startswith("/")
        if not is_in_folder_of_templates:
            return [match.string]
    return [match.string for match in matches[:_MOST_TEMPLATES]]


def description(body: str, templates: list[str]) -> str:
    """A model's description, less the comments that it copied from a template.

    If it follows no template, the first one's headings and checklist are added for a person to fill in.
    """
    if not templates:
        return body
    body = _visible(body)
    templates = [_visible(template) for template in templates]
    expected = {part for template in templates for part in _headings_and_checkboxes(template)}
    if expected and expected.isdisjoint(_headings_and_checkboxes(body)):
        return f"{body}\n\n{templates[0]}"
    return body


def _visible(markdown: str) -> str:
    return without_comments(markdown.replace("\r\n", "\n")).strip()


def _headings_and_checkboxes(markdown: str) -> list[str]:
    return [text.strip().casefold() for text in _HEADING_OR_CHECKBOX.findall(markdown)]


def first_paragraph(markdown: str) -> str:
    """The first prose of a description, which can stand for a commit's body."""
    prose = _HEADING_OR_CHECKBOX.sub("", without_comments(markdown.replace("\r\n", "\n")))
    return re.split(r"\n\s*\n", prose.strip())[0]


def commit_message(subject: str, body: str, trailers: Iterable[str]) -> str:
    """A message with its body wrapped. Trailers at the body's end join ours, since git needs one paragraph."""
    paragraphs = [paragraph for paragraph in re.split(r"\n\s*\n", body.strip()) if paragraph]
    trailers_in_body: list[str] = []
    if paragraphs and all(map(_TRAILER.match, paragraphs[-1].split("\n"))):
        trailers_in_body = paragraphs.pop().split("\n")
    all_trailers = dict.fromkeys([*trailers_in_body, *trailers])
    return "\n\n".join([subject, *map(_wrapped, paragraphs), "\n".join(all_trailers)])


def _wrapped(paragraph: str) -> str:
    """An indented line is taken for code, and stays as it is."""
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
