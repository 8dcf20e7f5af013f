"""Starts the service's process, and controls it over its stdin and stdout, which no outage touches."""

import contextlib
import json
import os
import subprocess
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self, Unpack, get_args

from multidict import CIMultiDict

from outrider.core.errors import ServiceError, UsageError
from outrider.host.process.own_processes import module_command
from outrider.testing.script import Step, StrPath, Turn, as_script
from outrider.testing.service.frames import Frame, parse
from outrider.testing.service.options import DEFAULT_OPTIONS, Endpoint, Fault, Routing, ServiceOptions

DEFAULT_KEY = "crsr_" + "5eed" * 16
_EXIT_TIMEOUT_S = 10


class Request(NamedTuple):
    """A request that the service received."""

    method: str
    path: str  # With its query.
    headers: Mapping[str, str]  # Names match in any letter case.
    body: Any  # Parsed JSON, else the text; None if empty.
    time: float
    endpoint: str | None


class Run(NamedTuple):
    """One run of an agent, with its status in Cursor's words."""

    id: str
    prompt: str
    status: str


class Agent(NamedTuple):
    """A cloud agent, with the body of the request that created it."""

    id: str
    body: dict[str, Any]
    runs: list[Run]


class Worker(NamedTuple):
    """A self-hosted worker that is connected."""

    name: str
    repo: str
    root: str


class CursorService:
    """Cursor's cloud service on a loopback port, playing a script. Use it in a `with` statement."""

    url: str
    pid: int
    workspace: Path

    def __init__(
        self,
        *turns: Turn | Step,
        key: str = DEFAULT_KEY,
        workspace: StrPath | None = None,
        **options: Unpack[ServiceOptions],
    ) -> None:
        check_names("option", options, ServiceOptions.__annotations__)
        if workspace is not None and not os.path.isdir(workspace):
            raise UsageError(f"The workspace {workspace} is not a folder.", "Make it first, or give none.")
        self.key = key
        self._setup = {
            "script": as_script(turns),
            "key": key,
            "workspace": None if workspace is None else os.path.abspath(workspace),
            "options": DEFAULT_OPTIONS | options,
        }
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self._process = subprocess.Popen(
            module_command("outrider.testing.service"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is the caller's to handle.
        )
        try:
            self.url, workspace = self._ask("start", **self._setup)
        except BaseException:
            self.__exit__()
            raise
        self.pid = self._process.pid
        self.workspace = Path(workspace)
        return self

    def __exit__(self, *_: object) -> None:
        process = self._process
        self._process = None
        if process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(b"\n", _EXIT_TIMEOUT_S)
            process.kill()
            process.wait()

    @property
    def env(self) -> dict[str, str]:
        """The variables that point a client at this service."""
        return {"CURSOR_API_KEY": self.key, "CURSOR_BACKEND_URL": self.url}

    def play(self, *turns: Turn | Step) -> None:
        """Replace the script. The next prompt plays its first turn."""
        self._ask("play", script=as_script(turns))

    def requests(self, endpoint: Endpoint | None = None) -> list[Request]:
        """The requests received, oldest first: all of them, or those to one endpoint."""
        if endpoint:
            check_names("endpoint", [endpoint], get_args(Endpoint))
        rows = self._ask("requests", endpoint=endpoint)
        return [Request(**row | {"headers": CIMultiDict(row["headers"])}) for row in rows]

    def agents(self) -> list[Agent]:
        """The agents, each with its create request and its runs, oldest first."""
        return [Agent(id, body, [Run(*run) for run in runs]) for id, body, runs in self._ask("agents")]

    def frames(self, run_id: str) -> list[Frame]:
        """A run's history so far. Heartbeats, and each `status` but the last, are no part of it."""
        return list(parse(self._ask("history", run_id=run_id)))

    def said(self, run_id: str) -> str:
        """All that the agent has said in a run."""
        frames = (frame for frame in self.frames(run_id) if frame.event == "assistant")
        return "".join(frame.data.get("text", "") for frame in frames if isinstance(frame.data, dict))

    def start_run(self, agent_id: str, prompt: str, *, goal: bool = False) -> str:
        """Start a run as a person does on cursor.com, and give its id. A `goal` run cannot be read by id."""
        return str(self._ask("start_run", agent_id=agent_id, prompt=prompt, goal=goal))

    def workers(self) -> list[Worker]:
        """The self-hosted workers that are connected now."""
        return [Worker(*row) for row in self._ask("workers")]

    def route(self, how: Routing) -> None:
        """How runs reach workers from now on: `never`, or with each create `refused` (400) or `forbidden` (403)."""
        check_names("routing", [how], get_args(Routing))
        self._ask("route", how=how)

    def cut_workers(self, seconds: float) -> None:
        """Cut every worker's link, and take none for a time. Their processes stay. Returns at once."""
        self._ask("cut_workers", seconds=seconds)

    def outage(self, seconds: float) -> None:
        """Cut every connection and refuse new ones for a time, while runs go on. Returns at once."""
        self._ask("outage", seconds=seconds)

    def fault(self, endpoint: Endpoint, *, times: int | None = 1, **fault: Unpack[Fault]) -> None:
        """Spoil the next `times` requests to an endpoint, or all with None. Faults queue up in order."""
        check_names("endpoint", [endpoint], get_args(Endpoint))
        check_names("fault", fault, Fault.__annotations__)
        self._ask("fault", endpoint=endpoint, times=times, fault=fault)

    def clear_faults(self) -> None:
        """Forget the faults that are still to come."""
        self._ask("clear_faults")

    def _ask(self, command: str, **arguments: object) -> Any:
        line = b""
        with self._lock, contextlib.suppress(BrokenPipeError):
            if self._process and self._process.stdin and self._process.stdout:
                self._process.stdin.write(json.dumps([command, arguments]).encode() + b"\n")
                self._process.stdin.flush()
                line = self._process.stdout.readline()
        if not line:
            raise ServiceError(
                "The stand-in service is not running.", "Use it inside `with CursorService(...) as service:`."
            )
        refusal, answer = json.loads(line)
        if refusal:
            raise UsageError(refusal)
        return answer


def check_names(kind: str, given: Iterable[str], known: Iterable[str]) -> None:
    """Raise a UsageError for the first of `given` that is not `known`."""
    for name in given:
        if name not in known:
            raise UsageError(f"The stand-in has no {kind} {name!r}.", f"Use one of: {', '.join(known)}.")
