"""The globs by which a rule names paths. docs/rules.md gives the syntax."""

import re
from fnmatch import fnmatchcase

SCRATCH = "!{scratch}"

# Each glob comes after its longest plain stretch. Looking for that first spares nearly all of them being compiled.
Patterns = list[tuple[str, str]]
# For names, and for whole paths.
Globs = tuple[Patterns, Patterns]


def compile_paths(globs: list[str]) -> tuple[Globs, Globs, bool]:
    """What matches, what the globs that begin with `!` take out again, and whether scratch folders are out."""
    globs = [glob.lower() for glob in globs]
    return (
        _patterns([glob for glob in globs if not glob.startswith("!")]),
        _patterns([glob[1:] for glob in globs if glob.startswith("!") and glob != SCRATCH]),
        SCRATCH in globs,
    )


def _patterns(globs: list[str]) -> Globs:
    names, paths = [], []
    for glob in globs:
        if "/" not in glob and glob != "{outrider}":
            names.append((_plain(glob), glob))
            continue
        anchored = glob if glob.startswith(("/", "~/", "./", "*", "{outrider}")) else f"./{glob}"
        # Both sides get a closing slash, so that a folder's glob also covers what is in it.
        whole = anchored + ("*" if glob.endswith("/") else "/")
        paths.append((_plain(whole), whole))
    return names, paths


def _plain(glob: str) -> str:
    return max(re.split(r"[*?]", glob.partition("[")[0]), key=len)


def fits(globs: Globs, name: str, forms: list[str]) -> bool:
    """`forms` spell one whole path, each with a closing slash. They and its `name` are in lower case."""
    names, paths = globs
    joined = "".join(forms)
    return any(fnmatchcase(name, glob) for plain, glob in names if plain in name) or any(
        fnmatchcase(form, glob) for plain, glob in paths if plain in joined for form in forms
    )
