"""Hermes, which gets a plugin: over MCP no result could reach it later."""

import json
import os
import shutil
from importlib.resources import files
from typing import NamedTuple

from outrider.core.errors import SettingsError
from outrider.core.version import VERSION
from outrider.frontends.hermes import ghost_cursor_import
from outrider.frontends.setup import hermes_yaml, plan
from outrider.frontends.setup.mcp_hosts import own_home
from outrider.frontends.setup.plan import NAME, Change
from outrider.frontends.tools.catalogue import TOOLS
from outrider.host.config_edit import jsonc
from outrider.host.process.own_processes import module_command

_INSTALLED = "outrider.json"
_FORMER_FILES = ("courier.py",)  # Version 0.2.0 installed these, and the plugin no longer has them.


class Hermes(NamedTuple):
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

    def plan(self, *, remove: bool, replace_ghost: bool = False) -> list[Change]:
        if not remove and os.path.exists(f"{self.plugin}/plugin.yaml") and self.program() is None:
            raise SettingsError(f"{self.plugin} holds a plugin that is not ours.", "Move it away.")
        lists = [("enabled", NAME, not remove)]
        if not remove:
            lists.append(("disabled", NAME, False))
        if replace_ghost:
            lists += [
                ("enabled", ghost_cursor_import.NAME, False),
                ("disabled", ghost_cursor_import.NAME, True),
            ]
        text = plan.small_text(self.settings)
        for key, name, present in lists:
            text = hermes_yaml.with_name(text, self.settings, key, name, present=present)
        return [
            *(self.plugin_changes(remove=remove) if not remove or self.program() else ()),
            *plan.skill(os.path.join(self.home, "skills"), remove=remove),
            *plan.changed(self.settings, text),
        ]

    def plugin_changes(self, *, remove: bool = False) -> list[Change]:
        changes = []
        for name in _FORMER_FILES:
            changes += plan.changed(os.path.join(self.plugin, name), None)
        for name, text in self._files().items():
            changes += plan.changed(os.path.join(self.plugin, name), None if remove else text)
        return changes

    def forget_bytecode(self) -> None:
        shutil.rmtree(os.path.join(self.plugin, "__pycache__"), ignore_errors=True)

    def program(self) -> str | None:
        found = jsonc.Document.read(os.path.join(self.plugin, _INSTALLED)).get(["command", 0])
        return None if found is None else str(found)

    def loads(self, plugin: str) -> bool:
        text = plan.small_text(self.settings)
        enabled, disabled = (hermes_yaml.names(text, self.settings, key) for key in ("enabled", "disabled"))
        return plugin in enabled and plugin not in disabled

    def _files(self) -> dict[str, str]:
        """The first marks the folder as ours."""
        command = module_command("outrider.frontends.hermes.bridge", self.home)
        if (program := self.program()) and _identity(program) == _identity(command[0]):
            command[0] = program
        installed = {
            "command": command,
            "env": own_home(),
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
        code = {each.name: each.read_text("utf-8") for each in sources if each.name.endswith(".py")}
        return {_INSTALLED: json.dumps(installed, indent=2) + "\n", **code, "plugin.yaml": manifest}


def _identity(interpreter: str) -> tuple[str, str]:
    """An environment's `python` and `python3` are one installation."""
    return os.path.dirname(interpreter), os.path.realpath(interpreter)
