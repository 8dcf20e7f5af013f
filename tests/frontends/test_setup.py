import ast
import json
import sys
import tomllib

import pytest
import yaml

from outrider.core.errors import SettingsError
from outrider.frontends.setup import doctor, hermes_yaml, plan
from outrider.frontends.setup.hermes import Hermes
from outrider.host.paths import Home
from outrider.testing import say
from tests.support import OUTRIDER, cli, cli_json

JSON = (
    '\ufeff{\r\n  // mine\r\n  "mcpServers": {\r\n    "docs": { "command": "docs" }, // why\r\n  },\r\n}\r\n'
)
TOML = '\ufeff# mine\r\nmodel = "x"  # why\r\n\r\n[mcp_servers.docs]\r\ncommand = "docs"\r\n\r\n[tui]\r\na = 1\r\n'
MIXED = "a: 1\r\nplugins:\n  enabled:\n    - x\nb: 2\r\n"
FILES = {
    "claude": (".claude.json", JSON),
    "codex": (".codex/config.toml", TOML),
    "cursor": (".cursor/mcp.json", JSON),
    "vscode": (".copilot/mcp-config.json", JSON),
    "hermes": (".hermes/config.yaml", "# mine\r\nplugins:\r\n  enabled:\r\n  - other # why\r\nmodel: x\r\n"),
}


@pytest.fixture(autouse=True)
def _no_real_host(monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "HERMES_HOME"):
        monkeypatch.delenv(name, raising=False)


def tree(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def finding(name):
    return next((found for found in doctor.hosts(Home.find()) if found.name == name), None)


@pytest.mark.parametrize("host", FILES)
def test_setup_can_be_tried_repeated_and_undone_to_the_byte(home, host):
    name, text = FILES[host]
    real = home / "dotfile"
    link = home / name
    real.write_bytes(text.encode())
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(real)
    before = tree(home)
    planned = cli_json("setup", host, "--dry-run")["changes"]
    assert tree(home) == before
    assert finding(host) is None
    assert cli_json("setup", host)["changes"] == planned
    assert link.is_symlink()
    assert real.read_bytes().count(b"\n") == real.read_bytes().count(b"\r\n") > text.count("\n")
    assert len(list(home.glob(".*/skills/outrider/SKILL.md"))) == 1
    assert finding(host).status == "ok"
    assert cli_json("setup", host)["changes"] == []
    cli("setup", host, "--remove")
    assert tree(home) == before


@pytest.mark.parametrize("options", [[], ["--remove"]])
@pytest.mark.parametrize("mine", ["", "My own line.\n"])
def test_a_skill_with_the_first_stamp_is_still_known_as_ours(home, options, mine):
    text = (
        f"Old.\n\n<!-- `outrider setup` leaves this file alone once you change it: d0b600bc2a28 -->\n{mine}"
    )
    skill = home / ".claude/skills/outrider/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text(text, newline="\r\n")
    cli("setup", "claude", *options)
    assert (skill.exists() and skill.read_text() == text) == bool(mine)


def test_what_the_user_added_to_our_entry_and_skill_stays(home):
    cli("setup", "codex")
    config = home / ".codex/config.toml"
    skill = home / ".codex/skills/outrider/SKILL.md"
    config.write_text(config.read_text().replace(f'"{OUTRIDER}"', '"/gone/outrider"\ntool_timeout_sec = 9'))
    mine = skill.read_text().replace("Delegating", "Handing over")
    skill.write_text(mine)
    assert "/gone/outrider, which is gone" in finding("codex").detail
    cli("setup", "codex")
    entry = tomllib.loads(config.read_text())["mcp_servers"]["outrider"]
    assert entry["command"] == OUTRIDER
    assert entry["args"] == ["mcp"]
    assert entry["tool_timeout_sec"] == 9
    assert "CURSOR_API_KEY" in entry["env_vars"]
    cli("setup", "codex", "--remove")
    assert skill.read_text() == mine


@pytest.mark.parametrize("host", ["claude", "codex", "hermes"])
def test_a_spoilt_file_is_named_and_nothing_is_written(home, host):
    path = home / FILES[host][0]
    path.parent.mkdir(exist_ok=True)
    path.write_text("{ [ outrider")
    before = tree(home)
    assert f"{path} is not valid" in cli("setup", host, code=1).stderr
    assert tree(home) == before


@pytest.mark.parametrize(
    ("text", "undone"),
    [
        *(
            (text, text)
            for text in ("", "a: 1\n", "plugins:\n    x: 1\n", "plugins:\n  enabled: [a, 'b',]\n")
        ),
        *(
            (text, text)
            for text in ("plugins:\n  enabled: []\n", "\ufeffplugins:\n  enabled:\n    - a\n# end")
        ),
        (MIXED, MIXED),
        ("plugins: {}\n", "plugins: {enabled: []}\n"),
        ("plugins: # none\n", "# none\n"),
        ("plugins:\n  enabled: null\n  x: 1\n", "plugins:\n  x: 1\n"),
    ],
)
def test_a_name_goes_into_any_layout_of_the_list_and_out_again(text, undone):
    added = hermes_yaml.with_name(text, "config.yaml", "enabled", "ours", present=True)
    assert yaml.safe_load(added)["plugins"]["enabled"][-1] == "ours"
    assert hermes_yaml.with_name(added, "config.yaml", "enabled", "ours", present=False) == undone


@pytest.mark.parametrize("text", ["a: &list [x]\nplugins:\n  enabled: *list\n", "plugins: 3\n", "- a\n"])
def test_an_edit_that_would_change_something_else_is_refused(text):
    with pytest.raises(SettingsError, match="Add ours there yourself"):
        hermes_yaml.with_name(text, "config.yaml", "enabled", "ours", present=True)


@pytest.mark.parametrize(("other", "status"), [("a/python3", "ok"), ("b/python", "warning")])
def test_the_plugin_is_stale_only_for_another_installation(tmp_path, monkeypatch, other, status):
    for name in ("a/python", other):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "a/python"))
    plan.apply(Hermes.find().plan(remove=False))
    monkeypatch.setattr(sys, "executable", str(tmp_path / other))
    assert finding("hermes").status == status


def test_the_plugin_imports_only_the_standard_library(home):
    cli("setup", "hermes")
    nodes = [
        node for path in home.glob(".hermes/plugins/*/*.py") for node in ast.walk(ast.parse(path.read_text()))
    ]
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    assert {"json"} < {name.partition(".")[0] for name in names} <= sys.stdlib_module_names


def test_ghost_cursors_sessions_are_continued_with_their_agents(home, repo, service, tmp_path, monkeypatch):
    service.play([say("Earlier.")], [say("Later.")])
    with monkeypatch.context() as patch:
        patch.setenv("OUTRIDER_HOME", str(tmp_path / "elsewhere"))
        agent = cli_json("run", "First", "--runtime", "cloud")["conversation"]
        cli("daemon", "stop")
    state = home / ".hermes/state"
    state.mkdir(parents=True)
    (state.parent / "config.yaml").write_text("plugins:\n  enabled: [ghost_cursor]\n")
    handles = {
        "Old work": {"repo": str(repo), "runtime": "cloud", "cursor_session_id": agent},
        "Moved": {"repo": "/gone", "runtime": "local", "cursor_session_id": "bc-1"},
        "Never sent": {"repo": str(repo), "runtime": "cloud"},
    }
    (state / "ghost_cursor_handles.json").write_text(json.dumps(handles))
    assert "--replace-ghost-cursor" in cli("setup", "hermes").stderr
    assert "ghost_cursor is enabled too" in finding("hermes").detail
    for _ in range(2):
        assert "Left 'Moved'" in cli("setup", "hermes", "--replace-ghost-cursor").stderr
    assert finding("hermes").status == "ok"
    assert [result["session"] for result in cli_json("list")] == ["Old work"]
    assert cli_json("send", agent, "Second")["summary"] == "Later."
    assert [[run.prompt for run in cloud_agent.runs] for cloud_agent in service.agents()] == [
        ["First", "Second"]
    ]


def test_codexs_own_forms_of_env_vars_stay_and_a_switched_off_entry_is_named(home):
    config = home / ".codex/config.toml"
    config.parent.mkdir()
    ours = '[mcp_servers.outrider]\nenabled = false\nenv_vars = [\n  { name = "A" }, # why\n]\n'
    config.write_text(ours)
    cli("setup", "codex")
    assert '{ name = "A" }, # why' in config.read_text()
    assert (
        "DBUS_SESSION_BUS_ADDRESS" in tomllib.loads(config.read_text())["mcp_servers"]["outrider"]["env_vars"]
    )
    assert "switched off" in finding("codex").detail
    config.write_text('[mcp_servers.outrider]\nenv_vars = "A"\n')
    assert "env_vars is not a list" in cli("setup", "codex", code=1).stderr


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers.docs.command = "d"\nmodel = "x"\n',
        "[mcp_servers.a]\nx = 1\n[tui]\na = 1\n[mcp_servers.b]\nx = 1\n",
        "[mcp_servers.a]\nx = 1\n\n# About the next.\n[tui]\na = 1\n",
        '[mcp_servers]\ndocs = { command = "d" }\n',
    ],
)
def test_codexs_other_keys_and_comments_stay_where_they_are(home, text):
    config = home / ".codex/config.toml"
    config.parent.mkdir()
    config.write_text(text)
    cli("setup", "codex")
    assert config.read_text().startswith(text)
    assert tomllib.loads(config.read_text())["mcp_servers"]["outrider"]["env"]["OUTRIDER_HOME"]
    cli("setup", "codex", "--remove")
    assert config.read_text() == text


def test_our_tables_are_found_wherever_they_lie(home):
    config = home / ".codex/config.toml"
    config.parent.mkdir()
    theirs = "\n# About the next.\n[tui]\na = 1\n"
    config.write_text(f'[mcp_servers."outrider"]\ncommand = "x"\n{theirs}[mcp_servers.outrider.env]\nA = "1"')
    cli("setup", "codex")
    assert list(tomllib.loads(config.read_text())["mcp_servers"]["outrider"]["env"]) == ["A", "OUTRIDER_HOME"]
    cli("setup", "codex", "--remove")
    assert config.read_text() == theirs


def test_a_last_line_of_ours_with_no_end_is_not_joined_to_theirs(home):
    config = home / ".codex/config.toml"
    config.parent.mkdir()
    entry = '[mcp_servers.outrider]\nenv = { A = "1" }\nenv_vars = []\n'
    config.write_text(f"{entry}# Mine.\n[tui]\n[mcp_servers.outrider.tools]\nb = 2")
    cli("setup", "codex")
    cli("setup", "codex", "--remove")
    assert config.read_text() == "# Mine.\n[tui]\n"


@pytest.mark.parametrize("text", ["mcp_servers = {}\n", 'mcp_servers.outrider.command = "x"\nmodel = "x"\n'])
def test_a_layout_of_codexs_that_cannot_be_edited_is_left(home, text):
    config = home / ".codex/config.toml"
    config.parent.mkdir()
    config.write_text(text)
    assert "Write each server as a table" in cli("setup", "codex", code=1).stderr
    assert config.read_text() == text


def test_a_host_that_filters_the_environment_still_finds_the_users_folders(home, monkeypatch):
    monkeypatch.delenv("OUTRIDER_HOME")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "dotfiles"))
    cli("setup", "cursor")
    entry = json.loads((home / ".cursor/mcp.json").read_text())["mcpServers"]["outrider"]
    assert entry["env"] == {"XDG_CONFIG_HOME": str(home / "dotfiles")}
