"""Sets up and reads the work trees that `undo` and `apply` change."""

import os
import subprocess
from pathlib import Path

from tests.support import git

LINES = "".join(f"line {number}\n" for number in range(20))


def state(folder):
    """Return all that is in a work tree, outside .git, in a form that can be compared."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for name in (*names, *folders):
            if name != ".git":
                path = Path(parent, name)
                found[str(path.relative_to(folder))] = _describe(path)
    return found


def _describe(path):
    """Return a link's target, True for a folder, or a file's bytes and executable bit."""
    if path.is_symlink():
        return os.readlink(path)
    if path.is_dir():
        return True
    return path.read_bytes(), os.access(path, os.X_OK)


def write(folder, texts):
    """Write each text to the file of its name, making folders as needed."""
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def commit(repo, **texts):
    """Write these files, and commit everything."""
    write(repo, texts)
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "More", "--allow-empty")


def sh(folder, script):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)


def strip_outputs(repo):
    """Give `*.nb` a clean filter that drops the lines with an output, as nbstripout does for notebooks."""
    git(repo, "config", "filter.strip.clean", "sed /^out:/d")
    git(repo, "config", "filter.strip.smudge", "cat")
    with open(repo / ".gitattributes", "a") as file:
        file.write("*.nb filter=strip\n")


def nest(repo, name, **texts):
    """Make a repository of its own in a folder of `repo`."""
    git(repo, "init", "-q", name)
    commit(repo / name, **texts)
