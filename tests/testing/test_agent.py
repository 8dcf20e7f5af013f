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

from outrider.testing import CursorAgent, script
from outrider.testing.agent.options import Options
from outrider.testing.script import delete, edit, read, recall, replay, say, shell, think

STREAM = ("-p", "--output-format", "stream-json")
ADVISED = (*STREAM, "--stream-partial-output", "--trust")
CHAT = "11111111-1111-4111-8111-111111111111"


class Printed:
    def __init__(self, done):
        self.code, self.stdout, self.stderr = done.returncode, done.stdout.decode(), done.stderr.decode()

    @property
    def events(self):
        return [json.loads(line) for line in self.stdout.split("\n") if line]

    @property
    def kinds(self):
        return [event["type"] for event in self.events]

    @property
    def text(self):
        return self.events[-1]["result"]

    @property
    def chat(self):
        return self.events[0]["session_id"]

    @property
    def results(self):
        done = [
            e["tool_call"] for e in self.events if e["type"] == "tool_call" and e["subtype"] == "completed"
        ]
        return [body["result"] for call in done for key, body in call.items() if key.endswith("ToolCall")]

    @property
    def outcomes(self):
        return [next(iter(result)) for result in self.results]


class AgentDriver:
    """A stand-in, and a folder to run it in."""

    def __init__(self, folder):
        self.agent = CursorAgent(folder / "it's a bin")
        self.work = folder / "work é"
        self.work.mkdir()

    def run(self, *argv, prompt="Go", cwd=None, **env):
        done = subprocess.run(
            ["cursor-agent", *argv],
            input=prompt.encode(),
            cwd=cwd or self.work,
            env=os.environ | self.agent.env | {name: str(value) for name, value in env.items()},
            capture_output=True,
            timeout=60,
        )
        return Printed(done)

    def play(self, *steps, flags=("--force",)):
        self.agent.play(steps)
        return self.run(*ADVISED, *flags)


@pytest.fixture
def desk(tmp_path):
    return AgentDriver(tmp_path)


@pytest.fixture
def start(desk):
    """Starts a run, and reads up to the event of the given type."""
    started = []

    def start(until):
        command = [desk.agent.path, *ADVISED, "--force", "Go"]
        process = subprocess.Popen(command, cwd=desk.work, stdout=subprocess.PIPE, start_new_session=True)
        started.append(process)
        assert any(json.loads(line)["type"] == until for line in process.stdout)
        return process

    yield start
    for process in started:
        with process:
            process.kill()
    for pid in desk.agent.children():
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


def shape(value):
    """The names and types in a JSON value."""
    return {key: shape(item) for key, item in value.items()} if isinstance(value, dict) else type(value)


def test_partial_output_repeats_each_segment_even_across_thinking(desk):
    printed = desk.play(say("One"), think("hm"), say(" more"), shell("true"), say("End"))
    assert said(printed.events) == [
        ("One", True, False),
        (" mo", True, False),
        ("re", True, False),
        ("One more", True, True),
        ("End", True, False),
        ("End", False, False),
    ]
    assert printed.text == "One moreEnd"


def test_other_formats_give_whole_segments_or_only_the_end(desk):
    desk.agent.play([say("Looking."), read("absent"), say("Nothing."), script.usage(5, 7)])
    assert said(desk.run(*STREAM, "--trust").events) == [("Looking.", True, True), ("Nothing.", False, False)]
    assert desk.run("-p").stdout == "Nothing.\n"
    [result] = desk.run("-p", "--output-format=json").events
    assert result["result"] == "Looking.Nothing."
    assert result["usage"] == {
        "inputTokens": 5,
        "outputTokens": 7,
        "cacheReadTokens": 0,
        "cacheWriteTokens": 0,
    }


def test_events_have_the_fields_and_types_of_a_real_run(desk, captures):
    (desk.work / "calc.py").write_text("a\n")
    desk.agent.play(
        [think("I need"), say("First."), read("calc.py"), edit("calc.py", "a\nb\n"), say("Done.")]
    )
    real = map(json.loads, (captures / "cli/stream/read-edit.jsonl").read_text().splitlines())
    assert list(map(shape, desk.run(*STREAM, "--trust").events)) == list(map(shape, real))


def test_a_rejected_command_looks_like_a_real_one_and_the_run_succeeds(desk, captures):
    printed = desk.play(shell("touch made"), flags=())
    real = map(json.loads, (captures / "cli/stream/partial-shell-rejected.jsonl").read_text().splitlines())
    assert shape(printed.events[-2]) in map(shape, real)
    assert printed.code == 0
    assert printed.outcomes == ["rejected"]
    assert printed.events[-1]["subtype"] == "success"
    assert not (desk.work / "made").exists()


def test_steps_really_act_in_the_folder(desk):
    (desk.work / "old").write_text("gone\n")
    printed = desk.play(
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
    assert [path.name for path in desk.work.rglob("*")] == ["new", "big.txt"]
    assert "beforeFullFileContent" not in made["success"]
    assert big["success"]["fileSize"] == 16000
    assert "content" not in big["success"]
    assert missing == {"error": {"errorMessage": "File not found"}}
    assert [command["failure"][name] for name in ("exitCode", "stdout", "stderr")] == [3, "1\n", "no\n"]
    assert refused["rejected"]["reason"] == "not today"
    assert todos["success"]["todos"][0]["status"] == "TODO_STATUS_IN_PROGRESS"
    assert printed.kinds.count("tool_call") == 15


def test_parallel_calls_share_a_model_call_and_finish_in_any_order(desk):
    slow = shell("until [ -e flag ]; do sleep 0.01; done; sleep 0.3")
    events = desk.play(script.parallel(slow, edit("flag", ""))).events[2:-1]
    assert [event["subtype"] for event in events] == ["started", "started", "completed", "completed"]
    assert events[0]["call_id"] == events[3]["call_id"]
    assert len({event["model_call_id"] for event in events}) == 1


def test_a_slow_command_moves_to_the_background_and_the_run_waits_for_it(desk):
    printed = desk.play(
        shell("until [ -e flag ]; do sleep 0.01; done; sleep 0.1; touch late", 20), edit("flag", "")
    )
    assert printed.results[0]["isBackground"]
    assert (desk.work / "late").exists()


def test_the_repeat_before_a_plan_looks_like_a_delta(desk):
    printed = desk.play(say("Here:"), script.plan("# Plan"))
    assert said(printed.events) == [("Her", True, False), ("e:", True, False), ("Here:", True, False)]
    assert printed.kinds[5:7] == ["interaction_query"] * 2
    assert printed.results == [{"success": {}}]


def test_raw_text_timestamps_and_failure(desk):
    before = time.time_ns()
    printed = desk.play(script.timestamps(3, 50), script.raw("not json\n"), script.fail("It broke"))
    *lines, last = printed.stdout.splitlines()
    stamps = [int(text) for text, *_ in said(map(json.loads, lines))]
    assert before < stamps[0] < stamps[1] < stamps[2] < time.time_ns()
    assert last == "not json"
    assert printed.stderr == "It broke\n"
    assert printed.code == 1


def test_wait_for_holds_a_run_and_hang_ends_only_by_a_signal(desk, start):
    desk.agent.play([say("a"), script.wait_for(desk.work / "go"), edit("after", ""), script.hang()])
    process = start("assistant")
    assert stays(process)
    assert not (desk.work / "after").exists()
    (desk.work / "go").touch()
    assert any(b'"completed"' in line for line in process.stdout)
    assert stays(process)
    process.terminate()
    assert process.wait(30) == -signal.SIGTERM


def test_tools_off_the_list_are_not_offered(desk):
    steps = edit("a", ""), shell("touch b"), read("c"), script.plan("# Plan")
    printed = desk.play(
        *steps, flags=("-f", "--allowed-tools", "read_tool_call", "--allowed-tools=ls_tool_call")
    )
    assert printed.outcomes == ["error"]
    assert printed.text == "# Plan"
    assert list(desk.work.iterdir()) == []


def test_tool_names_are_the_real_ones(desk, captures):
    def parts(message):
        opening, _, names = message.strip().partition("one of: ")
        return opening, sorted(names.split(", "))

    real = (captures / "cli/stderr/allowed-tools-invalid.txt").read_text()
    assert parts(desk.run(*ADVISED, "--allowed-tools", "read_tool_call,bogus").stderr) == parts(real)


@pytest.mark.parametrize(
    ("version", "deleting"), [("2026.10.01-e373342", "success"), ("2026.11.19-abcdef0", "error")]
)
def test_plan_mode_is_no_fence(desk, version, deleting):
    desk.agent.configure(version=version)
    (desk.work / "old.py").touch()
    printed = desk.play(edit("a.py", ""), edit("a.md", ""), delete("old.py"), flags=("--mode", "plan"))
    assert printed.outcomes == ["error", "success", deleting]
    assert printed.results[0]["error"]["error"] == "Cannot edit non markdown files in plan mode"
    assert not (desk.work / "a.py").exists()


def test_permission_rules_allow_without_force_and_deny_in_spite_of_it(desk, home):
    for path, permissions in (
        (home / ".cursor/cli-config.json", {"allow": ["Shell(echo)"], "deny": ["Shell(touch)"]}),
        (desk.work / ".cursor/cli.json", {"deny": ["Write(**/*.lock)"]}),
    ):
        path.parent.mkdir()
        path.write_text(json.dumps({"permissions": permissions}))
    steps = shell("echo hi"), shell("true"), shell("touch a"), edit("a.lock", "")
    denied = ["permissionDenied", "writePermissionDenied"]
    assert desk.play(*steps, flags=()).outcomes == ["success", "rejected", *denied]
    assert desk.play(*steps).outcomes == ["success", "success", *denied]
    path.write_text('{"permissions": {},}')
    printed = desk.play(*steps)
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
def test_a_wrong_command_line_is_refused_before_any_event(desk, argv, complaint):
    desk.agent.configure(models=["auto", "gpt-5.2"])
    printed = desk.run(*argv)
    assert printed.code == 1
    assert printed.stdout == ""
    assert complaint in printed.stderr
    assert desk.agent.calls()[0].argv == list(argv)


def test_a_chat_resumes_only_from_its_own_folder_and_config(desk, home, tmp_path):
    desk.agent.play(recall())
    chat = desk.run(*ADVISED, prompt="one").chat
    digest = hashlib.md5(os.fsencode(desk.work)).hexdigest()
    assert (home / ".cursor/chats" / digest / chat / "store.db").exists()
    assert desk.run(*ADVISED, "--resume", chat, prompt="two").text == "one"
    assert desk.run(*ADVISED, "--continue", "--", "-three").text == "one | two"
    for elsewhere in ({"cwd": tmp_path}, {"CURSOR_CONFIG_DIR": tmp_path / "other"}):
        printed = desk.run(*ADVISED, "--resume", chat, **elsewhere)
        assert printed.chat == chat
        assert printed.text == ""
        assert printed.stderr == ""
    assert desk.agent.prompts() == ["one", "two", "-three", "Go", "Go"]


def test_a_new_session_id_is_usable_once(desk):
    assert desk.run(*ADVISED, "--new-session-id", CHAT).chat == CHAT
    assert "already in use" in desk.run(*ADVISED, "--new-session-id", CHAT).stderr


def test_the_model_becomes_the_default_of_that_config_folder(desk, home, tmp_path):
    settings = tmp_path / "cli-config.json"
    settings.write_text('{"approvalMode": "allowlist"}')
    desk.run(*ADVISED, "--model", "gpt-5.2", CURSOR_CONFIG_DIR=tmp_path)
    assert list(json.loads(settings.read_text())) == ["approvalMode", "model"]
    assert desk.run(*ADVISED, CURSOR_CONFIG_DIR=tmp_path).events[0]["model"] == "GPT-5.2"
    assert "\ngpt-5.2 - GPT-5.2 (current)\n" in desk.run("models", CURSOR_CONFIG_DIR=tmp_path).stdout
    assert not (home / ".cursor").exists()


def test_probes_answer_in_the_real_shapes(desk, captures):
    def real(name):
        return json.loads((captures / "cli/probes" / name).read_text())

    def answer(command):
        return json.loads(desk.run(command, "--format", "json").stdout)

    assert desk.run("--version").stdout == real("about.json")["cliVersion"] + "\n"
    assert shape(answer("about")) == shape(real("about.json"))
    assert shape(answer("status")) == shape(real("status-signed-in.json"))
    desk.agent.configure(signed_out=True)
    assert answer("status") == real("status-signed-out.json")
    assert desk.agent.prompts() == []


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
def test_sign_in_faults(desk, options, env, status, complaint):
    desk.agent.configure(**options)
    probe = desk.run("status", "--format", "json", **env)
    assert probe.code == 0
    assert json.loads(probe.stdout)["isAuthenticated"] == status
    for printed in (desk.run("models", **env), desk.run(*ADVISED, **env)):
        assert printed.code == bool(complaint)
        assert complaint in printed.stderr if complaint else printed.stdout


def test_a_fault_can_end_after_some_runs_and_uses_up_no_turn(desk, captures):
    desk.agent.configure(failure="transport", fault_runs=2)
    desk.agent.play(say("first"), say("second"))
    desk.run("--version")
    failed, again, *rest = (desk.run(*ADVISED) for _ in range(5))
    *real, _ = (captures / "cli/stream/retry-then-fail.merged.txt").read_text().splitlines()
    assert list(map(shape, failed.events)) == [shape(json.loads(line)) for line in real]
    assert again.code == 1
    assert again.stderr.startswith("RetriableError")
    assert [printed.text for printed in rest] == ["first", "second", "second"]


def test_the_trust_gate_can_hang(desk):
    desk.agent.configure(failure="untrusted_hang")
    with subprocess.Popen(
        [desk.agent.path, *ADVISED, "Go"], cwd=desk.work, stderr=subprocess.PIPE
    ) as process:
        complaint, stayed = process.stderr.readline(), stays(process)
        process.kill()
    assert b"Workspace Trust Required" in complaint
    assert stayed is True


def test_runs_at_the_same_time_each_get_their_own_turn(desk):
    desk.agent.play(*(say(str(number)) for number in range(6)))
    with ThreadPoolExecutor(6) as pool:
        texts = pool.map(lambda _: desk.run(*ADVISED).text, range(6))
    assert sorted(texts) == list("012345")


@pytest.mark.parametrize("where", ["group", "session"])
def test_a_run_can_outlive_its_result_ignore_term_and_leave_a_child(desk, start, where):
    desk.agent.configure(never_exit=True, ignore_term=True, leave_child=where)
    process = start("result")
    process.terminate()
    assert stays(process)
    process.kill()
    [child] = desk.agent.children()
    assert desk.agent.calls()[0].pid == process.pid
    assert os.getpgid(child) == (process.pid if where == "group" else child)
    assert psutil.Process(child).status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(("line", "opening"), [(True, '{"type":"result"'), (2, '{"type":"user"')])
def test_a_run_can_die_in_the_middle_of_a_line(desk, line, opening):
    desk.agent.configure(die_mid_line=line, mirror_stderr=True)
    printed = desk.run(*ADVISED)
    whole, _, cut = printed.stdout.rpartition("\n")
    assert printed.code == -signal.SIGKILL
    assert printed.stderr == whole + "\n"
    assert cut.startswith(opening)


def test_calls_are_recorded_without_their_secrets(desk, tmp_path, home):
    env = {
        "CURSOR_API_KEY": "key_Zq81Lm0x7",
        "A_TOKEN": "s3v3n",
        "HTTPS_PROXY": "http://me:Pw9x81Lq0@127.0.0.1:1",
    }
    printed = desk.run(
        *ADVISED, "--auth-token", "tok_Hh27", prompt="Use key_Zq81Lm0x7\n", PLAIN="seen", **env
    )
    [call] = desk.agent.calls()
    assert said([printed.events[1] | {"type": "assistant"}])[0][0] == "Use key_Zq81Lm0x7\n"
    assert call.cwd == str(desk.work)
    assert call.env["PLAIN"] == "seen"
    assert call.stdin == f"Use {call.env['CURSOR_API_KEY']}\n"
    assert call.had("CURSOR_API_KEY", "key_Zq81Lm0x7")
    assert not call.had("CURSOR_API_KEY", "another")
    disk = b"".join(
        path.read_bytes() for top in (tmp_path, home) for path in top.rglob("*") if path.is_file()
    )
    assert [secret for secret in (b"Zq81Lm0x7", b"s3v3n", b"Pw9x81Lq0", b"tok_Hh27") if secret in disk] == []


def test_a_wrong_option_is_refused_and_every_option_is_documented(desk):
    with pytest.raises(TypeError, match="signed_out"):
        desk.agent.configure(signedout=True)
    with pytest.raises(ValueError, match="usage_limit"):
        desk.agent.configure(failure="quota")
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
def test_a_replay_is_the_recording_moved_to_this_folder(desk, captures, name, files):
    path = captures / f"cli/stream/{name}.jsonl"
    printed = desk.play(replay(path))
    real = path.read_text()
    init = json.loads(real.partition("\n")[0])
    moved = real.replace(init["cwd"], str(desk.work))
    moved = moved.replace(f'"session_id":"{init["session_id"]}"', f'"session_id":"{printed.chat}"')
    assert printed.events == list(map(json.loads, moved.splitlines()))
    made = (file for file in desk.work.rglob("*") if file.is_file())
    assert {str(file.relative_to(desk.work)): file.read_text().count("\n") for file in made} == files
    desk.agent.play(recall())
    assert desk.run(*ADVISED, "--resume", printed.chat).text == "Go"


def test_an_excerpt_is_made_a_whole_run_and_a_merged_recording_is_parted(desk, captures):
    printed = desk.play(replay(captures / "cli/stream/excerpt-glob-grep-bigread.jsonl"))
    assert printed.kinds == ["system", "user", *["tool_call"] * 6, "result"]
    assert printed.results[2]["success"]["path"] == f"{desk.work}/cursor-stream-protocol.md"
    printed = desk.play(replay(captures / "cli/stream/retry-then-fail.merged.txt"))
    assert printed.code == 1
    assert len(printed.events) == 11
    assert printed.stderr == "RetriableError: [invalid_argument] unknown option '--system-prompt'\n"


def test_a_replay_writes_nothing_outside_its_folder(desk, tmp_path):
    outside, recording = tmp_path / "outside", tmp_path / "recording"
    body = {"result": {"success": {"path": str(outside), "afterFullFileContent": "x"}}}
    events = (
        {"type": "system", "subtype": "init", "cwd": "/workspace"},
        {"type": "tool_call", "subtype": "completed", "tool_call": {"editToolCall": body}},
    )
    recording.write_text("\n".join(map(json.dumps, events)))
    assert desk.play(replay(recording)).outcomes == ["success"]
    assert not outside.exists()


def test_a_verbatim_replay_only_copies(desk, captures):
    path = captures / "cli/stream/read-edit.jsonl"
    desk.agent.configure(verbatim=True)
    assert desk.play(replay(path)).stdout == path.read_text()
    assert list(desk.work.iterdir()) == []
