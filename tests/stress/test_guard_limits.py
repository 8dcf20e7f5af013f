"""The guard's limits from both sides, through to a verdict. test_limits.py has those of its readers."""

import json
import time
from pathlib import Path

import pytest

from outrider.core import limits
from outrider.core.errors import OutriderError
from outrider.guard import decide, exceptions, holds, hook_events, stopping
from outrider.guard.entry.tool_calls import from_call
from outrider.guard.policy import Policy
from outrider.guard.policy.compiler import compile_file
from outrider.guard.record.store import Record
from outrider.host import hook_client
from outrider.host.paths import Home
from tests.guard.hook_driver import ALLOW, HOLD, HookDriver
from tests.stress.caps import capped
from tests.support import cli

PROJECT = "/srv/project"
PUSH = "git push --force"


def verdict(tool="Shell", workspace=PROJECT, **arguments):
    return Policy(Home.find(), workspace).decide(from_call(tool, arguments, "", workspace))


def write_policy(text):
    (path := Path(Home.find().policy)).parent.mkdir(exist_ok=True)
    path.write_text(text)


def filed(record, command):
    """A call that has been stopped, and its row."""
    data = json.dumps({"command": command, "conversation_id": "c", "workspace_roots": [PROJECT]}).encode()
    delivery = hook_events.HookInput("beforeShellExecution", "user", time.time(), 0, "/home/dev", {}, data)
    judged = decide.judge_hook(record.home, delivery, list)
    stopping.Hold(record, judged).open()
    return judged, holds.find(record, judged.id)


def patch(files):
    return "".join(f"*** Update File: f{number}\n" for number in range(files))


CALLS = {
    "paths": (limits.CALL_PATHS, 1, lambda n: verdict("ApplyPatch", patch=patch(n)), "50,000 paths"),
    "folder": (limits.PATH_CHARS, 1, lambda n: verdict(command="ls", cwd="a" * n), "4,096"),
    "search glob": (limits.PATH_CHARS, 1, lambda n: verdict("Grep", pattern="a", glob="a" * n), "4,096"),
    "plain words": (75_000, 25_000, lambda n: verdict(command="echo" + " a" * n), "100,000 steps"),
    "quoted words": (20_000, 30_000, lambda n: verdict(command="echo" + ' "a"' * n), "100,000 steps"),
    "SQL": (limits.COMMAND_CHARS, 1, lambda n: verdict(command=f"psql <<<'{';' * (n - 10)}'"), "4,194,304"),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_judged_up_to_a_limit_and_refused_with_cause_and_cure_beyond(name):
    most, more, judged, cause = CALLS[name]

    def check():
        assert judged(most).message() == ""
        refused = judged(most + more)
        assert refused.rule == "bad-input"
        assert cause in refused.reason
        assert "smaller" in refused.safe_way

    capped(check)


def test_the_last_choice_of_a_long_search_glob_is_judged():
    assert verdict("Grep", pattern="a", glob="{" + "a," * 2000 + ".env}").rule == "secret-files"


def test_a_full_policy_judges_many_files_and_one_rule_more_leaves_it_in_force():
    def rules(count):
        return "".join(f'[[rule]]\nid="r{n}"\naction="block"\nreads=["*/s{n}/*.txt"]\n' for n in range(count))

    def check():
        command = "cat " + "".join(f"f{number} " for number in range(200)) + "s1999/a.txt"
        write_policy(rules(limits.POLICY_RULES))
        assert verdict(command=command).rule == "r1999"
        assert verdict(command="ls").problems == []
        write_policy(rules(limits.POLICY_RULES + 1))
        assert verdict(command=command).rule == "r1999"
        assert "2,000 rules" in verdict(command="ls").problems[0]

    capped(check)


def test_a_rules_id():
    rule = '[[rule]]\nid = "{}"\naction = "warn"\ncommands = ["ls"]'
    assert compile_file("policy.toml", rule.format("a" * 80).encode())
    with pytest.raises(OutriderError, match="up to 80"):
        compile_file("policy.toml", rule.format("a" * 81).encode())


def test_a_glob_is_matched_against_the_first_names_on_disk(tmp_path):
    (folder := tmp_path / "project").mkdir()
    for name in (*map(str, range(4999)), "z.pem"):
        (folder / name).touch()

    def check():
        assert verdict(workspace=str(folder), command="cat z*").rule == "secret-files"
        (folder / "one-more").touch()
        assert verdict(workspace=str(folder), command="cat z*").rule == ""

    capped(check)


def test_a_reviewer_is_shown_a_call_whole_or_not_at_all():
    write_policy(HOLD.format("reviewer"))

    def check():
        with Record(Home.find()) as record:
            # A word is there twice: in the command, and among its arguments.
            shown, too_large = (filed(record, f"deploy {'x' * n}")[1].detail for n in (49_000, 50_000))
        assert len(shown) > 98_000
        assert too_large == ""

    capped(check)


def test_the_reason_for_an_exception():
    with Record(Home.find()) as record:
        _, stop = filed(record, PUSH)
        with pytest.raises(OutriderError, match="2,000 characters"):
            exceptions.request(record, stop, "é" * 2001)
        exceptions.request(record, stop, "é" * 2000)
        assert holds.waiting(record)[0]["request"] == "é" * 2000


@pytest.mark.parametrize(
    ("decider", "scope", "lasts_s"),
    [
        *(("person", None, 3600), ("team", None, 86400)),
        *(("team", "call", 86400), ("team", "session", 86400), ("team", "workspace", 7 * 86400)),
    ],
)
@pytest.mark.parametrize("late", [False, True])
def test_an_approval_lasts_as_long_as_stated(monkeypatch, decider, scope, lasts_s, late):
    write_policy(HOLD.format(decider))
    with Record(Home.find()) as record:
        holds.approve(record, filed(record, "deploy")[0].id, "test", scope)
        then = time.time() + lasts_s + (1 if late else -30)
        monkeypatch.setattr(time, "time", lambda: then)
        assert filed(record, "deploy")[0].stops is late


def test_a_hold_is_listed_for_a_week(monkeypatch):
    write_policy(HOLD.format("team"))
    with Record(Home.find()) as record:
        at = filed(record, "deploy")[1].at
        for late_s, listed in ((-1, 1), (1, 0)):
            monkeypatch.setattr(time, "time", lambda late_s=late_s: at + 7 * 86400 + late_s)
            assert len(holds.waiting(record)) == listed


def test_the_installed_hook_takes_input_up_to_its_limit(home, repo):
    driver = HookDriver(home, repo)
    cli("daemon", "start")

    def answer(size):
        data = driver.payload("beforeReadFile", file_path="calc.py", content="@")
        return driver.raw("beforeReadFile", data.replace(b"@", b"x" * (size - len(data) + 1)))

    def check():  # The hook inherits the caps.
        for size in (hook_client._MOST_SENT_BYTES, hook_client._MOST_SENT_BYTES + 1, limits.HOOK_BYTES):
            assert answer(size) == ALLOW
        refused = answer(limits.HOOK_BYTES + 1)
        assert refused["permission"] == "deny"
        assert "64 MiB" in refused["user_message"]

    capped(check)
    driver.let_daemon_wake()
