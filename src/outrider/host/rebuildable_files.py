"""Which of the files that git ignores are dependencies, build output or caches.

A tool can make those again, so no copy of them is kept. A name that could as well hold somebody's work, such
as `lib`, `tmp` or `logs`, is not listed here.
"""

import os

# Folders that only tools write.
_TOOLS_FOLDERS = frozenset(
    (
        *("__pycache__", "__pypackages__", ".eggs", ".hypothesis", ".ipynb_checkpoints", ".mypy_cache"),
        *(".nox", ".pytest_cache", ".pytype", ".ruff_cache", ".tox", ".import_linter_cache", "htmlcov"),
        *("node_modules", "bower_components", ".angular", ".astro", ".docusaurus", ".expo", ".next", ".nuxt"),
        *(".nx", ".nyc_output", ".parcel-cache", ".pnpm-store", ".sass-cache", ".svelte-kit", ".turbo"),
        *(".vite", ".dart_tool", ".gradle", ".stack-work", ".zig-cache", "CMakeFiles", "DerivedData"),
        *("dist", "dist-newstyle", "zig-out", ".direnv", ".cache", ".cursor-pair"),
        *(".output", ".open-next", ".swc", ".jekyll-cache", ".cxx", ".terragrunt-cache", "elm-stuff"),
        *("storybook-static", "playwright-report", "cdk.out", "jspm_packages"),
    )
)
# Folders that only tools write, inside a folder that also holds settings or state.
_TOOLS_SUBFOLDERS = (
    *("/.terraform/providers", "/.terraform/modules", "/.yarn/cache", "/.yarn/unplugged", "/.vercel/output"),
    *("/.wrangler/tmp", "/.aws-sam/build", "/tmp/cache", "/var/cache", "/vendor/bundle", "/.pixi/envs"),
)
_TOOLS_FOLDER_ENDINGS = (".egg-info", ".dist-info")
# A folder that holds one of these is a Python environment, a cache or a build tree, whatever its name.
_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt")
# Names that projects also give to source folders. They count only when git ignores the folder as a whole.
_OUTPUT_FOLDERS = frozenset(("build", "_build", ".build", "_site", "coverage", ".venv", "venv", ".idea"))
# More such names, which count only beside a file that fits one of their globs.
_OUTPUT_FOLDERS_BESIDE = {
    "target": ("Cargo.toml", "pom.xml", "build.sbt", "project.clj", "dbt_project.yml"),
    "vendor": ("composer.json", "go.mod", "Gemfile"),
    "deps": ("mix.exs",),
    "Pods": ("Podfile",),
    "out": ("tsconfig.json", "next.config.*", "electron.vite.config.*", "forge.config.*", "foundry.toml"),
    "bin": ("*.csproj", "*.fsproj", "*.vbproj", "go.mod"),
    "obj": ("*.csproj", "*.fsproj", "*.vbproj"),
    "site": ("mkdocs.yml", "mkdocs.yaml"),
    "public": ("hugo.*", "gatsby-config.*"),
    "test-results": ("playwright.config.*",),
}
_TOOLS_FILES = frozenset(
    (".coverage", "coverage.xml", "lcov.info", ".DS_Store", "Thumbs.db", ".eslintcache", ".stylelintcache")
)
_TOOLS_FILE_ENDINGS = (".pyc", ".pyo", ".pyd", ".o", ".a", ".so", ".dylib", ".class", ".tsbuildinfo", ".swp")


def is_rebuildable(top: str, path: str) -> bool:
    """Whether `path`, which is relative to the work tree `top` and ignored by git, can be made again."""
    full_path = os.path.join(top, path.rstrip("/"))
    if os.path.isdir(full_path):
        if is_rebuildable_folder(full_path):
            return True
    elif is_rebuildable_file(os.path.basename(full_path)):
        return True
    # A tool's folder often ignores its own content, so git names what is in it and not the folder.
    parent = os.path.dirname(full_path)
    while len(parent) > len(top):
        if _is_tools_folder(parent):
            return True
        parent = os.path.dirname(parent)
    return False


def is_rebuildable_folder(folder: str) -> bool:
    """Whether a folder that git ignores as a whole can be made again."""
    parent, name = os.path.split(folder)
    if name in _OUTPUT_FOLDERS or _is_tools_folder(folder):
        return True
    if name not in _OUTPUT_FOLDERS_BESIDE:
        return False
    from glob import glob  # Slow to load for a hook.

    return any(glob(pattern, root_dir=parent) for pattern in _OUTPUT_FOLDERS_BESIDE[name])


def is_rebuildable_file(name: str) -> bool:
    """Whether an ignored file of this name can be made again."""
    return name in _TOOLS_FILES or name.endswith(_TOOLS_FILE_ENDINGS) or name.startswith(".coverage.")


def _is_tools_folder(folder: str) -> bool:
    name = os.path.basename(folder)
    if name in _TOOLS_FOLDERS or folder.endswith((*_TOOLS_FOLDER_ENDINGS, *_TOOLS_SUBFOLDERS)):
        return True
    return any(os.path.exists(os.path.join(folder, marker)) for marker in _MARKERS)
