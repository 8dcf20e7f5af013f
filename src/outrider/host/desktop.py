"""The command that shows a desktop notification."""

import sys
from html import escape

NOTIFY_SEND = "notify-send"

_APPLESCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"


def notification_command(title: str, body: str) -> list[str]:
    """Build the command for this system. The text goes as arguments, never as a script."""
    if sys.platform == "darwin":
        return ["osascript", "-e", _APPLESCRIPT, title, body]
    # notify-send reads the body as markup, and backslashes as escapes.
    plain_body = escape(body, quote=False).replace("\\", "\\\\")
    return [NOTIFY_SEND, "--", title, plain_body]
