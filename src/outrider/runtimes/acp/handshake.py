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
from outrider.runtimes.acp.connection import AcpConnection
from outrider.runtimes.acp.failures import AUTH_REQUIRED, error_text
from outrider.runtimes.acp.tool_calls import Json

_PROTOCOL = 1
_GREETING_S = 60
_HELLO = {
    "protocolVersion": _PROTOCOL,
    "clientCapabilities": {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False},
    "clientInfo": {"name": "outrider", "version": VERSION},
}


class AgentSetting(NamedTuple):
    """A mode or a model. Agents offer each as a config option, or by an older method of its own."""

    current: str
    values: list[str]
    method: str  # The request that changes it.
    params: Json  # What `method` takes besides the session and the value.
    key: str  # The parameter that holds the value.


class Handshake:
    """The requests that set up one agent process for its prompt, and what the agent answered."""

    def __init__(self, connection: AcpConnection, name: str, cwd: str) -> None:
        self.session = ""
        self._connection = connection
        self._name = name
        self._session_params = {"cwd": cwd, "mcpServers": []}
        self._agent: Json = {}
        self._offered: Json = {}

    @property
    def is_cursor(self) -> bool:
        return any(method.get("id") == "cursor_login" for method in mappings(self._agent.get("authMethods")))

    @property
    def sign_in(self) -> str:
        """The agent's own advice on how to sign in."""
        methods = mappings(self._agent.get("authMethods"))
        return "; ".join(
            string(method.get("description")) or string(method.get("name")) for method in methods
        )

    @property
    def reopen_method(self) -> str | None:
        """The method that opens an earlier conversation, if the agent has one."""
        capabilities = mapping(self._agent.get("agentCapabilities"))
        if capabilities.get("loadSession"):
            return "session/load"
        if mapping(capabilities.get("sessionCapabilities")).get("resume") is not None:
            return "session/resume"
        return None

    async def greet(self) -> None:
        """Send `initialize`. No `authenticate` follows: with only an API key, Cursor's would open a browser."""
        try:
            async with asyncio.timeout(_GREETING_S):
                self._agent = await self._connection.call("initialize", _HELLO)
        except TimeoutError:
            raise NotInstalled(
                f"{self._name} gave no answer to ACP's greeting in {_GREETING_S} s.",
                "Check that its command starts it in ACP mode, and update it.",
            ) from None
        version = self._agent.get("protocolVersion")
        if version != _PROTOCOL:
            raise Unsupported(
                f"{self._name} speaks version {one_line(str(version), 20)} of ACP, not {_PROTOCOL}.",
                "Update whichever of it and Outrider is older.",
            )

    async def begin(self) -> None:
        self._offered = await self._connection.call("session/new", self._session_params)
        self.session = string(self._offered.get("sessionId"))
        if not self.session:
            raise Unsupported(f"{self._name} began a conversation and gave it no id.", "Update it.")

    async def reopen(self, session: str) -> None:
        if self.reopen_method is None:
            raise cannot_reopen(self._name)
        try:
            self._offered = await self._connection.call(
                self.reopen_method, {"sessionId": session, **self._session_params}
            )
        except RpcError as error:
            if error.code == AUTH_REQUIRED:
                raise
            raise ConversationLost(
                f"{self._name} cannot reopen this session's conversation, so a follow-up would start from"
                f' nothing: "{error_text(error)}".',
                "Start a new session.",
            ) from None
        self.session = session

    async def choose_mode(self, *, plan: bool, reopened: bool) -> None:
        """Switch the agent's own plan mode on or off. That only tells its model to plan; `Restrictions` enforces it."""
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
        """Turn a message into the content blocks of `session/prompt`."""
        capabilities = mapping(self._agent.get("agentCapabilities"))
        if message.images and not mapping(capabilities.get("promptCapabilities")).get("image"):
            raise Unsupported(f"{self._name} cannot take images.", "Leave them out.")
        blocks: list[Json] = [{"type": "text", "text": message.text}]
        for image in message.images:
            if image.data:
                blocks.append({"type": "image", "data": image.data, "mimeType": image.mime_type})
            else:
                blocks.append({"type": "resource_link", "uri": image.url, "name": "image"})
        return blocks

    def _setting(self, noun: str) -> AgentSetting:
        """Find how the agent offers its "mode" or its "model"."""
        older_form = mapping(self._offered.get(f"{noun}s"))
        # Cursor's modes were only ever recorded being set in the older way.
        if not (older_form and noun == "mode"):
            for option in mappings(self._offered.get("configOptions")):
                if noun in (option.get("category"), option.get("id")):
                    return _config_option_setting(option)
        key = f"{noun}Id"
        choices = mappings(older_form.get(f"available{noun.title()}s"))
        values = [string(choice.get(key, choice.get("id"))) for choice in choices]
        current = string(older_form.get(f"current{noun.title()}Id"))
        return AgentSetting(current, values, f"session/set_{noun}", {}, key)

    async def _set(self, setting: AgentSetting, value: str) -> None:
        if value != setting.current:
            params = {"sessionId": self.session, **setting.params, setting.key: value}
            await self._connection.call(setting.method, params)


def cannot_reopen(name: str) -> ConversationLost:
    return ConversationLost(
        f"{name} cannot reopen a conversation, so a follow-up would start from nothing.",
        "Start a new session.",
    )


def _config_option_setting(option: Json) -> AgentSetting:
    values: list[str] = []
    for entry in mappings(option.get("options")):
        # An entry is either a choice or a group of choices.
        choices = mappings(entry.get("options")) or [entry]
        values += [string(choice.get("value")) for choice in choices]
    current = string(option.get("currentValue"))
    return AgentSetting(current, values, "session/set_config_option", {"configId": option.get("id")}, "value")
