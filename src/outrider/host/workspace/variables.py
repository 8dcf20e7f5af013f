"""The environment of a command that runs in a workspace."""

import os
import sys
from collections.abc import Mapping

from outrider.host.workspace import node_modules
from outrider.host.workspace.python import environments, import_hook_setup
from outrider.host.workspace.redirect import programs_on_path
from outrider.host.workspace.redirect.path_map import Redirects, is_inside
from outrider.host.workspace.saved_state import WorkspaceState, private_folder_of

# They say where the user's own settings and services are, which is so even inside the checkout.
_UNCHANGED = ("HOME", "TMPDIR", "SHELL", "ROOT_WORKTREE_PATH")
_UNCHANGED_PREFIXES = ("XDG_", "OUTRIDER_", "CURSOR_", "GIT_CONFIG_", "GIT_SS", "SSH_", "SSL_")
_UNCHANGED_SUFFIXES = ("_CA_BUNDLE", "_CA_CERTS")
# They send an installer, or git, to a folder of the user's.
_DROPPED = ("PIP_USER", "UV_SYSTEM_PYTHON", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_DROPPED_UNLESS_OWN = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "PIP_TARGET", "PIP_PREFIX", "PIP_PYTHON")


def for_workspace(
    env: Mapping[str, str], path: str, state: WorkspaceState, redirects: Redirects
) -> dict[str, str]:
    """The caller's variables, with each path that led to the user's checkout leading to the workspace."""
    private = private_folder_of(path)
    own = {
        name: value if _is_unchanged(name) else redirects.text(value)
        for name, value in env.items()
        if name not in _DROPPED
    }
    for name in _DROPPED_UNLESS_OWN:
        destination = own.get(name, "")
        if (
            os.path.isabs(destination)
            and not is_inside(destination, path)
            and not is_inside(destination, private)
        ):
            del own[name]
    first = [programs_on_path.folder_of(private)]
    if environment := state.pythons.get(environments.on_path(env) or ""):
        first.append(os.path.join(environment, "bin"))
    # The programs of an environment that was not activated come last, so that they hide none of the user's.
    last = [
        os.path.join(copy, "bin") for copy in state.environments.values() if os.path.dirname(copy) == path
    ]
    own["PATH"] = _joined(*first, *own.get("PATH", os.defpath).split(os.pathsep), *last)
    own["PYTHONPATH"] = _joined(import_hook_setup.hook_folder(private), *_entries(own.get("PYTHONPATH")))
    linked = node_modules.global_links_folder(private)
    if "NODE_PATH" in own and os.path.isdir(linked):
        own["NODE_PATH"] = _joined(linked, *_entries(own["NODE_PATH"]))
    own["OUTRIDER_PORT"] = str(state.port)
    return own | _for_installers(env, path, state)


def _for_installers(env: Mapping[str, str], path: str, state: WorkspaceState) -> dict[str, str]:
    """By default uv and pnpm make hard links to a cache, which the user's own files are linked to as well."""
    variables = {}
    if sys.platform != "darwin":  # There uv clones.
        variables["UV_LINK_MODE"] = "copy"
    if os.path.exists(os.path.join(path, "pnpm-lock.yaml")):
        variables["npm_config_package_import_method"] = "clone-or-copy"
        variables["pnpm_config_package_import_method"] = "clone-or-copy"
    # Any other pip is the user's. To pip, a conda environment is not a virtual one.
    if (state.pythons or state.environments) and "CONDA_PREFIX" not in env:
        variables["PIP_REQUIRE_VIRTUALENV"] = "true"
    return variables


def _is_unchanged(name: str) -> bool:
    return name in _UNCHANGED or name.startswith(_UNCHANGED_PREFIXES) or name.endswith(_UNCHANGED_SUFFIXES)


def _entries(search_path: str | None) -> list[str]:
    return search_path.split(os.pathsep) if search_path else []


def _joined(*folders: str) -> str:
    return os.pathsep.join(dict.fromkeys(folders))
