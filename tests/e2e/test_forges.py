"""`cloud` and `local` on each kind of forge that Cursor takes."""

import shutil

import pytest

from tests.support import cli, git

ORIGINS = {
    "git@github.example.com:acme/app.git": "https://github.example.com/acme/app",
    "https://me:s3cret@gitlab.com/acme/web/app.git": "https://gitlab.com/acme/web/app",
    "git@bitbucket.org:acme/app.git": "https://bitbucket.org/acme/app",
    "git@ssh.dev.azure.com:v3/acme/Web/app": "https://dev.azure.com/acme/Web/_git/app",
}


def repositories(service):
    return [agent.body["repos"][0] for agent in service.agents()]


@pytest.mark.parametrize("runtime", ["cloud", "local"])
def test_cursor_is_sent_the_origins_web_address(repo, service, agent, client, runtime):
    for origin in ORIGINS:
        git(repo, "remote", "set-url", "origin", origin)
        assert client.run("Go", runtime=runtime).status == "completed"
    assert [each["url"] for each in repositories(service)] == list(ORIGINS.values())


def test_repo_takes_the_page_of_a_branch(service, tmp_path):
    cli("run", "Go", "--runtime", "cloud", "--repo", "https://gitlab.com/a/b/c/-/tree/dev", cwd=tmp_path)
    assert repositories(service) == [{"url": "https://gitlab.com/a/b/c", "startingRef": "dev"}]


@pytest.mark.skipif(not shutil.which("ssh"), reason="ssh is not installed")
def test_an_ssh_alias_works_as_the_origin_and_as_repo(repo, service, agent, client, home):
    (home / ".ssh").mkdir()
    (home / ".ssh/config").write_text("Host work\n  HostName github.com\n")
    git(repo, "remote", "set-url", "origin", "git@work:acme/app")
    assert client.run("Go", runtime="cloud").status == "completed"
    assert client.run("Go", runtime="local").status == "completed"
    assert client.run("Go", runtime="cloud", repo="git@work:acme/app").status == "completed"
    assert {each["url"] for each in repositories(service)} == {"https://github.com/acme/app"}
