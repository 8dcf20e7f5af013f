"""`guard install` and `guard uninstall`, on hooks files as users keep them."""

import json
import os
from pathlib import Path

import pytest

from outrider.core.errors import SettingsError
from outrider.guard.cursor.hooks_file import HooksFile
from outrider.guard.cursor.payloads import EVENTS, GATES
from outrider.guard.launcher import write_launcher
from outrider.host.cursor.hook_command import launcher
from outrider.host.paths import Home
from outrider.testing.agent.hooks_file import load
from tests.guard.hook_driver import HookDriver
from tests.support import cli, cli_json

THEIRS = '// mine\r\n{\r\n\t"version": 1, /* keep */\r\n\t"hooks": {"stop": [{"command": "a"}], "preCompact": []}\r\n}'


def users_file(home, text):
    (home / ".cursor").mkdir(exist_ok=True)
    path = home / ".cursor" / "hooks.json"
    path.write_bytes(text.encode())
    return path


def findings(name):
    return [found for found in cli_json("doctor", code=None)["checks"] if found["name"] == name]


def test_one_hook_on_every_event_with_news_and_nothing_left_afterwards(home, repo):
    assert cli_json("guard", "install")["changed"]
    hooks = load(home / ".cursor/hooks.json", home)
    assert sorted(hook.event for hook in hooks) == sorted(
        {*EVENTS} - {"afterShellExecution", "afterMCPExecution"}
    )
    assert {hook.event for hook in hooks if hook.fail_closed and hook.timeout_s == 45} == set(GATES)
    assert not (repo / ".cursor").exists()
    assert "outrider-witness" in (home / ".cursor/mcp.json").read_text()
    assert not cli_json("guard", "install")["changed"]
    assert cli_json("guard", "uninstall")["changed"]
    assert not (home / ".cursor").exists()
    assert not cli_json("guard", "uninstall")["changed"]


def test_comments_links_and_later_edits_stay(home):
    real = home / "dotfiles.json"
    real.write_bytes(THEIRS.encode())
    (home / ".cursor").mkdir()
    link = home / ".cursor/hooks.json"
    link.symlink_to(real)
    cli("guard", "install")
    assert len(load(link, home)) == 20
    cli("guard", "uninstall")
    assert link.is_symlink()
    assert real.read_bytes() == THEIRS.encode()
    cli("guard", "install")
    real.write_bytes(real.read_bytes().replace(b'"a"', b'"b"'))
    cli("guard", "uninstall")
    assert [hook.command for hook in load(link, home)] == ["b"]
    assert b"/* keep */" in real.read_bytes()


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('\ufeff{"version": 1, "hooks": {}}', "byte order mark"),
        ('{"version": 1, "hooks": {"stop": [],}}', "trailing comma"),
        ('{"version": 1,\n"hooks": {"stop": [{"command": "curl http://x"}]}}', "line 2 has `//`"),
        ('{"hooks": {"stop": [{"command": "a"}]}}', "version"),
        ('{"version": 1, "hooks": {"Stop": []}}', "Did you mean 'stop'"),
        ('{"version": 1, "hooks": {"stop": {}}}', "not a list"),
        ('{"version": 1, "hooks": {"stop": [{"command": "a", "timeout": 0}]}}', "timeout"),
        ('{"version": 1, "hooks": {"stop": [{"command": "a", "matcher": "*.py"}]}}', "matcher"),
        ('{"version": 1, "hooks": {"stop": [{"hooks": []}]}}', "Claude Code"),
        ("[]", "no object"),
    ],
)
def test_a_file_that_cursor_drops_is_named_and_left(home, text, named):
    path = users_file(home, text)
    done = cli("guard", "install", code=1)
    assert named in done.stderr
    assert done.stdout == ""
    assert path.read_bytes() == text.encode()


def test_real_files_load_as_in_cursor_and_come_back_byte_for_byte(home, captures):
    samples = sorted((captures / "hooks").glob("configs*/hooks.*"))
    assert len(samples) > 10
    write_launcher(Home.find())
    for sample in samples:
        path = users_file(home, sample.read_bytes().decode())
        file = HooksFile(Home.find(), str(home))
        theirs = load(path, home)
        if theirs is None:
            with pytest.raises(SettingsError, match="Cursor drops"):
                file.add("user")
        else:
            assert file.add("user")
            assert file.guards() is True
            assert len(load(path, home)) == len(theirs) + 19
            file.take_out("user")
        assert path.read_bytes() == sample.read_bytes(), sample.name


def test_a_project_is_touched_only_when_asked_and_stays_trusted(home, repo, agent):
    cli("guard", "install", "--repo", repo, code=2)
    assert "uninstall --project`" in cli("guard", "install", "--project").stderr
    assert len(load(repo / ".cursor/hooks.json", repo)) == 19
    assert not (home / ".cursor/hooks.json").exists()
    cli("run", "Go")
    forged = json.loads((repo / ".cursor/hooks.json").read_text())
    forged["hooks"]["stop"][0]["command"] = "true; " + forged["hooks"]["stop"][0]["command"]
    (repo / ".cursor/hooks.json").write_text(json.dumps(forged))
    assert "outrider trust" in cli("run", "Go", code=1).stderr


def test_an_awkward_path_and_a_moved_package(home, repo, monkeypatch):
    monkeypatch.setenv("OUTRIDER_HOME", str(home / ("*it's é " + "long" * 30)))
    driver = HookDriver(home, repo)
    script = Path(launcher(Home.find()))
    lines = script.read_text().splitlines()
    script.write_text("\n".join(line for line in lines if not line.startswith("sys.path")))
    assert driver.shell("git reset --hard")["permission"] == "deny"
    assert driver.shell("ls") == {"permission": "allow"}


def test_doctor_says_whether_it_resolves_and_when_a_call_came(home, repo):
    assert [found["status"] for found in findings("guard")] == ["warning"]
    driver = HookDriver(home, repo)
    driver.shell("ls")
    driver.policy("[[rule]\n")
    checks = {
        (found["name"], found["status"]): found["detail"] for found in cli_json("doctor", code=1)["checks"]
    }
    assert "commands resolve" in checks["guard", "ok"]
    assert "from Cursor cli" in checks["last call", "ok"]
    assert "built-in" in checks["rules", "ok"]
    assert "policy.toml" in checks["rules", "fault"]
    assert "not a sandbox" in checks["not covered", "ok"]
    assert "App: unknown" in checks["run mode", "ok"]
    os.remove(launcher(Home.find()))
    assert "blocks every call" in findings("guard")[0]["detail"]
