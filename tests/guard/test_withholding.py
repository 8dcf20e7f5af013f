"""What is written to a file that holds secrets, or that git ignores, is stored nowhere. The path is."""

import json
import os
import random
import shlex
import signal

import pytest

from outrider.guard.entry.tool_calls import from_call
from outrider.guard.secrets.withholding import withholding
from outrider.testing.script import delete, edit, read, shell, wait_for
from tests.guard.hook_driver import HOLD, answer_of, the_hold
from tests.runtime_fixtures import RIGS
from tests.support import cli, cli_json, files, found_under, git, of_kind, until

SECRET = "plumCrumble42"  # In no form that redaction knows.
WRITES = [
    f"echo DB={SECRET} > .env",
    f"echo {SECRET} >> config/.env.local",
    f"printf 'DB=%s\\n' '{SECRET}' | tee -a .env",
    f"cat > .env <<'END'\nA=1\nDB={SECRET}\nEND\nnpm test",
    f"cat <<END > secrets.yaml\npassword: {SECRET}\nEND\npsql {SECRET}",
    f"cat > server.key <<< {SECRET}",
    f"sed -i 's/^DB=.*/DB={SECRET}/' .env",
    f'VALUE={SECRET}; echo "DB=$VALUE" > .env; login $VALUE',
    f"echo {SECRET} > draft && mv draft .env",
    f"bash -c 'echo {SECRET} > .env'",
    f"python -c \"open('.env', 'w').write('{SECRET}')\"",
    f"jq -n --arg key {SECRET} '{{key: $key}}' > credentials.json",
    f"kubectl create secret generic db --from-literal=key={SECRET} -o yaml > secrets.yaml",
    f"ssh web 'echo DB={SECRET} >> /srv/app/.env'",
    f"git apply <<'END'\n--- a/.env\n+++ b/.env\n@@ -0,0 +1 @@\n+{SECRET}\nEND",
    f"python - <<'END'\nname = '.env'\nopen(name, 'a').write('{SECRET}')\nEND",
    f"node -e \"fs.appendFileSync('.env', '{SECRET}')\"",
    f"./make-settings --key {SECRET} > .env",
    f"echo {SECRET} | dd of=.env",
    f"echo {SECRET} | sponge .env",
    f"install -m 600 /dev/stdin .env <<< {SECRET}",
    f"yq -i '.db = \"{SECRET}\"' secrets.yaml",
    f"npx dotenv set DB {SECRET}",
    f"aws configure set region {SECRET}",
    f"htpasswd -b .htpasswd admin {SECRET}",
    f"echo {SECRET} > .env; echo 'never closed",
]


def private(command):
    entry = from_call("Shell", {"command": command}, workspace="/home/dev/project")
    return withholding(entry, lambda path: path.endswith(".env"))


def stored_events():
    return list(map(json.loads, cli("events", "T", "--all", "--json").stdout.splitlines()))


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("echo A=b > .env && git push origin main", "echo [withheld] > .env && git push origin main"),
        ("cat > ./.env <<'END'\nA=b\nC=d\nEND\nnpm test", "cat > ./.env <<'END'\n[withheld]\nEND\nnpm test"),
        ("cp .env.example .env && make -j 4", "cp .env.example .env && make -j 4"),
        ("vercel env pull > .env 2>/dev/null", "vercel env pull > .env 2>/dev/null"),
    ],
)
def test_the_rest_of_a_command_is_kept(command, kept):
    assert private(command).command(command) == kept


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("MCP:push_files", {"files": [{"path": "app/.env", "content": SECRET}]}),
        ("MCP:create_text_file", {"relative_path": "app/.env", "content": SECRET}),
        ("MCP:execute", {"command": f"echo DB={SECRET} >> app/.env"}),
        ("Write", {"file_path": "app/.env", "content": SECRET}),
    ],
)
def test_neither_a_tools_input_nor_the_models_remark_is_recorded(driver, tool, arguments):
    driver.fire("preToolUse", tool_name=tool, tool_input=arguments, agent_message=f"I will set {SECRET}.")
    exported = cli("guard", "export").stdout
    assert tool in exported
    assert SECRET not in exported


@pytest.mark.parametrize("command", ["git diff", "git diff --color | cat", "git commit -qam more; git show"])
def test_a_secret_files_part_of_a_printed_diff_is_withheld(agent, repo, home, command):
    (repo / ".env").write_text("A=1\n")
    git(repo, "add", "-f", ".env")
    git(repo, "commit", "-qm", "Add settings")
    agent.play([edit(".env", f"A=1\n\nDB={SECRET}\n"), edit("calc.py", "plainCode\n"), shell(command)])
    cli("run", "Go", "--title", "T")
    assert "plainCode" in of_kind(stored_events(), "tool_result")[-1]["output"]
    assert SECRET not in json.dumps(stored_events())
    assert SECRET not in cli("guard", "export").stdout


def test_a_diff_that_a_hook_reports_is_withheld_too(driver):
    diff = f"diff --git a/.env b/.env\n--- a/.env\n+++ b/.env\n@@ -0,0 +1 @@\n+DB={SECRET}\nDone.\n"
    output = json.dumps({"output": diff, "exitCode": 0})
    driver.fire("postToolUse", tool_name="Shell", tool_input={"command": "git diff"}, tool_output=output)
    exported = cli("guard", "export").stdout
    assert "Done." in exported
    assert SECRET not in exported


def test_a_command_that_writes_another_file_is_left_alone():
    assert private("echo A=b > notes.txt") is None


def test_no_word_of_any_text_is_kept():
    chance = random.Random(17)
    for _ in range(300):
        words = [f"w{chance.randrange(10**6):06}" for _ in range(3)]
        text = "".join(word + chance.choice(" =\n'\"$;|(/\\#`<") for word in words)
        form = chance.choice(["echo {} > .env", "printf %s {} | tee .env", "X={}; echo $X >> .env"])
        command = form.format(shlex.quote(text))
        kept = private(command).command(command) + str(private(command).entry().fields())
        assert [word for word in words if word in kept] == [], command


@pytest.mark.parametrize("daemon", ["up", "down"])
def test_the_record_has_the_path_and_not_the_content(driver, daemon):
    if daemon == "up":
        cli("daemon", "start")
    path = str(driver.repo / ".env")
    write = {"tool_name": "Write", "tool_input": {"file_path": path, "content": SECRET}, "tool_use_id": "1"}
    edits = [{"old_string": f"old{SECRET}", "new_string": SECRET}]
    patch = f"*** Begin Patch\n*** Add File: .env\n+DB={SECRET}\n*** End Patch"
    to_mcp = json.dumps({"path": path, "content": SECRET})
    driver.fire("preToolUse", **write)
    driver.fire("afterFileEdit", file_path=path, edits=edits)
    driver.fire("afterTabFileEdit", file_path=path, edits=edits)
    driver.fire("postToolUse", **write, tool_output=json.dumps({"wrote": SECRET}))
    driver.fire("postToolUseFailure", **write, error_message=f"Could not find {SECRET}")
    driver.fire("preToolUse", tool_name="ApplyPatch", tool_input={"patch": patch})
    driver.fire("beforeMCPExecution", tool_name="write_file", tool_input=to_mcp, mcp_server_name="files")
    driver.fire("preToolUse", tool_name="MCP:save", tool_input={"path": path, "text": SECRET})
    driver.fire("preToolUse", tool_name="ToolOfTomorrow", tool_input={"path": path, "lines": [SECRET]})
    driver.fire("afterShellExecution", command="openssl rand -hex 8 | tee .env", output=SECRET)
    driver.fire("afterShellExecution", command=f"set -x; {WRITES[0]}", output=f"+ echo DB={SECRET}\n")
    for command in WRITES if daemon == "up" else WRITES[:2]:
        driver.fire("afterShellExecution", command=command, output="")
    driver.shell(WRITES[0])
    assert "Write" in cli("guard", "log").stdout
    assert cli_json("search", ".env")
    assert found_under(driver.state.state, SECRET) == []


def test_a_refusal_and_a_hold_do_not_repeat_it(driver):
    driver.policy(HOLD.format("person").replace('commands = ["deploy"]', 'writes = [".env"]'))
    refusal = driver.shell(f"{WRITES[0]}; git reset --hard; rm -rf ~")
    assert SECRET not in str(refusal)
    call = {"tool_name": "Write", "tool_input": {"file_path": ".env", "content": SECRET}}
    waiting = driver.start("preToolUse", driver.payload("preToolUse", **call))
    hold = the_hold()
    cli("guard", "deny", hold["id"])
    answer_of(waiting)
    assert ".env" in hold["title"]
    assert found_under(driver.state.state, SECRET) == []


@pytest.mark.parametrize("runtime", RIGS)
def test_no_runtime_stores_it(request, home, repo, tmp_path, runtime):
    rig = RIGS[runtime](request)
    gate = tmp_path / "gate"
    (repo / ".git/info/exclude").write_text(".env*\n")
    steps = [edit(".env", f"DB={SECRET}\n"), edit(".env", f"DB={SECRET}\nA=1\n"), read(".env")]
    steps += [shell(f"echo DB={SECRET} | tee .env.local"), delete(".env.local")]
    rig.play([*steps, edit("done", "plain text\n"), wait_for(gate)])
    cli("run", "Go", "--title", "T", "--runtime", runtime, "--detach")
    until(lambda: "+plain text" in str(stored_events()))

    def holders():
        # Snapshots keep what `undo` needs.
        return [path for path in found_under(home / "outrider", SECRET) if "contents" not in path.parts]

    until(lambda: holders() == [])
    gate.touch()
    result = cli_json("wait", "T")
    first = of_kind(stored_events(), "file_diff")[0]
    assert first["path"] == ".env"
    assert first["added"] == 1
    assert first["diff"] == ""
    assert (rig.workspace / ".env").read_text() == f"DB={SECRET}\nA=1\n"
    assert runtime != "cloud" or (".env", "A", None, None) in files(result)
    assert SECRET not in cli("diff", "T").stdout
    assert holders() == []


def test_ignored_files_stay_out_of_events_even_once_they_are_not_ignored(agent, repo):
    (repo / ".gitignore").write_text("local.py\n*.conf\nlib/\nnode_modules/\n")
    for name in ("local.py", "lib/old.py", "etc/a.conf"):
        (repo / name).parent.mkdir(exist_ok=True)
        (repo / name).write_text(f"old{SECRET}\n")
    steps = [read("local.py"), edit("new.conf", SECRET), shell(f"cd etc; echo {SECRET} >> a.conf")]
    steps += [shell("cat a.conf"), edit("node_modules/a.js", "shown1"), edit("etc/notes", "shown2")]
    agent.play([*steps, edit(".gitignore", ""), edit("local.py", SECRET), edit("lib/old.py", SECRET)])
    cli("run", "Go", "--title", "T")
    events = stored_events()
    assert SECRET not in str(events)
    with_diffs = [event["path"] for event in of_kind(events, "file_diff") if event["diff"]]
    assert with_diffs == ["node_modules/a.js", "etc/notes", ".gitignore"]


def test_debugs_raw_frames_leave_it_out(agent, repo):
    agent.play([edit(".env", SECRET)])
    printed = cli("run", "Go", "--debug")
    assert "[withheld" in printed.stderr
    assert SECRET not in printed.stdout + printed.stderr


def test_undo_still_knows_the_agents_edit(agent, repo):
    (repo / "secrets.yaml").write_text("a: 1\n")
    agent.play([edit("secrets.yaml", f"a: {SECRET}\n")])
    cli("run", "Go", "--title", "T")
    cli("undo", "T")
    assert (repo / "secrets.yaml").read_text() == "a: 1\n"


@pytest.mark.usefixtures("no_sandbox")
def test_a_restart_between_a_call_and_its_result_lets_nothing_out(agent, repo, tmp_path):
    gate = tmp_path / "gate"
    agent.play([shell(f"until test -e {gate}; do sleep 0.02; done; echo {SECRET} | tee .env")])
    cli("run", "Go", "--title", "T", "--detach")
    until(lambda: of_kind(stored_events(), "decision") or of_kind(stored_events(), "tool_use"))
    os.kill(cli_json("daemon", "status")["pid"], signal.SIGKILL)
    gate.touch()
    cli("wait", "T")
    assert of_kind(stored_events(), "tool_result")[0]["output"] == "[withheld]"


def test_an_observed_command_is_judged_whole(request):
    RIGS["cloud"](request).play([shell("false && psql -c 'DROP TABLE users' > .env")])
    cli("run", "Go", "--title", "T", "--runtime", "cloud")
    assert [event["rule"] for event in of_kind(stored_events(), "decision")] == ["databases"]
