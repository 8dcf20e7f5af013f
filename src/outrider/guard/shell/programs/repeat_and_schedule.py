"""Models of the programs that start commands for each item, again and again, in a terminal, or later."""

from __future__ import annotations

from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import Getopt, after, before

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

_XARGS_VALUED = "-I -J -n -P -L -d -s -E -a -j --max-args --max-procs --delimiter --arg-file --jobs"
_REPEATER_VALUED = "-n -w -p -s -e --interval --warmup --runs --names"
# The verbs of tmux and screen that start a command, or type one.
_STARTING_VERBS = (
    "new",
    "new-session",
    "new-window",
    "split-window",
    "send",
    "send-keys",
    "run-shell",
    "stuff",
)


def xargs(invocation: Invocation) -> str:
    """Follow xargs or GNU parallel."""
    options = Getopt(["-I{}" if arg == "-i" else arg for arg in invocation.args], _XARGS_VALUED, leading=True)
    # The command is taken from the original arguments, where its own `-i` stays.
    words = invocation.args[-len(options.operands) :] if options.operands else ["echo"]
    text = invocation.read(options.values("-a --arg-file"))
    if ":::" in words:
        text = "\n".join(after(words, ":::"))
        words = before(words, ":::")
    placeholder = options.value("-I -J --replace")
    if not placeholder and any("{}" in word for word in words):
        placeholder = "{}"
    pieces = text.splitlines() if placeholder else text.split()
    items = list(dict.fromkeys(pieces)) or [taint.OUTPUT]
    invocation.budget.spend(len(items))
    commands = (
        [invocation.fill_in(words, placeholder, item) for item in items] if placeholder else [words + items]
    )
    if invocation.program == "parallel":
        return "".join(invocation.follow_script(" ".join(command)) for command in commands)
    return "".join(invocation.shell.fork().follow_program(command, "") for command in commands)


def watch(invocation: Invocation) -> str:
    """Follow a program that joins its operands, and hands them to a shell."""
    operands = Getopt(invocation.args, _REPEATER_VALUED, leading=True).operands
    return invocation.follow_script(" ".join(operands))


def run_each_operand(invocation: Invocation) -> str:
    """Follow a program that hands each of its operands to a shell."""
    operands = Getopt(invocation.args, _REPEATER_VALUED, leading=True).operands
    return "".join(invocation.follow_script(code) for code in operands if not code.startswith("-"))


def terminal_multiplexer(invocation: Invocation) -> str:
    is_screen = invocation.program == "screen"
    options = Getopt(invocation.args, "-s -t -n -c -S -L -x -y -p", leading=is_screen)
    if options.first_operand in _STARTING_VERBS:
        typed = [word for word in options.operands[1:] if word not in ("Enter", "C-m")]
        return invocation.follow_script(" ".join(typed))
    if is_screen:
        return invocation.shell.fork().follow_program(options.operands, "")
    return taint.OUTPUT


def run_later(invocation: Invocation) -> str:
    return invocation.follow_script(invocation.stdin)


def crontab(invocation: Invocation) -> str:
    installs_table = not invocation.args or Getopt(invocation.args, "-u").operands
    if installs_table:
        invocation.note_effect("write-outside", "the user's crontab")
    return taint.OUTPUT
