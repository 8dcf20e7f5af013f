"""Git inside the sandbox. It works in a private git folder, and what it made there is brought out afterwards.

1. `prepare` gives each repository in the workspace a private git folder that borrows its objects (`preparing.py`).
2. While the sandbox lasts, the guard asks git about a safe copy of that folder (`guard_queries.py`).
3. `finish` makes new repositories harmless (`new_repositories.py`), and brings the work in (`bring_out.py`).

Git is never run outside on a folder that the sandbox could write. `prepare` and `finish` block, and may be called
again for the same `folder`, after a kill too. Most runs commit nothing, so each part is loaded when it is needed.
"""

from __future__ import annotations

import os

SETTINGS_VARIABLE = "GIT_CONFIG_SYSTEM"
SETTINGS_FILE = "shown/settings"
ADDED_IGNORED = "added-ignored"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.host.paths import Home
    from outrider.host.sandbox.policy import Policy


def prepare(
    policy: Policy, top: str, folder: str, *, read_only: bool = False, own: bool = False, session: str = ""
) -> None:
    """Add to `policy` what git needs in `top`. Call it once the guard's temporary hooks are in place.

    `top` is the workspace: the top of a checkout, or a folder that is in none.
    `folder` is for this module alone, and the policy must not show it. Everything that is started with one
    `folder` shares one HEAD and index, as a run's set-up, agent and checks do.
    `own` says that the checkout is Outrider's. `session` names the runs that may amend one another's commits.
    """
    from outrider.host.sandbox.git import preparing

    preparing.add_to(policy, top, folder, read_only=read_only, own=own, session=session)


def folder_in(holder: str) -> str:
    """Return the `folder` for a sandbox whose passing files are in `holder`."""
    return os.path.join(holder, "git")


def folder_of(policy: Policy) -> str:
    """Return the `folder` with which the policy was prepared, or nothing."""
    return policy.variables.get(SETTINGS_VARIABLE, "").removesuffix(f"/{SETTINGS_FILE}")


def has_work(folder: str) -> bool:
    """Whether `finish` would have something to bring out, or to make harmless. The sandbox may still be running."""
    from outrider.host.sandbox.git import finishing

    return finishing.has_work(folder)


def finish(home: Home, folder: str) -> list[str]:
    """Bring out what git made, once nothing runs inside, and return notes for the user. `folder` may then go.

    Call it however the run ended, and before the temporary hooks are taken out. Without a `prepare` it does nothing.
    """
    from outrider.host.sandbox.git import finishing

    return finishing.finish(home, folder)


def added_ignored_files(folder: str) -> bool:
    """Whether `finish` found ignored files added by force. A snapshot from before it takes them for ignored."""
    return os.path.exists(f"{folder}/{ADDED_IGNORED}")
