"""Explains an unknown session name that is one of the editor's conversations, which `list` shows too."""

import os
from contextlib import suppress

from outrider.core.errors import StoreError, UnknownEntry, UnknownSession
from outrider.core.wording import command
from outrider.daemon.service_host import ServiceHost

_SHORTEST_ID = 4  # A title's first letters can be the start of an id too.


async def refuse_conversation(daemon: ServiceHost, name: str) -> None:
    """Raise UnknownSession, with the commands that do work, if `name` is a conversation's id."""
    if len(name) < _SHORTEST_ID or not os.path.isdir(daemon.home.record):
        return
    from outrider.daemon.guard.record_writer import RecordWriter
    from outrider.guard.record.conversations import id_of

    with suppress(UnknownEntry, StoreError):
        await daemon.service(RecordWriter).use_apart(lambda record: id_of(record, name))
        reading = command("guard", "log", "--conversation", name)
        erasing = command("guard", "expire", "--conversation", name)
        raise UnknownSession(
            f"{name!r} is a conversation in the guard's record, not a session.",
            f"Read it with `{reading}`, or erase it with `{erasing}`.",
        )
