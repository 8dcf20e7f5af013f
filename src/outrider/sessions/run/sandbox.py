"""A run's sandbox: choosing its level, telling the agent of it, and bringing out what git made there."""

import os

from outrider.core import sandbox_limits
from outrider.core.capabilities import capabilities_of
from outrider.core.errors import Unsupported
from outrider.core.next_steps import Note, Option, advice
from outrider.core.options import Options
from outrider.core.runtime import Env, RunSandbox, RunSpec
from outrider.host.git.command import Git
from outrider.host.paths import Home
from outrider.host.sandbox import git, levels
from outrider.host.sandbox.policy import LEVELS, OFF, READ, WRITE, Mount, Policy
from outrider.sessions.store.rows import SessionRow

_ON_A_VM = (
    "The agent runs on Cursor's machines, so the sandbox holds only the checks and set-up that run here."
)


def choose(
    home: Home, session: SessionRow, given: Options, options: Options, env: Env
) -> tuple[RunSandbox, list[Note]]:
    """Decide the level, or raise if one that was named cannot hold. `given` came with the message. Blocks."""
    works_here = capabilities_of(options.runtime).works_here
    if not (works_here or options.checks):
        if options.sandbox not in (None, OFF):
            raise Unsupported(
                "This run does nothing on this machine, so no sandbox can hold it.",
                advice("Leave out ", Option("sandbox"), ", or choose another ", Option("runtime"), "."),
            )
        return RunSandbox(), []
    repo = _users_checkout(home, session)
    decision = levels.decide(home, repo, env, _asked(home, repo, env, session.options, given))
    notes = list(decision.notes)
    if decision.is_named and decision.level != OFF and not works_here:
        notes.append(_ON_A_VM)
    return RunSandbox(decision.level, decision.is_named, repo), notes


def _users_checkout(home: Home, session: SessionRow) -> str:
    """The pipeline's sessions work in its clones, each of which may stand in for a checkout."""
    if not session.options.own_checkout:
        return session.repo
    from outrider.host.workspace import Workspace

    workspace = Workspace.at(home, session.repo)
    return workspace.origin if workspace else session.repo


def _asked(home: Home, repo: str, env: Env, sessions: Options, given: Options) -> str | None:
    """Return the level of the options. An agent's counts only if it is no weaker than what would hold without."""
    if given.sandbox and not given.sandbox_only_tighter:
        return given.sandbox
    if not (given.sandbox_only_tighter or sessions.sandbox_only_tighter):
        return sessions.sandbox
    named = levels.named_level(home, repo, env)
    otherwise = named.level if named else levels.default_level()
    wanted = max(given.sandbox or OFF, sessions.sandbox or OFF, key=LEVELS.index)
    is_tight_enough = LEVELS.index(wanted) >= LEVELS.index(otherwise)
    return wanted if is_tight_enough and wanted != OFF else None


def with_limits(text: str, spec: RunSpec) -> str:
    """Return a message for the agent, followed by the limits of its sandbox if it has one."""
    if spec.sandbox.agent == OFF:
        return text
    from outrider.host.sandbox.explain import limits_for_agent

    top = spec.location.repo
    workspace = Mount(top, READ if spec.options.mode == "plan" else WRITE)
    policy = Policy(spec.sandbox.agent, [workspace], workspace=top)
    return sandbox_limits.with_limits(text, limits_for_agent(policy))


def finish(home: Home, spec: RunSpec) -> list[str]:
    """Bring out what git made inside, and clear what a killed sandbox left. Return notes. Blocks."""
    if not os.path.isdir(spec.sandbox_folder):
        return []
    from outrider.host.sandbox import planning

    return planning.finish(home, planning.SandboxSite.of_run(spec))


def git_in(spec: RunSpec, directory: str) -> Git:
    """Return a git that obeys nothing which the run's sandbox could write."""
    if not os.path.isdir(spec.sandbox_folder):
        return Git(directory)
    from outrider.host.sandbox.git import guard_queries

    return Git(directory, variables=guard_queries.location(git.folder_in(spec.sandbox_folder), directory))


def outdates_snapshots(spec: RunSpec) -> bool:
    """Whether a snapshot that was taken before `finish` lacks files that git now tracks."""
    return git.added_ignored_files(git.folder_in(spec.sandbox_folder))
