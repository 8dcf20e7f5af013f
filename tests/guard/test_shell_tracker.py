"""Where the guard believes a shell to be, against where bash is. The commands only move about a scratch folder."""

import os
import random
import subprocess

import pytest

from outrider.guard.entry.tool_calls import from_call
from outrider.guard.shell.working_folder import UNKNOWN, Route, is_unknown
from outrider.guard.shell_folder.tracking import FAILED, SUCCEEDED, ShellTracker


class Noting(Route):
    def __init__(self, tracker):
        super().__init__()
        self.tracker = tracker

    def find(self, entry, start):
        return self.tracker.arrive(entry.command, entry.call_id, "hook", 0, may_overlap=False).starts


def let_through(tracker, command):
    route = Noting(tracker)
    name = os.urandom(4).hex()
    entry = from_call("Shell", {"command": command}, workspace=tracker.start, call_id=name, route=route)
    assert entry.flaw == ""
    tracker.let_through(name, route.ends)


def folders(tracker):
    return {position.folder for position in tracker.positions}


@pytest.fixture
def top(tmp_path):
    for name in ("a/b", "c"):
        (tmp_path / "up/up/top" / name).mkdir(parents=True)
    (tmp_path / "up/up/top/go.sh").write_text("export A=1\ncd c\n")
    (tmp_path / "up/up/top/activate").write_text("HERE=$(cd a && pwd)\nleave() {\n    cd ..\n}\n")
    scripts = {
        "indented.sh": "if true; then\n  cd c\nfi\n",
        "outer.sh": ". ./go.sh\n",
        "calling.sh": "function go {\n  cd c\n}\ngo\n",
        "profile": "alias ..='cd ..'\nup() { cd ..; }\necho 'Now cd to a'  # cd c\n(\n  cd a\n)\n. ./profile\n",
    }
    for name, text in scripts.items():
        (tmp_path / "up/up/top" / name).write_text(text)
    return tmp_path / "up/up/top"


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (["cd a", "cd b", "cd ../.."], {"."}),
        (["cd a && make"], {"a"}),
        (["cd missing"], {"."}),
        (["cd missing || cd a"], {"a"}),
        (["cd a || exit 1"], {"a"}),
        (["make && cd a"], {".", "a"}),
        (["if make; then cd a; else cd c; fi"], {"a", "c"}),
        (["if ! cd a; then cd c; fi"], {"a"}),
        (["(cd a; make)", "x=$(cd a; pwd)", "cd a | cat", "cd a && make &", "bash -c 'cd a'"], {"."}),
        (["for d in a c; do cd $d; make; cd ..; done"], {"."}),
        (["mkdir -p new/deep && cd new"], {"new"}),
        (["cd a", "cd -"], {"."}),
        (["pushd a; make; popd"], {"."}),
        (["pushd a", "popd"], {".", "a"}),
        (["D=a; cd $D/b"], {"a/b"}),
        (["builtin cd a"], {"a"}),
        (["cd a; exit"], {".", "a"}),
        ([". ./activate"], {"."}),
        (["cd $ELSEWHERE"], {".", UNKNOWN}),
        (["cd $(cat place)", "cd ../.."], {"../..", UNKNOWN}),
        (["source go.sh"], {UNKNOWN}),
        (["source indented.sh"], {UNKNOWN}),
        (["source outer.sh"], {UNKNOWN}),
        (["source calling.sh"], {UNKNOWN}),
        (["source profile"], {"."}),
        (["source profile", "up"], {UNKNOWN}),
        (["source profile", ".."], {UNKNOWN}),
        ([". ./activate; leave"], {UNKNOWN}),
        (["one() { two; }; two() { cd a; }; one"], {UNKNOWN}),
        (["two() { cd a; }", "one() { two; }", "one"], {UNKNOWN}),
        (["one() { make || one; }; cd a; one"], {"a"}),
        (["command -p cd a", "noglob cd b"], {"a/b"}),
        (["chdir a"], {"a"}),
        (["eval 'cd a'"], {UNKNOWN}),
        (["go() { cd a; }"], {"."}),
        (["go() { cd a; }", "go"], {UNKNOWN}),
        (["cd a; echo 'never closed"], {UNKNOWN}),
    ],
)
def test_where_commands_leave_the_shell_if_no_result_comes(top, commands, expected):
    tracker = ShellTracker(str(top))
    for command in commands:
        let_through(tracker, command)
    tracker.settle()
    assert folders(tracker) == {os.path.normpath(top / name) for name in expected}


@pytest.mark.parametrize(("outcome", "expected"), [(SUCCEEDED, "a"), (FAILED, ".")])
def test_a_result_picks_the_branch(top, outcome, expected):
    tracker = ShellTracker(str(top))
    let_through(tracker, "make && cd a")
    tracker.end("make && cd a", "", outcome)
    assert folders(tracker) == {str(top / expected)}


def test_a_hook_that_was_added_since_does_not_take_a_repeated_command_for_the_old_one(top):
    tracker = ShellTracker(str(top))
    let_through(tracker, "cd ..")
    tracker.end("cd ..", "", SUCCEEDED)
    (start,) = tracker.arrive("cd ..", "", "another hook", 1, may_overlap=True).starts
    assert start.folder == str(top.parent)


@pytest.mark.parametrize("is_made", [True, False])
def test_the_disk_says_whether_a_new_folder_was_entered(top, is_made):
    tracker = ShellTracker(str(top))
    let_through(tracker, "git clone ../origin copy; cd copy")
    if is_made:
        (top / "copy").mkdir()
    tracker.settle()
    assert folders(tracker) == {str(top / "copy" if is_made else top)}


def random_command(chance, depth=0):
    def inner():
        return random_command(chance, depth + 1)

    folder = chance.choice(["a", "b", "c", "a/b", "..", "new", "missing", "-", "$TOP", "."])
    simple = [f"cd {folder}", f"cd {folder}", f"pushd {folder}", "popd", "true", "false", "test -d b"]
    simple += ["test -d $TOP/a && mkdir -p $TOP/new", f"! cd {folder}", "exit 3"]
    if depth > 1 or chance.random() < 0.3:
        return chance.choice(simple)
    form = chance.choice(
        [
            *("{} && {}", "{} || {}", "{}; {}", "({}); {}", "{{ {}; {}; }}", "{} && {} || {}"),
            *("if {}; then {}; fi", "if {}; then {}; else {}; fi", "for n in 1 2; do {}; done"),
            *("case $RANDOM in 1*) {};; *) {};; esac", "for n in 1 2; do {} || break; {}; done"),
        ]
    )
    return form.format(inner(), inner(), inner())


@pytest.mark.parametrize("hears_results", [True, False])
def test_bash_is_always_in_a_folder_that_the_guard_reckons_with(top, tmp_path, hears_results):
    chance = random.Random(17)
    state = tmp_path / "state"
    for _ in range(60):
        tracker = ShellTracker(str(top))
        history = []
        state.write_text(f"{top}\n{top}\n")
        for _ in range(3):
            command = random_command(chance).replace("$TOP", str(top))
            history.append(command)
            let_through(tracker, command)
            # As Cursor does it: a process for each command, which is given the last one's folder.
            folder, previous = state.read_text().splitlines()
            saving = f'OLDPWD={previous}; eval "$1"; status=$?; printf "%s\\n" "$PWD" "$OLDPWD" > {state}'
            words = ["bash", "-c", f"{saving}; exit $status", "bash", command]
            done = subprocess.run(words, cwd=folder, capture_output=True)
            if hears_results:
                tracker.end(command, "", FAILED if done.returncode else SUCCEEDED)
            tracker = ShellTracker.decoded(tracker.encoded())
            tracker.settle()
            believed = folders(tracker)
            assert state.read_text().splitlines()[0] in believed or any(map(is_unknown, believed)), history
