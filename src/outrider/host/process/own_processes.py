"""Starting Outrider's own helper processes, and what they keep of the environment."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# In the environment of every process of a run. Unlike a pid it is never reused, and unlike a process group
# it follows a child into a session of its own.
RUN_ID_VARIABLE = "OUTRIDER_RUN"
COMMAND_SUFFIX = "-command"  # Follows the run's id there, for its checks and its set-up.
# The key under which a client's greeting describes its process. It sits among the greeting's variables,
# because every version must be able to read the greeting's shape.
PROCESS = "outrider.process"

_USER_VARIABLES = (
    "HOME",
    "PATH",
    "USER",
    "LOGNAME",
    "LANG",
    "TMPDIR",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "LD_LIBRARY_PATH",
)
# Of git's own variables, only those that say where its settings are and how to reach a remote.
GIT_SETTINGS = (
    "GIT_ALLOW_PROTOCOL",
    "GIT_ATTR_NOSYSTEM",
    "GIT_CEILING_DIRECTORIES",
    "GIT_CONFIG_COUNT",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_KEY_",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_CONFIG_PARAMETERS",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_VALUE_",
    "GIT_DISCOVERY_ACROSS_FILESYSTEM",
    "GIT_EXEC_PATH",
    "GIT_HTTP_",
    "GIT_LFS_",
    "GIT_PROXY_",
    "GIT_SSH",
    "GIT_SSL_",
)
CURSOR = ("CURSOR_API_KEY", "CURSOR_AUTH_TOKEN", "CURSOR_BACKEND_URL", "CURSOR_CONFIG_DIR")
# How the names begin of the variables by which a process could be made to load code from a workspace.
LOADS_CODE = ("PYTHON", "LD_", "DYLD_", "GCONV_PATH")


def module_command(module: str, *arguments: str) -> list[str]:
    """Build the command that runs `module` of this installation, and never a namesake in the working folder."""
    return [sys.executable, "-P", "-m", module, *arguments]


def basics_of(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that say who and where the user is, git's settings, and how to reach the network."""
    return {
        name: env[name]
        for name in env
        if _describes_user(name) or is_for_network(name) or name.startswith((*GIT_SETTINGS, "SSH_AUTH_SOCK"))
    }


def is_for_network(name: str) -> bool:
    return name.startswith("SSL_CERT_") or name.lower().endswith(("_proxy", "_ca_bundle", "_ca_certs"))


def _describes_user(name: str) -> bool:
    return name in _USER_VARIABLES or name.startswith(("XDG_", "DBUS_", "LC_"))


def own_environment() -> dict[str, str]:
    """Return what our long-lived processes keep of the environment: no keys, and no caller's project or proxy."""
    from outrider.host.process.search_path import with_projects_last

    env = with_projects_last({name: os.environ[name] for name in os.environ if _describes_user(name)})
    # PYTHONPATH stays only if this installation is imported through it.
    import_root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
    entries = [
        os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry
    ]
    if import_root in entries:
        env["PYTHONPATH"] = os.pathsep.join(entries)
    return env
