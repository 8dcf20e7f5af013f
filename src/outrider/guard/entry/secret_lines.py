"""The lines of a file that may hold secrets, and those of them that a search would print."""

from __future__ import annotations

import re
import sys

from outrider.guard.entry.blob_ids import content_of

_MOST_BYTES = 1 << 20
_TIME_LIMIT_S = 1
# grep's nearest match for the patterns of ripgrep. That of macOS has no -P, but its -E knows \d, \s and \b.
RIPGREP_SYNTAX = "-E" if sys.platform == "darwin" else "-P"


class SecretLine:
    """`name` is the start of `text` up to its first `=`, if nothing secret is in that."""

    def __init__(self, text: str, name: str, is_secret: bool) -> None:
        self.text = text
        self.name = name
        self.is_secret = is_secret


def text_of(path: str) -> str | None:
    """Return a file's text; None if the file is missing, large or unreadable."""
    content = content_of(path, _MOST_BYTES)
    return None if content is None else content.decode("utf-8-sig", "replace")


def lines_of(text: str) -> list[SecretLine]:
    """Split a file's text into lines, and mark those that masking would change."""
    from outrider.guard.secrets.masking import masked_lines

    texts = text.removesuffix("\n").split("\n")
    lines = []
    for whole, shown in zip(texts, masked_lines(texts), strict=True):
        name, equals, _ = shown.partition("=")
        lines.append(SecretLine(whole, name + equals if equals else "", is_secret=shown != whole))
    return lines


class SearchPattern:
    """What a search looks for. `flags` are grep's: its syntax, and any of -i, -w, -x, -v, -o, -A, -B and -C."""

    def __init__(self, texts: list[str], flags: list[str]) -> None:
        self.texts = texts
        self.flags = flags

    def surely_misses(self, text: str) -> bool:
        """Whether it cannot match `text`. This is a quick answer for plain words, which most searches are."""
        choices = "|".join(self.texts).replace("\\|", "|").replace("\\b", "").lower()
        if "-v" in self.flags or not re.fullmatch(r"""(?:[\w |.:=/,<>@'"-]|\\[.(])*""", choices, re.ASCII):
            return False
        lower = text.lower()

        def may_match(choice: str) -> bool:
            return all(word in lower for word in re.findall(r"\w+", choice))

        return not any(map(may_match, choices.split("|")))

    def printed(self, lines: list[SecretLine]) -> list[SecretLine] | None:
        """Return what it would print of `lines`, or None if that cannot be known."""
        import subprocess

        # The machine's grep knows each syntax exactly, and unlike `re` it can be given a time limit.
        command = ["grep", "-a", "-n", *self.flags]
        for text in self.texts:
            command += ("-e", text)
        given = "".join(line.text + "\n" for line in lines).encode(errors="replace")
        try:
            done = subprocess.run(
                command, input=given, capture_output=True, timeout=_TIME_LIMIT_S, check=False
            )
        except (OSError, ValueError, subprocess.TimeoutExpired):
            return None
        if done.returncode > 1:
            return None
        printed = []
        for number, part in re.findall(r"(?m)^(\d+)[:-](.*)", done.stdout.decode(errors="replace")):
            line = lines[int(number) - 1]
            is_only_name = "-o" in self.flags and part in line.name
            printed.append(SecretLine(part, line.name, line.is_secret and not is_only_name))
        return printed
