"""Installing `import_hook`, both through PYTHONPATH and in each environment of the workspace's own."""

import os
from importlib import resources

from outrider.host.process.own_processes import module_command
from outrider.host.workspace.python import environment_copy
from outrider.host.workspace.redirect import installer_files
from outrider.host.workspace.redirect.path_map import Redirects
from outrider.host.workspace.saved_state import private_folder_of

_MODULE = "_outrider_imports"
_INSTALL = f"import {_MODULE}; {_MODULE}.install()"
_SITECUSTOMIZE = f"""import {_MODULE}
{_MODULE}.leave_users_environment()
{_MODULE}.install()
{_MODULE}.run_next_sitecustomize()
"""


def hook_folder(private: str) -> str:
    return os.path.join(private, "imports")


def write_hook(path: str, redirects: Redirects) -> None:
    """For the workspace at `path`."""
    folder = hook_folder(private_folder_of(path))
    os.makedirs(folder, exist_ok=True)
    files = {
        "folders": "\0\0".join(f"{source}\0{target}" for source, target in redirects.folders.items()),
        "copier": "\0".join(module_command("outrider.host.workspace.python.copy_on_first_use", path)),
        f"{_MODULE}.py": resources.files("outrider.host.workspace.python")
        .joinpath("import_hook.py")
        .read_text(),
        "sitecustomize.py": _SITECUSTOMIZE,
    }
    for name, text in files.items():
        _keep(os.path.join(folder, name), text)


def add_to(environment: str, private: str) -> None:
    """For a command that sets its own PYTHONPATH. Python reads `.pth` files in the order of their names."""
    for folder in environment_copy.site_folders(environment):
        _keep(os.path.join(folder, "zz_outrider.pth"), f"{hook_folder(private)}\n{_INSTALL}\n")


def _keep(path: str, text: str) -> None:
    if installer_files.text_of(path) != text:
        installer_files.write(path, text)
