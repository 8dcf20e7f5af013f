"""Finding the pictures in a ticket's Markdown, and recognising a picture's file."""

import re
from html.parser import HTMLParser

_SIGNATURES = {"png": rb"\x89PNG", "jpg": rb"\xff\xd8\xff", "gif": rb"GIF8", "webp": rb"RIFF.{4}WEBP"}
# GitHub shows an upload whose address stands alone, such as a screen recording.
_BARE_UPLOAD = re.compile(r"(?m)^https?://\S+/user-attachments/assets/[\w-]+(?=\s*$)")


class _PictureFinder(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.addresses: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        address = dict(attrs).get("src")
        if tag == "img" and address:
            self.addresses.append(address)


def in_html(html: str) -> list[str]:
    """The addresses of a page's pictures."""
    finder = _PictureFinder()
    finder.feed(html)
    return finder.addresses


def in_markdown(text: str) -> list[str]:
    """The addresses of the pictures that a reader sees: not those in code or in hidden comments."""
    addresses = _BARE_UPLOAD.findall(text)
    if "![" in text or "<img" in text.lower():
        from markdown_it import MarkdownIt  # Slow to load, and most texts have no picture.

        addresses += in_html(MarkdownIt().render(text))
    return addresses


def extension(data: bytes) -> str | None:
    """The extension for this file, or None unless it is a picture of a kind that agents can read."""
    return next((name for name, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)
