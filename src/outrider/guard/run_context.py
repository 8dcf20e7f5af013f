"""What a delegated run asks of the guard. It is kept in the run's folder, for hooks that find no daemon."""

from __future__ import annotations

import json
import os

from outrider.core.capabilities import capabilities_of
from outrider.host.files import read_if_there, write_whole
from outrider.host.paths import Home, private_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from outrider.guard.secrets.fingerprints import Print

REVIEW = "review-"  # How the id of a reviewer's run begins.


class RunContext:
    def __init__(self, run: str, **fields: Any) -> None:
        self.run = run
        self.session = ""
        self.runtime = ""
        self.mode = "agent"
        self.tree = ""
        self.cwd = ""
        self.user_home = ""
        self.conversation = ""
        self.unguarded = False
        self.stage = ""
        self.trace = ""
        self.mcp_allow: list[str] | None = None
        self.policies: list[str] = []  # Further folders whose .outrider/policy.toml applies.
        self.hooked = False  # Its calls must meet our hook.
        self.results_from_stream = False  # No hook reports how its calls end.
        self.secret_prints: list[Print] = []  # Of its caller's secrets, salted with the run's id.
        self.begun = False
        vars(self).update(fields)

    @classmethod
    def read(cls, home: Home, run: str) -> RunContext | None:
        data = read_if_there(os.path.join(home.runs, run, "orders.json"))
        return cls(**json.loads(data)) if data else None

    @classmethod
    def all(cls, home: Home) -> Iterator[RunContext]:
        for run in os.listdir(home.runs) if os.path.isdir(home.runs) else ():
            if (orders := cls.read(home, run)) and orders.begun:
                yield orders

    def write(self, home: Home) -> None:
        folder = private_folder(os.path.join(home.runs, self.run))
        write_whole(os.path.join(folder, "orders.json"), json.dumps(vars(self)).encode())

    def notes(self, home: Home) -> str:
        """The file to which each hook of the run adds a line."""
        return os.path.join(home.runs, self.run, "hooked.jsonl")


def pick(known: Iterable[RunContext], mark: str, conversation: str, root: str) -> RunContext | None:
    """The run that a hook belongs to. `mark` is OUTRIDER_RUN, which in a worker names only the worker."""
    if mark.startswith(REVIEW):
        return RunContext(mark, mode="plan")

    def claim(orders: RunContext) -> tuple[bool, ...]:
        served = (
            mark.startswith("worker-") and capabilities_of(orders.runtime).uses_worker and orders.tree == root
        )
        talking = bool(conversation) and orders.conversation == conversation
        return orders.run == mark, talking, served and orders.mode != "plan", served

    best = max(known, key=claim, default=None)
    return best if best and any(claim(best)) else None
