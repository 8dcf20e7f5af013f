"""Installs and removes the Hermes plugin. Hermes needs one because over MCP no result could reach it later."""

import json
import os
import shutil
from importlib.resources import files
from typing import NamedTuple

from outrider.core.errors import SettingsError
from outrider.core.version import VERSION
from outrider.frontends.hermes import ghost_cursor_import
from outrider.frontends.setup import hermes_yaml, plan
from outrider.frontends.setup.mcp_hosts import home_variables
from outrider.frontends.setup.plan import NAME, PlannedFile
from outrider.frontends.tools.catalogue import TOOLS
from outrider.host.config_edit import jsonc
from outrider.host.process.own_processes import module_command

_INSTALLED = "outrider.json"
# Version 0.2.0 installed these, and the plugin no longer has them.
_FORMER_FILES = ("courier.py", "hermes.py", "link.py")


class Hermes(NamedTuple):
    """One Hermes home, with its settings and its copy of our plugin."""

    home: str
    title: str = "Hermes"
    advice: str = "Restart its gateway, if one is running."

    @classmethod
    def find(cls) -> "Hermes":
        return cls(os.path.abspath(os.path.expanduser(os.environ.get("HERMES_HOME") or "~/.hermes")))

    @property
    def settings(self) -> str:
        return os.path.join(self.home, "config.yaml")

    @property
    def plugin(self) -> str:
        return os.path.join(self.home, "plugins", NAME)

    def plan(self, *, remove: bool, replace_ghost: bool = False) -> list[PlannedFile]:
        """Work out the changes that install or remove the plugin, its skill and its place in the settings."""
        if not remove and os.path.exists(f"{self.plugin}/plugin.yaml") and self.program() is None:
            raise SettingsError(f"{self.plugin} holds a plugin that is not ours.", "Move it away.")
        path = self.settings
        text = plan.read_settings(path)
        text = hermes_yaml.with_name(text, path, "enabled", NAME, present=not remove)
        if not remove:
            text = hermes_yaml.with_name(text, path, "disabled", NAME, present=False)
        if replace_ghost:
            text = hermes_yaml.with_name(text, path, "enabled", ghost_cursor_import.NAME, present=False)
            text = hermes_yaml.with_name(text, path, "disabled", ghost_cursor_import.NAME, present=True)
        changes = []
        if not remove or self.program():  # Only a plugin of ours is removed.
            changes += self.plugin_changes(remove=remove)
        changes += plan.change_skill(os.path.join(self.home, "skills"), remove=remove)
        changes += plan.change_file(path, text)
        return changes

    def plugin_changes(self, *, remove: bool = False) -> list[PlannedFile]:
        changes = []
        for name in _FORMER_FILES:
            changes += plan.change_file(os.path.join(self.plugin, name), None)
        for name, text in self._plugin_files().items():
            changes += plan.change_file(os.path.join(self.plugin, name), None if remove else text)
        return changes

    def forget_bytecode(self) -> None:
        shutil.rmtree(os.path.join(self.plugin, "__pycache__"), ignore_errors=True)

    def program(self) -> str | None:
        """Return the interpreter that the installed plugin would start, if ours is installed."""
        found = jsonc.Document.read(os.path.join(self.plugin, _INSTALLED)).get(["command", 0])
        return None if found is None else str(found)

    def is_enabled(self, plugin: str) -> bool:
        text = plan.read_settings(self.settings)
        enabled = hermes_yaml.names(text, self.settings, "enabled")
        disabled = hermes_yaml.names(text, self.settings, "disabled")
        return plugin in enabled and plugin not in disabled

    def _plugin_files(self) -> dict[str, str]:
        """Return the text of each file by its name. The first to be written marks the folder as ours."""
        command = module_command("outrider.frontends.hermes.bridge", self.home)
        program = self.program()
        if program and _identity(program) == _identity(command[0]):
            command[0] = program
        installed = {
            "command": command,
            "env": home_variables(),
            "tools": [
                {"name": tool.name, "description": tool.description, "parameters": tool.schema()}
                for tool in TOOLS.values()
            ],
        }
        manifest = (
            f'name: {NAME}\nversion: "{VERSION}"\nkind: standalone\n'
            "description: Delegate coding tasks to Cursor's agent, through Outrider.\n"
            f"provides_tools: [{', '.join(TOOLS)}]\nprovides_hooks: [pre_llm_call]\n"
        )
        sources = sorted(files("outrider.frontends.hermes").joinpath("plugin").iterdir(), key=str)
        code = {source.name: source.read_text("utf-8") for source in sources if source.name.endswith(".py")}
        return {_INSTALLED: json.dumps(installed, indent=2) + "\n", **code, "plugin.yaml": manifest}


def _identity(interpreter: str) -> tuple[str, str]:
    """Identify an installation, so that an environment's `python` and `python3` count as one."""
    return os.path.dirname(interpreter), os.path.realpath(interpreter)
