"""Runs the stand-in for cursor-agent directly, and reads what it prints."""

import json
import os
import subprocess

from outrider.testing import CursorAgent

STREAM = ("-p", "--output-format", "stream-json")
ADVISED = (*STREAM, "--stream-partial-output", "--trust")


class Printed:
    def __init__(self, done):
        self.code = done.returncode
        self.stdout = done.stdout.decode()
        self.stderr = done.stderr.decode()

    @property
    def events(self):
        return [json.loads(line) for line in self.stdout.split("\n") if line]

    @property
    def kinds(self):
        return [event["type"] for event in self.events]

    @property
    def text(self):
        return self.events[-1]["result"]

    @property
    def chat(self):
        return self.events[0]["session_id"]

    @property
    def results(self):
        done = [
            e["tool_call"] for e in self.events if e["type"] == "tool_call" and e["subtype"] == "completed"
        ]
        return [body["result"] for call in done for key, body in call.items() if key.endswith("ToolCall")]

    @property
    def outcomes(self):
        return [next(iter(result)) for result in self.results]


class AgentDriver:
    """A stand-in, and a folder to run it in."""

    def __init__(self, folder):
        self.agent = CursorAgent(folder / "it's a bin")
        self.work = folder / "work é"
        self.work.mkdir()

    def run(self, *argv, prompt="Go", cwd=None, **env):
        done = subprocess.run(
            ["cursor-agent", *argv],
            input=prompt.encode(),
            cwd=cwd or self.work,
            env=os.environ | self.agent.env | {name: str(value) for name, value in env.items()},
            capture_output=True,
            timeout=60,
        )
        return Printed(done)

    def play(self, *steps, flags=("--force",)):
        self.agent.play(steps)
        return self.run(*ADVISED, *flags)


def shape(value):
    """The names and types in a JSON value."""
    return {key: shape(item) for key, item in value.items()} if isinstance(value, dict) else type(value)
