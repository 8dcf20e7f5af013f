"""Adds the guard's MCP servers and skills to a `.cursor` folder, beside the user's own, and removes them."""

import os

from outrider.frontends.setup import plan as setup_plan
from outrider.frontends.setup.mcp_hosts import with_server
from outrider.frontends.setup.plan import PlannedFile
from outrider.host.config_edit import jsonc
from outrider.host.paths import Home

SERVERS = ("witness", "context")
SKILLS = ("safely", "outrider-fleet", "sandbox")


def install(home: Home, cursor_folder: str) -> list[str]:
    """Install, and return the files that changed. If mcp.json cannot be read, no file is changed."""
    return _apply(plan(home, cursor_folder, remove=False))


def uninstall(home: Home, cursor_folder: str) -> list[str]:
    return _apply(plan(home, cursor_folder, remove=True))


def plan(home: Home, cursor_folder: str, *, remove: bool) -> list[PlannedFile]:
    """Work out the changes to files that installing or removing would make."""
    path = os.path.join(cursor_folder, "mcp.json")
    document = jsonc.Document.read(path)
    for name in SERVERS:
        if remove:
            document = document.remove(["mcpServers", f"outrider-{name}"])
        else:
            arguments = ["guard", "serve", name, "--workspace", "${workspaceFolder}"]
            document = with_server(document, f"outrider-{name}", arguments, _variables_that_locate(home))
    changes = setup_plan.change_file(path, document.text)
    for name in SKILLS:
        source = os.path.join(os.path.dirname(__file__), f"{name}.md")
        changes += setup_plan.change_skill(
            os.path.join(cursor_folder, "skills"), remove=remove, name=name, source=source
        )
    return changes


def _variables_that_locate(home: Home) -> dict[str, str]:
    """Return the variables by which a server finds `home`.

    Cursor may start a server with little more than PATH. An empty OUTRIDER_HOME counts as none.
    """
    if home.config == home.state:
        return {"OUTRIDER_HOME": home.state}
    config = os.path.dirname(home.config)
    state = os.path.dirname(home.state)
    return {"OUTRIDER_HOME": "", "XDG_CONFIG_HOME": config, "XDG_STATE_HOME": state}


def _apply(changes: list[PlannedFile]) -> list[str]:
    setup_plan.apply(changes)
    return [change.path for change in changes]
