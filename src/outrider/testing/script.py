"""The script that both stand-ins play.

A script is a list of turns and a turn is a list of steps. The Nth prompt that a stand-in receives plays
the Nth turn, and the last turn repeats. A step is a JSON-able dict whose `step` key names its function.
"""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

Step = dict[str, Any]
Turn = Sequence[Step]
StrPath = str | os.PathLike[str]

SHELL_TIMEOUT_MS = 600_000
TODO_STATUSES = ("pending", "in_progress", "completed", "cancelled")


def say(text: str, delay_s: float = 0) -> Step:
    """Reply with `text` in small deltas, `delay_s` apart."""
    return {"step": "say", "text": text, "delay_s": delay_s}


def think(text: str) -> Step:
    """Reason aloud, in small deltas."""
    return {"step": "think", "text": text}


def read(path: StrPath) -> Step:
    """Read a file of the workspace."""
    return {"step": "read", "path": os.fspath(path)}


def edit(path: StrPath, content: str) -> Step:
    """Write a file of the workspace, making its folders."""
    return {"step": "edit", "path": os.fspath(path), "content": content}


def delete(path: StrPath) -> Step:
    """Delete a file of the workspace."""
    return {"step": "delete", "path": os.fspath(path)}


def shell(command: str, timeout_ms: int = SHELL_TIMEOUT_MS, cwd: StrPath = "") -> Step:
    """Really run `command` with sh: in `cwd` if that is given, or else where the last command ended."""
    step = {"step": "shell", "command": command, "timeout_ms": timeout_ms}
    if cwd:
        step["cwd"] = os.fspath(cwd)
    return step


def refused(command: str, reason: str = "") -> Step:
    """Report `command` as rejected. It is never run."""
    return {"step": "refused", "command": command, "reason": reason}


def todos(items: Iterable[tuple[str, str]]) -> Step:
    """Write the to-do list, from pairs of content and one of TODO_STATUSES."""
    pairs = [[content, status] for content, status in items]
    for _, status in pairs:
        if status not in TODO_STATUSES:
            raise ValueError(f"{status!r} is not a to-do status. Use one of: {', '.join(TODO_STATUSES)}.")
    return {"step": "todos", "items": pairs}


def plan(markdown: str) -> Step:
    """Hand in a plan, as in plan mode."""
    return {"step": "plan", "markdown": markdown}


def question(text: str, choices: Iterable[str], multiple: bool = False, as_permission: bool = False) -> Step:
    """ACP only: ask the user, and say the choices made. `as_permission` asks by a permission request."""
    asked = {"text": text, "choices": list(choices), "multiple": multiple, "as_permission": as_permission}
    return {"step": "question", **asked}


def pause(seconds: float) -> Step:
    """Stay silent for a time."""
    return {"step": "pause", "seconds": seconds}


def wait_for(path: StrPath) -> Step:
    """Stay silent until `path` exists, which holds a run at a known place."""
    return {"step": "wait_for", "path": os.path.abspath(path)}


def hang() -> Step:
    """Stay silent until cancelled."""
    return {"step": "hang"}


def open_call(command: str, timeout_ms: int = SHELL_TIMEOUT_MS) -> Step:
    """Start a shell call that never completes, and go on to the next step. `command` is never run."""
    return {"step": "open_call", "command": command, "timeout_ms": timeout_ms}


def recall() -> Step:
    """Say the earlier prompts of this conversation, joined by " | "."""
    return {"step": "recall"}


def raw(text: str) -> Step:
    """Put `text` in the stream as it is, adding no line end."""
    return {"step": "raw", "text": text}


def fail(message: str = "") -> Step:
    """End the run in error."""
    return {"step": "fail", "message": message}


def replay(path: StrPath) -> Step:
    """Play a recorded stream."""
    return {"step": "replay", "path": os.path.abspath(path)}


def usage(input: int, output: int) -> Step:
    """Set the tokens that the run reports."""
    return {"step": "usage", "input": input, "output": output}


def push(branch: str, pr_url: str | None = None) -> Step:
    """Cloud only: report a pushed branch, and its pull request."""
    return {"step": "push", "branch": branch, "pr_url": pr_url}


def background(seconds: float) -> Step:
    """Cloud only: end the turn, and stay in WAITING_FOR_BACKGROUND_WORK for a time."""
    return {"step": "background", "seconds": seconds}


def expire() -> Step:
    """Cloud only: end the run as EXPIRED."""
    return {"step": "expire"}


def parallel(*steps: Step) -> Step:
    """Cloud only: play `steps` at the same time, so that their calls interleave."""
    return {"step": "parallel", "steps": list(steps)}


def timestamps(count: int, per_s: float) -> Step:
    """Say `count` deltas, `per_s` a second, each being `time.time_ns()` and a space: for latency figures."""
    return {"step": "timestamps", "count": count, "per_s": per_s}


def as_script(turns: Iterable[Turn | Step]) -> list[list[Step]]:
    """The script for what a caller gave. A lone step counts as a turn, and no turn at all says "Done."."""
    script = [[turn] if isinstance(turn, dict) else list(turn) for turn in turns]
    for step in itertools.chain.from_iterable(script):
        if not isinstance(step, dict) or "step" not in step:
            raise TypeError(f"{step!r} is not a step. Give each turn as a list, such as [say('Hello')].")
    return script or [[say("Done.")]]


def turn_for(script: Sequence[Turn], index: int) -> Turn:
    """The turn for the prompt with this index, counted from 0."""
    return script[min(index, len(script) - 1)]


def deltas(text: str) -> Iterator[str]:
    """Cut `text` into pieces of a few characters, with no regard for words."""
    sizes = itertools.cycle((3, 7, 2, 5, 4))
    start = 0
    while start < len(text):
        end = start + next(sizes)
        yield text[start:end]
        start = end
