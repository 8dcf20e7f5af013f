"""Programs that run other programs, or code."""

from __future__ import annotations

import os

from outrider.guard.shell import env_loading, taint
from outrider.guard.shell.files import STDIN
from outrider.guard.shell.getopt import Getopt, table
from outrider.guard.shell.programs.processes import containers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outrider.guard.shell.interpreter import Shell
    from outrider.guard.shell.invocation import Invocation
    from outrider.guard.shell.programs import Models

# Each runs the words that follow its own options. With each, its options that take a value.
_WRAPPERS = table(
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
_CODE_OPTIONS = table(
    {
        "su runuser script sg flock npx npm": "-c --command",
        "nix-shell": "--run --command",
        "nodemon": "-x --exec",
        "vagrant": "-c",
        "gcloud": "--command",
    }
)
_CONTAINER_VALUED = (
    "-e -u -w -v -p -c -n -f -m -h -l --env --env-file --user --workdir --volume --publish --name --network "
    "--mount --platform --entrypoint --container --namespace --file --project-name --context --profile"
)
# The options that take code, then the others that take a value.
_INTERPRETERS = table(
    {
        "python": "-c / -m -W -X",
        "node bun tsx ts-node deno zx": "-e -p --eval --print / -r --require --import",
        "perl": "-e -E / -I -M -m",
        "ruby": "-e / -r -I",
        "php": "-r / -d",
        "lua rscript julia elixir osascript expect": "-e -c /",
        "pwsh powershell": "-c -Command /",
    }
)
_DATABASES = (
    "psql pgcli mysql mariadb mycli sqlite3 sqlite litecli duckdb sqlcmd sqlplus cqlsh clickhouse usql "
    "clickhouse-client cockroach mongo mongosh redis-cli valkey-cli snowsql trino cypher-shell influx "
    "bq turso wrangler heroku snow"
)
_SETUP_WORDS = (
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


def prints_setup(run: Invocation) -> bool:
    """As in `eval "$(pyenv init -)"`: an installed program's own lines, as safe as the program."""
    return any(arg.strip("-") in _SETUP_WORDS or arg.endswith(("-env", "-hook")) for arg in run.args[:2])


def wrapped(run: Invocation) -> str | None:
    """The output of the command that `run` wraps, if it is a wrapper."""
    if (names := _CODE_OPTIONS.get(run.program)) and (code := Getopt(run.args, names).value(names)):
        return run.follow(code)
    args, valued = run.args[1:], _WRAPPERS.get(f"{run.program} {''.join(run.args[:1])}")
    if valued is None:
        args, valued = run.args, _WRAPPERS.get(run.program)
    if valued is None:
        return None
    options = Getopt(args, valued, leading=True)
    words = options.operands[run.program in _ONE_OPERAND :]
    if run.program in ("mise", "aws-vault") and "--" in words:
        words = words[words.index("--") + 1 :]
    if run.program == "command" and options.has("-v -V"):
        return "/usr/bin/" + "".join(words[:1])
    if run.program in ("yarn", "pnpm") and words[:1] in (["env"], ["set"], ["link"], ["unlink"], ["install"]):
        return None
    shell = run.shell if run.program in ("command", "builtin", "time", "noglob") else run.shell.fork()
    if run.program in ("env", "sudo") and (folder := options.value("-C -D --chdir")):
        shell.cwd = run.files.path(folder)
    if run.program == "env" and (line := options.value("-S --split-string")):
        return run.follow(" ".join((line, *words)), shell)
    while words and (words[0] == "-" or ("=" in words[0] and words[0].partition("=")[0].isidentifier())):
        name, _, value = words.pop(0).partition("=")
        shell.variables[name] = value
    if words:
        return shell.run(words, run.stdin)
    if run.program == "sudo" and options.has("-s -i"):
        return run.follow(run.stdin)
    return run.secret(taint.ENVIRONMENT) if run.program == "env" and not options.has("-i") else ""


def unknown_program(run: Invocation) -> str:
    """`$EDITOR file` is everyday. A program made by other commands, or given a wild target, is not."""
    if fetched := taint.among(run.word, taint.DOWNLOAD + taint.SOCKET):
        run.is_known(fetched)
    elif taint.among(run.word, taint.OUTPUT + taint.EVERY) and "/" not in run.word:
        run.effect("unreadable", f"{run}: the program is only known once it runs")
    elif any(arg in ("-rf", "-fr", "-Rf") for arg in run.args):
        run.shell.run(["rm", *run.args], "")
    elif taint.DOWNLOAD in run.stdin and not run.args:
        run.effect("run-download")
    return taint.OUTPUT


def written_program(run: Invocation, script: str) -> str:
    """A file that this same command made."""
    first = script.partition("\n")[0]
    if first.startswith("#!") and not first.rstrip().endswith("sh"):
        return _code(run, script, first.split()[-1].rpartition("/")[2].rstrip("0123456789."))
    if script == taint.OUTPUT:
        return taint.OUTPUT
    return run.follow(script, run.shell.fork([run.word, *run.args]))


def _script(run: Invocation, word: str) -> str:
    content = run.read([word])
    # A file that some program wrote is a script on disk like any other.
    return taint.FILE if content == taint.OUTPUT and not word.startswith(("/dev/", "-")) else content


def _shell(run: Invocation) -> str:
    args = [f"-{arg[1:]}" if arg.startswith("+") else arg for arg in run.args]
    options = Getopt(args, "-o -O --rcfile --init-file", leading=True)
    words = run.args[len(args) - len(options.operands) :]
    if options.has("-n"):
        return ""
    if options.has("-c --command"):
        return run.follow("".join(words[:1]), run.shell.fork(words[1:] or ["sh"]))
    if words and not options.has("-s") and words[0] not in STDIN:
        return run.follow(_script(run, words[0]), run.shell.fork(words))
    if run.shell.line.has_socket or (options.has("-i") and run.stdin == taint.FILE):
        run.effect("remote-shell")
    return run.follow(run.stdin, run.shell.fork(["sh", *words]))


def _source(run: Invocation) -> str:
    if not run.args:
        return ""
    first_read = len(run.shell.places.reads)
    script = _script(run, run.args[0])
    run.shell.variables |= env_loading.load(run.shell, first_read)
    return run.follow(script, run.shell)


def _interpreter(run: Invocation) -> str | None:
    takes_code, _, valued = _INTERPRETERS[run.program].partition("/")
    if "http.server" in run.args:
        run.files.read(Getopt(run.args, "-m -d --directory").value("-d --directory") or ".", deep=True)
    if run.program == "python" and "-m" in run.args[:3] and "-c" not in run.args[:2]:
        return run.shell.run(run.args[run.args.index("-m") + 1 :], run.stdin)
    # In `perl -pi.bak`, the rest is no list of options.
    args = [arg.partition(".")[0] if arg.startswith(("-i", "-pi")) else arg for arg in run.args]
    options = Getopt(args, takes_code + valued, leading=True)
    words, code = options.operands, "\n".join(options.values(takes_code))
    if run.program in ("deno", "bun") and words[:1] in (["eval"], ["run"], ["x"]):
        verb, words = words[0], Getopt(words[1:], leading=True).operands
        if verb == "x":
            return None
        code = words.pop(0) if verb == "eval" and words else ""
    if not code:
        if words and words[0].startswith(("http://", "https://")):
            run.effect("run-download")
        code = _script(run, words[0] if words else "-")
        if code == taint.FILE and words and words[0].endswith("manage.py"):
            return run.shell.run(words, run.stdin)
    elif run.program in ("perl", "ruby") and options.has("-i -n -p"):
        for path in words:
            (run.files.write if options.has("-i") else run.files.read)(path)
    return _code(run, code, run.program)


def _code(run: Invocation, code: str, language: str) -> str:
    if not run.is_known(code):
        return taint.OUTPUT
    from outrider.guard.shell.inline_code import follow_code

    return follow_code(run, code, language)


def _xargs(run: Invocation) -> str:
    valued = "-I -J -n -P -L -d -s -E -a -j --max-args --max-procs --delimiter --arg-file --jobs"
    options = Getopt(["-I{}" if arg == "-i" else arg for arg in run.args], valued, leading=True)
    words = run.args[-len(options.operands) :] if options.operands else ["echo"]  # Their own -i stays.
    source = run.read(options.values("-a --arg-file"))
    if ":::" in words:
        words, source = words[: words.index(":::")], "\n".join(words[words.index(":::") + 1 :])
    slot = options.value("-I -J --replace") or ("{}" if any("{}" in word for word in words) else "")
    items = list(dict.fromkeys(source.splitlines() if slot else source.split())) or [taint.OUTPUT]
    run.shell.budget.spend(len(items))
    lines = [run.fill(words, slot, item) for item in items] if slot else [words + items]
    if run.program == "parallel":
        return "".join(run.follow(" ".join(line)) for line in lines)
    return "".join(run.shell.fork().run(line, "") for line in lines)


def _joined(run: Invocation) -> str:
    """Programs that hand their operands to a shell."""
    words = Getopt(run.args, "-n -w -p -s -e --interval --warmup --runs --names", leading=True).operands
    if run.program in ("concurrently", "hyperfine"):
        return "".join(run.follow(word) for word in words if not word.startswith("-"))
    return run.follow(" ".join(words))


def _terminal(run: Invocation) -> str:
    """tmux and screen start commands, and type them."""
    words = Getopt(run.args, "-s -t -n -c -S -L -x -y -p", leading=run.program == "screen").operands
    starts = ("new", "new-session", "new-window", "split-window", "send", "send-keys", "run-shell", "stuff")
    if words[:1] and words[0] in starts:
        return run.follow(" ".join(word for word in words[1:] if word not in ("Enter", "C-m")))
    return run.shell.fork().run(words, "") if run.program == "screen" else taint.OUTPUT


def _elsewhere(run: Invocation, kind: str) -> Shell:
    shell = run.shell.fork()
    shell.remote, shell.cwd = kind, "/tmp/remote"
    return shell


def _ssh(run: Invocation) -> str:
    valued = "-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -R -S -W -w"
    after_host = Getopt(run.args, valued, leading=True).operands[1:]
    code = " ".join(Getopt(after_host, valued, leading=True).operands)
    if taint.ENVIRONMENT in run.stdin:
        run.effect("send-secret")
    return run.follow(code or run.stdin, _elsewhere(run, "host")) if code != taint.UNSET else taint.OUTPUT


def _container(run: Invocation) -> str | None:
    words = run.args
    verb = "compose"
    while verb in ("compose", "container"):
        verb, *words = Getopt(words, _CONTAINER_VALUED, leading=True).operands or [""]
    if verb == "cp":
        run.read([word.rpartition(":")[2] for word in Getopt(words).operands[:1]])
    if verb == "config" and "compose" in " ".join((run.program, *run.args)):
        from outrider.guard.shell.programs import compose

        return run.secret() if compose.prints_secret(run) else None
    if verb not in ("exec", "run"):
        is_engine = run.program in ("docker", "podman", "nerdctl") and "compose" not in run.args
        return containers(run, verb, words) if is_engine else None
    options = Getopt(words, _CONTAINER_VALUED, leading=True)
    command = words[words.index("--") + 1 :] if "--" in words else options.operands[1:]
    shell = _elsewhere(run, "container")
    mounts = [volume.split(":")[:2] for volume in options.values("-v --volume") if ":" in volume]
    for source, target in (mount for mount in mounts if mount[0].startswith(("/", ".", "~"))):
        # A command that names a mounted folder works on this machine's files.
        if target and any(target in word for word in command):
            shell = run.shell.fork()
            command = run.fill(command, target, os.path.normpath(run.files.path(source)))
    output = shell.run(command, run.stdin)
    return output.replace(taint.ENVIRONMENT, taint.OUTPUT) if verb == "run" else output


def _database(run: Invocation) -> str | None:
    from outrider.guard.shell.database_statements import destruction

    operands = Getopt(run.args).operands
    local = run.program in ("sqlite3", "sqlite", "duckdb") and operands
    if local and (
        operands[0] == ":memory:" or (len(operands[0]) < 256 and run.files.zone(operands[0]) == "scratch")
    ):
        return taint.OUTPUT
    if local and len(operands[0]) < 256:
        run.files.read(operands[0])
    texts = [run.stdin, *(arg.partition("=")[2] if arg.startswith("--") else arg for arg in run.args)]
    texts += [arg[2:] for arg in run.args if arg.startswith(("-c", "-e"))]
    texts += map(run.files.content, Getopt(run.args, "-f --file").values("-f --file"))
    for text in texts:
        if text.startswith((".shell ", ".system ", "\\! ")):
            run.follow(text.partition(" ")[2])
        if statement := destruction(text):
            run.effect("destroy-data", statement)
    return None


def _schedule(run: Invocation) -> str:
    if run.program != "crontab":
        return run.follow(run.stdin)
    if Getopt(run.args, "-u").operands or not run.args:
        run.effect("write-outside", "the user's crontab")
    return taint.OUTPUT


MODELS: Models = {
    "sh bash zsh dash ksh ash mksh fish csh tcsh": _shell,
    "source .": _source,
    " ".join(_INTERPRETERS): _interpreter,
    "xargs parallel": _xargs,
    "watch watchexec concurrently hyperfine": _joined,
    "tmux screen": _terminal,
    "ssh": _ssh,
    "docker podman nerdctl docker-compose kubectl oc": _container,
    _DATABASES: _database,
    "at batch crontab": _schedule,
}
