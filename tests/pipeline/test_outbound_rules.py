"""What a model's text and an agent's commit must pass before they are published."""

import base64

import pytest

from outrider.core.errors import Unpublishable
from outrider.pipeline.sanitize.commit_rules import check_commit
from outrider.pipeline.sanitize.outbound import prose
from outrider.pipeline.settings import PipelineSettings
from tests.support import git

TOKEN = "ghp_" + "a1B2" * 9
OURS = "a-value-in-no-known-form"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("cc @ann, _@org/team_ &#64;bob", "cc @|ann, _@|org/team_ &#64;|bob"),
        ("Fixes #1, CLOSED: o/r#2, resolves ENG-3", "F|ixes #1, C|LOSED: o/r#2, r|esolves ENG-3"),
        ("fix https://github.com/o/r/issues/4", "f|ix https://github.com/o/r/issues/4"),
        (
            "![a](https://example.com/a) <IMG src=a> <!-- b -->",
            "!|[a](https://example.com/a) &lt;IMG src=a> &lt;!-- b -->",
        ),
        ("`@a` \\`@b` `c", "`@a` \\`@|b` `c"),
        ('<a title="`">@a<a title="`">', '<a title="`">@|a<a title="`">'),
        ("```suggestion\n@cache\nx![0]\n```\n@a", "```suggestion\n@cache\nx![0]\n```\n@|a"),
        ("a@example.com fixes the prefix #1", "a@example.com fixes the prefix #1"),
        (f"{TOKEN} `{OURS}` {OURS.encode().hex()}", "[redacted] `[redacted]` [redacted]"),
    ],
)
def test_prose_is_defused(text, shown):
    assert prose(text, [OURS]).replace("\u2060", "|") == shown
    assert prose(prose(text, [OURS])) == prose(text, [OURS])


def commit(repo, files):
    for name, text in files.items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Change")


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({".github/workflows/ci.yml": "x"}, "protected"),
        ({"web/.Cursor/hooks.json": "x"}, "protected"),
        ({"db/Migrations/1.sql": "x"}, "protected"),
        ({"é b.py": f"a\n++ b/c\n{TOKEN}"}, "'é b.py' holds"),
        ({"a.bin": TOKEN.encode("utf-16"), ".gitattributes": "* -diff"}, "'a.bin' holds"),
        ({"tests/a": base64.b64encode(f"key={OURS}".encode())}, "'tests/a' holds"),
        ({TOKEN: "x"}, "file's name"),
    ],
)
def test_a_commit_is_refused_with_its_reason_and_no_secret(repo, files, reason):
    commit(repo, files)
    with pytest.raises(Unpublishable, match=reason) as caught:
        check_commit(
            str(repo), "HEAD", [OURS], PipelineSettings(fixtures=["tests/"], protected=["migrations"])
        )
    assert TOKEN not in str(caught.value)
    assert OURS not in str(caught.value)


def test_moving_a_protected_file_away_or_adding_a_submodule_is_refused(repo):
    commit(repo, {"CODEOWNERS": "* @ann\n"})
    git(repo, "mv", "CODEOWNERS", "owners.txt")
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},inner")
    git(repo, "commit", "-qm", "Move")
    with pytest.raises(Unpublishable, match="'CODEOWNERS' is protected; 'inner' is a submodule"):
        check_commit(str(repo), "HEAD", [], PipelineSettings())


def test_ordinary_work_passes_and_exceptions_are_honoured(repo):
    commit(repo, {"old.py": f"{TOKEN}\n", "big": "line\n" * 1_000_000})
    files = {"old.py": f"{TOKEN}\nx\n", "big": "line\n" * 1_000_001, "tests/a": TOKEN, "AGENTS.md": "x"}
    commit(repo, files)
    settings = PipelineSettings(unprotected=["AGENTS.md"], fixtures=["tests/"])
    assert check_commit(str(repo), "HEAD", [OURS], settings) == sorted(files)
