"""Tells whether a sandboxed program could have chosen where a path leads.

Such a path is never shown. A link that an agent left behind would otherwise choose what its next sandbox sees.
"""

import os

from outrider.host.sandbox.policy import Policy, is_within
from outrider.host.workspace.saved_state import private_folder_of


def agent_could_choose(path: str, policy: Policy) -> bool:
    """Whether the absolute `path` leads into or through the workspace, or by a link out of another written folder."""
    links: set[str] = set()
    _collect_links(path, links)
    real = os.path.realpath(path)
    own_folders = (policy.workspace, private_folder_of(policy.workspace))
    if any(is_within(place, folder) for place in (real, *links) for folder in own_folders):
        return True
    left_folders = [folder for folder in policy.written_elsewhere if not is_within(real, folder)]
    return any(is_within(link, folder) for link in links for folder in left_folders)


def _collect_links(path: str, links: set[str]) -> None:
    """Add the real place of each link that is followed on the way to `path`."""
    while path != os.path.dirname(path):
        folder, name = os.path.split(path)
        if os.path.islink(path):
            link = os.path.join(os.path.realpath(folder), name)
            if link not in links:
                links.add(link)
                _collect_links(os.path.join(os.path.dirname(link), os.readlink(link)), links)
        path = folder
