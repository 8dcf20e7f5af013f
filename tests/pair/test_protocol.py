"""The same files, output and exit codes as cursor-pair, whose part a stand-in plays."""

import json
import re
import subprocess
import sys

import pytest

TS = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"
TEXT = 'héllo \u2028 \x85 \x1b[2J 🙂 "q" \\'


@pytest.mark.parametrize(
    ("terminal", "editor"), [("ours", "original"), ("original", "ours"), ("ours", "ours")]
)
def test_either_side_can_be_the_original(tools, terminal, editor):
    terminal = tools[terminal]
    editor = tools[editor]
    assert terminal.bare("new") == "./.cursor-pair/1\n"
    sent = editor.say(TEXT, "cursor")
    assert terminal.hear("external") == [sent]
    assert sent["text"] == TEXT
    terminal.edit("a.txt", ("line 2.", "line two."))
    (terminal.folder / terminal("draft", "src/new.txt").strip()).write_text("new\n")
    patch = terminal.send_diff()
    assert not (terminal.channel / "draft").exists()
    assert [message["patch"] for message in editor.hear()] == [patch]
    editor.apply(patch)
    assert list(editor.answer(1)) == ["seq", "ts", "from", "type", "ref"]
    assert [(m["seq"], m["ref"]) for m in terminal.hear("external")] == [(2, 1)]
    for tool, role in ((terminal, "external"), (editor, "cursor")):
        changed = re.findall(r"^diff --git a/(\S+)", tool("changes", "--as", role), re.M)
        assert changed == ["a.txt", "src/new.txt"]
    for tool, role in ((editor, "external"), (terminal, "cursor")):
        assert tool("changes", "--as", role).endswith("# no changes\n")
        assert (
            tool("listen", "--as", role, "--timeout", "0", code=2) == "# timeout after 0s, no new messages\n"
        )
    counts = {"external": {"total": 2, "unread": 0}, "cursor": {"total": 1, "unread": 0}}
    assert json.loads(terminal("status"))["perRole"] == json.loads(editor("status"))["perRole"] == counts


def test_the_tools_can_take_turns_in_one_role(pair, original):
    turns = (pair, original, pair, original)
    for number, (sender, listener) in enumerate(zip(turns, (pair, original, original, pair), strict=True), 1):
        assert sender.say(TEXT)["seq"] == number
        assert [message["seq"] for message in listener.hear()] == [number]
    assert (pair.channel / "to-cursor.seq").read_text() == "4"
    assert (pair.channel / "cursor.offset").read_text() == str(
        (pair.channel / "to-cursor.jsonl").stat().st_size
    )


def test_new_makes_the_same_files(pair, original):
    original.sh("sed -i.bak /cursor-pair/d .git/info/exclude")
    assert original.bare("new") == "./.cursor-pair/2\n"
    for theirs in (pair.folder / ".cursor-pair/2").iterdir():
        if theirs.suffix != ".index":
            expected = re.sub(TS, "", theirs.read_text()).replace('"2"', '"1"')
            assert re.sub(TS, "", (pair.channel / theirs.name).read_text()) == expected
    assert pair.bare("new", "review") == "./.cursor-pair/review\n"
    assert "/pair ./.cursor-pair/review" in pair.stderr
    pair.bare("new", "review", code=1)
    assert pair.sh("grep -c cursor-pair .git/info/exclude") == "1\n"


def test_the_patch_is_the_same(pair, original):
    pair.sh("printf 'x\\ny' >n.txt; chmod 755 n.txt")
    patches = []
    for tool in (pair, original):
        tool.edit("n.txt", ("y", "z"))
        tool.edit("src/b.txt", ("two", "2"))
        tool.edit("src/c.txt", ("", "new\n"))
        assert (tool.channel / "draft/n.txt").stat().st_mode & 0o777 == 0o755
        tool.sh("chmod +x .cursor-pair/1/draft/src/b.txt")
        patches.append(tool.send_diff())
    assert patches[0] == patches[1]


def test_a_message_is_one_compact_line(pair):
    line = pair("send", "--as=cursor", "--type=error", "--ref=1.5", "--text=é", "--patch-file=-")
    expected = '{"seq":1,"ts":"","from":"cursor","type":"error","text":"é","patch":"","ref":1.5}\n'
    assert re.sub(TS, "", line) == expected
    assert (pair.channel / "to-external.jsonl").read_text() == line


def test_odd_messages_pass_unchanged(pair):
    odd = [
        {"seq": 7, "type": "ping", "extra": [1]},
        {"type": "ack"},
        {"type": "diff", "patch": 3, "ref": "x"},
    ]
    lines = "".join(json.dumps(message) + "\r\n\n" for message in odd)
    (pair.channel / "to-cursor.jsonl").write_text(lines + '{"seq":8,"unfin')
    assert pair.hear() == odd
    pair("listen", "--as", "cursor", "--timeout", "0", code=2)


def test_heartbeats_and_the_timeout(pair):
    lines = pair("listen", "--as", "cursor", "--timeout", "0.9", "--heartbeat", "0.3", code=2).splitlines()
    assert set(lines[:-1]) <= {"# waiting 0.3s", "# waiting 0.6s"}
    assert len(lines) > 1
    assert lines[-1] == "# timeout after 0.9s, no new messages"


@pytest.mark.parametrize(
    "words",
    [
        "--version",
        "frob",
        "send",
        "send CH",
        "send CH --as nobody",
        "send CH --as cursor --type diff",
        "send CH --as cursor --tex x",
        "send CH --as cursor --patch-file absent",
        "send nowhere --as cursor",
        "listen CH --as cursor --timeout -1",
        "listen CH --as cursor --timeout nan",
        "send-diff CH",
        "restore CH",
        "draft CH --rename a.txt",
        "init emacs",
    ],
)
def test_every_failure_exits_with_1(pair, words):
    assert pair.bare(*words.replace("CH", ".cursor-pair/1").split(), code=1) == ""
    assert pair.stderr.startswith("error: ")


def test_help(tools):
    ours = tools["ours"]
    assert ours.bare("help") == ours.bare("--help") == ours.bare("-h") == ours.bare(code=1)
    assert "--text-file" in ours.bare("send", "--help")


def test_paths_start_at_the_project_wherever_we_are(pair):
    project = pair.folder
    pair.folder = project / "src"
    copies = pair.bare("draft", "../.cursor-pair/1", "a.txt", str(project / "src/b.txt"))
    assert copies == "../.cursor-pair/1/draft/a.txt\n../.cursor-pair/1/draft/src/b.txt\n"
    assert "send-diff" in pair.stderr
    pair.bare("send-diff", "../.cursor-pair/1", code=1)
    assert (project / ".cursor-pair/1/draft/a.txt").exists()


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_patch_file_may_be_saved_in_any_style(pair, ending):
    patch = "--- a/src/b.txt \n+++ b/src/b.txt \n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n"
    (pair.folder / "patch").write_bytes(patch.replace("\n", ending).encode("utf-8-sig"))
    assert (
        json.loads(pair("send", "--as", "external", "--type", "diff", "--patch-file", "patch"))["patch"]
        == patch
    )
    pair.replace("src/b.txt", "two", "2")
    assert "text" not in pair.answer(1)


def test_keep_and_a_missing_baseline(pair):
    pair.sh("git mv a.txt z.txt")
    assert "rename to z.txt" in pair.changes("--keep")
    assert "rename to z.txt" in pair.changes()
    pair.sh("rm .cursor-pair/1/external.baseline; >n")
    assert pair.changes("--keep") == "# no changes\n"
    pair.sh(">m")
    assert re.findall("diff --git a/(.)", pair.changes()) == ["m"]


def test_outside_git_only_changes_fails(tools, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    pair = tools["ours"]
    pair.sh("rm -rf .git")
    pair.bare("new")
    assert not list(pair.channel.glob("*.baseline"))
    assert "git init" in pair.refuses("changes", "--as", "external")
    pair.edit("a.txt", ("line 2.", "two"))
    pair.replace("a.txt", "line 30.", "thirty")
    assert "+two" in pair.send_diff()


def test_the_commands_import_nothing_heavy():
    modules = ("pair.messages", "pair.edits", "pair.channels")
    names = [f"frontends.cli.{name}" for name in modules] + [
        "pair.drafts",
        "pair.baselines",
        "pair.listening",
    ]
    code = f"import sys; old = set(sys.modules); import outrider.{', outrider.'.join(names)}"
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; print(*set(sys.modules) - old)"])
    assert not {b"typing", b"asyncio", b"msgspec"} & set(loaded.split())


def test_send_diff_prints_the_originals_fields_without_the_hunks(pair, original):
    printed = []
    for tool in (pair, original):
        tool.edit("a.txt", ("line 2.", "two"))
        printed.append(json.loads(tool("send-diff")))
    ours, theirs = printed
    assert list(ours) == list(theirs)
    assert ours["patch"] == "diff --git a/a.txt b/a.txt\n"
    assert [message["patch"] for message in original.hear()] == [theirs["patch"]] * 2


def test_the_greeting_is_not_passed_off_as_the_users_words(pair, original):
    original.say("Cursor connected", "cursor")
    assert "not the user's words" in pair("listen", "--as", "external")
    original.say("Add a test", "cursor")
    assert "#" not in pair("listen", "--as", "external")
