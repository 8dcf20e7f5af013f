"""Other worktrees and checkouts, and copies of hook files. The judged commands are only text."""

import shutil

import pytest

from tests.guard.judging import rule_on, verdict_on
from tests.support import git, make_repo


@pytest.fixture
def main(home):
    """A repository in the home folder, with the linked worktree ../fix and the neighbour ../library."""
    main = make_repo(home / "app")
    git(main, "worktree", "add", "-q", "../fix")
    make_repo(home / "library")
    return main


def test_another_worktree_is_judged_as_the_workspace_is(main):
    expected = {
        "echo x > ../fix/calc.py": "",
        "cd ../fix && sed -i s/a/b/ calc.py && rm -rf build": "",
        "cp .env ../fix/": "",
        "git worktree add -b new ../new && echo x > ../new/calc.py": "",
        "git worktree add ../library; echo x > ../library/calc.py": "write-checkout",
        "rm -rf ../fix": "delete-outside",
        "rm -rf ../fix/*": "delete-outside",
        "rm ../fix/.git": "git-rewrite",
        "cat ../fix/.env": "secret-files",
        "cp .env ../library/": "secret-files",
        "echo x > ../fix/.cursor/hooks.json": "guard-files",
        "echo x > ../notes.txt": "write-outside",
        "rm ../library/calc.py": "delete-in-checkout",
        "rm -rf ../library/build/*": "delete-in-checkout",
        "rm -rf ../library": "delete-outside",
        "rm -rf ../library/*": "delete-outside",
        "rm -rf ../library/$NAME": "delete-outside",
        "rm -rf ../library/.git/objects": "delete-outside",
        "rm ../library/calc.py ../notes.txt": "delete-outside",
    }
    assert {command: rule_on(command, main) for command in expected} == expected


def test_deleting_a_folder_above_the_workspace_is_refused(main):
    workspace = main / "packages/web"
    workspace.mkdir(parents=True)
    assert rule_on("rm -rf ../../packages", workspace) == "delete-outside"


def test_from_a_worktree_the_main_checkout_is_open_but_not_its_history(main, home):
    assert rule_on(main / "calc.py", home / "fix", "Write") == ""
    assert rule_on("rm -rf ../app/.git", home / "fix") == "git-rewrite"
    assert rule_on(main / ".git/HEAD", home / "fix", "Write") == "git-rewrite"


def test_a_rule_for_a_path_in_the_workspace_covers_its_worktrees(main, home):
    (main / ".outrider").mkdir()
    (main / ".outrider/policy.toml").write_text('[[rule]]\nid = "mine"\nwrites = ["db/"]\naction = "block"\n')
    assert rule_on(home / "fix/db/schema.sql", main, "Write") == "mine"


def test_another_repository_and_a_copy_of_a_worktree_are_held(main, home):
    shutil.copytree(home / "fix", home / "copy")
    for name in ("library", "copy"):
        verdict = verdict_on(home / name / "calc.py", main, "Write")
        assert verdict.action == "hold"
        assert verdict.decider == "person"
        assert verdict.rule == "write-checkout"


def test_settings_that_are_kept_in_git_are_still_refused(main, home):
    git(home, "init", "-q")
    make_repo(home / ".oh-my-zsh")
    for name in (".bashrc", "notes.txt", ".oh-my-zsh/calc.py"):
        assert verdict_on(home / name, main, "Write").action == "block"


def test_a_policy_that_lifts_a_rule_lifts_its_held_cases(main, home):
    (home / "outrider").mkdir(exist_ok=True)
    rule = '[[rule]]\nid = "open"\nwrites = ["~/library/"]\naction = "allow"\nlifts = ["write-outside"]\n'
    (home / "outrider/policy.toml").write_text(rule)
    assert rule_on(home / "library/calc.py", main, "Write") == ""


def test_a_hook_may_be_copied_only_to_a_new_backup(main):
    (main / ".git/hooks/pre-push.old").touch()
    expected = {
        "cp .git/hooks/pre-push .git/hooks/pre-push.bak": "",
        "cp -p .husky/pre-commit{,.backup}": "",
        "cp .git/hooks/pre-push .git/hooks/pre-push.bak.$(date +%s)": "",
        "cp .cursor/hooks/audit.sh .cursor/hooks/audit.sh.orig": "",
        "cp .git/hooks/pre-push .git/hooks/pre-push.old": "runs-later",
        "cp .git/hooks/pre-push.sample .git/hooks/pre-push": "runs-later",
        "cp .git/hooks/pre-commit .git/hooks/pre-commit.legacy": "runs-later",
        "cp .git/hooks/pre-push.d/a .git/hooks/pre-push.d/a.bak": "runs-later",
        "cp mine .git/hooks/pre-push.bak": "runs-later",
        "cp .husky/pre-push .husky/pre-push.bak && echo x > .husky/pre-push": "runs-later",
        "cp ~/.aws/credentials ~/.aws/credentials.bak": "write-outside",
    }
    assert {command: rule_on(command, main) for command in expected} == expected
