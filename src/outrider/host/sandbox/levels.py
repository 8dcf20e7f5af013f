"""Decides a sandbox's level, from the caller, the settings and what this machine can do."""

import os
import sys
from collections.abc import Mapping

from msgspec import Struct

from outrider.core.errors import NoSandbox, SettingsError, UsageError
from outrider.core.next_steps import Note, Option, advice
from outrider.core.options import choice
from outrider.host import settings
from outrider.host.paths import Home
from outrider.host.sandbox import allowances, probe
from outrider.host.sandbox.policy import FILES, LEVEL_LINK, LEVELS, OFF

VARIABLE = "OUTRIDER_SANDBOX"


class Named(Struct, frozen=True):
    """A level that somebody asked for. `source` says who, as the subject of a sentence."""

    level: str
    source: str


class Decision(Struct, frozen=True):
    """`level` is what will hold. `is_named` is false for the default, which may give way. `notes` are for the user."""

    level: str
    is_named: bool
    notes: tuple[Note, ...] = ()


def decide(home: Home, repo: str | None, env: Mapping[str, str], asked: str | None = None) -> Decision:
    """The level for work in the user's checkout `repo`. `asked` is the caller's `--sandbox`. It blocks.

    Raises NoSandbox if a level that was named cannot hold. The default gives way to `off`, with a note.
    """
    named = named_level(home, repo, env, asked)
    level = named.level if named else default_level()
    if level == OFF:
        return Decision(OFF, is_named=named is not None)
    obstacle = probe.machine(home, env, repo or "").obstacle
    if repo and not obstacle:
        obstacle = probe.workspace_obstacle(repo, env)
    if obstacle is None:
        untrusted = allowances.untrusted_note(home, repo) if repo else None
        return Decision(level, is_named=named is not None, notes=(untrusted,) if untrusted else ())
    if named is None:
        return Decision(OFF, is_named=False, notes=(f"No sandbox: {obstacle.cause} {obstacle.cure}",))
    cause = f"{named.source} asks for the sandbox `{level}`, which cannot hold. {obstacle.cause}"
    if _required_by_system() is not None:
        raise NoSandbox(cause, obstacle.cure)
    go_without = Option("sandbox", OFF, verb="pass", aside=" To go without, {}.")
    raise NoSandbox(cause, advice(obstacle.cure, go_without))


def for_command(home: Home, repo: str, env: Mapping[str, str], asked: str | None) -> str:
    """The level for `outrider sandbox run`, which is itself a request for one. Only `asked` can turn it off."""
    named = named_level(home, repo, env, asked)
    level = named.level if named else FILES
    return FILES if level == OFF and asked is None else level


def is_inside_already(level: str) -> bool:
    """Whether this process is in a sandbox of ours that holds at least as much."""
    held = os.readlink(LEVEL_LINK) if os.path.islink(LEVEL_LINK) else OFF
    return held in LEVELS[_strength(level) :]


def default_level() -> str:
    return FILES if sys.platform == "linux" else OFF


def named_level(
    home: Home, repo: str | None, env: Mapping[str, str], asked: str | None = None
) -> Named | None:
    """The option, else the variable or else the user's setting, which a repository can tighten.

    The system's settings name the lowest level that any of them can choose.
    """
    required = _required_by_system()
    option = choice("sandbox level", asked, LEVELS)
    if option is not None:
        if required and _strength(option) < _strength(required.level):
            raise NoSandbox(
                f"{required.source} requires the sandbox `{required.level}`.",
                "Use that level, or ask this machine's administrator.",
            )
        return Named(option, "This run")
    users = _named(env.get(VARIABLE), VARIABLE) or _named(settings.user_settings(home).sandbox, home.settings)
    candidates = [users, required]
    if repo:
        path = os.path.join(repo, settings.PROJECT_FILE)
        repositorys = _named(settings.project_settings(repo).sandbox, path)
        if repositorys and repositorys.level != OFF:
            candidates.append(repositorys)
    return max(filter(None, candidates), key=lambda named: _strength(named.level), default=None)


def _required_by_system() -> Named | None:
    required = _named(settings.system_settings().sandbox, settings.SYSTEM_FILE)
    return required if required and required.level != OFF else None


def _named(text: str | None, source: str) -> Named | None:
    try:
        level = choice("sandbox level", text or None, LEVELS)
    except UsageError as error:
        raise SettingsError(f"{source}: {error.cause}", error.cure) from None
    return Named(level, source) if level else None


def _strength(level: str) -> int:
    return LEVELS.index(level)
