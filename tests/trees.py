"""Looking at, and setting up, the work trees that `undo` and `apply` move changes in."""

import os
import subprocess
from pathlib import Path

from tests.support import git

LINES = "".join(f"line {number}\n" for number in range(20))


def state(folder):
    """Every file's bytes and executable bit, and every link's target."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(parent, name) for name in (*names, *folders) if name != ".git"):
            if path.is_symlink():
                what = os.readlink(path)
            else:
                what = path.is_dir() or (path.read_bytes(), os.access(path, os.X_OK))
            found[str(path.relative_to(folder))] = what
    return found


def write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def commit(repo, **texts):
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
