"""Worktrees, `apply`, `undo` and `race`."""

import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

import outrider
from outrider.testing import edit, hang, say, shell, wait_for
from tests.support import CALC, OUTRIDER, cli, cli_json, files, git, until
from tests.trees import LINES, commit, state

pytestmark = pytest.mark.usefixtures("repo")
ODD = 'ünï \'quo"te" *.txt'


def gits_own(repo):
    return (repo / ".git/index").read_bytes(), git(repo, "for-each-ref"), git(repo, "rev-parse", "HEAD")


AWKWARD = (
    "printf '\\0\\1\\2' > blob.bin; chmod +x calc.py; ln -sf calc.py link; mv old.txt new.txt; rm -r dir; echo f > dir;"
    " rm file; mkdir -p file/deep; echo d > file/deep/x; rm plain; ln -s nowhere plain; printf x > 'new\nline';"
    ' printf y > "$(printf \'caf\\351\')"; : > empty; echo more >> -dash; for f in ü*; do echo 2 >> "$f"; done'
)


@pytest.fixture
def awkward(repo, agent):
    (repo / "dir").mkdir()
    (repo / "link").symlink_to("old.txt")
    commit(
        repo,
        **{
            "old.txt": LINES,
            "dir/a": "a\n",
            "file": "f\n",
            "plain": "p\n",
            "blob.bin": "\0old",
            "-dash": "d\n",
            ODD: "1\n",
        },
    )
    (repo / "calc.py").write_text("stashed\n")
    git(repo, "stash", "-q")
    (repo / "staged").write_text("s\n")
    git(repo, "add", "staged")
    (repo / "old.txt").write_text(LINES + "mine\n")
    agent.play([shell(AWKWARD)])


def test_undo_and_its_undo_are_exact_for_every_kind_of_file(awkward, repo, client):
    before, own = state(repo), gits_own(repo)
    client.run("Go")
    after = state(repo)
    assert "blob.bin" in cli("undo", "Go", code=1).stderr
    assert state(repo) == after
    cli("undo", "Go", "--all")
    assert state(repo) == before
    assert client.session("Go").status().undone is True
    assert cli_json("undo", "Go")["action"] == "redone"
    assert state(repo) == after
    assert gits_own(repo) == own


def test_a_worktree_starts_as_the_users_tree_and_applies_every_kind_of_file(awkward, repo, client):
    before, own = state(repo), gits_own(repo)
    session = client.create_session("Go", worktree=True)
    tree = Path(session.known.worktree)
    assert state(tree) == before
    assert session.known.repo == str(repo)
    session.send("Go").wait()
    assert state(repo) == before
    session.apply()
    assert state(repo) == state(tree)
    assert gits_own(repo) == own
    assert session.apply().files == []


def test_undo_keeps_the_users_edits_and_tells_the_agent(agent, repo, client):
    commit(repo, **{"a.txt": LINES})
    (repo / "a.txt").write_text(mine := LINES.replace("line 1\n", "before\n"))
    (repo / "a.txt").chmod(0o600)
    agent.play([edit("a.txt", mine.replace("line 10", "agent")), edit("sub/new.txt", "1\n")], [say("Noted.")])
    client.run("Go")
    (repo / "a.txt").write_text((repo / "a.txt").read_text() + "since\n")
    assert files(client.session("Go").undo()) == [("a.txt", "M", 1, 1), ("sub/new.txt", "D", 0, 1)]
    assert (repo / "a.txt").read_text() == mine + "since\n"
    assert not (repo / "sub").exists()
    assert (repo / "a.txt").stat().st_mode & 0o777 == 0o600
    for message in ("Again", "More"):
        client.session("Go").send(message).wait()
    assert "undid your change" in agent.prompts()[1]
    assert "a.txt" in agent.prompts()[1]
    assert agent.prompts()[2] == "More"


@pytest.mark.parametrize("move", ["undo", "apply"])
def test_a_conflict_changes_nothing_and_is_named(agent, repo, move):
    agent.play([edit("a.txt", "agent\n"), edit("calc.py", CALC.replace("a + b", "agent"))])
    cli("run", "Go", *["--worktree"] * (move == "apply"))
    (repo / "calc.py").write_text(CALC.replace("a + b", "mine"))
    before = state(repo)
    said = cli(move, "Go", code=1).stderr
    assert "calc.py: both sides changed" in said
    assert state(repo) == before

    shown, again = (shlex.split(command) for command in re.findall("outrider ([^`\n]*)", said))
    assert "+    return agent" in cli(*shown).stdout
    (repo / "calc.py").write_text(merged := CALC.replace("a + b", "mine + agent"))
    assert "Your side of the conflict stays in: calc.py" in cli(*again).stderr
    assert (repo / "calc.py").read_text() == merged
    assert (repo / "a.txt").exists() == (move == "apply")


def test_keeping_my_side_still_takes_the_rest_of_that_file(agent, repo, client):
    commit(repo, lines=LINES)
    agent.play(
        [edit("lines", LINES.replace("line 1\n", "agent\n").replace("line 18", "far")), edit("sub/x", "1")]
    )
    session = client.session(client.run("Go", worktree=True).id)
    (repo / "lines").write_text(mine := LINES.replace("line 1\n", "mine\n"))
    (repo / "sub").write_text("in the way")
    assert files(session.apply(keep_mine=True))[0][0] == "lines"
    assert (repo / "lines").read_text() == mine.replace("line 18", "far")
    assert (repo / "sub").read_text() == "in the way"


def test_the_advice_of_an_undo_names_the_run_that_was_named(agent, client):
    agent.play([shell("echo 1 > first")], [edit("second", "2\n")])
    first = client.run("Go").run
    client.session("Go").send("On").wait()
    assert f"outrider undo {first} --all" in cli("undo", first, code=1).stderr


def test_apply_writes_through_no_link_and_over_no_ignored_file(agent, repo, tmp_path):
    agent.play([edit("sub/x", "1\n"), edit("local.cfg", "agent\n")])
    cli("run", "Go", "--worktree")
    (tmp_path / "outside").mkdir()
    (repo / "sub").symlink_to(tmp_path / "outside")
    (repo / ".git/info/exclude").write_text("")
    (repo / "local.cfg").write_text("mine\n")
    (repo / ".gitignore").write_text("local.cfg\n")
    said = cli("apply", "Go", code=1).stderr
    assert "sub/x" in said
    assert "local.cfg" in said
    assert os.listdir(tmp_path / "outside") == []


def test_a_rewritten_gitignore_does_not_cost_the_user_their_env(agent, repo, client):
    commit(repo, **{".gitignore": ".env\n"})
    (repo / ".env").write_text("KEY=1\n")
    agent.play([edit(".gitignore", "build\n")])
    assert files(client.run("Go")) == [(".gitignore", "M", 1, 1)]
    client.session("Go").undo(all=True)
    assert (repo / ".env").read_text() == "KEY=1\n"
    assert (repo / ".gitignore").read_text() == ".env\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "setting", ["core.autocrlf=true", "core.autocrlf=input", "core.fileMode=false", "diff.noprefix=true"]
)
def test_the_users_git_settings_do_not_change_what_comes_back(agent, repo, client, setting, ending):
    git(repo, "config", *setting.split("="))
    commit(repo, **{"a.txt": LINES.replace("\n", ending)})
    (repo / "a.txt").chmod(0o755)
    before = state(repo)
    agent.play([edit("a.txt", (LINES + "more\n").replace("\n", ending))])
    client.run("Go")
    client.session("Go").undo()
    assert state(repo) == before


def test_a_repository_with_no_commit_and_one_with_a_submodule(agent, client, repo, tmp_path):
    git(tmp_path, "init", "-q", "fresh")
    (tmp_path / "fresh/mine").write_text("1\n")
    git(repo, "init", "-q", "module")
    git(repo / "module", "commit", "-q", "--allow-empty", "-m", "Start")
    commit(repo)
    agent.play([edit("new", "1\n")])
    for place in (tmp_path / "fresh", repo):
        before = state(place)
        apart = client.start("Apart", repo=place, worktree=True)
        apart.wait()
        assert files(apart.apply()) == [("new", "A", 1, 0)]
        (place / "new").unlink()
        run = client.start("Here", repo=place)
        run.wait()
        run.undo()
        assert state(place) == before


def test_diff_shows_a_run_or_the_session(agent, repo, client):
    agent.play([edit("a", "1\n")], [edit("b", "1\n")])
    first = client.run("Go")
    (repo / "mine").write_text("1\n")
    client.session("Go").send("More").wait()
    assert [cli("diff", *args, "--stat").stdout for args in (["Go"], [first.run], ["Go", "--all"])] == [
        "A b +1 -0\n",
        "A a +1 -0\n",
        "A a +1 -0\nA b +1 -0\n",
    ]
    assert "mine" not in cli("diff", "Go", "--all").stdout


def test_many_worktrees_run_beside_a_run_in_the_checkout(agent, client, repo, tmp_path):
    agent.play([edit("x", "1\n"), wait_for(tmp_path / "go")])
    runs = [client.start("Here"), *(client.start("Apart", worktree=True) for _ in range(2))]
    assert [run.status().status for run in runs] == ["running"] * 3
    with pytest.raises(outrider.SessionBusy):
        runs[1].apply()
    runs[1].stop()
    with pytest.raises(outrider.CheckoutBusy):
        runs[1].apply()
    for run in runs:
        run.stop()


def test_set_up_needs_trust_runs_once_and_ignored_files_are_copied(agent, repo, client, configure):
    (repo / ".cursor").mkdir()
    steps = {"setup-worktree": ["false"], "setup-worktree-unix": ['basename "$ROOT_WORKTREE_PATH" >> built']}
    commit(
        repo,
        **{".cursor/worktrees.json": "\ufeff" + json.dumps(steps) + "\r\n", ".gitignore": "built\n.env*\n"},
    )
    for name in (".env", ".env.other", "../.env"):
        (repo / name).write_text("KEY=1\n")
    configure('worktree_copy = [".env", "../.env"]')
    assert "worktrees.json" in cli("run", "Go", "--worktree", code=1).stderr
    assert git(repo, "worktree", "list").count("\n") == 1
    cli("trust")
    tree = Path(client.run("Go", worktree=True).worktree)
    client.session("Go").send("More").wait()
    assert (tree / "built").read_text() == "calc\n"
    assert (tree / ".env").exists()
    assert not (tree / ".env.other").exists()
    assert not (tree.parent / ".env").exists()


def test_apply_commits_only_when_asked_and_only_its_own(agent, repo):
    agent.play([edit("new.py", "1\n"), edit("calc.py", "# top\n" + CALC)])
    cli("run", "Go", "--worktree", "--check", "touch cache")
    (repo / "staged").write_text("1\n")
    git(repo, "add", "staged")
    (repo / "calc.py").write_text(CALC + "# mine\n")
    assert "your own edits to calc.py" in cli("apply", "Go", "--commit", code=1).stderr
    (repo / "calc.py").write_text(CALC)
    cli("apply", "Go", "--commit")
    assert git(repo, "show", "--name-only", "--format=%s").split() == ["Go", "calc.py", "new.py"]
    assert git(repo, "status", "--porcelain") == "A  staged\n"


def test_rm_and_gc_never_take_unapplied_work_unforced(agent, repo, home):
    agent.play([edit("x", "1\n")])
    trees = [cli_json("run", title, "--worktree")["worktree"] for title in "abc"]
    assert "--force" in cli("rm", "a", code=1).stderr
    cli("rm", "a", "--force")
    cli("apply", "b")
    cli("gc", "--older-than", "0", "--yes")
    assert list(map(os.path.exists, trees)) == [False, False, True]
    cli("gc", "--older-than", "0", "--yes", "--force")
    assert git(repo, "worktree", "list").count("\n") == 1
    assert os.listdir(home / "outrider/worktrees") == []


@pytest.mark.parametrize("move", ["undo", "apply"])
def test_a_kill_in_the_middle_is_finished_by_the_next_daemon(agent, repo, move):
    agent.play([shell("mkdir many; for n in $(seq 1500); do echo $n > many/$n; done")])
    cli("run", "Go", *["--worktree"] * (move == "apply"))
    pid = cli_json("daemon", "status")["pid"]
    with subprocess.Popen(
        [OUTRIDER, move, "Go", *["--all"] * (move == "undo")], stdout=subprocess.DEVNULL
    ) as child:
        while (repo / "many/1").exists() == (move == "undo") and child.poll() is None:
            pass
        os.kill(pid, signal.SIGKILL)
    assert child.returncode == 0
    assert len(list(repo.glob("many/*"))) == (1500 if move == "apply" else 0)


def test_a_race_recommends_the_smallest_change_that_passes(agent, repo):
    agent.play([edit("answer", "bad\n")], [edit("answer", "good\n" * 5)], [edit("answer", "good\n")])
    final = cli_json("race", "Answer", "-n", 3, "--check", "grep -q good answer", "--fix-rounds", 0)
    assert [(run["checks"][0]["passed"], files(run)[0][2]) for run in final["runs"]] == [
        (True, 1),
        (True, 5),
        (False, 1),
    ]
    assert final["winner"] == final["runs"][0]["session"]
    assert not (repo / "answer").exists()
    cli("apply", final["winner"])
    assert (repo / "answer").read_text() == "good\n"
    assert "No winner" in cli("race", "Answer", "-n", 2, "--check", "false", "--fix-rounds", 0, code=5).stdout


def test_first_stops_the_rest(agent, client):
    agent.play([hang()], [edit("answer", "good\n")])
    final = client.race("Answer", models=["composer-2.5", "gpt-5.5"], first=True, checks=["test -e answer"])
    assert [run.status for run in final.runs] == ["completed", "cancelled"]
    assert sorted(run.session for run in final.runs) == ["composer-2.5: Answer", "gpt-5.5: Answer"]


def test_a_race_with_a_wrong_name_starts_nothing(agent, client, repo):
    assert "2 to 20" in cli("race", "Go", "--model", "one", code=2).stderr
    cli("race", "Go", "--agent", "coder", "--agent", "nobody", code=None)
    until(lambda: git(repo, "worktree", "list").count("\n") == 1)
    assert client.list() == []
    assert agent.prompts() == []


def test_what_checks_and_set_up_made_is_applied_only_once_the_agent_edits_it(agent, repo, client):
    (repo / ".cursor").mkdir()
    commit(repo, **{".cursor/worktrees.json": json.dumps({"setup-worktree": ["echo 1 > local.cfg"]})})
    cli("trust")
    agent.play([edit("a", "1\n")], [edit("deps.lock", "work\n")])
    session = client.create_session(
        worktree=True, checks=["test -e deps.lock || echo v1 > deps.lock; date +%N > log"]
    )
    assert files(session.send("Go").wait()) == files(session.apply()) == [("a", "A", 1, 0)]
    assert files(session.send("More").wait()) == [("deps.lock", "M", 1, 1)]
    assert files(session.apply()) == [("deps.lock", "A", 1, 0)]
    assert (repo / "deps.lock").read_text() == "work\n"
    session.rm()


def test_undo_asks_about_a_file_that_the_user_also_edited_during_the_run(agent, repo, client, tmp_path):
    agent.play([edit("a.txt", "agent\n"), wait_for(tmp_path / "go")])
    run = client.start("Go")
    until(lambda: client.session("Go").page(kind="file_diff").events)
    (repo / "a.txt").write_text("agent\nmine\n")
    (tmp_path / "go").touch()
    run.wait()
    with pytest.raises(outrider.NeedsConfirmation, match=r"a\.txt"):
        run.undo()


def test_work_that_left_the_users_tree_or_lies_in_a_nested_repository_is_not_removed(agent, repo):
    agent.play([edit("a", "1\n")], [shell("git init -q svc && echo 1 > svc/main")])
    cli("run", "Lost", "--worktree")
    cli("apply", "Lost")
    (repo / "a").unlink()
    cli("rm", "Lost", code=1)
    assert files(cli_json("apply", "Lost", "--all")) == [("a", "A", 1, 0)]
    cli("rm", "Lost")
    cli("run", "Nested", "--worktree")
    assert "svc" in cli("apply", "Nested").stderr
    assert "svc" in cli("rm", "Nested", code=1).stderr


def test_a_commit_that_a_hook_refuses_leaves_the_index_as_it_was(agent, repo):
    agent.play([shell("echo 1 > \"$(printf 'caf\\351')\"")])
    cli("run", "Go", "--worktree")
    (hook := repo / ".git/hooks/pre-commit").write_text("#!/bin/sh\necho no; exit 1\n")
    hook.chmod(0o755)
    assert "applied, but git did not commit it: no" in cli("apply", "Go", "--commit", code=1).stderr
    assert git(repo, "status", "--porcelain").startswith("??")
