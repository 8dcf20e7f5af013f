"""The talking part of the guard's hook: it hands a payload to the daemon, or out of a sandbox, and prints the answer.

Its start-up is most of what the guard costs, so it imports only what is built into the interpreter.
A sandbox gets a copy of this one file, and needs nothing else of Outrider.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    # Calls a function with a name for a socket's path that is short enough to connect to.
    Reach = Callable[[Callable[[str], None], str], None]

# Each comes before its entry's timeout in hooks.json.
GATE_DEADLINE_S = 42
OTHER_DEADLINE_S = 8
MOST_READ_BYTES = 64 << 20  # As limits.HOOK_BYTES.
# As cursor.payloads.GATES.
GATES = (
    "preToolUse",
    "beforeShellExecution",
    "beforeMCPExecution",
    "beforeReadFile",
    "beforeTabFileRead",
    "subagentStart",
)
# Names a sandbox's hook socket, on a system that cannot show it another launcher.
SOCKET_VARIABLE = "OUTRIDER_HOOK_SOCKET"

# Why a hook goes on without the daemon's answer.
DAEMON_ABSENT = "absent"
DAEMON_SILENT = "silent"  # It is hung, or leaves the call to the hook.

_ACKNOWLEDGED_S = 0.25
_ANSWERED_S = 4
_MOST_SENT_BYTES = 8 << 20  # More would hold up the daemon's runs.
_WRITABLE_BY_OTHERS = 0o022
# The reply to this is the acknowledgement.
_PING = b'{"jsonrpc":"2.0","id":0,"method":"daemon.status"}\n'
_RESULT = b'{"jsonrpc":"2.0","id":1,"result":"'


class HookCall:
    """One start of the hook. `event` and `scope` are from its command, and `data` is its payload."""

    def __init__(self, event: str, scope: str, data: bytes = b"") -> None:
        # Both go into JSON as they are.
        self.event = event if event.isalnum() else ""
        self.scope = scope if scope.isalnum() else ""
        self.data = data

    @property
    def is_gate(self) -> bool:
        return self.event in GATES or not self.event

    def refusal(self, why: str) -> bytes:
        """Refuse a call, or a prompt that may ask for a lock. The dialect cannot word this, since it may not load."""
        text = f"Outrider refused this call (rule guard-error). The guard {why}. Run `outrider doctor`."
        if self.event == "beforeSubmitPrompt" and b"safely" in self.data:
            return f'{{"continue":false,"user_message":"{text}"}}'.encode()
        if self.is_gate:
            return f'{{"permission":"deny","user_message":"{text}","agent_message":"{text}"}}'.encode()
        return b"{}"

    def start_deadline(self) -> None:
        _signal.alarm(GATE_DEADLINE_S if self.is_gate else OTHER_DEADLINE_S)

    def read_payload(self) -> None:
        if sys.stdin:
            self.data = sys.stdin.buffer.read(MOST_READ_BYTES + 1)


def serve_process(find_answer: "Callable[[HookCall], bytes]") -> None:
    """Be the hook: print the answer to this process's call, or a refusal if there is none in time, and exit."""
    arguments = [*sys.argv[1:], "", ""]
    call = HookCall(event=arguments[0], scope=arguments[1])
    _signal.signal(_signal.SIGALRM, lambda *_: _leave(call.refusal("passed its deadline")))
    call.start_deadline()
    try:
        answer = find_answer(call)
    except BaseException as error:  # noqa: BLE001 - whatever happens, the answer is one object and exit 0
        answer = call.refusal(f"failed ({type(error).__name__})")
    _leave(answer)


def _leave(answer: bytes) -> None:
    """Print the answer and exit at once, without the interpreter's slow shutdown."""
    _signal.alarm(0)
    sys.stdout.buffer.write(answer + b"\n")
    sys.stdout.flush()
    posix._exit(0)


def _reach_from_its_folder(connect: "Callable[[str], None]", path: str) -> None:
    """A `Reach` for a process that has no other use for its working folder."""
    folder, _, name = path.rpartition("/")
    posix.chdir(folder)
    connect(f"./{name}")


def ask_for_verdict(
    state: str,
    call: HookCall,
    began: float,
    user_home: str,
    env: "dict[bytes, bytes]",
    sandbox: str = "",
    reach: "Reach" = _reach_from_its_folder,
) -> bytes | None:
    """Put a hook's call to the daemon, and return what `ask` does. `sandbox` is as in the guard's `HookInput`."""
    if len(call.data) > _MOST_SENT_BYTES:
        return b""
    variables = b"\0".join(b"%b=%b" % pair for pair in env.items())
    parameters = (
        f'"event":"{call.event}","scope":"{call.scope}","began":{began},"parent":{posix.getppid()}'
        f',"home":"{_as_hex(user_home)}","env":"{variables.hex()}"'
    )
    if sandbox:
        parameters += f',"sandbox":"{_as_hex(sandbox)}"'
    return ask(state, "hook", parameters, call.data, reach)


def _as_hex(text: str) -> str:
    """Text travels as hex, which needs no import."""
    return text.encode(errors="surrogateescape").hex()


def ask(
    state: str, method: str, parameters: str, data: bytes, reach: "Reach" = _reach_from_its_folder
) -> bytes | None:
    """Return the daemon's answer: empty if it is hung or leaves the call to us, None if there is no daemon."""
    connection = _socket.socket(_socket.AF_UNIX)
    connection.settimeout(_ACKNOWLEDGED_S)
    request = f'{{"jsonrpc":"2.0","id":1,"method":"guard.{method}","params":{{{parameters}}},"attached":{len(data)}}}\n'

    def connect(path: str) -> None:
        folder = posix.stat(path.rpartition("/")[0])
        if folder.st_uid != posix.getuid() or folder.st_mode & _WRITABLE_BY_OTHERS:
            raise PermissionError  # Anyone could be answering.
        connection.connect(path)

    try:
        reach(connect, f"{state}/daemon/socket")
        connection.sendall(_PING + request.encode() + data)
        replies = b""
        while replies.count(b"\n") < 2:  # One to the ping, and one to the request.
            chunk = connection.recv(1 << 16)
            if not chunk:
                break
            replies += chunk
            connection.settimeout(_ANSWERED_S)
        _, _, result = replies.partition(_RESULT)
        answer, ending, _ = result.partition(b'"}\n')
        return bytes.fromhex(answer.decode()) if ending else b""
    except (FileNotFoundError, ConnectionRefusedError):
        return None
    except (OSError, ValueError):
        return b""
    finally:
        connection.close()


def relay(call: HookCall, socket: str, launcher_number: int = 0) -> bytes:
    """Hand the call out of a sandbox, and return the answer. `sandbox/hooks/server.py` describes the exchange."""
    connection = _socket.socket(_socket.AF_UNIX)
    reply = b""
    try:
        _reach_from_its_folder(connection.connect, socket)
        heading = f"{launcher_number} {call.event} {call.scope} {len(call.data)}\n"
        connection.sendall(heading.encode() + call.data)
        while not reply.endswith(b"\n"):
            chunk = connection.recv(1 << 16)
            if not chunk:
                break
            reply += chunk
            call.start_deadline()  # The server is at work, and has a deadline of its own.
    except OSError:
        reply = b""
    if not reply.endswith(b"}\n"):
        return call.refusal("cannot be reached from this sandbox")
    return reply.strip()


def relay_main(socket: str, launcher_number: int) -> None:
    """What stands for the launcher inside a sandbox calls this."""

    def find_answer(call: HookCall) -> bytes:
        call.read_payload()
        return relay(call, socket, launcher_number)

    serve_process(find_answer)
