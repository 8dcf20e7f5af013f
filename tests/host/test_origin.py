import shutil
import subprocess

import pytest

from outrider.core.errors import RepositoryError
from outrider.host.git.origin import CloudSource, cloud_source_of, origin_url

URL = "https://github.com/Acme/calc.js"


@pytest.fixture
def sh(tmp_path):
    """Runs a script in a pushed checkout, whose GitHub origin is really a folder beside it."""

    def run(script):
        subprocess.run(["sh", "-ec", script], cwd=tmp_path / "repo", check=True)

    (tmp_path / "repo").mkdir()
    run(f"""
        git config --global protocol.allow never; git config --global protocol.file.allow always
        git init -q --bare ../hub; git config --global url.{tmp_path}/hub.insteadOf {URL}
        git init -q; git remote add origin {URL}
        echo a >a; git add a; git commit -qm First; git push -qu origin main
    """)
    return run


SINGLE_BRANCH = "git remote set-branches origin main; git switch -qc fix; git commit -qm Fix --allow-empty"


@pytest.mark.parametrize(
    ("script", "ref"),
    [
        ("rm -rf ../hub", "main"),
        ("git tag main", "main"),
        ("git switch -q --detach", "main"),
        ("git push -q origin main:a main:z; git remote set-head origin main; git switch -q --detach", "main"),
        (f"{SINGLE_BRANCH}; git push -q origin fix", "fix"),
        (f"{SINGLE_BRANCH}; git push -q origin fix; git switch -q --detach", "fix"),
        ("git config url.git@github.com:.insteadOf gh:; git remote set-url origin gh:Acme/calc.js", "main"),
    ],
)
def test_a_pushed_branch_is_found(sh, tmp_path, script, ref):
    sh(script)
    assert cloud_source_of(str(tmp_path / "repo")) == CloudSource(URL, ref, [])


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("git remote remove origin", "no remote named origin"),
        ("git remote set-url origin https://me:s3cret@example.com/n", "not a repository on GitHub, GitLab"),
        ("git remote set-url origin ../hub", "not a repository on GitHub, GitLab"),
        ("git remote set-url origin git@no-such-alias:o/n", "Give `Host no-such-alias` a HostName"),
        ("git switch -q --orphan new", "no commit"),
        ("git switch -q --detach; git commit -qm More --allow-empty", "detached"),
        ("git switch -qc fix --track origin/main", "git push -u origin fix"),
        ("git push -q origin main:x/refs/heads/fix; git switch -qc fix", "never pushed"),
        ("git switch -qc fix; rm -rf ../hub", "could not be asked.*git push -u origin fix"),
    ],
)
def test_what_the_cloud_cannot_clone_is_refused(sh, tmp_path, script, message):
    sh(script)
    with pytest.raises(RepositoryError, match=message) as caught:
        cloud_source_of(str(tmp_path / "repo"))
    assert "s3cret" not in str(caught.value)


def test_local_work_is_named(sh, tmp_path):
    sh("git commit -qm Second --allow-empty; echo b >a; touch u1 u2 u3 u4 u5")
    commits, changed, untracked = cloud_source_of(str(tmp_path / "repo")).warnings
    assert commits.startswith("The agent will not see 1 unpushed commit: ")
    assert commits.endswith(" Second.")
    assert changed == "The agent will not see 1 uncommitted change: a."
    assert untracked == "The agent will not see 5 untracked paths: u1, u2, u3 and 2 more."


def test_a_tip_that_was_never_fetched_is_mentioned(sh, tmp_path):
    sh(f"{SINGLE_BRANCH}; git -C ../hub branch fix $(git -C ../hub commit-tree -m Theirs main^{{tree}})")
    (sentence,) = cloud_source_of(str(tmp_path / "repo")).warnings
    assert "commits that this checkout lacks" in sentence


SSH_SETTINGS = """
Host work
  HostName github.com
Host lab-*
  HostName gitlab.example.com
  Port 2222
Host azure
  HostName ssh.dev.azure.com
Host git.example.com
  HostName 10.0.0.5
Host github.com-lab
  HostName gitlab.com
"""
needs_ssh = pytest.mark.skipif(not shutil.which("ssh"), reason="ssh is not installed")


@needs_ssh
@pytest.mark.parametrize(
    ("origin", "url"),
    [
        ("git@work:acme/app", "https://github.com/acme/app"),
        ("work:acme/app.git", "https://github.com/acme/app"),
        ("ssh://git@work/acme/app.git", "https://github.com/acme/app"),
        ("git@lab-eu:acme/web/app.git", "https://gitlab.example.com/acme/web/app"),
        ("git@azure:v3/acme/Web/app", "https://dev.azure.com/acme/Web/_git/app"),
        ("git@git.example.com:acme/app", "https://git.example.com/acme/app"),
        ("git@github.com-lab:acme/app", "https://gitlab.com/acme/app"),
    ],
)
def test_an_ssh_alias_is_resolved(sh, tmp_path, home, origin, url):
    (home / ".ssh").mkdir()
    (home / ".ssh/config").write_text(SSH_SETTINGS)
    sh(f"git remote set-url origin {origin}")
    assert origin_url(str(tmp_path / "repo")) == url


@needs_ssh
@pytest.mark.parametrize("place", ["GIT_SSH_COMMAND", "core.sshCommand"])
def test_an_alias_is_resolved_by_the_ssh_command_that_git_uses(sh, tmp_path, monkeypatch, place):
    (tmp_path / "ssh settings").write_text(SSH_SETTINGS)
    command = f"ssh -F '{tmp_path}/ssh settings'"
    sh("git remote set-url origin git@work:acme/app")
    if place == "GIT_SSH_COMMAND":
        monkeypatch.setenv(place, command)
    else:
        sh(f'git config {place} "{command}"')
    assert origin_url(str(tmp_path / "repo")) == "https://github.com/acme/app"
