"""Answers to what an agent asks: leave for a call, a person's choice, and Cursor's own methods."""

import os
from collections.abc import Awaitable, Callable, Sequence

from outrider.core.errors import OutriderError
from outrider.core.events import Item, Lifecycle
from outrider.core.json_text import mapping, mappings, string
from outrider.core.questions import Choice, Question
from outrider.core.runtime import Journal, Stopped
from outrider.host.jsonrpc import METHOD_NOT_FOUND, RpcError
from outrider.runtimes.acp.permissions import Fence
from outrider.runtimes.acp.tool_calls import Json
from outrider.runtimes.acp.turn_events import Turn
from outrider.runtimes.tool_calls import todo_list

_CANCELLED: Json = {"outcome": "cancelled"}
_SKIP = "__ask_question_skip__"  # Marks a question of Cursor's that comes as a permission request.
_ONLY_FOR_GOOD = "The agent offered no way to allow this call just once."
_NOT_CHOSEN = "None of the ways to allow this call was chosen."


class Requests:
    def __init__(
        self, journal: Journal, turn: Turn, fence: Fence, record: Callable[[Sequence[Item]], Awaitable[None]]
    ) -> None:
        self._journal = journal
        self._turn = turn
        self._fence = fence
        self._record = record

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
                await self._record([todo_list(todos, merge=bool(params.get("merge")))])
                return {"outcome": "accepted", "todos": todos}
            case "cursor/create_plan":
                # Taking a plan grants nothing: the mode and its fence stay as they are.
                plan = Lifecycle("plan", text=string(params.get("plan")))
                todos = mappings(params.get("todos"))
                await self._record([plan, todo_list(todos, merge=False)] if todos else [plan])
                return {"outcome": "accepted"}
            case "cursor/task":
                await self._record([Lifecycle("subagent", text=string(params.get("description")))])
                return {"outcome": "completed"}
            case "cursor/generate_image":
                path = string(params.get("filePath"))
                await self._record([Lifecycle("image", text=path or string(params.get("description")))])
                return {"outcome": "generated", "filePath": path} if path else {"outcome": "rejected"}
        raise not_offered()

    async def _permission(self, fields: Json, options: list[Json]) -> Json:
        # An option "for always" is never taken: the agent would save it, and stop asking.
        once, rejecting = (
            [
                Choice(string(o.get("optionId")), string(o.get("name")))
                for o in options
                if o.get("kind") == kind
            ]
            for kind in ("allow_once", "reject_once")
        )
        if any(option.get("optionId") == _SKIP for option in options):
            texts = (
                string(mapping(part.get("content")).get("text")) for part in mappings(fields.get("content"))
            )
            text = "\n".join(dict.fromkeys(filter(None, (string(fields.get("title")), *texts))))
            return _selected(next(iter(await self._ask(text, once)), _SKIP))
        call, use, items = self._turn.asking(fields)
        await self._record(items)
        try:
            reason = self._fence.refusal(use) or await self._journal.refusal(use)
        except OutriderError as error:
            reason = str(error)
        if reason is None:
            ids = await self._ask(use.title, once, approval=True) if once[1:] else [each.id for each in once]
            if ids:
                call.allowed = True
                return _selected(ids[0])
            reason = _NOT_CHOSEN if once else _ONLY_FOR_GOOD
        await self._record(self._turn.refuse(call, reason))
        return _selected(rejecting[0].id) if rejecting else _CANCELLED

    async def _questions(self, title: str, questions: list[Json]) -> Json:
        answers = []
        for question in questions:
            choices = [
                Choice(string(option.get("id")), string(option.get("label")))
                for option in mappings(question.get("options"))
            ]
            text = "\n".join(dict.fromkeys(filter(None, (title, string(question.get("prompt"))))))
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
