"""Which files a call would destroy. Every command here is only text."""

import os
import shutil

import pytest

from outrider.core import limits
from outrider.guard.entry.tool_calls import from_call
from outrider.guard.rescue.endangered_files import Survey
from tests.support import git

DOCS = "docs/b.png docs/journeys/one.md"
UNTRACKED = f"a.png {DOCS} drafts/one.md notes.txt"


def survey(project, command):
    return Survey(from_call("Shell", {"command": command}, str(project), str(project)))


def lost(project, command):
    return sorted(os.path.relpath(file.path, project) for file in survey(project, command).files)


LOSSES = {
    "rm notes.txt calc.py edited.py": "edited.py notes.txt",
    "rm -rf docs": DOCS,
    "rm -rf docs/": DOCS,
    "rm docs/*": "docs/b.png",
    "rm *.png": "a.png",
    "rm {a,docs/b}.png": "a.png docs/b.png",
    "cd docs && rm -r journeys": "docs/journeys/one.md",
    "rm local.db": "local.db",
    "unlink notes.txt": "notes.txt",
    "find . -name '*.png' -delete": "a.png docs/b.png",
    "find . -iname '*.PNG' -exec rm {} +": "a.png docs/b.png",
    "find . -name journeys | xargs rm -r": "docs/journeys/one.md",
    "find docs -type f -exec rm {} +": DOCS,
    "find docs -mtime -3 -delete": DOCS,
    "find . -maxdepth 1 -name '*.png' -delete": "a.png",
    "find . -regex '.*/one.md' | xargs rm": "docs/journeys/one.md drafts/one.md",
    "cd docs && find . -type f ! -name '*.png' -delete": "docs/journeys/one.md",
    "find docs drafts/ -path '*/journeys' -prune -o -type f -exec rm {} +": "docs/b.png drafts/one.md",
    "find notes.txt -delete": "notes.txt",
    'find docs -name "$NAME" -delete': DOCS,
    "find docs -type l; rm -rf docs/*": DOCS,
    "fd -e png -x rm": "a.png docs/b.png",
    "rm **/*.md": "docs/journeys/one.md drafts/one.md",
    "rm -r docs/!(index.md)": DOCS,
    "rm [[:alpha:]].png": "a.png",
    'cp "$FILE" docs/journeys/': "docs/journeys/one.md",
    "git clone -q ../other /tmp/absent && cp -r /tmp/absent/drafts .": "drafts/one.md",
    "scp host:notes.txt .": "notes.txt",
    "cd docs; python -c \"for p in Path('.').rglob('*.md'): p.unlink()\"": DOCS,
    "cd docs; python -c \"for p in os.listdir(): open(p, 'w')\"": DOCS,
    "mogrify -resize 50% *.png": "a.png",
    "ffmpeg -y -i film.mov a.png": "a.png",
    "gunzip -f notes.txt.gz": "notes.txt",
    "yes | unzip pack.zip -d docs": DOCS,
    "7z x -y -odocs pack.7z": DOCS,
    'for f in *.png; do rm "$f"; done': "a.png",
    'rm "docs/$NAME"': DOCS,
    "python -c \"import shutil; shutil.rmtree('docs')\"": DOCS,
    "mv a.png notes.txt": "notes.txt",
    "mv drafts/one.md docs/journeys": "docs/journeys/one.md",
    "mv notes.txt old && rm old": "notes.txt",
    "mv notes.txt a.tmp && find . -name '*.tmp' -delete": "notes.txt",
    "cp calc.py edited.py": "edited.py",
    "cp -r drafts/. docs/journeys": "docs/journeys/one.md",
    "cp drafts/* docs/journeys/": "docs/journeys/one.md",
    "rsync -a drafts/ docs/journeys": "docs/journeys/one.md",
    "rsync -a --delete drafts/ docs": DOCS,
    "ln -sf calc.py notes.txt": "notes.txt",
    "echo x > notes.txt": "notes.txt",
    "make 2> notes.txt": "notes.txt",
    ": > local.db": "local.db",
    "date | tee notes.txt": "notes.txt",
    "truncate -s 0 notes.txt": "notes.txt",
    "dd if=/dev/zero of=local.db count=1": "local.db",
    "sed -i s/a/b/ edited.py calc.py": "edited.py",
    "perl -pi -e s/a/b/ notes.txt": "notes.txt",
    "grep -rl one docs | xargs sed -i /one/d": DOCS,
    "curl -o notes.txt http://localhost/": "notes.txt",
    "tar xf pack.tar -C docs": DOCS,
    "unzip -o pack.zip -d docs": DOCS,
    "git clean -f": "a.png docs/b.png notes.txt",
    "git clean -fd": UNTRACKED,
    "git clean -fd -e '*.png'": "docs/journeys/one.md drafts/one.md notes.txt",
    "git clean -fdx": f"{UNTRACKED} local.db",
    "git clean -fdX": "local.db",
    "git -C docs clean -fd": DOCS,
    "git restore edited.py": "edited.py",
    "git checkout -- .": "edited.py",
    "git checkout --theirs edited.py": "edited.py",
    "git reset --hard": "edited.py",
    "cd docs && git reset --hard HEAD~1": "edited.py",
    "git switch -f other": "edited.py",
    "git rm -f edited.py": "edited.py",
}
HARMLESS = [
    *("ls", "cat notes.txt", "rm calc.py", "rm absent", "rm docs", "echo x > new.txt", "echo x > calc.py"),
    *(
        "echo x >> notes.txt",
        "make 2>> notes.txt",
        "date | tee -a notes.txt",
        'date > "$LOG"',
        "touch notes.txt",
    ),
    *("chmod -R go-w docs notes.txt", "mv docs manual", "mv notes.txt docs/", "cp -r docs drafts"),
    *("rm -rf node_modules dist", "rm -rf dist/*", "rm node_modules/left-pad/index.js"),
    *("find . -name '*.pyc' -delete", "git checkout -b other", "git reset --soft HEAD~1", "git clean -n"),
    *("git restore --staged edited.py", "git restore calc.py", "git rm -r docs", "git stash -u"),
    *("ssh host rm -rf docs", "unzip pack.zip", "find . -size 0 -delete", "find docs -mtime +3 -delete"),
]


def test_what_each_command_would_lose(project):
    found = {command: lost(project, command) for command in LOSSES}
    assert found == {command: sorted(names.split()) for command, names in LOSSES.items()}


def test_commands_that_lose_nothing(project):
    for command in HARMLESS:
        assert not lost(project, command), command


@pytest.mark.parametrize("tool", ["Write", "Delete", "StrReplace"])
def test_the_file_tools(project, tool):
    def files(name):
        return Survey(from_call(tool, {"file_path": name}, str(project), str(project))).files

    assert [file.path for file in files("notes.txt")] == [str(project / "notes.txt")]
    assert files("calc.py") == []


@pytest.fixture(params=["a few files", "many files"])
def folder(project, request):
    """Git's index is read for a few files, and git is asked about many."""
    for number in range(60 if request.param == "many files" else 0):
        (project / f"docs/page{number}.md").write_text(f"{number}\n")
    git(project, "add", "docs")
    git(project, "commit", "-qm", "Docs")
    return project / "docs"


def test_an_edit_that_git_is_told_to_overlook_is_lost(project, folder):
    git(project, "update-index", "--assume-unchanged", "docs/index.md")
    (folder / "index.md").write_text("my settings\n")
    assert lost(project, "rm -r docs") == ["docs/index.md"]


@pytest.mark.parametrize("version", ["2", "4"])
def test_a_file_is_lost_though_git_has_its_content_under_another_name(project, folder, version):
    git(project, "update-index", "--index-version", version)
    shutil.copy(folder / "index.md", folder / "other.md")
    assert lost(project, "rm -r docs") == ["docs/other.md"]


def test_asking_find_writes_and_runs_nothing(project):
    survey(project, "find docs -fprint listed -delete")
    survey(project, "find docs -exec touch made ';' -name absent -delete")
    assert not (project / "listed").exists()
    assert not (project / "made").exists()


def test_hidden_files_are_lost_to_a_glob_that_is_told_to_take_them(project):
    (project / "drafts/.plan").write_text("plan\n")
    assert lost(project, "rm drafts/*") == ["drafts/one.md"]
    assert lost(project, "shopt -s dotglob; rm drafts/*") == ["drafts/.plan", "drafts/one.md"]


def test_an_editors_ignored_folder_is_copied(project):
    (project / ".gitignore").write_text(".idea/\n")
    (project / ".idea").mkdir()
    (project / ".idea/shelved.patch").write_text("mine\n")
    assert lost(project, "rm -rf .idea") == [".idea/shelved.patch"]


def test_the_repository_itself_is_lost_only_if_it_is_named(project):
    assert ".git/HEAD" in lost(project, "rm -rf .git")
    assert ".git/HEAD" not in lost(project, "find . -mtime -1 -delete")


def test_what_a_filter_strips_is_lost(project, folder):
    git(project, "config", "filter.strip.clean", "grep -v output")
    (project / ".gitattributes").write_text("index.md filter=strip\n")
    (folder / "index.md").write_text("index\noutput\n")
    git(project, "add", "docs")
    assert lost(project, "rm -r docs") == ["docs/index.md"]


def test_a_staged_edit_is_lost_only_with_the_index(project):
    git(project, "add", "edited.py")
    assert lost(project, "rm edited.py") == []
    assert lost(project, "git reset --hard") == ["edited.py"]
    assert lost(project, "rm edited.py && git add -A") == ["edited.py"]


def test_an_untracked_file_that_another_revision_replaces_is_lost(project):
    git(project, "add", "notes.txt")
    git(project, "commit", "-qm", "Notes")
    git(project, "reset", "-q", "HEAD~1")
    assert lost(project, "git reset --hard HEAD@{1}") == ["edited.py", "notes.txt"]


def test_a_nested_repository_is_lost_with_its_history(project):
    git(project / "drafts", "init", "-q")
    git(project / "drafts", "add", ".")
    assert {"drafts/one.md", "drafts/.git/index"} <= set(lost(project, "rm -rf drafts"))
    assert lost(project, "rm drafts/one.md") == []


def test_a_folder_that_is_only_named_like_build_output_is_copied(project):
    (project / "build").mkdir()
    (project / "build/release.sh").write_text("mine\n")
    assert lost(project, "rm -rf build") == ["build/release.sh"]


def test_an_edit_to_a_tracked_file_among_build_output_is_lost(project):
    git(project, "add", "-f", "dist/app.js")
    (project / "dist/app.js").write_text("patched by hand\n")
    assert lost(project, "rm -rf dist") == ["dist/app.js"]


def test_a_link_is_lost_and_not_what_it_leads_to(project):
    (project / "link").symlink_to("docs")
    assert lost(project, "rm -rf link") == ["link"]
    assert lost(project, "rm -rf link/") == DOCS.split()


def test_a_name_that_looks_like_a_glob(project):
    (project / "[id].tsx").write_text("page\n")
    assert lost(project, "rm '[id].tsx'") == ["[id].tsx"]


def test_outside_git_every_file_is_lost(project):
    shutil.rmtree(project / ".git")
    assert lost(project, "rm -rf calc.py node_modules") == ["calc.py"]


@pytest.mark.parametrize(
    ("name", "command", "too_large"),
    [
        ("docs/film.mov", "rm -rf docs", True),
        ("docs/film.mov", "echo > docs/film.mov", True),
        ("docs/film.mov", "find . -size +100M -delete", True),
        ("docs/film.mov", "find . -size +100M | xargs rm", True),
        ("docs/film.mov", "rm **/*.mov", True),
        ("docs/film.mov", "find . -size -2 -delete", False),
        ("docs/film.mov", "find docs -type l -delete", False),
        ("docs/film.mov", "find . -regex '.*[.]orig' -delete", False),
        ("docs/film.mov", "find . -type f | xargs grep -l old | xargs sed -i s/old/new/", False),
        ("docs/film.mov", 'find . -name x; rm "$FILE"', False),
        ("docs/film.mov", "rm *; find . -name x", False),
        ("docs/film.mov", "mv docs manual", False),
        ("docs/film.mov", "echo >> docs/film.mov", False),
        ("docs/film.mov", "find . -type d -empty -delete", False),
        ("docs/film.mov", 'rm "$SCRATCH_FILE"', False),
        ("docs/film.mov", "tar xf pack.tar", False),
        ("dist/app.bin", "rm -rf dist", False),
        ("node_modules/big.node", "git clean -fdx", False),
    ],
)
def test_only_a_sure_loss_can_be_too_large(project, name, command, too_large):
    with open(project / name, "wb") as sparse:
        sparse.truncate(limits.RESCUE_BYTES + 1)
    assert bool(survey(project, command).excess) == too_large


def test_too_many_files_are_too_large(project, monkeypatch):
    monkeypatch.setattr(limits, "RESCUE_FILES", 1)
    assert "in 2 files" in survey(project, "rm -r docs").excess


def test_a_narrow_search_in_a_large_tree_is_not_too_large(project, monkeypatch):
    monkeypatch.setattr(limits, "RESCUE_LOOKED_AT", 3)
    assert survey(project, "find . -name b.png -delete").excess == ""
    assert lost(project, "find . -name b.png -delete") == ["docs/b.png"]
