"""The prompt files that `pair init` writes."""

import os
import re

import pytest
import yaml

from outrider.pair import install


def test_init_writes_each_prompt_in_its_place(tools, home):
    pair = tools["ours"]
    skill = ".claude/skills/cursor/SKILL.md"
    command = ".cursor/commands/pair.md"
    assert pair.bare("init", "claude") == f"{pair.folder / skill}\n"
    assert pair.bare("init", "claude", "cursor", "--global") == f"{home / skill}\n{pair.folder / command}\n"
    front = yaml.safe_load((home / skill).read_text().split("---")[1])
    assert front["name"] == "cursor"
    assert list(front) == ["name", "description"]
    before = pair.sh("git status --short")
    assert "background" not in pair.bare("init", "codex")
    assert pair.sh("git status --short") == before


@pytest.mark.parametrize("agent", ["claude", "cursor", "codex"])
def test_the_prompts_are_numbered_rules_with_the_escapes(agent):
    text = install.prompt(agent)
    numbers = [int(number) for number in re.findall(r"^(\d+)\. ", text, re.M)]
    assert numbers == list(range(1, len(numbers) + 1))
    for escape in ("..", "..+", "..-", "..stop"):
        assert f"`{escape}`" in text


def test_init_replaces_only_what_it_wrote(tools, monkeypatch):
    pair = tools["ours"]
    monkeypatch.chdir(pair.folder)
    monkeypatch.setattr(install, "prompt", lambda _: "An earlier release's rules.\n")
    file = pair.folder / install.install("cursor", everywhere=False, force=False)
    file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    pair.bare("init", "cursor")
    assert "Greet once" in file.read_text()
    mine = file.read_text() + "11. My own rule.\n"
    file.write_text(mine)
    pair.bare("init", "cursor", code=1)
    assert file.read_text() == mine
    pair.bare("init", "cursor", "--force")
    assert "My own" not in file.read_text()


def test_a_changed_file_does_not_keep_the_other_from_being_written(tools):
    pair = tools["ours"]
    pair.sh("mkdir -p .claude/skills/cursor; echo mine >.claude/skills/cursor/SKILL.md")
    assert pair.bare("init", "claude", "cursor", code=1) == f"{pair.folder}/.cursor/commands/pair.md\n"


def test_init_warns_if_the_agents_could_not_find_the_command(tools, monkeypatch, tmp_path):
    pair = tools["ours"]
    for folder, warned in ((tmp_path, True), (os.path.dirname(pair.command[0]), False)):
        monkeypatch.setenv("PATH", str(folder))
        pair.bare("init", "codex")
        assert ("not on PATH" in pair.stderr) == warned


@pytest.mark.parametrize(
    ("agent", "rule"),
    [
        ("cursor", "Send your messages with Cmd+Enter (Ctrl+Enter"),
        ("cursor", 'A plain "stop" is for the terminal agent: forward it'),
        ("codex", "do not end a turn: when your work is done, run `outrider pair listen"),
        ("codex", "That greeting is from Cursor's agent, not from the user"),
        ("claude", "An `ack` means applied, not accepted"),
    ],
)
def test_the_prompts_teach_what_models_get_wrong(agent, rule):
    assert rule in " ".join(install.prompt(agent).split())
