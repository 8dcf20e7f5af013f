"""Git inside keeps the user's uncommitted edits whole, though it cannot write some of the workspace's files."""

import pytest

from tests.support import git

TRACK = "git add -A; git commit -qm Settings"
EDIT = "echo mine >> .vscode/settings.json; echo mine >> .envrc; echo mine >> calc.py; echo mine > new.txt"
USERS = "git status --short; git diff; git ls-files -t; git stash list; cat new.txt"


@pytest.fixture
def project(checkout, shell):
    shell(checkout, "mkdir -p .vscode .cursor/rules .cursor/plans; touch .vscode/settings.json .envrc")
    shell(checkout, "touch .cursor/mcp.json .cursor/rules/tests.mdc")
    return checkout


@pytest.mark.parametrize("before", ["true", TRACK], ids=["untracked", "tracked"])
@pytest.mark.parametrize(
    "script",
    [
        "git stash -qu; test ! -e new.txt; git stash pop -q",
        "git diff > /tmp/patch; git checkout -q -- .; git apply /tmp/patch",
    ],
    ids=["stash", "as pre-commit does"],
)
def test_edits_can_be_taken_out_and_put_back(project, enter, shell, before, script):
    shell(project, before)
    sandbox = enter(project)
    shell(project, EDIT)
    users = shell(project, USERS)
    sandbox.run(script)
    assert sandbox.finish() == ""
    assert shell(project, USERS) == users


def test_a_new_rule_is_committed_and_the_users_settings_stay_uncommitted(project, enter, shell):
    shell(project, f"{TRACK}; echo mine >> .vscode/settings.json")
    sandbox = enter(project)
    sandbox.run("echo Be brief > .cursor/rules/style.mdc; git add -A; git commit -qm Rule")
    assert sandbox.finish() == ""
    assert git(project, "show", "--format=", "--name-only") == ".cursor/rules/style.mdc\n"
    assert git(project, "status", "--short") == " M .vscode/settings.json\n"
