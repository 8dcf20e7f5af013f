"""Git inside the sandbox. It works in a private git folder, and what it made there is brought out afterwards.

Both functions block, and both may be called again for the same `folder`, after a kill too.
"""

import os

from outrider.host.paths import Home
from outrider.host.sandbox.policy import READ, Mount, Policy


def prepare(
    policy: Policy, top: str, folder: str, *, read_only: bool = False, own: bool = False, session: str = ""
) -> None:
    """Add to `policy` what git needs in `top`. Call it last, once the guard's temporary hooks are in place.

    `top` is the workspace: the top of a checkout, or a folder that is in none.
    `folder` is for this module alone, and the policy must not show it. Everything that is started with one
    `folder` shares one HEAD and index, as a run's set-up, agent and checks do.
    `own` says that the checkout is Outrider's. `session` names the runs that may amend one another's commits.
    """
    policy.mounts.append(Mount(os.path.join(top, ".git"), READ))


def finish(home: Home, folder: str) -> list[str]:
    """Bring out what git made, once nothing runs inside, and return notes for the user. `folder` may then go.

    Call it however the run ended, and before the temporary hooks are taken out. Without a `prepare` it does nothing.
    """
    return []
