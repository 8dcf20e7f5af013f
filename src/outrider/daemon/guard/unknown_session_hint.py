"""`list` shows the editor's conversations beside sessions, so people name one where a session belongs."""

import os
from contextlib import suppress

from outrider.core.errors import StoreError, UnknownEntry, UnknownSession
from outrider.core.wording import command
from outrider.daemon.service_host import ServiceHost

_SHORTEST_ID = 4  # A title's first letters can be the start of an id too.


async def refuse_conversation(daemon: ServiceHost, name: str) -> None:
    if len(name) < _SHORTEST_ID or not os.path.isdir(daemon.home.record):
        return
    from outrider.daemon.guard.record_writer import RecordWriter
    from outrider.guard.record.conversations import id_of

    with suppress(UnknownEntry, StoreError):
        await daemon.part(RecordWriter).apart(lambda record: id_of(record, name))
        reading, erasing = (command("guard", verb, "--conversation", name) for verb in ("log", "expire"))
        raise UnknownSession(
            f"{name!r} is a conversation in the guard's record, not a session.",
            f"Read it with `{reading}`, or erase it with `{erasing}`.",
        )
