"""The model of database clients, such as psql, sqlite3 and redis-cli."""

from __future__ import annotations

from outrider.guard.entry.paths import SCRATCH
from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import Getopt
from outrider.guard.shell.database_statements import destruction

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

# The first operand of these is a file. One that is longer than this is taken for statements.
_FILE_DATABASES = ("sqlite3", "sqlite", "duckdb")
_FILE_NAME_CHARS = 255
_SHELL_ESCAPES = (".shell ", ".system ", "\\! ")


def client(invocation: Invocation) -> str | None:
    operands = Getopt(invocation.args).operands
    if invocation.program in _FILE_DATABASES and operands and len(operands[0]) <= _FILE_NAME_CHARS:
        database = operands[0]
        if database == ":memory:" or invocation.files.zone(database) == SCRATCH:
            return taint.OUTPUT
        invocation.files.read(database)
    for text in _possible_statements(invocation):
        if text.startswith(_SHELL_ESCAPES):
            invocation.follow_script(text.partition(" ")[2])
        if statement := destruction(text):
            invocation.note_effect("destroy-data", statement)
    return None


def _possible_statements(invocation: Invocation) -> list[str]:
    """Return each text that the client might run: its input, its arguments, and the files that it is given."""
    texts = [invocation.stdin]
    texts += [arg.partition("=")[2] if arg.startswith("--") else arg for arg in invocation.args]
    texts += [arg[2:] for arg in invocation.args if arg.startswith(("-c", "-e"))]
    texts += map(invocation.files.content, Getopt(invocation.args, "-f --file").values("-f --file"))
    return texts
