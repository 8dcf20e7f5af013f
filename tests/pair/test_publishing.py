"""No push publishes the untracked files in a baseline."""

import pytest

PUBLISHED = """rm -rf ../mirror; git init -q --bare ../mirror; git push -q --mirror ../mirror
git -C ../mirror cat-file --batch-all-objects --batch"""
# What 0.2.0 left: a ref for each role's baseline, and no copy in the channel.
AS_RELEASED = """rm -r .cursor-pair/1/outrider/objects
for role in external cursor; do
    git update-ref refs/outrider/pair/0a1b2c3d/83dcefb7/$role $(cat .cursor-pair/1/$role.baseline)
done"""


@pytest.fixture
def pair(tools):
    """A channel whose baselines hold an untracked file."""
    pair = tools["ours"]
    pair.sh("echo my private notes >notes.txt")
    pair.bare("new")
    return pair


def published(pair):
    return pair.sh(f"{PUBLISHED} | tr -cd '[:print:]'")


def test_a_mirror_gets_no_untracked_file(pair):
    pair.sh("echo more private notes >later.txt")
    pair.changes()
    assert "line 40." in published(pair)
    assert "private notes" not in published(pair)


@pytest.mark.parametrize(
    "command",
    ["status CH", "close CH", "changes CH --as cursor", "send CH --as cursor --text hi", "new", "clean"],
)
def test_any_command_takes_away_the_refs_of_the_last_release(pair, command):
    pair.sh(AS_RELEASED)
    assert "private notes" in published(pair)
    pair.bare(*command.replace("CH", ".cursor-pair/1").split())
    assert "private notes" not in published(pair)
    pair.sh("git gc -q --prune=now; echo edited >notes.txt")
    assert "-my private notes\n+edited" in pair.changes()


def test_the_original_can_use_a_baseline_that_no_ref_holds(pair, original):
    pair.sh("git gc -q; echo edited >notes.txt")
    assert "-my private notes\n+edited" in original.changes()


def test_baselines_outlive_gc_at_each_step_in_a_repository_with_no_commit(tools):
    pair = tools["ours"]
    pair.folder = pair.folder.with_name('a:"b"')
    pair.folder.mkdir()
    pair.sh("git init -q; mkdir sub; echo 0 >sub/n; echo same >other")
    pair.bare("new")
    for number in range(1, 4):
        pair.sh(f"git gc -q --prune=now; echo {number} >sub/n")
        assert pair.changes().endswith(f"-{number - 1}\n+{number}\n")
    assert pair("changes", "--as", "cursor").endswith("-0\n+3\n")
