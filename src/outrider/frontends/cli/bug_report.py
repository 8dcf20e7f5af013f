"""Writes the log of a bug in a command. It is fit to publish: it holds no secret and none of the user's text."""

import os
import platform
import re
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress

from outrider.core.errors import OutriderError
from outrider.core.redaction import Redactor, secrets_in
from outrider.core.version import VERSION
from outrider.core.wording import one_line
from outrider.frontends.cli import streams
from outrider.host.files import write_whole
from outrider.host.paths import Home, private_folder

_FILE_NAME = "bug.log"
_MESSAGE_CHARS = 500
_SHORTEST_HIDDEN_WORD = 3
# Python's messages quote a value as `repr` does. A long one may be cut short before its closing quote.
_QUOTED = re.compile(r"""(?<![^\Wb])(['"])(?:\\.|(?!\1)[^\\])*+\1?""")
# In these errors, what is quoted is a name in our code.
_QUOTE_ONLY_CODE = (AttributeError, ImportError, NameError, TypeError)


def write_log(error: BaseException, command: list[str], arguments: list[str]) -> str | None:
    """Write the log, in place of the last one. Return its path, or None if it could not be written.

    `command` holds the names of the command and subcommand, and `arguments` all that was typed after them.
    """
    lines = [
        f"Outrider: {VERSION}",
        f"Python:   {platform.python_version()} ({platform.python_implementation()})",
        f"Platform: {platform.platform()}",
        f"Time:     {time.strftime('%Y-%m-%d %H:%M:%S UTC', time.gmtime())}",
        f"Command:  {' '.join(['outrider', *command])} (its arguments are left out)",
        *_tracebacks(error, arguments, set()),
    ]
    log = "\n".join([*lines, ""]).encode(errors="backslashreplace")
    with suppress(OutriderError, OSError):
        path = os.path.join(private_folder(Home.find().state), _FILE_NAME)
        write_whole(path, log)
        return path
    with suppress(OSError):
        with tempfile.NamedTemporaryFile(prefix="outrider-", suffix=f"-{_FILE_NAME}", delete=False) as file:
            file.write(log)
        return file.name
    return None


def _tracebacks(error: BaseException, arguments: list[str], seen: set[int]) -> Iterator[str]:
    """Describe `error`, after the errors that led to it. Frames show source lines, and never values."""
    if id(error) in seen:
        return
    seen.add(id(error))
    if earlier := error.__cause__ or error.__context__:
        yield from _tracebacks(earlier, arguments, seen)
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _tracebacks(member, arguments, seen)
    yield "\nTraceback (most recent call last):"
    yield "".join(traceback.format_tb(error.__traceback__)).rstrip()
    yield f"{type(error).__name__}: {_safe_message(error, arguments)}"


def _safe_message(error: BaseException, arguments: list[str]) -> str:
    if streams.has_read_input:
        return "(the message is left out, since it could quote stdin)"
    message = one_line(Redactor(secrets_in(os.environ)).text(str(error)), _MESSAGE_CHARS)
    if not isinstance(error, _QUOTE_ONLY_CODE):  # A value can come from a stored session, or from a file.
        message = _QUOTED.sub("…", message)
    # Word by word, since a message may quote an argument escaped or cut short.
    typed = set(re.findall(r"\w+", " ".join(arguments)))
    for word in sorted(typed, key=len, reverse=True):
        if len(word) >= _SHORTEST_HIDDEN_WORD:
            message = message.replace(word, "…")
    return message
