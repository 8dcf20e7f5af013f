"""Plays one run, from CREATING to its result."""

import asyncio
import os
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NoReturn

from outrider.testing.script import Step, deltas
from outrider.testing.service import tool_calls
from outrider.testing.service.agents_and_runs import Prompt, Run, without_none
from outrider.testing.service.frames import encode, parse
from outrider.testing.service.options import ServiceOptions
from outrider.testing.service.workers import WorkerConnection, Workers
from outrider.testing.workspace import Outcome, kill_group, perform

_POLL_S = 0.01
_DELTAS_AT_ONCE = 100
_STEP_ID_GAP = 8
# Each delta is sent twice: as an event, and as an `interaction_update` of this type.
_UPDATE_TYPES = {"assistant": "text-delta", "thinking": "thinking-delta"}
# The loop's own pool is so small that a few long commands would hold up all other runs.
_THREADS = ThreadPoolExecutor(max_workers=1024)


class _Ended(Exception):
    """A step ended the run, with this status."""


class Player:
    """Turns each step of a run into frames of its stream."""

    def __init__(self, run: Run, options: ServiceOptions, workers: Workers) -> None:
        self._workers = workers
        self._worker: WorkerConnection | None = None
        self._run = run
        self._agent = run.agent
        self._history = run.history
        self._options = options
        self._step_began: float | None = None

    async def play(self, creating_s: float) -> None:
        try:
            await self._claim_worker()
            await self._wait_until_running(creating_s)
            await self._play_turn()
            await asyncio.sleep(self._options["result_delay_s"])
            self._end("FINISHED")
        except _Ended as ended:
            self._end(str(ended))
        except asyncio.CancelledError:
            self._end("CANCELLED")
        except Exception as error:  # noqa: BLE001 - A broken script must not leave its run alive.
            self._run.error = f"The stand-in could not play its script: {error!r}"
            self._end("ERROR")

    async def _claim_worker(self) -> None:
        name = self._agent.site.machine
        if name is not None:
            self._worker = self._workers.find(name, self._agent.repos[0]["url"])
            if self._worker is None:
                self._announce("RUNNING")
                await self._fail_for_lack_of_worker()
            self._worker.claim(self._run.id)

    async def _fail_for_lack_of_worker(self) -> NoReturn:
        """With no worker to be had, Cursor waits for a while, and then gives no reason."""
        await asyncio.sleep(self._options["unrouted_s"])
        raise _Ended("ERROR")

    async def _wait_until_running(self, creating_s: float) -> None:
        await asyncio.sleep(creating_s)
        if self._run.recorded:
            self._run.move_to("RUNNING")
        else:
            self._history.notify("heartbeat", {})
            self._announce("RUNNING")

    async def _play_turn(self) -> None:
        """Play the prompt's steps. A steer replaces those that are left with its own."""
        self._run.steerable = True
        steps = self._take_prompt(self._run.prompt, echo=not self._run.recorded)
        while steps:
            await self._play(steps.popleft())
            if steps and self._run.steers:
                steps = self._take_prompt(self._run.steers.popleft())
        self._end_turn()

    def _take_prompt(self, prompt: Prompt, echo: bool = True) -> deque[Step]:
        """Return the prompt's steps. With `echo`, the stream shows the prompt."""
        self._agent.prompts.append(prompt.text)
        if echo:
            self._begin_step()
            message = {"type": "user_message", "session_id": self._run.id, "text": prompt.text}
            self._update("user-message-appended", userMessage=message)
        return deque(prompt.turn)

    async def _play(self, step: Step) -> None:
        match step["step"]:
            case "say":
                await self._send_text("assistant", step["text"], step["delay_s"])
            case "think":
                await self._send_text("thinking", step["text"])
                self._update("thinking-completed", thinkingDurationMs=16)
            case "recall":
                await self._send_text("assistant", " | ".join(self._agent.prompts[:-1]))
            case "timestamps":
                await self._send_timestamps(step["count"], step["per_s"])
            case "read" | "edit" | "delete" | "shell" | "refused" | "todos" | "plan" | "open_call":
                await self._call(step)
            case "parallel":
                async with asyncio.TaskGroup() as group:
                    for inner_step in step["steps"]:
                        group.create_task(self._play(inner_step))
            case "pause":
                await asyncio.sleep(step["seconds"])
            case "wait_for":
                while not os.path.exists(step["path"]):
                    await asyncio.sleep(_POLL_S)
            case "hang":
                await asyncio.Event().wait()
            case "background":
                self._end_turn()
                self._announce("WAITING_FOR_BACKGROUND_WORK")
                await asyncio.sleep(step["seconds"])
            case "raw":
                self._history.append(step["text"].encode(errors="surrogateescape"))
            case "replay":
                self._replay(await asyncio.to_thread(Path(step["path"]).read_bytes))
            case "usage":
                self._run.input_tokens = step["input"]
                self._run.output_tokens = step["output"]
            case "push":
                self._agent.pushed = without_none(branch=step["branch"], prUrl=step["pr_url"])
            case "fail":
                self._run.error = step["message"]
                raise _Ended("ERROR")
            case "expire":
                raise _Ended("EXPIRED")
            case unknown:
                raise ValueError(f"there is no step {unknown!r}")

    async def _send_text(self, event: str, text: str, delay_s: float = 0) -> None:
        for count, delta in enumerate(deltas(text)):
            if count and (delay_s or count % _DELTAS_AT_ONCE == 0):
                await asyncio.sleep(delay_s)
            self._delta(event, delta)
        if event == "assistant":
            self._run.reply += text

    async def _send_timestamps(self, count: int, per_s: float) -> None:
        began = time.monotonic()
        for number in range(count):
            await asyncio.sleep(began + number / per_s - time.monotonic())
            stamp = f"{time.time_ns()} "
            self._delta("assistant", stamp)
            self._run.reply += stamp

    def _delta(self, event: str, text: str) -> None:
        self._begin_step()
        update = {"type": _UPDATE_TYPES[event], "text": text}
        self._history.emit((event, {"text": text}), ("interaction_update", update))
        self._update("token-delta", tokens=1)

    async def _call(self, step: Step) -> None:
        self._begin_step()
        self._run.reply = ""  # The result holds only what was said after the last call.
        tool = tool_calls.tool_for(step, self._agent.site.shown)
        call = tool_calls.Call(tool, self._history, self._options["truncate_bytes"])
        call.start()
        match step["step"]:
            case "open_call":
                return
            case "refused":
                call.complete(tool_calls.rejection(step))
            case "todos" | "plan":
                call.complete({"success": {}})
            case _:
                call.complete(tool_calls.result_of(tool, await self._act(step)))
        self._end_step()

    async def _act(self, step: Step) -> Outcome:
        if self._worker is None:
            return await _perform(step, self._agent.site.root)
        outcome = await self._worker.perform(self._agent.id, step)
        if outcome is None:
            await self._fail_for_lack_of_worker()
        return outcome

    def _replay(self, recording: bytes) -> None:
        start = recording.rfind(b"event: result\n")
        if start < 0:
            self._replay_unfinished(recording)
            return
        result = next(parse(recording[start:].decode())).data
        gap = recording.rfind(b"\n\n", 0, start)
        frame_start = 0 if gap < 0 else gap + 2
        self._history.result_offset = len(self._history.data) + frame_start
        self._history.append(recording)
        self._run.reply = result.get("text", "")
        self._run.error = result.get("error", {}).get("message", "")
        self._run.duration_ms = result.get("durationMs")
        self._run.recorded_git = result.get("git")
        raise _Ended(result["status"])

    def _replay_unfinished(self, recording: bytes) -> None:
        """A closing `error` and `done` belong to one connection, and the run goes on."""
        end = len(recording)
        for event in (b"event: done\n", b"event: error\n"):
            start = recording.rfind(event, 0, end)
            if start >= 0 and recording.count(b"event: ", start, end) == 1:
                end = start
        self._history.append(recording[:end])
        if end < len(recording):
            self._history.breaks[len(self._history.data)] = recording[end:]

    def _begin_step(self) -> None:
        if self._step_began is None:
            self._step_began = time.time()
            self._update("step-started", stepId=self._agent.step_id)

    def _end_step(self) -> None:
        if self._step_began is not None:
            self._update(
                "step-completed", stepId=self._agent.step_id, stepDurationMs=_ms_since(self._step_began)
            )
            self._agent.step_id += _STEP_ID_GAP
            self._step_began = None

    def _end_turn(self) -> None:
        if self._run.steerable:
            self._run.steerable = False
            self._update("turn-ended")
            self._end_step()

    def _update(self, type: str, **fields: object) -> None:
        self._history.emit(("interaction_update", {"type": type} | fields))

    def _announce(self, status: str) -> None:
        self._run.move_to(status)
        self._history.notify("status", {"runId": self._run.id, "status": status})

    def _end(self, status: str) -> None:
        run = self._run
        run.steerable = False
        if self._worker:
            self._worker.release(run.id)
        run.usage_known_at = time.time() + self._options["usage_delay_s"]
        run.move_to(status)
        if self._history.result_offset is not None:
            return
        run.duration_ms = _ms_since(run.created)
        self._history.result_offset = len(self._history.data)
        shown = "FINISHED" if status == "CANCELLED" else status
        self._history.append(encode("status", {"runId": run.id, "status": shown}))
        self._history.emit(("result", {"runId": run.id} | run.outcome("text")), ("done", {}))


async def _perform(step: Step, root: Path) -> Outcome:
    groups: list[int] = []
    cancelled = threading.Event()

    def on_spawn(group: int) -> None:
        groups.append(group)
        if cancelled.is_set():
            kill_group(group)

    try:
        return await asyncio.wrap_future(_THREADS.submit(perform, step, root, on_spawn=on_spawn))
    except asyncio.CancelledError:
        cancelled.set()
        for group in groups:
            kill_group(group)
        raise


def _ms_since(moment: float) -> int:
    return max(0, round((time.time() - moment) * 1000))
