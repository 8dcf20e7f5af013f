"""The package caches of a sandbox. They last for the repository, and the user's own are never written.

Where bubblewrap can mount overlays, they begin with all that the user's hold. Elsewhere they begin empty.
"""

import os
import sys

from outrider.host.process.spawn import which
from outrider.host.sandbox.bubblewrap import cache_name
from outrider.host.sandbox.policy import CACHE, WRITE, Mount, is_within
from outrider.host.sandbox.toolchains import Places

# Each with the program that fills it, the variable that moves it, its usual place, and the part that holds packages.
_CACHES = (
    ("pip", "PIP_CACHE_DIR", "$XDG_CACHE_HOME/pip", ""),
    ("uv", "UV_CACHE_DIR", "$XDG_CACHE_HOME/uv", ""),
    ("poetry", "POETRY_CACHE_DIR", "$XDG_CACHE_HOME/pypoetry", ""),
    ("pre-commit", "PRE_COMMIT_HOME", "$XDG_CACHE_HOME/pre-commit", ""),
    ("npm", "npm_config_cache", "~/.npm", "_cacache"),
    ("pnpm", "PNPM_HOME", "$XDG_DATA_HOME/pnpm", "store"),
    ("yarn", "YARN_CACHE_FOLDER", "$XDG_CACHE_HOME/yarn", ""),
    ("yarn", "YARN_GLOBAL_FOLDER", "~/.yarn/berry", "cache"),
    ("corepack", "COREPACK_HOME", "$XDG_CACHE_HOME/node/corepack", ""),
    ("bun", "BUN_INSTALL", "~/.bun", "install/cache"),
    ("deno", "DENO_DIR", "$XDG_CACHE_HOME/deno", "npm"),
    ("playwright", "PLAYWRIGHT_BROWSERS_PATH", "$XDG_CACHE_HOME/ms-playwright", ""),
    ("cypress", "CYPRESS_CACHE_FOLDER", "$XDG_CACHE_HOME/Cypress", ""),
    ("puppeteer", "PUPPETEER_CACHE_DIR", "$XDG_CACHE_HOME/puppeteer", ""),
    ("go", "GOCACHE", "$XDG_CACHE_HOME/go-build", ""),
    ("go", "GOPATH", "~/go", "pkg"),
    ("go", "GOMODCACHE", "", ""),
    ("cargo", "CARGO_HOME", "~/.cargo", "registry"),
    ("cargo", "CARGO_HOME", "~/.cargo", "git"),
    ("mvn", "", "~/.m2", "repository"),
    ("gradle", "GRADLE_USER_HOME", "~/.gradle", "caches"),
    ("gradle", "GRADLE_USER_HOME", "~/.gradle", "wrapper"),
    ("dotnet", "NUGET_PACKAGES", "~/.nuget/packages", ""),
    ("composer", "COMPOSER_CACHE_DIR", "$XDG_CACHE_HOME/composer", ""),
)
# Tools write there, so each that lies outside the home needs a private counterpart.
_WRITTEN_FOLDERS = (
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"),
    *("CARGO_HOME", "GOPATH", "GRADLE_USER_HOME", "npm_config_cache"),
)


def mounts(places: Places, shared: str, workspace: str, *, overlays: bool) -> list[Mount]:
    """`shared` is the repository's folder for them. `overlays` says whether the user's can lie beneath."""
    general = places.find("", "~/Library/Caches" if sys.platform == "darwin" else "$XDG_CACHE_HOME")
    found = [private(general, shared)]
    for program, variable, usual, part in _CACHES:
        root = places.find(variable, usual).partition(os.pathsep)[0]
        path = os.path.normpath(os.path.join(root, part))
        if not root or is_within(path, workspace) or is_within(places.home, path):
            continue
        if overlays and os.path.isdir(path):
            found.append(Mount(path, CACHE, os.path.realpath(path)))
        elif not is_within(path, general) and which(program, places.env):
            found.append(private(path, shared))
    # pip's shim writes there after each installation, and fails if it cannot.
    shims = os.path.join(places.find("PYENV_ROOT", "~/.pyenv"), "shims")
    if overlays and os.path.isdir(shims) and not is_within(shims, workspace):
        found.append(Mount(shims, CACHE, os.path.realpath(shims)))
    return found


def written_folders(places: Places, folder: str, workspace: str) -> list[Mount]:
    """Private counterparts, in `folder`, of the folders that the user has moved out of the home."""
    moved = [places.named(variable).partition(os.pathsep)[0] for variable in _WRITTEN_FOLDERS]
    return [
        private(path, folder)
        for path in moved
        if path and not any(is_within(path, own) or is_within(own, path) for own in (places.home, workspace))
    ]


def variables(places: Places, workspace: str) -> dict[str, str]:
    """A hard link cannot lead from one mount to another. uv would warn, and pnpm keep its store in the project."""
    if sys.platform == "darwin":
        return {}
    found = {"UV_LINK_MODE": "copy"}
    if os.path.exists(os.path.join(workspace, "pnpm-lock.yaml")):
        store = os.path.join(places.find("PNPM_HOME", "$XDG_DATA_HOME/pnpm"), "store")
        found |= {"npm_config_store_dir": store, "pnpm_config_store_dir": store}
    return {name: value for name, value in found.items() if name not in places.env}


def private(path: str, folder: str) -> Mount:
    """A writable folder of the sandbox's own at `path`, kept in `folder`."""
    source = os.path.join(folder, "folders", cache_name(path))
    os.makedirs(source, 0o700, exist_ok=True)
    return Mount(path, WRITE, source)
