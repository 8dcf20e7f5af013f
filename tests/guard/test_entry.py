"""From a payload or a tool call to the entry that rules see."""

import json

import pytest

from outrider.guard.cursor.payloads import EVENTS, from_hook
from outrider.guard.entry.tool_calls import from_call
from outrider.guard.policy import policy_for
from outrider.host.paths import Home

PROJECT = "/home/dev/project"


def hook(event, **fields):
    payload = {"hook_event_name": event, "workspace_roots": [PROJECT], **fields}
    return from_hook(json.dumps(payload).encode(), user_home="/home/dev")


def rule(entry):
    return policy_for(Home.find(), entry).decide(entry).rule


def test_every_recorded_payload_is_understood_and_allowed(captures):
    events = set()
    for folder in ("captured", "schema", "other-agents"):
        for path in (captures / "hooks" / folder).iterdir():
            entry = from_hook(path.read_bytes(), user_home="/home/dev")
            assert rule(entry) == "", path.name
            assert bool(entry.commands) == (entry.tool == "Shell"), path.name
            events.add(entry.event)
    assert events == set(EVENTS)
    assert len(EVENTS) == 21


def test_one_command_is_the_same_from_every_source():
    command = "cd sub && cat a > b; rm c"
    entries = [
        hook("preToolUse", tool_name="Shell", tool_input={"command": command, "cwd": ""}),
        hook("beforeShellExecution", command=command, cwd=""),
        from_call("execute", {"command": command}, PROJECT, PROJECT),
        from_call(
            "shellToolCall", {"command": ["bash", "-c", command], "workingDirectory": PROJECT}, "", PROJECT
        ),
    ]
    for entry in entries:
        assert entry.tool == "Shell"
        assert entry.cwd == PROJECT
        assert entry.workspace == PROJECT
        assert [entry.reads, entry.writes, entry.deletes] == [[f"{PROJECT}/sub/{name}"] for name in "abc"]


def test_an_mcp_servers_launch_line_is_no_shell_call():
    entry = hook(
        "beforeMCPExecution", tool_name="add", tool_input="{}", mcp_server_name="notes", command="rm -rf /"
    )
    assert entry.tool == "MCP"
    assert entry.mcp_server == "notes"
    assert entry.mcp_tool == "add"
    assert entry.commands == []


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("Read", {"file_path": ".ENV"}, "secret-files"),
        ("read", {"locations": [{"path": "~/.ssh/id_rsa"}]}, "secret-files"),
        ("Grep", {"pattern": "KEY", "glob": "**/{.env,a}"}, "secret-files"),
        ("Grep", {"pattern": "", "glob": "**/.env", "output_mode": "files_with_matches"}, ""),
        ("Grep", {"pattern": "", "file_path": ".env", "output_mode": "count"}, ""),
        ("Grep", {"pattern": "", "file_path": ".env", "output_mode": "content"}, "secret-files"),
        ("Grep", {"pattern": "", "glob": "**/.env"}, "secret-files"),
        ("grep", {"path": ".env", "outputMode": "content"}, "secret-files"),
        ("Write", {"file_path": ".cursor/settings.json"}, "runs-later"),
        ("Write", {"file_path": ".cursor/sandbox.json"}, "guard-files"),
        ("Fetch", {"url": "file:///etc/shadow"}, "secret-files"),
        ("MCP:read_file", {"path": ".env"}, "secret-files"),
        ("MCP:execute_sql", {"query": "drop table users"}, "databases"),
        ("MCP:search", {"query": "drop table users"}, ""),
        ("StrReplace", {"path": ".cursor/hooks.json"}, "guard-files"),
        ("ApplyPatch", {"patch": "*** Begin Patch\r\n*** Delete File: ../a\r\n"}, "delete-outside"),
        ("FetchMcpResource", {"uri": "a://b", "download_path": "~/.profile"}, "write-outside"),
        ("Delete", {"file_path": "old.py"}, ""),
        ("Write", {"file_path": "~/.cursor/plans/a.plan.md"}, ""),
        ("Write", {"file_path": "a\0\ud83d"}, ""),
        ("ToolOfTomorrow", {"x": 1}, ""),
    ],
)
def test_tools_other_than_the_shell(tool, arguments, expected):
    assert rule(hook("preToolUse", tool_name=tool, tool_input=arguments)) == expected


@pytest.mark.parametrize("event", ["beforeReadFile", "beforeTabFileRead"])
def test_the_read_gates(event):
    assert rule(hook(event, file_path=f"{PROJECT}/.env", content="A=1")) == "secret-files"
    assert rule(hook(event, file_path=f"{PROJECT}/.env.example", content="A=")) == ""


@pytest.mark.parametrize(
    ("roots", "path", "expected"),
    [
        ([PROJECT, "/srv/second"], "/srv/second/a", ""),
        (["/c:/Users/dev/project"], "C:\\Users\\dev\\project\\a", ""),
        (["/c:/Users/dev/project"], "C:/Users/dev/a", "write-outside"),
        ([], "/home/dev/project/.github/ci.yml", ""),
        ([], "/home/dev/.bashrc", "write-outside"),
        ([], "/etc/hosts", "write-outside"),
    ],
)
def test_workspace_roots(roots, path, expected):
    assert (
        rule(hook("preToolUse", tool_name="Write", tool_input={"file_path": path}, workspace_roots=roots))
        == expected
    )


@pytest.mark.parametrize(
    ("event", "data", "cause"),
    [
        ("preToolUse", b" \r\n", "empty"),
        ("preToolUse", b'{"tool_name": "Sh', "not JSON"),
        ("preToolUse", b"[]", "not a JSON object"),
        ("preToolUse", b"[" * 100_000, "nested too deeply"),
        ("preToolUse", b"{}", "names no tool"),
        ("preToolUse", b'{"tool_name": "Write", "tool_input": 7}', "not an object"),
        ("beforeShellExecution", b'{"command": 7}', "no command"),
        ("beforeReadFile", b"{}", "names no file"),
        ("", b"{}", "names no event"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_is_refused_with_the_reason(event, data, cause):
    entry = from_hook(data, event)
    verdict = policy_for(Home.find(), entry).decide(entry)
    assert verdict.action == "block"
    assert verdict.rule == "bad-input"
    assert cause in verdict.reason


@pytest.mark.parametrize(
    "command",
    [
        "$(" * 50 + "a" + ")" * 50,
        "sudo " * 50 + "a",
        "echo " + "{a,b}" * 40,
        "a=x;" + "a=$a$a;" * 60,
        "for a in 1 2 3 4 5; do " * 12 + "x;" + "done;" * 12,
        "a" * (4 * 2**20 + 1),
        "rm " + "a/" * 3000,
    ],
    ids=lambda value: value[:16],
)
def test_a_command_past_a_limit_is_refused(command):
    entry = hook("beforeShellExecution", command=command)
    assert rule(entry) == "bad-input"
    assert " than " in entry.flaw


def test_a_large_command_below_the_limits_is_read_to_its_end():
    body = "it's $5 and (more)\n" * 100_000
    assert (
        rule(hook("beforeShellExecution", command=f"cat > a <<'E'\n{body}E\ngit clean -f")) == "git-discard"
    )


def test_a_searchs_folders_times_its_globs_count_as_paths_even_if_they_repeat():
    def flaw(folders):
        arguments = {"pattern": "x", "paths": ["src"] * folders, "glob": "{" + "a," * 999 + "a}"}
        return from_call("Grep", arguments, "", "/home/dev/project").flaw

    assert flaw(50) == ""
    assert "more than 50,000 paths" in flaw(51)
