"""All that comes before the prompt: the greeting, a new or an earlier conversation, its mode and its model."""

import asyncio
from typing import NamedTuple

from outrider.core.errors import ConversationLost, NotInstalled, Unsupported
from outrider.core.json_text import mapping, mappings, string
from outrider.core.next_steps import (
    Note,
    Option,
    advice,
)
from outrider.core.runtime import Message
from outrider.core.version import VERSION
from outrider.core.wording import nearest, one_line
from outrider.host.jsonrpc import RpcError
from outrider.runtimes.acp.connection import Connection
from outrider.runtimes.acp.failures import AUTH_REQUIRED, told
from outrider.runtimes.acp.tool_calls import Json

_PROTOCOL = 1
_GREETING_S = 60
_HELLO = {
    "protocolVersion": _PROTOCOL,
    "clientCapabilities": {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False},
    "clientInfo": {"name": "outrider", "version": VERSION},
}


class Setting(NamedTuple):
    """A mode or a model. Agents offer each as a config option, or by an older method of its own."""

    current: str
    values: list[str]
    method: str
    params: Json
    key: str


class Opening:
    def __init__(self, connection: Connection, name: str, cwd: str) -> None:
        self.session = ""
        self._connection = connection
        self._name = name
        self._place = {"cwd": cwd, "mcpServers": []}
        self._agent: Json = {}
        self._offered: Json = {}

    @property
    def is_cursor(self) -> bool:
        return any(way.get("id") == "cursor_login" for way in mappings(self._agent.get("authMethods")))

    @property
    def sign_in(self) -> str:
        """The agent's own advice."""
        ways = mappings(self._agent.get("authMethods"))
        return "; ".join(string(way.get("description")) or string(way.get("name")) for way in ways)

    @property
    def reopener(self) -> str | None:
        """The method that opens an earlier conversation."""
        able = mapping(self._agent.get("agentCapabilities"))
        if able.get("loadSession"):
            return "session/load"
        return None if mapping(able.get("sessionCapabilities")).get("resume") is None else "session/resume"

    async def greet(self) -> None:
        """There is no `authenticate`: with only an API key, Cursor's would open a browser."""
        try:
            async with asyncio.timeout(_GREETING_S):
                self._agent = await self._connection.call("initialize", _HELLO)
        except TimeoutError:
            raise NotInstalled(
                f"{self._name} gave no answer to ACP's greeting in {_GREETING_S} s.",
                "Check that its command starts it in ACP mode, and update it.",
            ) from None
        if (version := self._agent.get("protocolVersion")) != _PROTOCOL:
            raise Unsupported(
                f"{self._name} speaks version {one_line(str(version), 20)} of ACP, not {_PROTOCOL}.",
                "Update whichever of it and Outrider is older.",
            )

    async def begin(self) -> None:
        self._offered = await self._connection.call("session/new", self._place)
        self.session = string(self._offered.get("sessionId"))
        if not self.session:
            raise Unsupported(f"{self._name} began a conversation and gave it no id.", "Update it.")

    async def reopen(self, session: str) -> None:
        if self.reopener is None:
            raise cannot_reopen(self._name)
        try:
            self._offered = await self._connection.call(self.reopener, {"sessionId": session, **self._place})
        except RpcError as error:
            if error.code == AUTH_REQUIRED:
                raise
            raise ConversationLost(
                f"{self._name} cannot reopen this session's conversation, so a follow-up would start from"
                f' nothing: "{told(error)}".',
                "Start a new session.",
            ) from None
        self.session = session

    async def choose_mode(self, *, plan: bool, reopened: bool) -> None:
        """The agent's own plan mode tells its model to plan. It is the fence that enforces it."""
        modes = self._setting("mode")
        others = [mode for mode in modes.values if mode != "plan"]
        if plan and "plan" in modes.values:
            await self._set(modes, "plan")
        elif not plan and reopened and modes.current == "plan" and others:
            await self._set(modes, others[0])

    async def choose_model(self, model: str, *, required: bool) -> None:
        models = self._setting("model")
        if model in models.values:
            await self._set(models, model)
        elif required:
            listed = f"Choose from: {one_line(', '.join(models.values), 1000)}."
            cure: Note = nearest(model, models.values) + listed
            if not models.values:
                cure = advice("Leave ", Option("model"), " out.")
            raise Unsupported(f"{self._name} does not offer the model {model!r}.", cure)

    def blocks(self, message: Message) -> list[Json]:
        takes = mapping(mapping(self._agent.get("agentCapabilities")).get("promptCapabilities"))
        if message.images and not takes.get("image"):
            raise Unsupported(f"{self._name} cannot take images.", "Leave them out.")
        images = [
            {"type": "image", "data": image.data, "mimeType": image.mime_type}
            if image.data
            else {"type": "resource_link", "uri": image.url, "name": "image"}
            for image in message.images
        ]
        return [{"type": "text", "text": message.text}, *images]

    def _setting(self, noun: str) -> Setting:
        older = mapping(self._offered.get(f"{noun}s"))
        for option in mappings(self._offered.get("configOptions")):
            # Cursor's modes were only ever recorded being set in the older way.
            if noun in (option.get("category"), option.get("id")) and not (older and noun == "mode"):
                groups = mappings(option.get("options"))
                choices = [choice for group in groups for choice in mappings(group.get("options")) or [group]]
                values = [string(choice.get("value")) for choice in choices]
                current, which = string(option.get("currentValue")), {"configId": option.get("id")}
                return Setting(current, values, "session/set_config_option", which, "value")
        key, choices = f"{noun}Id", mappings(older.get(f"available{noun.title()}s"))
        values = [string(choice.get(key, choice.get("id"))) for choice in choices]
        return Setting(string(older.get(f"current{noun.title()}Id")), values, f"session/set_{noun}", {}, key)

    async def _set(self, setting: Setting, value: str) -> None:
        if value != setting.current:
            params = {"sessionId": self.session, **setting.params, setting.key: value}
            await self._connection.call(setting.method, params)


def cannot_reopen(name: str) -> ConversationLost:
    return ConversationLost(
        f"{name} cannot reopen a conversation, so a follow-up would start from nothing.",
        "Start a new session.",
    )
