"""What `outrider pair` prints for an agent to read: UTF-8 whatever the locale, and sent at once."""

import sys

from outrider.frontends.cli.output import inert


def print_bytes(data: bytes) -> None:
    """Write all of `data` before returning."""
    sys.stdout.flush()
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def print_comment(text: str) -> None:
    """Print a `#` line among the data. Nothing in `text` can start a line of its own."""
    line = " ".join(inert(text).splitlines())
    print_bytes(f"# {line}\n".encode(errors="backslashreplace"))
