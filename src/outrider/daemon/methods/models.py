"""The models that the caller's account can use."""

import asyncio
import time
from typing import Any

from msgspec import structs

from outrider.core.capabilities import RUNTIME_NAMES
from outrider.core.errors import OutriderError
from outrider.core.next_steps import (
    Note,
    Option,
    advice,
    advice_in,
    explained,
)
from outrider.core.options import choice
from outrider.core.wording import duration
from outrider.daemon.app import RequestContext
from outrider.daemon.services.model_refresh import ModelRefresh
from outrider.host.cursor.model_cache import API, CLI, source_of
from outrider.sessions.run.credentials import key_in

_NAMES = {CLI: "the CLI", API: "the cloud API"}


async def listing(call: RequestContext, runtime: str | None = None, refresh: bool = False) -> object:
    """With no runtime, from each source that can be asked; it is an error only if none answers."""
    env, models = await call.daemon.with_api_key(dict(call.env)), call.daemon.part(ModelRefresh)
    runtime = choice("runtime", runtime, RUNTIME_NAMES)
    sources = [source_of(runtime)] if runtime else [CLI, API] if key_in(env) else [CLI]
    asked = (models.listing(source, env, afresh=refresh) for source in sources)
    rows: list[dict[str, Any]] = []
    notes: list[Note] = []
    errors = []
    for source, answer in zip(sources, await asyncio.gather(*asked, return_exceptions=True), strict=True):
        if isinstance(answer, OutriderError):
            errors.append(answer)
            missing = f"There is no list from {_NAMES[source]}. "
            notes.append(advice(missing, explained(answer) or str(answer)))
        elif isinstance(answer, BaseException):
            raise answer
        else:
            runtimes = [name for name in RUNTIME_NAMES if source_of(name) == source]
            rows += (structs.asdict(model) | {"runtimes": runtimes} for model in answer.models)
            if answer.stale:
                age = duration(max(time.time() - answer.fetched, 0))
                refresh_step = Option("refresh", aside="; {} waits for a new one")
                notes.append(advice(f"The list from {_NAMES[source]} is {age} old", refresh_step, "."))
    if not rows:
        raise errors[-1]
    return {"models": rows, "notes": [str(note) for note in notes], "advice": advice_in(notes)}
