"""Running the project's checks in a workspace that holds exactly one commit."""

from functools import cached_property
from typing import NamedTuple

from outrider.core.missing_dependencies import Missing, missing_in
from outrider.pipeline.job import Halt, Job
from outrider.pipeline.workspace import command_runner, preparation, sandboxed_commands


class FailedCheck(NamedTuple):
    command: str
    output: str
    blocked: str = ""  # What the sandbox probably kept from it, and the cure.

    @property
    def missing(self) -> list[Missing]:
        return missing_in(self.output)


class Checked(NamedTuple):
    failures: list[FailedCheck]
    patch_by_check: bytes = (
        b""  # What a check changed in the commit's files, as a patch. No later check was run.
    )

    @property
    def passed(self) -> bool:
        return not self.failures and not self.patch_by_check


class ChecksBeforeChange:
    """How the checks do before the change. They are run for that only once, and only if it is asked."""

    def __init__(self, job: Job) -> None:
        self._job = job

    @cached_property
    def _failures(self) -> dict[str, FailedCheck]:
        return {
            failure.command: failure for failure in run(self._job, self._job.inputs.start_commit).failures
        }

    def unable_to_start(self, failures: list[FailedCheck]) -> str | None:
        """Says which check lacks something that it lacked before too, and that no edit is likely to bring."""
        for failure in failures:
            if failure.blocked:
                return f"`{failure.command}` probably failed because of the sandbox. {failure.blocked}"
            for lack in failure.missing:
                before = self._failures.get(failure.command)
                if before and lack in before.missing:
                    return f"`{failure.command}` could not start: {lack}, as before the change."
        return None

    def described(self, failures: list[FailedCheck]) -> str:
        """Name each failed check, and say how it did before the change."""
        words = []
        for failure in failures:
            before = "failed before the change too" if failure.command in self._failures else "passed before"
            words.append(f"{failure.command} ({before})")
        return "; ".join(words)


def run(job: Job, commit: str) -> Checked:
    """Run the checks in a new workspace of `commit`. Raises Halt if the guard stops one."""
    if not job.inputs.checks:
        return Checked([])
    folder = job.clone_folder(preparation.CHECKS_CLONE)
    preparation.close(job, folder)  # A command that was killed may have left one.
    try:
        with command_runner.started() as run_batch:
            job.clones.exactly(folder, commit)
            _require_allowed(job, folder)
            workspace = preparation.set_up(job, folder)
            texts = [workspace.command(check, job.environment) for check in job.inputs.checks]
            env = preparation.environment(job, workspace)
            limit_s = job.options.check_timeout_s or 0
            batch = command_runner.Batch(workspace.path, texts, env, limit_s, commit)
            results = sandboxed_commands.run(job, batch, run_batch, is_set_up=False)
    except preparation.SetUpFailed as error:
        return Checked([FailedCheck(f"the set-up, {error.command}", error.output, error.blocked)])
    finally:
        preparation.close(job, folder)
    ran = zip(job.inputs.checks, results, strict=False)
    failures = [
        FailedCheck(check, result.output, result.blocked) for check, result in ran if result.code != 0
    ]
    return Checked(failures, results[-1].patch_by_check)


def _require_allowed(job: Job, folder: str) -> None:
    # Slow to load, and few commands come here.
    from outrider.guard.allowed_in_user_commands import standing
    from outrider.guard.entry.tool_calls import from_call
    from outrider.guard.policy import Policy, Verdict

    policy = Policy(job.home, job.base_settings)
    for check in job.inputs.checks:
        entry = from_call("Shell", {"command": check}, folder, folder)
        entry.stage = job.name
        ruled = policy.decide(entry)
        verdict = Verdict(standing(ruled.matches, is_set_up=False), ruled.problems)
        if verdict.stops:
            raise Halt(
                "refused", f"The guard's rule {verdict.rule} stops the check {check}: {verdict.reason}"
            )
