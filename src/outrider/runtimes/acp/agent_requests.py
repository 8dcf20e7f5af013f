"""Answers what an ACP agent asks of us: permission for a call, a person's choice, and Cursor's own methods."""

import os
from collections.abc import Awaitable, Callable, Sequence

from outrider.core.errors import OutriderError
from outrider.core.events import Item, Lifecycle
from outrider.core.json_text import mapping, mappings, string
from outrider.core.questions import Choice, Question
from outrider.core.runtime import Journal, Stopped
from outrider.host.jsonrpc import METHOD_NOT_FOUND, RpcError
from outrider.runtimes.acp.permissions import Restrictions
from outrider.runtimes.acp.tool_calls import Json, content_texts
from outrider.runtimes.acp.turn_events import TurnState
from outrider.runtimes.tool_calls import todo_list

_CANCELLED: Json = {"outcome": "cancelled"}
_SKIP = "__ask_question_skip__"  # Marks a question of Cursor's that comes as a permission request.
_ONLY_FOR_GOOD = "The agent offered no way to allow this call just once."
_NOT_CHOSEN = "None of the ways to allow this call was chosen."


class Requests:
    """Answers the agent's requests during one turn."""

    def __init__(
        self,
        journal: Journal,
        turn: TurnState,
        restrictions: Restrictions,
        store: Callable[[Sequence[Item]], Awaitable[None]],
    ) -> None:
        self._journal = journal
        self._turn = turn
        self._restrictions = restrictions
        self._store = store

    async def answer(self, method: str, params: Json) -> Json:
        try:
            return {"outcome": _CANCELLED if self._turn.cancelled else await self._outcome(method, params)}
        except Stopped:
            return {"outcome": _CANCELLED}

    async def _outcome(self, method: str, params: Json) -> Json:
        match method:
            case "session/request_permission":
                return await self._permission(
                    mapping(params.get("toolCall")), mappings(params.get("options"))
                )
            case "cursor/ask_question":
                return await self._questions(string(params.get("title")), mappings(params.get("questions")))
            case "cursor/update_todos":
                todos = mappings(params.get("todos"))
                await self._store([todo_list(todos, merge=bool(params.get("merge")))])
                return {"outcome": "accepted", "todos": todos}
            case "cursor/create_plan":
                # Taking a plan grants nothing: the mode and its restrictions stay as they are.
                plan = Lifecycle("plan", text=string(params.get("plan")))
                todos = mappings(params.get("todos"))
                await self._store([plan, todo_list(todos, merge=False)] if todos else [plan])
                return {"outcome": "accepted"}
            case "cursor/task":
                await self._store([Lifecycle("subagent", text=string(params.get("description")))])
                return {"outcome": "completed"}
            case "cursor/generate_image":
                path = string(params.get("filePath"))
                await self._store([Lifecycle("image", text=path or string(params.get("description")))])
                return {"outcome": "generated", "filePath": path} if path else {"outcome": "rejected"}
        raise not_offered()

    async def _permission(self, fields: Json, options: list[Json]) -> Json:
        # An option "for always" is never taken: the agent would save it, and stop asking.
        allowing = _choices(options, "allow_once")
        rejecting = _choices(options, "reject_once")
        if any(option.get("optionId") == _SKIP for option in options):
            text = _distinct_lines(
                [string(fields.get("title")), *content_texts(mappings(fields.get("content")))]
            )
            chosen = await self._ask(text, allowing)
            return _selected(chosen[0] if chosen else _SKIP)

        call, use, items = self._turn.permission_asked(fields)
        await self._store(items)
        try:
            reason = self._restrictions.denial_reason(use) or await self._journal.denial_reason(use)
        except OutriderError as error:
            reason = str(error)
        if reason is None:
            chosen = [choice.id for choice in allowing]
            if len(chosen) > 1:
                chosen = await self._ask(use.title, allowing, approval=True)
            if chosen:
                call.allowed = True
                return _selected(chosen[0])
            reason = _NOT_CHOSEN if allowing else _ONLY_FOR_GOOD
        await self._store(self._turn.refuse(call, reason))
        return _selected(rejecting[0].id) if rejecting else _CANCELLED

    async def _questions(self, title: str, questions: list[Json]) -> Json:
        answers = []
        for question in questions:
            choices = [
                Choice(string(option.get("id")), string(option.get("label")))
                for option in mappings(question.get("options"))
            ]
            text = _distinct_lines([title, string(question.get("prompt"))])
            if ids := await self._ask(text, choices, multiple=bool(question.get("allowMultiple"))):
                answers.append({"questionId": question.get("id"), "selectedOptionIds": ids})
        return {"outcome": "answered", "answers": answers} if answers else {"outcome": "skipped"}

    async def _ask(
        self, text: str, choices: list[Choice], *, multiple: bool = False, approval: bool = False
    ) -> list[str]:
        # The agent's own ids repeat, and a late answer must not fit the next question.
        return await self._journal.ask(Question(os.urandom(6).hex(), text, choices, multiple, approval))


def not_offered() -> RpcError:
    return RpcError(METHOD_NOT_FOUND, "Method not found")


def _selected(option: str) -> Json:
    return {"outcome": "selected", "optionId": option}


def _choices(options: list[Json], kind: str) -> list[Choice]:
    of_kind = [option for option in options if option.get("kind") == kind]
    return [Choice(string(option.get("optionId")), string(option.get("name"))) for option in of_kind]


def _distinct_lines(texts: list[str]) -> str:
    """Join the texts, without the empty ones and repeats."""
    return "\n".join(text for text in dict.fromkeys(texts) if text)
