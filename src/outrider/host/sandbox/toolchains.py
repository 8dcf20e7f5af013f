"""Finds the user's compilers, interpreters and other programs outside the system's folders.

A path that a sandbox can write is not followed. A link that an agent left in its workspace would
otherwise choose what its next sandbox shows.
"""

import glob
import os
import sys
from collections.abc import Iterable, Iterator, Mapping

from outrider.host.sandbox.policy import is_within

# Each with the variable that moves it, its usual place, and the parts to show. With no parts, all of it is shown.
_MANAGERS: tuple[tuple[str, str, tuple[str, ...]], ...] = (
    ("PYENV_ROOT", "~/.pyenv", ()),
    ("RBENV_ROOT", "~/.rbenv", ()),
    ("NODENV_ROOT", "~/.nodenv", ()),
    ("GOENV_ROOT", "~/.goenv", ()),
    ("NVM_DIR", "~/.nvm", ()),
    ("FNM_DIR", "$XDG_DATA_HOME/fnm", ()),
    ("VOLTA_HOME", "~/.volta", ("bin", "tools")),
    ("BUN_INSTALL", "~/.bun", ("bin", "install/global")),
    ("PNPM_HOME", "$XDG_DATA_HOME/pnpm", ("global", "nodejs", ".tools")),
    ("MISE_DATA_DIR", "$XDG_DATA_HOME/mise", ("installs", "shims", "plugins")),
    ("MISE_STATE_DIR", "$XDG_STATE_HOME/mise", ("trusted-configs",)),
    ("ASDF_DATA_DIR", "~/.asdf", ()),
    ("ASDF_DIR", "", ()),
    ("UV_PYTHON_INSTALL_DIR", "$XDG_DATA_HOME/uv/python", ()),
    ("UV_TOOL_DIR", "$XDG_DATA_HOME/uv/tools", ()),
    ("PIPX_HOME", "$XDG_DATA_HOME/pipx", ("venvs", "shared")),
    ("PYTHONUSERBASE", "~/.local", ("lib",)),
    ("RUSTUP_HOME", "~/.rustup", ()),
    ("CARGO_HOME", "~/.cargo", ("bin", "env")),
    ("GOROOT", "", ()),
    ("JAVA_HOME", "", ()),
    ("VIRTUAL_ENV", "", ()),
    ("CONDA_PREFIX", "", ()),
    ("MAMBA_ROOT_PREFIX", "~/micromamba", ("envs",)),
    ("SDKMAN_DIR", "~/.sdkman", ("candidates",)),
    ("DOTNET_ROOT", "", ()),
    ("ANDROID_HOME", "", ()),
    ("WORKON_HOME", "~/.virtualenvs", ()),
    ("", "$XDG_DATA_HOME/virtualenvs", ()),
    ("", "~/.conda", ("envs", "environments.txt")),
    ("", "~/.pixi", ("bin", "envs")),
    ("", "~/.ghcup", ()),
    ("", "~/.rvm", ("rubies", "gems", "bin", "scripts")),
)
_CONDAS = ("~/miniconda3", "~/anaconda3", "~/miniforge3", "~/mambaforge")
# A folder that holds one of these, beside its `bin`, is an installation and nothing else.
_INSTALLATION_MARKS = ("conda-meta", "pkg/tool", "lib/jvm.cfg", "include/node")
# Of any other folder with a `bin`, only what its programs load is shown.
_LIBRARIES = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
_XDG_DEFAULTS = {
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}


class Places:
    """Where a caller with the environment `env` keeps things."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = env
        self.home = os.path.normpath(self.named("HOME") or os.path.expanduser("~"))

    def named(self, variable: str) -> str:
        """The path in that variable, if it holds an absolute one."""
        value = self.env.get(variable, "")
        return os.path.normpath(value) if os.path.isabs(value) else ""

    def find(self, variable: str, usual: str) -> str:
        """The path in `variable`, or else `usual`, which may begin with `~` or with a variable."""
        first, _, rest = usual.partition("/")
        if first == "~":
            usual = os.path.join(self.home, rest)
        elif first.startswith("$"):
            name = first.removeprefix("$")
            usual = os.path.join(self.named(name) or os.path.join(self.home, _XDG_DEFAULTS[name]), rest)
        return self.named(variable) or usual.rstrip("/")


def of_user(places: Places, skipped: Iterable[str]) -> Iterator[str]:
    """The paths that the user's tools need. Nothing in the `skipped` folders is looked at."""
    skipped = tuple(skipped)

    def is_wanted(path: str) -> bool:
        return bool(path) and not any(is_within(path, folder) for folder in skipped)

    for variable, usual, parts in _MANAGERS:
        for root in filter(is_wanted, {places.named(variable), places.find("", usual)}):
            yield from [os.path.join(root, part) for part in parts] or [root]
    yield from (places.find("", conda) for conda in _CONDAS)
    search_path = [os.path.normpath(folder) for folder in os.get_exec_path(places.env)]
    for folder in dict.fromkeys(filter(os.path.isabs, search_path)):
        if is_wanted(folder) and not folder.startswith("/mnt/c/"):  # WSL appends Windows's PATH.
            yield from _of_folder(folder, places.home)
            for link in _links_in(folder):
                yield from of_program(link, places.home, skipped)


def of_outrider() -> list[str]:
    """Outrider's own Python and code, which its hook and its stand-ins run inside."""
    package = os.path.realpath(os.path.join(os.path.dirname(__file__), os.pardir, os.pardir))
    loaded_from = [entry for entry in sys.path if entry.endswith("-packages")]
    pythons = (
        sys.prefix,
        sys.base_prefix,
        os.path.dirname(os.path.dirname(os.path.realpath(sys.executable))),
    )
    parts = [os.path.join(prefix, part) for prefix in pythons for part in ("bin", *_LIBRARIES)]
    environment = [sys.prefix] if sys.prefix != sys.base_prefix else []
    return [package, *environment, *parts, *loaded_from]


def base_pythons(environments: Iterable[str]) -> Iterator[str]:
    """The Python that each virtual environment was made from.

    A sandbox can write what an environment says of that, so only an installation of Python is believed,
    and no link that leads out of it.
    """
    for environment in environments:
        python = os.path.join(environment, "bin", "python")
        if not os.path.islink(python):
            continue
        for program in (os.readlink(python), os.path.realpath(python)):
            prefix = os.path.dirname(os.path.dirname(os.path.normpath(program)))
            if os.path.isabs(prefix) and glob.glob("lib/python3*/os.py", root_dir=prefix):
                parts = (os.path.join(prefix, part) for part in ("bin", *_LIBRARIES))
                real_prefix = os.path.realpath(prefix)
                yield from (part for part in parts if is_within(os.path.realpath(part), real_prefix))


def of_program(path: str, home: str, skipped: Iterable[str] = ()) -> Iterator[str]:
    """A program, each link on the way to it, and what is installed with it."""
    for _ in range(40):  # The kernel follows no more links.
        if any(is_within(path, folder) for folder in skipped):
            return
        if not os.path.islink(path):
            break
        yield path
        path = _target_of(path)
    if not (os.path.isfile(path) and os.access(path, os.X_OK)):
        return
    folder = os.path.dirname(path)
    before, node_modules, _ = path.partition("/node_modules/")
    if node_modules:
        yield before + node_modules.rstrip("/")
    elif os.path.basename(folder) == "bin":
        yield from _of_folder(folder, home)
    elif os.path.basename(os.path.dirname(folder)) == "versions":  # As Cursor installs its agent.
        yield folder
    else:
        yield path


def _target_of(link: str) -> str:
    """Where a link leads. If a folder above it is a link too, the path keeps that folder's name where it can."""
    folder = os.path.dirname(link)
    as_written = os.path.normpath(os.path.join(folder, os.readlink(link)))
    if os.path.realpath(as_written) == os.path.realpath(link):
        return as_written
    return os.path.normpath(os.path.join(os.path.realpath(folder), os.readlink(link)))


def _of_folder(folder: str, home: str) -> Iterator[str]:
    prefix, name = os.path.split(folder)
    if name in ("bin", "condabin") and prefix != home:
        if any(os.path.exists(os.path.join(prefix, mark)) for mark in _INSTALLATION_MARKS):
            yield prefix
        yield from (os.path.join(prefix, library) for library in _LIBRARIES)
    yield folder


def _links_in(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            links = [entry.path for entry in entries if entry.is_symlink()]
        return [link for link in links if "/" in os.readlink(link)]
    except OSError:
        return []
