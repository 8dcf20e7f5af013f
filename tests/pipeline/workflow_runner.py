"""Plays the generated workflows job by job, with their own commands."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from outrider.client import daemon_control
from outrider.host.paths import Home
from outrider.pipeline import workflow_files
from tests.support import git

PROGRAMS = Path(sys.executable).parent


class Runner:
    """Each job gets new folders and only the variables that it names. `public` is all that a reader sees."""

    run_id = 7

    def __init__(self, forge, folder):
        self.forge = forge
        self.folder = folder
        self.artifacts = folder / "artifacts"
        self.log = self.summary = self.public = ""
        self.values = {
            "secrets.GH_BOT_TOKEN": forge.env["GH_BOT_TOKEN"],
            "secrets.CURSOR_API_KEY": "key_" + "0f" * 32,
            "matrix.platform": "default",
        }
        self.env = {name: value for name, value in os.environ.items() if name != "GH_BOT_TOKEN"}
        self.env |= {
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTOR": "maintainer",
            "GITHUB_RUN_ID": str(self.run_id),
        }
        self.env["PATH"] += f"{os.pathsep}{PROGRAMS}"

    def play(self, job, code=0, flow="ticket"):
        """Gives the job's log."""
        jobs = yaml.safe_load(workflow_files.workflows()[f".github/workflows/outrider-{flow}.yml"])["jobs"]
        temp = self.folder / f"{job}-{os.urandom(4).hex()}"
        self.workspace = temp / "workspace"
        self.workspace.mkdir(parents=True)
        (temp / "summary").touch()
        self.values["runner.temp"] = str(temp)
        self.log = ""
        ended = 0
        for step in jobs[job]["steps"]:
            if ended and step.get("if") != "always()":
                continue
            if "uses" in step:
                self._use(step["uses"], {name: self._filled(text) for name, text in step["with"].items()})
            elif not step["name"].startswith("Install"):
                ended = self._run(job, step, temp)
        daemon_control.stop(Home.find(temp / "home"))
        self.summary = (temp / "summary").read_text()
        self.public += self.log + self.summary
        assert ended == code, self.log
        return self.log

    def _use(self, action, inputs):
        if "checkout" in action:
            git(self.workspace, "clone", "-q", "--depth=1", self.forge.remote.as_uri(), ".")
        elif "upload" in action and os.path.exists(inputs["path"]):
            shutil.rmtree(self.artifacts / inputs["name"], ignore_errors=True)
            shutil.copytree(inputs["path"], self.artifacts / inputs["name"])
        elif "download" in action:
            shutil.copytree(self.artifacts / inputs["name"], inputs["path"])

    def _run(self, job, step, temp):
        env = self.env | {name: self._filled(text) for name, text in step.get("env", {}).items()}
        env |= {"RUNNER_TEMP": str(temp), "OUTRIDER_HOME": str(temp / "home")}
        env |= {"GITHUB_OUTPUT": str(temp / "outputs"), "GITHUB_STEP_SUMMARY": str(temp / "summary")}
        (temp / "outputs").write_text("")
        done = subprocess.run(
            ["sh", "-c", step["run"]], cwd=self.workspace, env=env, capture_output=True, text=True
        )
        self.log += done.stdout + done.stderr
        for name, value in re.findall(r"(\w+)<<\w+\n(.*)\n", (temp / "outputs").read_text()):
            self.values[f"steps.{step.get('id')}.outputs.{name}"] = value
            self.values[f"needs.{job}.outputs.{name}"] = value
        return done.returncode

    def _filled(self, text):
        def value(expression):
            return next(filter(None, map(self.values.get, re.findall(r"[\w.]+", expression[1]))), "")

        return re.sub(r"\$\{\{(.*?)\}\}", value, str(text))
