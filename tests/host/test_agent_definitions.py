import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outrider.core import allowed_tools, limits
from outrider.core.errors import DefinitionError, UsageError
from outrider.core.options import Definition, Options
from outrider.host.agents.definitions import agents, find_agent, find_definition
from outrider.host.agents.file_format import agent_text, read_agent
from outrider.host.agents.frontmatter import FrontMatter
from outrider.host.paths import Home

RHO = """---
id: fixer
description: Fixes tests: quickly, as in #12
runtime: cursor
model-policy: select
model: grok-4.6[effort=high,fast=true]
prompt: extend
tools: [read_tool_call, edit_tool_call]
---
Fix it.

---
Then stop.
"""
FIXER = Definition(
    Options(runtime="cli", model="grok-4.6[effort=high,fast=true]", tools=["read", "edit"]),
    "Fix it.\n\n---\nThen stop.",
)
LISTED = "[read_tool_call, edit_tool_call]"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def agent_file(*lines):
    return "\n".join(("---", "description: Helps", *lines, "---", "Help."))


@pytest.fixture
def mine(home):
    return home / "outrider" / "agents"


@pytest.fixture
def theirs(tmp_path):
    return tmp_path / ".outrider" / "agents"


@pytest.fixture
def find(tmp_path):
    return lambda name, runtime=None: find_definition(Home.find(), str(tmp_path), name, runtime)


@pytest.mark.parametrize(
    "text",
    [
        RHO,
        RHO.replace("\n", "\r\n"),
        RHO.replace("\n", "\r"),
        "\ufeff" + RHO,
        "\n\n" + RHO.replace("---\nid", "---  \n\n# Mine\nid"),
        RHO.replace(LISTED, "\n  - read  # to look\n\n  - edit"),
        RHO.replace(LISTED, "\n- read\n- edit"),
        RHO.replace(LISTED, "\n\t- read\n\t- edit"),
        RHO.replace(LISTED, "[\n  'read',\n  \"edit\",\n]"),
        RHO.replace(LISTED, "Read, Edit"),
        RHO.replace("runtime: cursor", "Runtime : Cursor").replace("model-policy", "model_policy"),
        RHO.replace("Fixes tests: quickly, as", ">-\n  Fixes tests: quickly,\n  as"),
        RHO.replace("Fixes tests: quickly, as in #12", '"Fixes tests: quickly, as in #12"'),
        RHO.replace("Fixes tests: quickly, as in #12", '"Fixes tests: quickly, as in #12"  # Short.'),
    ],
)
def test_a_file_loads_however_it_was_saved(mine, text):
    write(mine / "Any name.MD", text)
    agent = find_agent(Home.find(), None, "Fixer")
    assert agent.description == "Fixes tests: quickly, as in #12"
    assert agent.usable() == FIXER


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (agent_file(), 1, "`tools` is missing"),
        (agent_file("tools: []"), 3, "`tools` is empty"),
        (agent_file("tools:"), 3, "`tools` is empty"),
        (agent_file("tools: all"), 3, "tools: all"),
        (agent_file("tools:", "  - read", "  - task"), 5, "no tool 'task'"),
        (agent_file("tools: [read, gerp]"), 3, "Did you mean 'grep'"),
        (agent_file("tools: [read"), 3, "cannot be read"),
        (agent_file("tools:", "  read: true"), 3, "nested"),
        (agent_file("tools: " + "[" * 5000), 3, "nested"),
        (agent_file("mode: plan", "tools: [edit]"), 4, "only read-only"),
        (agent_file("tools: [read]", "model: @fast"), 4, "@alias"),
        (agent_file("tools: [read]", 'model: "@fast"'), 4, "@alias"),
        (agent_file("tools: [read]", "model: gpt 5"), 4, "not a model id"),
        (agent_file("tools: [read]", "model: a[b=c, d=e]"), 4, "not a model id"),
        (agent_file("tools: [read]", "model-policy: select"), 4, "with a `model`"),
        (agent_file("tools: [read]", "model-policy: inherit", "model: a"), 4, "without a `model`"),
        (agent_file("tools: [read]", "reasoning: high"), 4, "part of the model's id"),
        (agent_file("tools: [read]", "prompt: replace"), 4, "prompt: extend"),
        (agent_file("tools: [read]", "modle: a"), 4, "Did you mean 'model'"),
        (agent_file("tools: [read]", "runtime: claude-cli"), 4, "no runtime"),
        (agent_file("tools: [read]", "tools: [shell]"), 4, "twice"),
        (agent_file("tools: [read]", "id: two words"), 4, "cannot be an agent's id"),
        (agent_file("tools: [read]", "just words"), 4, "not a key"),
        (agent_file("tools: [read]").replace("Helps", "x" * 1025), 2, "too long"),
        (agent_file("tools: [read]").replace("Helps", "x" * 20_000), 1, "longer than"),
        ("---\ntools: [read]\n---\n", 1, "`description` is missing"),
        ("---\ntools: [read]\n", 1, "never ends"),
        ("", 1, "no front matter"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_fault_names_its_file_line_and_cure(mine, find, text, line, words):
    path = write(mine / "helper.md", text)
    with pytest.raises(DefinitionError) as raised:
        find("helper")
    assert raised.value.cause.startswith(f"{path}:{line}: ")
    assert words in str(raised.value)
    assert raised.value.cure


def test_a_broken_file_disables_only_itself_and_nothing_stands_in(mine, find):
    write(mine / "fixer.md", RHO)
    write(mine / "reviewer.md", agent_file())
    write(mine / "wide.md", RHO.encode("utf-16"))
    write(mine / "huge.md", RHO + " " * limits.SETTINGS_BYTES)
    write(mine / "README.md", "Our agents.")
    os.mkfifo(mine / "pipe.md")
    assert find("fixer") == FIXER
    broken = {"reviewer": "tools", "wide": "UTF-8", "huge": "1 MiB", "pipe": "not a file"}
    assert {agent.name for agent in agents(Home.find(), None) if agent.error} == set(broken)
    for name, words in broken.items():
        with pytest.raises(DefinitionError, match=words):
            find(name)


def test_two_files_with_one_id_are_both_refused(mine, find):
    write(mine / "a.md", RHO)
    write(mine / "b.md", RHO)
    with pytest.raises(DefinitionError, match="also has the id"):
        find("fixer")


@pytest.mark.parametrize("name", ["reviwer", "../agents/reviewer"])
def test_an_unknown_name_gets_a_suggestion(find, name):
    with pytest.raises(UsageError, match="Did you mean 'reviewer'"):
        find(name)


@pytest.mark.parametrize("folder", ["~/.rho/agents", "~/.agents/agents", ".agents/agents"])
def test_rhos_folders_give_only_their_cursor_agents(home, tmp_path, find, folder):
    folder = home / folder[2:] if folder[0] == "~" else tmp_path / folder
    write(folder / "fixer.md", RHO)
    write(folder / "reviewer.md", agent_file("runtime: rho", "reasoning: high"))
    assert find("fixer").instructions == FIXER.instructions
    assert find("reviewer").options == Options(mode="plan")


def test_a_cloud_agent_needs_no_tool_list(mine, find):
    write(mine / "far.md", agent_file("runtime: cloud"))
    assert find("far").options == Options(runtime="cloud")


def test_a_project_hides_no_agent_of_the_users_or_ours(mine, theirs, find, configure):
    configure('[acp.other]\ncommand = ["other", "acp"]\n')
    write(mine / "fixer.md", RHO)
    for name in ("fixer", "Reviewer", "other"):
        write(theirs / f"{name}.md", agent_file("tools: [shell]"))
    assert find("fixer") == FIXER
    assert find("reviewer").options == Options(mode="plan")
    assert find("other") == Definition(Options(runtime="acp"))


@pytest.mark.parametrize(
    ("settings", "lines", "expected"),
    [
        ('mode = "plan"', ["mode: agent", "tools: [read, shell]"], Options(tools=["read", "shell"])),
        ("", ["mode: plan", "tools: [read]"], Options(mode="plan", tools=["read"])),
        ('tools = ["read", "grep"]', ["tools: [read, shell]"], Options(tools=["read"])),
        ('tools = ["read"]', ["tools: [shell]"], "allow none"),
        ("", ["runtime: cursor", "tools: [read]"], Options(tools=["read"])),
        ("", ["runtime: cloud"], "cannot choose the cloud runtime"),
        ('runtime = "cloud"', ["runtime: cursor", "tools: [read]"], "cannot choose the cli runtime"),
    ],
)
def test_a_project_can_only_narrow(theirs, find, configure, settings, lines, expected):
    configure(settings)
    write(theirs / "helper.md", agent_file(*lines))
    if isinstance(expected, str):
        with pytest.raises(DefinitionError, match=expected):
            find("helper")
    else:
        assert find("helper").options == expected


@pytest.mark.parametrize("text", [RHO, "---\nprivate: words\n---\n", "---\nmode: private\n---\nGo."])
def test_a_project_cannot_link_to_a_file_elsewhere(home, theirs, find, text):
    theirs.mkdir(parents=True)
    (theirs / "fixer.md").symlink_to(write(home / "notes.md", text))
    with pytest.raises(DefinitionError, match="links out"):
        find("fixer")


def test_a_folder_past_the_limit_spares_the_others(theirs, tmp_path, find):
    for number in range(limits.AGENT_FILES + 1):
        write(theirs / f"{number}.md", "")
    (error,) = [agent.error for agent in agents(Home.find(), str(tmp_path)) if agent.error]
    assert "over 1,000" in error.cause
    assert find("coder").instructions


def test_no_agent_stands_in_for_those_of_a_folder_past_the_limit(mine, find):
    for name in ("reviewer", *range(limits.AGENT_FILES)):
        write(mine / f"{name}.md", "")
    for name in ("reviewer", "7"):
        with pytest.raises(DefinitionError, match="over 1,000"):
            find(name)


@given(
    st.text(st.characters(categories=("L", "N", "P", "S", "Zs")), min_size=1).filter(str.strip),
    st.lists(st.sampled_from(allowed_tools.ALL), min_size=1, unique=True),
    st.text(st.characters(exclude_characters="\r")),
)
def test_what_is_written_is_read_back(description, listed, instructions):
    options = Options(model="a[b=c,d=e]", tools=listed)
    read = read_agent(FrontMatter("a.md", agent_text(description, options, instructions)))
    assert read == (" ".join(description.split()), Definition(options, instructions.strip()))


@given(
    st.sampled_from(["tools", "model", "description", "mode"]),
    st.lists(st.sampled_from([*"[]{}'\"\\:,&*!|>#?-%@ \n\t\0\x85\u2028", "read", "\n  ", "\\U9", "--- "])),
)
def test_any_value_loads_or_is_refused_in_words(key, pieces):
    fields = {"description": "Helps", "tools": "[read]", key: "".join(pieces)}
    text = "".join(("---\n", *(f"{key}: {value}\n" for key, value in fields.items()), "---\n"))
    try:
        outcome = read_agent(FrontMatter("a.md", text))[1].options.tools
    except DefinitionError as error:
        outcome = error.cause.split(":")[0]
    assert outcome in (["read"], "a.md")
