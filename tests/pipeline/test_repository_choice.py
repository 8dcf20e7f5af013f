"""With no GITHUB_REPOSITORY, the checkout's origin says which repository is meant."""

import shutil

import pytest

from outrider.pipeline.trace.store import _repository
from tests.support import git


@pytest.mark.skipif(not shutil.which("ssh"), reason="ssh is not installed")
@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ("git@work:acme/app", "acme/app"),
        ("git@enterprise:acme/app.git", "acme/app"),
        ("https://github.example.com/acme/app.git", "acme/app"),
        ("git@gitlab.com:acme/app.git", ""),
        ("git@no-such-alias:acme/app", ""),
    ],
)
def test_the_repository_is_read_from_the_origin(repo, home, monkeypatch, origin, expected):
    (home / ".ssh").mkdir()
    (home / ".ssh/config").write_text(
        "Host work\n  HostName github.com\nHost enterprise\n  HostName github.example.com\n"
    )
    monkeypatch.delenv("GITHUB_REPOSITORY", raising=False)
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://github.example.com")
    git(repo, "remote", "set-url", "origin", origin)
    assert _repository(str(repo)) == expected
