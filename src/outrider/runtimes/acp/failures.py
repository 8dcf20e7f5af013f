"""Turns a failed ACP turn into an error with a cure, and says whether another attempt could end differently.

`agent` is the agent's name in the user's settings, or empty for Cursor.
"""

from outrider.core.errors import NotSignedIn, OutriderError, ServiceError
from outrider.core.json_text import mapping, string
from outrider.core.wording import one_line
from outrider.host.cursor.cli import SIGNED_OUT
from outrider.host.jsonrpc import RpcError
from outrider.runtimes.cli.failures import describe_early_end, explain

AUTH_REQUIRED = -32000


def explain_exit(agent: str, error_output: str, code: int | None) -> tuple[OutriderError, bool]:
    """Explain an agent's process that ended before its turn did."""
    if not agent:
        return explain(error_output, code)
    cause = f"{agent} {describe_early_end(error_output.strip().splitlines(), code)}"
    return OutriderError(cause, f"Check the command under [acp.{agent}], and send it again."), False


def explain_error_reply(agent: str, error: RpcError, sign_in: str) -> tuple[OutriderError, bool]:
    """Explain an agent's error reply. `sign_in` is the agent's own advice on how to sign in."""
    said = error_text(error)
    if not agent:
        signed_out = error.code == AUTH_REQUIRED and SIGNED_OUT not in said
        return explain(f"{SIGNED_OUT}: {said}" if signed_out else said, None)
    if error.code == AUTH_REQUIRED:
        cure = f"Sign in with its own command. {one_line(sign_in, 300)}"
        return NotSignedIn(f'{agent} is not signed in: "{said}".', cure.strip()), False
    return ServiceError(f'{agent} failed: "{said}".', "Mend that, and send the message again."), False


def error_text(error: RpcError) -> str:
    """Return an error's message, with the detail that agents put in its data."""
    data = mapping(error.data)
    detail = string(error.data) or string(data.get("message")) or string(data.get("details"))
    return one_line(error.message if detail in error.message else f"{error.message}: {detail}", 500)
