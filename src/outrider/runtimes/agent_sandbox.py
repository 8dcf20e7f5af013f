"""Decides whether a run's agent goes into the run's sandbox, and plans that sandbox. All of this blocks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from outrider.core.errors import NoSandbox
from outrider.core.next_steps import Option, advice
from outrider.core.runtime import Env, Placement, RunSpec
from outrider.core.states import SANDBOX_OFF
from outrider.host.cursor import cli
from outrider.host.paths import Home
from outrider.runtimes.cli.probe import private_config

if TYPE_CHECKING:
    from outrider.host.sandbox.launch import Launch

_FLAGS_KNOWN_FROM = "2026.10.01"
_USE_A_KEY = "Run `outrider login --key`"


def place_cursor(home: Home, spec: RunSpec, program: str, env: Env, *, private: bool) -> Placement:
    """`env` is the agent's. `private` says that Cursor works from the session's own config folder."""
    if spec.sandbox.level == SANDBOX_OFF:
        return Placement()
    from outrider.host.sandbox.cursor import mcp_servers, sign_in

    if cli.credential(env) and not private:
        return _outside(spec, "This session's chat is in your own Cursor folder.", "Start a new session")
    if not (private and (cli.credential(env) or sign_in.works_inside(home, program, env))):
        return _outside(spec, "Cursor's sign-in has not been seen to work in a sandbox.", _USE_A_KEY)
    left_out = mcp_servers.left_out_note(home, spec.sandbox.repo or spec.location.repo, env)
    return Placement(spec.sandbox.level, (left_out,) if left_out else ())


def place_other_agent(spec: RunSpec, name: str) -> Placement:
    """Nobody knows which folders an agent of the [acp] settings needs, so it goes inside only when asked."""
    if spec.sandbox.is_named or spec.sandbox.level == SANDBOX_OFF:
        return Placement(spec.sandbox.level)
    note = advice(
        f"Only checks and set-up are sandboxed, and not [acp.{name}], whose folders are unknown. To put it inside, ",
        Option("sandbox", spec.sandbox.level, verb="pass"),
        ", and name those in the setting `sandbox_allow`.",
    )
    return Placement(notes=(note,))


def _outside(spec: RunSpec, cause: str, cure: str) -> Placement:
    if spec.sandbox.is_named:
        raise NoSandbox(f"The sandbox `{spec.sandbox.level}` cannot hold the agent. {cause}", f"{cure}.")
    note = f"Only checks and set-up are sandboxed, and not the agent. {cause} {cure} to put it inside."
    return Placement(notes=(note,))


def cursor_flags(level: str, build: str) -> list[str]:
    """Inside, Cursor can neither update itself nor start a sandbox of its own. An unknown build counts as old."""
    if level == SANDBOX_OFF or build < _FLAGS_KNOWN_FROM:
        return []
    return ["--disable-auto-update", "--sandbox", "disabled"]


def plan(
    home: Home, spec: RunSpec, argv: Sequence[str], env: Env, *, is_cursor: bool, acp_session: str = ""
) -> "Launch | None":
    """Plan the sandbox of the run's agent, or return None if that stays outside."""
    if spec.sandbox.agent == SANDBOX_OFF:
        return None
    from outrider.host.sandbox import planning
    from outrider.host.sandbox.cursor.private_home import CursorFolders

    folders = CursorFolders(private_config(spec), acp_session=acp_session) if is_cursor else None
    return planning.for_agent(
        home, planning.SandboxSite.of_run(spec), env, argv, mark=spec.run, cursor=folders
    )


def forget_sign_in(home: Home) -> None:
    """For a run that was signed out inside. It is not tried outside, since its agent could feign that."""
    from outrider.host.sandbox.cursor import sign_in

    sign_in.forget(home)


def discard_settings(spec: RunSpec) -> None:
    """Delete the settings that the agent could write. "Reopen in Cursor" would obey them, outside."""
    if spec.sandbox.agent != SANDBOX_OFF:
        from outrider.host.sandbox.cursor.private_home import keep_only_chats

        keep_only_chats(private_config(spec))
