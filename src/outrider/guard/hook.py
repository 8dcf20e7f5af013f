"""What Cursor starts for each event: a client that hands the payload to the daemon.

Its start-up is most of what the guard costs, so it imports only what is built into the interpreter.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import gc
import posix
import sys
import time

_ACKNOWLEDGED_S = 0.25
_ANSWERED_S = 4
# Each comes before its entry's timeout in hooks.json.
_GATE_DEADLINE_S = 42
_OTHER_DEADLINE_S = 8
_MOST_SENT_BYTES = 8 << 20  # More would hold up the daemon's runs.
_MOST_READ_BYTES = 64 << 20  # As limits.HOOK_BYTES.
_WRITABLE_BY_OTHERS = 0o022
# The reply to this is the acknowledgement.
_PING = b'{"jsonrpc":"2.0","id":0,"method":"daemon.status"}\n'
_RESULT = b'{"jsonrpc":"2.0","id":1,"result":"'
# As cursor.payloads.GATES.
_GATES = (
    "preToolUse",
    "beforeShellExecution",
    "beforeMCPExecution",
    "beforeReadFile",
    "beforeTabFileRead",
    "subagentStart",
)


def main(config: str, state: str, fixed: dict[str, str]) -> None:
    """Print the answer to the payload on stdin, and exit. Installed launchers call this by name.

    `fixed` replaces the variables that bear on a verdict, since any other hook can set ours.
    """
    event = _argument(1)
    scope = _argument(2)
    began = time.time()
    data = b""

    def give_up(why: str) -> None:
        leave(_answer_on_failure(event, data, why))

    _signal.signal(_signal.SIGALRM, lambda *_: give_up("passed its deadline"))
    _signal.alarm(_GATE_DEADLINE_S if _is_gate(event) else _OTHER_DEADLINE_S)
    try:
        if scope == "probe":  # `install` and `doctor` ask whether all that we need would load.
            __import__("outrider.guard.hook_fallback")
            leave(b'{"permission":"deny","user_message":"probe"}')
        if sys.stdin:
            data = sys.stdin.buffer.read(_MOST_READ_BYTES + 1)
        answer: bytes | None = b""
        if len(data) <= _MOST_SENT_BYTES:
            answer = ask(state, "hook", _parameters(event, scope, began, fixed["HOME"]), data)
        if not answer:
            gc.disable()  # Loading makes no garbage, and looking for some takes time.
            from outrider.guard.hook_fallback import decide

            answer = decide(config, state, fixed, event, scope, began, data, no_daemon=answer is None)
    except BaseException as error:  # noqa: BLE001 - whatever happens, the answer is one object and exit 0
        give_up(f"failed ({type(error).__name__})")
    else:
        leave(answer)


def _argument(number: int) -> str:
    """Return an argument if it is safe to put into JSON as it is, else nothing."""
    word = sys.argv[number] if number < len(sys.argv) else ""
    return word if word.isalnum() else ""


def _is_gate(event: str) -> bool:
    return event in _GATES or not event


def _answer_on_failure(event: str, data: bytes, why: str) -> bytes:
    """Refuse a call, or a prompt that may ask for a lock. The dialect cannot word this, since it may not load."""
    refusal = f"Outrider refused this call (rule guard-error). The guard {why}. Run `outrider doctor`."
    if event == "beforeSubmitPrompt" and b"safely" in data:
        return f'{{"continue":false,"user_message":"{refusal}"}}'.encode()
    if _is_gate(event):
        return f'{{"permission":"deny","user_message":"{refusal}","agent_message":"{refusal}"}}'.encode()
    return b"{}"


def _parameters(event: str, scope: str, began: float, user_home: str) -> str:
    """Return the members of the request's JSON object. Bytes travel as hex, which needs no import."""
    home = user_home.encode(errors="surrogateescape")
    env = b"\0".join(b"%b=%b" % pair for pair in posix.environ.items())
    return (
        f'"event":"{event}","scope":"{scope}","began":{began},"parent":{posix.getppid()}'
        f',"home":"{home.hex()}","env":"{env.hex()}"'
    )


def ask(state: str, method: str, parameters: str, data: bytes) -> bytes | None:
    """Return the daemon's answer: empty if it is hung or leaves the call to us, None if there is no daemon."""
    connection = _socket.socket(_socket.AF_UNIX)
    connection.settimeout(_ACKNOWLEDGED_S)
    request = f'{{"jsonrpc":"2.0","id":1,"method":"guard.{method}","params":{{{parameters}}},"attached":{len(data)}}}\n'
    try:
        posix.chdir(f"{state}/daemon")  # A socket's path must be short.
        folder = posix.stat(".")
        if folder.st_uid != posix.getuid() or folder.st_mode & _WRITABLE_BY_OTHERS:
            return b""  # Anyone could be answering.
        connection.connect("socket")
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


def leave(answer: bytes) -> None:
    """Print the answer and exit at once, without the interpreter's slow shutdown."""
    _signal.alarm(0)
    sys.stdout.buffer.write(answer + b"\n")
    sys.stdout.flush()
    posix._exit(0)
