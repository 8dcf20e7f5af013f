"""Models of programs: what each one does with its arguments.

A model is a function that takes an `Invocation`, notes the program's effects, and returns what it would print.
It returns None if it knows nothing of the output. `MODELS` says which function serves which programs. Each
module is imported when a command first needs it, so a hook loads only a few.

To teach the guard a program, write its model and add a row to `MODELS`. A program that only starts another is a
row in `wrappers.py`, and one that prints a credential is a row in `credentials.py`.
"""

from __future__ import annotations

from functools import cache

from outrider.guard.shell import taint
from outrider.guard.shell.arguments import grep
from outrider.guard.shell.arguments.getopt import by_each_name
from outrider.guard.shell.programs import credentials, wrappers
from outrider.guard.shell.working_folder import CD_PROGRAMS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from outrider.guard.shell.invocation import Invocation

    Model = Callable[[Invocation], str | None]

# The names of programs, and their model's module and function within this package.
MODELS = by_each_name(
    {
        # The shell's own commands, and small programs whose output goes into paths.
        " ".join(CD_PROGRAMS): "builtins.cd",
        "echo print": "builtins.echo",
        "printf": "builtins.printf",
        "read mapfile readarray": "builtins.read",
        "export declare typeset local readonly": "builtins.declare",
        "set": "builtins.set_",
        "unset": "builtins.unset",
        "printenv": "builtins.printenv",
        "alias": "builtins.alias",
        "trap": "builtins.trap",
        "eval": "builtins.eval_",
        "mktemp": "builtins.mktemp",
        "dirname basename realpath readlink": "builtins.transform_path",
        "ls": "builtins.ls",
        "pwd": "builtins.pwd",
        "whoami": "builtins.whoami",
        "which": "builtins.which",
        "true false : test [ sleep exit return": "builtins.print_nothing",
        "ssh-agent dircolors lesspipe dbus-launch path_helper": "builtins.print_setup",
        # Showing and transforming text.
        "cat tac less more most bat batcat pv nl strings od hexdump hd fold fmt expand unexpand pr": "text.view",
        "zcat bzcat xzcat zless column paste join comm diff sdiff diff3 colordiff delta difft cmp": "text.view",
        "view nano emacs code cursor open xdg-open pbcopy xclip xsel wl-copy": "text.view",
        "uniq envsubst dos2unix look sqlformat xmllint plutil glow uuencode split": "text.view",
        "head tail cut sort shuf iconv pandoc": "text.view",
        " ".join(grep.PROGRAMS): "text.grep",
        "sed": "text.sed",
        "awk": "text.awk",
        "jq yq gojq jaq": "text.jq",
        "base64 base32 basenc xxd rev": "text.decode",
        "tee sponge": "text.tee",
        "openssl": "text.openssl",
        "tr": "text.tr",
        # Files.
        "rm unlink shred srm wipe rimraf del-cli trash trash-put": "file_changes.remove",
        "mkdir touch mkfifo": "file_changes.create",
        "truncate fallocate": "file_changes.truncate",
        "chmod chown chgrp chattr setfacl": "file_changes.change_permissions",
        "vi vim nvim ed ex patch rename": "file_changes.edit",
        "dd dcfldd": "file_changes.dd",
        "mogrify sd jpegoptim": "file_changes.convert_in_place",
        "convert magick ffmpeg": "file_changes.convert_into_last_argument",
        "cp mv ln install rsync scp ditto": "copying.copy",
        "tar bsdtar": "archives.tar",
        "zip unzip 7z 7za 7zz rar": "archives.zip_",
        "gzip gunzip bzip2 xz zstd gpg age": "archives.compress",
        "find": "file_finders.find",
        "fd fdfind": "file_finders.fd",
        "git hub": "git.command.git",
        # The network.
        "curl wget http https xh curlie fetch aria2c lwp-request": "network.fetch",
        "nc ncat netcat socat telnet": "network.connect",
        "mail mailx mutt sendmail swaks": "network.mail",
        "dig nslookup host ping": "network.look_up_host",
        "aws gsutil gcloud az azcopy s3cmd mc gh glab croc wormhole": "network.upload",
        "rclone": "network.rclone",
        "lftp": "network.lftp",
        # Processes.
        "pkill killall": "processes.kill_by_name",
        "pgrep pidof": "processes.find_by_name",
        "kill": "processes.kill",
        "ps": "processes.ps",
        # Running code, here or elsewhere.
        "sh bash zsh dash ksh ash mksh fish csh tcsh": "scripts.shell",
        "source .": "scripts.source",
        "python node bun tsx ts-node deno zx perl ruby php": "scripts.interpreter",
        "lua rscript julia elixir osascript expect pwsh powershell": "scripts.interpreter",
        "xargs parallel": "repeat_and_schedule.xargs",
        "watch watchexec": "repeat_and_schedule.watch",
        "concurrently hyperfine": "repeat_and_schedule.run_each_operand",
        "tmux screen": "repeat_and_schedule.terminal_multiplexer",
        "at batch": "repeat_and_schedule.run_later",
        "crontab": "repeat_and_schedule.crontab",
        "outrider": "outrider.outrider",
        "ssh": "remote.ssh",
        "docker podman nerdctl docker-compose kubectl oc": "remote.container_tool",
        "psql pgcli mysql mariadb mycli sqlite3 sqlite litecli duckdb sqlcmd sqlplus": "databases.client",
        "cqlsh clickhouse clickhouse-client usql cockroach mongo mongosh redis-cli": "databases.client",
        "valkey-cli snowsql trino cypher-shell influx bq turso wrangler heroku snow": "databases.client",
    }
)
_SETUP_VERBS = (
    "init",
    "env",
    "shellenv",
    "activate",
    "hook",
    "completion",
    "completions",
    "export",
    "signin",
)


@cache
def load_model(name: str) -> Model:
    """Import the function that a value of `MODELS` names."""
    module, _, function = name.rpartition(".")
    model: Model = getattr(__import__(f"{__name__}.{module}", fromlist=[function]), function)
    return model


def follow_invocation(invocation: Invocation) -> str:
    """Note what any program does, and return what it would print."""
    if _is_named_by_glob(invocation):
        invocation.note_effect("unreadable", f"{invocation}: the program's name is a glob")
    if taint.marks_in(invocation.program):
        _follow_unknown_program(invocation)
        return taint.OUTPUT
    content = invocation.files.content(invocation.word) if "/" in invocation.word else taint.FILE
    if content != taint.FILE:
        from outrider.guard.shell.programs.scripts import follow_written_program

        return follow_written_program(invocation, content)
    if invocation.args in (["--help"], ["--version"]):
        return taint.OUTPUT
    output = load_model(MODELS[invocation.program])(invocation) if invocation.program in MODELS else None
    if output is None:
        output = wrappers.follow_wrapped(invocation)
    if credentials.prints_credential(invocation):
        return invocation.secret_output()
    if credentials.prints_environment(invocation):
        return invocation.secret_output(taint.ENVIRONMENT)
    if output is not None:
        return output
    if _prints_setup(invocation):
        return taint.SETUP
    return taint.OUTPUT + taint.marks_in(invocation.stdin, taint.DOWNLOAD + taint.SOCKET)


def _is_named_by_glob(invocation: Invocation) -> bool:
    name = invocation.program
    # `[` alone is the program `test`.
    return ("*" in name and "/bin/" in invocation.word) or "?" in name or "[" in name[1:]


def _follow_unknown_program(invocation: Invocation) -> None:
    """`$EDITOR file` is everyday. A program that other commands name, or one that is given `-rf`, is not."""
    if from_network := taint.marks_in(invocation.word, taint.DOWNLOAD + taint.SOCKET):
        invocation.can_follow(from_network)  # This notes where the code comes from.
    elif taint.marks_in(invocation.word, taint.OUTPUT + taint.EVERY) and "/" not in invocation.word:
        invocation.note_effect("unreadable", f"{invocation}: the program is only known once it runs")
    elif any(arg in ("-rf", "-fr", "-Rf") for arg in invocation.args):
        invocation.shell.follow_program(["rm", *invocation.args], "")
    elif taint.DOWNLOAD in invocation.stdin and not invocation.args:
        invocation.note_effect("run-download")


def _prints_setup(invocation: Invocation) -> bool:
    """Whether the program prints lines for `eval`, as `pyenv init -` does. Those are as safe as the program."""
    return any(
        arg.strip("-") in _SETUP_VERBS or arg.endswith(("-env", "-hook")) for arg in invocation.args[:2]
    )
