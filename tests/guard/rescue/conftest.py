import pytest

from tests.support import git

COMMITTED = {
    ".gitignore": "local.db\nnode_modules/\ndist/\n",
    "docs/index.md": "index\n",
    "edited.py": "old\n",
}
UNCOMMITTED = {
    "edited.py": "mine\n",
    "notes.txt": "notes\n",
    "a.png": "a\n",
    "docs/b.png": "b\n",
    "docs/journeys/one.md": "one\n",
    "drafts/one.md": "another one\n",
    "local.db": "rows\n",
    "node_modules/left-pad/index.js": "pad\n",
    "dist/app.js": "built\n",
}


def write_all(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def project(repo):
    """A repository with committed, edited, untracked and ignored files."""
    write_all(repo, COMMITTED)
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "More")
    write_all(repo, UNCOMMITTED)
    return repo
