"""What a delegated run asks of the guard. It is kept in the run's folder, for hooks that find no daemon."""

from __future__ import annotations

import json
import os

from outrider.host.files import read_if_there, write_whole
from outrider.host.paths import Home, private_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any, TypedDict

    from outrider.core.capabilities import Capabilities
    from outrider.guard.secrets.fingerprints import Print
    from outrider.host.sandbox.hooks.view import SandboxView

    class RunNote(TypedDict, total=False):
        """What the guard tells a run's monitor of one event. Without a verdict, it has only the first two."""

        source: str
        event: str
        id: str  # The decision's.
        call: str  # The call's fingerprint.
        call_id: str
        is_named: bool  # Whether the call has a real id. If not, `call_id` is its time.
        verdict: str
        rule: str | None
        text: str
        reason: str
        changes: bool  # It is a command or an edit.
        passes: bool
        problems: list[str]  # With the policy's files.


# How OUTRIDER_RUN begins for a reviewer's run, and for a worker.
REVIEW_PREFIX = "review-"
WORKER_PREFIX = "worker-"

_FILE_NAME = "orders.json"


class RunContext:
    """The names of its attributes are the keys in its file."""

    def __init__(self, run: str, **fields: Any) -> None:
        self.run = run
        self.session = ""
        self.runtime = ""
        self.mode = "agent"
        self.tree = ""  # The top of its checkout.
        self.cwd = ""  # Where its agent starts.
        self.user_home = ""
        self.conversation = ""
        self.unguarded = False
        self.stage = ""  # This and `trace` are a pipeline's.
        self.trace = ""
        self.mcp_allow: list[str] | None = None
        self.policies: list[str] = []  # Further folders whose .outrider/policy.toml applies.
        self.hooked = False  # Its calls must meet our hook.
        self.results_from_stream = False  # No hook reports how its calls end.
        self.secret_prints: list[Print] = []  # Of its caller's secrets, salted with the run's id.
        self.begun = False  # It has left the queue.
        vars(self).update(fields)

    @property
    def capabilities(self) -> Capabilities:
        """What the run's runtime can do."""
        from outrider.core.capabilities import capabilities_of  # Most hooks belong to no run.

        return capabilities_of(self.runtime)

    def is_in(self, sandbox: SandboxView) -> bool:
        """Whether the sandbox is this run's, or that of the worker which serves it."""
        if sandbox.mark.startswith(WORKER_PREFIX):
            return self.capabilities.uses_worker and self.tree == sandbox.tree
        return self.run == sandbox.mark

    @classmethod
    def read(cls, home: Home, run: str) -> RunContext | None:
        data = read_if_there(os.path.join(home.runs, run, _FILE_NAME))
        return cls(**json.loads(data)) if data else None

    @classmethod
    def all(cls, home: Home) -> Iterator[RunContext]:
        """Yield the context of each run that has begun."""
        for run in os.listdir(home.runs) if os.path.isdir(home.runs) else ():
            context = cls.read(home, run)
            if context and context.begun:
                yield context

    def write(self, home: Home) -> None:
        folder = private_folder(os.path.join(home.runs, self.run))
        write_whole(os.path.join(folder, _FILE_NAME), json.dumps(vars(self)).encode())

    def notes_file(self, home: Home) -> str:
        """Return the path of the file to which each hook of the run adds a `RunNote`."""
        return os.path.join(home.runs, self.run, "hooked.jsonl")


def find_context(
    known: Iterable[RunContext], run_variable: str, conversation: str, workspace: str
) -> RunContext | None:
    """Return the run that a hook belongs to. `run_variable` is OUTRIDER_RUN, which in a worker names no run."""
    if run_variable.startswith(REVIEW_PREFIX):
        return RunContext(run_variable, mode="plan")

    def evidence(context: RunContext) -> tuple[bool, ...]:
        """Return the signs that the hook is this run's, the strongest first."""
        is_named = context.run == run_variable
        has_conversation = bool(conversation) and context.conversation == conversation
        is_on_worker = (
            run_variable.startswith(WORKER_PREFIX)
            and context.capabilities.uses_worker
            and context.tree == workspace
        )
        may_write_on_worker = is_on_worker and context.mode != "plan"
        return is_named, has_conversation, may_write_on_worker, is_on_worker

    best = max(known, key=evidence, default=None)
    return best if best and any(evidence(best)) else None
