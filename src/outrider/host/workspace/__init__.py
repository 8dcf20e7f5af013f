"""A workspace: a second checkout of a project, with its own dependencies, environment and ports.

Nothing that runs in one imports from, or installs into, the user's checkout or its environments.

    workspace = Workspace(home, users_checkout, our_checkout)
    notes = workspace.prepare(env, worktree_copy, commands=checks)
    for text in (*workspace.install_commands(), *set_up):
        run(workspace.command(text, env, is_set_up=True), env=workspace.environment(env))
    workspace.refresh(env, checks)
    run(workspace.command(check, env), env=workspace.environment(env))
    workspace.discard()

A session whose repository is a workspace in the state folder finds it by itself, with `Workspace.at`.
"""

from outrider.host.workspace.workspace import Workspace

__all__ = ["Workspace"]
