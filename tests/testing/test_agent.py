import hashlib
import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from outrider.testing import script
from outrider.testing.agent.options import Options
from outrider.testing.script import delete, edit, read, recall, replay, say, shell, think
from tests.testing.agent_driver import ADVISED, STREAM, AgentDriver, shape

CHAT = "11111111-1111-4111-8111-111111111111"


@pytest.fixture
def driver(tmp_path):
    return AgentDriver(tmp_path)


def read_up_to(process, event_type, subtype=None):
    """Read the stand-in's output until such an event has come."""
    events = []
    for event in map(json.loads, process.stdout):
        events.append(event)
        if event["type"] == event_type and subtype in (None, event.get("subtype")):
            return
    pytest.fail(f"The output ended with no {event_type}: {events}")


@pytest.fixture
def start(driver):
    """Starts a run, and reads up to the event of the given type."""
    started = []

    def start(until):
        command = [driver.agent.path, *ADVISED, "--force", "Go"]
        process = subprocess.Popen(command, cwd=driver.work, stdout=subprocess.PIPE, start_new_session=True)
        started.append(process)
        read_up_to(process, until)
        return process

    yield start
    for process in started:
        with process:
            process.kill()
    for pid in driver.agent.children():
        os.kill(pid, signal.SIGKILL)


def stays(process):
    time.sleep(0.2)
    return process.poll() is None


def said(events):
    return [
        (e["message"]["content"][0]["text"], "timestamp_ms" in e, "model_call_id" in e)
        for e in events
        if e["type"] == "assistant"
    ]


def test_partial_output_repeats_each_segment_even_across_thinking(driver):
    printed = driver.play(say("One"), think("hm"), say(" more"), shell("true"), say("End"))
    assert said(printed.events) == [
        ("One", True, False),
        (" mo", True, False),
        ("re", True, False),
        ("One more", True, True),
        ("End", True, False),
        ("End", False, False),
    ]
    assert printed.text == "One moreEnd"


def test_other_formats_give_whole_segments_or_only_the_end(driver):
    driver.agent.play([say("Looking."), read("absent"), say("Nothing."), script.usage(5, 7)])
    assert said(driver.run(*STREAM, "--trust").events) == [
        ("Looking.", True, True),
        ("Nothing.", False, False),
    ]
    assert driver.run("-p").stdout == "Nothing.\n"
    [result] = driver.run("-p", "--output-format=json").events
    assert result["result"] == "Looking.Nothing."
    assert result["usage"] == {
        "inputTokens": 5,
        "outputTokens": 7,
        "cacheReadTokens": 0,
        "cacheWriteTokens": 0,
    }


def test_events_have_the_fields_and_types_of_a_real_run(driver, captures):
    (driver.work / "calc.py").write_text("a\n")
    driver.agent.play(
        [think("I need"), say("First."), read("calc.py"), edit("calc.py", "a\nb\n"), say("Done.")]
    )
    real = map(json.loads, (captures / "cli/stream/read-edit.jsonl").read_text().splitlines())
    assert list(map(shape, driver.run(*STREAM, "--trust").events)) == list(map(shape, real))


def test_a_rejected_command_looks_like_a_real_one_and_the_run_succeeds(driver, captures):
    printed = driver.play(shell("touch made"), flags=())
    real = map(json.loads, (captures / "cli/stream/partial-shell-rejected.jsonl").read_text().splitlines())
    assert shape(printed.events[-2]) in map(shape, real)
    assert printed.code == 0
    assert printed.outcomes == ["rejected"]
    assert printed.events[-1]["subtype"] == "success"
    assert not (driver.work / "made").exists()


def test_steps_really_act_in_the_folder(driver):
    (driver.work / "old").write_text("gone\n")
    printed = driver.play(
        edit("new/big.txt", "é" * 8000),
        read("new/big.txt"),
        delete("old"),
        read("old"),
        shell("echo $CURSOR_AGENT; echo no >&2; exit 3"),
        script.refused("touch made", "not today"),
        script.open_call("touch made"),
        script.todos([("Test", "in_progress")]),
        script.push("branch"),
    )
    made, big, _, missing, command, refused, todos = printed.results
    assert [path.name for path in driver.work.rglob("*")] == ["new", "big.txt"]
    assert "beforeFullFileContent" not in made["success"]
    assert big["success"]["fileSize"] == 16000
    assert "content" not in big["success"]
    assert missing == {"error": {"errorMessage": "File not found"}}
    assert [command["failure"][name] for name in ("exitCode", "stdout", "stderr")] == [3, "1\n", "no\n"]
    assert refused["rejected"]["reason"] == "not today"
    assert todos["success"]["todos"][0]["status"] == "TODO_STATUS_IN_PROGRESS"
    assert printed.kinds.count("tool_call") == 15


def test_parallel_calls_share_a_model_call_and_finish_in_any_order(driver):
    slow = shell("until [ -e flag ]; do sleep 0.01; done; sleep 1")
    events = driver.play(script.parallel(slow, edit("flag", ""))).events[2:-1]
    assert [event["subtype"] for event in events] == ["started", "started", "completed", "completed"]
    assert events[0]["call_id"] == events[3]["call_id"]
    assert len({event["model_call_id"] for event in events}) == 1


def test_a_slow_command_moves_to_the_background_and_the_run_waits_for_it(driver):
    printed = driver.play(
        shell("until [ -e flag ]; do sleep 0.01; done; sleep 0.1; touch late", 20), edit("flag", "")
    )
    assert printed.results[0]["isBackground"]
    assert (driver.work / "late").exists()


def test_the_repeat_before_a_plan_looks_like_a_delta(driver):
    printed = driver.play(say("Here:"), script.plan("# Plan"))
    assert said(printed.events) == [("Her", True, False), ("e:", True, False), ("Here:", True, False)]
    assert printed.kinds[5:7] == ["interaction_query"] * 2
    assert printed.results == [{"success": {}}]


def test_raw_text_timestamps_and_failure(driver):
    before = time.time_ns()
    printed = driver.play(script.timestamps(3, 50), script.raw("not json\n"), script.fail("It broke"))
    *lines, last = printed.stdout.splitlines()
    stamps = [int(text) for text, *_ in said(map(json.loads, lines))]
    assert before < stamps[0] < stamps[1] < stamps[2] < time.time_ns()
    assert last == "not json"
    assert printed.stderr == "It broke\n"
    assert printed.code == 1


def test_wait_for_holds_a_run_and_hang_ends_only_by_a_signal(driver, start):
    driver.agent.play([say("a"), script.wait_for(driver.work / "go"), edit("after", ""), script.hang()])
    process = start("assistant")
    assert stays(process)
    assert not (driver.work / "after").exists()
    (driver.work / "go").touch()
    read_up_to(process, "tool_call", subtype="completed")
    assert stays(process)
    process.terminate()
    assert process.wait(30) == -signal.SIGTERM


def test_tools_off_the_list_are_not_offered(driver):
    steps = edit("a", ""), shell("touch b"), read("c"), script.plan("# Plan")
    printed = driver.play(
        *steps, flags=("-f", "--allowed-tools", "read_tool_call", "--allowed-tools=ls_tool_call")
    )
    assert printed.outcomes == ["error"]
    assert printed.text == "# Plan"
    assert list(driver.work.iterdir()) == []


def test_tool_names_are_the_real_ones(driver, captures):
    def parts(message):
        opening, _, names = message.strip().partition("one of: ")
        return opening, sorted(names.split(", "))

    real = (captures / "cli/stderr/allowed-tools-invalid.txt").read_text()
    assert parts(driver.run(*ADVISED, "--allowed-tools", "read_tool_call,bogus").stderr) == parts(real)


@pytest.mark.parametrize(
    ("version", "deleting"), [("2026.10.01-e373342", "success"), ("2026.11.19-abcdef0", "error")]
)
def test_plan_mode_is_no_fence(driver, version, deleting):
    driver.agent.configure(version=version)
    (driver.work / "old.py").touch()
    printed = driver.play(edit("a.py", ""), edit("a.md", ""), delete("old.py"), flags=("--mode", "plan"))
    assert printed.outcomes == ["error", "success", deleting]
    assert printed.results[0]["error"]["error"] == "Cannot edit non markdown files in plan mode"
    assert not (driver.work / "a.py").exists()


def test_permission_rules_allow_without_force_and_deny_in_spite_of_it(driver, home):
    for path, permissions in (
        (home / ".cursor/cli-config.json", {"allow": ["Shell(echo)"], "deny": ["Shell(touch)"]}),
        (driver.work / ".cursor/cli.json", {"deny": ["Write(**/*.lock)"]}),
    ):
        path.parent.mkdir()
        path.write_text(json.dumps({"permissions": permissions}))
    steps = shell("echo hi"), shell("true"), shell("touch a"), edit("a.lock", "")
    denied = ["permissionDenied", "writePermissionDenied"]
    assert driver.play(*steps, flags=()).outcomes == ["success", "rejected", *denied]
    assert driver.play(*steps).outcomes == ["success", "success", *denied]
    path.write_text('{"permissions": {},}')
    printed = driver.play(*steps)
    assert printed.code == 1
    assert printed.stderr == ""
    assert "schema" in printed.stdout


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [
        ((*STREAM, "--force"), "Workspace Trust Required"),
        ((*ADVISED, "--fast"), "error: unknown option '--fast'"),
        ((*ADVISED, "--mode", "agent"), "'agent' is invalid"),
        ((*ADVISED, "--model"), "argument missing"),
        ((*ADVISED, "--model", "gpt-9"), "Cannot use this model: gpt-9. Available models: auto, gpt-5.2"),
        ((*ADVISED, "--resume", "../x"), "chat ID must be a UUID"),
        (("-p", "--trust", "--stream-partial-output"), "needs --output-format stream-json"),
    ],
)
def test_a_wrong_command_line_is_refused_before_any_event(driver, argv, complaint):
    driver.agent.configure(models=["auto", "gpt-5.2"])
    printed = driver.run(*argv)
    assert printed.code == 1
    assert printed.stdout == ""
    assert complaint in printed.stderr
    assert driver.agent.calls()[0].argv == list(argv)


def test_a_chat_resumes_only_from_its_own_folder_and_config(driver, home, tmp_path):
    driver.agent.play(recall())
    chat = driver.run(*ADVISED, prompt="one").chat
    digest = hashlib.md5(os.fsencode(driver.work)).hexdigest()
    assert (home / ".cursor/chats" / digest / chat / "store.db").exists()
    assert driver.run(*ADVISED, "--resume", chat, prompt="two").text == "one"
    assert driver.run(*ADVISED, "--continue", "--", "-three").text == "one | two"
    for elsewhere in ({"cwd": tmp_path}, {"CURSOR_CONFIG_DIR": tmp_path / "other"}):
        printed = driver.run(*ADVISED, "--resume", chat, **elsewhere)
        assert printed.chat == chat
        assert printed.text == ""
        assert printed.stderr == ""
    assert driver.agent.prompts() == ["one", "two", "-three", "Go", "Go"]


def test_a_new_session_id_is_usable_once(driver):
    assert driver.run(*ADVISED, "--new-session-id", CHAT).chat == CHAT
    assert "already in use" in driver.run(*ADVISED, "--new-session-id", CHAT).stderr


def test_the_model_becomes_the_default_of_that_config_folder(driver, home, tmp_path):
    settings = tmp_path / "cli-config.json"
    settings.write_text('{"approvalMode": "allowlist"}')
    driver.run(*ADVISED, "--model", "gpt-5.2", CURSOR_CONFIG_DIR=tmp_path)
    assert list(json.loads(settings.read_text())) == ["approvalMode", "model"]
    assert driver.run(*ADVISED, CURSOR_CONFIG_DIR=tmp_path).events[0]["model"] == "GPT-5.2"
    assert "\ngpt-5.2 - GPT-5.2 (current)\n" in driver.run("models", CURSOR_CONFIG_DIR=tmp_path).stdout
    assert not (home / ".cursor").exists()


def test_probes_answer_in_the_real_shapes(driver, captures):
    def real(name):
        return json.loads((captures / "cli/probes" / name).read_text())

    def answer(command):
        return json.loads(driver.run(command, "--format", "json").stdout)

    assert driver.run("--version").stdout == real("about.json")["cliVersion"] + "\n"
    assert shape(answer("about")) == shape(real("about.json"))
    assert shape(answer("status")) == shape(real("status-signed-in.json"))
    driver.agent.configure(signed_out=True)
    assert answer("status") == real("status-signed-out.json")
    assert driver.agent.prompts() == []


KEY = {"CURSOR_API_KEY": "key_0123456789"}
PRIVATE = {"CURSOR_CONFIG_DIR": "private"}


@pytest.mark.parametrize(
    ("options", "env", "status", "complaint"),
    [
        ({"signed_out": True}, {}, False, "Authentication required"),
        ({"signed_out": True}, KEY, False, None),
        ({"expired": True}, {}, True, "Authentication required"),
        ({"own_config_only": True}, {}, True, None),
        ({"own_config_only": True}, PRIVATE, False, "Authentication required"),
        ({"own_config_only": "private"}, PRIVATE, True, None),
        ({"own_config_only": True, "expired": True}, PRIVATE, True, "Authentication required"),
        ({"own_config_only": True, "expired": True}, {}, True, None),
        ({"bad_key": True}, KEY, True, "The provided API key is invalid"),
    ],
)
def test_sign_in_faults(driver, options, env, status, complaint):
    driver.agent.configure(**options)
    probe = driver.run("status", "--format", "json", **env)
    assert probe.code == 0
    assert json.loads(probe.stdout)["isAuthenticated"] == status
    for printed in (driver.run("models", **env), driver.run(*ADVISED, **env)):
        assert printed.code == bool(complaint)
        assert complaint in printed.stderr if complaint else printed.stdout


def test_a_fault_can_end_after_some_runs_and_uses_up_no_turn(driver, captures):
    driver.agent.configure(failure="transport", fault_runs=2)
    driver.agent.play(say("first"), say("second"))
    driver.run("--version")
    failed, again, *rest = (driver.run(*ADVISED) for _ in range(5))
    *real, _ = (captures / "cli/stream/retry-then-fail.merged.txt").read_text().splitlines()
    assert list(map(shape, failed.events)) == [shape(json.loads(line)) for line in real]
    assert again.code == 1
    assert again.stderr.startswith("RetriableError")
    assert [printed.text for printed in rest] == ["first", "second", "second"]


def test_the_trust_gate_can_hang(driver):
    driver.agent.configure(failure="untrusted_hang")
    with subprocess.Popen(
        [driver.agent.path, *ADVISED, "Go"], cwd=driver.work, stderr=subprocess.PIPE
    ) as process:
        complaint, stayed = process.stderr.readline(), stays(process)
        process.kill()
    assert b"Workspace Trust Required" in complaint
    assert stayed is True


def test_runs_at_the_same_time_each_get_their_own_turn(driver):
    driver.agent.play(*(say(str(number)) for number in range(6)))
    with ThreadPoolExecutor(6) as pool:
        texts = pool.map(lambda _: driver.run(*ADVISED).text, range(6))
    assert sorted(texts) == list("012345")


@pytest.mark.parametrize("where", ["group", "session"])
def test_a_run_can_outlive_its_result_ignore_term_and_leave_a_child(driver, start, where):
    driver.agent.configure(never_exit=True, ignore_term=True, leave_child=where)
    process = start("result")
    process.terminate()
    assert stays(process)
    process.kill()
    [child] = driver.agent.children()
    assert driver.agent.calls()[0].pid == process.pid
    assert os.getpgid(child) == (process.pid if where == "group" else child)
    assert psutil.Process(child).status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(("line", "opening"), [(True, '{"type":"result"'), (2, '{"type":"user"')])
def test_a_run_can_die_in_the_middle_of_a_line(driver, line, opening):
    driver.agent.configure(die_mid_line=line, mirror_stderr=True)
    printed = driver.run(*ADVISED)
    whole, _, cut = printed.stdout.rpartition("\n")
    assert printed.code == -signal.SIGKILL
    assert printed.stderr == whole + "\n"
    assert cut.startswith(opening)


def test_calls_are_recorded_without_their_secrets(driver, tmp_path, home):
    env = {
        "CURSOR_API_KEY": "key_Zq81Lm0x7",
        "A_TOKEN": "s3v3n",
        "HTTPS_PROXY": "http://me:Pw9x81Lq0@127.0.0.1:1",
    }
    printed = driver.run(
        *ADVISED, "--auth-token", "tok_Hh27", prompt="Use key_Zq81Lm0x7\n", PLAIN="seen", **env
    )
    [call] = driver.agent.calls()
    assert said([printed.events[1] | {"type": "assistant"}])[0][0] == "Use key_Zq81Lm0x7\n"
    assert call.cwd == str(driver.work)
    assert call.env["PLAIN"] == "seen"
    assert call.stdin == f"Use {call.env['CURSOR_API_KEY']}\n"
    assert call.had("CURSOR_API_KEY", "key_Zq81Lm0x7")
    assert not call.had("CURSOR_API_KEY", "another")
    disk = b"".join(
        path.read_bytes() for top in (tmp_path, home) for path in top.rglob("*") if path.is_file()
    )
    assert [secret for secret in (b"Zq81Lm0x7", b"s3v3n", b"Pw9x81Lq0", b"tok_Hh27") if secret in disk] == []


def test_a_wrong_option_is_refused_and_every_option_is_documented(driver):
    with pytest.raises(TypeError, match="signed_out"):
        driver.agent.configure(signedout=True)
    with pytest.raises(ValueError, match="usage_limit"):
        driver.agent.configure(failure="quota")
    manual = (Path(__file__).parents[2] / "docs" / "testing.md").read_text()
    assert [name for name in Options._fields if f"`{name}`" not in manual] == []


def test_logout_and_login_change_what_status_says(agent):
    for command, signed_in in (("logout", False), ("login", True)):
        subprocess.run([agent.path, command], check=True)
        status = subprocess.check_output([agent.path, "status", "--format", "json"])
        assert json.loads(status)["isAuthenticated"] is signed_in


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("read-edit", {"calc.py": 5}),
        ("partial-old-diff", {"src/Poop.tsx": 5}),
        ("partial-create-without-force", {"noforce.md": 1}),
        ("partial-shell-rejected", {}),
        ("shell-silent-8s", {}),
    ],
)
def test_a_replay_is_the_recording_moved_to_this_folder(driver, captures, name, files):
    path = captures / f"cli/stream/{name}.jsonl"
    printed = driver.play(replay(path))
    real = path.read_text()
    init = json.loads(real.partition("\n")[0])
    moved = real.replace(init["cwd"], str(driver.work))
    moved = moved.replace(f'"session_id":"{init["session_id"]}"', f'"session_id":"{printed.chat}"')
    assert printed.events == list(map(json.loads, moved.splitlines()))
    made = (file for file in driver.work.rglob("*") if file.is_file())
    assert {str(file.relative_to(driver.work)): file.read_text().count("\n") for file in made} == files
    driver.agent.play(recall())
    assert driver.run(*ADVISED, "--resume", printed.chat).text == "Go"


def test_an_excerpt_is_made_a_whole_run_and_a_merged_recording_is_parted(driver, captures):
    printed = driver.play(replay(captures / "cli/stream/excerpt-glob-grep-bigread.jsonl"))
    assert printed.kinds == ["system", "user", *["tool_call"] * 6, "result"]
    assert printed.results[2]["success"]["path"] == f"{driver.work}/cursor-stream-protocol.md"
    printed = driver.play(replay(captures / "cli/stream/retry-then-fail.merged.txt"))
    assert printed.code == 1
    assert len(printed.events) == 11
    assert printed.stderr == "RetriableError: [invalid_argument] unknown option '--system-prompt'\n"


def test_a_replay_writes_nothing_outside_its_folder(driver, tmp_path):
    outside, recording = tmp_path / "outside", tmp_path / "recording"
    body = {"result": {"success": {"path": str(outside), "afterFullFileContent": "x"}}}
    events = (
        {"type": "system", "subtype": "init", "cwd": "/workspace"},
        {"type": "tool_call", "subtype": "completed", "tool_call": {"editToolCall": body}},
    )
    recording.write_text("\n".join(map(json.dumps, events)))
    assert driver.play(replay(recording)).outcomes == ["success"]
    assert not outside.exists()


def test_a_verbatim_replay_only_copies(driver, captures):
    path = captures / "cli/stream/read-edit.jsonl"
    driver.agent.configure(verbatim=True)
    assert driver.play(replay(path)).stdout == path.read_text()
    assert list(driver.work.iterdir()) == []
