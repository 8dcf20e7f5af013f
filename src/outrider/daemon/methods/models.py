"""The method that lists the models that the caller's account can use."""

import asyncio
import time

from msgspec import structs

from outrider.core import replies
from outrider.core.capabilities import RUNTIME_NAMES
from outrider.core.errors import OutriderError
from outrider.core.next_steps import Note, Option, advice, advice_in, explained
from outrider.core.options import choice
from outrider.core.runtime import Env
from outrider.core.wording import duration
from outrider.daemon.app import RequestContext
from outrider.daemon.services.model_refresh import ModelRefresh
from outrider.host.cursor.model_cache import API, CLI, source_of
from outrider.sessions.run.credentials import key_in

_SOURCE_NAMES = {CLI: "the CLI", API: "the cloud API"}


async def list_models(
    context: RequestContext, runtime: str | None = None, refresh: bool = False
) -> replies.ModelList:
    """List a runtime's models, or those of every source that can be asked. It fails only if no source answers."""
    env = await context.daemon.with_api_key(dict(context.env))
    sources = _sources_to_ask(choice("runtime", runtime, RUNTIME_NAMES), env)
    model_refresh = context.daemon.service(ModelRefresh)
    requests = [model_refresh.listing(source, env, refresh=refresh) for source in sources]
    answers = await asyncio.gather(*requests, return_exceptions=True)
    models = []
    notes: list[Note] = []
    errors = []
    for source, answer in zip(sources, answers, strict=True):
        if isinstance(answer, OutriderError):
            errors.append(answer)
            missing = f"There is no list from {_SOURCE_NAMES[source]}. "
            notes.append(advice(missing, explained(answer) or str(answer)))
        elif isinstance(answer, BaseException):
            raise answer
        else:
            runtimes = [name for name in RUNTIME_NAMES if source_of(name) == source]
            models += [replies.Model(**structs.asdict(model), runtimes=runtimes) for model in answer.models]
            if answer.stale:
                notes.append(_stale_note(source, answer.fetched))
    if not models:
        raise errors[-1]
    return replies.ModelList(models=models, notes=[str(note) for note in notes], advice=advice_in(notes))


def _sources_to_ask(runtime: str | None, env: Env) -> list[str]:
    if runtime:
        return [source_of(runtime)]
    return [CLI, API] if key_in(env) else [CLI]


def _stale_note(source: str, fetched_at: float) -> Note:
    age = duration(max(time.time() - fetched_at, 0))
    refresh_step = Option("refresh", aside="; {} waits for a new one")
    return advice(f"The list from {_SOURCE_NAMES[source]} is {age} old", refresh_step, ".")
