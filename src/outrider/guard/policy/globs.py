"""Compiles and matches the globs by which a rule names paths. docs/rules.md gives the syntax.

The compiled forms are plain tuples, since rules are stored with `marshal`.
"""

import re
from fnmatch import fnmatchcase

_NOT_SCRATCH = "!{scratch}"

# A glob's longest plain text, and the glob. Looking for the text first spares nearly all globs being compiled.
Pattern = tuple[str, str]
# The patterns for a file's name, and those for its whole path.
Globs = tuple[list[Pattern], list[Pattern]]
# What is selected, what the globs that begin with `!` take out again, and whether scratch folders are left out.
PathSelector = tuple[Globs, Globs, bool]


def compile_paths(globs: list[str]) -> PathSelector:
    globs = [glob.lower() for glob in globs]
    wanted = [glob for glob in globs if not glob.startswith("!")]
    excepted = [glob[1:] for glob in globs if glob.startswith("!") and glob != _NOT_SCRATCH]
    return _compile_globs(wanted), _compile_globs(excepted), _NOT_SCRATCH in globs


def _compile_globs(globs: list[str]) -> Globs:
    names = []
    paths = []
    for glob in globs:
        if "/" not in glob and glob != "{outrider}":
            names.append((_longest_plain_text(glob), glob))
            continue
        anchored = glob if glob.startswith(("/", "~/", "./", "*", "{outrider}")) else f"./{glob}"
        # Both sides get a closing slash, so that a folder's glob also covers what is in it.
        whole = anchored + ("*" if glob.endswith("/") else "/")
        paths.append((_longest_plain_text(whole), whole))
    return names, paths


def _longest_plain_text(glob: str) -> str:
    return max(re.split(r"[*?]", glob.partition("[")[0]), key=len)


def matches_any(globs: Globs, name: str, spellings: list[str]) -> bool:
    """Whether a glob matches a file's name, or a spelling of its path.

    All are in lower case, and each spelling has a closing slash.
    """
    name_patterns, path_patterns = globs
    for plain, glob in name_patterns:
        if plain in name and fnmatchcase(name, glob):
            return True
    all_spellings = "".join(spellings)
    for plain, glob in path_patterns:
        if plain in all_spellings and any(fnmatchcase(spelling, glob) for spelling in spellings):
            return True
    return False
