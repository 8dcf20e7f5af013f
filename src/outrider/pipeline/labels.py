"""Choosing among a repository's own labels. Outrider never makes one."""

import re
from collections.abc import Iterable

_MOST_LABELS = 5
# These start a workflow, or record a person's decision.
_NOT_FOR_AGENTS = re.compile(
    r"(?i)^outrider|auto.?merge|(?:ready|ok|safe).?(?:to|for).?(?:merge|test)|merge.?(?:when|queue|me\b)"
    r"|^(?:merge|deploy|release|publish|ship.?it|lgtm|approved)$|\bcla\b"
)
_KINDS = {
    "bug": ("bug", "bugfix", "fix", "defect"),
    "feature": ("feature", "enhancement", "feat"),
    "chore": ("chore", "maintenance"),
    "documentation": ("documentation", "docs"),
}
_KIND_PREFIXES = ("type", "kind", "t", "c")


def for_agents(names: Iterable[str]) -> list[str]:
    """Those of the repository's labels that an agent may choose."""
    return [name for name in names if not _NOT_FOR_AGENTS.search(name)]


def choose(offered: Iterable[str], wanted: Iterable[str], kind: str = "") -> list[str]:
    """The wanted labels that are on offer, as the repository spells them, and its label for `kind`."""
    by_spelling = {_folded(name): name for name in offered}
    spellings = dict.fromkeys(map(_folded, wanted))
    chosen = [by_spelling[spelling] for spelling in spellings if spelling in by_spelling]
    for_kind = [name for name in by_spelling.values() if _kind(name) == kind]
    chosen += missing(for_kind[:1], chosen)
    return chosen[:_MOST_LABELS]


def missing(wanted: Iterable[str], present: Iterable[str]) -> list[str]:
    """The wanted labels, less any that would contradict one that is present, as `bug` does `enhancement`."""
    present_families = set(map(_family, present))
    return [name for name in wanted if _family(name) not in present_families]


def _folded(label: str) -> str:
    return "".join(label.casefold().split())


def _kind(label: str) -> str | None:
    """The kind of change that a label such as `bug`, `Type: Bug`, `kind/bug` or `C-bug` names."""
    words = re.findall("[a-z]+", label.casefold())
    if words and words[0] in _KIND_PREFIXES:
        del words[0]
    return next((kind for kind, names in _KINDS.items() if " ".join(words) in names), None)


def _family(label: str) -> str:
    """Labels of one family exclude each other, such as the kinds of change, or `size: S` and `size: L`."""
    prefix = re.split("[:/]", _folded(label))[0]
    return "type" if _kind(label) or prefix in _KIND_PREFIXES else prefix
