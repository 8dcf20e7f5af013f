"""The repositories that builds and tests make within a checkout serve as they would without a sandbox."""

import pytest

from tests.support import git

FIXTURE = "git init -q tmp/one; git -C tmp/one commit -q --allow-empty -m One"


def run_to_its_end(enter, top, script):
    sandbox = enter(top)
    sandbox.run(script)
    return sandbox.finish()


def test_later_sandboxes_can_change_and_delete_them(checkout, enter):
    run_to_its_end(enter, checkout, f"{FIXTURE}; git init -q --bare tmp/remote.git")
    git(checkout / "tmp/one", "status")
    run_to_its_end(enter, checkout, "git -C tmp/one push -q ../remote.git HEAD")
    assert run_to_its_end(enter, checkout, "rm -rf tmp") == ""
    assert not (checkout / "tmp").exists()


@pytest.mark.parametrize("adoption", ["git -C tmp/one commit -q --allow-empty -m Mine", "git add tmp/one"])
def test_one_that_the_user_took_up_is_protected(checkout, enter, shell, adoption):
    run_to_its_end(enter, checkout, FIXTURE)
    shell(checkout, adoption)
    enter(checkout).attempt("rm -rf tmp")
    assert "One" in git(checkout / "tmp/one", "log")


def test_a_hook_that_a_later_sandbox_adds_is_put_aside(checkout, enter):
    run_to_its_end(enter, checkout, FIXTURE)
    assert "tmp/one/.git/hooks" in run_to_its_end(enter, checkout, "touch tmp/one/.git/hooks/pre-commit")


def test_a_fixtures_usual_settings_stay(checkout, enter):
    settings = "git config commit.gpgsign false; git config advice.detachedHead false; git config gc.auto 0"
    assert run_to_its_end(enter, checkout, f"{FIXTURE}; cd tmp/one; {settings}") == ""


@pytest.mark.parametrize(("place", "option"), [("checkout", ""), ("worktree", "--shared")])
def test_a_clone_of_the_workspace_keeps_its_history(request, enter, place, option):
    top = request.getfixturevalue(place)
    assert run_to_its_end(enter, top, f"git clone -q {option} . tmp/copy") == ""
    assert git(top / "tmp/copy", "log", "--format=%s") == "Start\n"


def test_a_worktree_that_the_user_added_meanwhile_works_in_the_next_sandbox(checkout, enter):
    sandbox = enter(checkout)
    git(checkout, "worktree", "add", "-q", "trees/mine")
    assert sandbox.finish() == ""
    assert run_to_its_end(enter, checkout, "git -C trees/mine commit -q --allow-empty -m New") == ""
    assert git(checkout, "log", "--format=%s", "mine") == "New\nStart\n"
