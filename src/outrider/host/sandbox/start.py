"""Starts a program inside a sandbox. A keeper loads this before it starts its agent, so it imports little.

    with Sandboxed(policy, argv, env, cwd=cwd, stdout=subprocess.PIPE) as sandboxed:
        child = sandboxed.process
        ...
        end_marked(mark, group=child.pid)

`end_marked` ends it like any program: what is inside gets TERM and its time, and bubblewrap goes last.
"""

from __future__ import annotations

import _thread
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress

from outrider.host.process.own_processes import RUN_ID_VARIABLE
from outrider.host.process.run_marks import DEPTH
from outrider.host.process.spawn import find_program, spawn
from outrider.host.sandbox import bubblewrap, mount_points
from outrider.host.sandbox.policy import FILES, Policy
from outrider.host.sandbox.slots import Slot

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from subprocess import Popen
    from typing import Any, Self

    from outrider.host.sandbox.network.decider import OnHold

_ENTRY = os.path.join(os.path.dirname(os.path.realpath(__file__)), "entry.py")


class Sandboxed:
    """A program that `spawn` started under `policy`, or with no sandbox if that is None.

    `options` are Popen's. Raises OSError as Popen would if there is no such program.
    `on_hold` is told the id and the host of each ask that a `strict` sandbox's proxy begins. It must not block.
    `terminal` is 0, 1 or 2: the stream whose terminal the program controls.
    `tied` kills all that is inside as soon as the program, or this process, has ended.

    A program that a signal killed has the exit code 128 + N on Linux. Call `close` once it has ended.
    """

    process: Popen[bytes]

    def __init__(
        self,
        policy: Policy | None,
        argv: Sequence[str],
        env: Mapping[str, str],
        *,
        cwd: str,
        on_hold: OnHold | None = None,
        terminal: int | None = None,
        tied: bool = False,
        **options: Any,
    ) -> None:
        self._cleanup = ExitStack()
        if policy is None:
            if terminal is not None:
                _require_program(argv[0], env, cwd)
            self.process = spawn(_through_entry(argv, terminal), env, cwd=cwd, **options)
            return
        env = {**env, **policy.variables}
        _require_program(argv[0], env, cwd)
        with ExitStack() as cleanup, ExitStack() as inherited:
            gateway = None
            listen: Sequence[int] = ()
            if policy.asker:
                from outrider.host.sandbox.network.gateway import Gateway

                gateway = Gateway(policy, env, on_hold)
                cleanup.callback(gateway.close)
                policy = gateway.policy
                env = gateway.env
                listen = gateway.inner_ports
            channel = ""
            if listen:
                ours, theirs = _socket_pair()
                cleanup.enter_context(ours)
                channel = str(inherited.enter_context(theirs).fileno())
                options["pass_fds"] = (*options.get("pass_fds", ()), theirs.fileno())
            argv = _through_entry(argv, terminal, channel, listen, has_inbound=bool(policy.inbound_ports))
            if sys.platform == "darwin":
                from outrider.host.sandbox import seatbelt

                self.process = spawn(seatbelt.prepare(policy, argv), env, cwd=cwd, **options)
            else:
                self.process = _start_bubblewrap(policy, argv, env, cwd, tied, options, cleanup)
            inherited.close()
            if gateway and listen:
                gateway.start(_receive_listeners(ours, len(listen)), ours)
            elif gateway:
                gateway.start()
            self._cleanup = cleanup.pop_all()

    def close(self) -> None:
        """Give back what the sandbox held, and take its empty folders out of the workspace."""
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Close the program's pipes and wait for it, as Popen does, and then `close`."""
        with self._cleanup, self.process:
            pass


def _through_entry(
    argv: Sequence[str],
    terminal: int | None,
    channel: str = "",
    ports: Sequence[int] = (),
    *,
    has_inbound: bool = False,
) -> Sequence[str]:
    """Put entry.py before the program, if there is something for it to do."""
    if terminal is None and not ports:
        return argv
    stream = "" if terminal is None else str(terminal)
    python = [os.path.realpath(sys.executable), "-I", "-S", _ENTRY]
    inbound = "inbound" if has_inbound else ""
    return [*python, stream, channel, ",".join(map(str, ports)), inbound, *argv]


def _require_program(program: str, env: Mapping[str, str], cwd: str) -> None:
    """bubblewrap would only exit with 1."""
    folders = [os.path.join(cwd, folder) for folder in os.get_exec_path(env)]
    path = os.path.join(cwd, program) if os.sep in program else program
    find_program(path, {"PATH": os.pathsep.join(folders)})


def _start_bubblewrap(
    policy: Policy,
    argv: Sequence[str],
    env: Mapping[str, str],
    cwd: str,
    tied: bool,
    options: dict[str, Any],
    cleanup: ExitStack,
) -> Popen[bytes]:
    words = ["--die-with-parent"] if tied else []
    passed = list(options.pop("pass_fds", ()))
    layers = ""
    if policy.shared:
        slot = Slot(policy)
        cleanup.callback(slot.release)
        passed.append(slot.descriptor)
        words += ["--sync-fd", str(slot.descriptor)]
        layers = slot.folder
    mount_points.check(policy)
    words += bubblewrap.options(policy, env, cwd, layers)
    if any("\0" in word for word in words):
        raise ValueError("embedded null byte")
    # The options go through a pipe, since they hold the environment and its secrets. bubblewrap itself gets only
    # the run's marks: a variable such as LD_PRELOAD could make it load a file of the workspace, outside.
    marks = {name: env[name] for name in (RUN_ID_VARIABLE, DEPTH) if name in env}
    reading, writing = os.pipe()
    command = [policy.program, "--args", str(reading), "--", *argv]

    def start() -> Popen[bytes]:
        return spawn(command, marks, cwd="/", pass_fds=(*passed, reading), **options)

    with suppress(BrokenPipeError), open(writing, "wb") as pipe:
        try:
            process = _without_abstract_sockets(start, tied) if policy.level == FILES else start()
        finally:
            os.close(reading)
        # bubblewrap waits for these, so `spawn` has stamped it before it starts anything.
        pipe.write(b"".join(os.fsencode(word) + b"\0" for word in words))
    return process


def _without_abstract_sockets(start: Callable[[], Popen[bytes]], tied: bool) -> Popen[bytes]:
    """Start it from a thread of its own, since a thread can never shed Landlock's limits."""
    from contextvars import copy_context

    from outrider.host.sandbox import landlock

    started: list[Popen[bytes]] = []
    errors: list[Exception] = []
    done = _thread.allocate_lock()

    def work() -> None:
        try:
            landlock.refuse_abstract_sockets()
            started.append(start())
        except Exception as error:  # noqa: BLE001  The calling thread raises it.
            errors.append(error)
        finally:
            done.release()
        if started and tied:
            # To the kernel, this thread is the parent with which bubblewrap dies.
            with suppress(ChildProcessError):
                os.waitid(os.P_PID, started[0].pid, os.WEXITED | os.WNOWAIT)

    done.acquire()
    _thread.start_new_thread(copy_context().run, (work,))
    done.acquire()
    if errors:
        raise errors[0]
    return started[0]


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    import socket

    return socket.socketpair()


def _receive_listeners(channel: socket.socket, count: int) -> list[socket.socket]:
    import socket

    listeners = []
    for _ in range(count):
        _, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            listeners.append(socket.socket(fileno=descriptor))
    return listeners
