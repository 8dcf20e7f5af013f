"""Holds the service's agents and runs, and the rules for changing them."""

import asyncio
import uuid
from collections.abc import Sequence
from pathlib import Path

from outrider.testing.script import Turn, turn_for
from outrider.testing.service.agents_and_runs import Agent, Json, Prompt, Run, Site
from outrider.testing.service.options import ServiceOptions
from outrider.testing.service.player import Player
from outrider.testing.service.refusals import Refusal
from outrider.testing.service.stream_history import History
from outrider.testing.service.workers import Workers


class Cloud:
    """Everything that the service knows, apart from HTTP."""

    def __init__(self, script: Sequence[Turn], workspace: Path, options: ServiceOptions) -> None:
        self.options = options
        self.agents: dict[str, Agent] = {}
        self.runs: dict[str, Run] = {}
        self.workers = Workers()
        self._workspace = workspace
        self.play(script)

    def play(self, script: Sequence[Turn]) -> None:
        self._script = script
        self._prompts = 0

    def site_for(self, body: Json) -> Site:
        """Decide where the tools of the agent that `body` creates will act."""
        env = body.get("env", {})
        if env.get("type") != "machine":
            return Site(self._workspace, "/workspace")
        name = env.get("name", "")
        root = self.workers.folder_for(name, body["repos"][0]["url"])
        return Site(Path(root), root, name)

    def agent(self, id: str) -> Agent:
        if id not in self.agents:
            raise Refusal(404, "agent_not_found", f"There is no agent {id}.")
        return self.agents[id]

    def run(self, id: str, agent: Agent | None = None) -> Run:
        run = self.runs.get(id)
        if run is None or (agent and run.agent is not agent):
            raise Refusal(404, "run_not_found", f"There is no run {id}.")
        return run

    def create(self, body: Json, creating_s: float | None) -> Run:
        id = body.get("agentId") or f"bc-{uuid.uuid4()}"
        if id in self.agents:
            raise Refusal(409, "agent_id_conflict", f"Agent {id} exists already.")
        agent = Agent(id, body, self.site_for(body))
        self.agents[id] = agent
        return self._start(agent, self._prompt(body["prompt"]["text"]), creating_s)

    def follow_up(self, agent: Agent, text: str, creating_s: float | None = None, goal: bool = False) -> Run:
        _refuse_archived(agent)
        if not agent.runs[-1].ended:
            raise Refusal(409, "agent_busy", f"Agent {agent.id} has an active run.")
        return self._start(agent, self._prompt(text), creating_s, goal)

    def steer(self, agent: Agent, text: str) -> Json:
        _refuse_archived(agent)
        run = agent.runs[-1]
        if run.steerable:
            run.steers.append(self._prompt(text))
            return {"delivery": "steered", "runId": run.id}
        agent.queued.append(self._prompt(text))
        self._start_queued(agent)
        return {"delivery": "queued"}

    def cancel(self, run: Run) -> None:
        if run.ended or run.status == "CREATING":
            raise Refusal(409, "run_not_cancellable", f"Run {run.id} is {run.status}.")
        if run.task:
            asyncio.get_running_loop().call_later(self.options["cancel_delay_s"], run.task.cancel)

    def archive(self, agent: Agent) -> None:
        agent.archived = True
        run = agent.runs[-1]
        run.history.wake()
        if run.task:
            run.task.cancel()

    async def close(self) -> None:
        for agent in self.agents.values():
            self.archive(agent)
        await asyncio.gather(*(run.task for run in self.runs.values() if run.task), return_exceptions=True)

    def _prompt(self, text: str) -> Prompt:
        """Pair a prompt with the next turn of the script."""
        self._prompts += 1
        return Prompt(text, turn_for(self._script, self._prompts - 1))

    def _start(
        self, agent: Agent, prompt: Prompt, creating_s: float | None = None, goal: bool = False
    ) -> Run:
        prefix = "run-goal" if goal else "run"
        run = Run(f"{prefix}-{uuid.uuid4()}", agent, prompt, History(agent.ids))
        if agent.runs:
            agent.runs[-1].history.wake()  # The agent's stream waits there.
        agent.runs.append(run)
        self.runs[run.id] = run
        run.task = asyncio.create_task(self._play(run, creating_s))
        return run

    async def _play(self, run: Run, creating_s: float | None) -> None:
        if creating_s is None:
            creating_s = self.options["creating_s"]
        await Player(run, self.options, self.workers).play(creating_s)
        run.agent.queued.extendleft(reversed(run.steers))
        self._start_queued(run.agent)

    def _start_queued(self, agent: Agent) -> None:
        if agent.queued and agent.runs[-1].ended and not agent.archived:
            self._start(agent, agent.queued.popleft())


def _refuse_archived(agent: Agent) -> None:
    if agent.archived:
        raise Refusal(409, "agent_archived", f"Agent {agent.id} is archived.")
