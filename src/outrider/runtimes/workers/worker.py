"""One of Cursor's self-hosted workers on this machine: its name, its files and its process."""

import hashlib
import os
import re
import socket
import subprocess
import time
from contextlib import suppress

import psutil
from msgspec import Struct

from outrider.core.errors import NotInstalled, StoreError
from outrider.core.limits import MIB
from outrider.core.redaction import Redactor, secrets_in
from outrider.core.runtime import Env
from outrider.host import files
from outrider.host.paths import Home, cannot_write, private_folder
from outrider.host.process import run_marks
from outrider.host.process.own_processes import RUN_ID_VARIABLE
from outrider.host.process.spawn import spawn
from outrider.host.process.terminate import end_marked
from outrider.runtimes.workers import environment_holder, metrics, systemd
from outrider.runtimes.workers.metrics import WorkerMetrics
from outrider.runtimes.workers.worker_sandbox import WorkerSandbox

_LOG_BYTES = 8 * MIB
_LOG_KEPT_BYTES = MIB
_CLOCK_ERROR_S = 1  # A process's start is counted from the boot, which is known to the second.


class WorkerState(Struct):
    """What lets a later daemon take the worker over. It is stored before the process starts."""

    name: str
    tree: str  # The work tree that it serves.
    mark: str  # Random, and carried by its processes: the proof that a pid is still this worker.
    account: str  # A digest of its key and service address.
    setup: str  # A digest of all else that it was started with.
    used: float  # When it last had a run.
    unit: str | None = None  # Its systemd service, if it is one.
    port: int = 0
    pid: int | None = None
    leases: list[str] = []  # The ids of the runs that use it.
    sandbox: WorkerSandbox | None = None


class WorkerFolder:
    """The files that one work tree's successive workers share."""

    def __init__(self, home: Home, digest: str) -> None:
        self.digest = digest
        self.path = os.path.join(home.workers, digest)
        self.data = os.path.join(self.path, "data")
        self.log = os.path.join(self.path, "log")
        self._name = os.path.join(self.path, "name")

    @classmethod
    def of(cls, home: Home, tree: str) -> "WorkerFolder":
        return cls(home, hashlib.sha256(os.fsencode(tree)).hexdigest()[:8])

    @property
    def given_name(self) -> str | None:
        """The name that this tree's workers have had, if there has been one."""
        return (files.read_if_there(self._name) or b"").decode() or None

    @property
    def name(self) -> str:
        """The worker's name. Agents are tied to it, so it stays when a laptop's hostname changes with its network."""
        host = re.sub(r"[^\w-]", "-", socket.gethostname().partition(".")[0], flags=re.ASCII)
        host = host.lstrip("-") or "machine"
        return self.given_name or f"{host}-{self.digest}"

    def clear(self, name: str) -> None:
        """Make the folder ready for a new worker of that name."""
        private_folder(self.data)
        files.write_whole(self._name, name.encode())
        files.write_whole(self.log, b"")

    def trim(self, env: Env) -> None:
        """Cut a long log to its last MiB, in place: the worker has it open for appending."""
        with suppress(FileNotFoundError):
            if os.path.getsize(self.log) > _LOG_BYTES:
                tail = self.output(env).encode()
                os.truncate(self.log, 0)
                with open(self.log, "ab") as file:
                    file.write(tail)

    def output(self, *envs: Env) -> str:
        """Return the log's last MiB, with the secrets of those environments redacted."""
        try:
            with open(self.log, "rb") as file:
                start = os.fstat(file.fileno()).st_size - _LOG_KEPT_BYTES
                if start > 0:
                    file.seek(start)
                    file.readline()  # Half a secret would not be recognised.
                text = file.read(_LOG_KEPT_BYTES).decode(errors="replace")
        except FileNotFoundError:
            return ""
        return Redactor(secret for env in envs for secret in secrets_in(env)).text(text)


class Worker:
    """One worker's process, which this daemon or an earlier one started."""

    def __init__(self, home: Home, state: WorkerState) -> None:
        self.state = state
        self.started_with: tuple[str, Env, Env] | None = None  # What this daemon gave to `start`.
        self._home = home
        self.folder = WorkerFolder.of(home, state.tree)
        self.env: Env = {}  # With what was withheld from it, since that must be redacted too.
        self.metrics = WorkerMetrics()
        self.end_reason: str | None = None  # Set as it is ended. It completes "The worker ...".
        self._process: psutil.Process | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._holder: subprocess.Popen[bytes] | None = None

    @property
    def alive(self) -> bool:
        process = self._process
        with suppress(psutil.Error):
            # `is_running` compares start times too, so a reused pid does not pass.
            return process is not None and process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    @property
    def exit_code(self) -> int | None:
        """The exit code, which is known only of our own child, after `end`."""
        return self._child.returncode if self._child else None

    def find_process(self) -> None:
        """Take on the process that an earlier daemon started, if it is still there."""
        state = self.state
        if state.unit:
            self.env = systemd.environment_of(state.unit)
        else:
            self.env = environment_holder.held(state.mark)
        if not state.pid:
            return
        with suppress(psutil.Error):
            process = psutil.Process(state.pid)
            try:
                env = process.environ()
                if env.get(RUN_ID_VARIABLE) == state.mark:
                    self._process = process
                    self.env = {**self.env, **env}
            except psutil.AccessDenied:
                if run_marks.is_stamped(state.pid, state.mark) or _is_unstamped_worker(process, state):
                    self._process = process

    async def read_metrics(self) -> WorkerMetrics:
        """Read the worker's metrics. One that does not answer counts as disconnected, but otherwise unchanged."""
        self.metrics = await metrics.read(self.state.port) or self.metrics._replace(connected=False)
        return self.metrics

    def start(self, program: str, env: Env, withheld: Env) -> None:
        """Start the process, under systemd if it has a unit and systemd takes it, and else detached. Blocks."""
        state = self.state
        self.started_with = program, env, withheld
        self.folder.clear(state.name)
        env = {**env, RUN_ID_VARIABLE: state.mark, "CURSOR_DATA_DIR": self.folder.data, "PWD": state.tree}
        self.env = {**withheld, **env}
        state.port = _free_port()
        command = [program, "worker", "--name", state.name, "--worker-dir", state.tree]
        command += "--management-addr", f"127.0.0.1:{state.port}", "start"
        if state.sandbox:
            command, env = state.sandbox.command(self._home, command, env, self.folder.data, state.port)
        if state.unit:
            state.pid = systemd.start(state.unit, command, state.tree, env, withheld, self.folder.log)
            if state.pid:
                run_marks.stamp(state.pid, env)
        if state.pid is None:
            if state.unit:
                self.end()
            state.unit = None
            state.pid = self._start_detached(command, env)
        with suppress(psutil.Error):
            self._process = psutil.Process(state.pid) if state.pid else None
        state.used = time.time()

    def end(self) -> None:
        """End it and all that it started, whether or not it still lives itself. Blocks."""
        state = self.state
        if state.unit:
            systemd.stop(state.unit)
        # The group's number is sure to be ours only while its leader lives or is our unreaped child.
        ours = self.alive or (self._child is not None and self._child.returncode is None)
        end_marked(state.mark, group=state.pid if ours else None, grace_s=systemd.GRACE_S)
        for child in filter(None, (self._child, self._holder)):
            child.poll()
        # Its secrets are about to be forgotten, and with them what to hide.
        with suppress(StoreError):
            files.write_whole(self.folder.log, self.folder.output(self.env).encode())

    def _start_detached(self, command: list[str], env: Env) -> int:
        """Start the worker in a process group of its own, and return its pid."""
        try:
            log = open(self.folder.log, "ab", opener=files.private)  # noqa: SIM115
        except OSError as error:
            raise cannot_write(self.folder.log, error) from None
        try:
            self._holder = environment_holder.hold(self.env)
            assert self._holder.stdin
            with log, self._holder.stdin as lifeline:
                self._child = spawn(
                    command,
                    env,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=self.state.tree,
                    pass_fds=(lifeline.fileno(),),
                )
        except OSError as error:
            cause = f"{command[0]} does not start in {self.state.tree}: {error.strerror}."
            raise NotInstalled(cause, "Check that both are still there.") from None
        return self._child.pid


def _is_unstamped_worker(process: psutil.Process, state: WorkerState) -> bool:
    """Recognise a worker that 0.2.0 stored, which has no stamp. A reused pid would be younger than its last use."""
    return "worker" in process.cmdline() and process.create_time() < state.used + _CLOCK_ERROR_S


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
