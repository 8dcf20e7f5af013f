"""Follows the programs that only start another one, such as `sudo`, `timeout` and `uv run`."""

from __future__ import annotations

from outrider.guard.shell import taint
from outrider.guard.shell.arguments.getopt import Getopt, after, by_each_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.invocation import Invocation

# Each runs the words that follow its own options. With each, its options that take a value.
_WRAPPERS = by_each_name(
    {
        "nohup setsid builtin noglob nocorrect unbuffer chronic busybox toybox shx cross-env torsocks": "",
        "caffeinate proxychains proxychains4 firejail fakeroot valgrind xvfb-run eatmydata rlwrap arch": "",
        "command catchsegv unshare nsenter systemd-inhibit prlimit numactl daemonize corepack entr": "",
        "sudo doas pkexec run0 gosu su-exec": "-u -g -h -p -C -D -R -T -U --user --group --chdir",
        "env": "-u -C -S --unset --chdir --split-string",
        "time": "-f -o --format --output",
        "exec": "-a",
        "nice ionice chrt taskset": "-n -c -p --adjustment",
        "timeout": "-k -s --signal --kill-after",
        "stdbuf": "-i -o -e",
        "strace ltrace dtruss": "-e -o -p -s",
        "flock chroot": "-w -E --timeout",
        "sshpass": "-p -f",
        "systemd-run": "-u -p -E --unit --property",
        "dotenv dotenvx+run": "-e -f -v",
        "npx bunx pnpx uvx pipx+run npm+exec pnpm+exec pnpm+dlx yarn+exec yarn+dlx bun+x": "-p --package --from",
        "uv+run poetry+run pipenv+run pdm+run hatch+run rye+run pixi+run": "-p -e --with --python --project",
        "conda+run mamba+run micromamba+run": "-n -p --name",
        "bundle+exec asdf+exec rbenv+exec pyenv+exec direnv+exec op+run doppler+run infisical+run": "",
        "mise+exec mise+x aws-vault+exec railway+run heroku+run devbox+run": "-a --app",
        "yarn pnpm": "-C -F --filter --cwd --dir",
    }
)
# These take an operand of their own before the command.
_ONE_OPERAND = ("timeout", "flock", "chroot", "chrt", "taskset", "gosu", "su-exec", "direnv", "aws-vault")
# Each runs shell code: the values of these options.
_CODE_OPTIONS = by_each_name(
    {
        "su runuser script sg flock npx npm": "-c --command",
        "nix-shell": "--run --command",
        "nodemon": "-x --exec",
        "vagrant": "-c",
        "gcloud": "--command",
    }
)
# After these, a `cd` or an assignment still acts on the shell itself.
_IN_SAME_SHELL = ("command", "builtin", "time", "noglob")
# These are verbs of yarn and pnpm, and not the programs of the same names.
_PACKAGE_MANAGER_VERBS = ("env", "set", "link", "unlink", "install")


def follow_wrapped(invocation: Invocation) -> str | None:
    """Follow the command that a wrapper starts, and return its output. Return None for any other program."""
    if code_options := _CODE_OPTIONS.get(invocation.program):
        code = Getopt(invocation.args, code_options).value(code_options)
        if code:
            return invocation.follow_script(code)
    options = _wrapper_options(invocation)
    if options is None:
        return None
    words = options.operands[1:] if invocation.program in _ONE_OPERAND else options.operands
    if invocation.program in ("mise", "aws-vault") and "--" in words:
        words = after(words, "--")
    if invocation.program == "command" and options.has("-v -V"):
        return "/usr/bin/" + options.first_operand
    if invocation.program in ("yarn", "pnpm") and options.first_operand in _PACKAGE_MANAGER_VERBS:
        return None
    return _follow_words(invocation, options, list(words))


def _wrapper_options(invocation: Invocation) -> Getopt | None:
    """Return the wrapper's own options, with what it starts as the operands. Return None if it is no wrapper."""
    if invocation.args:
        with_verb = f"{invocation.program} {invocation.args[0]}"
        if with_verb in _WRAPPERS:
            return Getopt(invocation.args[1:], _WRAPPERS[with_verb], leading=True)
    if invocation.program in _WRAPPERS:
        return Getopt(invocation.args, _WRAPPERS[invocation.program], leading=True)
    return None


def _follow_words(invocation: Invocation, options: Getopt, words: list[str]) -> str:
    shell = invocation.shell if invocation.program in _IN_SAME_SHELL else invocation.shell.fork()
    if invocation.program in ("env", "sudo"):
        folder = options.value("-C -D --chdir")
        if folder:
            shell.cwd = invocation.files.path(folder)
    if invocation.program == "env":
        for name in options.values("-u --unset"):
            shell.set_variable(name, "")
        unsplit = options.value("-S --split-string")
        if unsplit:
            return invocation.follow_script(" ".join((unsplit, *words)), shell)
    while words and (words[0] == "-" or _is_assignment(words[0])):
        name, _, value = words.pop(0).partition("=")
        shell.set_variable(name, value)
    if words:
        return shell.follow_program(words, invocation.stdin)
    if invocation.program == "sudo" and options.has("-s -i"):
        return invocation.follow_script(invocation.stdin)
    if invocation.program == "env" and not options.has("-i"):
        return invocation.secret_output(taint.ENVIRONMENT)
    return ""


def _is_assignment(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return bool(equals) and name.isidentifier()
