"""The protocols that an agent's hook dialect implements: payload to `Entry`, and verdict to answer.

Import this module only under TYPE_CHECKING, since a hook cannot afford to load `typing`.
"""

from collections.abc import Mapping
from typing import Any, Protocol

from outrider.guard.entry import Entry
from outrider.guard.hook_events import HookInput
from outrider.guard.secrets.withholding import Withholding
from outrider.guard.shell.working_folder import Route
from outrider.host.paths import Home


class HookPayload(Protocol):
    """What one payload says, from a hook or from the record. Text that it lacks is empty."""

    def conversation(self) -> str: ...

    def parent_conversations(self) -> list[str]:
        """Return the conversations that started this one, if it is a subagent's."""

    def child_conversation(self) -> str:
        """Return the conversation of the subagent that has ended."""

    def turn(self) -> str:
        """Return a text that is the same for all the calls that follow one prompt."""

    def workspace(self) -> str: ...

    def version(self) -> str:
        """Return the version of the agent's program."""

    def surface(self) -> str:
        """Return which of the agent's programs sent it: app, cli or sdk."""

    def call_id(self) -> str: ...

    def tool_name(self) -> str: ...

    def arguments(self) -> object:
        """Return the tool's input, decoded if it came as JSON text."""

    def shown_arguments(self) -> object:
        """Return the tool's input as a timeline shows it, at whichever gate."""

    def subagent_task(self) -> object: ...

    def prompt(self) -> str: ...

    def attachments(self) -> str:
        """Return a text that names what is attached to the prompt."""

    def agent_text(self) -> str:
        """Return the agent's reply or thought."""

    def title(self) -> str:
        """Return the text that best describes an event that is about no command or file."""

    def output(self) -> str:
        """Return what a call printed, or why it failed."""

    def was_refused(self) -> bool: ...

    def shell_outcome(self, *, failed: bool) -> str:
        """Return how a command ended, as one of the outcomes in `shell_folder.tracking`."""

    def ending(self) -> str:
        """Return a conversation's status after its turn, its session or its subagent has ended."""

    def without_private_text(self, withholding: Withholding) -> dict[str, object]:
        """Return the payload's fields, less the content of private files."""


class HookDialect(Protocol):
    """The event names, payloads and answers of one agent's hooks."""

    @property
    def event_kinds(self) -> Mapping[str, str]:
        """Each of its event names, with the kind from `hook_events`. The record stores the names."""

    def decode(self, data: bytes) -> dict[str, object]:
        """Return the fields of a hook's input. Raises ValueError, with a sentence for the user."""

    def read(self, fields: Mapping[str, Any]) -> HookPayload: ...

    def entry(
        self,
        hook: HookInput,
        payload: bytes | dict[str, object],
        *,
        user_home: str,
        tree: str,
        start: str,
        route: Route | None,
    ) -> Entry:
        """Describe the call for the rules. Never raises: what it cannot understand has a `flaw`.

        A run's `tree`, if given, replaces the payload's workspace. `start` is where the run's agent began.
        """

    def without_read_content(self, entry: Entry, fields: dict[str, object]) -> dict[str, object]:
        """Return the fields of a stopped call, less the content of the file that it would have read."""

    def permission_mode(self, hook: HookInput, payload: HookPayload) -> str:
        """Return the agent's permission mode if the payload does not tell it, else nothing."""

    def deferred_answer(self, home: Home, entry: Entry, payload: HookPayload) -> str:
        """Return ASK or ALLOW if the agent is then sure to ask its user about a held command, else nothing."""

    def gate_answer(self, permission: str, message: str) -> bytes:
        """Return what a hook prints at a gate. `permission` is ALLOW, DENY or ASK."""

    def event_answer(self, event: str, refusal: str) -> bytes:
        """Return what a hook prints for any other event. A `refusal` keeps a prompt from being sent."""
