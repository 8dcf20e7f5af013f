"""One worker: its name, its files and its process."""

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

_LOG_BYTES, _LOG_KEPT_BYTES = 8 * MIB, MIB
_CLOCK_ERROR_S = 1  # A process's start is counted from the boot, which is known to the second.


class WorkerState(Struct):
    """What lets a later daemon take the worker over. It is stored before the process starts."""

    name: str
    tree: str
    mark: str  # Random, and carried by its processes: the proof that a pid is still this worker.
    account: str  # A digest of its key and service address.
    setup: str  # A digest of all else that it was started with.
    used: float
    unit: str | None = None
    port: int = 0
    pid: int | None = None
    leases: list[str] = []  # Run ids.


class WorkerFolder:
    """What a tree's workers keep, one after another."""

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
        return (files.read_if_there(self._name) or b"").decode() or None

    @property
    def name(self) -> str:
        """Agents are tied to it, so it outlasts a change of hostname, which a laptop gets from each network."""
        host = re.sub(r"[^\w-]", "-", socket.gethostname().partition(".")[0], flags=re.ASCII)
        return self.given_name or f"{host.lstrip('-') or 'machine'}-{self.digest}"

    def clear(self, name: str) -> None:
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
        """The log's last MiB, redacted."""
        try:
            with open(self.log, "rb") as file:
                if file.seek(max(os.fstat(file.fileno()).st_size - _LOG_KEPT_BYTES, 0)):
                    file.readline()  # Half a secret would not be recognised.
                text = file.read(_LOG_KEPT_BYTES).decode(errors="replace")
        except FileNotFoundError:
            return ""
        return Redactor(secret for env in envs for secret in secrets_in(env)).text(text)


class Worker:
    def __init__(self, home: Home, record: WorkerState) -> None:
        self.record = record
        self.folder = WorkerFolder.of(home, record.tree)
        self.env: Env = {}  # With what was withheld from it, since that must be redacted too.
        self.gauges = WorkerMetrics()
        self.fate: str | None = None  # Once it is being ended; completes "The worker ...".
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
        """Known only of our own child, after `end`."""
        return self._child.returncode if self._child else None

    def recognise(self) -> None:
        """Take on the process that an earlier daemon started, if it is still there."""
        record = self.record
        self.env = held = (
            systemd.environment_of(record.unit) if record.unit else environment_holder.held(record.mark)
        )
        if not record.pid:
            return
        with suppress(psutil.Error):
            process = psutil.Process(record.pid)
            try:
                if (env := process.environ()).get(RUN_ID_VARIABLE) == record.mark:
                    self._process, self.env = process, {**held, **env}
            except psutil.AccessDenied:
                if run_marks.is_stamped(record.pid, record.mark) or _is_unstamped_worker(process, record):
                    self._process = process

    async def sense(self) -> WorkerMetrics:
        """A worker that does not answer is taken to be at whatever it last told."""
        self.gauges = await metrics.read(self.record.port) or self.gauges._replace(connected=False)
        return self.gauges

    def start(self, program: str, env: Env, withheld: Env) -> None:
        """Blocks."""
        record = self.record
        self.folder.clear(record.name)
        env = {**env, RUN_ID_VARIABLE: record.mark, "CURSOR_DATA_DIR": self.folder.data, "PWD": record.tree}
        self.env = {**withheld, **env}
        record.port = _free_port()
        command = [program, "worker", "--name", record.name, "--worker-dir", record.tree]
        command += "--management-addr", f"127.0.0.1:{record.port}", "start"
        if record.unit:
            record.pid = systemd.start(record.unit, command, record.tree, env, withheld, self.folder.log)
            if record.pid:
                run_marks.stamp(record.pid, env)
        if record.pid is None:
            if record.unit:
                self.end()
            record.unit, record.pid = None, self._detach(command, env)
        with suppress(psutil.Error):
            self._process = psutil.Process(record.pid) if record.pid else None
        record.used = time.time()

    def end(self) -> None:
        """End it and all that it started, whether or not it still lives itself. Blocks."""
        record = self.record
        if record.unit:
            systemd.stop(record.unit)
        # The group's number is sure to be ours only while its leader lives or is our unreaped child.
        ours = self.alive or (self._child is not None and self._child.returncode is None)
        end_marked(record.mark, group=record.pid if ours else None, grace_s=systemd.GRACE_S)
        for child in filter(None, (self._child, self._holder)):
            child.poll()
        # Its secrets are about to be forgotten, and with them what to hide.
        with suppress(StoreError):
            files.write_whole(self.folder.log, self.folder.output(self.env).encode())

    def _detach(self, command: list[str], env: Env) -> int:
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
                    cwd=self.record.tree,
                    pass_fds=(lifeline.fileno(),),
                )
        except OSError as error:
            cause = f"{command[0]} does not start in {self.record.tree}: {error.strerror}."
            raise NotInstalled(cause, "Check that both are still there.") from None
        return self._child.pid


def _is_unstamped_worker(process: psutil.Process, record: WorkerState) -> bool:
    """Version 0.2.0 stamped no worker. A reused pid is that of a process younger than the worker's last use."""
    return "worker" in process.cmdline() and process.create_time() < record.used + _CLOCK_ERROR_S


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
